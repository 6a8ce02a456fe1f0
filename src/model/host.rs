use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    ControlPlane,
    Worker,
    Etcd,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::ControlPlane => "control-plane",
            Self::Worker => "worker",
            Self::Etcd => "etcd",
        }
    }
}

/// A machine as the inventory names it. What is unset comes from the user's OpenSSH configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    pub role: Role,
    pub address: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
}

impl Host {
    pub fn is_control_plane(&self) -> bool {
        self.role == Role::ControlPlane
    }
}

/// The inventory's SSH settings that hold for every host.
#[derive(Clone, Debug, Default)]
pub struct SshSettings {
    pub config: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub known_hosts: Option<PathBuf>,
    pub jump: Option<String>,
}
