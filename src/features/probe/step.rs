//! Probes the cluster during an upgrade or a rollback. What passed before and fails now stops it.

use std::{collections::BTreeSet, time::Duration};

use super::{Prober, Reading};
use crate::{
    action::{Completion, Effect, Mark, Requires, RunsOn, StepSpec},
    engine::Done,
    host::Remote,
    model::{Failure, Finding, text},
    steps::{Execution, HostStep, Perform, Steps, memos},
};

pub const SPEC: StepSpec = StepSpec {
    name: "probe",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(15),
    timeout: Duration::from_mins(10),
    grace: Duration::from_secs(45),
    runs_on: RunsOn::Nodes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Chore,
    marks: &[Mark::BeforeTheQuestion],
};

/// How long a failing probe is tried again: one that may never have worked, and one that did.
const BRIEFLY: Duration = Duration::from_secs(10);
const PATIENTLY: Duration = Duration::from_secs(90);

/// Where in the work the probe comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Nothing has been changed yet.
    Before,
    /// An earlier run has made changes, and this one has yet to.
    Resumed,
    Midway,
    End,
    /// A rollback has done its work.
    Undone,
}

pub struct Probe(pub Moment);

#[async_trait::async_trait]
impl Perform for Probe {
    fn spec(&self) -> &'static StepSpec {
        &SPEC
    }

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let Self(moment) = *self;
        let Execution { cluster, fleet, survey, options, claim, plan, .. } = steps.execution;
        let context = here.context;
        let mut before_the_upgrade: Option<BTreeSet<String>> = None;
        if let Some(upgrade) = &plan.undoes {
            before_the_upgrade = steps.memo(here, memos::PROBES, upgrade).await?;
        }
        let mut passed = None;
        if moment != Moment::Before {
            passed = steps.memo(here, memos::PROBES, &claim.work).await?.or(before_the_upgrade.clone());
        }

        let follows_changes = !matches!(moment, Moment::Before | Moment::Resumed)
            && plan.steps().any(|(_, step)| step.action.spec().effect > Effect::Harmless);
        // There is then no telling whether this run has broken a probe, so every one counts.
        let lacks_baseline = passed.is_none() && follows_changes;
        if lacks_baseline {
            steps
                .notice("no control plane has a record of which probes passed before, so all of them must pass".into());
        }

        let out_of_service = steps.in_hand.lock().clone();
        let wanted = |remote: &Remote| {
            let node = survey.node_name(remote.name());
            (options.selected.contains(remote.name()) || remote.host().is_control_plane())
                && !plan.set_aside.contains(remote.name())
                && !steps.is_set_aside(remote.name())
                && node.is_some_and(|node| !out_of_service.contains(node))
        };
        let prober = Prober::new(cluster, fleet, survey, wanted);
        let is_allowed = |reading: &Reading| {
            options.allow.covers("probe", &reading.key()) || options.allow.names("probe", &reading.probe)
        };
        let must_pass = |reading: &Reading| {
            passed.as_ref().map_or(lacks_baseline, |passed| passed.contains(&reading.key())) && !is_allowed(reading)
        };
        let matters = |reading: &Reading| (passed.is_none() && !lacks_baseline) || must_pass(reading);
        let waiting = |reading: &Reading| context.activity(format!("waiting for the probe {}", describe(reading)));
        let is_patient = passed.is_some() || lacks_baseline;
        let patience = if is_patient { PATIENTLY.min(context.remaining() / 2) } else { BRIEFLY };
        let read = async { Ok::<_, Failure>(prober.read(patience, &matters, &waiting).await) };
        let readings = context.cancellable(read).await;
        if let Err(why) = prober.tidy().await {
            steps.notice(why);
        }
        let (good, bad): (Vec<Reading>, Vec<Reading>) = readings?.into_iter().partition(|reading| reading.ok);

        let broken: Vec<&Reading> = bad.iter().filter(|reading| must_pass(reading)).collect();
        if !broken.is_empty() {
            return Err(failure(&broken, moment, lacks_baseline));
        }
        if moment == Moment::Undone || (passed.is_none() && plan.undoes.is_none()) {
            steps.report(bad.iter().map(|reading| warning(reading, moment)).collect());
        }
        let closes_the_hop = || plan.hosts_with(|action| action.has(Mark::ClosesTheHop)).next().is_some();
        if moment == Moment::End || (moment == Moment::Undone && closes_the_hop()) {
            for memo in memos::ALL {
                steps.drop_memo(here, memo).await?;
            }
        } else if passed.is_none() && moment != Moment::Undone {
            let mut keys = before_the_upgrade.unwrap_or_default();
            keys.extend(good.iter().map(Reading::key));
            steps.keep_memo(here, memos::PROBES, &claim.work, &keys).await?;
        }
        let failing = text::list(bad.iter().map(Reading::key), 5);
        let failing = if bad.is_empty() { failing } else { format!(", but not {failing}") };
        Ok(Done::Ok(format!("{} passed{failing}", text::count(good.len(), "probe"))))
    }
}

fn describe(reading: &Reading) -> String {
    format!("{} ({})", reading.key(), reading.detail)
}

fn failure(broken: &[&Reading], moment: Moment, lacks_baseline: bool) -> Failure {
    let what = match moment {
        _ if lacks_baseline => "there is no record of what passed before, and this fails now",
        Moment::Undone => "what passed earlier fails after the rollback",
        _ => "what passed before the change fails now",
    };
    let values: Vec<String> = broken.iter().take(3).map(|reading| format!("probe={}", reading.key())).collect();
    // The logs of the host that the step is named after have nothing to add.
    Failure::OffHost(format!(
        "{what}: {}; repair that, or go on with --allow {}",
        text::list(broken.iter().map(|reading| describe(reading)), 3),
        if broken.len() > values.len() { "probe".into() } else { values.join(",") },
    ))
}

fn warning(reading: &Reading, moment: Moment) -> Finding {
    let (when, fix) = match moment {
        Moment::Undone => ("after the rollback", "repair it, and run `upkeel probe`"),
        _ => ("already", "repair it; until then upkeel cannot tell if the change breaks it"),
    };
    let message = format!("the probe {} fails {when}: {}", reading.probe, reading.detail);
    Finding::warning("probe", reading.host.clone(), message, fix.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::steps::memos;

    #[tokio::test]
    async fn the_probes_that_passed_under_a_release_are_known() {
        for passed in crate::fake::recorded_memos::<BTreeSet<String>>(memos::PROBES).await {
            assert!(passed.contains("api") && passed.contains("dns@master0"), "{passed:?}");
        }
    }
}
