//! The host's own package upgrade.

use super::facts::OsUpdates;
use crate::{
    host::{Error, Payload, Remote, feature_script, split},
    ssh::Script,
};

fn os(mode: &str) -> Script {
    feature_script!("upkeep/os", after "owner", after "place", after "repositories", after "package-view", after "package-install",
        after "needs-reboot")
    .arg(mode)
}

impl Remote {
    /// The repositories are asked only `with_packages`.
    pub async fn os_updates(&self, with_packages: bool) -> Result<OsUpdates, Error> {
        let text = self.call(&os("survey").arg(if with_packages { "yes" } else { "no" })).await?;
        let mut updates = OsUpdates::default();
        for line in text.lines() {
            match split(line) {
                ("update", name) => updates.packages.push(name.into()),
                ("reboot", why) if !why.is_empty() => updates.reboot = Some(why.into()),
                _ => {}
            }
        }
        Ok(updates)
    }
}

impl Payload {
    pub fn download_os_updates() -> Result<Self, Error> {
        Self::of(&os("download"))
    }

    pub fn install_os_updates() -> Result<Self, Error> {
        Self::of(&os("install"))
    }
}
