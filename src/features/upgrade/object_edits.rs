//! Edits to the objects that kubeadm writes, and how each is kept.
//!
//! What changes between the old kubeadm's rendering and the new one's is made in the live object. If the result is not
//! the new rendering, the rest is the admin's, and kubeadm must not be left to write that object.

use std::collections::BTreeSet;

use serde_json::Value;

use super::proxy_settings;
use crate::{
    cluster::describe,
    facts::{KubeadmObject, ObjectPhase},
    model::{
        Json,
        merge::{Difference, Rewrite, differences, three_way},
        split_image,
    },
};

/// The keys of ConfigMaps from which kubeadm reads its settings, and which it then writes out afresh.
pub const SETTINGS: [&str; 3] = ["ClusterConfiguration", "kubelet", "config.conf"];

/// Annotations that a controller or kubeadm keeps for itself.
const BOOKKEEPING: [&str; 3] = [
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "kubeadm.kubernetes.io/component-config.hash",
];

/// One object, with what the upgrade makes of it.
pub struct Merge<'a> {
    pub object: &'a KubeadmObject,
    /// kubeadm's own change.
    upgrade: Rewrite,
    /// The blank settings that it fills in.
    filled: Vec<String>,
    /// The object with that change and the admin's edits.
    merged: Value,
    /// Where kubeadm would undo an edit. An object that was removed has one empty path.
    pub edits: Vec<String>,
    /// Those at which the new kubeadm has a new value too.
    pub conflicts: Vec<String>,
    /// The live image and kubeadm's, if they differ by more than the tag.
    pub other_image: Option<(&'a str, &'a str)>,
}

impl<'a> Merge<'a> {
    /// `admins` is the object as the admin has it, or had it before kubeadm wrote over it.
    fn new(object: &'a KubeadmObject, admins: &'a Value) -> Self {
        let mut from = comparable(&object.old);
        let plain = comparable(&object.new);
        let wanted = object.patched.as_ref().unwrap_or(&object.new);
        let to = comparable(wanted);
        let mut other_image = None;
        // The image moves on from whichever tag is running.
        if let Some((running, next)) = images(admins, wanted)
            && let Some(image) = from.pointer_mut("/spec/template/spec/containers/0/image")
        {
            *image = running.into();
            other_image = (without_tag(running) != without_tag(next)).then_some((running, next));
        }
        let mut merged = three_way(&from, &plain, &comparable(admins));
        let mut upgrade = Rewrite { from, to: to.clone() };
        // A patch is the admin's latest word on what it sets.
        if object.patched.is_some() && !merged.value.is_null() {
            let set = differences(&plain, &to);
            merged.conflicts.retain(|path| set.iter().all(|found| found.path != *path));
            merged.value = three_way(&plain, &merged.value, &to).value;
            upgrade = Rewrite { from: comparable(admins), to: merged.value.clone() };
        }
        let mut edits: Vec<String> = differences(&merged.value, &to).iter().map(describe_edit).collect();
        let mut filled = vec![];
        if object.phase == ObjectPhase::KubeProxy && !admins.is_null() {
            let settings = proxy_settings::compare(admins, &object.new);
            edits.extend(settings.lost);
            if let Some(text) = settings.text {
                upgrade.from["data"][proxy_settings::KEY] = admins["data"][proxy_settings::KEY].clone();
                upgrade.to["data"][proxy_settings::KEY] = text.into();
                filled = settings.filled;
            }
        }
        let conflicts = if admins.is_null() { vec![] } else { merged.conflicts };
        Self { object, upgrade, filled, merged: merged.value, edits, conflicts, other_image }
    }

    pub fn name(&self) -> String {
        describe(&self.object.new)
    }

    pub fn is_removed(&self) -> bool {
        self.merged.is_null()
    }

    /// Puts the edits back into what kubeadm has written.
    fn restoration(&self) -> Rewrite {
        Rewrite { from: self.upgrade.to.clone(), to: self.merged.clone() }
    }
}

