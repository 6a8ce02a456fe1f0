//! Asks the admin whether to go on.

use super::{Laptop, Site};
use crate::{
    engine::{Done, Place, Progress},
    model::{Failure, Journal},
};

pub async fn run(site: Site<'_>, laptop: &dyn Laptop, message: &str) -> Result<Done, Failure> {
    let context = site.context;
    let step = &context.step;
    let host = site.host.name();
    let allow = &site.options.allow;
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
        context.cancellable(site.host.record_done(site.claim, &refusal)).await?;
    }
    Err(Failure::Stopped("the answer was no".into()))
}
