//! Puts a Node back in service.

use super::{Site, wait};
use crate::{
    cluster::Cluster,
    engine::{Cordon, Done, Progress},
    model::Failure,
};

pub async fn run(site: Site<'_>, cluster: &Cluster) -> Result<Done, Failure> {
    let node = site.node_name()?;
    super::ready::node_is_back(site, cluster, None).await?;
    site.context.report(Progress::Cordon(Cordon::Unknown));
    if wait::retry(site.context, || cluster.uncordon(node)).await? {
        site.context.report(Progress::Cordon(Cordon::Absent));
        return Ok(Done::OK);
    }
    site.context.report(Progress::Cordon(Cordon::Present));
    Ok(Done::Skipped("it was cordoned before the run, and stays so".into()))
}
