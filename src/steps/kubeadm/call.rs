//! How kubeadm is called.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    bundle::Patches,
    facts::{HostFacts, hop_name},
    host::{Claim, Copy, Error, Payload, Remote, Supply, TOP, installer, sandbox, step_script},
    model::Version,
    plan::Remedies,
};

pub struct Upgrade<'a> {
    pub target: Version,
    /// `upgrade apply`, or else `upgrade node`.
    pub apply: bool,
    pub host: &'a str,
    pub work: &'a str,
    pub remedies: &'a Remedies,
    pub timeout: Duration,
}

impl Upgrade<'_> {
    /// `kubectl` is a path on the host.
    pub fn payload(&self, facts: &HostFacts, kubeadm: Supply, kubectl: String) -> Result<Payload, Error> {
        let record = self.remedies.object_record.as_deref().filter(|_| self.apply).unwrap_or_default();
        let renewed = self.remedies.sole_renewals.get(self.host).map(|names| names.join(" ")).unwrap_or_default();
        let script = installer!("kubeadm/kubeadm", after "skipped-releases")
            .args([
                &hop_name(self.target),
                self.work,
                &kubeadm.argument(),
                &self.configuration().to_string(),
                record,
                &renewed,
            ])
            .args([self.remedies.stripped_flags.join(" "), self.instance_socket(facts)])
            .args(self.arguments());
        let mut meta = vec![("kubectl", kubectl), ("node", facts.node_name.clone().unwrap_or_default())];
        meta.push(("hop", hop_name(self.target)));
        meta.extend(crate::facts::COMPONENTS.into_iter().chain(["etcd"]).map(|name| (name, facts.endpoint(name))));
        let guard = concat!(
            include_str!("../../host/sh/common.sh"),
            include_str!("../../host/sh/job-control.sh"),
            include_str!("../../host/sh/programs.sh"),
            include_str!("../../host/sh/manifests.sh"),
            include_str!("../../host/sh/crash.sh"),
            include_str!("../../host/sh/unblock.sh"),
            include_str!("../../host/sh/starts.sh"),
            include_str!("guard.sh")
        );
        Ok(Payload { guard, meta, ..Payload::of(&script)? })
    }

    /// The same call for a rehearsal. `patches` are the admin's.
    pub fn in_a_copy<'a>(&'a self, facts: &HostFacts, program: Copy<'a>, patches: &Patches) -> sandbox::Kubeadm<'a> {
        let mut configuration = self.configuration();
        json_patch::merge(&mut configuration, &json!({"apply": {"imagePullPolicy": "Never"}}));
        let mut patches = patches.clone();
        patches.0.extend(self.remedies.patches.get(self.host).cloned().unwrap_or_default());
        sandbox::Kubeadm {
            program,
            work: self.work,
            configuration: configuration.to_string(),
            stripped_flags: self.remedies.stripped_flags.join(" "),
            instance_socket: self.instance_socket(facts),
            patches,
            arguments: self.arguments(),
        }
    }

    /// It is empty unless the host must be given an instance configuration.
    fn instance_socket(&self, facts: &HostFacts) -> String {
        if self.remedies.needs_instance_config { format!("unix://{}", facts.runtime_socket) } else { String::new() }
    }

    fn staged(&self, name: &str) -> String {
        format!("{TOP}/stage/{}/{name}", self.work)
    }

    fn renews(&self) -> bool {
        !self.remedies.sole_renewals.contains_key(self.host)
    }

    /// Only a configuration file can set kubeadm's timeouts, and only from 1.31.
    fn configuration(&self) -> Value {
        let patches = json!({"directory": self.staged("patches")});
        // A quarter for each of four components, but enough for a healthy etcd on a slow host.
        let each = (self.timeout / 4).max(Duration::from_secs(150));
        json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "UpgradeConfiguration",
            "apply": {"patches": patches, "forceUpgrade": self.remedies.force, "certificateRenewal": self.renews()},
            "node": {"patches": patches, "certificateRenewal": self.renews()},
            "timeouts": {"upgradeManifests": format!("{}s", each.as_secs())},
        })
    }

    fn arguments(&self) -> Vec<String> {
        let mut arguments = vec!["upgrade".to_owned()];
        arguments.extend(if self.apply {
            vec!["apply".into(), self.target.to_string(), "--yes".into()]
        } else {
            vec!["node".into()]
        });
        arguments.push(match self.target.at_least(1, 31) {
            true => format!("--config={}", self.staged("kubeadm.yaml")),
            false => format!("--patches={}", self.staged("patches")),
        });
        if self.remedies.force && self.apply && !self.target.at_least(1, 31) {
            arguments.push("--force".to_owned());
        }
        if !self.renews() && !self.target.at_least(1, 31) {
            arguments.push("--certificate-renewal=false".to_owned());
        }
        // The flag, because some releases ignore the same list in the configuration.
        let skipped = self.remedies.skip_phases.iter().chain(&self.remedies.withheld_phases);
        let mut phases: Vec<&str> = skipped.map(String::as_str).filter(|phase| self.has_phase(phase)).collect();
        if self.remedies.too_early_for_addons.contains(self.host) {
            phases.push("addon");
        }
        if !phases.is_empty() {
            arguments.push(format!("--skip-phases={}", phases.join(",")));
        }
        if !self.remedies.ignore_preflight_errors.is_empty() {
            arguments.push(format!("--ignore-preflight-errors={}", self.remedies.ignore_preflight_errors.join(",")));
        }
        arguments
    }

    /// kubeadm refuses to skip a phase that the command does not have.
    fn has_phase(&self, phase: &str) -> bool {
        match (self.target.at_least(1, 32), self.apply) {
            (true, true) => true,
            (true, false) => !phase.starts_with("upload-config") && phase != "bootstrap-token",
            (false, true) => false,
            (false, false) => matches!(phase, "preflight" | "control-plane" | "kubelet-config"),
        }
    }
}

