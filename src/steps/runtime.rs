//! Swaps containerd. A host whose Node does not come back gets its previous one.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::{Completion, Effect, Goal, RunsOn, Site, StepSpec, job, ready, wait};
use crate::{
    cluster::Cluster,
    engine::Done,
    facts::RuntimeSwap,
    host::{Payload, step_script},
    model::{Failure, Version},
    ssh::Script,
};

pub const SPEC: StepSpec = StepSpec {
    name: "runtime-swap",
    effect: Effect::Disrupts,
    timeout: Duration::from_mins(5),
    grace: Duration::from_mins(3),
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Goal(Goal::Runtime),
    records_itself: false,
};

fn script(mode: &str, version: Version) -> Script {
    step_script!("runtime-swap", after "runtime", after "owner", after "place", after "repositories",
        after "package-install", after "containerd-places", after "replace", after "service")
    .args([mode, &version.number()])
}

/// `swap` is `None` for a host that an earlier run left with no containerd to ask.
pub async fn run(
    site: Site<'_>,
    cluster: &Cluster,
    version: Version,
    swap: Option<&RuntimeSwap>,
) -> Result<Done, Failure> {
    let rewritten =
        swap.and_then(|swap| Some((hex::encode(Sha256::digest(&swap.setup.text)), &swap.rewritten.as_ref()?.0)));
    let (checksum, text) = rewritten.map_or((String::new(), ""), |(checksum, text)| (checksum, text));
    // The job puts the previous containerd back by itself if it fails or is stopped. The step is not done with it,
    // so that a rerun waits for the Node too.
    let payload = Payload::of(&script("swap", version).args([&site.claim.work, &checksum, text]))?;
    job::run(site, &payload, job::Extent::Part).await?;
    let back = async {
        ready::node_is_back(site, cluster, None).await?;
        match wait::retry(site.context, || site.host.facts()).await?.containerd {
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
            Err(job::undo(site, failure, &restore, "the new containerd is running").await)
        }
    }
}
