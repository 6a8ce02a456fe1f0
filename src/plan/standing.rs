//! A cluster as it stands, as `upkeel check` reports it.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::Serialize;

use super::AddOn;
use crate::model::{Finding, Version};

#[derive(Serialize)]
pub struct Standing {
    pub cluster: String,
    /// That of the oldest API server.
    pub version: Option<Version>,
    /// How many there are of each version.
    pub api_servers: BTreeMap<Version, usize>,
    pub kubelets: BTreeMap<Version, usize>,
    pub end_of_life: Option<Date>,
    /// When the ends of life and the add-ons' ranges were last checked.
    pub support_as_of: Date,
    pub advice: Advice,
    /// The certificate that ends first.
    pub certificate: Option<Expiry>,
    pub etcd: EtcdState,
    pub add_ons: Vec<AddOn>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Default, Serialize)]
pub struct Advice {
    /// What to give to `--to`, for each upgrade in turn.
    pub route: Vec<String>,
    pub why: String,
}

#[derive(Serialize)]
pub struct Expiry {
    pub host: String,
    pub path: String,
    pub ends: Date,
}

#[derive(Default, Serialize)]
pub struct EtcdState {
    pub members: usize,
    /// Those that answer and have a leader.
    pub working: usize,
    /// The oldest member's, and the largest database.
    pub version: Option<Version>,
    pub bytes: u64,
}

impl Standing {
    pub fn blockers(&self) -> usize {
        self.findings.iter().filter(|finding| finding.blocks).count()
    }
}
