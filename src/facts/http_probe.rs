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

    /// The requests that would make a kubelet call the container ready, by passing once when it is `age` seconds old.
    /// `None` if it has no probe, if a kubelet would not make one yet, or if one asks for more than such a request.
    pub fn enough_at(pod: &Value, age: i64) -> Option<Vec<Self>> {
        let is_enough = |kind| {
            let Some(probe) = pod.pointer(&format!("/spec/containers/0/{kind}")) else { return true };
            let number = |name| probe.get(name).and_then(Value::as_i64).unwrap_or(0);
            age > number("initialDelaySeconds")
                && number("successThreshold") <= 1
                && probe.items("/httpGet/httpHeaders").is_empty()
                && Self::read(pod, kind).is_some()
        };
        Some(Self::of(pod)).filter(|probes| !probes.is_empty() && KINDS.into_iter().all(is_enough))
    }

    pub fn url(&self) -> String {
        let scheme = if self.tls { "https" } else { "http" };
        format!("{scheme}://{}/{}", super::authority(&self.address), self.path.trim_start_matches('/'))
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
            "startupProbe": {"initialDelaySeconds": 10, "httpGet": {"host": "10.0.0.1", "port": 6443, "path": "/livez", "scheme": "HTTPS"}},
        }]}});
        let expected = [HttpProbe { address: ("10.0.0.1".into(), 6443), tls: true, path: "/livez".into() }];
        assert_eq!(HttpProbe::enough_at(&pod, 11).unwrap(), expected);
        assert_eq!(HttpProbe::enough_at(&pod, 10), None);
        assert_eq!(HttpProbe::enough_at(&json!({}), 11), None);

        for more in [
            json!({"httpGet": {"port": 1}, "successThreshold": 2}),
            json!({"httpGet": {"port": 1, "httpHeaders": [{"name": "a", "value": "b"}]}}),
            json!({"exec": {"command": ["true"]}}),
        ] {
            pod["spec"]["containers"][0]["readinessProbe"] = more;
            assert_eq!(HttpProbe::enough_at(&pod, 11), None);
        }
        assert_eq!(HttpProbe::of(&pod), expected);
    }
}
