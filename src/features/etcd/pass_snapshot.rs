//! Passes a snapshot from one control plane to another.

use futures::{StreamExt, stream};

use super::steps::Restoration;
use crate::host::{Error, Remote, patiently, script, stdout};

impl Remote {
    /// Stages another control plane's snapshot here. It passes through this machine's memory, never its disk.
    pub async fn take_snapshot_from(&self, source: &Self, from: &Restoration) -> Result<(), Error> {
        let receive = script!("stage", after "receive").args(["receive", &from.sha256]).args([from.size, 0]).arg("no");
        let attempt = || async {
            let mut reading = source.transport.start(&script!("read").args(["snapshot", &from.backup])).await?;
            let chunks =
                stream::unfold(&mut reading, |reading| async { Some((Ok(reading.next().await.ok()??), reading)) });
            let received = stdout(&receive, self.transport.start(&receive).await?.feed(chunks.boxed(), &|_| {}).await?);
            if received.is_err() {
                // If the source's connection is why, this is worth another try.
                reading.next().await?;
            }
            received.map(drop)
        };
        patiently(attempt).await
    }
}
