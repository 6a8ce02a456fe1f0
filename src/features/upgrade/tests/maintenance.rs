//! Plans with one drain for each host, the runtime and the OS, canaries, and an estimate.

use std::time::Duration;

use super::{Request, host, node, plan_with, steps};
use crate::{
    action::{StepSpec, built_in_names, specs},
    facts::{Hold, Release, Survey, Workload},
    features::{
        upgrade::{Hop, route::project},
        upkeep::{OsUpdates, RUNTIME_SWAP, RuntimeSwap, Upkeep},
    },
    inventory::{MaxUnavailable, OsSettings, Reboot},
    model::{Journal, Timings, Version},
    plan::{Felt, Plan},
    report,
    simulation::{NEW, OLD, SimulatedFleet},
};

const CONTAINERD: Version = Version::new(2, 1, 9);

/// From `OLD` to the minor release `last`, planned as the gatherer does it.
fn route(last: u16, change: impl Fn(&mut Request, &mut Survey)) -> Plan {
    let fleet = SimulatedFleet::new(1, 2);
    let version = |minor| (minor <= last).then_some(Version { minor, ..NEW });
    let mut request = Request::new(fleet.options());
    let mut survey = fleet.survey();
    request.hop.next = version(NEW.minor + 1);
    change(&mut request, &mut survey);
    let now = survey.clone();
    for minor in NEW.minor + 1..=last {
        project(&mut survey, request.plan(&now).last_hop(), request.options.inventory.containerd);
        survey.release = version(minor).map(|version| Ok(Release { version, images: vec![] }));
        let hop = Hop { target: version(minor), next: version(minor + 1), later: vec![], ..request.hop.clone() };
        let later = hop.foresee(&request.options, &mut survey, false);
        request.hop.later.push(later);
    }
    request.plan(&now)
}

/// The minor releases in whose hop the host has such a step.
fn hops_with(plan: &Plan, name: &str, wanted: &StepSpec) -> Vec<u16> {
    let has = |hop: &&Plan| hop.steps().any(|(task, step)| task.host == name && step.action.is(wanted));
    plan.hops().filter(has).filter_map(|hop| Some(hop.target?.minor)).collect()
}

fn ask_for_upkeep(request: &mut Request, reboot: Reboot, updates: OsUpdates) {
    request.options.inventory.containerd = Some(CONTAINERD);
    request.options.inventory.os = OsSettings { update: true, reboot };
    let hosts = || request.options.selected.iter().cloned();
    request.hop.upkeep = Some(Upkeep {
        os: hosts().map(|host| (host, Ok(updates.clone()))).collect(),
        runtime: hosts().map(|host| (host, Ok(RuntimeSwap::default()))).collect(),
        offered: vec![],
    });
}

fn a_kernel() -> OsUpdates {
    OsUpdates { packages: vec!["kernel".into()], reboot: None }
}

fn journal(done: &[&str], begun: &[&str]) -> std::collections::BTreeMap<String, Journal> {
    let keys = |steps: &[&str]| steps.iter().map(|step| Journal::key("workers", step)).collect();
    [(format!("upgrade-{NEW}"), Journal { begun: keys(&[done, begun].concat()), done: keys(done), note: None })].into()
}

/// Every host is at `NEW`.
fn upgraded(workers: usize) -> SimulatedFleet {
    let mut fleet = SimulatedFleet::new(1, workers);
    fleet.configured = NEW;
    fleet.kube_proxy = NEW;
    for machine in fleet.machines.values_mut() {
        machine.kubeadm = NEW;
        machine.kubelet = NEW;
        machine.staged = true;
        machine.control_plane = machine.control_plane.and(Some(NEW));
    }
    fleet
}

#[test]
fn a_worker_is_drained_as_seldom_as_skew_allows() {
    let drains = |last, every_hop| {
        let plan = route(last, |request, _| request.options.inventory.rollout.drain_every_hop = every_hop);
        assert!(!plan.findings.iter().any(|finding| finding.check == "skew"), "{:?}", plan.findings);
        assert_eq!(hops_with(&plan, "m1", &specs::DRAIN), Vec::from_iter(NEW.minor..=last));
        assert_eq!(hops_with(&plan, "w1", &specs::VERIFY), hops_with(&plan, "w1", &specs::KUBELET));
        hops_with(&plan, "w1", &specs::DRAIN)
    };
    assert_eq!([drains(35, false), drains(37, false), drains(35, true)], [vec![35], vec![35, 37], vec![33, 34, 35]]);
}

