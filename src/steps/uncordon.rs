//! Puts a Node back in service.

use super::{HostStep, wait};
use crate::{
    cluster::Cluster,
    engine::{Cordon, Done, Progress},
    model::Failure,
};

pub async fn run(here: HostStep<'_>, cluster: &Cluster) -> Result<Done, Failure> {
    let node = here.node_name()?;
    super::ready::node_is_back(here, cluster, None).await?;
    here.context.report(Progress::Cordon(Cordon::Unknown));
    if wait::retry(here.context, || cluster.uncordon(node)).await? {
        here.context.report(Progress::Cordon(Cordon::Absent));
        return Ok(Done::OK);
    }
    here.context.report(Progress::Cordon(Cordon::Present));
    Ok(Done::Skipped("it was cordoned before the run, and stays so".into()))
}
