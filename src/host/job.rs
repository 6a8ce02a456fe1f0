//! Starts, follows and cancels jobs. The supervisor in `sh/supervise.sh` does the rest.

use std::{sync::LazyLock, time::Duration};

use super::{Claim, Error, Remote, prelude, script, stdout, value};
use crate::ssh::{self, Finished, Script};

const SUPERVISOR: &str = concat!(
    prelude!(),
    include_str!("sh/job-control.sh"),
    include_str!("sh/job-log.sh"),
    include_str!("sh/supervise.sh")
);

/// The supervisor is part of the script's text, which a shell is sent only once.
fn job_script() -> Script {
    static TEXT: LazyLock<String> = LazyLock::new(|| {
        format!("SUPERVISOR_TEXT={}\n{}", ssh::quote(SUPERVISOR).unwrap_or_default(), script!("job").text())
    });
    Script::new("job", &TEXT)
}

/// What a job runs.
#[derive(Clone, Default)]
pub struct Payload {
    pub program: String,
    /// A program that stops it in the supervisor's place. `sh/supervise.sh` says how that is called.
    pub guard: &'static str,
    /// More `KEY=VALUE` lines for the job's record, which the guard reads.
    pub meta: Vec<(&'static str, String)>,
}

impl Payload {
    pub fn of(script: &Script) -> Result<Self, Error> {
        Ok(Self { program: script.program("IN_JOB=yes")?, ..Self::default() })
    }

    /// Repeats a user's shell command until it succeeds.
    pub fn until(command: &str, environment: &[(&str, String)]) -> Result<Self, Error> {
        Self::command(&Script::new("until", include_str!("sh/until.sh")).arg(command).program(":")?, environment)
    }

    /// A user's shell command. Values reach it only through the environment.
    pub fn command(command: &str, environment: &[(&str, String)]) -> Result<Self, Error> {
        let export = |(name, value): &(&str, String)| Ok(format!("export {name}={}; ", ssh::quote(value)?));
        let exports = environment.iter().map(export).collect::<Result<String, ssh::Error>>()?;
        Ok(Self { program: format!("{exports}{command}\n"), ..Self::default() })
    }
}

pub struct Job<'a> {
    pub id: &'a str,
    pub step: &'a str,
    pub timeout: Duration,
    pub grace: Duration,
    /// The journal key that the supervisor marks as done if the job succeeds.
    pub key: Option<&'a str>,
    pub payload: &'a Payload,
}

/// How a job ended. The texts are the supervisor's account of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobEnd {
    Exited { status: u32, note: String },
    TimedOut(String),
    Cancelled(String),
    Lost { rebooted: bool },
}

impl Remote {
    /// Starts a job, and goes on as `follow_job` does from the log's start, all in one round trip.
    ///
    /// Safe to repeat until `output` has been called: a job with this ID is never started twice.
    pub async fn start_job(
        &self,
        claim: &Claim,
        job: &Job<'_>,
        offset: &mut u64,
        output: impl FnMut(&[u8]) + Send,
    ) -> Result<Option<JobEnd>, Error> {
        let mut meta = vec![
            ("step", job.step.to_owned()),
            ("run", claim.run.clone()),
            ("timeout", job.timeout.as_secs_f64().ceil().max(1.0).to_string()),
            ("grace", job.grace.as_secs().to_string()),
            ("work", claim.work.clone()),
            ("key", job.key.unwrap_or_default().to_owned()),
        ];
        meta.extend(job.payload.meta.iter().cloned());
        let meta: Vec<String> = meta.iter().map(|(key, value)| format!("{key}={}", value.replace('\n', " "))).collect();
        let script = job_script().args(["start", job.id]).arg(claim.generation).arg(meta.join("\n"));
        self.follow(&script.args([job.payload.guard, &job.payload.program]), offset, output).await
    }

    pub async fn cancel_job(&self, claim: &Claim, id: &str, timed_out: bool) -> Result<(), Error> {
        let reason = if timed_out { "timed_out" } else { "cancelled" };
        self.call(&job_script().args(["cancel", id]).arg(claim.generation).arg(reason)).await.map(drop)
    }

    pub async fn forget_job(&self, id: &str) -> Result<(), Error> {
        self.once(&job_script().args(["forget", id])).await.map(drop)
    }

    /// Passes on the log from `offset`, which it moves along, for as long as the connection lasts.
    /// `output` is first called with nothing, once attached. `None` means that there is more to follow.
    pub async fn follow_job(
        &self,
        id: &str,
        offset: &mut u64,
        output: impl FnMut(&[u8]) + Send,
    ) -> Result<Option<JobEnd>, Error> {
        match self.follow(&job_script().args(["follow", id]).arg(*offset), offset, output).await {
            // A host that can run nothing just now still has the job.
            Err(Error::Host(_)) => Ok(None),
            result => result,
        }
    }

    async fn follow(
        &self,
        script: &Script,
        offset: &mut u64,
        mut output: impl FnMut(&[u8]) + Send,
    ) -> Result<Option<JobEnd>, Error> {
        let mut attached = false;
        let mut pass_on = |bytes: &[u8]| {
            let skip = usize::from(!bytes.is_empty() && !std::mem::replace(&mut attached, true));
            if let Some(log) = bytes.get(skip..).filter(|_| attached) {
                *offset += log.len() as u64;
                output(log);
            }
        };
        let (status, state) = self.transport.call(script, &mut pass_on).await?;
        if !attached {
            return stdout(script, Finished { status, stdout: vec![], stderr: state }).map(|_| None);
        }
        let unread = value(&state, "size").parse::<u64>().is_ok_and(|size| size > *offset);
        let note = value(&state, "note").to_owned();
        Ok(match (value(&state, "phase"), value(&state, "outcome")) {
            _ if unread => None,
            ("running" | "", _) => None,
            ("finished", "exited") => {
                Some(JobEnd::Exited { status: value(&state, "status").parse().unwrap_or(1), note })
            }
            ("finished", "timed_out") => Some(JobEnd::TimedOut(note)),
            ("finished", _) => Some(JobEnd::Cancelled(note)),
            _ => Some(JobEnd::Lost { rebooted: value(&state, "rebooted") == "yes" }),
        })
    }
}