#[test]
fn what_stands_in_a_late_drains_way_blocks_before_the_first_hop() {
    type Fault = fn(&mut Request, &mut Survey);
    let faults: [(&str, Fault); 3] = [
        ("drain", |_, survey| node(survey, "w2").with_emptydir.push("a/b".into())),
        ("health", |_, survey| node(survey, "w2").ready = false),
        ("ssh", |_, survey| super::unreachable(survey, "w2", "ssh")),
    ];
    for (check, fault) in faults {
        let blockers = route(35, fault).findings.into_iter().filter(|finding| finding.blocks);
        assert_eq!(Vec::from_iter(blockers.map(|finding| finding.check)), [check]);
    }
}

#[test]
fn the_runtime_goes_in_the_last_drain_unless_a_kubelet_on_the_way_needs_it() {
    let swaps = |last, name| {
        let plan = route(last, |request, _| {
            request.options.inventory.containerd = Some(CONTAINERD);
            request.hop.upkeep = Some(Upkeep::default());
        });
        hops_with(&plan, name, &RUNTIME_SWAP)
    };
    assert_eq!([swaps(35, "m1"), swaps(35, "w1"), swaps(39, "m1"), swaps(39, "w1")], [[35], [35], [38], [38]]);
}

#[test]
fn upkeep_shares_the_kubelets_drain_and_needs_no_hop() {
    let with_a_hop =
        plan_with(&SimulatedFleet::new(1, 1), |request, _| ask_for_upkeep(request, Reboot::IfNeeded, a_kernel()));
    let all = "gate, drain, runtime-swap, kubeadm-node, kubelet, os-packages, os-reboot, uncordon, ready";
    assert_eq!(steps(&with_a_hop, "w1"), format!("push, fetch-updates, {all}, verify, clean-up"));

    let alone = |reboot, updates| {
        plan_with(&upgraded(1), |request, survey| {
            ask_for_upkeep(request, reboot, updates);
            ["m1", "w1"].into_iter().for_each(|name| host(survey, name).containerd = Some(CONTAINERD));
        })
    };
    let plan = alone(Reboot::Never, a_kernel());
    assert!(!plan.is_blocked(), "{:?}", plan.findings);
    assert_eq!(steps(&plan, "w1"), "fetch-updates, gate, drain, os-packages, uncordon, ready, verify, clean-up");
    assert!(steps(&plan, "m1").contains("fresh-snapshot") && !steps(&plan, "m1").contains("backup"));
    assert!(alone(Reboot::IfNeeded, OsUpdates::default()).stages.is_empty());
    assert!(
        steps(&alone(Reboot::Always, OsUpdates::default()), "w1")
            .contains("drain, os-reboot, uncordon, ready, verify, seal")
    );
}

#[test]
fn a_rerun_reboots_no_host_twice_and_finishes_one_that_it_finds_rebooting() {
    let mut fleet = upgraded(2);
    fleet.machine("w1").journals = journal(&["drain", "os-packages", "os-reboot", "uncordon", "ready"], &[]);
    fleet.machine("w2").journals = journal(&["drain", "os-packages"], &["os-reboot"]);
    fleet.machine("w2").cordoned_by_us = true;
    let plan = plan_with(&fleet, |request, _| {
        ask_for_upkeep(request, Reboot::Always, a_kernel());
        request.options.inventory.containerd = None;
    });
    assert!(!plan.is_blocked(), "{:?}", plan.findings);
    assert_eq!(steps(&plan, "w1"), "verify, seal, clean-up");
    assert!(steps(&plan, "w2").starts_with("gate, drain, os-reboot, uncordon, ready"));
    assert!(!steps(&plan, "m1").contains("fresh-snapshot"));
}

fn workers_stage(plan: &Plan) -> String {
    let text = report::plan::render(plan).replace(": gate, drain, kubeadm-node, kubelet, uncordon, ready", "");
    let lines = text.lines().skip_while(|line| !line.contains(". workers")).skip(1);
    lines.take_while(|line| line.starts_with(' ')).map(str::trim).collect::<Vec<_>>().join("; ")
}

