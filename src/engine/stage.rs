//! A stage under way: starts its hosts as the schedule and the window allow, and tallies how they end.

use std::{cell::Cell, collections::VecDeque, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::{
    Cordon, Engine, HalfDone, Tally,
    schedule::{Exit, Schedule},
    task::{Link, Stopped, Why},
    turn::Request,
};
use crate::{
    action::Effect,
    model::{Deadline, Event},
    plan::{Stage, Task},
};

/// This many drains that time out in a row show something wrong with more than their own Nodes.
const MOST_SET_ASIDE: usize = 3;
/// A host is started only if the window has this many times its expected time left.
const MARGIN: f64 = 1.25;

/// What the hosts that have ended show.
#[derive(Default)]
struct Record {
    finished: usize,
    spent: Duration,
    /// The most that one of them took, as a multiple of its estimate.
    slowest: Option<f64>,
    blocked_in_a_row: usize,
    any_set_aside: bool,
}

impl Record {
    fn pace(&self) -> f64 {
        self.slowest.unwrap_or(1.0) * MARGIN
    }

    fn note_success(&mut self, task: &Task, worked: Duration) {
        self.blocked_in_a_row = 0;
        if !task.resumed {
            let pace = worked.as_secs_f64() / task.expected().as_secs_f64().max(1.0);
            self.slowest = Some(self.slowest.map_or(pace, |slowest| slowest.max(pace)));
        }
    }
}

impl Engine<'_> {
    /// `deadline` is when the stage's hosts must have ended.
    pub(super) async fn stage(&self, stage: &Stage, deadline: Option<Deadline>, tally: &mut Tally) {
        (self.events)(Event::StageStarted { stage: stage.name.clone(), hosts: stage.tasks.len() });
        self.halt.run_until_cancelled(self.step.open(stage)).await;
        let schedule = Mutex::new(Schedule::new(stage));
        let schedule = || schedule.lock();
        let drained = |index| schedule().drained(index);
        let (requests, mut requested) = mpsc::unbounded_channel();
        let mut returning = VecDeque::<(usize, oneshot::Sender<()>)>::new();
        let is_proven = Cell::new(false);
        let mut running = FuturesUnordered::new();
        let mut record = Record::default();
        let mut has_news = false;
        loop {
            let lost = self.step.lost();
            schedule().lost = lost.len();
            returning.retain(|(_, waiter)| !waiter.is_closed());
            while let Some((_, waiter)) = returning.pop_front_if(|(index, _)| schedule().come_back(*index)) {
                let _ = waiter.send(());
            }
            // A host that has waited goes before one that has not begun.
            while !self.halted()
                && !tally.out_of_time
                && let Some((index, task)) = { schedule().next(returning.is_empty()) }
            {
                if lost.contains(&task.host) {
                    schedule().finish(index, Exit::Lost);
                    continue;
                }
                let pace = record.pace();
                if !task.resumed && deadline.is_some_and(|end| end.left() < task.expected().mul_f64(pace)) {
                    tally.out_of_time = true;
                    tally.never_started([task]);
                    schedule().finish(index, Exit::InService);
                    break;
                }
                let place = index.map(|index| (index, requests.clone()));
                let link = Link { stage, place, deadline, pace, drained: &drained, is_proven: &is_proven };
                let started = tokio::time::Instant::now();
                running.push(async move { (index, task, self.task(task, link).await, started.elapsed()) });
            }
            if std::mem::take(&mut has_news) {
                let Record { finished, spent, .. } = record;
                let seconds_left = estimate(spent / finished as u32, schedule().count_unstarted(), running.len());
                let hosts = stage.tasks.len();
                (self.events)(Event::StageProgress { stage: stage.name.clone(), finished, hosts, seconds_left });
            }
            let ended = tokio::select! {
                biased;
                Some(request) = requested.recv() => {
                    match request {
                        Request::StepAside(index) => schedule().step_aside(index),
                        Request::ComeBack(index, waiter) => returning.push_back((index, waiter)),
                    }
                    continue;
                }
                ended = running.next() => ended,
            };
            let Some((index, task, result, took)) = ended else { break };
            if index.is_some() {
                record.finished += 1;
                record.spent += took;
                has_news = true;
            }
            match result {
                Ok(worked) => {
                    schedule().finish(index, Exit::Succeeded);
                    if index.is_some() {
                        record.note_success(task, worked);
                    }
                    let has_changed = task.has(|action| action.spec().effect > Effect::Harmless);
                    if has_changed && !task.exclusive && !is_proven.replace(true) {
                        self.step.note_canary(&task.host);
                    }
                }
                Err(Stopped { why: Why::Lost, .. }) => schedule().finish(index, Exit::Lost),
                Err(stopped) => {
                    let exit = if stopped.cordon == Cordon::Absent { Exit::InService } else { Exit::OutOfService };
                    schedule().finish(index, exit);
                    let others_wait = schedule().count_unstarted() > 0;
                    if matches!(stopped.why, Why::Blocked(_) | Why::Held(_)) {
                        self.set_aside(stage, task, &stopped, others_wait, &mut record);
                    }
                    tally.note_stop(task, stopped);
                }
            }
        }
        tally.never_started(schedule().unstarted());
        if record.any_set_aside {
            self.halt.cancel();
        }
    }

    fn set_aside(&self, stage: &Stage, task: &Task, stopped: &Stopped, others_wait: bool, record: &mut Record) {
        record.any_set_aside = true;
        record.blocked_in_a_row += usize::from(matches!(stopped.why, Why::Blocked(_)));
        // No other host can stand in for a canary that the admin chose.
        if record.blocked_in_a_row == MOST_SET_ASIDE || (task.canary && stage.canaries.are_named) {
            self.halt.cancel();
        } else if others_wait && !self.halted() {
            let others = match stopped.cordon {
                Cordon::Absent => "the other hosts go on",
                Cordon::Present | Cordon::Unknown => "still counts as out of service",
            };
            (self.events)(Event::notice(format!("{} is set aside, and {others}", task.host)));
        }
    }
}

impl Tally {
    fn note_stop(&mut self, task: &Task, Stopped { at, mut changed, cordon, why }: Stopped) {
        self.left_undone(task);
        match why {
            Why::Halted | Why::Lost => {}
            Why::OutOfTime => {
                self.out_of_time = true;
                changed &= cordon != Cordon::at_start_of(task);
            }
            Why::Failed(failure) | Why::Blocked(failure) | Why::Held(failure) => self.failures.push(failure),
        }
        if changed || task.resumed {
            self.half_done.push(HalfDone { host: task.host.clone(), step: at.name.clone(), cordon });
        }
    }
}

/// The seconds that a stage has left. The hosts in flight are half done, on average.
fn estimate(each: Duration, unstarted: usize, running: usize) -> u64 {
    if running == 0 {
        return 0;
    }
    let left = unstarted as f64 + running as f64 / 2.0;
    (each.as_secs_f64() * left / running as f64).ceil() as u64
}
