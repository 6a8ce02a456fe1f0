//! The streams of one remote shell, whether russh carries them or a process of the system's ssh.

use std::process::Stdio;

use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf, client::Msg};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStdin, Command},
    sync::Mutex,
};
use tokio_util::sync::CancellationToken;

use super::Error;

/// How ssh exits when the failure is its own.
const SSH_FAILED: i32 = 255;

pub enum Incoming {
    Own(ChannelReadHalf),
    /// With the token that is cancelled when its master is given up.
    System(Box<Child>, CancellationToken),
}

pub enum Outgoing {
    Own(ChannelWriteHalf<Msg>),
    System(Mutex<Option<ChildStdin>>),
}

pub enum Message {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// It can arrive before the last data.
    Status(u32),
    Closed,
    Lost,
}

/// Every login shell understands `sh`, and that is all that it is given.
pub const SHELL: &str = "sh";

pub async fn own(channel: Channel<Msg>) -> Result<(Incoming, Outgoing), Error> {
    let (read, write) = channel.split();
    write.exec(false, SHELL).await.map_err(|_| Error::Lost)?;
    Ok((Incoming::Own(read), Outgoing::Own(write)))
}

pub fn system(mut ssh: Command, given_up: CancellationToken) -> Result<(Incoming, Outgoing), Error> {
    ssh.arg(SHELL).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut ssh = ssh.spawn().map_err(|error| Error::Local(format!("cannot run ssh: {error}")))?;
    let input = Outgoing::System(Mutex::new(ssh.stdin.take()));
    Ok((Incoming::System(Box::new(ssh), given_up), input))
}

impl Incoming {
    /// Nothing is lost if the caller gives up waiting. The caller stops at `Closed` or `Lost`.
    pub async fn next(&mut self) -> Vec<Message> {
        match self {
            Self::Own(channel) => match channel.wait().await {
                Some(ChannelMsg::Data { data }) => vec![Message::Stdout(data.into())],
                Some(ChannelMsg::ExtendedData { data, .. }) => vec![Message::Stderr(data.into())],
                Some(ChannelMsg::ExitStatus { exit_status }) => vec![Message::Status(exit_status)],
                Some(ChannelMsg::Close) => vec![Message::Closed],
                Some(_) => vec![],
                None => vec![Message::Lost],
            },
            Self::System(ssh, given_up) => {
                given_up.run_until_cancelled(next_of(ssh)).await.unwrap_or_else(|| vec![Message::Lost])
            }
        }
    }
}

async fn next_of(ssh: &mut Child) -> Vec<Message> {
    let Child { stdout, stderr, .. } = ssh;
    tokio::select! {
        Some(data) = read(stdout) => return vec![Message::Stdout(data)],
        Some(data) = read(stderr) => return vec![Message::Stderr(data)],
        else => {}
    }
    match ssh.wait().await.ok().and_then(|status| status.code()) {
        None | Some(SSH_FAILED) => vec![Message::Lost],
        Some(status) => vec![Message::Status(status.unsigned_abs()), Message::Closed],
    }
}

/// `None` at the pipe's end.
async fn read(pipe: &mut Option<impl AsyncRead + Unpin>) -> Option<Vec<u8>> {
    let mut data = Vec::with_capacity(64 << 10);
    pipe.as_mut()?.read_buf(&mut data).await.ok().filter(|count| *count > 0)?;
    Some(data)
}

impl Outgoing {
    pub async fn send(&self, bytes: &[u8]) -> Result<(), Error> {
        match self {
            Self::Own(channel) => Box::pin(channel.make_writer()).write_all(bytes).await,
            Self::System(pipe) => pipe.lock().await.as_mut().ok_or(Error::Lost)?.write_all(bytes).await,
        }
        .map_err(|_| Error::Lost)
    }

    /// The shell may have ended already, which is no error.
    pub async fn end(&self) {
        match self {
            Self::Own(channel) => {
                let _ = channel.eof().await;
            }
            Self::System(pipe) => *pipe.lock().await = None,
        }
    }

    /// A process of the system's ssh is ended with its `Incoming`.
    pub async fn close(&self) {
        if let Self::Own(channel) = self {
            let _ = channel.close().await;
        }
    }
}
