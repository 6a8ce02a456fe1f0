//! Swapping the kubelet, and asking systemd about it.

use super::{Error, Node, Payload, hop_name, script, stage::checksum, value};
use crate::model::{Artifact, Version};

pub struct State {
    /// In seconds since 1970, by the host's clock.
    pub started: i64,
    pub boot: String,
    /// How often systemd has had to start it again.
    pub restarts: u64,
    pub active: bool,
    /// Why it last exited, if it is not active.
    pub last_words: String,
}

/// With no file, the installed program stays.
pub fn swap(target: Version, kubelet: Option<&Artifact>, kubectl: Option<&Artifact>) -> Result<Payload, Error> {
    Payload::of(&script!("kubelet", after "install", after "crash").args([
        "swap",
        &hop_name(target),
        checksum(kubelet),
        checksum(kubectl),
    ]))
}

pub fn swap_kubectl(kubectl: Option<&Artifact>) -> Result<Payload, Error> {
    Payload::of(&script!("kubelet", after "install").args(["kubectl", checksum(kubectl)]))
}

pub fn restore(target: Version) -> Result<Payload, Error> {
    Payload::of(&script!("kubelet", after "install").args(["restore", &hop_name(target)]))
}

pub fn restart() -> Result<Payload, Error> {
    Payload::of(&script!("kubelet", after "install").arg("restart"))
}

impl Node {
    pub async fn kubelet_state(&self) -> Result<State, Error> {
        let text = self.once(&script!("kubelet-state", after "crash")).await?;
        Ok(State {
            started: value(&text, "started")
                .parse()
                .map_err(|_| Error::Host("systemd gave no start time for the kubelet".into()))?,
            boot: value(&text, "boot").into(),
            restarts: value(&text, "NRestarts").parse().unwrap_or(0),
            last_words: value(&text, "said").into(),
            active: value(&text, "ActiveState") == "active",
        })
    }
}
