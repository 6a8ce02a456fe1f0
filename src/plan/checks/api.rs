//! An API that does not answer leaves most other checks unable to run.

use crate::{model::Severity, plan::Review};

pub fn check<F>(review: &mut Review<F>) {
    if let Err(why) = &review.state.survey.cluster
        && review.plan.uses_api
    {
        let fix = "bring an API server back; `upkeel logs` collects the evidence without one";
        review.report(Severity::Unknown, None, format!("the cluster could not be checked: {why}"), fix);
    }
}
