//! One shell script, running as root on a host.
//!
//! The login shell sees only `sh` or `sudo -n sh`. The script and its arguments follow on standard
//! input, so they appear in no process list and no sudo log.

use std::sync::Arc;

use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf, client::Msg};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    sync::OwnedSemaphorePermit,
};

use super::Error;

/// Whatever comes before this line was printed by the login shell.
const MARK: &str = "--upkeel-begins--\n";
const MOST_STDOUT: usize = 64 << 20;
const MOST_STDERR: usize = 64 << 10;

#[derive(Clone)]
pub struct Script {
    pub name: &'static str,
    text: &'static str,
    arguments: Vec<String>,
}

impl Script {
    pub fn new(name: &'static str, text: &'static str) -> Self {
        Self { name, text, arguments: vec![] }
    }

    pub fn arg(mut self, argument: impl ToString) -> Self {
        self.arguments.push(argument.to_string());
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl ToString>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    /// The whole as one program. The shell has read all of it before `first` runs.
    pub fn program(&self, first: &str) -> Result<String, Error> {
        let arguments = self.arguments.iter().map(|argument| quote(argument)).collect::<Result<Vec<_>, _>>()?;
        Ok(format!("upkeel() {{\n{}\n}}\n{first}; upkeel {}; exit\n", self.text, arguments.join(" ")))
    }
}

pub fn quote(text: &str) -> Result<String, Error> {
    shlex::try_quote(text).map(Into::into).map_err(|_| Error::Local("a value for a command holds a NUL byte".into()))
}

pub struct Finished {
    pub status: u32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

pub struct Session {
    read: ChannelReadHalf,
    write: Arc<ChannelWriteHalf<Msg>>,
    early: Vec<u8>,
    stderr: Vec<u8>,
    status: Option<u32>,
    closed: bool,
    _permit: OwnedSemaphorePermit,
}

impl Session {
    pub(super) async fn start(
        channel: Channel<Msg>,
        permit: OwnedSemaphorePermit,
        root: bool,
        script: &Script,
    ) -> Result<Self, Error> {
        let program = script.program(&format!("echo {}", MARK.trim_end()))?;
        let (read, write) = channel.split();
        let write = Arc::new(write);
        let mut session = Self {
            read,
            write: write.clone(),
            early: vec![],
            stderr: vec![],
            status: None,
            closed: false,
            _permit: permit,
        };
        write.exec(false, if root { "sh" } else { "sudo -n sh" }).await.map_err(|_| Error::Lost)?;
        let send = async {
            // A failure shows on the reading side, with its cause.
            let _ = write.data(program.as_bytes()).await;
            std::future::pending().await
        };
        tokio::select! {
            begun = session.find_mark() => begun.map(|()| session),
            never = send => never,
        }
    }

    async fn find_mark(&mut self) -> Result<(), Error> {
        let mut seen = Vec::new();
        while seen.len() < MOST_STDOUT
            && let Some(chunk) = self.next().await?
        {
            seen.extend(chunk);
            if let Some(at) = seen.windows(MARK.len()).position(|window| window == MARK.as_bytes()) {
                self.early = seen.split_off(at + MARK.len());
                return Ok(());
            }
        }
        let said = String::from_utf8_lossy(if self.stderr.is_empty() { &seen } else { &self.stderr });
        Err(Error::Root(crate::model::text::last_lines(&said, 3).join("; ")))
    }

    /// The next piece of standard output, or `None` once the script has ended.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>, Error> {
        if !self.early.is_empty() {
            return Ok(Some(std::mem::take(&mut self.early)));
        }
        // The exit status can arrive before the last data, so read until the channel closes.
        while !self.closed {
            match self.read.wait().await {
                Some(ChannelMsg::Data { data }) => return Ok(Some(data.to_vec())),
                Some(ChannelMsg::ExtendedData { data, .. }) => {
                    self.stderr.extend_from_slice(&data);
                    self.stderr.drain(..self.stderr.len().saturating_sub(MOST_STDERR));
                }
                Some(ChannelMsg::ExitStatus { exit_status }) => self.status = Some(exit_status),
                Some(ChannelMsg::Close) => self.closed = true,
                None => (self.closed, self.status) = (true, None),
                Some(_) => {}
            }
        }
        // A script ended by a signal, as at a shutdown, has as unknown an outcome as a lost one.
        self.status.map(|_| None).ok_or(Error::Lost)
    }

    pub async fn send(&self, line: &str) -> Result<(), Error> {
        self.write.data(line.as_bytes()).await.map_err(|_| Error::Lost)
    }

    pub async fn end_input(&self) {
        // The script may have ended already, which is no error.
        let _ = self.write.eof().await;
    }

    /// Reads to the end.
    pub async fn finish(mut self) -> Result<Finished, Error> {
        let mut stdout = Vec::new();
        while let Some(chunk) = self.next().await? {
            if stdout.len() > MOST_STDOUT {
                return Err(Error::Local(format!("the host printed more than {} MiB", MOST_STDOUT >> 20)));
            }
            stdout.extend(chunk);
        }
        Ok(Finished {
            status: self.status.ok_or(Error::Lost)?,
            stdout,
            stderr: String::from_utf8_lossy(&self.stderr).into(),
        })
    }

    /// Streams `input` to the script, reporting the bytes sent so far, and reads to the end.
    pub async fn feed(self, mut input: impl AsyncRead + Unpin, mut sent: impl FnMut(u64)) -> Result<Finished, Error> {
        let write = self.write.clone();
        let send = async {
            let (mut writer, mut buffer, mut total) = (Box::pin(write.make_writer()), vec![0; 256 << 10], 0);
            loop {
                let count = input
                    .read(&mut buffer)
                    .await
                    .map_err(|error| Error::Local(format!("cannot read the file: {error}")))?;
                if count == 0 || writer.write_all(buffer.get(..count).unwrap_or_default()).await.is_err() {
                    let _ = write.eof().await;
                    return std::future::pending().await;
                }
                total += count as u64;
                sent(total);
            }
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
        if let (false, Ok(runtime)) = (self.closed, tokio::runtime::Handle::try_current()) {
            let write = self.write.clone();
            runtime.spawn(async move { write.close().await });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_stay_text() {
        let awkward = ["", "a b", "'\"\\", "$(echo no) `no` *", "line\nbreak", "}; exit 3", "é!"];
        let program = Script::new("test", "printf '%s\\0' \"$@\"").args(awkward).program(":").unwrap();
        let output = std::process::Command::new("sh").arg("-c").arg(program).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), awkward.map(|text| format!("{text}\0")).concat());
    }
}
