//! Hosts that die while a plan runs.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;

use super::{Execution, Steps};
use crate::{
    engine::Lost,
    host::{self, Remote},
    model::{Diagnosis, clock, text},
};

const LAST_TRY: Duration = Duration::from_secs(15);
/// Kubernetes gives a silent kubelet 50 seconds.
const NOTICING_TIME: Duration = Duration::from_secs(70);
const ASKING_TIME: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Losses {
    /// The workers that the run goes on without.
    pub set_aside: Vec<String>,
    /// The workers that were the first to end a stage's changes.
    pub canaries: BTreeSet<String>,
    /// The hosts that are in a step, which may be meant to take them down.
    pub busy: BTreeSet<String>,
    /// Those that failed a step, and then did not answer.
    pub silent: BTreeSet<String>,
}

pub async fn is_silent(remote: &Remote) -> bool {
    clock::within(LAST_TRY, remote.manifests()).await.is_none_or(|answer| matches!(answer, Err(host::Error::Ssh(_))))
}

impl Steps<'_> {
    pub fn is_set_aside(&self, host: &str) -> bool {
        self.losses.lock().set_aside.iter().any(|own| own == host)
    }

    fn may_lose(&self, losses: &Losses, host: &str) -> bool {
        let tolerance = &self.execution.plan.tolerance;
        tolerance.among.contains(host)
            && losses.set_aside.len() < tolerance.most
            && !losses.canaries.contains(host)
            && !losses.busy.contains(host)
    }

    /// Sets the worker aside if the plan can spare it, and neither SSH nor the cluster hears from it.
    pub(super) async fn set_aside_if_dead(&self, host: &str) -> bool {
        let Execution { fleet, survey, cluster, .. } = self.execution;
        let (Some(remote), Some(node)) = (fleet.get(host), survey.node_name(host)) else { return false };
        if self.is_set_aside(host) {
            return true;
        }
        if !self.may_lose(&self.losses.lock(), host) || !is_silent(remote).await {
            return false;
        }
        let is_noticed = async {
            while !cluster.nodes_down().await.is_ok_and(|down| down.contains(node)) {
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        };
        if clock::within(NOTICING_TIME, is_noticed).await.is_none() {
            return false;
        }
        let mut losses = self.losses.lock();
        if self.may_lose(&losses, host) && !losses.set_aside.iter().any(|own| own == host) {
            losses.set_aside.push(host.into());
            self.notice(format!("{host} is lost. It is set aside, as rollout.tolerate_lost allows"));
        }
        losses.set_aside.iter().any(|own| own == host)
    }

    /// The same, by the name of the Node.
    pub(super) async fn goes_on_without(&self, node: &str) -> bool {
        let Execution { plan, survey, .. } = self.execution;
        match plan.tolerance.among.iter().find(|host| survey.node_name(host).is_some_and(|own| own == node)) {
            Some(host) => self.set_aside_if_dead(host).await,
            None => false,
        }
    }

    /// Why a gate has failed, if a Node that it waits for has gone down. The waiting host's own logs would mislead.
    pub(super) async fn death_of_another(&self) -> Option<Diagnosis> {
        let Execution { survey, cluster, .. } = self.execution;
        let before = &survey.cluster.as_ref().ok()?.nodes;
        let mut down = clock::within(ASKING_TIME / 2, cluster.nodes_down()).await?.ok()?;
        let set_aside = self.losses.lock().set_aside.clone();
        down.retain(|node| before.get(node).is_some_and(|node| node.ready) && !self.in_hand.lock().contains(node));
        down.retain(|node| set_aside.iter().all(|host| survey.node_name(host) != Some(node)));
        (!down.is_empty()).then(|| Diagnosis {
            cause: format!("the Node {} has gone down", text::list(&down, 5)),
            evidence: String::new(),
            fix: "look at that host's console, or collect its logs with `upkeel logs`".into(),
        })
    }

    /// The hosts that were set aside and, after a failure, any other that has stopped answering. One step often fails
    /// because another host has died.
    pub async fn lost_hosts(&self, has_failed: bool) -> Vec<Lost> {
        let Execution { options, fleet, survey, cluster, .. } = self.execution;
        let (mut silent, set_aside) = {
            let losses = self.losses.lock();
            (losses.silent.clone(), losses.set_aside.clone())
        };
        if !has_failed && set_aside.is_empty() {
            return vec![];
        }
        let down = clock::within(ASKING_TIME / 2, cluster.nodes_down()).await.and_then(Result::ok).unwrap_or_default();
        let node_down = |host: &str| survey.node_name(host).filter(|node| down.contains(*node)).map(String::as_str);
        silent.extend(set_aside.iter().cloned());
        let suspects =
            fleet.values().filter(|remote| node_down(remote.name()).is_some() && !silent.contains(remote.name()));
        let ask = async |remote: &Remote| is_silent(remote).await.then(|| remote.name().to_owned());
        silent.extend(join_all(suspects.map(&ask)).await.into_iter().flatten());

        let nodes: Vec<&str> = silent.iter().filter_map(|host| node_down(host)).collect();
        let mut stranded = None;
        if !nodes.is_empty() {
            stranded = clock::within(ASKING_TIME, cluster.stranded(&nodes)).await.and_then(Result::ok);
        }
        let hosts = options.inventory.hosts.iter().filter(|host| silent.contains(&host.name));
        hosts
            .map(|host| Lost {
                host: host.clone(),
                is_set_aside: set_aside.contains(&host.name),
                stranded: node_down(&host.name)
                    .map(|node| stranded.as_ref().and_then(|all| all.get(node)).cloned().unwrap_or_default()),
            })
            .collect()
    }
}
