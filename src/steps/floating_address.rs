//! A floating address goes back to a control plane that has restarted, and leaves its clients' connections behind.

use std::time::Duration;

use futures::future::join_all;

use super::{Execution, HostStep, Steps};
use crate::{host::script, model::clock};

const ANSWERING_TIME: Duration = Duration::from_secs(5);

impl Steps<'_> {
    /// On the other control planes. If that fails, the clients only take longer to notice.
    pub(super) async fn reset_orphaned_connections(&self, here: HostStep<'_>) {
        let Execution { options, survey, fleet, .. } = self.execution;
        let shared = survey.cluster.as_ref().ok().and_then(|cluster| cluster.shared_endpoint.as_ref());
        let Some((address, _)) = shared.filter(|_| here.host.host().is_control_plane()) else { return };
        let script = script!("orphans", after "unblock").arg(address);
        let others = options.inventory.control_planes().filter(|host| host.name != here.host.name());
        let remotes = others.filter(|host| survey.host(&host.name).is_some()).filter_map(|host| fleet.get(&host.name));
        let calls: Vec<_> = remotes.map(|remote| remote.once(&script)).collect();
        clock::within(ANSWERING_TIME, join_all(calls)).await;
    }
}
