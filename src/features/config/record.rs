//! What the control planes remember while the hosts may differ from the ConfigMaps.

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::documents::Documents;
use crate::{
    host::{Error, Remote},
    model::Version,
};

pub const MEMO: &str = "config";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The latest change: what it is to reach, and those documents that it replaces, as the ConfigMaps had them.
    pub wanted: Documents,
    pub before: Documents,
    /// All that any host may have been brought to, as kubeadm completes them. What none of them has is a hand edit.
    pub versions: Vec<Documents>,
}

impl Record {
    /// The newest copy. It holds only for one version of the cluster, since an upgrade writes every file afresh.
    pub async fn read(control_planes: &[&Remote], version: Version) -> Result<Option<Self>, Error> {
        let key = version.to_string();
        let copies = join_all(control_planes.iter().map(|remote| remote.memo::<Self>(MEMO, &key))).await;
        let copies: Vec<_> = copies.into_iter().collect::<Result<_, _>>()?;
        Ok(copies.into_iter().flatten().max_by_key(|(generation, _)| *generation).map(|(_, record)| record))
    }

    /// The record for a change from `present` to `wanted`. `stored` is `present` as the ConfigMaps have it.
    pub fn next(earlier: Option<&Self>, stored: &Documents, present: &Documents, wanted: &Documents) -> Self {
        let mut record = earlier.cloned().unwrap_or_default();
        if record.wanted != *wanted {
            record.wanted = wanted.clone();
            record.before = stored.clone();
            record.before.0.retain(|kind, _| present.get(*kind) != wanted.get(*kind));
        }
        for version in [present, wanted] {
            if !record.versions.contains(version) {
                record.versions.push(version.clone());
            }
        }
        record
    }
}
