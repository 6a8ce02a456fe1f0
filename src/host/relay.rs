//! One host passing a file to another, with keys that are made for one stage and open nothing else.

use std::time::Duration;

use russh::keys::{
    PrivateKey,
    ssh_key::{LineEnding, private::Ed25519Keypair},
};

use super::{Error, Remote, script, stdout};
use crate::{bundle::Parcel, model::clock, ssh::Finished};

/// A transfer that has not moved for this long is given up.
const STALL: Duration = Duration::from_secs(30);

/// A private key, and its public half.
type Pair = (String, String);

pub struct Keys {
    port: u16,
    host: Pair,
    client: Pair,
}

impl Keys {
    pub fn new(port: u16) -> Option<Self> {
        let pair = || {
            let mut seed = [0; 32];
            getrandom::fill(&mut seed).ok()?;
            let key = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
            Some((key.to_openssh(LineEnding::LF).ok()?.to_string(), key.public_key().to_openssh().ok()?))
        };
        Some(Self { port, host: pair()?, client: pair()? })
    }
}

impl Remote {
    pub async fn open_relay(&self, keys: &Keys, lifetime: Duration) -> Result<(), Error> {
        let script = script!("relay").arg("open").set("port", keys.port).set("seconds", lifetime.as_secs().max(1));
        let script = script.set("own_key", &keys.host.0).set("peer_key", &keys.client.1);
        self.once(&script.set("server", include_str!("sh/serve.sh"))).await.map(drop)
    }

    pub async fn close_relay(&self) -> Result<(), Error> {
        self.once(&script!("relay").arg("close")).await.map(drop)
    }

    /// Takes a parcel from the host at `address`, and holds it to the laptop's checksum.
    pub async fn fetch(
        &self,
        parcel: &Parcel,
        address: &str,
        keys: &Keys,
        arrived: &(dyn Fn(u64) + Sync),
    ) -> Result<(), Error> {
        let script = script!("relay", after "receive").arg("fetch").set("address", address).set("port", keys.port);
        let script = script.set("own_key", &keys.client.0).set("peer_key", &keys.host.1);
        let script = script.arg(&parcel.sha256).args([parcel.size, self.begun(parcel).await?]);
        let moved = tokio::sync::watch::Sender::new(0);
        let mut note = |line: &[u8]| {
            let Some(size) = String::from_utf8_lossy(line).lines().last().and_then(|size| size.parse().ok()) else {
                return;
            };
            moved.send_if_modified(|known| std::mem::replace(known, size) != size);
            arrived(size);
        };
        let stalled = async {
            let mut moved = moved.subscribe();
            while clock::within(STALL, moved.changed()).await.is_some() {}
        };
        tokio::select! {
            ending = self.transport.call(&script, &mut note) => {
                let (status, stderr) = ending?;
                stdout(&script, Finished { status, stdout: vec![], stderr }).map(drop)
            }
            () = stalled => Err(Error::Host(format!("nothing came for {}", clock::show(STALL)))),
        }
    }
}
