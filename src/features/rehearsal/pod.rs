//! Reads a static pod's manifest as a kubelet does.

use serde_json::Value;

use super::sandbox::{Container, Mount};
use crate::{
    facts::{command, flag_name},
    model::Json,
};

/// Where the copy of an external etcd serves.
const OWN_ETCD: &str = "http://127.0.0.1:2379";

pub fn image(pod: &Value) -> &str {
    pod.text("/spec/containers/0/image").unwrap_or_default()
}

pub fn flag(pod: &Value, name: &str) -> Option<String> {
    command(pod).iter().rev().find_map(|word| Some(word.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

/// `external_etcd` says that the API server must be pointed at the copy of that.
pub fn container(component: &str, pod: &Value, image: usize, external_etcd: bool) -> Container {
    let is_name = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let variables =
        pod.items("/spec/containers/0/env").iter().filter_map(|entry| entry.text("/name").zip(entry.text("/value")));
    let variables: Vec<(&str, &str)> = variables.filter(|(name, _)| is_name(name)).collect();
    let mut words = command(pod);
    if pod.items("/spec/containers/0/command").is_empty() {
        words.insert(0, component.into());
    }
    for word in &mut words {
        for (name, value) in &variables {
            *word = word.replace(&format!("$({name})"), value);
        }
    }
    match component {
        "kube-apiserver" if external_etcd => {
            let leads_to_etcd =
                ["--etcd-servers", "--etcd-servers-overrides", "--etcd-cafile", "--etcd-certfile", "--etcd-keyfile"];
            words.retain(|word| !leads_to_etcd.contains(&flag_name(word)));
            words.push(format!("--etcd-servers={OWN_ETCD}"));
        }
        // The leases are the real components', and no Node reports to the copy.
        "kube-controller-manager" => {
            words.extend(["--leader-elect=false".into(), "--node-monitor-grace-period=24h".into()])
        }
        "kube-scheduler" => words.push("--leader-elect=false".into()),
        _ => {}
    }
    let environment = variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
    Container { image: Some(image), mounts: mounts(pod), environment, command: words }
}

/// A member that serves the copy of an external etcd's data.
pub fn own_etcd(image: Option<usize>, data: &str) -> Container {
    let mount = Mount { kind: String::new(), source: data.into(), target: data.into(), read_only: false };
    let urls = ["--listen-client-urls", "--advertise-client-urls"].map(|name| format!("{name}={OWN_ETCD}"));
    let own =
        ["etcd".into(), "--name=copy".into(), format!("--data-dir={data}"), "--quota-backend-bytes=8589934592".into()];
    let mounts = image.map(|_| mount).into_iter().collect();
    Container { image, mounts, environment: vec![], command: own.into_iter().chain(urls).collect() }
}

/// Outer mounts come before those inside them.
fn mounts(pod: &Value) -> Vec<Mount> {
    let mut mounts = Vec::new();
    for mount in pod.items("/spec/containers/0/volumeMounts") {
        let volume = pod.items("/spec/volumes").iter().find(|volume| volume.get("name") == mount.get("name"));
        let (Some(volume), Some(target)) = (volume, mount.text("/mountPath")) else { continue };
        let scratch = format!("/tmp/{}", volume.text("/name").unwrap_or_default());
        let source = volume.text("/hostPath/path").unwrap_or(&scratch);
        mounts.push(Mount {
            kind: volume.text("/hostPath/type").unwrap_or_default().into(),
            source: mount.text("/subPath").map_or(source.into(), |inner| format!("{source}/{inner}")),
            target: target.into(),
            read_only: mount.get("readOnly") == Some(&Value::Bool(true)),
        });
    }
    mounts.sort_by_key(|mount| mount.target.len());
    mounts
}

/// The path on the host of a file that the container sees at `path`.
pub fn host_path(pod: &Value, path: &str) -> Option<String> {
    let inside = |mount: &Mount| {
        let rest = path.strip_prefix(mount.target.trim_end_matches('/'))?;
        (rest.is_empty() || rest.starts_with('/')).then(|| format!("{}{rest}", mount.source))
    };
    mounts(pod).iter().rev().find_map(inside)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn api_server() -> Value {
        json!({"spec": {
            "containers": [{
                "args": ["--etcd-servers", "https://10.0.0.9:2379", "--etcd-cafile=/pki/ca", "--name=$(NAME)"],
                "env": [{"name": "NAME", "value": "a b"}, {"name": "not.shell", "value": "x"}, {"name": "FROM", "valueFrom": {}}],
                "volumeMounts": [{"name": "b", "mountPath": "/pki/own"}, {"name": "a", "mountPath": "/pki", "readOnly": true}],
            }],
            "volumes": [{"name": "a", "hostPath": {"path": "/etc/pki"}}, {"name": "b", "hostPath": {"path": "/srv"}}],
        }})
    }

    #[test]
    fn an_api_server_is_pointed_at_the_copy_of_an_external_etcd() {
        let container = container("kube-apiserver", &api_server(), 1, true);
        assert_eq!(container.command, ["kube-apiserver", "--name=a b", "--etcd-servers=http://127.0.0.1:2379"]);
        assert_eq!(container.environment, ["NAME=a b"]);
    }

    #[test]
    fn paths_are_found_as_a_kubelet_finds_them() {
        let pod = api_server();
        let paths = ["/pki/own/a.crt", "/pki/owner.crt", "/other"].map(|path| host_path(&pod, path));
        assert_eq!(paths, [Some("/srv/a.crt".into()), Some("/etc/pki/owner.crt".into()), None]);
    }
}
