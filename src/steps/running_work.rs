//! Waits for the pods whose work a drain or a reboot would cut short. A host on which they do not finish is set aside.

use std::{collections::BTreeMap, time::Duration};

use super::{HostStep, wait};
use crate::{
    action::specs,
    engine::Progress,
    facts::Hold,
    model::{
        Failure,
        clock::{self, Stopwatch},
        text,
    },
};

const LOOK_EVERY: Duration = Duration::from_secs(2);

pub fn may_be_ended(here: HostStep<'_>) -> bool {
    here.options.allow.covers("running-work", here.host.name())
}

/// `pods` are those that the Node has now. Says whether there was any to wait for.
pub async fn await_end(here: HostStep<'_>, mut pods: BTreeMap<String, Hold>) -> Result<bool, Failure> {
    let context = here.context;
    let node = here.node_name()?;
    let is_awaited = |_: &String, hold: &mut Hold| *hold == Hold::WaitFor || !may_be_ended(here);
    pods.retain(is_awaited);
    if pods.is_empty() {
        return Ok(false);
    }
    let usual = here.options.timeout(specs::DRAIN.name).unwrap_or(specs::DRAIN.timeout);
    let is_drain = context.step.action == super::Action::Drain;
    let patience = here.options.inventory.drain.patience.unwrap_or(if is_drain { context.step.timeout } else { usual });
    let stopwatch = Stopwatch::start();
    let waiting = async {
        while !pods.is_empty() {
            if stopwatch.elapsed() >= patience {
                context.report(Progress::Held);
                return Err(Failure::OffHost(has_not_finished(&pods, patience, here.host.name())));
            }
            context.activity(format!(
                "giving {} up to {} to finish",
                text::list(pods.keys(), 3),
                clock::show(patience)
            ));
            context.pause(LOOK_EVERY).await?;
            // The step's own clock stands still, so an API that is down must not keep it here.
            if let Some(now) = clock::within(patience, wait::retry(context, || here.cluster.held_pods(node))).await {
                pods = now?;
                pods.retain(is_awaited);
            }
        }
        Ok(())
    };
    context.stand_by(waiting).await.map(|()| true)
}

fn has_not_finished(pods: &BTreeMap<String, Hold>, patience: Duration, host: &str) -> String {
    let time = clock::show(patience);
    let selected = text::list(pods.iter().filter(|(_, hold)| **hold == Hold::WaitFor).map(|(pod, _)| pod), 5);
    if selected.is_empty() {
        let names = text::list(pods.keys(), 5);
        format!(
            "{names} has not finished in {time}; run this again when it has, or end it with --allow running-work={host}"
        )
    } else {
        format!("{selected} has not finished in {time}, and drain.wait_for selects it")
    }
}
