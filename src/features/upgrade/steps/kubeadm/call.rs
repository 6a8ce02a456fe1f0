//! How kubeadm is called.

use std::time::Duration;

use serde_json::{Value, json};

use super::Kubeadm;
use crate::{
    bundle::Patches,
    facts::{HostFacts, hop_name},
    features::rehearsal::sandbox,
    host::{Ahead, Copy, Error, Payload, Supply, TOP, feature_script, prelude},
    model::Version,
};

/// What kubeadm is told on every host, to get it past what the checks foresaw.
#[derive(Clone, Debug, Default)]
pub struct KubeadmOptions {
    pub skip_phases: Vec<String>,
    /// The phases that kubeadm skips because upkeel writes their objects.
    pub withheld_phases: Vec<String>,
    pub ignore_preflight_errors: Vec<String>,
    pub force: bool,
    /// This kubeadm cannot skip an addon, and must be kept from them all.
    pub holds_addons: bool,
    /// Flags to take out of `kubeadm-flags.env`.
    pub stripped_flags: Vec<String>,
    pub needs_instance_config: bool,
}

impl KubeadmOptions {
    pub fn runs_health_job(&self) -> bool {
        let ignored = |name: &String| name.eq_ignore_ascii_case("CreateJob") || name.eq_ignore_ascii_case("all");
        !self.ignore_preflight_errors.iter().any(ignored) && !self.skips("preflight")
    }

    /// Whether the admin has kubeadm skip this phase.
    pub fn skips(&self, phase: &str) -> bool {
        self.skip_phases.iter().any(|skipped| skipped == phase)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Its checks, the kubelet's files, the certificates and the manifests, before a control plane's one restart.
    Ahead,
    /// `upgrade apply` or `upgrade node`.
    Upgrade,
}

pub struct Call<'a> {
    pub kubeadm: &'a Kubeadm,
    pub part: Part,
    pub work: &'a str,
    pub timeout: Duration,
}

