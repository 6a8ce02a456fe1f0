//! Asks whether admission would let a kubelet create a static pod's mirror pod.

use http::{Request, header};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Cluster, Error, SYSTEM, WRITE_TIME};
use crate::model::Json;

/// As the kubelet makes it from the manifest.
fn mirror_pod(manifest: &Value, node: &str, node_uid: &str) -> Value {
    let name = format!("{}-{node}", manifest.text("/metadata/name").unwrap_or_default());
    let annotations = json!({
        "kubernetes.io/config.mirror": "0",
        "kubernetes.io/config.hash": "0",
        "kubernetes.io/config.source": "file",
    });
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node, "uid": node_uid, "controller": true});
    let metadata = json!({"name": name, "annotations": annotations, "ownerReferences": [owner]});
    let mut pod = manifest.clone();
    json_patch::merge(&mut pod, &json!({"metadata": metadata, "spec": {"nodeName": node}}));
    pod
}

impl Cluster {
    /// Dry-runs its creation in the kubelet's name. `Some` is why it is refused.
    pub async fn mirror_pod_refusal(&self, manifest: &Value, node: &str) -> Result<Option<String>, Error> {
        let pod = &mirror_pod(manifest, node, &self.node(node).await?.uid().unwrap_or_default());
        let tried = self.fail_over(None, WRITE_TIME, |client| async move {
            let request = Request::post(format!("/api/v1/namespaces/{SYSTEM}/pods?dryRun=All"))
                .header(header::CONTENT_TYPE, "application/json")
                .header("Impersonate-User", format!("system:node:{node}"))
                .header("Impersonate-Group", "system:nodes")
                .body(pod.to_string().into_bytes());
            match client.request::<Value>(request.map_err(kube::Error::HttpError)?).await {
                // Another server would call the same webhook.
                Err(kube::Error::Api(status)) if status.message.contains("webhook") => Ok(Some(status.message)),
                result => result.map(|_| None),
            }
        });
        match tried.await {
            // The present mirror pod is found only after admission, and goes before the new one counts against a quota.
            Err(error) if error.code == Some(409) || error.message.contains("exceeded quota") => Ok(None),
            Err(error) if !error.passing => Ok(Some(error.message)),
            result => result,
        }
    }
}
