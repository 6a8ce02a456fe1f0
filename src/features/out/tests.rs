use super::*;
use crate::{
    facts::{Out, Survey},
    features::upgrade::Upgrade,
    model::{Next, text},
    plan::{Options, Plan},
    run::checked_plan,
    simulation::SimulatedFleet,
};

fn take_out(options: &Options, survey: &Survey, host: &str, is_powered_off: bool) -> Plan {
    let options = Options { subject: Some(host.into()), ..options.clone() };
    let host = options.inventory.hosts.iter().find(|own| own.name == host).unwrap().clone();
    let operation = TakeOut { host, reason: "a disk".into(), is_powered_off };
    checked_plan(&operation, &options, survey, &operation)
}

fn bring_in(options: &Options, survey: &Survey, host: &str) -> Plan {
    let host = options.inventory.hosts.iter().find(|own| own.name == host).unwrap().clone();
    checked_plan(&BringIn { host: host.clone() }, options, survey, &host)
}

fn upgrade(options: &Options, survey: &Survey) -> Plan {
    let hop = SimulatedFleet::hop();
    checked_plan(&Upgrade::new(hop.target, hop.playbook.clone(), vec![]), options, survey, &hop)
}

fn mark(survey: &mut Survey, host: &str) {
    let node = survey.cluster.as_mut().unwrap().nodes.get_mut(&format!("{host}.example")).unwrap();
    node.cordoned = true;
    node.out_mark = Some(Out { format: Out::FORMAT, reason: "a disk".into(), cordoned: true, ..Out::default() });
}

fn steps(plan: &Plan) -> String {
    assert!(!plan.is_blocked(), "{:?}", plan.findings);
    text::list(plan.steps().map(|(task, step)| format!("{} {}", task.host, step.name)), 99)
}

fn blockers(plan: &Plan) -> String {
    text::list(plan.findings.iter().filter(|finding| finding.blocks).map(|finding| &finding.check), 99)
}

#[test]
fn a_host_is_drained_behind_the_gate_and_not_uncordoned() {
    let fleet = SimulatedFleet::new(3, 2);
    let (options, mut survey) = (fleet.options(), fleet.survey());
    let out = steps(&take_out(&options, &survey, "w1", false));
    assert_eq!(out, "w1 gate, w1 drain, w1 pods-moved, w1 take-out, w1 clean-up");
    assert_eq!(steps(&bring_in(&options, &survey, "w1")), "");
    mark(&mut survey, "w1");
    assert_eq!(steps(&take_out(&options, &survey, "w1", false)), "w1 take-out, w1 clean-up");
    assert_eq!(steps(&bring_in(&options, &survey, "w1")), "w1 bring-in, w1 ready, w1 clean-up");
}

#[test]
fn a_host_that_is_out_counts_against_the_window_and_the_quorum() {
    let fleet = SimulatedFleet::new(3, 2);
    let (options, mut survey) = (fleet.options(), fleet.survey());
    assert_eq!(blockers(&take_out(&options, &survey, "m2", false)), "");
    mark(&mut survey, "w1");
    mark(&mut survey, "m1");
    assert_eq!(blockers(&take_out(&options, &survey, "w2", false)), "capacity");
    assert_eq!(blockers(&take_out(&options, &survey, "m2", false)), "quorum");
}

#[test]
fn only_a_host_that_nothing_hears_from_can_be_powered_off() {
    let fleet = SimulatedFleet::new(1, 2);
    let (options, mut survey) = (fleet.options(), fleet.survey());
    assert_eq!(blockers(&take_out(&options, &survey, "w1", true)), "host");
    survey.cluster.as_mut().unwrap().nodes.get_mut("w1.example").unwrap().ready = false;
    assert_eq!(blockers(&take_out(&options, &survey, "w1", true)), "host");
    survey.lose("w1");
    assert_eq!(steps(&take_out(&options, &survey, "w1", true)), "m1 take-out");
}

#[test]
fn an_upgrade_goes_on_without_the_hosts_that_are_out_and_down() {
    let fleet = SimulatedFleet::new(1, 4);
    let mut survey = fleet.survey();
    for host in ["w1", "w2"] {
        mark(&mut survey, host);
        survey.lose(host);
    }
    let plan = upgrade(&fleet.options(), &survey);
    assert!(steps(&plan).contains("w3 kubelet"));
    assert_eq!(plan.unfinished, ["w1", "w2"]);
    let about_w1: Vec<_> = plan.findings.iter().filter(|finding| finding.host.as_deref() == Some("w1")).collect();
    assert!(about_w1.len() == 1 && about_w1[0].message.contains("a disk"), "{about_w1:?}");
}

#[test]
fn lost_workers_block_an_upgrade_unless_that_many_are_tolerated_and_none_is_a_canary() {
    let fleet = SimulatedFleet::new(3, 5);
    let (mut options, mut survey) = (fleet.options(), fleet.survey());
    survey.lose("w1");
    let plan = upgrade(&options, &survey);
    let blocker = plan.findings.iter().find(|finding| finding.blocks).unwrap();
    assert_eq!((blockers(&plan).as_str(), &blocker.next), ("ssh", &Next::Without(vec!["w1".into()])));

    survey.lose("w2");
    options.inventory.rollout.tolerate_lost = 1;
    assert!(upgrade(&options, &survey).is_blocked());
    options.inventory.rollout.tolerate_lost = 3;
    options.inventory.rollout.canaries = ["w3".to_owned()].into();
    let plan = upgrade(&options, &survey);
    assert!(steps(&plan).contains("w5 kubelet"));
    assert_eq!((plan.tolerance.most, text::list(&plan.tolerance.among, 9).as_str()), (1, "w4, w5"));

    let mut without_the_canary = survey.clone();
    without_the_canary.lose("w3");
    assert!(upgrade(&options, &without_the_canary).is_blocked());
    survey.lose("m2");
    assert_eq!(blockers(&upgrade(&options, &survey)), "ssh");
}
