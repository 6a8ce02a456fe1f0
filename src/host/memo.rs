//! Small records that one run keeps on a control plane for the next.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Claim, Error, Remote, script};
use crate::facts::Removals;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Memo<T> {
    format: u32,
    /// What it holds for. A memo for anything else counts as absent.
    key: String,
    /// The lock's, when it was written. A host that was away has an older copy.
    #[serde(default)]
    generation: u64,
    content: T,
}

impl Remote {
    /// Its generation and its content. One that cannot be understood counts as absent.
    pub async fn memo<T: DeserializeOwned>(&self, name: &str, key: &str) -> Result<Option<(u64, T)>, Error> {
        let text = self.once(&script!("memo").args(["read", name])).await?;
        let memo = serde_json::from_str::<Memo<T>>(&text).ok();
        Ok(memo.filter(|memo| memo.format == FORMAT && memo.key == key).map(|memo| (memo.generation, memo.content)))
    }

    pub async fn keep_memo(&self, claim: &Claim, name: &str, key: &str, content: impl Serialize) -> Result<(), Error> {
        let memo = Memo { format: FORMAT, key: key.into(), generation: claim.generation, content };
        let text = serde_json::to_string(&memo).map_err(|error| Error::Laptop(error.to_string()))?;
        self.once(&script!("memo").args(["write", name]).arg(claim.generation).arg(text)).await.map(drop)
    }

    pub async fn keep_removals(&self, removals: &Removals) -> Result<(), Error> {
        let text = serde_json::to_string(removals).map_err(|error| Error::Laptop(error.to_string()))?;
        self.call(&script!("removals").arg(removals.generation).arg(text)).await.map(drop)
    }

    pub async fn drop_memo(&self, claim: &Claim, name: &str) -> Result<(), Error> {
        self.once(&script!("memo").args(["write", name]).arg(claim.generation).arg("")).await.map(drop)
    }
}
