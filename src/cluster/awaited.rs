//! The state of the pods that a failed step was waiting for.

use k8s_openapi::api::core::v1;
use kube::{Api, ResourceExt, api::LogParams};
use serde::{Deserialize, Serialize};

use super::{
    Cluster, Error, pods,
    trimmed::{ContainerStatus, Pod},
};

const MOST_PODS: usize = 3;
const LOG_LINES: i64 = 100;

#[derive(Deserialize, Serialize)]
pub struct AwaitedPod {
    pub name: String,
    pub daemon_set: Option<String>,
    pub leaving: bool,
    pub finalizers: Vec<String>,
    /// How a container that keeps crashing last ended.
    pub crash: Option<String>,
    /// Why the pod is not placed, or a container not started.
    pub obstacle: Option<String>,
}

impl AwaitedPod {
    /// The name of the evidence that has the end of the crashing container's log.
    pub fn log_name(&self) -> String {
        format!("awaited/{}.log", self.name.replace('/', "_"))
    }
}

impl Cluster {
    /// The evidence on the pods that `message` names as `namespace/name`.
    pub async fn pod_evidence(&self, message: &str) -> Result<Vec<(String, String)>, Error> {
        let is_name = |text: &str| {
            text.starts_with(|letter: char| letter.is_ascii_alphanumeric())
                && text.chars().all(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '.'))
        };
        let names = message.split([' ', ',', ';']).filter_map(|word| word.split_once('/'));
        let mut pieces = Vec::new();
        let mut awaited = Vec::new();
        for (namespace, name) in names.filter(|(namespace, name)| is_name(namespace) && is_name(name)).take(MOST_PODS) {
            let Some(pod) = self.get::<Pod>(Some(namespace), name).await? else { continue };
            let state = examine(&pod);

            if let Some(container) = pods::containers(&pod).find(|container| crash(&pod, container).is_some())
                && may_be_quoted(&pod)
                && let Ok(log) = self.last_log(&pod, container).await
            {
                pieces.push((state.log_name(), log));
            }
            awaited.push(state);
        }
        if !awaited.is_empty() {
            pieces.push(("awaited.json".into(), serde_json::to_string_pretty(&awaited).unwrap_or_default()));
        }
        Ok(pieces)
    }

    async fn last_log(&self, pod: &Pod, container: &ContainerStatus) -> Result<String, Error> {
        let (namespace, name) = (&pod.namespace().unwrap_or_default(), &pod.name_any());
        let which = &LogParams {
            container: Some(container.name.clone()),
            previous: container.state.as_ref().is_some_and(|state| state.running.is_some()),
            tail_lines: Some(LOG_LINES),
            limit_bytes: Some(1 << 20),
            ..LogParams::default()
        };
        self.read(|client| async move { Api::<v1::Pod>::namespaced(client, namespace).logs(name, which).await }).await
    }
}

pub fn examine(pod: &Pod) -> AwaitedPod {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let unplaced = conditions.find(|condition| condition.type_ == "PodScheduled" && condition.status == "False");
    AwaitedPod {
        name: pods::full_name(pod),
        daemon_set: pods::daemon_set(pod),
        leaving: pods::is_leaving(pod),
        finalizers: pod.finalizers().to_vec(),
        crash: pods::containers(pod).find_map(|container| crash(pod, container)),
        obstacle: pods::containers(pod).find_map(obstacle).or_else(|| unplaced?.message.clone()),
    }
}

/// Whether what the pod prints may leave the cluster. An application's may not.
fn may_be_quoted(pod: &Pod) -> bool {
    pods::daemon_set(pod).is_some() || pods::is_mirror(pod)
}

fn crash(pod: &Pod, container: &ContainerStatus) -> Option<String> {
    let mut ends = [&container.state, &container.last_state].into_iter().flatten();
    let end =
        ends.find_map(|state| state.terminated.as_ref()).filter(|_| !container.ready && container.restart_count > 0)?;
    // A termination message may be the end of the log.
    let message = end.message.as_ref().filter(|_| may_be_quoted(pod));
    let reason = end.reason.as_ref().filter(|reason| *reason != "Error");
    let details: String = reason.into_iter().chain(message).map(|text| format!(", {text:.300}")).collect();
    Some(format!("the container {} exits with status {}{details}", container.name, end.exit_code))
}

fn obstacle(container: &ContainerStatus) -> Option<String> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    Some(format!("{}: {}", waiting.reason.as_ref()?, waiting.message.as_ref()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_applications_termination_message_is_not_quoted() {
        let crash_under = |kind: &str| {
            let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": "a", "uid": "1", "controller": true});
            let end = json!({"terminated": {"exitCode": 1, "reason": "Error", "message": "no such table"}});
            let status = json!({"containerStatuses": [{"name": "app", "restartCount": 2, "lastState": end}]});
            let pod = json!({"metadata": {"name": "a", "ownerReferences": [owner]}, "status": status});
            examine(&serde_json::from_value(pod).unwrap()).crash.unwrap()
        };
        assert_eq!(crash_under("ReplicaSet"), "the container app exits with status 1");
        assert_eq!(crash_under("DaemonSet"), "the container app exits with status 1, no such table");
    }
}
