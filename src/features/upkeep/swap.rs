//! Swaps containerd. A host whose Node does not come back gets its previous one.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::facts::RuntimeSwap;
use crate::{
    action::{Completion, Effect, Goal, Requires, RunsOn, StepSpec},
    engine::Done,
    host::{Payload, feature_script},
    model::{Failure, Version},
    ssh::Script,
    steps::{HostStep, Perform, Steps, job, ready, wait},
};

pub const RUNTIME_SWAP: StepSpec = StepSpec {
    name: "runtime-swap",
    effect: Effect::Disrupts,
    usual_time: Duration::from_secs(30),
    timeout: Duration::from_mins(5),
    grace: Duration::from_mins(3),
    runs_on: RunsOn::Nodes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Goal(Goal::Runtime),
    marks: &[],
};

fn script(mode: &str, version: Version) -> Script {
    feature_script!("upkeep/runtime-swap", after "runtime", after "owner", after "place", after "repositories",
        after "package-install", after "replace", after "service", own "upkeep/places")
    .args([mode, &version.number()])
}

pub struct SwapRuntime {
    pub version: Version,
    /// `None` for a host that an earlier run left with no containerd to ask.
    pub swap: Option<RuntimeSwap>,
}

#[async_trait::async_trait]
impl Perform for SwapRuntime {
    fn spec(&self) -> &'static StepSpec {
        &RUNTIME_SWAP
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let (version, swap) = (self.version, self.swap.as_ref());
        let rewritten =
            swap.and_then(|swap| Some((hex::encode(Sha256::digest(&swap.setup.text)), &swap.rewritten.as_ref()?.0)));
        let (checksum, text) = rewritten.map_or((String::new(), ""), |(checksum, text)| (checksum, text));
        // The job puts the previous containerd back by itself if it fails or is stopped. The step is not done with it,
        // so that a rerun waits for the Node too.
        let payload = Payload::of(&script("swap", version).args([&here.claim.work, &checksum, text]))?;
        job::run(here, &payload, job::Extent::Part).await?;
        let back = async {
            ready::node_is_back(here, None).await?;
            match wait::retry(here.context, || here.host.facts()).await?.containerd {
                Some(running) if running == version => Ok(()),
                running => {
                    let running = running.map_or("none".into(), Version::number);
                    Err(Failure::Failed(format!("the containerd that answers is {running}, not {}", version.number())))
                }
            }
        };
        match back.await {
            Ok(()) => Ok(Done::Ok(format!("containerd is at {}", version.number()))),
            Err(failure) => {
                let restore = Payload::of(&script("restore", version))?;
                Err(job::undo(here, failure, &restore, "the new containerd is running").await)
            }
        }
    }
}
