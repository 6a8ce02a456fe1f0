//! The stage's progress and a line for each of the longest-running hosts, redrawn in place.

use std::{collections::HashMap, time::Duration};

use indexmap::IndexMap;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{clean, lines};
use crate::model::{Event, Outcome};

/// More would scroll off a terminal.
const MOST_LINES: usize = 12;
/// In a stage with more hosts than this, only trouble gets a line of its own.
const CROWD: u64 = 20;

#[derive(Default)]
pub struct Live {
    display: MultiProgress,
    stage: Option<ProgressBar>,
    estimate: String,
    shown: HashMap<String, ProgressBar>,
    /// In flight with no room on the screen, oldest first.
    hidden: IndexMap<String, ProgressBar>,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

impl Live {
    pub fn update(&mut self, event: &Event) {
        match event {
            Event::StageStarted { stage, hosts } => {
                self.clear();
                let bar = ProgressBar::new(*hosts as u64).with_prefix(clean(stage));
                let bar = bar.with_style(style("{prefix:.cyan.bold} {bar:24} {pos}/{len} hosts {msg}"));
                self.stage = (*hosts > 1).then(|| self.display.add(bar));
            }
            Event::StageProgress { stage, finished, seconds_left, .. } => {
                let Some(bar) = self.stage.as_ref().filter(|bar| bar.prefix() == clean(stage)) else { return };
                bar.set_position(*finished as u64);
                self.estimate = lines::time_left(*seconds_left);
            }
            Event::StepStarted { host, step, .. } => {
                let bar =
                    ProgressBar::hidden().with_style(style("{spinner:.cyan} {prefix:.bold} {elapsed:>3} {wide_msg}"));
                self.hidden.insert(host.clone(), bar.with_prefix(clean(&format!("{host}: {step}"))));
            }
            Event::StepProgress { host, activity, .. } => {
                let bar = self.shown.get(host).or(self.hidden.get(host));
                return bar.iter().for_each(|bar| bar.set_message(clean(activity).replace('\n', " ")));
            }
            Event::StepFinished { host, .. } => {
                self.hidden.shift_remove(host);
                if let Some(bar) = self.shown.remove(host) {
                    self.remove(&bar);
                }
            }
            Event::RunFinished { .. } => self.clear(),
            _ => return,
        }
        while self.shown.len() < MOST_LINES
            && let Some((host, bar)) = self.hidden.shift_remove_index(0)
        {
            let bar = self.display.add(bar);
            bar.enable_steady_tick(Duration::from_millis(200));
            self.shown.insert(host, bar);
        }
        let more =
            if self.hidden.is_empty() { String::new() } else { format!(" ({} more in flight)", self.hidden.len()) };
        self.stage.iter().for_each(|bar| bar.set_message(format!("{}{more}", self.estimate)));
    }

    fn remove(&self, bar: &ProgressBar) {
        bar.finish_and_clear();
        self.display.remove(bar);
    }

    fn clear(&mut self) {
        std::mem::take(&mut self.shown).into_values().chain(self.stage.take()).for_each(|bar| self.remove(&bar));
        (self.hidden, self.estimate) = Default::default();
    }

    /// Whether the bar says all that this would.
    pub fn covers(&self, event: &Event) -> bool {
        let routine = matches!(
            event,
            Event::StepFinished { outcome: Outcome::Ok | Outcome::Skipped, .. } | Event::StepWaiting { .. }
        );
        routine && self.stage.as_ref().is_some_and(|bar| bar.length() > Some(CROWD))
    }

    pub fn suspend(&self, print: impl FnOnce()) {
        self.display.suspend(print);
    }

    pub fn show(&self, visible: bool) {
        let _ = self.display.clear();
        self.display.set_draw_target(if visible { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() });
    }
}
