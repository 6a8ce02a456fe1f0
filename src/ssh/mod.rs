//! Connect, run, copy and tunnel. Nothing here knows about Kubernetes.

mod algorithms;
mod alike;
mod auth;
mod channel;
mod config;
mod connection;
mod dial;
mod helper;
mod host_key;
mod identities;
mod known_hosts;
mod link;
mod script;
mod secrets;
mod session;
mod settings;
mod socket;
mod sudo;
mod system;
mod transport;

pub use config::Resolver;
pub use dial::Dialer;
pub use link::{Link, tunnel_script};
pub use script::{Script, quote};
pub use session::{Finished, Session};
use tokio::io::{AsyncRead, AsyncWrite};
pub use transport::{Output, Process, Transport};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub type Tunnel = Box<dyn Stream>;

/// A program on the laptop, which is not told the passwords that upkeel was given.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(program);
    for name in secrets::VARIABLES {
        command.env_remove(name);
    }
    command
}

/// The person at the laptop.
#[async_trait::async_trait]
pub trait Prompter: Send + Sync {
    /// Asks a yes-or-no question. `None` when there is nobody to ask.
    async fn confirm(&self, question: &str) -> Option<bool>;
    /// Asks for something that must not be shown as it is typed.
    async fn secret(&self, question: &str) -> Option<String>;
    /// Leaves the terminal to another program, until the result is dropped. `None` when there is no terminal.
    async fn lend_terminal<'a>(&'a self) -> Option<Box<dyn Send + 'a>>;
    fn notice(&self, message: String);
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Config(String),
    #[error("cannot connect to {0}")]
    Connect(String),
    /// It has had all its time to answer.
    #[error("cannot connect to {0}")]
    Silent(String),
    #[error("{problem}")]
    HostKey { problem: String, fix: String },
    #[error("{0}")]
    Auth(String),
    /// The shell, or sudo before it, did not start.
    #[error("cannot run commands as root: {0}")]
    Root(String),
    /// Whatever was running may or may not have finished.
    #[error("the SSH connection was lost")]
    Lost,
    #[error("the host printed more than {0} MiB")]
    TooMuchOutput(usize),
    /// The cause is on the laptop.
    #[error("{0}")]
    Local(String),
}

impl Error {
    /// Whether a host that has answered before may get over it. One that is booting refuses logins for a while.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Connect(_) | Self::Silent(_) | Self::Lost | Self::Auth(_))
    }
}
