//! A control plane's backup.

use std::io::Write;

use super::{Error, Node, Payload, script, stdout};
use crate::model::{HostFacts, Version, authority, normal_image};

/// Names the backup, and the kept binaries, of the hop to `target`.
pub fn hop_name(target: Version) -> String {
    format!("before-{target}")
}

impl Payload {
    pub fn backup(target: Version, facts: &HostFacts, certificates: &str, configmaps: &str) -> Result<Self, Error> {
        let etcd = facts.manifests.get("etcd");
        let image = etcd.map(|etcd| normal_image(&etcd.image)).unwrap_or_default();
        let endpoint = etcd.and_then(|etcd| etcd.endpoint.as_ref()).map_or("127.0.0.1:2379".into(), authority);
        let script = script!("backup").args([&hop_name(target), configmaps, &image, &endpoint, certificates]);
        Self::of(&script.args(facts.manifests.values().flat_map(|pod| &pod.reads)))
    }
}

impl Node {
    /// Writes the backup to `sink` as a tar archive.
    pub async fn fetch_backup(&self, target: Version, sink: &mut (impl Write + Send)) -> Result<(), Error> {
        let script = script!("read").arg("backup").arg(hop_name(target));
        let mut session = self.link.start(&script).await?;
        session.end_input().await;
        while let Some(chunk) = session.next().await? {
            sink.write_all(&chunk)
                .map_err(|error| Error::Host(format!("cannot write the copy of the backup: {error}")))?;
        }
        stdout(&script, session.finish().await?).map(drop)
    }
}
