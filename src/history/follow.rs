//! Follows whoever's run is going on, from the control planes' copies of its log. It writes nothing.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Item,
    chronicle::{Wait, Waits, log_name},
    log::Entry,
    remote::Present,
};
use crate::{
    facts::Lock,
    host::Remote,
    model::{Answer, Event, Verdict, clock},
};

const LOOK_EVERY: Duration = Duration::from_secs(2);
const ANSWERING_TIME: Duration = Duration::from_secs(20);
const REMIND_EVERY: Duration = Duration::from_secs(30);
/// A run writes its last line some time after it has given up the lock.
const LAST_LINE_TIME: Duration = Duration::from_secs(Lock::PATIENCE_SECONDS);

pub enum Sighting<'a> {
    /// The run that is followed from now on.
    Run(&'a Lock),
    Event(Timestamp, &'a Event),
    Waiting {
        host: &'a str,
        step: &'a str,
        activity: &'a str,
        in_step: Duration,
        in_activity: Duration,
    },
}

pub enum Followed {
    /// With the lock of a run that was cut short, if there is one.
    NoRun(Option<Lock>),
    Ended(Verdict),
    /// It has gone, and has not said how it ended.
    Lost(Lock),
}

pub async fn follow(remotes: &[&Remote], see: impl Fn(Sighting)) -> Answer<Followed> {
    let mut follower = match look(remotes).await? {
        (_, Some(present)) if is_alive(&present.lock) => Follower::new(present.lock),
        (_, present) => return Ok(Followed::NoRun(present.map(|present| present.lock))),
    };
    see(Sighting::Run(&follower.lock));
    let mut last_sign = Instant::now();
    loop {
        // A control plane may be away for as long as its reboot takes.
        let Ok((remote, present)) = look(remotes).await else {
            last_sign = Instant::now();
            tokio::time::sleep(LOOK_EVERY).await;
            continue;
        };
        if let Some(verdict) = follower.read_on(remote, &see).await {
            return Ok(Followed::Ended(verdict));
        }
        if let Some(present) = present.filter(|present| is_alive(&present.lock)) {
            last_sign = Instant::now();
            if present.lock.run == follower.lock.run {
                follower.show_waits(&present, &see);
            } else {
                follower = Follower::new(present.lock);
                see(Sighting::Run(&follower.lock));
            }
        } else if last_sign.elapsed() > LAST_LINE_TIME {
            return Ok(Followed::Lost(follower.lock));
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

fn is_alive(lock: &Lock) -> bool {
    lock.silent_seconds.is_some_and(|silent| silent < Lock::PATIENCE_SECONDS)
}

/// The control plane that has heard from the newest run most recently, and what it says.
async fn look<'a>(remotes: &[&'a Remote]) -> Answer<(&'a Remote, Option<Present>)> {
    let answers = join_all(remotes.iter().map(|remote| clock::within(ANSWERING_TIME, remote.present_run()))).await;
    let mut failures = Vec::new();
    let mut seen = Vec::new();
    for (remote, answer) in remotes.iter().zip(answers) {
        match answer {
            Some(Ok(present)) => seen.push((*remote, present)),
            Some(Err(error)) => failures.push(format!("{}: {error}", remote.name())),
            None => failures.push(format!("{}: no answer in {}", remote.name(), clock::show(ANSWERING_TIME))),
        }
    }
    let freshness = |present: &Present| (present.lock.generation, present.lock.silent_seconds.map(std::cmp::Reverse));
    let best = seen.into_iter().max_by_key(|(_, present)| present.as_ref().map(freshness));
    best.ok_or_else(|| format!("no control plane answers ({})", failures.join("; ")))
}

struct Follower {
    lock: Lock,
    log: String,
    /// Every copy of a log is the start of the same text.
    offset: usize,
    /// What was last said of each host, and when.
    shown: BTreeMap<String, (String, String, Instant)>,
}

impl Follower {
    fn new(lock: Lock) -> Self {
        Self { log: log_name(lock.generation, &lock.run), lock, offset: 0, shown: BTreeMap::new() }
    }

    /// Returns how the run ended, once it has.
    async fn read_on(&mut self, remote: &Remote, see: &impl Fn(Sighting)) -> Option<Verdict> {
        let text = clock::within(ANSWERING_TIME, remote.read_log(&self.log, self.offset)).await?.ok()?;
        for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            self.offset += line.len();
            let Some(Entry { time, item: Item::Event(event) }) = Entry::parse(line) else { continue };
            see(Sighting::Event(time, &event));
            if let Event::RunFinished { outcome, .. } = event {
                return Some(outcome);
            }
        }
        None
    }

    fn show_waits(&mut self, present: &Present, see: &impl Fn(Sighting)) {
        let written = present.waits.as_ref().filter(|(log, _)| *log == self.log);
        let Some(waits) = written.and_then(|(_, text)| serde_json::from_str::<Waits>(text).ok()) else { return };
        // No two machines' clocks are compared.
        let time_since = |then: Timestamp| {
            then.duration_until(waits.time).unsigned_abs().saturating_add(Duration::from_secs(present.age))
        };
        for (host, Wait { step, activity, began, since }) in &waits.hosts {
            let is_known = |(own_step, own_activity, when): &(String, String, Instant)| {
                own_step == step && own_activity == activity && when.elapsed() < REMIND_EVERY
            };
            if !self.shown.get(host).is_some_and(is_known) {
                self.shown.insert(host.clone(), (step.clone(), activity.clone(), Instant::now()));
                let (in_step, in_activity) = (time_since(*began), time_since(*since));
                see(Sighting::Waiting { host, step, activity, in_step, in_activity });
            }
        }
    }
}
