//! One shell on a host, which takes scripts on its standard input.

use std::{io, sync::Arc};

use futures::{StreamExt, stream::BoxStream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{
    Error, Output, Script,
    channel::{Incoming, Message, Outgoing},
    transport::Process,
};
use crate::model::text;

/// Whatever comes before this line was printed by the login shell or by sudo.
pub(super) const MARK: &str = "--upkeel-begins--";
const MOST_STDOUT: usize = 64 << 20;
const MOST_STDERR: usize = 64 << 10;

pub struct Finished {
    pub status: u32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

pub struct Session {
    read: Incoming,
    write: Arc<Outgoing>,
    /// Standard output that has arrived and not been passed on.
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    status: Option<u32>,
    closed: bool,
    /// The texts of the scripts that the shell has as functions, so that each is sent and parsed once.
    defined: Vec<&'static str>,
    /// Counts it among its connection's sessions.
    _seat: Arc<()>,
}

fn find(bytes: &[u8], text: &str) -> Option<usize> {
    bytes.windows(text.len()).position(|window| window == text.as_bytes())
}

impl Session {
    pub(super) fn new((read, write): (Incoming, Outgoing), seat: Arc<()>) -> Self {
        let write = write.into();
        Self { read, write, stdout: vec![], stderr: vec![], status: None, closed: false, defined: vec![], _seat: seat }
    }

    /// Takes in what comes next. Only a close is the end.
    async fn receive(&mut self) {
        for message in self.read.next().await {
            match message {
                Message::Stdout(data) => self.stdout.extend(data),
                Message::Stderr(data) => {
                    self.stderr.extend(data);
                    self.stderr.drain(..self.stderr.len().saturating_sub(MOST_STDERR));
                }
                Message::Status(status) => self.status = Some(status),
                Message::Closed => self.closed = true,
                Message::Lost => {
                    self.closed = true;
                    self.status = None;
                }
            }
        }
    }

    /// Sends text while reading, since an unread channel stalls the whole connection. A failure shows to the reader.
    async fn sending<T>(write: Arc<Outgoing>, text: &str, reader: impl Future<Output = T>) -> T {
        let send = async {
            let _ = write.send(text.as_bytes()).await;
            std::future::pending().await
        };
        tokio::select! {
            value = reader => value,
            never = send => never,
        }
    }

    /// Sends text, and reads past the mark. False if `prompt` comes first.
    pub(super) async fn until_mark(&mut self, text: &str, prompt: Option<&str>) -> Result<bool, Error> {
        let write = self.write.clone();
        let mark = format!("{MARK}\n");
        let reader = async {
            while !self.closed && self.stdout.len() < MOST_STDOUT {
                self.receive().await;
                if let Some(at) = find(&self.stdout, &mark) {
                    self.stdout.drain(..at + mark.len());
                    self.stderr.clear();
                    return Ok(true);
                }
                if prompt.is_some_and(|prompt| find(&self.stderr, prompt).is_some()) {
                    self.stderr.clear();
                    return Ok(false);
                }
            }
            let said = String::from_utf8_lossy(if self.stderr.is_empty() { &self.stdout } else { &self.stderr });
            match self.status {
                Some(_) => Err(Error::Root(text::last_lines(&said, 3).join("; "))),
                None => Err(Error::Lost),
            }
        };
        Self::sending(write, text, reader).await
    }

    /// Gives the shell over to a script, which gets the rest of standard input.
    pub(super) async fn start(mut self, script: &Script) -> Result<Box<dyn Process>, Error> {
        self.until_mark(&script.program(&format!("echo {MARK}"))?, None).await?;
        Ok(Box::new(self))
    }

    /// Runs a script with no input in a subshell, passing on what it prints. Returns its status and standard error.
    pub(super) async fn call(&mut self, script: &Script, output: &mut Output<'_>) -> Result<(u32, String), Error> {
        let end = format!("\x01{:016x}", fastrand::u64(..));
        let known = self.defined.iter().position(|text| *text == script.text());
        let function = format!("upkeel{}", known.unwrap_or(self.defined.len()));
        let invocation = script.invocation(&function)?;
        let mut text = String::new();
        if known.is_none() {
            text = script.definition(&function);
            self.defined.push(script.text());
        }
        text += &format!("({invocation}) </dev/null; printf '%s%s\\n' '{end}' $? >&2; printf %s '{end}'\n");
        let write = self.write.clone();
        let reader = async {
            while !self.closed {
                self.receive().await;
                // What may be the start of the end mark is held back.
                let last = self.stdout.iter().rposition(|&byte| byte == 1);
                let held = last.filter(|&at| end.as_bytes().starts_with(&self.stdout[at..]));
                output(self.stdout.drain(..held.unwrap_or(self.stdout.len())).as_slice());
                let stderr = String::from_utf8_lossy(&self.stderr).into_owned();
                if self.stdout == end.as_bytes()
                    && let Some((said, status)) = stderr.strip_suffix('\n').and_then(|text| text.rsplit_once(&end))
                {
                    self.stdout.clear();
                    self.stderr.clear();
                    // A script ended by a signal, as at a shutdown, has as unknown an outcome as a lost one.
                    let status = status.parse().ok().filter(|status| !matches!(status, 129 | 137 | 143));
                    return Ok((status.ok_or(Error::Lost)?, said.to_owned()));
                }
            }
            Err(Error::Lost)
        };
        Self::sending(write, &text, reader).await
    }

    fn into_stream(mut self) -> super::Tunnel {
        let (near, far) = tokio::io::duplex(256 << 10);
        let (mut from_near, mut to_near) = tokio::io::split(far);
        tokio::spawn(async move {
            let write = self.write.clone();
            let outward = async {
                let mut chunk = Vec::with_capacity(32 << 10);
                while from_near.read_buf(&mut chunk).await.is_ok_and(|count| count > 0)
                    && write.send(&chunk).await.is_ok()
                {
                    chunk.clear();
                }
            };
            let inward = async {
                while let Ok(Some(chunk)) = self.next().await
                    && to_near.write_all(&chunk).await.is_ok()
                {}
            };
            tokio::select! {
                () = inward => {}
                () = outward => {}
            }
        });
        Box::new(near)
    }
}

#[async_trait::async_trait]
impl Process for Session {
    async fn next(&mut self) -> Result<Option<Vec<u8>>, Error> {
        while self.stdout.is_empty() && !self.closed {
            self.receive().await;
        }
        if !self.stdout.is_empty() {
            return Ok(Some(std::mem::take(&mut self.stdout)));
        }
        if self.status.is_some() { Ok(None) } else { Err(Error::Lost) }
    }

    async fn into_tunnel(mut self: Box<Self>) -> Result<super::Tunnel, Error> {
        // The client speaks first, so nothing follows this line yet.
        match String::from_utf8_lossy(&self.next().await?.unwrap_or_default()).trim() {
            "open" => Ok(self.into_stream()),
            why => Err(Error::Connect(why.into())),
        }
    }

    async fn send(&self, line: &str) -> Result<(), Error> {
        self.write.send(line.as_bytes()).await
    }

    async fn end_input(&self) {
        self.write.end().await;
    }

    async fn finish(mut self: Box<Self>) -> Result<Finished, Error> {
        let mut stdout = Vec::new();
        while let Some(chunk) = self.next().await? {
            if stdout.len() > MOST_STDOUT {
                return Err(Error::TooMuchOutput(MOST_STDOUT >> 20));
            }
            stdout.extend(chunk);
        }
        Ok(Finished {
            status: self.status.ok_or(Error::Lost)?,
            stdout,
            stderr: String::from_utf8_lossy(&self.stderr).into(),
        })
    }

    async fn feed(
        self: Box<Self>,
        mut input: BoxStream<'_, io::Result<Vec<u8>>>,
        sent: &(dyn Fn(u64) + Sync),
    ) -> Result<Finished, Error> {
        let write = self.write.clone();
        let send = async {
            let mut total = 0;
            while let Some(chunk) = input.next().await {
                let chunk = chunk.map_err(|error| Error::Local(format!("cannot read the file: {error}")))?;
                if write.send(&chunk).await.is_err() {
                    break;
                }
                total += chunk.len() as u64;
                sent(total);
            }
            write.end().await;
            std::future::pending().await
        };
        // A writer hangs for good once the script has ended, so the reader decides.
        tokio::select! {
            finished = self.finish() => finished,
            failed = send => failed,
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if !self.closed
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let write = self.write.clone();
            runtime.spawn(async move { write.close().await });
        }
    }
}
