//! Tries a pod's network from its host.

use crate::{
    host::{Error, Remote, feature_script},
    model::Answer,
};

pub struct PodNetwork {
    pub dns: Answer<()>,
    pub service: Answer<()>,
}

impl Remote {
    /// `service` is the address and port of `default/kubernetes`.
    pub async fn pod_network(&self, pod_uid: &str, service: &(String, i32)) -> Result<PodNetwork, Error> {
        let said = self.once(&feature_script!("probe/network").args([pod_uid, &service.0]).arg(service.1)).await?;
        let verdict = |name: &str| match said.lines().find_map(|line| line.strip_prefix(name)) {
            Some("ok") => Ok(()),
            other => Err(other.unwrap_or("the host gave no answer").to_owned()),
        };
        Ok(PodNetwork { dns: verdict("dns "), service: verdict("service ") })
    }
}
