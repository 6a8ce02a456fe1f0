//! The feature gates that Kubernetes' components will be given, and what the new kubelet, which knows them all, says of them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::facts::{Inspection, command};

const FLAG: &str = "--feature-gates=";
/// From 1.35, a gate may not be on while one that it needs is off.
const LACKS_ANOTHER: &str = "depends on features that are disabled";

/// The gates that one file or command line sets, each as `Name=value`.
pub struct Setting<'a> {
    pub host: Option<&'a str>,
    pub component: &'a str,
    pub place: String,
    pub gates: Vec<String>,
}

/// All that one component is given, by name.
pub struct GateSet(BTreeMap<String, String>);

/// How a gate is put to a kubelet, and is named among the refusals.
pub fn flag(gate: &str) -> String {
    format!("{FLAG}{gate}")
}

impl GateSet {
    /// Its name among the refusals.
    pub fn key(&self) -> String {
        format!("together {}", Vec::from_iter(self.0.values().cloned()).join(","))
    }

    pub fn turns_off(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|gate| gate.ends_with("=false"))
    }
}

fn in_flags(words: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let mut gates = Vec::new();
    for word in words {
        let listed = word.as_ref().strip_prefix(FLAG).into_iter().flat_map(|list| list.split(','));
        gates.extend(listed.map(|gate| gate.trim().trim_start_matches("kube:").to_owned()));
    }
    gates
}

fn in_configuration(configuration: &Value) -> Vec<String> {
    let gates = configuration.get("featureGates").and_then(Value::as_object).into_iter().flatten();
    gates.map(|(name, on)| format!("{name}={on}")).collect()
}

/// A later one overrides an earlier one.
pub fn settings(inspection: &Inspection) -> Vec<Setting<'_>> {
    let mut all = Vec::new();
    let mut add = |host, component, place: &str, mut gates: Vec<String>| {
        gates.retain(|gate| gate.contains('=') && !gate.contains(char::is_whitespace));
        if !gates.is_empty() {
            all.push(Setting { host, component, place: place.into(), gates });
        }
    };
    if let Ok(shared) = &inspection.settings {
        add(None, "kubelet", "the kubelet-config ConfigMap", in_configuration(&shared.kubelet));
        add(None, "kube-proxy", "the kube-proxy ConfigMap", in_configuration(&shared.proxy));
    }
    for (name, host) in &inspection.hosts {
        let Ok(host) = host else { continue };
        add(Some(name), "kubelet", "the kubelet's configuration", in_configuration(&host.kubelet_config));
        for (flag, file) in &host.kubelet_flags {
            add(Some(name), "kubelet", file, in_flags([flag]));
        }
    }
    for (name, rendering) in &inspection.renderings {
        // etcd's gates are its own, and no kubelet knows them.
        for (component, pod) in rendering.iter().flat_map(|own| &own.patched).filter(|(own, _)| *own != "etcd") {
            let live = inspection.hosts.get(name).and_then(|host| host.as_ref().ok()?.manifest(component));
            let words = command(pod).into_iter().chain(live.into_iter().flat_map(|file| command(&file.pod)));
            add(Some(name), component, &format!("{component}'s flags"), in_flags(words));
        }
    }
    all
}

/// By host and component. A host's kubelet has the ConfigMap's gates beneath its own.
pub fn sets<'a>(settings: &[Setting<'a>]) -> BTreeMap<(Option<&'a str>, &'a str), GateSet> {
    let mut sets = BTreeMap::new();
    for Setting { host, component, gates, .. } in settings {
        let shared = sets.get(&(None, *component)).map(|set: &GateSet| set.0.clone()).unwrap_or_default();
        let set = sets.entry((*host, *component)).or_insert(GateSet(shared));
        set.0.extend(gates.iter().filter_map(|gate| Some((gate.split_once('=')?.0.to_owned(), gate.clone()))));
    }
    sets
}

/// Asks whether each gate exists and can have its value, and then whether the others of each set go together.
/// `ask` gives those of some flags that the kubelet refuses, with its reasons.
pub async fn refusals<E>(
    settings: &[Setting<'_>],
    ask: impl AsyncFn(BTreeSet<String>) -> Result<BTreeMap<String, String>, E>,
) -> Result<BTreeMap<String, String>, E> {
    if settings.is_empty() {
        return Ok(BTreeMap::new());
    }
    let mut refusals = ask(settings.iter().flat_map(|own| &own.gates).map(|gate| flag(gate)).collect()).await?;
    refusals.retain(|_, why| !why.contains(LACKS_ANOTHER));
    let mut questions = BTreeMap::new();
    for set in sets(settings).values() {
        let taken: Vec<String> = set.0.values().filter(|gate| !refusals.contains_key(&flag(gate))).cloned().collect();
        if !taken.is_empty() {
            questions.insert(set.key(), flag(&taken.join(",")));
        }
    }
    let answers = ask(questions.values().cloned().collect()).await?;
    refusals.extend(questions.into_iter().filter_map(|(key, question)| Some((key, answers.get(&question)?.clone()))));
    Ok(refusals)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As component-base 0.35 does: it judges the names first, and only then what depends on what.
    async fn kubelet(flags: BTreeSet<String>) -> Result<BTreeMap<String, String>, ()> {
        let refusal = |flag: &str| match flag {
            _ if flag.contains("Gone") => Some("unrecognized feature gate: Gone".to_owned()),
            _ if flag.contains("A=true") && !flag.contains("B=true") => {
                Some(format!("A is enabled, but {LACKS_ANOTHER}: [B]"))
            }
            _ => None,
        };
        Ok(flags.into_iter().filter_map(|flag| Some((flag.clone(), refusal(&flag)?))).collect())
    }

    #[tokio::test]
    async fn gates_that_need_each_other_are_judged_as_each_component_gets_them() {
        let refused = async |shared: &[&str], own: &[&str]| {
            let settings = [(None, shared), (Some("w1"), own)].map(|(host, gates)| Setting {
                host,
                component: "kubelet",
                place: String::new(),
                gates: gates.iter().map(|gate| gate.to_string()).collect(),
            });
            Vec::from_iter(refusals(&settings, kubelet).await.unwrap().into_keys())
        };
        assert_eq!(refused(&["B=true"], &["A=true"]).await, [""; 0]);
        assert_eq!(refused(&["A=true", "B=true"], &["Gone=true"]).await, ["--feature-gates=Gone=true"]);
        assert_eq!(refused(&["A=true", "B=true"], &["B=false"]).await, ["together A=true,B=false"]);
        assert_eq!(refused(&[], &["A=true", "Gone=true"]).await.len(), 2);
    }
}
