//! Whether the control plane is working, judged by what is running.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::Value;

use super::{Cluster, Endpoint, REQUEST_TIME};
use crate::{
    facts::ApiServer,
    model::{Answer, Json, Version, text},
};

impl Endpoint {
    pub async fn answers(&self, path: &str) -> Result<(), super::Error> {
        self.text(path, REQUEST_TIME).await.map(drop)
    }

    async fn api_server(&self) -> Answer<ApiServer> {
        // The second includes a read through the local etcd member, which needs a quorum.
        let (info, readyz) = tokio::join!(self.text("/version", REQUEST_TIME), self.text("/readyz", REQUEST_TIME));
        let info = info.map_err(|error| error.message)?;
        let info: Value = serde_json::from_str(&info).unwrap_or_default();
        let part = |path| info.text(path).unwrap_or_default();
        let said = part("/gitVersion");
        let version = Version::find(said).ok_or_else(|| format!("it gives its version as {said:?}"))?;
        let emulated = Version::of_minor(&format!("{}.{}", part("/emulationMajor"), part("/emulationMinor")));
        let emulates = emulated.filter(|old| version.minors_ahead_of(*old) > 0);
        let unready = readyz.err().map(|error| {
            let failed: Vec<&str> =
                error.message.split("[-]").skip(1).filter_map(|rest| rest.split(' ').next()).collect();
            if failed.is_empty() { error.message.clone() } else { format!("/readyz fails {}", text::list(failed, 3)) }
        });
        Ok(ApiServer { version, emulates, unready })
    }
}

impl Cluster {
    /// Asks each control plane's own API server, not a load balancer.
    pub async fn api_servers(&self) -> BTreeMap<String, Answer<ApiServer>> {
        let ask = self.endpoints.iter().map(|endpoint| async { (endpoint.host.clone(), endpoint.api_server().await) });
        join_all(ask).await.into_iter().collect()
    }
}
