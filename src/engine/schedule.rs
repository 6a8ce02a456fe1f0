//! Which host goes next.

use crate::model::{Task, Window};

/// Tasks start in the order of the plan.
#[derive(Default)]
pub struct Progress {
    pub started: usize,
    running: usize,
    exclusive_running: bool,
    canary_passed: bool,
}

impl Progress {
    pub fn next<'a>(&self, tasks: &'a [Task], window: Window) -> Option<&'a Task> {
        let task = tasks.get(self.started)?;
        // A half-done host is out of service already, so it does not wait for the canary.
        let alone = task.exclusive || self.exclusive_running || (window.canary && !self.canary_passed && !task.resumed);
        (self.running < if alone { 1 } else { window.size.max(1) }).then_some(task)
    }

    pub fn start(&mut self, task: &Task) {
        self.started += 1;
        self.running += 1;
        self.exclusive_running |= task.exclusive;
    }

    pub fn finish(&mut self, task: &Task) {
        self.running = self.running.saturating_sub(1);
        self.exclusive_running = false;
        self.canary_passed |= !task.exclusive;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many are in flight each time the oldest finishes. `C` is exclusive, `r` resumed, `w` neither.
    fn widths(kinds: &str, size: usize, canary: bool) -> Vec<usize> {
        let task = |kind| Task { host: String::new(), exclusive: kind == 'C', resumed: kind == 'r', steps: vec![] };
        let tasks: Vec<Task> = kinds.chars().map(task).collect();
        let mut progress = Progress::default();
        let step = |oldest| {
            while let Some(task) = progress.next(&tasks, Window { size, canary, keep_going: false }) {
                progress.start(task);
            }
            let width = progress.running;
            progress.finish(oldest);
            width
        };
        tasks.iter().map(step).collect()
    }

    #[test]
    fn a_canary_goes_alone_and_then_the_window_slides() {
        assert_eq!(widths("wwwwww", 3, true), [1, 3, 3, 3, 2, 1]);
        assert_eq!(widths("rrww", 3, true), [2, 3, 2, 1]);
    }

    #[test]
    fn control_planes_go_alone_and_are_no_canary() {
        assert_eq!(widths("CCwww", 9, true), [1, 1, 1, 2, 1]);
        assert_eq!(widths("wwCww", 9, false), [2, 1, 1, 2, 1]);
    }
}
