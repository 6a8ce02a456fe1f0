//! A control plane's backup.

use std::io::Write;

use super::{Error, Remote, script, stdout};
use crate::{facts::EtcdClient, ssh::Script};

/// Gives a script the variables of `sh/snapshot.sh`.
pub fn with_etcd_client(script: Script, client: &EtcdClient) -> Script {
    let [ca, certificate, key] = &client.files;
    script.set("endpoints", client.servers.join(" ")).set("ca", ca).set("certificate", certificate).set("key", key)
}

impl Remote {
    /// Writes the backup to `sink` as a tar archive.
    pub async fn fetch_backup(&self, name: &str, sink: &mut (impl Write + Send)) -> Result<(), Error> {
        let script = script!("read").arg("backup").arg(name);
        let mut session = self.transport.start(&script).await?;
        session.end_input().await;
        while let Some(chunk) = session.next().await? {
            sink.write_all(&chunk)
                .map_err(|error| Error::Laptop(format!("cannot write the copy of the backup: {error}")))?;
        }
        stdout(&script, session.finish().await?).map(drop)
    }
}
