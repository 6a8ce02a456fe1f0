//! Connect, run, copy and tunnel. Nothing here knows about Kubernetes.

mod auth;
mod config;
mod dial;
mod known_hosts;
mod link;
mod session;

pub use config::resolve;
pub use dial::Dialer;
pub use link::{Link, Tunnel};
pub use session::{Finished, Script, Session, quote};

/// The person at the laptop.
#[async_trait::async_trait]
pub trait Operator: Send + Sync {
    /// Asks a yes-or-no question. `None` when there is nobody to ask.
    async fn confirm(&self, question: &str) -> Option<bool>;
    fn notice(&self, message: String);
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Config(String),
    #[error("cannot connect to {0}")]
    Connect(String),
    #[error("{problem}")]
    HostKey { problem: String, fix: String },
    #[error("{0}")]
    Auth(String),
    /// The shell, or sudo before it, did not start.
    #[error("cannot run commands as root: {0}")]
    Root(String),
    #[error("sshd refused a tunnel to {0}")]
    Tunnel(String),
    /// Whatever was running may or may not have finished.
    #[error("the SSH connection was lost")]
    Lost,
    #[error("{0}")]
    Local(String),
}

impl Error {
    /// Whether a host that has answered before may get over it. One that is booting refuses logins for a while.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Connect(_) | Self::Lost | Self::Auth(_) | Self::Tunnel(_))
    }
}
