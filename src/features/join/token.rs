//! The bootstrap token of one join. It goes from memory to the API and to the new host's `/run`, and nowhere else.

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Error},
    model::{Failure, text},
};

const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";
const LABEL: &str = "upkeel/join";

pub struct Token {
    id: String,
    secret: String,
}

impl Token {
    pub fn new() -> Result<Self, Failure> {
        let mut bytes = [0; 11];
        getrandom::fill(&mut bytes).map_err(|error| Failure::OffHost(format!("cannot make a token: {error}")))?;
        Ok(Self { id: hex::encode(&bytes[..3]), secret: hex::encode(&bytes[3..]) })
    }

    pub fn text(&self) -> String {
        format!("{}.{}", self.id, self.secret)
    }

    /// The cluster deletes it at `end`, if upkeel has not.
    pub async fn create(&self, cluster: &Cluster, host: &str, end: Timestamp) -> Result<(), Error> {
        let secret = json!({
            "metadata": {"name": format!("bootstrap-token-{}", self.id), "labels": {LABEL: text::short_hash(host)}},
            "type": "bootstrap.kubernetes.io/token",
            "stringData": {
                "description": format!("upkeel host join {host}"),
                "token-id": self.id,
                "token-secret": self.secret,
                "expiration": format!("{end:.0}"),
                "usage-bootstrap-authentication": "true",
                "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
            },
        });
        match cluster.send(Method::POST, SECRETS, &secret).await {
            Err(error) if error.code != Some(409) => Err(error),
            _ => Ok(()),
        }
    }
}

/// Those of earlier tries too.
pub async fn delete_all(cluster: &Cluster, host: &str) -> Result<(), Error> {
    let path = format!("{SECRETS}?labelSelector={LABEL}%3D{}", text::short_hash(host));
    cluster.send(Method::DELETE, &path, &Value::Null).await.map(drop)
}
