//! Starts a host's next kubelet where it can reach nothing real. `sh/seal-kubelet.sh` says how.

use serde_json::{Value, json};

use super::{Observation, course::keep_logs};
use crate::{
    bundle::Patches,
    evidence,
    host::{Error, Remote, Supply, decode, feature_script, split},
    model::Version,
    steps::Laptop,
};

/// What a kubelet says only because it is sealed.
const SEALS_OWN: [&str; 3] = ["network is unreachable", "no default routes found", "Error getting the current node"];

/// What differs from the host as it is.
#[derive(Clone)]
pub struct SealedKubelet<'a> {
    pub version: Version,
    pub kubelet: Supply<'a>,
    pub kubeadm: Supply<'a>,
    /// `None` if kubeadm leaves the kubelet's configuration alone.
    pub configuration: Option<&'a Configuration>,
    /// Flags that `kubeadm-flags.env` is about to lose.
    pub stripped_flags: &'a [String],
    pub containerd: Option<StagedRuntime<'a>>,
}

/// What kubeadm makes the kubelet's configuration from.
#[derive(Clone)]
pub struct Configuration {
    /// The ConfigMap's.
    pub shared: Value,
    pub patches: Patches,
    pub runtime_socket: String,
    /// The kubelet's records of who has which processors and memory go with the change.
    pub forgets_allocations: bool,
}

#[derive(Clone, Copy)]
pub struct StagedRuntime<'a> {
    /// The name of the work that it is staged for.
    pub work: &'a str,
    /// The text that takes the place of its configuration file's, if any does.
    pub configuration: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum End {
    Started,
    Exited,
    Stuck,
    /// kubeadm could not write its configuration.
    Unconfigured,
    NoRuntime,
}

struct Tried {
    end: End,
    log: String,
}

impl Configuration {
    /// `kubeadm init` needs no API for this, and writes the same file as `kubeadm upgrade` does.
    fn recipe(&self, version: Version) -> String {
        let api = if version.at_least(1, 31) { "kubeadm.k8s.io/v1beta4" } else { "kubeadm.k8s.io/v1beta3" };
        // Where it finds a CA without its key, as on a worker, kubeadm wants every certificate of a control plane.
        let cluster = json!({"apiVersion": api, "kind": "ClusterConfiguration", "kubernetesVersion": version, "certificatesDir": "/none"});
        let init = json!({
            "apiVersion": api,
            "kind": "InitConfiguration",
            "nodeRegistration": {"name": "sealed", "criSocket": format!("unix://{}", self.runtime_socket)},
            // kubeadm wants one, and this phase makes no use of it.
            "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"},
            "patches": {"directory": "patches"},
        });
        format!("{cluster}\n---\n{init}\n---\n{}\n", self.shared)
    }
}

impl Tried {
    fn parse(said: &str) -> Result<Self, Error> {
        let value = |key| said.lines().map(split).find(|(own, _)| *own == key).map(|(_, value)| value);
        let end = match value("end") {
            Some("started") => End::Started,
            Some("exited") => End::Exited,
            Some("stuck") => End::Stuck,
            Some("unconfigured") => End::Unconfigured,
            Some("no-runtime") => End::NoRuntime,
            _ => return Err(Error::Host("the host did not say how it ended".into())),
        };
        Ok(Self { end, log: evidence::redact(&decode(value("log").unwrap_or_default())) })
    }

    fn program(&self) -> &'static str {
        match self.end {
            End::Unconfigured => "kubeadm",
            End::NoRuntime => "containerd",
            End::Started | End::Exited | End::Stuck => "kubelet",
        }
    }
}

fn subject(host: &Remote) -> String {
    format!("kubelet@{}", host.name())
}

/// For a host on which the kubelet could not be tried.
pub fn untried(host: &Remote, why: &str) -> Observation {
    let message = format!("its next kubelet could not be tried: {why}");
    Observation::blocker(&subject(host), message, "put that right, or go on without this try").on(host.name())
}

impl SealedKubelet<'_> {
    /// `None` if it starts.
    pub async fn fault(&self, host: &Remote, laptop: &dyn Laptop) -> Result<Option<Observation>, Error> {
        let tried = self.start(host).await?;
        let version = self.version;
        let what = match tried.end {
            End::Started => return Ok(None),
            End::Exited => format!("the kubelet of {version} exits"),
            End::Stuck => format!("the kubelet of {version} does not finish starting"),
            End::Unconfigured => format!("kubeadm {version} cannot write the kubelet's configuration"),
            End::NoRuntime => "containerd does not start".into(),
        };
        let name = format!("{}.log", tried.program());
        let telling: Vec<&str> =
            tried.log.lines().filter(|line| !SEALS_OWN.iter().any(|own| line.contains(own))).collect();
        let last = telling.last().copied().unwrap_or_default().to_owned();
        let found = evidence::diagnose(&[(name.clone(), telling.join("\n"))]);
        let pieces = [(name, tried.log)];
        let cause = if found.evidence.is_empty() { last } else { found.cause };
        let mut fix = found.fix;
        if self.as_it_is().start(host).await?.end != End::Started {
            fix.push_str(
                ". The present kubelet does not start there either: so either a restart would fail as the host is now, \
                or it needs something that the sealed copy lacks",
            );
        }
        fix.push_str(&keep_logs(laptop, &format!("{}-kubelet", host.name()), &pieces));
        let message = format!("in a sealed copy of the host, {what}: {cause}");
        Ok(Some(Observation::blocker(&subject(host), message, fix).on(host.name())))
    }

    fn as_it_is(&self) -> Self {
        Self {
            version: self.version,
            kubelet: Supply::Nothing,
            kubeadm: Supply::Nothing,
            configuration: None,
            stripped_flags: &[],
            containerd: None,
        }
    }

    async fn start(&self, host: &Remote) -> Result<Tried, Error> {
        let patches = self.configuration.iter().flat_map(|configuration| &configuration.patches.0);
        let patches = patches.filter(|(name, _)| name.starts_with("kubeletconfiguration"));
        let seal = feature_script!("rehearsal/sh/seal-kubelet", after "describe", own "rehearsal/sh/root")
            .set("recipe", self.configuration.map(|own| own.recipe(self.version)).unwrap_or_default())
            .set(
                "forgets_allocations",
                if self.configuration.is_some_and(|own| own.forgets_allocations) { "yes" } else { "" },
            )
            .set("runtime_config", self.containerd.and_then(|runtime| runtime.configuration).unwrap_or_default())
            .args(patches.flat_map(|(name, text)| [name, text]));
        let script =
            feature_script!("rehearsal/sh/try-kubelet", after "runtime", after "place", after "skipped-releases")
                .set("seal", seal.program(":")?)
                .set("kubelet", self.kubelet.argument())
                .set("kubeadm", self.kubeadm.argument())
                .set("stripped_flags", self.stripped_flags.join(" "))
                .set("runtime", self.containerd.map(|runtime| format!("{}/runtime", runtime.work)).unwrap_or_default());
        Tried::parse(&host.call(&script).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kubelet_that_is_said_to_have_started_has() {
        assert_eq!(Tried::parse("log b2s=\nend started\n").unwrap().end, End::Started);
        assert_eq!(Tried::parse("log b2s=\nend exited\n").unwrap().log, "ok");
        assert!(Tried::parse("log b2s=\n").is_err() && Tried::parse("end\n").is_err());
    }
}