impl Call<'_> {
    fn target(&self) -> Version {
        self.kubeadm.release.version
    }

    /// `kubectl` is a path on the host.
    pub fn payload(&self, facts: &HostFacts, kubeadm: Supply, kubectl: String) -> Result<Payload, Error> {
        let record = self.kubeadm.object_record.as_deref().unwrap_or_default();
        let script = feature_script!("upgrade/steps/kubeadm/kubeadm", after "runtime", after "owner", after "place", after "repositories",
            after "package-install", after "install", after "skipped-releases", after "kubeadm-ahead");
        let renewed = self.kubeadm.sole_renewals.clone().filter(|_| self.kubeadm.restart.is_none());
        let only_renewing = Ahead { certificates: renewed.unwrap_or_default(), ..Ahead::default() };
        let script = self
            .ahead()
            .unwrap_or(&only_renewing)
            .tell(script)
            .set("hop", hop_name(self.target()))
            .set("work", self.work)
            .set("supply", kubeadm.argument())
            .set("configuration", self.configuration())
            .set("object_record", record)
            .set("stripped_flags", self.kubeadm.options.stripped_flags.join(" "))
            .set("instance_socket", self.instance_socket(facts))
            .args(self.arguments());
        let mut meta = vec![("kubectl", kubectl), ("node", facts.node_name.clone().unwrap_or_default())];
        meta.push(("hop", hop_name(self.target())));
        meta.extend(crate::facts::COMPONENTS.into_iter().chain(["etcd"]).map(|name| (name, facts.endpoint(name))));
        let guard = concat!(
            prelude!(),
            include_str!("../../../../host/sh/job-control.sh"),
            include_str!("../../../../host/sh/programs.sh"),
            include_str!("../../../../host/sh/manifests.sh"),
            include_str!("../../../../host/sh/crash.sh"),
            include_str!("../../../../host/sh/unblock.sh"),
            include_str!("../../../../host/sh/starts.sh"),
            include_str!("guard.sh")
        );
        Ok(Payload { guard, meta, ..Payload::of(&script)? })
    }

    /// The same call for a rehearsal.
    pub fn in_a_copy<'a>(&'a self, facts: &HostFacts, program: Copy<'a>, patches: Patches) -> sandbox::KubeadmRun<'a> {
        let mut configuration = self.configuration();
        json_patch::merge(&mut configuration, &json!({"apply": {"imagePullPolicy": "Never"}}));

        sandbox::KubeadmRun {
            program,
            work: self.work,
            configuration: configuration.to_string(),
            stripped_flags: self.kubeadm.options.stripped_flags.join(" "),
            instance_socket: self.instance_socket(facts),
            ahead: self.ahead(),
            patches,
            arguments: self.arguments(),
        }
    }

    /// It is empty unless the host must be given an instance configuration.
    fn instance_socket(&self, facts: &HostFacts) -> String {
        if self.kubeadm.options.needs_instance_config {
            format!("unix://{}", facts.runtime_socket)
        } else {
            String::new()
        }
    }

    fn staged(&self, name: &str) -> String {
        format!("{TOP}/stage/{}/{name}", self.work)
    }

    fn renews(&self) -> bool {
        self.kubeadm.sole_renewals.is_none() && self.kubeadm.restart.is_none()
    }

    fn ahead(&self) -> Option<&Ahead> {
        self.kubeadm.restart.as_ref().filter(|_| self.part == Part::Ahead).map(|restart| &restart.ahead)
    }

    /// Only a configuration file can set kubeadm's timeouts, and only from 1.31.
    fn configuration(&self) -> Value {
        let patches = json!({"directory": self.staged("patches")});
        // A quarter for each of four components, but enough for a healthy etcd on a slow host.
        let each = (self.timeout / 4).max(Duration::from_secs(150));
        json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "UpgradeConfiguration",
            "apply": {
                "kubernetesVersion": self.target(),
                "patches": patches,
                "forceUpgrade": self.kubeadm.options.force,
                "certificateRenewal": self.renews(),
            },
            "node": {"patches": patches, "certificateRenewal": self.renews()},
            "timeouts": {"upgradeManifests": format!("{}s", each.as_secs())},
        })
    }

    fn arguments(&self) -> Vec<String> {
        let mut arguments = match self.part {
            Part::Ahead if self.kubeadm.options.skips("preflight") => return vec![],
            Part::Ahead => self.preflight_arguments(),
            Part::Upgrade => self.upgrade_arguments(),
        };
        let ignored = &self.kubeadm.options.ignore_preflight_errors;
        if !ignored.is_empty() {
            arguments.push(format!("--ignore-preflight-errors={}", ignored.join(",")));
        }
        arguments
    }

    fn preflight_arguments(&self) -> Vec<String> {
        let words =
            if self.kubeadm.apply { "upgrade apply phase preflight --yes" } else { "upgrade node phase preflight" };
        words.split(' ').map(String::from).chain([format!("--config={}", self.staged("kubeadm.yaml"))]).collect()
    }

    fn upgrade_arguments(&self) -> Vec<String> {
        let mut arguments = vec!["upgrade".to_owned()];
        arguments.extend(if self.kubeadm.apply {
            vec!["apply".into(), self.target().to_string(), "--yes".into()]
        } else {
            vec!["node".into()]
        });
        arguments.push(match self.target().at_least(1, 31) {
            true => format!("--config={}", self.staged("kubeadm.yaml")),
            false => format!("--patches={}", self.staged("patches")),
        });
        if self.kubeadm.options.force && self.kubeadm.apply && !self.target().at_least(1, 31) {
            arguments.push("--force".to_owned());
        }
        if !self.renews() && !self.target().at_least(1, 31) {
            arguments.push("--certificate-renewal=false".to_owned());
        }
        // The flag, because some releases ignore the same list in the configuration.
        let skipped = self.kubeadm.options.skip_phases.iter().chain(&self.kubeadm.options.withheld_phases);
        let mut phases: Vec<&str> = skipped.map(String::as_str).filter(|phase| self.has_phase(phase)).collect();
        if self.kubeadm.is_too_early_for_addons {
            phases.push("addon");
        }
        if self.kubeadm.restart.is_some() && !phases.contains(&"preflight") {
            phases.push("preflight");
        }
        if !phases.is_empty() {
            arguments.push(format!("--skip-phases={}", phases.join(",")));
        }
        arguments
    }

    /// kubeadm refuses to skip a phase that the command does not have.
    fn has_phase(&self, phase: &str) -> bool {
        match (self.target().at_least(1, 32), self.kubeadm.apply) {
            (true, true) => true,
            (true, false) => !phase.starts_with("upload-config") && phase != "bootstrap-token",
            (false, true) => false,
            (false, false) => matches!(phase, "preflight" | "control-plane" | "kubelet-config"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{facts::Release, host::prelude};

    #[cfg(target_os = "linux")]
    #[test]
    fn a_host_that_skips_a_release_gets_what_its_kubeadm_would_have_done() {
        let libraries = concat!(
            prelude!(),
            include_str!("../../../../host/sh/place.sh"),
            include_str!("../../../../host/sh/skipped-releases.sh")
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
        let options = KubeadmOptions {
            skip_phases: vec!["addon/kube-proxy".into()],
            withheld_phases: vec!["bootstrap-token".into()],
            force: true,
            ..KubeadmOptions::default()
        };
        let call = |minor, apply| {
            let kubeadm = &Kubeadm {
                apply,
                release: Release { version: Version::new(1, minor, 4), images: vec![] },
                options: options.clone(),
                rewrites: vec![],
                object_record: None,
                sole_renewals: Some(vec![]),
                is_too_early_for_addons: false,
                restart: None,
            };
            Call { kubeadm, part: Part::Upgrade, work: "w", timeout: Duration::ZERO }
                .arguments()
                .join(" ")
                .replace("/var/lib/upkeel/stage/w/", "")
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
