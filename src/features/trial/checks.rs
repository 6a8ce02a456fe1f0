//! Whether a trial can work, and what would stand in the way of finishing it.

use std::collections::BTreeSet;

use super::{
    FLAG, manifest, settled_version,
    stages::{self, TrialWork},
};
use crate::{
    facts::{COMPONENTS, Emulation, command},
    features::upgrade::{self, Hop, RELEASES},
    model::{Next, Version, text, upgrade_journal},
    plan::{self, Check, FleetState, Review},
};

/// The upgrade's checks that hold for a trial too. Its others only foretell how finishing would go.
const SHARED: [&str; 21] = [
    "ssh",
    "host-key",
    "sudo",
    "lock",
    "cluster-identity",
    "resume",
    "api",
    "health",
    "storage",
    "node-match",
    "relay",
    "runtime",
    "skew",
    "backup",
    "manifest-folder",
    "certificates",
    "clock",
    "disk",
    "flags",
    "release",
    "tools",
];

pub fn all() -> Vec<Check<Hop>> {
    let mut checks = upgrade::checks::all();
    checks.retain(|check| SHARED.contains(&check.name));
    let own = [
        Check::firm("trial", possible).of_the_arguments(),
        Check::firm("trial", manifests),
        Check::firm("bundle", release).of_the_arguments(),
        Check::allowable("images", images),
        Check::allowable("alpha", alpha),
        Check::allowable("emulation", unbroken),
        Check::allowable("etcd", etcd).passing(),
        Check::firm("trial", finishing),
    ];
    checks.extend(own.map(Check::with_api));
    checks
}

pub struct Refusal {
    why: String,
    fix: String,
    /// The same command without the flag is the way on.
    upgrade_instead: bool,
}

/// Why there can be no trial of `target`, as far as the versions tell.
pub fn refusal(state: &FleetState, target: Version) -> Option<Refusal> {
    let from = settled_version(state)?;
    let without = |why: String| Some(Refusal { why, fix: format!("upgrade without {FLAG}"), upgrade_instead: true });
    let otherwise = |why: String, fix: String| Some(Refusal { why, fix, upgrade_instead: false });
    if let Some(other) = state.survey.trial().filter(|other| *other != target) {
        return otherwise(format!("{other} is on trial already"), "finish that trial or roll it back first".into());
    }
    match target.minors_ahead_of(from) {
        ..0 => return otherwise(format!("{target} is older than {from}"), "choose the next minor release".into()),
        0 if target == from => return without(format!("the control plane is at {target} already")),
        0 => {
            return without(format!(
                "{from} to {target} is a patch upgrade, which needs no trial: `upkeel rollback` undoes one at any time, \
                 and keeps etcd's data"
            ));
        }
        1 => {}
        hops => {
            let next = Version { minor: from.minor + 1, ..from }.minor_release();
            let fix = format!("try a release of {next}, or upgrade to the minor release before {target} first");
            return otherwise(format!("{from} to {target} is {hops} hops, and a trial is of one"), fix);
        }
    }
    if target < RELEASES.emulation {
        let first = RELEASES.emulation.minor_release();
        return without(format!(
            "{target} cannot emulate {}; the first release that can emulate is {first}",
            from.minor_release()
        ));
    }
    let finishing = upgrade_journal(target);
    let (host, _) = state.nodes().find(|(host, facts)| {
        let components = COMPONENTS.iter().filter_map(|name| facts.settled_version(name));
        let kubelet = state.survey.node(&host.name).and_then(|node| node.kubelet);
        components.chain(kubelet).any(|version| version.minors_ahead_of(from) > 0)
            || facts.journals.get(&finishing).is_some_and(|journal| !journal.is_empty())
    })?;
    without(format!("the upgrade to {} has begun on {} without the emulation", target.minor_release(), host.name))
}

fn work(review: &Review<Hop>) -> Option<TrialWork> {
    TrialWork::new(review.state, review.facts.target?)
}

fn possible(review: &mut Review<Hop>) {
    let state = review.state;
    let Some(Refusal { why, fix, upgrade_instead }) = review.facts.target.and_then(|to| refusal(state, to)) else {
        return;
    };
    let next = if upgrade_instead { Next::Instead(state.options.command.without(&[FLAG], &[])) } else { Next::Unknown };
    review.then(next).block(None, why, fix);
}

