//! Logs in with the agent's keys and the configured key files.

use std::path::Path;

use russh::{
    client::{Handle, Handler},
    keys::{
        self, HashAlg, PrivateKeyWithHashAlg, PublicKey,
        agent::{AgentIdentity, client::AgentClient},
    },
};

use super::{Error, config::Target};

enum Candidate {
    Agent(PublicKey),
    File(Box<keys::PrivateKey>),
}

pub async fn log_in<H: Handler>(handle: &mut Handle<H>, target: &Target) -> Result<(), Error> {
    let mut agent = match &target.agent {
        Some(socket) => AgentClient::connect_uds(socket).await.ok(),
        None => None,
    };
    let identities = match &mut agent {
        Some(agent) => agent.request_identities().await.unwrap_or_default(),
        None => vec![],
    };
    let (candidates, unusable) = candidates(target, identities);
    let tried = candidates.len();
    for candidate in candidates {
        let rsa = match &candidate {
            Candidate::Agent(key) => key.algorithm().is_rsa(),
            Candidate::File(key) => key.algorithm().is_rsa(),
        };
        let hash = if rsa {
            handle.best_supported_rsa_hash().await.ok().flatten().unwrap_or(Some(HashAlg::Sha256))
        } else {
            None
        };
        let result = match (candidate, &mut agent) {
            (Candidate::Agent(key), Some(agent)) => {
                handle.authenticate_publickey_with(&target.user, key, hash, agent).await.ok()
            }
            (Candidate::File(key), _) => {
                handle.authenticate_publickey(&target.user, PrivateKeyWithHashAlg::new(key.into(), hash)).await.ok()
            }
            (Candidate::Agent(_), None) => None,
        };
        if result.is_some_and(|result| result.success()) {
            return Ok(());
        }
    }
    let unusable: String = unusable.iter().map(|why| format!("; {why}")).collect();
    Err(Error::Auth(format!("{}@{} accepted no key ({tried} tried){unusable}", target.user, target.address)))
}

/// The configured keys come first, since sshd allows only a few tries; then the agent's others.
fn candidates(target: &Target, identities: Vec<AgentIdentity>) -> (Vec<Candidate>, Vec<String>) {
    let plain = |identity| if let AgentIdentity::PublicKey { key, .. } = identity { Some(key) } else { None };
    let mut in_agent: Vec<PublicKey> = identities.into_iter().filter_map(plain).collect();
    let (mut candidates, mut unusable) = (Vec::new(), Vec::new());
    for path in &target.keys {
        let secret = keys::load_secret_key(path, None);
        let public = match &secret {
            Ok(secret) => Some(secret.public_key().clone()),
            Err(_) => public_half(path),
        };
        let held =
            in_agent.iter().position(|key| public.as_ref().is_some_and(|public| public.key_data() == key.key_data()));
        match (secret, held.map(|index| in_agent.remove(index))) {
            (Ok(secret), _) => candidates.push(Candidate::File(Box::new(secret))),
            (Err(_), Some(key)) => candidates.push(Candidate::Agent(key)),
            (Err(keys::Error::KeyIsEncrypted), None) => {
                unusable.push(format!("{} has a passphrase, so add it to your agent with ssh-add", path.display()));
            }
            (Err(error), None) if path.exists() => unusable.push(format!("{} cannot be used: {error}", path.display())),
            (Err(_), None) => {}
        }
    }
    if !target.only_those_keys {
        candidates.extend(in_agent.into_iter().map(Candidate::Agent));
    }
    (candidates, unusable)
}

fn public_half(path: &Path) -> Option<PublicKey> {
    let embedded = std::fs::read(path).ok().and_then(|pem| keys::PrivateKey::from_openssh(pem).ok());
    embedded
        .map(|secret| secret.public_key().clone())
        .or_else(|| keys::load_public_key(path.with_added_extension("pub")).ok())
        .or_else(|| keys::load_public_key(path).ok())
}
