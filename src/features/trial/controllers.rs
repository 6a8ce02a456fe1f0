//! Restarts one replica of each controller. A client that cannot work with the new API server often fails only as it starts.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use tokio::time::Instant;

use crate::{
    action::{Completion, Effect, Requires, RunsOn, StepSpec, USUAL_GRACE},
    cluster::{Pod, awaited, controllers::Controller, pods},
    engine::{Done, Place, Progress},
    model::{Failure, Finding, clock, text},
    steps::{
        HostStep, Perform, Steps, drain,
        wait::{self, met},
    },
};

const SPEC: StepSpec = StepSpec {
    name: "restart-controllers",
    effect: Effect::Changes,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(60),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    requires: Requires::Api,
    completion: Completion::Unrecorded,
    marks: &[],
};

/// What `--allow` calls it.
pub const CHECK: &str = "controllers";
const AT_ONCE: usize = 4;
const EVICTION_TIME: Duration = Duration::from_secs(60);
const STARTING_TIME: Duration = Duration::from_mins(5);
/// Longer than a leader's usual lease, so that the new pod has taken over.
const STEADY_TIME: Duration = Duration::from_secs(20);
const MOST_RESTARTS: i32 = 2;
const PAUSE: Duration = Duration::from_secs(1);

pub struct RestartControllers;

enum Outcome {
    CameBack,
    Untried(String),
    Failed(String),
}

#[async_trait::async_trait]
impl Perform for RestartControllers {
    fn spec(&self) -> &'static StepSpec {
        &SPEC
    }

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let (context, laptop) = (here.context, steps.execution.laptop);
        let mut controllers = wait::retry(context, || here.cluster.controllers()).await?;
        for controller in &controllers {
            wait::retry(context, || here.cluster.take_back_pods_of(controller)).await?;
        }
        controllers.retain(|controller| !here.options.allow.covers(CHECK, &controller.name));
        if controllers.is_empty() {
            return Ok(Done::Skipped("no Deployment or StatefulSet has been given rights in the API".into()));
        }
        let names = text::list(controllers.iter().map(|controller| &controller.name), 20);
        let question =
            format!("Restart one replica of each controller, to see that it starts on the new API servers? ({names})");
        context.report(Progress::At(Place::Question));
        if !context.cancellable(async { Ok::<_, Failure>(laptop.confirm(&question).await) }).await? {
            return Ok(Done::Skipped("the answer was no".into()));
        }
        context.report(Progress::At(Place::default()));

        let mut restarts = Vec::new();
        for controller in &controllers {
            restarts.push(restart(here, controller));
        }
        let outcomes: Result<Vec<Outcome>, Failure> = stream::iter(restarts).buffered(AT_ONCE).try_collect().await;
        // Also after a cancellation, or a Deployment would be left with two pods.
        for controller in &controllers {
            clock::within(USUAL_GRACE, wait::persist(context, || here.cluster.take_back_pods_of(controller))).await;
        }
        conclude(steps, &controllers, outcomes?)
    }
}

fn conclude(steps: &Steps<'_>, controllers: &[Controller], outcomes: Vec<Outcome>) -> Result<Done, Failure> {
    let (mut back, mut failed, mut findings) = (0, Vec::new(), Vec::new());
    for (Controller { name, .. }, outcome) in controllers.iter().zip(outcomes) {
        match outcome {
            Outcome::CameBack => back += 1,
            Outcome::Untried(why) => {
                let fix = "restart it yourself before you finish the trial".into();
                findings.push(Finding::warning(CHECK, None, format!("{name} was not restarted: {why}"), fix));
            }
            Outcome::Failed(why) => {
                let message = format!("{name} does not come back on the new API servers: {why}");
                let fix = format!(
                    "upgrade it, or roll the trial back; --allow {CHECK}={name} leaves it out. \
                    Its log stays in the cluster: if the new pod is gone, `kubectl rollout restart` makes another"
                );
                findings.push(Finding::warning(CHECK, None, message, fix));
                failed.push(name);
            }
        }
    }
    steps.report(findings);
    if !failed.is_empty() {
        let failed = text::list(failed, 10);
        return Err(Failure::OffHost(format!(
            "{failed} did not come back; the trial stands, and `upkeel rollback` ends it"
        )));
    }
    Ok(Done::Ok(format!("{back} of {} came back", text::count(controllers.len(), "controller"))))
}

