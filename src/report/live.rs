//! A line for each host in flight, redrawn in place.

use std::{collections::HashMap, time::Duration};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::clean;
use crate::model::Event;

/// More would scroll off a terminal. The others still report when they finish.
const MOST_LINES: usize = 15;

#[derive(Default)]
pub struct Live {
    display: MultiProgress,
    bars: HashMap<String, ProgressBar>,
}

impl Live {
    pub fn update(&mut self, event: &Event) {
        match event {
            Event::StepStarted { host, step, .. } if self.bars.len() < MOST_LINES => {
                let style = ProgressStyle::with_template("{spinner:.cyan} {prefix:.bold} {elapsed:>3} {wide_msg}");
                let bar = self.display.add(ProgressBar::new_spinner());
                bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
                bar.set_prefix(clean(&format!("{host}: {step}")));
                bar.enable_steady_tick(Duration::from_millis(120));
                self.bars.insert(host.clone(), bar);
            }
            Event::StepProgress { host, activity, .. } => {
                self.bars.get(host).iter().for_each(|bar| bar.set_message(clean(activity).replace('\n', " ")));
            }
            Event::StepFinished { host, .. } => self.bars.remove(host).iter().for_each(ProgressBar::finish_and_clear),
            Event::RunFinished { .. } => self.bars.drain().for_each(|(_, bar)| bar.finish_and_clear()),
            _ => {}
        }
    }

    pub fn suspend(&self, print: impl FnOnce()) {
        self.display.suspend(print);
    }

    pub fn show(&self, visible: bool) {
        let _ = self.display.clear();
        self.display.set_draw_target(if visible { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() });
    }
}
