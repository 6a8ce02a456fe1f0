//! Watches the cluster's floating address on each control plane, so that clients follow when keepalived moves it.

use std::time::Duration;

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};

use super::{Execution, Steps};
use crate::{
    host::{Remote, patiently, step_script},
    model::clock,
    ssh::Script,
};

/// After a watcher has ended, as at a shutdown.
const PAUSE: Duration = Duration::from_secs(5);

fn script() -> Script {
    step_script!("keepalived", after "processes", after "unblock")
}

impl Steps<'_> {
    /// Goes on for ever. If it fails, the clients only take longer to follow.
    pub async fn watch_the_floating_address<T>(&self) -> T {
        let Execution { options, survey, fleet, .. } = self.execution;
        let shared = survey.cluster.as_ref().ok().and_then(|cluster| cluster.shared_endpoint.as_ref());
        if let Some((address, _)) = shared.filter(|_| self.may_disrupt_a_control_plane()) {
            let with_own_address = |name: &String| {
                let own = survey.host(name)?.manifests.get("kube-apiserver").and_then(|pod| pod.endpoint.as_ref());
                Some((fleet.get(name)?, own.map_or("", |(own, _)| own.as_str())))
            };
            let hosts = options.inventory.control_planes().filter_map(|host| with_own_address(&host.name));
            watch(address, &hosts.collect::<Vec<_>>()).await;
        }
        std::future::pending().await
    }
}

/// Each host comes with its own address. All are watched if one runs keepalived, since a job may have stopped another's.
async fn watch(address: &str, hosts: &[(&Remote, &str)]) {
    let question = script().arg("ask");
    let answers: FuturesUnordered<_> = hosts.iter().map(|(host, _)| host.call(&question)).collect();
    if answers.any(|answer| async { answer.is_ok_and(|text| text.trim() == "runs") }).await {
        join_all(hosts.iter().map(|(host, own)| keep_running(host, script().args(["watch", address, own])))).await;
    }
}

/// The script ends with its input, and so when this is dropped.
async fn keep_running(host: &Remote, script: Script) {
    while patiently(|| async { Ok(host.transport.start(&script).await?.finish().await?) }).await.is_ok() {
        clock::awake_for(PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fake::{self, Reply},
        model::Role,
    };

    #[tokio::test(start_paused = true)]
    async fn every_control_plane_is_watched_through_lost_connections_but_only_with_keepalived() {
        for (answer, is_watched) in [("runs\n", true), ("", false)] {
            let (stopped, other) = (fake::Transport::new(), fake::Transport::new());
            stopped.on(
                "keepalived",
                |arguments| if arguments[0] == "ask" { Reply::Prints(String::new()) } else { Reply::Lost },
            );
            other.prints("keepalived", answer);
            let remotes = [&stopped, &other].map(|host| host.remote("m", Role::ControlPlane));
            clock::within(PAUSE, watch("api", &[(&remotes[0], "10.0.0.1"), (&remotes[1], "10.0.0.2")])).await;
            let watchers = |host: &fake::Transport, own| {
                host.calls("keepalived").iter().filter(|call| **call == ["watch", "api", own]).count()
            };
            assert_eq!(watchers(&stopped, "10.0.0.1") > 1, is_watched);
            assert_eq!(watchers(&other, "10.0.0.2") > 0, is_watched);
        }
    }
}
