//! What a host had before an interrupted run reached it, and has no more.

use crate::{action::Action, plan::Review};

pub fn check<F>(review: &mut Review<F>) {
    for (host, _) in review.hosts_with(|action| *action == Action::Ready) {
        let Some(note) = review.plan.notes.get(&host.name) else { continue };
        for (name, part) in note.expected.parts.lost(&review.state.parts_now(host)) {
            let fix =
                format!("bring it back, or upkeel will wait for it; --allow host-parts={name} goes on without it");
            review.warn(host, format!("{part} has not come back since this work began"), fix);
        }
    }
}
