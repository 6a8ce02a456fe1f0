//! How long a plan should take, and what a maintenance window must have left for each of its stages.

use std::time::Duration;

use super::{FleetState, Plan, Stage, Task};
use crate::{
    action::{Action, Effect, Mark, PlannedStep},
    model::{Deadline, Journal, Timings},
};

const USUAL_SURVEY: Duration = Duration::from_secs(30);
/// For releasing the lock and writing the report.
const LEAVING: Duration = Duration::from_secs(5);

impl FleetState<'_> {
    /// Gives a step the admin's timeout, and the time that it is expected to take.
    pub(super) fn set_times(&self, step: &mut PlannedStep) {
        step.timeout = self.options.timeout(&step.name).unwrap_or(step.timeout);
        let past = self.timings.and_then(|timings| timings.of(&Journal::key(&step.stage, &step.name)));
        step.was_timed = past.is_some();
        step.expected = match step.action {
            // Its rounds of checks come within its own time, which a window may divide.
            Action::Soak { .. } => step.action.spec().usual_time,
            _ => past.unwrap_or_else(|| step.action.spec().usual_time.min(step.timeout)),
        };
    }

    /// How long the survey before a hop is expected to take.
    pub fn survey_time(&self) -> Duration {
        self.timings.and_then(|timings| timings.of(Timings::SURVEY)).unwrap_or(USUAL_SURVEY)
    }
}

impl Task {
    /// The time of its steps' own work. A soak, and a wait for pods to finish, come on top.
    pub fn expected(&self) -> Duration {
        self.steps.iter().map(|step| step.expected).sum()
    }
}

impl Stage {
    pub fn expected(&self) -> Duration {
        let (alone, shared): (Vec<&Task>, Vec<&Task>) = self.tasks.iter().partition(|task| task.exclusive);
        let alone: Duration = alone.into_iter().map(Task::expected).sum();
        let (first, others) = shared.split_at(usize::from(self.concurrency.canary).min(shared.len()));
        let (canaries, others): (Vec<&Task>, Vec<&Task>) = others.iter().partition(|task| task.canary);
        let size = self.concurrency.size.saturating_sub(self.limits.down).max(1);
        let in_waves = |tasks: &[&Task]| -> Duration {
            tasks.chunks(size).filter_map(|wave| wave.iter().map(|task| task.expected()).max()).sum()
        };
        let soak = |step: &PlannedStep| match step.action {
            Action::Soak { time, .. } => time,
            _ => step.expected,
        };
        let check: Duration = self.after_canary.iter().flat_map(|task| &task.steps).map(soak).sum();
        alone + in_waves(first) + in_waves(&canaries) + check + in_waves(&others)
    }

    /// Whether a window may end before it. The other stages are short, and complete the one that they follow.
    fn may_be_put_off(&self) -> bool {
        let is_long = |action: &Action| action.has(Mark::Lengthy) || action.spec().effect >= Effect::Unknown;
        !self.inseparable && (self.backs_up() || self.tasks.iter().any(|task| task.has(is_long)))
    }

    fn backs_up(&self) -> bool {
        self.tasks.iter().any(|task| task.has(|action| action.has(Mark::BacksUp)))
    }
}

impl Plan {
    /// For this hop alone, without the survey before it.
    pub fn expected(&self) -> Duration {
        self.stages.iter().map(Stage::expected).sum()
    }

    /// When the hosts of a stage must have ended, if the window can keep them from starting.
    pub fn deadline_of(&self, index: usize) -> Option<Deadline> {
        let (stage, later) = self.stages.get(index..)?.split_first()?;
        // A host that is half done is finished whatever the time, and so is all that must come before that.
        let leads_to_a_repair = later.iter().flat_map(|stage| &stage.tasks).any(|task| task.resumed);
        let until = self.until.filter(|_| stage.may_be_put_off() && !leads_to_a_repair)?;
        let (following, rest) = later.split_at(later.iter().take_while(|stage| !stage.may_be_put_off()).count());
        let mut reserve = LEAVING + following.iter().map(Stage::expected).sum::<Duration>();
        // A hop's backup is taken once, so it must not be a night older than the hop's first change.
        if stage.backs_up()
            && let Some(first) = rest.first().and_then(|next| next.tasks.first())
        {
            reserve += first.expected() * 3 / 2;
        }
        Some(until.earlier_by(reserve))
    }
}
