//! The requests with which a kubelet judges a pod's first container.

use serde_json::Value;

use crate::model::Json;

const KINDS: [&str; 3] = ["startupProbe", "livenessProbe", "readinessProbe"];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HttpProbe {
    pub address: (String, u16),
    pub tls: bool,
    pub path: String,
}

impl HttpProbe {
    /// Those of its probes that are HTTP requests, each once.
    pub fn of(pod: &Value) -> Vec<Self> {
        let mut probes: Vec<Self> = KINDS.into_iter().filter_map(|kind| Self::read(pod, kind)).collect();
        probes.sort();
        probes.dedup();
        probes
    }

    /// `None` if it has no probe, or one of another sort.
    pub fn all_of(pod: &Value) -> Option<Vec<Self>> {
        let is_other =
            |kind| pod.pointer(&format!("/spec/containers/0/{kind}")).is_some() && Self::read(pod, kind).is_none();
        Some(Self::of(pod)).filter(|probes| !probes.is_empty() && !KINDS.into_iter().any(is_other))
    }

    fn read(pod: &Value, kind: &str) -> Option<Self> {
        let get = pod.pointer(&format!("/spec/containers/0/{kind}/httpGet"))?;
        let named = pod.items("/spec/containers/0/ports").iter().find(|port| port.get("name") == get.get("port"));
        let port = named.map_or(get.get("port"), |port| port.get("containerPort"))?.as_u64()?.try_into().ok()?;
        Some(Self {
            address: (get.text("/host").unwrap_or("127.0.0.1").to_owned(), port),
            tls: get.text("/scheme") == Some("HTTPS"),
            path: get.text("/path").unwrap_or("/").into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn probes_are_read_as_a_kubelet_reads_them() {
        let mut pod = json!({"spec": {"containers": [{
            "ports": [{"name": "probe-port", "containerPort": 6443}],
            "livenessProbe": {"httpGet": {"host": "10.0.0.1", "port": "probe-port", "path": "/livez", "scheme": "HTTPS"}},
            "startupProbe": {"httpGet": {"host": "10.0.0.1", "port": 6443, "path": "/livez", "scheme": "HTTPS"}},
        }]}});
        let expected = [HttpProbe { address: ("10.0.0.1".into(), 6443), tls: true, path: "/livez".into() }];
        assert_eq!(HttpProbe::all_of(&pod).unwrap(), expected);

        pod["spec"]["containers"][0]["readinessProbe"] = json!({"exec": {"command": ["true"]}});
        assert_eq!(HttpProbe::of(&pod), expected);
        assert_eq!(HttpProbe::all_of(&pod), None);
        assert_eq!(HttpProbe::all_of(&json!({})), None);
    }
}