/// The path, with the admin's value if that is short and in no place where a secret may be kept.
fn describe_edit(edit: &Difference) -> String {
    const LONGEST_VALUE: usize = 24;
    let may_be_secret =
        ["data.", ".env", ".args", ".command", ".annotations"].iter().any(|part| edit.path.contains(part));
    let value = match edit.before {
        Some(Value::String(text)) => Some(text.clone()),
        Some(value @ (Value::Number(_) | Value::Bool(_))) => Some(value.to_string()),
        _ => None,
    };
    match value.filter(|value| !may_be_secret && value.len() <= LONGEST_VALUE) {
        Some(value) => format!("{} ({value})", edit.path),
        None => edit.path.clone(),
    }
}

/// Every object that this upgrade would write.
#[derive(Default)]
pub struct Objects<'a> {
    pub all: Vec<Merge<'a>>,
    /// The phases that kubeadm is kept from, because upkeel writes their objects.
    pub withheld: BTreeSet<ObjectPhase>,
    /// kubeadm is kept from the addons by other means than a flag.
    pub holds_addons: bool,
}

/// What decides who writes an object.
pub struct Circumstances<'a> {
    /// From 1.32 `upgrade apply` can skip a phase.
    pub can_skip: bool,
    /// The phases that neither kubeadm nor upkeel is to write.
    pub left_out: &'a dyn Fn(ObjectPhase) -> bool,
    /// kubeadm has begun to write, and the edits have not been put back yet.
    pub is_overwritten: bool,
}

impl<'a> Objects<'a> {
    pub fn new(objects: &'a [KubeadmObject], circumstances: &Circumstances) -> Self {
        let Circumstances { can_skip, left_out, is_overwritten } = circumstances;
        let can_withhold =
            |phase: ObjectPhase| phase.addon().is_some() || (*can_skip && phase == ObjectPhase::BootstrapToken);
        let mut all = Vec::new();
        for object in objects.iter().filter(|object| !left_out(object.phase)) {
            let recorded = object.before.as_ref().filter(|_| *is_overwritten && !can_withhold(object.phase));
            all.push(Merge::new(object, recorded.unwrap_or(&object.live)));
        }
        let edited = all.iter().filter(|merge| !merge.edits.is_empty()).map(|merge| merge.object.phase);
        let mut withheld: BTreeSet<ObjectPhase> = edited.filter(|phase| can_withhold(*phase)).collect();

        // An older kubeadm leaves alone only an addon whose ConfigMap is gone.
        let would_write =
            |object: &KubeadmObject| object.phase.addon().is_some() && object.live.text("/kind") == Some("ConfigMap");
        let must_not_write = |object: &KubeadmObject| left_out(object.phase) || withheld.contains(&object.phase);
        let holds_addons = !can_skip && objects.iter().any(|object| would_write(object) && must_not_write(object));
        if holds_addons {
            withheld.extend(all.iter().map(|merge| merge.object.phase).filter(|phase| phase.addon().is_some()));
        }
        Self { all, withheld, holds_addons }
    }

    pub fn is_withheld(&self, merge: &Merge) -> bool {
        self.withheld.contains(&merge.object.phase)
    }

    /// What upkeel writes after the last control plane: the workloads last, so that new pods find all that they need.
    pub fn addons(&self) -> Vec<Rewrite> {
        let withheld = self.all.iter().filter(|merge| merge.object.phase.addon().is_some() && self.is_withheld(merge));
        let mut due: Vec<&Merge> = withheld.filter(|merge| changes(&merge.upgrade, &merge.object.live)).collect();
        due.sort_by_key(|merge| merge.object.new.pointer("/spec/template").is_some());
        due.into_iter().map(|merge| merge.upgrade.clone()).collect()
    }

