//! Holds a host back until the rest of the cluster can spare it.

mod storage;

use std::{collections::BTreeSet, path::Path, time::Duration};

use super::{
    HostStep, Steps, health, local,
    wait::{self, met},
};
use crate::{
    cluster::Heartbeats,
    engine::{Context, Place, Progress},
    facts::NodeFacts,
    model::{Failure, Role, text},
};

const BETWEEN_TRIES: Duration = Duration::from_secs(5);

impl Steps<'_> {
    pub(super) async fn pass_the_gate(&self, here: HostStep<'_>) -> Result<(), Failure> {
        let storage = storage::Watch::new(here, &self.in_hand);
        let inventory = &here.options.inventory;
        // Storage can take longest, so it comes first, and is looked at once more after the rest.
        loop {
            storage.until_healthy().await?;
            self.cluster_can_spare(here).await?;
            if let Some(command) = &inventory.gate {
                let started = tokio::time::Instant::now();
                command_passes(here.context, command, &inventory.folder, &self.environment(here)).await?;
                here.context.report(Progress::At(Place::Host));
                // A host may have died meanwhile.
                if started.elapsed() >= BETWEEN_TRIES {
                    self.cluster_can_spare(here).await?;
                }
            }
            if storage.is_healthy().await? {
                return Ok(());
            }
        }
    }

    async fn cluster_can_spare(&self, here: HostStep<'_>) -> Result<(), Failure> {
        if here.host.host().role != Role::Etcd {
            cluster_is_healthy(self, here).await?;
        }
        if here.survey.is_quorum_member(here.host.host(), &here.options.inventory.hosts) {
            super::quorum::can_spare(here).await?;
        }
        Ok(())
    }
}

/// The host's own health is no condition: a half-done one is here to be repaired. Nor is that of the Nodes in
/// hand, out, removed or set aside.
async fn cluster_is_healthy(steps: &Steps<'_>, here: HostStep<'_>) -> Result<(), Failure> {
    let facts = here.survey.cluster.as_ref().map_err(|why| Failure::Failed(why.clone()))?;
    let own = here.node_name()?;
    let strict = here.host.host().is_control_plane();
    // A control plane whose etcd member the admin has given up by name is not waited for either.
    let is_given_up = |host: &String| here.options.allow.names("etcd", host);
    let given_up = here.survey.hosts.keys().filter(|host| is_given_up(host));
    let given_up: BTreeSet<&String> = given_up.filter_map(|host| here.survey.node_name(host)).collect();
    let is_other = |name: &String| {
        name != own && !given_up.contains(name) && !is_given_up(name) && here.survey.removed_host_of(name).is_none()
    };
    // A control plane needs every other one. A worker does not wait for what was down before the run.
    let counts = |name: &String, node: &NodeFacts| {
        is_other(name) && ((node.ready && node.out().is_none()) || (strict && !node.components.is_empty()))
    };
    let up = facts.nodes.iter().filter(|(name, node)| !node.components.is_empty() && counts(name, node));
    let servers = facts.api_servers.iter().filter(|(host, _)| *host != here.host.name() && !is_given_up(host));
    let servers = servers.filter(|(_, server)| strict || server.as_ref().is_ok_and(|server| server.unready.is_none()));
    let healthy = || async {
        let (answers, components, down) =
            tokio::join!(here.cluster.api_servers(), here.cluster.components(), here.cluster.nodes_down());
        servers.clone().try_for_each(|(host, _)| health::api_server(host, &answers).map(drop))?;
        let components = components?;
        for (node, known) in up.clone() {
            let mut watched = known.components.iter().filter(|(_, pod)| strict || pod.ready);
            watched.try_for_each(|(name, _)| health::component(node, name, None, &components))?;
        }
        let mut down = down?;
        down.retain(|name| !steps.in_hand.lock().contains(name));
        down.retain(|name| facts.nodes.get(name).is_some_and(|node| counts(name, node)));
        for name in down.clone() {
            if steps.goes_on_without(&name).await {
                down.remove(&name);
            }
        }
        met((!down.is_empty()).then(|| format!("waiting for {} to be Ready again", text::list(down, 3))))
    };
    // A sign of life takes up to two seconds, which the other questions need not wait for. After a real wait they do.
    let heartbeats = Heartbeats::last_or_next();
    let leaders = || async { met(here.cluster.leaders_alive(&heartbeats).await?) };
    let started = tokio::time::Instant::now();
    tokio::try_join!(wait::retry(here.context, leaders), wait::retry(here.context, &healthy))?;
    if started.elapsed() > BETWEEN_TRIES {
        let heartbeats = Heartbeats::last_or_next();
        let both = || async { met(here.cluster.leaders_alive(&heartbeats).await?).and(healthy().await) };
        wait::retry(here.context, both).await?;
    }
    Ok(())
}

async fn command_passes(
    context: &Context,
    command: &str,
    folder: &Path,
    environment: &[(&str, String)],
) -> Result<(), Failure> {
    context.activity("running the inventory's gate");
    loop {
        match local::execute(context, command, folder, environment).await? {
            0 => return Ok(()),
            status @ (126 | 127) => {
                return Err(Failure::Failed(format!("the inventory's gate cannot be run (status {status})")));
            }
            status => context.activity(format!("waiting for the inventory's gate, which exited with status {status}")),
        }
        context.pause(BETWEEN_TRIES).await?;
    }
}
