use super::*;
use crate::{
    facts::{Etcd, EtcdMember, Removals, RestorePhase, Restoring},
    features::upgrade::Upgrade,
    model::{Next, text},
    run::checked_plan,
    simulation::SimulatedFleet,
};

struct Case {
    options: Options,
    survey: Survey,
    leaving: Leaving,
}

impl Case {
    /// Three control planes, each of which is the ID of its own etcd member, and two workers.
    fn new(name: &str) -> Self {
        let fleet = SimulatedFleet::new(3, 2);
        let names = ["m1", "m2", "m3"].map(String::from);
        let members = names.clone().map(|name| (name.clone(), name));
        let member =
            |id: String| EtcdMember { id, has_leader: true, members: members.clone().into(), ..EtcdMember::default() };
        let leaving = Leaving {
            name: name.into(),
            is_powered_off: false,
            names: vec![name.into()],
            node: Some(format!("{name}.example")),
            traits: None,
            pods: Ok(vec!["shop/db-0".into()]),
            etcd: Etcd(names.clone().map(|name| (name.clone(), Ok(member(name)))).into()),
            member: names.into_iter().find(|own| own == name),
            unfinished_work: None,
        };
        Self { options: Options { subject: Some(name.into()), ..fleet.options() }, survey: fleet.survey(), leaving }
    }

    fn without(mut self, host: &str) -> Self {
        self.survey.lose(host);
        self.leaving.etcd.0.remove(host);
        self
    }

    fn powered_off(mut self) -> Self {
        self.leaving.is_powered_off = true;
        self
    }

    fn plan(&self) -> Plan {
        let remove = Remove { name: self.leaving.name.clone(), is_powered_off: self.leaving.is_powered_off };
        checked_plan(&remove, &self.options, &self.survey, &self.leaving)
    }

    fn steps(&self) -> String {
        let plan = self.plan();
        assert!(!plan.is_blocked(), "{:?}", plan.findings);
        text::list(plan.steps().map(|(task, step)| format!("{} {}", task.host, step.name)), 99)
    }

    #[track_caller]
    fn is_blocked_by(&self, words: &str) -> Next {
        let findings = self.plan().findings;
        let blocker = findings.iter().find(|finding| finding.blocks && finding.message.contains(words));
        blocker.unwrap_or_else(|| panic!("{findings:#?}")).next.clone()
    }
}

#[test]
fn a_live_host_is_drained_and_stopped_before_its_member_and_its_node_go() {
    let own = "m3 gate, m3 drain, m3 pods-moved, m3 note-removal, m3 stop-node";
    assert_eq!(Case::new("m3").steps(), format!("{own}, m2 remove-member, m2 delete-node, m3 clean-up"));
    assert!(Case::new("w1").steps().ends_with("w1 stop-node, m3 delete-node, w1 clean-up"));
}

#[test]
fn a_dead_hosts_pods_are_given_up_only_on_the_admins_word() {
    let dead = || Case::new("m3").without("m3");
    assert_eq!(dead().is_blocked_by("shop/db-0"), Next::With("--powered-off"));
    assert_eq!(dead().powered_off().steps(), "m2 note-removal, m2 remove-member, m2 delete-node");
    Case::new("m3").powered_off().is_blocked_by("its Node is Ready");

    let mut cut_off = dead();
    cut_off.survey.cluster.as_mut().unwrap().nodes.get_mut("m3.example").unwrap().ready = true;
    cut_off.is_blocked_by("its Node is Ready");
}

#[test]
fn a_removal_keeps_etcds_quorum_and_leaves_an_external_etcd_alone() {
    Case::new("m3").without("m2").is_blocked_by("no quorum");
    let mut external = Case::new("m3");
    external.leaving.etcd.0 =
        external.leaving.etcd.0.into_iter().map(|(host, answer)| (format!("https://{host}"), answer)).collect();
    external.is_blocked_by("external etcd");
}

#[test]
fn in_a_restore_that_has_the_api_down_a_dead_host_is_only_left_out() {
    let mut case = Case::new("m3").without("m3").powered_off();
    case.survey.cluster = Err("no answer".into());
    case.leaving = Leaving { node: None, member: None, pods: Ok(vec![]), ..case.leaving };
    case.is_blocked_by("could not be checked");
    let restoring = Restoring { work: "rollback".into(), backup: "b".into(), phase: RestorePhase::Stopped };
    case.survey.hosts.get_mut("m1").unwrap().as_mut().unwrap().restoring = Some(restoring);
    assert_eq!(case.steps(), "m2 note-removal");
}

#[test]
fn a_removed_host_whose_node_is_ready_is_not_left_out_in_silence() {
    let mut case = Case::new("w1").without("w1");
    let hosts = [("w1".to_owned(), Removal { node: Some("w1.example".into()), ..Removal::default() })].into();
    case.survey.hosts.get_mut("m1").unwrap().as_mut().unwrap().removals =
        Some(Removals { hosts, ..Removals::default() });
    case.survey.hosts.remove("w1");
    let options = Options { subject: None, ..case.options.without_removed(&["w1".to_owned()].into()) };
    let hop = SimulatedFleet::hop();
    let upgrade =
        |survey: &Survey| checked_plan(&Upgrade::new(hop.target, hop.playbook.clone(), vec![]), &options, survey, &hop);
    assert!(!upgrade(&case.survey).is_blocked());
    case.survey.cluster.as_mut().unwrap().nodes.get_mut("w1.example").unwrap().ready = true;
    assert!(upgrade(&case.survey).is_blocked());
}

#[test]
fn a_finished_removal_is_not_repeated() {
    let mut case = Case::new("w1").without("w1");
    case.survey.cluster.as_mut().unwrap().nodes.remove("w1.example");
    case.leaving = Leaving { node: None, pods: Ok(vec![]), ..case.leaving };
    let hosts = [("w1".to_owned(), Removal { node: Some("w1.example".into()), ..Removal::default() })].into();
    case.survey.hosts.get_mut("m1").unwrap().as_mut().unwrap().removals =
        Some(Removals { hosts, ..Removals::default() });
    assert_eq!(case.steps(), "");
}
