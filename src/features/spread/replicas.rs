//! Moves a workload's replicas off the one Node that they have gathered on.

use crate::{
    cluster::{
        Cluster, Error, Pending, Pod,
        drain::Rules,
        pods::{self, Fate},
        replicas::{workload, workload_name},
    },
    facts::Workload,
};

/// One replica that is to move.
pub struct Move {
    pod: Pod,
    key: String,
    /// How many of the workload's pods were on its Node, and ready.
    pub beside: usize,
}

impl Move {
    pub fn pod(&self) -> String {
        pods::full_name(&self.pod)
    }
}

impl Cluster {
    /// A replica of the named workload on this Node that a drain would evict without waiting.
    pub async fn replica_to_move(&self, name: &str, node: &str, rules: &Rules) -> Result<Option<Move>, Error> {
        let exemptions = self.exemptions().await?;
        let mut own = self.pods_on(node).await?;
        own.retain(|pod| pods::is_ready(pod) && workload_name(pod) == name);
        let beside = own.len();
        let may_go = |pod: &Pod| {
            let is_protected = match pods::fate(pod, &exemptions) {
                Fate::Goes { emptydir, unmanaged } => {
                    unmanaged || (emptydir && !rules.delete_emptydir_data.covers(name))
                }
                Fate::Stays => true,
            };
            !is_protected && pods::hold(pod, &exemptions, jiff::Timestamp::now()).is_none()
        };
        Ok(own.into_iter().find(may_go).and_then(|pod| Some(Move { key: workload(&pod)?, pod, beside })))
    }

    /// How many pods the replica's workload has, if they are all ready. One that is unwell is best left alone.
    pub async fn ready_if_whole(&self, replica: &Move) -> Result<Option<usize>, Error> {
        let all = self.pods_of(&replica.key).await?;
        Ok(all.iter().all(pods::is_ready).then_some(all.len()))
    }

    pub async fn placement(&self, replica: &Move) -> Result<Workload, Error> {
        let mut placed = Workload::default();
        for pod in self.pods_of(&replica.key).await? {
            *placed.nodes.entry(pods::node_name(&pod).into()).or_default() += 1;
        }
        Ok(placed)
    }

    pub async fn evict_to_move(&self, replica: &Move) -> Result<Pending, Error> {
        Ok(self.evict_sparing(&replica.pod).await?.map(|why| format!("waiting to evict {} ({why})", replica.pod())))
    }

    /// Evicts the replica, and waits until the workload has `replicas` others ready.
    pub async fn advance_move(&self, replica: &Move, replicas: usize) -> Result<Pending, Error> {
        let all = self.pods_of(&replica.key).await?;
        if all.iter().any(|pod| pod.metadata.uid == replica.pod.metadata.uid) {
            let refusal = self.evict_to_move(replica).await?;
            return Ok(refusal.or_else(|| Some(format!("waiting for {} to stop", replica.pod()))));
        }
        let is_back = all.iter().filter(|pod| pods::is_ready(pod)).count() >= replicas;
        Ok((!is_back).then(|| format!("waiting for the replacement of {}", replica.pod())))
    }
}
