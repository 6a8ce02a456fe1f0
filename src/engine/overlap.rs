//! Two stages at once: the second begins as soon as its own hosts have finished the first.

use std::collections::BTreeSet;

use tokio::sync::watch;

use super::{Engine, Tally};
use crate::{model::Deadline, plan::Stage};

impl Engine<'_> {
    /// Returns when both have ended. A failure in either halts the other.
    pub(super) async fn overlap(&self, stages: [(&Stage, Option<Deadline>); 2], tally: &mut Tally) {
        let [(first, first_deadline), (second, second_deadline)] = stages;
        let hosts_of = |stage: &Stage| stage.tasks.iter().map(|task| task.host.clone()).collect::<BTreeSet<_>>();
        let (busy, mut still_busy) = watch::channel(&hosts_of(first) & &hosts_of(second));
        let leading = async {
            // It is dropped as the stage ends, which ends the wait for a host that did not succeed.
            let busy = busy;
            let succeeded = |host: &str| busy.send_modify(|hosts| hosts.retain(|other| other != host));
            self.stage(first, first_deadline, tally, &succeeded).await;
        };
        let mut later = Tally::default();
        let following = async {
            let is_free = still_busy.wait_for(BTreeSet::is_empty).await.is_ok();
            if !is_free || self.halted() {
                return later.never_started(&second.tasks);
            }
            self.stage(second, second_deadline, &mut later, &|_| {}).await;
        };
        tokio::join!(leading, following);
        tally.absorb(later);
    }
}
