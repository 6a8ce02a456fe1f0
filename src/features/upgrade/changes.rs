//! Every object and file that a hop's plan changes.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    needs::Needs,
    object_edits,
    one_restart::KubeletsServer,
    releases::RELEASES,
    steps::{WRITE_ADDONS, WRITE_OBJECTS},
};
use crate::{
    action::{Goal, StepSpec, specs},
    facts::{KUBEADMS_KUBELET_CONFIG, command, flag_name},
    model::{Host, merge::differences},
    plan::{Change, Plan},
};

/// What the new components keep up to date by themselves. Only running them shows how.
const BY_THE_COMPONENTS: [&str; 3] = [
    "the RBAC objects labelled kubernetes.io/bootstrapping=rbac-defaults",
    "the ServiceAccounts of new controllers in kube-system",
    "ConfigMap kube-system/extension-apiserver-authentication",
];

/// kubeadm leaves copies of what it replaces in here.
const KUBEADMS_COPIES: &str = "/etc/kubernetes/tmp/";

pub fn of(needs: &Needs, plan: &Plan) -> Vec<Change> {
    let has = |spec: &StepSpec| plan.steps().any(|(_, step)| step.action.is(spec));
    let runs_kubeadm = plan.steps().filter(|(_, step)| step.action.goal() == Some(Goal::Kubeadm));
    let upgraded: BTreeSet<&String> = runs_kubeadm.map(|(task, _)| &task.host).collect();
    let applies = has(&specs::KUBEADM_APPLY);
    let reaches_last =
        needs.control_plane_will_be_new() && needs.control_planes().any(|(host, _)| upgraded.contains(&host.name));
    let reaches_addons = reaches_last || has(&WRITE_ADDONS);
    let writes_objects = applies || has(&WRITE_OBJECTS);

    let mut changes = Vec::new();
    for merge in &needs.objects.all {
        let is_written = if merge.object.phase.addon().is_some() { reaches_addons } else { writes_objects };
        if let Some(fields) = needs.objects.changed_fields(merge).filter(|_| is_written) {
            changes.push(Change { host: None, what: merge.name(), fields });
        }
    }
    if applies && !needs.objects.all.is_empty() {
        changes.extend(BY_THE_COMPONENTS.map(|what| Change { host: None, what: what.into(), fields: vec![] }));
    }
    for (host, facts) in
        needs.nodes().filter(|(host, _)| upgraded.contains(&host.name) && needs.inspected(&host.name).is_some())
    {
        let files = manifests(needs, host).into_iter().chain(kubelet_files(needs, host));
        let programs = needs.programs(host, facts);
        let mut whole: Vec<String> =
            programs.iter().filter_map(|program| Some(facts.programs.get(program)?.path.clone())).collect();
        whole.push(KUBEADMS_COPIES.into());
        for certificate in needs.renewal(&host.name).renewed {
            whole.push(certificate.path.clone());
            whole.extend(certificate.path.strip_suffix(".crt").map(|stem| format!("{stem}.key")));
        }
        let files = files.chain(whole.into_iter().map(|path| (path, vec![])));
        changes.extend(files.map(|(what, fields)| Change { host: Some(host.name.clone()), what, fields }));
    }
    changes
}

type File = (String, Vec<String>);

fn paths(before: &Value, after: &Value) -> Vec<String> {
    differences(before, after).into_iter().map(|found| found.path).collect()
}

fn manifests(needs: &Needs, host: &Host) -> Vec<File> {
    let mut files = Vec::new();
    for (_, live, next) in needs.next_manifests(&host.name) {
        let fields = paths(&in_one_spelling(&live.pod), &in_one_spelling(&next));
        if !fields.is_empty() {
            files.push((format!("/etc/kubernetes/manifests/{}", live.name), fields));
        }
    }
    files
}

/// With no secret in a flag's place, and none of the blanks that only some kubeadms write.
fn in_one_spelling(pod: &Value) -> Value {
    let words = command(pod);
    let mut pod = pod.clone();
    if let Some(Value::Object(container)) = pod.pointer_mut("/spec/containers/0") {
        container.remove("args");
        container.insert("command".into(), words.into());
    }
    if let Some(Value::Object(metadata)) = pod.pointer_mut("/metadata") {
        metadata.remove("creationTimestamp");
    }
    pod
}

fn kubelet_files(needs: &Needs, host: &Host) -> Vec<File> {
    let (Some(inspection), Some(target)) = (needs.inspected(&host.name), needs.hop.target) else { return vec![] };
    let mut files = Vec::new();
    let uploaded = needs
        .objects
        .all
        .iter()
        .map(|merge| object_edits::settings(&merge.object.new, "kubelet"))
        .find(Value::is_object);
    if let (Some(mut next), Some(live)) = (uploaded, &inspection.kubeadm_kubelet_config) {
        json_patch::merge(&mut next, &needs.own_kubelet_settings(&host.name).into());
        let mut fields = paths(live, &next);
        fields.extend(needs.hop.patched_kubelet_settings.iter().cloned());
        // From 1.34 it comes from the host's own instance-config.yaml.
        if target.at_least(1, 34) && live.get("containerRuntimeEndpoint").is_none_or(object_edits::is_blank) {
            fields.push("containerRuntimeEndpoint".into());
        }
        fields.sort();
        fields.dedup();
        if !fields.is_empty() {
            files.push((KUBEADMS_KUBELET_CONFIG.into(), fields));
        }
    }
    let is_dropped = |flag: &&str| match *flag {
        "--container-runtime-endpoint" => target.at_least(1, 34),
        flag => RELEASES.stripped_flag.iter().any(|stripped| stripped.covers("kubelet", flag, target)),
    };
    let own_flags = inspection.kubelet_flags.iter().filter(|(_, file)| file.ends_with("kubeadm-flags.env"));
    let dropped: Vec<String> =
        own_flags.map(|(flag, _)| flag_name(flag)).filter(is_dropped).map(String::from).collect();
    if needs.kubeadm_options().needs_instance_config
        || dropped.iter().any(|flag| flag == "--container-runtime-endpoint")
    {
        files.push(("/var/lib/kubelet/instance-config.yaml".into(), vec![]));
    }
    if !dropped.is_empty() {
        files.push(("/var/lib/kubelet/kubeadm-flags.env".into(), dropped));
    }
    if host.is_control_plane() && matches!(needs.kubelets_server(&host.name), KubeletsServer::ToBeOwn { .. }) {
        files.push(("/etc/kubernetes/kubelet.conf".into(), vec!["clusters".into()]));
    }
    files
}
