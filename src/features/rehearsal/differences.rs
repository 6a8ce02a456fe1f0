//! Tells which control planes are set up alike, so that one copy can stand for them all.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::Value;

use super::{RehearsedChange, pod};
use crate::{
    facts::{HostFacts, Survey, command, flag_name},
    host::{Error, Remote, feature_script},
    model::text,
};

/// kubeadm reads this too.
const KUBECONFIG: &str = "/etc/kubernetes/admin.conf";

/// The control plane's manifests, as they are and as kubeadm renders them for the target.
pub fn manifests<'a>(survey: &'a Survey, host: &str) -> impl Iterator<Item = &'a Value> {
    let inspection = survey.inspection.as_ref();
    let inspected = inspection.and_then(|all| all.hosts.get(host)?.as_ref().ok());
    let live = inspected.into_iter().flat_map(|own| &own.manifest_files).map(|file| &file.pod);
    live.chain(rendered(survey, host))
}

pub fn rendered<'a>(survey: &'a Survey, host: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    let rendering = survey.inspection.as_ref().and_then(|all| all.renderings.get(host)?.as_ref().ok());
    rendering.into_iter().flat_map(|rendering| rendering.patched.values())
}

/// The files on the host that a pod's flags name, apart from those that it writes.
fn files_read_by(pod: &Value) -> Vec<String> {
    let is_written =
        |flag: &str| flag.ends_with("-log-path") || flag.ends_with("log-file") || flag.ends_with("-outputs");
    let words = command(pod);
    let values = words.iter().filter(|word| !is_written(flag_name(word))).filter_map(|word| word.split_once('='));
    values.filter_map(|(_, value)| pod::host_path(pod, value)).collect()
}

/// Longest first, since one may hold another.
fn own_words(facts: &HostFacts) -> Vec<String> {
    let addresses = facts.manifests.values().filter_map(|pod| Some(pod.endpoint.as_ref()?.0.clone()));
    let mut words: Vec<String> = addresses.chain(facts.node_name.clone()).chain([facts.hostname.clone()]).collect();
    words.retain(|word| !word.is_empty());
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    words
}

/// Replaces whole words only, as `sh/files.sh` does.
fn without(words: &[String], text: &str) -> String {
    let whole: Vec<String> = words.iter().map(|word| format!(r"\b{}\b", regex::escape(word))).collect();
    let pattern = Regex::new(&whole.join("|")).ok().filter(|_| !words.is_empty());
    pattern.map_or(text.into(), |pattern| pattern.replace_all(text, "HOST").into())
}

/// Stands for what a control plane has of its own: its edits, the files that its components read, and its programs.
pub async fn setup(
    host: &Remote,
    facts: &HostFacts,
    survey: &Survey,
    change: &dyn RehearsedChange,
) -> Result<String, Error> {
    let mut files: BTreeSet<String> = manifests(survey, host.name()).flat_map(files_read_by).collect();
    files.insert(KUBECONFIG.into());
    let words = own_words(facts);
    let sums = host.call(&feature_script!("rehearsal/sh/files").arg(words.join("\n")).args(files)).await?;
    let edits = without(&words, &change.fingerprint().to_string());
    let images: Vec<&str> = facts.manifests.values().map(|pod| pod.image.as_str()).collect();
    Ok(text::short_hash(format!("{sums} {edits} {images:?} {}", facts.arch)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[cfg(target_os = "linux")]
    #[test]
    fn an_address_that_begins_with_the_hosts_own_is_not_taken_for_it() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("admin.conf");
        let seen_by = |own: &str, server: &str| {
            let text = format!("own: {own}:2379\nserver: https://{server}:6443\n");
            std::fs::write(&file, &text).unwrap();
            let program = feature_script!("rehearsal/sh/files").arg(own).arg(file.display()).program(":").unwrap();
            let output = std::process::Command::new("sh").arg("-c").arg(program).output().unwrap();
            (output.stdout, without(&[own.into()], &text))
        };
        let first = seen_by("10.0.0.10", "10.0.0.100");
        assert_eq!(first, seen_by("10.0.0.11", "10.0.0.100"));
        let other = seen_by("10.0.0.11", "10.0.0.110");
        assert!(first.0 != other.0 && first.1 != other.1);
    }

    #[test]
    fn a_components_files_are_found_on_the_host_and_its_log_is_left_out() {
        let pod = json!({"spec": {
            "containers": [{
                "command": ["kube-apiserver", "--audit-policy-file", "/a/policy", "--audit-log-path=/a/log", "--v=2"],
                "volumeMounts": [{"name": "a", "mountPath": "/a"}],
            }],
            "volumes": [{"name": "a", "hostPath": {"path": "/srv"}}],
        }});
        assert_eq!(files_read_by(&pod), ["/srv/policy"]);
    }
}
