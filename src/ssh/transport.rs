//! How scripts and connections get to a host. SSH does it for real; tests have a fake.

use std::io;

use async_trait::async_trait;
use futures::stream::BoxStream;

use super::{Error, Finished, Script, Tunnel};

/// Is given each piece of a script's standard output as it arrives.
pub type Output<'a> = dyn FnMut(&[u8]) + Send + 'a;

/// The way to one host. After `Error::Lost`, whatever was running may or may not have finished.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Runs a script as root with no input. Returns its status and standard error.
    ///
    /// The script must be safe to repeat, since a connection that turns out to be dead is replaced.
    async fn call(&self, script: &Script, output: &mut Output<'_>) -> Result<(u32, String), Error>;

    /// Starts a script as root, to be given its input.
    async fn start(&self, script: &Script) -> Result<Box<dyn Process>, Error>;

    /// Opens a TCP connection from the host.
    async fn tunnel(&self, address: &str, port: u16) -> Result<Tunnel, Error>;

    /// The address that was last connected to. Empty before the first connection.
    async fn address(&self) -> String;
}

/// A script that has been started. Dropping it closes the script's input and output.
#[async_trait]
pub trait Process: Send + Sync {
    async fn send(&self, line: &str) -> Result<(), Error>;

    async fn end_input(&self);

    /// The next piece of standard output, or `None` once the script has ended.
    async fn next(&mut self) -> Result<Option<Vec<u8>>, Error>;

    /// Reads to the end.
    async fn finish(self: Box<Self>) -> Result<Finished, Error>;

    /// Its input and output as one stream, once it has printed `open`. Any other line is why not.
    async fn into_tunnel(self: Box<Self>) -> Result<Tunnel, Error>;

    /// Streams `input` to the script, reporting the bytes sent so far, and reads to the end.
    async fn feed(
        self: Box<Self>,
        input: BoxStream<'_, io::Result<Vec<u8>>>,
        sent: &(dyn Fn(u64) + Sync),
    ) -> Result<Finished, Error>;
}
