//! A logged-in connection: upkeel's own, or one that the system's ssh holds.

use std::sync::Arc;

use russh::{ChannelOpenFailure, client::Handle};

use super::{
    Error, Tunnel,
    channel::{self, Incoming, Outgoing},
    host_key::KeyCheck,
    system::Master,
};

#[derive(Clone)]
pub enum Connection {
    Own(Arc<Handle<KeyCheck>>),
    System(Arc<Master>),
}

/// Why no channel was opened.
pub enum Unopened {
    /// The system's ssh does not pass on sshd's reason.
    Refused(Option<ChannelOpenFailure>),
    Failed(Error),
}

impl From<russh::Error> for Unopened {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::ChannelOpenFailure(why) => Self::Refused(Some(why)),
            _ => Self::Failed(Error::Lost),
        }
    }
}

impl Connection {
    pub fn is_closed(&self) -> bool {
        match self {
            Self::Own(handle) => handle.is_closed(),
            Self::System(master) => master.is_closed(),
        }
    }

    pub async fn shell(&self) -> Result<(Incoming, Outgoing), Unopened> {
        match self {
            Self::Own(handle) => channel::own(handle.channel_open_session().await?).await,
            Self::System(master) => master.shell(),
        }
        .map_err(Unopened::Failed)
    }

    /// Has sshd open a TCP connection.
    pub async fn forward(&self, address: &str, port: u16) -> Result<Tunnel, Unopened> {
        match self {
            Self::Own(handle) => {
                let channel = handle.channel_open_direct_tcpip(address, port.into(), "127.0.0.1", 0).await?;
                Ok(Box::new(channel.into_stream()))
            }
            Self::System(master) => master.forward(address, port).await.ok_or(Unopened::Refused(None)),
        }
    }
}
