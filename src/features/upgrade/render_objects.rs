//! Asks kubeadm which objects it would write in the API, and what it has against CoreDNS.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    bundle::Patches,
    facts::{KubeadmConfigMaps, ObjectPhase, ObjectRecord, RenderedObjects, hop_name},
    host::{Copy, Error, Recipe, Remote, feature_script, pairs},
    model::{Json, Program, Version},
};

impl Remote {
    /// For that kubeadm's own version. It is given no way to the cluster.
    pub async fn render_objects(
        &self,
        kubeadm: Copy<'_>,
        recipe: &Recipe<'_>,
        settings: &KubeadmConfigMaps,
        patches: &Patches,
    ) -> Result<RenderedObjects, Error> {
        let mut configuration = recipe.text("@VERSION@")?;
        for component in [&settings.kubelet, &settings.proxy].into_iter().filter(|config| config.is_object()) {
            configuration.push_str(&format!("---\n{component}\n"));
        }
        let script = feature_script!("upgrade/render-objects", after "describe", after "programs").arg("render");
        let script = script.arg(kubeadm.argument(Program::Kubeadm)).arg(configuration);
        let listing = self.call(&script.args(patches.0.iter().flat_map(|(name, text)| [name, text]))).await?;
        let printed: BTreeMap<String, String> = pairs(&listing).collect();
        let mut objects = Vec::new();
        for phase in ObjectPhase::ALL {
            let unreadable = |why| Error::Host(format!("kubeadm's dry run of {} {why}", phase.name()));
            let created = created(printed.get(phase.name()).map_or("", String::as_str)).map_err(unreadable)?;
            // An addon that the configuration disables has none.
            if created.is_empty() && phase.addon().is_none() {
                return Err(unreadable("shows no object".into()));
            }
            objects.extend(created.into_iter().map(|object| (phase, object)));
        }
        Ok(objects)
    }

    pub async fn object_record(&self, hop: Version) -> Result<Option<ObjectRecord>, Error> {
        let script = feature_script!("upgrade/render-objects", after "describe", after "programs")
            .args(["record", &hop_name(hop)]);
        let text = self.call(&script).await?;
        if text.trim().is_empty() {
            return Ok(None);
        }
        match serde_json::from_str::<ObjectRecord>(&text) {
            Ok(record) if record.format == ObjectRecord::FORMAT => Ok(Some(record)),
            Ok(_) => Err(Error::Host("its record of kubeadm's objects was written by a newer upkeel".into())),
            Err(why) => Err(Error::Host(format!("its record of kubeadm's objects is damaged: {why}"))),
        }
    }

    /// By the name of kubeadm's check.
    pub async fn coredns_refusals(&self, kubeadm: Copy<'_>) -> Result<BTreeMap<String, String>, Error> {
        let script = feature_script!("upgrade/render-objects", after "describe", after "programs").arg("preflight");
        Ok(coredns_errors(&self.call(&script.arg(kubeadm.argument(Program::Kubeadm))).await?))
    }
}

/// The objects that a dry run says it would create, less those that only `kubeadm init` does.
fn created(output: &str) -> Result<Vec<Value>, String> {
    let mut objects = Vec::new();
    let mut lines = output.lines().peekable();
    while lines.any(|line| line.starts_with("[dryrun] Would perform action CREATE")) {
        lines.next_if(|line| line.starts_with("[dryrun] Attached object"));
        let mut text = String::new();
        while let Some(line) = lines.next_if(|line| !line.starts_with('[')) {
            // Until 1.31 it is indented by a tab.
            text.push_str(line.strip_prefix('\t').unwrap_or(line));
            text.push('\n');
        }
        let object: Value = serde_saphyr::from_str(&text).map_err(|_| "shows an object that is not YAML")?;
        let (kind, name) = object.text("/kind").zip(object.text("/metadata/name")).ok_or("shows a nameless object")?;
        if kind != "Secret" && name != "cluster-info" && name != "kubeadm:cluster-admins" {
            objects.push(object);
        }
    }
    Ok(objects)
}

fn coredns_errors(output: &str) -> BTreeMap<String, String> {
    let errors = output.split("[ERROR ").skip(1).filter(|error| error.starts_with("CoreDNS"));
    let mut found = BTreeMap::new();
    for (check, rest) in errors.filter_map(|error| error.split_once("]: ")) {
        let said = rest.split("[preflight]").next().unwrap_or(rest);
        let words: Vec<&str> = said.split_whitespace().take(40).collect();
        found.insert(check.to_owned(), words.join(" "));
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_layouts_of_a_dry_run_read_the_same() {
        let object = "data:\n  a: |\n    one\n\n    two\nkind: ConfigMap\nmetadata:\n  name: x\n";
        let secret = "kind: Secret\nmetadata:\n  name: token\n";
        for indent in ["", "\t"] {
            let shown = |verb: &str, text: &str| {
                let lines: String = text.lines().map(|line| format!("{indent}{line}\n")).collect();
                format!("[dryrun] Would perform action {verb} on resource\n[dryrun] Attached object:\n{lines}")
            };
            let output = [shown("GET", object), shown("CREATE", secret), shown("CREATE", object)].concat();
            let expected = json!({"kind": "ConfigMap", "metadata": {"name": "x"}, "data": {"a": "one\n\ntwo\n"}});
            assert_eq!(created(&format!("{output}[addons] Applied\n")), Ok(vec![expected]));
            assert!(created(&shown("CREATE", "words")).is_err());
        }
    }

    #[test]
    fn only_the_errors_about_coredns_are_taken() {
        let output =
            "\t[ERROR Swap]: on\n\t[ERROR CoreDNSUnsupportedPlugins]: cannot migrate:\n[Plugin \"x\"]\n[preflight] If";
        let expected = [("CoreDNSUnsupportedPlugins".to_owned(), "cannot migrate: [Plugin \"x\"]".to_owned())];
        assert_eq!(coredns_errors(output), expected.into());
    }
}
