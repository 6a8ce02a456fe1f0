//! A host that runs nothing: it answers each script by its name, and records the call.

use std::{collections::BTreeMap, io, sync::Arc};

use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;

use super::BOOT;
use crate::{
    host::Remote,
    model::{Host, Role},
    ssh::{self, Error, Finished, Process, Script, Tunnel},
};

/// What a script does.
#[derive(Clone, Debug)]
pub enum Reply {
    /// It prints this, and succeeds.
    Prints(String),
    /// It ends with this status, standard output and standard error.
    Ends { status: u32, stdout: String, stderr: String },
    /// It prints this for each line of input, as the lock does, and succeeds when its input ends.
    ForEachLine(String),
    /// The connection drops.
    Lost,
}

impl Reply {
    /// Status 1, with this on standard error.
    pub fn fails(stderr: &str) -> Self {
        Self::Ends { status: 1, stdout: String::new(), stderr: stderr.into() }
    }
}

type Answerer = Arc<dyn Fn(&[String]) -> Reply + Send + Sync>;
type Network = Arc<dyn Fn(&str) -> Option<Tunnel> + Send + Sync>;

#[derive(Default)]
struct State {
    answerers: BTreeMap<&'static str, Answerer>,
    calls: Vec<(&'static str, Vec<String>)>,
    network: Option<Network>,
}

/// A script's name is its file's, without `.sh`. One that has been given no answer fails, and says so.
#[derive(Clone, Default)]
pub struct Transport(Arc<Mutex<State>>);

impl Transport {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn remote(&self, name: &str, role: Role) -> Remote {
        Remote::new(Host { name: name.into(), role, address: None, port: None, user: None }, Arc::new(self.clone()))
    }

    /// Answers a script from its arguments. This replaces any earlier answer.
    pub fn on(&self, script: &'static str, answer: impl Fn(&[String]) -> Reply + Send + Sync + 'static) -> &Self {
        self.0.lock().answerers.insert(script, Arc::new(answer));
        self
    }

    /// The script always prints this, and succeeds.
    pub fn prints(&self, script: &'static str, stdout: &str) -> &Self {
        let reply = Reply::Prints(stdout.into());
        self.on(script, move |_| reply.clone())
    }

    /// Its kubelet is active, and older than the heartbeats that the fake API has of its Node.
    pub fn runs_a_kubelet(&self) -> &Self {
        self.prints("kubelet-state", &format!("started=1\nboot={BOOT}\nNRestarts=0\nActiveState=active\n"))
    }

    /// Decides what a tunnel to each address leads to. Without this, nothing is listening.
    pub fn reaches(&self, network: impl Fn(&str) -> Option<Tunnel> + Send + Sync + 'static) -> &Self {
        self.0.lock().network = Some(Arc::new(network));
        self
    }

    /// The arguments of each call of this script so far.
    pub fn calls(&self, script: &str) -> Vec<Vec<String>> {
        self.0.lock().calls.iter().filter(|(name, _)| *name == script).map(|(_, arguments)| arguments.clone()).collect()
    }

    /// The names of the scripts that have been run, in order.
    pub fn scripts(&self) -> Vec<&'static str> {
        self.0.lock().calls.iter().map(|(name, _)| *name).collect()
    }

    fn run(&self, script: &Script) -> Running {
        self.0.lock().calls.push((script.name, script.arguments().to_vec()));
        let answerer = self.0.lock().answerers.get(script.name).cloned();
        let reply = match answerer {
            Some(answer) => answer(script.arguments()),
            None => Reply::fails(&format!("the fake host has no answer for {}.sh", script.name)),
        };
        let unread = match &reply {
            Reply::Prints(stdout) | Reply::Ends { stdout, .. } => stdout.clone(),
            Reply::ForEachLine(_) | Reply::Lost => String::new(),
        };
        Running { reply, unread: Mutex::new(unread) }
    }
}

#[async_trait]
impl ssh::Transport for Transport {
    async fn call(&self, script: &Script, output: &mut ssh::Output<'_>) -> Result<(u32, String), Error> {
        let finished = Box::new(self.run(script)).finish().await?;
        output(&finished.stdout);
        Ok((finished.status, finished.stderr))
    }

    async fn start(&self, script: &Script) -> Result<Box<dyn Process>, Error> {
        Ok(Box::new(self.run(script)))
    }

    async fn tunnel(&self, address: &str, port: u16) -> Result<Tunnel, Error> {
        let network = self.0.lock().network.clone();
        let tunnel = network.and_then(|network| network(address));
        tunnel.ok_or_else(|| Error::Connect(format!("{address} port {port}: nothing is listening")))
    }

    async fn address(&self) -> String {
        "127.0.0.1".into()
    }
}

struct Running {
    reply: Reply,
    unread: Mutex<String>,
}

#[async_trait]
impl Process for Running {
    async fn into_tunnel(self: Box<Self>) -> Result<Tunnel, Error> {
        Err(Error::Connect("a fake script is no tunnel".into()))
    }

    async fn send(&self, _line: &str) -> Result<(), Error> {
        if let Reply::ForEachLine(answer) = &self.reply {
            self.unread.lock().push_str(answer);
        }
        Ok(())
    }

    /// Nothing waits for input: a script with no more to print has ended.
    async fn end_input(&self) {}

    async fn next(&mut self) -> Result<Option<Vec<u8>>, Error> {
        if let Reply::Lost = self.reply {
            return Err(Error::Lost);
        }
        let unread = std::mem::take(self.unread.get_mut());
        Ok((!unread.is_empty()).then(|| unread.into_bytes()))
    }

    async fn finish(mut self: Box<Self>) -> Result<Finished, Error> {
        let stdout = self.next().await?.unwrap_or_default();
        match self.reply {
            Reply::Ends { status, stderr, .. } => Ok(Finished { status, stdout, stderr }),
            _ => Ok(Finished { status: 0, stdout, stderr: String::new() }),
        }
    }

    async fn feed(
        self: Box<Self>,
        mut input: BoxStream<'_, io::Result<Vec<u8>>>,
        sent: &(dyn Fn(u64) + Sync),
    ) -> Result<Finished, Error> {
        let mut total = 0;
        while let Some(chunk) = input.next().await {
            total += chunk.map_err(|error| Error::Local(format!("cannot read the file: {error}")))?.len() as u64;
            sent(total);
        }
        self.finish().await
    }
}