#[test]
fn canaries_are_named_or_one_of_each_kind() {
    let fleet = SimulatedFleet::new(1, 5);
    let mixed = |survey: &mut Survey| {
        host(survey, "w3").os = "Other".into();
        host(survey, "w5").containerd = Some(CONTAINERD);
        node(survey, "w1").held.insert("a/job".into(), Hold::Job);
    };
    let by_kind = plan_with(&fleet, |_, survey| mixed(survey));
    assert_eq!(workers_stage(&by_kind), "w2, w3, w5, as canaries; w1, w4; after the canaries: probe");
    let named = plan_with(&fleet, |request, survey| {
        mixed(survey);
        request.options.inventory.rollout.canaries = ["w4".to_owned()].into();
        request.options.inventory.rollout.soak = Some(Duration::from_mins(30));
    });
    assert_eq!(workers_stage(&named), "w4, as canaries; w1, w2, w3, w5; after the canaries: canary-soak (30m)");
}

#[test]
fn the_next_night_takes_a_snapshot_and_ends_the_soak_before_any_worker() {
    let mut fleet = upgraded(3);
    fleet.machine("m1").backed_up = true;
    fleet.machine("w1").journals = journal(&["drain", "kubeadm-node", "kubelet", "uncordon", "ready"], &[]);
    for name in ["w2", "w3"] {
        fleet.machine(name).kubelet = OLD;
    }
    // Its drain was undone when the window closed.
    fleet.machine("w3").journals = journal(&[], &["drain"]);
    let plan = plan_with(&fleet, |request, _| request.options.inventory.rollout.soak = Some(Duration::from_mins(30)));
    assert_eq!(workers_stage(&plan), "w2, w3; before them: canary-soak (30m)");
    assert_eq!(steps(&plan, "m1"), "probe, fresh-snapshot, verify, probe, clean-up");
}

#[test]
fn the_estimate_is_the_clusters_own_times_by_the_window() {
    let estimate = |window| {
        let plan = plan_with(&SimulatedFleet::new(1, 9), |request, survey| {
            request.options.max_unavailable = MaxUnavailable::Hosts(window);
            let time = |name: &str| vec![Duration::from_secs(if name == "kubeadm-node" { 100 } else { 0 })];
            let mut timings = Timings::default();
            timings.learn(&built_in_names().chain([Timings::SURVEY]).map(|name| (name.into(), time(name))).collect());
            host(survey, "m1").timings = Some(timings);
        });
        let estimate = plan.brief.unwrap().estimate;
        assert!(
            estimate.basis.starts_with("From this cluster's own") && !estimate.basis.contains("usual"),
            "{estimate:?}"
        );
        estimate.seconds
    };
    assert_eq!([estimate(1), estimate(4)], [900, 300]);
}

#[test]
fn the_run_that_only_ends_an_upgrade_still_names_the_way_back() {
    let mut fleet = SimulatedFleet::new(1, 1);
    (fleet.configured, fleet.kube_proxy) = (NEW, NEW);
    for machine in fleet.machines.values_mut() {
        (machine.kubeadm, machine.kubelet) = (NEW, NEW);
        machine.control_plane = machine.control_plane.map(|_| NEW);
    }
    fleet.machine("m1").backed_up = true;
    fleet.machine("w1").journals = journal(&["drain", "kubelet"], &["uncordon"]);
    fleet.machine("w1").cordoned_by_us = true;
    let way_back = plan_with(&fleet, |_, _| {}).brief.unwrap().way_back.concat();
    assert!(way_back.contains("`upkeel rollback") && !way_back.contains("no part"), "{way_back}");
}

#[test]
fn the_brief_says_what_is_down_and_a_blocked_plan_keeps_its_steps() {
    let plan = plan_with(&SimulatedFleet::new(1, 2), |_, survey| {
        let on = |nodes: &[&str]| Workload {
            surges: false,
            nodes: nodes.iter().map(|node| (format!("{node}.example"), 1)).collect(),
            unmanaged: false,
        };
        survey.cluster.as_mut().unwrap().workloads =
            [("a/web".into(), on(&["w1", "w2"])), ("a/db".into(), on(&["w2"]))].into();
        node(survey, "w1").held.insert("a/job-x".into(), Hold::Job);
        node(survey, "w1").with_emptydir.push("a/b".into());
    });
    let brief = plan.brief.as_ref().unwrap();
    let effects = Vec::from_iter(brief.workloads.iter().map(|one| (one.workload.as_str(), one.effect)));
    assert_eq!(effects, [("a/db", Felt::Down), ("a/job-x", Felt::GivenTime), ("a/web", Felt::Moves)]);
    assert_eq!(brief.api.times_away, 1);
    assert!(plan.is_blocked() && workers_stage(&plan).starts_with("w1, w2"));
    assert!(report::markdown::render("t", "v", &plan).contains("| kubelet | v1.32.3 | v1.33.4 | m1, w1, w2 |"));
}
