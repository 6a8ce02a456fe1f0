//! Takes the copy through the present control plane's start, the operation's change, and then the drains.

use std::time::Duration;

use super::{
    RehearsedChange, compare,
    copy::CopiedCluster,
    drains,
    kubelet::{API_SERVER, Kubelet, ORDER},
    observation::{Halt, Observations},
    original::Supplies,
    pod,
    sandbox::Sandbox,
};
use crate::{
    cluster::{self, Webhook},
    facts::authority,
    model::clock::{self, Patience},
    steps::{Execution, HostStep, Laptop},
};

const API_PATIENCE: Duration = Duration::from_secs(30);

/// How far a copy is taken. The drains come out the same in any.
#[derive(Clone, Copy)]
pub enum Reach {
    ControlPlane,
    WithDrains,
}

pub struct Course<'a> {
    pub execution: Execution<'a>,
    pub here: HostStep<'a>,
    pub sandbox: &'a Sandbox,
    pub supplies: &'a Supplies,
    pub seen: &'a Observations,
}

/// For a request to an API server that has only just started.
pub async fn patiently<T, F: Future<Output = Result<T, cluster::Error>>>(
    request: impl Fn() -> F,
) -> Result<T, cluster::Error> {
    clock::retry(Patience::Pauses(API_PATIENCE), |error: &cluster::Error| error.passing, request).await
}

impl Course<'_> {
    pub async fn run(&self, change: &dyn RehearsedChange, reach: Reach, left_out: &[Webhook]) -> Result<(), Halt> {
        let context = self.here.context;
        let mut kubelet = Kubelet::new(self);
        let copy = self.start(&mut kubelet, left_out).await?;
        context.activity("listing the copy's objects");
        let before = compare::CopyContents::read(self, &copy, &kubelet).await?;
        self.sandbox.mark().await?;
        change.make(self, &copy, &mut kubelet, &before).await?;
        match reach {
            Reach::WithDrains => drains::rehearse(self, &copy, left_out).await,
            Reach::ControlPlane => Ok(()),
        }
    }

    pub fn keep_evidence(&self, pieces: &[(String, String)]) -> String {
        keep_logs(self.execution.laptop, &format!("{}-copy", self.here.host.name()), pieces)
    }

    async fn start(&self, kubelet: &mut Kubelet<'_>, left_out: &[Webhook]) -> Result<CopiedCluster, Halt> {
        let Self { sandbox, here, .. } = self;
        while !sandbox.keep().await? {
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        here.context.activity("starting the present control plane in the copy");
        let address = here.facts.manifests.get(API_SERVER).and_then(|pod| pod.endpoint.clone());
        let address = address.ok_or_else(|| Halt::Cannot("the API server's address is not known".into()))?;
        sandbox.aim(&format!("https://{}", authority(&address))).await?;
        if let Some((image, data)) = self.supplies.own_etcd() {
            sandbox.start_container("external-etcd", &pod::own_etcd(image, data)).await?;
        }
        let mut copy = CopiedCluster::open(sandbox, address).await?;
        copy.api.heed(&here.options.inventory.drain.pods);
        kubelet.bring_up(&["etcd", API_SERVER], &copy).await?;
        copy.isolate(here.node_name()?, left_out).await?;
        kubelet.bring_up(&ORDER, &copy).await?;
        Ok(copy)
    }
}

/// Saves logs in the run folder. Gives words that say where, to follow a sentence.
pub(super) fn keep_logs(laptop: &dyn Laptop, name: &str, pieces: &[(String, String)]) -> String {
    let kept = laptop.keep_evidence(name, pieces);
    kept.map(|folder| format!(" (the log is in {})", folder.display())).unwrap_or_default()
}