impl Remote {
    /// Puts back any file that a lost kubeadm job left missing or empty, and says which.
    pub async fn recover(&self, claim: &Claim, job: &str) -> Result<String, Error> {
        self.call(&step_script!("kubeadm/recover", after "place", after "manifests").arg(claim.generation).arg(job))
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(target_os = "linux")]
    #[test]
    fn a_host_that_skips_a_release_gets_what_its_kubeadm_would_have_done() {
        let libraries = concat!(
            include_str!("../../host/sh/common.sh"),
            include_str!("../../host/sh/place.sh"),
            include_str!("../../host/sh/skipped-releases.sh")
        );
        let after = |flags: &str| {
            let script = format!(
                "{libraries} cd \"$OLDPWD\"; say() {{ :; }}; echo 'ARGS=\"{flags}\"' >env; strip_flags ./env --gone
                write_instance_config ./new ''; write_instance_config ./new unix:///a; write_instance_config ./new unix:///b
                cat env new"
            );
            let folder = tempfile::tempdir().unwrap();
            let ran = std::process::Command::new("sh").args(["-ec", &script]).current_dir(&folder).output().unwrap();
            String::from_utf8(ran.stdout).unwrap()
        };
        let expected = |flags| format!("ARGS=\"{flags}\"\ncontainerRuntimeEndpoint: \"unix:///a\"\n");
        assert_eq!(after("--gone=a/b:1"), expected(""));
        assert_eq!(after("--gone=a --v=1"), expected("--v=1"));
        assert_eq!(after("--a=1 --gone=a --gone-not=1"), expected("--a=1 --gone-not=1"));
    }

    #[test]
    fn each_release_is_called_in_the_way_it_understands() {
        let remedies = &Remedies {
            skip_phases: vec!["addon/kube-proxy".into()],
            withheld_phases: vec!["bootstrap-token".into()],
            sole_renewals: [("m".into(), vec![])].into(),
            force: true,
            ..Remedies::default()
        };
        let call = |minor, apply| {
            let target = Version::new(1, minor, 4);
            let upgrade = Upgrade { target, apply, host: "m", work: "w", remedies, timeout: Duration::ZERO };
            upgrade.arguments().join(" ").replace("/var/lib/upkeel/stage/w/", "")
        };
        assert_eq!(
            call(33, true),
            "upgrade apply v1.33.4 --yes --config=kubeadm.yaml --skip-phases=addon/kube-proxy,bootstrap-token"
        );
        assert_eq!(call(33, false), "upgrade node --config=kubeadm.yaml --skip-phases=addon/kube-proxy");
        assert_eq!(call(31, false), "upgrade node --config=kubeadm.yaml");
        assert_eq!(call(30, true), "upgrade apply v1.30.4 --yes --patches=patches --force --certificate-renewal=false");
    }
}
