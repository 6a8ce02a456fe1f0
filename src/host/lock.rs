//! The lock: a run ID and a generation on the disks of a majority of the control planes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, SystemTime},
};

use futures::future::join_all;
use tokio::{sync::watch, task::JoinSet};

use super::{Error, Remote, script, stdout};
use crate::{
    facts::Lock,
    model::{Fence, TakenOver, clock},
    ssh::Process,
};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// How long an answer vouches for the lock: less than anybody waits before taking it over.
const GOOD_FOR: Duration = Duration::from_secs(7);
/// After this long out of touch, the cluster may no longer be as it was last seen.
const ABSENCE: Duration = Duration::from_secs(30);

/// Who is acting on the hosts, and for which work.
#[derive(Clone, Debug)]
pub struct Claim {
    pub run: String,
    /// 0 for a command that takes no lock.
    pub generation: u64,
    pub holder: String,
    pub started: String,
    pub work: String,
}

#[derive(Default)]
struct State {
    /// When each control plane was last asked and said yes. The wall clock runs on while a laptop sleeps.
    held: Vec<Option<SystemTime>>,
    lost: Option<String>,
}

pub struct Lease {
    claim: Claim,
    remotes: Vec<Remote>,
    state: Arc<watch::Sender<State>>,
    absences: Arc<AtomicU64>,
    keepers: parking_lot::Mutex<JoinSet<()>>,
}

enum Answer {
    Held,
    /// Another run has this generation or a later one.
    Refused {
        generation: u64,
        holder: String,
    },
    /// Another run has the lock, and its heartbeat is fresh.
    Busy {
        holder: String,
    },
}

impl State {
    /// Since when a majority has not been heard from.
    fn age(&self) -> Duration {
        let mut ages: Vec<Duration> =
            self.held.iter().map(|at| at.and_then(|at| at.elapsed().ok()).unwrap_or(Duration::MAX)).collect();
        ages.sort();
        ages.get(ages.len() / 2).copied().unwrap_or(Duration::MAX)
    }
}

impl Lease {
    /// Takes the lock, unless its holder is alive or another run has moved the generation since the survey.
    pub async fn take(remotes: Vec<Remote>, claim: Claim) -> Result<Self, String> {
        let asked = SystemTime::now();
        let claims = remotes.iter().map(|remote| clock::within(Duration::from_secs(20), open(remote, &claim, "take")));
        let mut sessions = Vec::new();
        let mut refusal = None;
        for result in join_all(claims).await {
            sessions.push(match result {
                Some(Ok((session, Answer::Held))) => Some(session),
                Some(Ok((_, Answer::Refused { holder, .. }))) => {
                    refusal = Some(format!("the lock has just been taken by {holder}"));
                    None
                }
                Some(Ok((_, Answer::Busy { holder }))) => {
                    refusal = Some(format!("the cluster is locked by {holder}"));
                    None
                }
                Some(Err(error)) => {
                    refusal.get_or_insert(format!("the lock needs a majority of the control planes: {error}"));
                    None
                }
                None => None,
            });
        }
        let held: Vec<_> = sessions.iter().map(|session| session.as_ref().map(|_| asked)).collect();
        let majority = held.iter().flatten().count() > remotes.len() / 2;
        let state = Arc::new(watch::Sender::new(State { held, lost: None }));
        let lease = Self { claim, remotes, state, absences: Arc::default(), keepers: Default::default() };
        if !majority {
            drop(sessions);
            lease.release().await;
            return Err(refusal.unwrap_or_else(|| "the lock needs a majority of the control planes to answer".into()));
        }
        for (index, (remote, session)) in lease.remotes.iter().zip(sessions).enumerate() {
            let (claim, state, absences) = (lease.claim.clone(), lease.state.clone(), lease.absences.clone());
            lease.keepers.lock().spawn(keep(remote.clone(), claim, session, index, state, absences));
        }
        Ok(lease)
    }