fn release(review: &mut Review<Hop>) {
    if let Some(Err(why)) = &review.state.survey.release {
        let fix = "give --bundle a folder with that version's binaries and images; `upkeel bundle create` makes one";
        review.block(None, why, fix);
    }
}

fn manifests(review: &mut Review<Hop>) {
    let state = review.state;
    let Some(trial) = &work(review) else { return };
    for (host, _) in review.inspected() {
        let Some(facts) = state.survey.host(&host.name).filter(|_| host.is_control_plane()) else { continue };
        for (component, new) in stages::manifests(state, host, facts, trial.from) {
            if let Err(why) = new {
                let message = format!("{component}.yaml {why}");
                let fix = format!("change that, or upgrade without {FLAG}");
                review.block(host, message, fix);
            }
        }
    }
}

fn images(review: &mut Review<Hop>) {
    let plan = review.plan;
    let Some(trial) = &work(review) else { return };
    for (host, facts) in review.state.control_planes() {
        let images = trial.manifests_of(&host.name).iter().map(manifest::image);
        let missing: Vec<&str> = images.filter(|image| !plan.will_have_image(&host.name, facts, image)).collect();
        if !missing.is_empty() {
            let message = format!("neither the host nor the bundle has {} for {}", text::list(missing, 3), facts.arch);
            let fix = "add it to the bundle's images/, or set pull = true under [artifacts] if the hosts can pull it";
            review.block(host, message, fix);
        }
    }
}

/// What a flag's list turns on. An entry with no value is on.
fn turned_on<'a>(words: &'a [String], flag: &'a str) -> impl Iterator<Item = &'a str> {
    let entries = words.iter().filter_map(move |word| word.strip_prefix(flag)).flat_map(|list| list.split(','));
    entries.filter_map(|entry| {
        let (name, value) = entry.split_once('=').unwrap_or((entry, "true"));
        let is_on = ["true", "t", "1"].contains(&value.trim().to_lowercase().as_str());
        is_on.then(|| name.trim().trim_start_matches("kube:"))
    })
}

/// An emulated release has the new code of an alpha feature, which may store what the old code cannot read.
fn alpha(review: &mut Review<Hop>) {
    let Some(trial) = &work(review) else { return };
    let known = review.state.cluster().and_then(|cluster| cluster.alpha_gates.as_ref());
    for (host, files) in &trial.manifests {
        for file in files {
            let words = command(&file.pod);
            let mut found: BTreeSet<&str> = BTreeSet::new();
            for gate in turned_on(&words, "--feature-gates=") {
                match known {
                    Some(known) => found.extend(known.get(gate).map(String::as_str)),
                    None => review.about(gate).unknown(host, format!("no API server says whether {gate} is alpha")),
                }
            }
            found.extend(
                turned_on(&words, "--runtime-config=").filter(|api| api.contains("alpha") || *api == "api/all"),
            );
            for name in found {
                let message = format!("{} turns on {name}, and the emulation does not cover what is alpha", file.name);
                let fix = format!("turn it off, or upgrade without {FLAG}");
                review.about(name).block(host, message, fix);
            }
        }
    }
}

fn unbroken(review: &mut Review<Hop>) {
    let survey = review.state.survey;
    if let Some(Emulation::Doubtful(why)) = survey.trial().map(|version| survey.emulation(version)) {
        review.block(None, why, format!("finish the upgrade without {FLAG}, or roll back"));
    }
}

/// A trial restarts no member, so only what the gates would wait for matters.
fn etcd(review: &mut Review<Hop>) {
    if !review.plan.pushes.is_empty() {
        plan::checks::etcd_hazards(review);
    }
}

/// The admin has the whole trial to put these right in.
pub fn finishing(review: &mut Review<Hop>) {
    let FleetState { options, survey, .. } = *review.state;
    let hop = review.facts;
    if work(review).is_none() || !review.state.selects_every_control_plane() {
        return;
    }
    let state = FleetState::new(options, survey, hop.journal(), true);
    let mut checks = upgrade::checks::all();
    checks.retain(|check| !SHARED.contains(&check.name));
    for finding in plan::review(&state, hop, &upgrade::plan(&state, hop), &checks) {
        if finding.blocks {
            let message = format!("`{}` would block the upgrade that finishes it: {}", finding.check, finding.message);
            review.warn(finding.host.as_deref(), message, finding.fix);
        }
    }
}
