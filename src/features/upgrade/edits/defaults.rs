//! Fields that only repeat the API's defaults.
//!
//! kubeadm sees a manifest with them as different from one without, and the kubelet sees the two as the same.
//! kubeadm then waits for a restart that never comes.

use serde_json::{Value, json};

pub fn without(pod: &Value) -> Value {
    let defaults = [
        ("/spec/containers/0/livenessProbe", "successThreshold", json!(1)),
        ("/spec/containers/0/readinessProbe", "successThreshold", json!(1)),
        ("/spec/containers/0/startupProbe", "successThreshold", json!(1)),
        ("/spec/containers/0", "terminationMessagePath", json!("/dev/termination-log")),
        ("/spec/containers/0", "terminationMessagePolicy", json!("File")),
        ("/spec", "dnsPolicy", json!("ClusterFirst")),
        ("/spec", "enableServiceLinks", json!(true)),
        ("/spec", "restartPolicy", json!("Always")),
        ("/spec", "schedulerName", json!("default-scheduler")),
        ("/spec", "terminationGracePeriodSeconds", json!(30)),
    ];
    let mut pod = pod.clone();
    for (path, field, default) in defaults {
        if let Some(Value::Object(fields)) = pod.pointer_mut(path)
            && fields.get(field) == Some(&default)
        {
            fields.remove(field);
        }
    }
    pod
}

/// Whether the live manifest must lose these fields before kubeadm replaces it. A new image changes the hash anyway.
pub fn are_in_the_way(live: &Value, next: &Value) -> bool {
    let image = |pod: &Value| pod.pointer("/spec/containers/0/image").cloned();
    image(live) == image(next) && without(live) != *live && without(next) == *next
}
