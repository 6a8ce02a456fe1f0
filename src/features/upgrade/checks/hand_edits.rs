//! Settings that live only in files which kubeadm writes afresh.

use serde_json::{Value, json};

use super::Review;
use crate::{
    features::upgrade::edits::{self, Edit, Key},
    model::text,
};

pub fn manifests(review: &mut Review) {
    let needs = review.needs();
    for (host, rendering) in needs.survey.inspection.iter().flat_map(|inspection| &inspection.renderings) {
        if let Err(why) = rendering {
            review.unknown(host, format!("kubeadm could not render its manifests: {why}"));
        }
        for (component, edits) in needs.edits(host) {
            for why in &edits.stuck {
                let fix = "make the manifest agree with kubeadm-config and your patches; allowing this loses the edit";
                review.block(host, format!("in {component}.yaml, {why}"), fix);
            }
            if !edits.carried.is_empty() {
                let message = format!(
                    "kubeadm would drop hand edits to {component}.yaml: {}",
                    text::list(edits.carried.iter().map(Edit::to_string), 30)
                );
                let fix = format!("upkeel carries them over as a patch. {}", lasting_fix(component, &edits.carried));
                review.handle(host, message, fix);
            }
        }
    }
}

fn lasting_fix(component: &str, edits: &[Edit]) -> String {
    let values = |wanted: fn(&Key) -> bool| {
        edits.iter().filter(move |edit| wanted(&edit.key)).filter_map(|edit| edit.value.as_ref())
    };
    let words =
        values(|key| matches!(key, Key::Flag(_))).filter_map(Value::as_array).flatten().filter_map(Value::as_str);
    let split = words
        .map(|word| word.trim_start_matches('-').split_once('=').unwrap_or((word.trim_start_matches('-'), "true")));
    let arguments: Vec<Value> = split.map(|(name, value)| json!({"name": name, "value": value})).collect();
    let volume = |mount: &Value| {
        let volume =
            values(|key| matches!(key, Key::Entry(2, _))).find(|volume| volume.get("name") == mount.get("name"))?;
        let read_only = mount.get("readOnly").unwrap_or(&Value::Bool(false));
        Some(
            json!({"name": mount.get("name"), "hostPath": volume.pointer("/hostPath/path")?, "mountPath": mount.get("mountPath"), "readOnly": read_only}),
        )
    };
    let volumes: Vec<Value> =
        values(|key| matches!(key, Key::Entry(1, _))).filter(|_| component != "etcd").filter_map(volume).collect();
    let lists =
        [("extraArgs", arguments), ("extraVolumes", volumes)].into_iter().filter(|(_, entries)| !entries.is_empty());
    let lines: String = lists.map(|(name, entries)| format!("\n{name}: {}", Value::from(entries))).collect();
    let section = edits::section(component).trim_start_matches('/').replace('/', ".");
    if lines.is_empty() {
        "To make them last, put them in a patch under the inventory's kubeadm.patches".into()
    } else {
        format!(
            "To make them last, add these under {section} in the kubeadm-config ConfigMap, and put any others in a patch:{lines}"
        )
    }
}

pub fn kubelet(review: &mut Review) {
    if review.settings().is_none() {
        return;
    }
    for (host, inspection) in review.inspected() {
        let file = &inspection.kubelet_config_file;
        let is_patched = !review.facts.patched_kubelet_settings.is_empty() && review.needs().kubeadm(host);
        if is_patched && !file.is_empty() && !inspection.reads_kubeadms_file() {
            let message = format!("its kubelet reads {file}, which your kubelet patches do not reach");
            review.warn(host, message, "make the same changes in that file");
        }
        let own = review.needs().own_kubelet_settings(&host.name);
        if review.needs().kubeadm(host) && !own.is_empty() {
            let message = format!("kubeadm would overwrite its own kubelet settings: {}", Value::from(own));
            let fix = "upkeel keeps them with a patch. To make them last, put them in the kubelet-config ConfigMap or in a patch; \
                       to take the ConfigMap's instead, remove them from /var/lib/kubelet/config.yaml";
            review.handle(host, message, fix);
        }
    }
}
