//! Static pods that the new kubelet would refuse.
//!
//! The API gives most such pods no mirror pod, so only their manifests show them, and nothing would show them gone.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Review;
use crate::{
    facts::HostInspection,
    features::upgrade::releases::RELEASES,
    model::{Json, text},
};

const GATE: &str = "PreventStaticPodAPIReferences";

/// The keys of a volume, or of a projected volume's source, that need the API.
const SOURCES: [(&str, &str); 10] = [
    ("configMap", "a ConfigMap"),
    ("secret", "a Secret"),
    ("azureFile", "a Secret"),
    ("csi", "a CSIDriver"),
    ("glusterfs", "an Endpoints object"),
    ("persistentVolumeClaim", "a PersistentVolumeClaim"),
    ("ephemeral", "a PersistentVolumeClaim"),
    ("serviceAccountToken", "a ServiceAccount"),
    ("clusterTrustBundle", "a ClusterTrustBundle"),
    ("podCertificate", "a PodCertificateRequest"),
];

/// The same, for an entry of a container's `env` or `envFrom`.
const VARIABLES: [(&str, &str); 4] = [
    ("/valueFrom/configMapKeyRef", "a ConfigMap"),
    ("/valueFrom/secretKeyRef", "a Secret"),
    ("/configMapRef", "a ConfigMap"),
    ("/secretRef", "a Secret"),
];

pub fn check(review: &mut Review) {
    let needs = review.needs();
    let since = RELEASES.static_pod_references_refused;
    let Some(target) = needs.hop.target.filter(|target| *target >= since) else { return };
    for (host, inspection) in review.inspected() {
        // A kubelet that refuses them already is running none.
        let is_lenient = needs.survey.node(&host.name).is_none_or(|node| node.kubelet < Some(since));
        if !needs.kubelet(host) || !is_lenient || gate_is_off(inspection) {
            continue;
        }
        for file in &inspection.manifest_files {
            let found = references(&file.pod);
            if found.is_empty() {
                continue;
            }
            let message = format!(
                "the static pod in {} refers to {}, so the kubelet of {target} would stop running it",
                file.name,
                text::list(found, 5)
            );
            let fix =
                "remove the reference, and give the pod what it needs in a hostPath volume; or make it a DaemonSet";
            review.block(host, message, fix);
        }
    }
}

/// A flag overrides the configuration file.
fn gate_is_off(inspection: &HostInspection) -> bool {
    let flags = inspection.kubelet_flags.iter().filter_map(|(flag, _)| flag.strip_prefix("--feature-gates="));
    let mut settings = flags.flat_map(|list| list.split(',')).filter_map(|gate| gate.trim().split_once('='));
    match settings.rfind(|(name, _)| *name == GATE) {
        Some((_, value)) => value.eq_ignore_ascii_case("false"),
        None => inspection.kubelet_config.pointer(&format!("/featureGates/{GATE}")) == Some(&Value::Bool(false)),
    }
}

