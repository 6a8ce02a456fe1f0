//! Whether etcd can do without one member for a while, and whether that member is back.

use super::{
    HostStep,
    wait::{self, met},
};
use crate::{
    engine::Done,
    facts::Hazard,
    model::{Allowances, Failure},
};

/// `--allow etcd` passes only what leaves the quorum whole. A member whose absence would cost it must be named.
fn is_allowed(hazard: &Hazard, allow: &Allowances) -> bool {
    allow.names("etcd", &hazard.subject) || (allow.whole("etcd") && !hazard.costs_quorum)
}

fn waiting_for(hazards: Vec<Hazard>, allow: &Allowances) -> Option<String> {
    let hazard = hazards.into_iter().find(|hazard| !is_allowed(hazard, allow))?;
    Some(format!("waiting because {} (--allow etcd={} goes on in spite of it)", hazard.message, hazard.subject))
}

pub async fn can_spare(here: HostStep<'_>) -> Result<(), Failure> {
    let host = here.host.host();
    let address = here.host.address().await;
    let safe = || async {
        let etcd = here.cluster.etcd().await;
        // The host's own member need not answer. An external one is known to etcd by a name or an address.
        let own = [&host.name, &here.facts.hostname, &address].map(|own| etcd.hazards(Some(own)));
        let hazards = own.into_iter().min_by_key(Vec::len).unwrap_or_default();
        met(waiting_for(hazards, &here.options.allow))
    };
    wait::retry(here.context, safe).await
}

pub async fn member_is_back(here: HostStep<'_>) -> Result<Done, Failure> {
    let back = || async { met(waiting_for(here.cluster.etcd().await.hazards(None), &here.options.allow)) };
    wait::retry(here.context, back).await.map(|()| Done::OK)
}
