//! What an update of the OS and of containerd would do on each host.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, stream};

use super::{
    UpkeepDue,
    containerd::{DryRun, Setup},
    settings::Settings,
};
use crate::{
    bundle::runtime::{RuntimeFile, Supply},
    facts::HostFacts,
    host::{Error, Fleet, Remote, bounded},
    model::{Answer, Artifact, Version},
    survey::HOSTS_AT_ONCE,
};

const HOST_TIME: Duration = Duration::from_mins(10);
/// Long enough to send containerd over a slow link.
const STAGING_TIME: Duration = Duration::from_mins(30);

#[derive(Clone, Default)]
pub struct Upkeep {
    pub os: BTreeMap<String, Answer<OsUpdates>>,
    pub runtime: BTreeMap<String, Answer<RuntimeSwap>>,
    /// All that the bundles have under `runtime/`.
    pub offered: Vec<Artifact>,
}

#[derive(Clone, Debug, Default)]
pub struct OsUpdates {
    pub packages: Vec<String>,
    /// Why the host needs a reboot already.
    pub reboot: Option<String>,
}

#[derive(Clone, Default)]
pub struct RuntimeSwap {
    pub supply: Supply,
    pub setup: Setup,
    /// The version of the runc that comes too.
    pub runc: Option<Version>,
    /// The text that takes the place of the configuration file's, and the settings that it has had to spell out.
    pub rewritten: Option<(String, Vec<String>)>,
    /// What the new containerd would do otherwise than the old one, by the setting's name.
    pub faults: BTreeMap<String, String>,
    /// Not even the old containerd came up in a dry run, so only the settings have been compared.
    pub is_untried: bool,
}

/// Asks the hosts what the inventory's `[os]` and `[runtime]` would do in this hop.
pub async fn gather(fleet: &Fleet, due: &UpkeepDue<'_>, offered: &[RuntimeFile]) -> Upkeep {
    let state = due.state;
    let inventory = &state.options.inventory;
    let mut upkeep = Upkeep::default();
    if !inventory.has_upkeep() || state.cluster().is_none() {
        return upkeep;
    }
    let hosts = || state.selected_nodes().filter_map(|(host, facts)| Some((host, fleet.get(&host.name)?, facts)));
    let with_os = hosts().filter(|(host, ..)| due.minds_os(host)).map(|(_, remote, _)| remote);
    let ask = async |remote: &Remote| {
        (remote.name().to_owned(), bounded(HOST_TIME, remote.os_updates(inventory.os.update)).await)
    };
    upkeep.os = stream::iter(with_os).map(&ask).buffer_unordered(HOSTS_AT_ONCE).collect().await;
    if let Some(wanted) = inventory.containerd {
        let to_swap = hosts().filter(|(host, ..)| due.runtime(host) && !due.is_swapping_runtime(host));
        let to_swap = to_swap.map(|(_, remote, facts)| (remote, facts)).collect();
        upkeep.runtime = runtime_swaps(to_swap, wanted, offered, &state.work).await;
    }
    upkeep.offered = offered.iter().map(|file| file.artifact.clone()).collect();
    upkeep
}

/// The new containerd is staged and tried on one host of each kind, under the journal's name `work`.
pub async fn runtime_swaps(
    hosts: Vec<(&Remote, &HostFacts)>,
    wanted: Version,
    offered: &[RuntimeFile],
    work: &str,
) -> BTreeMap<String, Answer<RuntimeSwap>> {
    let describe = async |(remote, facts)| (remote, facts, bounded(HOST_TIME, Remote::containerd_setup(remote)).await);
    let described: Vec<(&Remote, &HostFacts, _)> =
        stream::iter(hosts).map(&describe).buffered(HOSTS_AT_ONCE).collect().await;
    let mut swaps = BTreeMap::new();
    let mut kinds: Vec<(_, Vec<&Remote>)> = Vec::new();
    for (remote, facts, setup) in described {
        let kind = match setup {
            Ok(setup) => (setup, &facts.arch, &facts.os, facts.containerd),
            Err(why) => {
                swaps.insert(remote.name().to_owned(), Err(why));
                continue;
            }
        };
        match kinds.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, alike)) => alike.push(remote),
            None => kinds.push((kind, vec![remote])),
        }
    }
    let mut tried = stream::iter(kinds)
        .map(|((setup, arch, ..), alike)| async move {
            let swap = match Supply::choose(offered, wanted, arch, setup.manager) {
                Some(supply) => bounded(STAGING_TIME, try_out(alike[0], setup, supply, wanted, work)).await,
                None => Err(format!("no bundle has it for {arch}, and no package installed {}", setup.program)),
            };
            (alike, swap)
        })
        .buffer_unordered(HOSTS_AT_ONCE);
    while let Some((alike, swap)) = tried.next().await {
        swaps.extend(alike.iter().map(|remote| (remote.name().to_owned(), swap.clone())));
    }
    swaps
}

async fn try_out(
    remote: &Remote,
    setup: Setup,
    supply: Supply,
    wanted: Version,
    work: &str,
) -> Result<RuntimeSwap, Error> {
    for file in &supply.files {
        remote.stage(&file.artifact).await?;
    }
    let runc = remote.stage_containerd(work, wanted, &supply).await?;
    let settings_of = |dry_run: &DryRun, which: &str| {
        let why = dry_run.complaint.as_deref().unwrap_or("it printed no settings");
        let settings = dry_run.settings.as_deref().and_then(Settings::parse);
        settings.ok_or_else(|| Error::Host(format!("the {which} containerd does not take {}: {why}", setup.file)))
    };
    let old = remote.try_containerd(work, false, &setup.text).await?;
    let before = settings_of(&old, "present")?;
    let mut new = remote.try_containerd(work, true, &setup.text).await?;
    let rewritten = before.spelt_out(&settings_of(&new, "new")?, &setup.text);
    if let Some((text, _)) = &rewritten {
        new = remote.try_containerd(work, true, text).await?;
    }
    let mut faults = before.lost_in(&settings_of(&new, "new")?, wanted);
    if old.serves_the_kubelet && !new.serves_the_kubelet {
        let why = new.complaint.as_deref().unwrap_or("its CRI plugin is not loaded");
        faults.insert("cri".into(), format!("it would not serve the kubelet: {why}"));
    }
    Ok(RuntimeSwap { supply, setup, runc, rewritten, faults, is_untried: !old.serves_the_kubelet })
}
