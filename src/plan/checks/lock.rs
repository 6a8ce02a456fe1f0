//! Another run that holds the lock, or held it and died.

use crate::{facts::Lock, plan::Review};

pub fn check<F>(review: &mut Review<F>) {
    let Some(lock) = review.state.survey.lock().filter(|lock| lock.run != review.state.options.run) else {
        return;
    };
    let whose = format!("{} since {}", lock.holder, lock.started);
    if lock.excludes(&review.state.options.admin) {
        let message = format!("the cluster is locked by {whose}, last heard {}s ago", lock.silent_seconds.unwrap_or(0));
        let fix = format!(
            "let that run finish; once it has been silent for {}s, this command takes over",
            Lock::PATIENCE_SECONDS
        );
        review.block(None, message, fix);
    } else {
        let fix = "upkeel takes it over; should that run wake, the hosts will refuse it";
        review.handle(None, format!("the lock is held by {whose}, but that run has gone silent"), fix);
    }
}
