//! An API that does not answer leaves most other checks unable to run.

use super::Review;
use crate::model::Severity;

pub fn check(review: &mut Review) {
    if let Err(why) = &review.needs.survey.cluster {
        let fix = "bring an API server back; `upkeel logs` collects the evidence without one";
        review.report(Severity::Unknown, None, format!("the cluster could not be checked: {why}"), fix);
    }
}