/// The kinds of API object that a pod refers to.
fn references(pod: &Value) -> BTreeSet<&'static str> {
    let has = |object: &Value, path: &str| object.pointer(path).is_some_and(|value| !value.is_null());
    let mut found = BTreeSet::new();
    let accounts = ["/spec/serviceAccountName", "/spec/serviceAccount"];
    if accounts.iter().any(|path| pod.text(path).is_some_and(|name| !name.is_empty())) {
        found.insert("a ServiceAccount");
    }
    if !pod.items("/spec/imagePullSecrets").is_empty() {
        found.insert("a Secret");
    }
    if !pod.items("/spec/resourceClaims").is_empty() {
        found.insert("a ResourceClaim");
    }
    for container in pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers")) {
        for variable in container.items("/env").iter().chain(container.items("/envFrom")) {
            found.extend(VARIABLES.iter().filter(|(path, _)| has(variable, path)).map(|(_, kind)| kind));
        }
    }
    for volume in pod.items("/spec/volumes") {
        for source in [volume].into_iter().chain(volume.items("/projected/sources")) {
            found.extend(SOURCES.iter().filter(|(key, _)| has(source, &format!("/{key}"))).map(|(_, kind)| kind));
        }
        // Such as an iSCSI or RBD volume's credentials.
        if volume.as_object().into_iter().flatten().any(|(_, source)| has(source, "/secretRef")) {
            found.insert("a Secret");
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{features::upgrade::tests::Request, inventory::Inventory, model::source::Source, plan::Options};

    #[test]
    fn every_way_to_refer_to_an_object_is_found() {
        let volume = |source: Value| json!({"volumes": [source]});
        let cases = [
            (json!({"serviceAccountName": "vip"}), "a ServiceAccount"),
            (json!({"serviceAccount": "vip"}), "a ServiceAccount"),
            (json!({"imagePullSecrets": [{"name": "s"}]}), "a Secret"),
            (json!({"resourceClaims": [{"name": "gpu"}]}), "a ResourceClaim"),
            (json!({"initContainers": [{"envFrom": [{"configMapRef": {"name": "c"}}]}]}), "a ConfigMap"),
            (json!({"containers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "s"}}}]}]}), "a Secret"),
            (volume(json!({"configMap": {"name": "c"}})), "a ConfigMap"),
            (volume(json!({"rbd": {"secretRef": {"name": "s"}}})), "a Secret"),
            (volume(json!({"projected": {"sources": [{"serviceAccountToken": {}}]}})), "a ServiceAccount"),
            (volume(json!({"hostPath": {"path": "/secret"}, "secret": null})), ""),
            (volume(json!({"projected": {"sources": [{"downwardAPI": {}}]}})), ""),
            (json!({"serviceAccountName": "", "containers": [{"env": [{"valueFrom": {"fieldRef": {}}}]}]}), ""),
            (json!("not a pod"), ""),
        ];
        for (spec, expected) in cases {
            assert_eq!(text::list(references(&json!({"spec": spec})), 9), expected, "{spec}");
        }
    }

    /// The hosts that are blocked on the recorded lab, once worker1 has such a pod and `change` has been made.
    fn blocked(target: &str, change: impl Fn(&mut Value)) -> Vec<String> {
        let mut survey: Value = serde_json::from_str(include_str!("lab-survey.json")).unwrap();
        let pod = json!({"spec": {"volumes": [{"configMap": {"name": "c"}}]}});
        survey["inspection"]["hosts"]["worker1"]["Ok"]["manifest_files"] =
            json!([{"name": "proxy.yaml", "sha256": "", "replaceable": true, "pod": pod}]);
        change(&mut survey);
        let hosts = "control_planes = ['master[0:2]']\nworkers = ['worker[0:2]']";
        let mut request = Request::new(Options::new(Inventory::parse(&Source::new("lab.toml", hosts)).unwrap()));
        request.hop.target = Some(target.parse().unwrap());
        let findings = request.plan(&serde_json::from_value(survey).unwrap()).findings.into_iter();
        findings.filter(|found| found.check == "static-pods" && found.blocks).filter_map(|found| found.host).collect()
    }

    #[test]
    fn only_a_kubelet_that_will_newly_refuse_the_pod_is_blocked() {
        assert_eq!(blocked("1.34.1", |_| {}), ["worker1"]);
        assert!(blocked("1.33.4", |_| {}).is_empty());
        let already = |survey: &mut Value| survey["cluster"]["Ok"]["nodes"]["worker1"]["kubelet"] = json!("v1.34.0");
        assert!(blocked("1.34.1", already).is_empty());
        let gates = |flag: &'static str| {
            move |survey: &mut Value| {
                let host = &mut survey["inspection"]["hosts"]["worker1"]["Ok"];
                host["kubelet_config"]["featureGates"] = json!({GATE: false});
                host["kubelet_flags"] = json!([[format!("--feature-gates={flag}"), "/etc/default/kubelet"]]);
            }
        };
        assert!(blocked("1.34.1", gates("Other=true")).is_empty());
        assert_eq!(blocked("1.34.1", gates("Other=true,PreventStaticPodAPIReferences=true")), ["worker1"]);
    }
}
