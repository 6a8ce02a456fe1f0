//! The part of an inspection that needs no target.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, stream};

use super::{HOSTS_AT_ONCE, asked};
use crate::{
    cluster::Cluster,
    facts::{Inspection, Software},
    host::{Remote, bounded},
    inventory::Support,
    model::Answer,
};

const HOST_TIME: Duration = Duration::from_secs(120);

/// `certificates` is the control planes' folder of them.
pub async fn inspection(remotes: Vec<&Remote>, cluster: &Cluster, certificates: &str) -> Inspection {
    let inspect =
        async |remote: &Remote| (remote.name().to_owned(), bounded(HOST_TIME, remote.inspect(certificates)).await);
    let (hosts, etcd, settings, deprecated_apis, budgets) = tokio::join!(
        stream::iter(remotes).map(&inspect).buffer_unordered(HOSTS_AT_ONCE).collect(),
        cluster.etcd(),
        asked(|| cluster.settings()),
        cluster.deprecated_apis(),
        asked(|| cluster.budgets()),
    );
    Inspection {
        hosts,
        etcd,
        settings,
        deprecated_apis,
        budgets,
        admission: Ok(None),
        repositories: BTreeMap::new(),
        irreplaceable: BTreeMap::new(),
        renderings: BTreeMap::new(),
        refusals: Ok(BTreeMap::new()),
        objects: None,
        coredns_refusals: BTreeMap::new(),
        software: None,
    }
}

pub async fn software(cluster: &Cluster, support: &Support) -> Answer<Software> {
    asked(|| cluster.software(|image| support.add_on_of(image).is_some())).await
}
