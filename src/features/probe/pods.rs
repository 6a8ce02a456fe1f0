//! The pods that a probe starts, and what an API server is asked about them.

use std::time::Duration;

use http::Method;
use k8s_openapi::api::core::v1::Service;
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Endpoint, Error, Pod, SYSTEM, absent_is_none, awaited, pods},
    model::{Answer, text},
};

/// Its value tells one probe's objects from another's.
const LABEL: &str = "upkeel/probe";
const JOBS: &str = "/apis/batch/v1/namespaces/kube-system/jobs";
const PODS: &str = "/api/v1/namespaces/kube-system/pods";
/// If upkeel dies, the cluster itself removes the Job and its pod after this long.
const LIFE_SECONDS: u32 = 600;
const CALL_TIME: Duration = Duration::from_secs(8);

/// A probe's pod on one Node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProbePod {
    Running {
        name: String,
        uid: String,
    },
    /// The Node takes no further pod, which is no fault.
    NoRoom,
    Waiting(String),
}

/// It passes restricted Pod Security, and goes through the scheduler.
fn template(id: &str, node: &str, image: &str) -> Value {
    let only_there = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    json!({
        "metadata": {
            "labels": {LABEL: id, "sidecar.istio.io/inject": "false"},
            "annotations": {LABEL: node, "linkerd.io/inject": "disabled"},
        },
        "spec": {
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [only_there]}}},
            "tolerations": [{"operator": "Exists"}],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "probe",
                "image": image,
                "imagePullPolicy": "IfNotPresent",
                "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": "1", "memory": "64Mi"}},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    })
}

impl Cluster {
    /// Asks for a pod on the Node. A refusal by admission comes back from here, where a Job would only hide it.
    pub async fn start_probe_pod(&self, id: &str, node: &str, image: &str) -> Result<(), Error> {
        let name = format!("upkeel-probe-{}", text::short_hash(format!("{id}{node}")));
        let template = template(id, node, image);
        self.try_pod(SYSTEM, &template).await?;
        let job = json!({
            "metadata": {"name": name, "labels": {LABEL: id}},
            "spec": {"template": template, "activeDeadlineSeconds": LIFE_SECONDS, "ttlSecondsAfterFinished": 0},
        });
        match self.send(Method::POST, JOBS, &job).await {
            Err(error) if error.code != Some(409) => Err(error),
            _ => Ok(()),
        }
    }

    async fn try_pod(&self, namespace: &str, template: &Value) -> Result<(), Error> {
        let mut pod = template.clone();
        json_patch::merge(&mut pod, &json!({"metadata": {"generateName": "upkeel-probe-"}}));
        self.send(Method::POST, &format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), &pod).await.map(drop)
    }

    /// Whether admission gives a verdict on a pod in `default`, which most webhooks watch. A policy's "no" is a verdict.
    pub async fn admission_works(&self, node: &str, image: &str) -> Answer<()> {
        match self.try_pod("default", &template("dry-run", node, image)).await {
            Err(error) if error.code.is_none_or(|code| code >= 500) => Err(error.message),
            _ => Ok(()),
        }
    }

    /// Each pod of this probe, with the Node that it is meant for.
    pub async fn probe_pods(&self, id: &str) -> Result<Vec<(String, ProbePod)>, Error> {
        let filter =
            ListParams::default().labels(&format!("{LABEL}={id}")).fields(&format!("metadata.namespace={SYSTEM}"));
        let mut all: Vec<Pod> = self.list(filter).await?;
        // A Job replaces a pod that failed, and the newest counts.
        all.sort_by_key(|pod| pod.creation_timestamp());
        let state = |pod: &Pod| {
            if pods::is_running(pod) {
                return ProbePod::Running { name: pod.name_any(), uid: pod.uid().unwrap_or_default() };
            }
            let refused = || pod.status.as_ref()?.message.clone();
            match awaited::examine(pod).obstacle.or_else(refused) {
                Some(why) if why.contains("Too many pods") => ProbePod::NoRoom,
                Some(why) => ProbePod::Waiting(why),
                None if pods::node_name(pod).is_empty() => ProbePod::Waiting("the scheduler has not placed it".into()),
                None => ProbePod::Waiting("the kubelet has not started it".into()),
            }
        };
        Ok(all.iter().filter_map(|pod| Some((pod.annotations().get(LABEL)?.clone(), state(pod)))).collect())
    }

    /// Deletes the probe's Jobs and pods. Says whether they are all gone.
    pub async fn remove_probe_pods(&self, id: &str) -> Result<bool, Error> {
        let selector = format!("labelSelector={LABEL}%3D{id}");
        let mut gone = true;
        for path in [JOBS, PODS] {
            // The pods hold nothing, so nothing waits for the kubelets to stop them.
            let options = json!({"kind": "DeleteOptions", "apiVersion": "v1", "propagationPolicy": "Background", "gracePeriodSeconds": 0});
            let deleted = absent_is_none(self.send(Method::DELETE, &format!("{path}?{selector}"), &options).await)?;
            gone &= deleted.is_none_or(|list| crate::model::Json::items(&list, "/items").is_empty());
        }
        Ok(gone)
    }

    /// The address and port of the Service that every cluster has.
    pub async fn api_service(&self) -> Result<(String, i32), Error> {
        let spec = self.get::<Service>(Some("default"), "kubernetes").await?.and_then(|service| service.spec);
        let found = spec.and_then(|spec| Some((spec.cluster_ip?, spec.ports?.first()?.port)));
        found.ok_or_else(|| Error::lasting("the Service default/kubernetes is missing"))
    }
}

impl Endpoint {
    pub async fn reach_kubelet(&self, node: &str) -> Answer<()> {
        self.text(&format!("/api/v1/nodes/{node}/proxy/healthz"), CALL_TIME)
            .await
            .map(drop)
            .map_err(|error| error.message)
    }

    pub async fn read_log(&self, pod: &str) -> Answer<()> {
        self.text(&format!("{PODS}/{pod}/log?tailLines=1"), CALL_TIME).await.map(drop).map_err(|error| error.message)
    }

    /// Asks for an exec without the stream that it needs. A kubelet that has authorised it and has had the runtime
    /// prepare it complains of that alone, and nothing is run.
    pub async fn prepare_exec(&self, node: &str, pod: &str) -> Answer<()> {
        let path = &format!("/api/v1/nodes/{node}/proxy/exec/{SYSTEM}/{pod}/probe?command=true&output=1");
        let asked = self.ask(CALL_TIME, |client| async move {
            client.request_text(http::Request::post(path).body(vec![]).map_err(kube::Error::HttpError)?).await
        });
        match asked.await {
            Err(error) if !error.message.contains("Upgrade request required") => Err(error.message),
            _ => Ok(()),
        }
    }
}
