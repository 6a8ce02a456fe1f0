//! What kubeadm makes of kube-proxy's settings, which it writes out again with its own defaults, less what it does not know.

use serde_json::Value;

use super::object_edits::{is_blank, settings};
use crate::model::merge::{Difference, differences};

pub const KEY: &str = "config.conf";

/// Every kubeadm fills this in, so an admin has blanked it. That changes which traffic is masqueraded.
const MEANT_WHEN_BLANK: &str = "clusterCIDR";

pub struct Comparison {
    /// The paths at which kubeadm would undo an edit.
    pub lost: Vec<String>,
    /// Those that are blank, and get kubeadm's default.
    pub filled: Vec<String>,
    /// The admin's own text with those defaults, if it needs any.
    pub text: Option<String>,
}

/// Both are ConfigMaps.
pub fn compare(live: &Value, new: &Value) -> Comparison {
    let [was, will] = [live, new].map(|object| settings(object, KEY));
    let mut changes = differences(&was, &will);
    changes.retain(|found| !found.before.into_iter().chain(found.after).all(is_off));
    let is_fill = |found: &Difference| found.before.is_none_or(is_blank) && found.path != MEANT_WHEN_BLANK;
    let (fills, lost): (Vec<_>, Vec<_>) = changes.into_iter().partition(is_fill);
    let text = live["data"][KEY].as_str().filter(|_| was.is_object() && !fills.is_empty());
    let text = text.and_then(|text| with_fills(text, &was, &fills));
    let paths = |all: Vec<Difference>| all.iter().map(|found| format!("data.{KEY}.{}", found.path)).collect();
    Comparison { lost: paths(lost), filled: paths(fills), text }
}

/// Changes only those lines, which keeps any comments. Where the layout does not allow that, it is written afresh.
fn with_fills(text: &str, was: &Value, fills: &[Difference]) -> Option<String> {
    let mut wanted = was.clone();
    let mut lines: Vec<String> = text.lines().map(String::from).collect();
    for fill in fills {
        let value = fill.after?;
        let patch = fill.path.rsplit('.').fold(value.clone(), |inner, key| serde_json::json!({key: inner}));
        json_patch::merge(&mut wanted, &patch);
        let line = format!("{}: {value}", fill.path);
        match lines.iter_mut().find(|own| own.split(':').next() == Some(&fill.path)) {
            Some(own) => *own = line,
            None => lines.push(line),
        }
    }
    let edited = lines.join("\n") + "\n";
    if serde_saphyr::from_str::<Value>(&edited).is_ok_and(|read| read == wanted) {
        return Some(edited);
    }
    serde_saphyr::to_string(&wanted).ok()
}

/// kube-proxy takes an absent switch for one that is off.
fn is_off(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_off),
        _ => is_blank(value) || *value == false,
    }
}