    /// What upkeel writes after `upgrade apply`. `applies` says that it has yet to run.
    pub fn others(&self, applies: bool) -> Vec<Rewrite> {
        let mut rewrites = Vec::new();
        for merge in self.all.iter().filter(|merge| merge.object.phase.addon().is_none()) {
            if self.is_withheld(merge) {
                rewrites.extend(changes(&merge.upgrade, &merge.object.live).then(|| merge.upgrade.clone()));
            } else if !merge.edits.is_empty() && (applies || changes(&merge.restoration(), &merge.object.live)) {
                rewrites.push(merge.restoration());
            }
        }
        rewrites
    }

    /// The paths that will be different afterwards. `None` if none will, and none if it is created.
    pub fn changed_fields(&self, merge: &Merge) -> Option<Vec<String>> {
        let KubeadmObject { live, new, .. } = merge.object;
        let before = comparable(live);
        if live.is_null() || merge.is_removed() {
            return (before != merge.merged).then(Vec::new);
        }
        let mut fields: Vec<String> = differences(&before, &merge.merged).into_iter().map(|found| found.path).collect();
        fields.extend(merge.filled.iter().filter(|_| self.is_withheld(merge)).cloned());
        for key in SETTINGS.into_iter().filter(|_| !self.is_withheld(merge)) {
            let [was, will] = [live, new].map(|object| settings(object, key));
            fields.extend(differences(&was, &will).into_iter().map(|found| format!("data.{key}.{}", found.path)));
        }
        (!fields.is_empty()).then_some(fields)
    }
}

fn changes(rewrite: &Rewrite, live: &Value) -> bool {
    rewrite.applied_to(live) != *live
}

/// The part of an object that kubeadm's templates decide.
fn comparable(object: &Value) -> Value {
    let mut object = object.clone();
    let mut keep = |path: &str, wanted: &dyn Fn(&str, &Value) -> bool| {
        if let Some(Value::Object(fields)) = object.pointer_mut(path) {
            fields.retain(|name, value| wanted(name, value));
        }
    };
    let is_empty = |value: &Value| value.is_null() || value.as_object().is_some_and(|fields| fields.is_empty());
    keep("/metadata/annotations", &|name, _| !BOOKKEEPING.contains(&name));
    keep("/metadata", &|name, value| {
        ["name", "namespace", "labels", "annotations"].contains(&name) && !is_empty(value)
    });
    keep("/data", &|name, _| !SETTINGS.contains(&name));
    // kubeadm keeps the number of replicas by itself.
    keep("/spec", &|name, _| name != "replicas");
    keep("/spec/template/metadata", &|_, value| !is_empty(value));
    keep("", &|name, value| name != "status" && !is_empty(value));
    object
}

/// One of a ConfigMap's `SETTINGS`, parsed.
pub fn settings(object: &Value, key: &str) -> Value {
    let text = object.get("data").and_then(|data| data.get(key)?.as_str());
    text.and_then(|text| serde_saphyr::from_str(text).ok()).unwrap_or_default()
}

/// Whether a setting says nothing. Each kubeadm writes out a different set of these.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => ["", "0", "0s"].contains(&text.as_str()),
        Value::Number(number) => number.as_u64() == Some(0),
        Value::Array(entries) => entries.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Bool(_) => false,
    }
}

/// The live image of the container that kubeadm's workload has, and kubeadm's.
fn images<'a>(live: &'a Value, new: &'a Value) -> Option<(&'a str, &'a str)> {
    const CONTAINERS: &str = "/spec/template/spec/containers";
    let own = new.items(CONTAINERS).first()?;
    let running = live.items(CONTAINERS).iter().find(|container| container.get("name") == own.get("name"))?;
    running.text("/image").zip(own.text("/image"))
}

fn without_tag(image: &str) -> String {
    image.replacen(&format!(":{}", split_image(image).1), "", 1)
}

#[cfg(test)]
mod tests;