async fn restart(here: HostStep<'_>, controller: &Controller) -> Result<Outcome, Failure> {
    let (context, cluster) = (here.context, here.cluster);
    let before = wait::retry(context, || cluster.pods_of_controller(controller)).await?;
    let rules = drain::rules(here);
    let pod = match wait::retry(context, || cluster.replica_to_restart(controller, &before, &rules)).await? {
        Ok(pod) => pod,
        Err(why) => return Ok(Outcome::Untried(why)),
    };
    context.output(format!("restarting {}", pods::full_name(&pod)));
    // Where two pods may run, the old one goes on serving unless the new one has been seen to work.
    if wait::retry(context, || cluster.surge(&pod)).await?.is_some() {
        match await_replacement(here, controller, &before).await? {
            Outcome::CameBack => {}
            other => return Ok(other),
        }
    } else if before.len() == 1 && wait::retry(context, || cluster.is_a_webhooks_only_pod(&pod)).await? {
        return Ok(Outcome::Untried("its only pod serves a webhook that fails closed".into()));
    }
    let eviction = wait::retry(context, || async { met(cluster.evict_sparing(&pod).await?) });
    match clock::within(EVICTION_TIME, eviction).await {
        Some(Ok(())) => await_replacement(here, controller, &before).await,
        Some(Err(failure)) if context.is_cancelled() => Err(failure),
        Some(Err(failure)) => Ok(Outcome::Untried(failure.text().into())),
        None => Ok(Outcome::Untried("its disruption budget lets no pod go".into())),
    }
}

fn restarts(pod: &Pod) -> i32 {
    pods::containers(pod).map(|container| container.restart_count).max().unwrap_or(0)
}

/// Waits until a pod that is not among those `before` has stayed ready, with no other still leaving.
async fn await_replacement(here: HostStep<'_>, controller: &Controller, before: &[Pod]) -> Result<Outcome, Failure> {
    let (context, started) = (here.context, Instant::now());
    let mut steady: Option<(i32, Instant)> = None;
    loop {
        let now = wait::retry(context, || here.cluster.pods_of_controller(controller)).await?;
        let new = now.iter().find(|pod| !pods::is_leaving(pod) && before.iter().all(|old| old.uid() != pod.uid()));
        let count = new.filter(|pod| pods::is_ready(pod) && !now.iter().any(pods::is_leaving)).map(restarts);
        steady = count.map(|count| steady.filter(|(earlier, _)| *earlier == count).unwrap_or((count, Instant::now())));
        let is_late = started.elapsed() > STARTING_TIME;
        match new {
            _ if steady.is_some_and(|(_, since)| since.elapsed() >= STEADY_TIME) => return Ok(Outcome::CameBack),
            Some(pod)
                if pods::is_unschedulable(pod) && now.len() > before.len() && !now.iter().any(pods::is_leaving) =>
            {
                return Ok(Outcome::Untried("there is no room for a second pod".into()));
            }
            Some(pod) if restarts(pod) >= MOST_RESTARTS || is_late => {
                return Ok(Outcome::Failed(trouble(pod)));
            }
            None if is_late => return Ok(Outcome::Failed("no new pod was made".into())),
            _ => context.activity("waiting for the controllers' new pods to stay ready"),
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// As the pod's status tells it. An application's log stays in the cluster.
fn trouble(pod: &Pod) -> String {
    match awaited::examine(pod).crash {
        Some(crash) => format!("in {}, {crash}", pods::full_name(pod)),
        None => pods::trouble(pod),
    }
}
