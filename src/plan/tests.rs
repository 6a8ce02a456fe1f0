//! The rules that every plan is held to, whatever its playbook says.

use super::{Brief, FleetState, Plan};
use crate::{
    facts::*,
    features::run_playbook::RunPlaybook,
    model::{source::Source, *},
    playbook::{Playbook, Purpose},
    run::checked_plan,
    simulation::SimulatedFleet,
};

const DRAIN: &str = "{ uses = 'drain' }, { run = 'x' }, { uses = 'uncordon' }";

fn plan(fleet: &SimulatedFleet, survey: &Survey, strategy: &str, steps: &str) -> Plan {
    let text = format!("[[stage]]\nname = 's'\nhosts = 'all'\nstrategy = '{strategy}'\nstep = [{steps}]");
    let playbook = Playbook::parse(&Source::new("p.toml", &text), Purpose::Run).unwrap();
    checked_plan(&RunPlaybook { playbook, restart: false }, &fleet.options(), survey, &())
}

fn steps(plan: &Plan, host: &str) -> String {
    let own = plan.stages[0].tasks.iter().filter(|task| task.host == host).flat_map(|task| &task.steps);
    text::list(own.map(|step| &step.name), 99)
}

fn node<'a>(survey: &'a mut Survey, host: &str) -> &'a mut NodeFacts {
    survey.cluster.as_mut().unwrap().nodes.get_mut(&format!("{host}.example")).unwrap()
}

#[test]
fn quorum_members_go_one_at_a_time_behind_a_gate() {
    let mut fleet = SimulatedFleet::new(3, 1);
    let mut survey = fleet.survey();
    for name in ["e1", "e2", "e3"] {
        fleet.inventory.hosts.push(Host { name: name.into(), role: Role::Etcd, address: None, port: None, user: None });
        survey.hosts.insert(name.into(), Ok(HostFacts::default()));
    }
    for strategy in ["parallel", "rolling"] {
        for (step, expected) in [("{ uses = 'reboot' }", "gate, reboot, health"), ("{ run = 'x' }", "gate, run")] {
            let plan = plan(&fleet, &survey, strategy, step);
            assert_eq!([steps(&plan, "m2"), steps(&plan, "e2")], [expected; 2]);
            assert!(plan.stages[0].tasks.iter().all(|task| task.exclusive == (task.host != "w1")));
        }
    }
}

#[test]
fn a_worker_that_is_a_member_of_an_external_etcd_goes_alone_too() {
    let fleet = SimulatedFleet::new(1, 3);
    let mut survey = fleet.survey();
    survey.hosts.get_mut("w3").unwrap().as_mut().unwrap().runs_etcd = true;
    let manifests = &mut survey.hosts.get_mut("m1").unwrap().as_mut().unwrap().manifests;
    manifests.remove("etcd");
    let client = EtcdClient { servers: vec!["https://w2.example:2379".into()], ..EtcdClient::default() };
    manifests.get_mut("kube-apiserver").unwrap().etcd = Some(client);
    let plan = plan(&fleet, &survey, "rolling", DRAIN);
    let order = Vec::from_iter(plan.stages[0].tasks.iter().map(|task| (task.host.as_str(), task.exclusive)));
    assert_eq!(order, [("m1", true), ("w2", true), ("w3", true), ("w1", false)]);
    assert_eq!(steps(&plan, "w2"), "gate, drain, run, uncordon, ready, health");
}

#[test]
fn a_drain_has_a_gate_before_it_and_is_followed_by_ready() {
    let fleet = SimulatedFleet::new(1, 1);
    let plan = plan(&fleet, &fleet.survey(), "rolling", DRAIN);
    assert_eq!(steps(&plan, "w1"), "gate, drain, run, uncordon, ready");
    assert_eq!(steps(&plan, "m1"), "gate, drain, run, uncordon, ready, health");
}

#[test]
fn the_api_is_not_said_to_stay_up_under_the_admins_own_steps() {
    let fleet = SimulatedFleet::new(1, 1);
    let survey = fleet.survey();
    let options = fleet.options();
    let state = FleetState::new(&options, &survey, "run-p".into(), true);
    let said = |steps| Brief::of(&state, &plan(&fleet, &survey, "rolling", steps)).unwrap().api.detail;
    assert!(said("{ run = 'x' }").contains("cannot know"));
    assert_eq!(said("{ uses = 'gate' }"), "upkeel restarts no API server.");
}

#[test]
fn a_mark_with_no_cordon_and_no_journal_does_not_make_a_host_resumed() {
    let mut fleet = SimulatedFleet::new(1, 3);
    fleet.machines.values_mut().for_each(|machine| machine.evicted = true);
    fleet.machine("w2").journals.entry("run-p".into()).or_default().begin("s/drain");
    fleet.machine("w3").cordoned_by_us = true;
    let plan = plan(&fleet, &fleet.survey(), "rolling", DRAIN);
    let resumed: Vec<&str> = plan.stages[0].tasks.iter().filter(|task| task.resumed).map(|task| &*task.host).collect();
    assert_eq!(resumed, ["w2", "w3"]);
}

#[test]
fn only_what_was_unready_before_the_work_reached_a_host_is_excused() {
    let mut fleet = SimulatedFleet::new(1, 3);
    for host in ["w2", "w3"] {
        fleet.machine(host).journals.entry("run-p".into()).or_default().begin("s/drain");
    }
    let unready = Unready { daemons: ["a/old".to_owned()].into(), ..Unready::default() };
    fleet.machine("w2").journals.get_mut("run-p").unwrap().note = Some(Note { unready, ..Note::default() });
    let mut survey = fleet.survey();
    node(&mut survey, "w1").unready_daemons = ["a/old".to_owned()].into();
    for host in ["w2", "w3"] {
        node(&mut survey, host).unready_daemons = ["a/old", "a/new"].map(String::from).into();
    }
    let plan = plan(&fleet, &survey, "rolling", DRAIN);
    for host in ["w1", "w2", "w3"] {
        assert_eq!(Vec::from_iter(&plan.excused(host).daemons), ["a/old"], "{host}");
    }
    assert!(plan.findings.iter().any(|finding| finding.fix.contains("--allow daemons=a/new")));
}

#[test]
fn only_the_last_runs_jobs_are_reported() {
    let mut fleet = SimulatedFleet::new(1, 1);
    fleet.generation = 5;
    let mut survey = fleet.survey();
    let failed = |generation| JobRecord {
        id: String::new(),
        step: format!("try-{generation}"),
        run: String::new(),
        locked: true,
        generation,
        phase: JobPhase::Finished,
        timeout_seconds: 1,
        grace_seconds: 1,
        trouble: Some("failed".into()),
    };
    survey.hosts.get_mut("w1").unwrap().as_mut().unwrap().jobs = vec![failed(4), failed(5)];
    let findings = plan(&fleet, &survey, "serial", "{ run = 'x' }").findings;
    assert!(matches!(&findings[..], [only] if only.message.starts_with("try-5")), "{findings:?}");
}
