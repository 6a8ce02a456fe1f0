//! Work that an earlier run left, and what becomes of it.

use super::Review;
use crate::model::{JobPhase, Severity};

pub fn check(review: &mut Review) {
    let needs = review.needs;
    for (host, facts) in needs.survey.reachable() {
        for job in facts.jobs.iter().filter(|job| job.locked) {
            let (state, fix) = match (job.phase, &job.trouble) {
                (JobPhase::Running, _) => {
                    ("is still running", "upkeel follows it to its end before it plans anything else")
                }
                (JobPhase::Lost, _) => {
                    ("was lost when the host went down", "upkeel does again whatever is still needed")
                }
                (JobPhase::Finished, Some(trouble)) => (trouble.as_str(), "upkeel does again whatever is still needed"),
                (JobPhase::Finished, None) => continue,
            };
            review.report(
                Severity::Handled,
                Some(host),
                format!("{}, begun by an earlier run, {state}", job.step),
                fix,
            );
        }
    }
    if needs.is_resumed() {
        let fix = match needs.request.target {
            Some(_) => "upkeel leaves out what is done and finishes the rest",
            None => "upkeel leaves out what is done and finishes the rest; --restart does it all again",
        };
        review.report(Severity::Handled, None, "an earlier run did part of this work", fix);
    }
}
