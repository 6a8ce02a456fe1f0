//! What a rollback makes of one of kubeadm's objects. What others have written to it since the record stays.

use jiff::Timestamp;
use serde_json::Value;

use crate::model::{Json, Version};

/// The field managers whose writes are the upgrade's.
const OURS: [&str; 2] = ["kubeadm", super::MANAGER];
const CLUSTER_CONFIGURATION: &str = "ClusterConfiguration";

pub struct Reverted {
    pub object: Value,
    /// Part of it has been edited, so that only the version goes back there.
    pub is_edited: bool,
}

/// `live` has its managed fields. How many replicas it has is the admin's, or an autoscaler's.
pub fn revert(recorded: &Value, taken: Timestamp, live: &Value) -> Reverted {
    let mut object = live.clone();
    let is_edited = if recorded.get("spec").is_some() {
        revert_template(recorded, taken, live, &mut object)
    } else {
        revert_data(recorded, live, &mut object)
    };
    Reverted { object, is_edited }
}

/// When each other manager that owns something under the path last wrote.
fn other_writes<'a>(live: &'a Value, path: [&'a str; 2]) -> impl Iterator<Item = Option<Timestamp>> {
    let is_others = move |entry: &&Value| {
        !OURS.contains(&entry.text("/manager").unwrap_or_default()) && entry["fieldsV1"][path[0]].get(path[1]).is_some()
    };
    live.items("/metadata/managedFields").iter().filter(is_others).map(|entry| entry.text("/time")?.parse().ok())
}

fn revert_template(recorded: &Value, taken: Timestamp, live: &Value, object: &mut Value) -> bool {
    let is_edited = other_writes(live, ["f:spec", "f:template"]).any(|time| time.is_none_or(|time| time >= taken));
    let (Some(then), Some(now)) = (recorded.pointer("/spec/template"), object.pointer_mut("/spec/template")) else {
        return false;
    };
    if !is_edited {
        now.clone_from(then);
        return false;
    }
    let addon = recorded.text("/metadata/name");
    let is_addons = |container: &Value| container.text("/name") == addon;
    let old = then.items("/spec/containers").iter().find(|container| is_addons(container));
    let containers = now.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
    if let (Some(old), Some(container)) = (old, containers.into_iter().flatten().find(|container| is_addons(container)))
    {
        container["image"] = old["image"].clone();
    }
    now != then
}

/// A key belongs to whoever last changed it.
fn revert_data(recorded: &Value, live: &Value, object: &mut Value) -> bool {
    let Some(data) = object.get_mut("data").and_then(Value::as_object_mut) else { return false };
    let mut is_edited = false;
    data.retain(|key, now| {
        let then = recorded["data"].get(key);
        if then != Some(now) && other_writes(live, ["f:data", &format!("f:{key}")]).next().is_some() {
            is_edited = true;
            if key == CLUSTER_CONFIGURATION
                && let Some(text) = with_version_of(then, now)
            {
                *now = text.into();
            }
            return true;
        }
        then.inspect(|then| now.clone_from(then)).is_some()
    });
    is_edited
}

/// The edited ClusterConfiguration, with the `kubernetesVersion` that the recorded one has.
fn with_version_of(recorded: Option<&Value>, edited: &Value) -> Option<String> {
    let version_in = |text: &Value| {
        let parsed: Value = serde_saphyr::from_str(text.as_str()?).ok()?;
        Version::find(parsed.text("/kubernetesVersion")?)
    };
    let (old, new) = (version_in(recorded?)?.number(), version_in(edited)?.number());
    let revert = |line: &str| if line.contains("kubernetesVersion") { line.replace(&new, &old) } else { line.into() };
    Some(edited.as_str()?.split_inclusive('\n').map(revert).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TAKEN: &str = "2026-01-02T00:00:00Z";

    fn reverted(recorded: &Value, mut live: Value, writes: &[(&str, &str, Value)]) -> (Value, bool) {
        let entry = |(manager, time, fields): &(&str, &str, Value)| json!({"manager": manager, "time": time, "fieldsV1": fields});
        live["metadata"]["managedFields"] = writes.iter().map(entry).collect();
        let Reverted { mut object, is_edited } = revert(recorded, TAKEN.parse().unwrap(), &live);
        object["metadata"].as_object_mut().unwrap().remove("managedFields");
        (object, is_edited)
    }

    #[test]
    fn a_key_that_somebody_has_edited_stays_and_the_others_go_back() {
        let map = |data: Value| json!({"metadata": {}, "data": data});
        let recorded = map(json!({"Corefile": "old", "other": "old"}));
        let live = map(json!({"Corefile": "edited", "other": "new", "Corefile-backup": "old"}));
        let owning = |manager| [(manager, TAKEN, json!({"f:data": {"f:Corefile": {}}}))];
        assert_eq!(reverted(&recorded, live.clone(), &owning("kubeadm")), (recorded.clone(), false));
        assert_eq!(
            reverted(&recorded, live, &owning("kubectl-edit")),
            (map(json!({"Corefile": "edited", "other": "old"})), true)
        );
    }

    #[test]
    fn an_edited_cluster_configuration_gets_only_its_version_back() {
        let map = |text: &str| json!({"metadata": {}, "data": {CLUSTER_CONFIGURATION: text}});
        let edit = [("kubectl-edit", TAKEN, json!({"f:data": {"f:ClusterConfiguration": {}}}))];
        let (object, _) =
            reverted(&map("kubernetesVersion: v1.32.2\n"), map("a: 1.32.3\nkubernetesVersion: v1.32.3\n"), &edit);
        assert_eq!(object, map("a: 1.32.3\nkubernetesVersion: v1.32.2\n"));
    }

    #[test]
    fn a_template_that_was_edited_after_the_record_gets_only_its_image_back() {
        let addon = |image: &str, memory: &str| {
            let containers =
                json!([{"name": "sidecar", "image": "own"}, {"name": "coredns", "image": image, "memory": memory}]);
            json!({"metadata": {"name": "coredns"}, "spec": {"template": {"spec": {"containers": containers}}}})
        };
        let edit_at = |time| [("kubectl-edit", time, json!({"f:spec": {"f:template": {}}}))];
        let (recorded, live) = (addon("old", "1"), addon("new", "2"));
        assert_eq!(reverted(&recorded, live.clone(), &edit_at("2026-01-01T00:00:00Z")), (recorded.clone(), false));
        assert_eq!(reverted(&recorded, live, &edit_at("2026-01-03T00:00:00Z")), (addon("old", "2"), true));
    }
}
