//! A host's logs and configuration, unredacted.

use std::time::Duration;

use super::{Error, Remote, decode, script};

impl Remote {
    /// Each control-plane component that has exited within `reach`, with its last words.
    pub async fn crashes(&self, reach: Duration) -> Result<Vec<(String, String)>, Error> {
        let listing = self.once(&script!("crashes", after "crash").arg(reach.as_secs())).await?;
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(name, why)| (name.into(), why.into())).collect())
    }

    /// Each piece's name and text.
    pub async fn evidence(&self, reach: Duration) -> Result<Vec<(String, String)>, Error> {
        let listing = self.once(&script!("evidence").arg(reach.as_secs())).await?;
        let pairs = listing.lines().filter_map(|line| line.rsplit_once(' '));
        Ok(pairs.map(|(name, text)| (name.into(), decode(text))).collect())
    }
}
