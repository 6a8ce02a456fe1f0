//! Asks the admin whether to go on.

use super::{HostStep, Laptop};
use crate::{
    engine::{Done, Place, Progress},
    model::{Failure, Journal},
};

pub async fn run(here: HostStep<'_>, laptop: &dyn Laptop, message: &str) -> Result<Done, Failure> {
    let context = here.context;
    let step = &context.step;
    let host = here.host.name();
    let allow = &here.options.allow;
    if step.was_refused && (allow.covers("refused", &step.name) || allow.names("refused", host)) {
        return Ok(Done::Ok("it was answered \"no\" earlier, and --allow refused has passed it".into()));
    }
    context.report(Progress::At(Place::Question));
    context.activity("waiting for an answer");
    let answer = async {
        Ok::<_, Failure>(match step.was_refused {
            true => laptop.insist(&format!("{host}: {message} (The last answer was no.)")).await,
            false => laptop.confirm(&format!("{host}: {message}")).await,
        })
    };
    if context.cancellable(answer).await? {
        return Ok(Done::OK);
    }
    if let Some(refusal) = step.journal.as_deref().map(Journal::refusal_of) {
        context.cancellable(here.host.record_done(here.claim, &refusal)).await?;
    }
    Err(Failure::Stopped("the answer was no".into()))
}
