//! Runs a job on the host and follows it to its end, through any number of lost connections.

use tokio_util::sync::CancellationToken;

use super::{HostStep, lines::Lines, wait};
use crate::{
    engine::Done,
    host::{Job, JobEnd, Payload},
    model::{
        Failure,
        clock::{self, Patience},
    },
};

/// What a job is to its step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// If it succeeds, the step is done, and the host records that by itself.
    Whole,
    Part,
    /// A part of a step that no clean-up may follow, so its record goes as soon as it has succeeded.
    Aside,
    /// It undoes the step, so it runs even though the step has been cancelled.
    Undo,
}

pub fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..) >> 16)
}

pub async fn run(here: HostStep<'_>, payload: &Payload, extent: Extent) -> Result<Done, Failure> {
    let id = new_id();
    let done = run_as(here, &id, payload, extent, Lines::new(here.context)).await?;
    if extent == Extent::Aside {
        wait::retry(here.context, || here.host.forget_job(&id)).await?;
    }
    Ok(done)
}

/// Puts back a program whose Node has not returned, and adds to `failure` what state that leaves.
///
/// An admin in a hurry is no reason to undo one that may be seconds from Ready, so it is then left `as_it_is`.
pub async fn undo(here: HostStep<'_>, failure: Failure, restore: &Payload, as_it_is: &str) -> Failure {
    if matches!(failure, Failure::Stopped(_)) && !here.context.timed_out() {
        return failure.and(as_it_is);
    }
    match run(here, restore, Extent::Undo).await {
        Ok(Done::Ok(state) | Done::Skipped(state)) => failure.and(state),
        Err(undoing) => failure.and(format!("putting the previous one back failed: {}", undoing.text())),
    }
}

pub async fn run_as(
    here: HostStep<'_>,
    id: &str,
    payload: &Payload,
    extent: Extent,
    mut lines: Lines<'_>,
) -> Result<Done, Failure> {
    let end = to_its_end(here, id, payload, extent, &mut lines).await?;
    judge(end, lines)
}

pub async fn to_its_end(
    here: HostStep<'_>,
    id: &str,
    payload: &Payload,
    extent: Extent,
    lines: &mut Lines<'_>,
) -> Result<JobEnd, Failure> {
    let context = here.context;
    let step = &context.step;
    let job = Job {
        id,
        step: &step.name,
        timeout: if extent == Extent::Undo {
            step.timeout.max(step.action.spec().timeout)
        } else {
            context.remaining()
        },
        grace: step.grace,
        key: step.journal.as_deref().filter(|_| extent == Extent::Whole),
        payload,
    };
    let begun = CancellationToken::new();
    let mut following = Box::pin(follow(here, id, Some((&job, &begun)), lines));
    let report_delay = async {
        wait::slowly(context, "waiting for the host to start its job", begun.cancelled()).await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = context.cancelled(), if extent != Extent::Undo => {}
        end = &mut following => return end,
        never = report_delay => return never,
    }
    if begun.is_cancelled() {
        return or_cancel(here, id, following).await;
    }
    // It may have started all the same, so cancel it by name.
    drop(following);
    here.host.cancel_job(here.claim, id, context.timed_out()).await?;
    follow(here, id, None, lines).await
}

/// Puts together the supervisor's account of a job and the job's own.
pub fn judge(end: JobEnd, lines: Lines) -> Result<Done, Failure> {
    let Lines { cause, leaves, .. } = lines;
    let failure = match end {
        JobEnd::Exited { status: 0, note } => {
            let notes: Vec<String> = std::iter::once(note).chain(leaves).filter(|note| !note.is_empty()).collect();
            return Ok(Done::Ok(notes.join("; ")));
        }
        JobEnd::Exited { status, note } => Failure::Failed(match cause {
            Some(cause) if note.is_empty() => cause,
            Some(cause) => format!("{cause}; {note}"),
            None if note.is_empty() => describe_status(status),
            None => note,
        }),
        JobEnd::TimedOut(note) => Failure::TimedOut(note),
        JobEnd::Cancelled(note) => Failure::Stopped(note),
        JobEnd::Lost { rebooted: true } => Failure::Failed("the host rebooted while it ran".into()),
        JobEnd::Lost { rebooted: false } => {
            Failure::Failed("its job was stopped on the host, and left no result".into())
        }
    };
    Err(leaves.into_iter().fold(failure, Failure::and))
}

fn describe_status(status: u32) -> String {
    match status {
        129..=159 => {
            format!("it exited with status {status}, as after signal {}, which upkeel did not send", status - 128)
        }
        _ => format!("it exited with status {status}"),
    }
}

pub async fn follow_or_cancel(here: HostStep<'_>, id: &str, lines: &mut Lines<'_>) -> Result<JobEnd, Failure> {
    or_cancel(here, id, follow(here, id, None, lines)).await
}

/// Goes on following the job, and tells its host once the step is cancelled.
async fn or_cancel(
    here: HostStep<'_>,
    id: &str,
    following: impl Future<Output = Result<JobEnd, Failure>>,
) -> Result<JobEnd, Failure> {
    let cancel = async {
        here.context.cancelled().await;
        here.host.cancel_job(here.claim, id, here.context.timed_out()).await?;
        std::future::pending().await
    };
    tokio::select! {
        end = following => end,
        refused = cancel => refused,
    }
}

/// `start` has a job that is yet to be started, and a token to cancel once its host has done that.
async fn follow(
    here: HostStep<'_>,
    id: &str,
    start: Option<(&Job<'_>, &CancellationToken)>,
    lines: &mut Lines<'_>,
) -> Result<JobEnd, Failure> {
    let context = here.context;
    let mut offset = 0;
    let mut pauses = clock::pauses(Patience::Endless);
    // What the job was doing when the connection was lost.
    let mut before_outage: Option<String> = None;
    loop {
        let mut attached = None;
        let unstarted = start.filter(|(_, begun)| !begun.is_cancelled());
        let pass_on = |bytes: &[u8]| {
            if let Some((_, begun)) = unstarted {
                begun.cancel();
            }
            attached.get_or_insert_with(|| context.attach());
            if let Some(activity) = before_outage.take() {
                context.activity(activity);
            }
            lines.feed(bytes);
        };
        let followed = match unstarted {
            Some((job, _)) => here.host.start_job(here.claim, job, &mut offset, pass_on).await,
            None => here.host.follow_job(id, &mut offset, pass_on).await,
        };
        if attached.take().is_some() {
            pauses = clock::pauses(Patience::Endless);
        }
        match followed {
            Ok(Some(end)) => {
                lines.flush();
                return Ok(end);
            }
            Ok(None) => {}
            Err(error) if error.is_passing() => {
                before_outage.get_or_insert_with(|| context.current_activity());
                let has_begun = start.is_none_or(|(_, begun)| begun.is_cancelled());
                context.activity(if has_begun { "reconnecting; the job goes on without us" } else { "reconnecting" });
            }
            Err(error) => return Err(error.into()),
        }
        clock::awake_for(pauses.next().unwrap_or_default()).await;
    }
}
