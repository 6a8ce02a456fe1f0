//! A journey is a cluster's story in chapters. Each is a test, which goes on from the last or from a saved cluster.

use super::{
    judge::{Counts, Judge},
    lab::Lab,
    run::Ended,
};

/// A state of a journey's cluster, at which a chapter begins or ends.
pub struct Bookmark {
    pub name: &'static str,
    pub masters: usize,
    pub workers: usize,
    /// The plain way to this state, for when no chapter has reached it.
    pub make: fn() -> Lab,
}

impl Bookmark {
    /// The cluster that is up if it is in this state, or else the saved one, or else a new one.
    pub fn open(&self) -> Lab {
        let mut lab = Lab::describe(self.masters, self.workers);
        if lab.take_over(self.name) {
            lab.wait_for_control_plane();
        } else if lab.try_control(&["is-saved", self.name]).is_ok() {
            lab.control(&["restore", self.name]);
        } else {
            drop(lab);
            lab = (self.make)();
            lab.control(&["save", self.name]);
        }
        lab
    }
}

/// Runs the story under the judge. It gives the last run, whose message must be true.
pub fn judged(lab: &Lab, story: impl FnOnce(&Judge) -> Ended) -> Counts {
    let judge = Judge::start(lab);
    let last = story(&judge);
    judge.rules(last)
}

impl Lab {
    /// Says that the cluster is in this state, and saves it.
    pub fn leave_at(mut self, bookmark: &Bookmark) {
        self.control(&["save", bookmark.name]);
        self.hand_on(bookmark.name);
    }
}
