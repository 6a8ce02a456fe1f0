//! Everything that an upgrade could change, read without upkeel, and what of it a plan did not announce.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::{lab::Lab, state::items};

/// Controllers make these out of the others, or they change by the second.
const DERIVED: [&str; 5] = ["events", "leases", "endpoints", "endpointslices", "pods"];

/// What the API server and the controllers keep for themselves.
const BOOKKEEPING: [&str; 9] = [
    "status",
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.managedFields",
    "metadata.creationTimestamp",
    "spec.template.metadata.creationTimestamp",
    "metadata.annotations.deployment.kubernetes.io/revision",
    "metadata.annotations.deprecated.daemonset.template.generation",
    "metadata.annotations.kubeadm.kubernetes.io/component-config.hash",
];

const FILES: &str = r#"{ find /etc/kubernetes /etc/systemd/system/kubelet* /usr/lib/systemd/system/kubelet* /etc/default/kubelet -type f || true
    find /var/lib/kubelet -maxdepth 1 -name '*.yaml' -o -name '*.env'; which kubeadm kubelet kubectl; } 2>/dev/null | while read -r file; do
  case $file in
    */tmp/* | */bin/*) echo "$file $(sha256sum <"$file" | base64 -w0)" ;;
    *) echo "$file $(base64 -w0 "$file")" ;;
  esac
done"#;

/// The values in each object and file, by their paths. An object has no host.
pub struct Dump(BTreeMap<(Option<usize>, String), BTreeMap<String, Value>>);

impl Lab {
    pub fn dump(&self) -> Dump {
        let mut dump = BTreeMap::new();
        let kinds = self.kubectl("api-resources --namespaced --verbs=list -o name");
        let kinds: Vec<&str> =
            kinds.lines().filter(|kind| !DERIVED.contains(&kind.split('.').next().unwrap())).collect();
        let kinds = kinds.join(",");
        let lists = [
            format!("-n kube-system {kinds}"),
            format!("-n kube-public {kinds}"),
            "-A roles,rolebindings,clusterroles,clusterrolebindings".into(),
        ];
        for list in lists.map(|what| self.get(&what)) {
            for object in items(&list).iter().filter(|object| object["metadata"]["ownerReferences"].is_null()) {
                let [kind, namespace, name] =
                    [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]].map(Value::as_str);
                let namespace = namespace.map(|namespace| format!("{namespace}/")).unwrap_or_default();
                dump.insert((None, format!("{} {namespace}{}", kind.unwrap(), name.unwrap())), values(object));
            }
        }
        for (index, host) in self.hosts().enumerate() {
            for line in self.on(host, FILES).lines() {
                let (path, encoded) = line.split_once(' ').unwrap_or((line, ""));
                let text = String::from_utf8_lossy(&STANDARD.decode(encoded).unwrap()).into_owned();
                dump.insert((Some(index), path.into()), values(&document(path, &text)));
            }
        }
        Dump(dump)
    }
}

fn document(path: &str, text: &str) -> Value {
    if path.ends_with("kubeadm-flags.env") {
        let flags =
            text.split(['"', ' ']).filter_map(|word| word.split_once('=')).filter(|(name, _)| name.starts_with("--"));
        return flags.map(|(name, value)| (name.to_owned(), Value::from(value))).collect();
    }
    let parsed = serde_saphyr::from_str::<Value>(text).ok().filter(Value::is_object);
    parsed.unwrap_or_else(|| text.into())
}

fn values(document: &Value) -> BTreeMap<String, Value> {
    let mut found = BTreeMap::new();
    flatten(String::new(), document, &mut found);
    found
}

fn flatten(path: String, value: &Value, found: &mut BTreeMap<String, Value>) {
    match value {
        _ if BOOKKEEPING.contains(&path.as_str()) => {}
        Value::Object(fields) => {
            for (name, field) in fields {
                flatten(format!("{path}.{name}").trim_start_matches('.').into(), field, found);
            }
        }
        Value::Array(entries) => {
            for entry in with_flags_joined(entries) {
                let key = [&entry["mountPath"], &entry["name"], &entry].into_iter().find_map(Value::as_str);
                let key = key.map(|word| if word.starts_with("--") { word.split('=').next().unwrap() } else { word });
                flatten(format!("{path}[{}]", key.map_or(entry.to_string(), String::from)), &entry, found);
            }
        }
        Value::String(text) if ["data.ClusterConfiguration", "data.kubelet", "data.config.conf"].contains(&&*path) => {
            flatten(path, &serde_saphyr::from_str(text).unwrap(), found);
        }
        _ => drop(found.insert(path, value.clone())),
    }
}

/// `--flag`, `value` means the same as `--flag=value`.
fn with_flags_joined(entries: &[Value]) -> Vec<Value> {
    let mut joined: Vec<Value> = Vec::new();
    for entry in entries {
        match (joined.last_mut(), entry.as_str()) {
            (Some(Value::String(flag)), Some(word))
                if flag.starts_with("--") && !flag.contains('=') && !word.starts_with('-') =>
            {
                flag.push_str(&format!("={word}"));
            }
            _ => joined.push(entry.clone()),
        }
    }
    joined
}

impl Dump {
    /// Each difference that is not in the plan's `changes`. `hosts` are upkeel's names for the hosts, in the lab's order.
    pub fn unannounced(&self, after: &Self, plan: &Value, hosts: &[&str]) -> Vec<String> {
        let nothing = BTreeMap::new();
        let mut found = Vec::new();
        for place in self.0.keys().chain(after.0.keys()).collect::<BTreeSet<_>>() {
            let [was, is] = [self, after].map(|dump| dump.0.get(place).unwrap_or(&nothing));
            let (host, what) = (place.0.map(|index| hosts[index]), place.1.as_str());
            let is_default_rbac = |values: &BTreeMap<String, Value>| {
                values.get("metadata.labels.kubernetes.io/bootstrapping").is_some_and(|label| label == "rbac-defaults")
            };
            let names_it = |announced: &str| match announced {
                "the RBAC objects labelled kubernetes.io/bootstrapping=rbac-defaults" => is_default_rbac(is),
                "the ServiceAccounts of new controllers in kube-system" => {
                    was.is_empty() && what.starts_with("ServiceAccount kube-system/") && what.ends_with("-controller")
                }
                folder if folder.ends_with('/') => what.starts_with(folder),
                _ => announced == what,
            };
            let changes = plan["changes"].as_array().unwrap().iter();
            let changes: Vec<&Value> = changes
                .filter(|change| change["host"].as_str() == host && names_it(change["what"].as_str().unwrap()))
                .collect();
            for path in was.keys().chain(is.keys()).collect::<BTreeSet<_>>() {
                let is_inside = |field: &Value| {
                    let rest = path.strip_prefix(field.as_str().unwrap());
                    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
                };
                let covers = |change: &&Value| {
                    let fields = change["fields"].as_array().unwrap();
                    fields.is_empty() || fields.iter().any(is_inside)
                };
                if was.get(path) != is.get(path) && !changes.iter().any(covers) {
                    found.push(format!(
                        "{} {what}: {path}: {:?} became {:?}",
                        host.unwrap_or("API"),
                        was.get(path),
                        is.get(path)
                    ));
                }
            }
        }
        found
    }
}
