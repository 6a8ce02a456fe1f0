//! What kubeadm's output says that it is doing. This is the only code that reads kubeadm's words on the laptop.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KubeadmPhase {
    ReadingConfiguration,
    Preflight,
    HealthJob,
    PullingImages,
    Swapping(String),
    WaitingForEtcd,
    UploadingConfiguration,
    ConfiguringKubelet,
    Addons,
}

impl KubeadmPhase {
    /// The phase that this line begins, if any.
    pub fn of(line: &str) -> Option<Self> {
        const SIGNS: [(&str, KubeadmPhase); 9] = [
            ("Reading configuration from", KubeadmPhase::ReadingConfiguration),
            ("Running pre-flight checks", KubeadmPhase::Preflight),
            ("Running preflight checks", KubeadmPhase::Preflight),
            ("Running cluster health checks", KubeadmPhase::HealthJob),
            ("Pulling images", KubeadmPhase::PullingImages),
            ("Waiting for etcd to become available", KubeadmPhase::WaitingForEtcd),
            ("[upload-config]", KubeadmPhase::UploadingConfiguration),
            ("[kubelet-start]", KubeadmPhase::ConfiguringKubelet),
            ("[bootstrap-token]", KubeadmPhase::Addons),
        ];
        if let Some((_, rest)) = line.split_once("Preparing for \"") {
            return Some(Self::Swapping(rest.split('"').next()?.into()));
        }
        SIGNS.into_iter().find(|(sign, _)| line.contains(sign)).map(|(_, phase)| phase)
    }
}

impl fmt::Display for KubeadmPhase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ReadingConfiguration => "reading the cluster's configuration",
            Self::Preflight => "running preflight checks",
            Self::HealthJob => "waiting for kubeadm's health-check Job",
            Self::PullingImages => "pulling images",
            Self::Swapping(component) => return write!(f, "waiting for the new {component}"),
            Self::WaitingForEtcd => "waiting for etcd to answer",
            Self::UploadingConfiguration => "uploading the configuration",
            Self::ConfiguringKubelet => "writing the kubelet's configuration",
            Self::Addons => "upgrading the addons",
        })
    }
}