    /// Counts the times that this laptop has slept or been cut off.
    pub fn absences(&self) -> u64 {
        self.absences.load(Ordering::Relaxed)
    }

    /// Returns only if another run takes over.
    pub async fn lost(&self) -> TakenOver {
        let mut state = self.state.subscribe();
        let lost = state.wait_for(|state| state.lost.is_some()).await.ok().and_then(|state| state.lost.clone());
        TakenOver(lost.unwrap_or_default())
    }

    /// A copy that cannot be removed now shows as dead, and the next run takes it over.
    pub async fn release(&self) {
        let mut keepers = std::mem::take(&mut *self.keepers.lock());
        keepers.shutdown().await;
        let script = script!("lock").args(["release", &self.claim.run]);
        join_all(self.remotes.iter().map(|remote| clock::within(Duration::from_secs(10), remote.call(&script)))).await;
    }
}

#[async_trait::async_trait]
impl Fence for Lease {
    async fn check(&self) -> Result<(), TakenOver> {
        let mut state = self.state.subscribe();
        let settled = state.wait_for(|state| state.lost.is_some() || state.age() < GOOD_FOR).await;
        settled.map_or(Some(String::new()), |state| state.lost.clone()).map_or(Ok(()), |holder| Err(TakenOver(holder)))
    }
}

async fn open(remote: &Remote, claim: &Claim, mode: &str) -> Result<(Box<dyn Process>, Answer), Error> {
    let script = script!("lock").args([mode, &claim.run]).arg(claim.generation).args([&claim.holder, &claim.started]);
    let script = script.args([Lock::OWN_PATIENCE_SECONDS, Lock::PATIENCE_SECONDS]);
    let mut session = remote.transport.start(&script).await?;
    match beat(&mut session).await? {
        Some(answer) => Ok((session, answer)),
        None => {
            Err(stdout(&script, session.finish().await?).err().unwrap_or(Error::Host("the lock gave no answer".into())))
        }
    }
}

async fn beat(session: &mut Box<dyn Process>) -> Result<Option<Answer>, Error> {
    // A script that has refused has ended already; its answer is still there to read.
    let _ = session.send("\n").await;
    let mut line = Vec::new();
    while !line.ends_with(b"\n") {
        let Some(chunk) = session.next().await? else { return Ok(None) };
        line.extend(chunk);
    }
    Ok(match String::from_utf8_lossy(&line).trim().splitn(3, ' ').collect::<Vec<_>>()[..] {
        ["held"] => Some(Answer::Held),
        ["busy", _, holder] => Some(Answer::Busy { holder: holder.into() }),
        ["refused", generation, holder] => {
            Some(Answer::Refused { generation: generation.parse().unwrap_or(0), holder: holder.into() })
        }
        _ => None,
    })
}

/// Keeps one control plane's copy alive, through any number of reconnections.
async fn keep(
    remote: Remote,
    claim: Claim,
    mut session: Option<Box<dyn Process>>,
    index: usize,
    state: Arc<watch::Sender<State>>,
    absences: Arc<AtomicU64>,
) {
    loop {
        let asked = SystemTime::now();
        let answer = match &mut session {
            Some(session) => beat(session).await.ok().flatten(),
            None => open(&remote, &claim, "keep").await.ok().map(|(opened, answer)| {
                session = Some(opened);
                answer
            }),
        };
        match answer {
            Some(Answer::Held) => state.send_modify(|state| {
                if state.age() > ABSENCE {
                    absences.fetch_add(1, Ordering::Relaxed);
                }
                state.held[index] = Some(asked);
            }),
            Some(Answer::Refused { generation, holder }) if generation > claim.generation => {
                return state.send_modify(|state| state.lost = Some(holder));
            }
            _ => session = None,
        }
        tokio::time::sleep(HEARTBEAT.saturating_sub(asked.elapsed().unwrap_or_default())).await;
    }
}
