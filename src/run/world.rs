//! All that the runner reaches outside itself. The simulation stands in for both.

use std::{collections::BTreeSet, ops::Range, time::Duration};

use super::operation::Operation;
use crate::{
    engine::{Controls, Tally},
    facts::Survey,
    host::Claim,
    model::{InputError, TakenOver},
    plan::{Options, Plan},
};

/// The hosts and the cluster.
pub trait World<O: Operation> {
    /// The options without the hosts that were removed from the cluster, once a survey has shown any.
    fn narrowed(&self) -> Option<&Options> {
        None
    }

    /// Surveys these hosts, or all of them.
    async fn survey_hosts(&self, only: Option<&BTreeSet<String>>) -> Survey;

    /// Surveys the hosts that answer within this time, so that one which is dead costs the others nothing.
    async fn survey_briefly(&self, time: Duration) -> Survey;

    /// Completes a survey of the hosts with the cluster's part and the operation's own facts.
    async fn gather(&self, operation: &O, survey: &mut Survey) -> Result<O::Facts, InputError>;

    /// Takes the lock, or says why it is not to be had.
    async fn take_lock(&self, claim: &Claim) -> Result<(), String>;

    /// Tells every host that answered of the claim, so that it refuses older runs.
    async fn announce(&self, claim: &Claim, survey: &Survey);

    /// Has the selected hosts forget what earlier runs did of the claim's work.
    async fn forget(&self, claim: &Claim, survey: &Survey);

    async fn execute(
        &self,
        plan: &Plan,
        stages: Range<usize>,
        survey: &Survey,
        claim: &Claim,
        controls: &Controls,
    ) -> Result<Tally, TakenOver>;

    async fn release_lock(&self);
}

/// The admin, and the record of the run.
pub trait Audience {
    fn notice(&self, message: String);

    /// Keeps the plan that is about to run, with the survey that it was made from.
    fn record(&self, plan: &Plan, survey: &Survey);

    fn show(&self, plan: &Plan);

    async fn agrees(&self, question: &str) -> bool;

    /// Keeps what the hosts say of themselves at the end.
    fn record_afterwards(&self, survey: &Survey);
}
