//! Plans of an upgrade, for a simulated fleet.

mod maintenance;
mod restarts;

use std::time::Duration;

use super::{
    Hop, Upgrade,
    route::{Waypoint, project, waypoints},
};
use crate::{
    facts::*,
    inventory::MaxUnavailable,
    model::{source::Source, *},
    plan::{Options, Plan},
    playbook::{Playbook, Purpose},
    report,
    run::checked_plan,
    simulation::{NEW, OLD, SimulatedFleet},
    steps::TakeBackup,
};

/// All that an upgrade is asked with.
#[derive(Clone)]
pub struct Request {
    pub options: Options,
    pub hop: Hop,
}

impl Request {
    pub fn new(options: Options) -> Self {
        Self { options, hop: SimulatedFleet::hop() }
    }

    pub fn plan(&self, survey: &Survey) -> Plan {
        checked_plan(&Upgrade::new(Some(NEW), self.hop.playbook.clone(), vec![]), &self.options, survey, &self.hop)
    }
}

fn plan_with(fleet: &SimulatedFleet, change: impl FnOnce(&mut Request, &mut Survey)) -> Plan {
    let mut request = Request::new(fleet.options());
    let mut survey = fleet.survey();
    change(&mut request, &mut survey);
    request.plan(&survey)
}

fn blockers(change: impl FnOnce(&mut Request, &mut Survey)) -> Vec<String> {
    let mut checks: Vec<String> = plan_with(&SimulatedFleet::new(3, 3), change)
        .findings
        .into_iter()
        .filter(|f| f.blocks)
        .map(|f| f.check)
        .collect();
    checks.dedup();
    checks
}

fn steps(plan: &Plan, host: &str) -> String {
    text::list(plan.steps().filter(|(task, _)| task.host == host).map(|(_, step)| &step.name), 99)
}

fn host<'a>(survey: &'a mut Survey, name: &str) -> &'a mut HostFacts {
    survey.hosts.get_mut(name).unwrap().as_mut().unwrap()
}

fn node<'a>(survey: &'a mut Survey, name: &str) -> &'a mut NodeFacts {
    survey.cluster.as_mut().unwrap().nodes.get_mut(&format!("{name}.example")).unwrap()
}

fn unreachable(survey: &mut Survey, name: &str, check: &str) {
    survey.hosts.insert(
        name.into(),
        Err(Unreachable { check: check.into(), message: "no".into(), fix: "yes".into(), ..Unreachable::default() }),
    );
}

fn only(request: &mut Request, hosts: &str) {
    request.options.selected = hosts.split(' ').map(str::to_owned).collect();
}

fn lock(holder: &str, silent_seconds: Option<u64>) -> impl FnOnce(&mut Request, &mut Survey) {
    move |_, survey| {
        let facts = host(survey, "m2");
        facts.generation = 7;
        facts.lock = Some(Lock {
            run: "other".into(),
            generation: 7,
            holder: holder.into(),
            started: "noon".into(),
            silent_seconds,
        });
    }
}

fn playbook(stages: &[(&str, &str)], purpose: Purpose) -> Playbook {
    let stage = |(index, (hosts, step))| {
        format!("[[stage]]\nname = 's{index}'\nhosts = '{hosts}'\nstrategy = 'parallel'\nstep = [{{ {step} }}]\n")
    };
    Playbook::parse(&Source::new("p.toml", &stages.iter().copied().enumerate().map(stage).collect::<String>()), purpose)
        .unwrap()
}

#[test]
fn the_whole_upgrade_reads_as_one_list() {
    let plan = plan_with(&SimulatedFleet::new(3, 20), |request, _| {
        request.options.max_unavailable = MaxUnavailable::Percent(10)
    });
    insta::assert_snapshot!(report::plan::render(&plan));
}

#[test]
fn each_check_blocks_on_its_fault_and_only_then() {
    type Fault = fn(&mut Request, &mut Survey);
    let faults: &[(&str, Fault)] = &[
        ("ssh", |_, survey| unreachable(survey, "w1", "ssh")),
        ("ssh", |_, survey| unreachable(survey, "m2", "ssh")),
        ("host-key", |_, survey| unreachable(survey, "w1", "host-key")),
        ("sudo", |_, survey| unreachable(survey, "w1", "sudo")),
        ("tools", |_, survey| host(survey, "w1").missing_tools.push("flock".into())),
        ("runtime", |_, survey| host(survey, "w1").images = None),
        ("cluster-identity", |_, survey| host(survey, "w1").authorities = ["other".to_owned()].into()),
        ("api", |_, survey| survey.cluster = Err("down".into())),
        ("node-match", |_, survey| host(survey, "w1").node_name = Some("w2.example".into())),
        ("node-match", |_, survey| host(survey, "w1").node_name = None),
        ("node-match", |request, _| request.options.inventory.hosts.retain(|host| host.name != "m1")),
        ("node-match", |_, survey| drop(host(survey, "m1").manifests.remove("kube-scheduler"))),
        ("health", |_, survey| node(survey, "w1").ready = false),
        ("health", |_, survey| node(survey, "m1").components.values_mut().for_each(|pod| pod.ready = false)),
        ("drain", |_, survey| node(survey, "w1").with_emptydir.push("a/b".into())),
        ("drain", |_, survey| node(survey, "w1").unmanaged.push("a/b".into())),
        ("bundle", |request, _| {
            request.hop.bundle.contents.binaries.retain(|binary| binary.program != Program::Kubelet)
        }),
        ("bundle", |_, survey| survey.release = Some(Err("wrong version".into()))),
        ("images", |request, _| drop(request.hop.bundle.contents.archives.pop())),
        ("skew", |request, _| request.hop.target = Some(Version::new(1, 34, 0))),
        ("skew", |request, _| request.hop.target = Some(Version::new(1, 32, 2))),
        ("skew", |request, survey| {
            request.options.selected.remove("w3");
            node(survey, "w3").kubelet = Some(Version::new(1, 29, 0));
        }),
        ("order", |request, _| only(request, "m2")),
        ("order", |request, _| only(request, "m3 m2 w1")),
        ("packages", |_, survey| {
            host(survey, "w1").programs.values_mut().for_each(|p| p.package = Some("kubelet".into()))
        }),
        ("backup", |_, survey| {
            survey.cluster.as_mut().unwrap().external_etcd = true;
            ["m1", "m2", "m3"].iter().for_each(|name| host(survey, name).missing_tools.push("etcdctl".into()));
        }),
    ];
    assert_eq!(blockers(|_, _| {}), [""; 0]);
    for (index, (check, fault)) in faults.iter().enumerate() {
        assert_eq!(blockers(fault), [*check], "fault {index}");
        let allowed = blockers(|request, survey| {
            fault(request, survey);
            request.options.allow.0.push(check.parse().unwrap());
        });
        assert_eq!(allowed.is_empty(), matches!(*check, "health" | "drain" | "images" | "backup"), "fault {index}");
    }
}

#[test]
fn a_live_lock_blocks_and_a_dead_one_does_not() {
    assert_eq!(blockers(lock("you@desk", Some(59))), ["lock"]);
    assert_eq!(blockers(lock("me@laptop", Some(2))), ["lock"]);
    for dead in [lock("you@desk", Some(60)), lock("you@desk", None), lock("me@laptop", Some(10))] {
        assert_eq!(blockers(dead), [""; 0]);
    }
}

#[test]
fn hosts_left_out_get_only_the_addon_images_and_are_reported() {
    let plan = plan_with(&SimulatedFleet::new(3, 2), |request, survey| {
        only(request, "m3");
        unreachable(survey, "w2", "ssh");
    });
    assert!(!plan.is_blocked(), "{:?}", plan.findings);
    assert_eq!(
        steps(&plan, "m3"),
        "probe, push, backup, gate, drain, kubeadm-apply, kubelet, uncordon, ready, health, probe, verify, probe, clean-up"
    );
    assert_eq!(steps(&plan, "w1"), "push, clean-up");
    for left_out in ["m1", "w1"] {
        assert_eq!(plan.pushes[left_out].files().map(Artifact::name).collect::<Vec<_>>(), ["kube-proxy"]);
    }
    assert_eq!(plan.unfinished, ["m2", "m1", "w1", "w2"]);
    assert!(!plan.inputs::<super::steps::Verify>()[0].1.judges_addons);
    assert_eq!(Vec::from_iter(plan.finishing), ["m3"]);
}

#[test]
fn a_single_node_is_not_drained() {
    assert!(!steps(&plan_with(&SimulatedFleet::new(1, 0), |_, _| {}), "m1").contains("drain"));
}

#[test]
fn an_upgrade_begun_by_hand_is_finished() {
    let mut fleet = SimulatedFleet::new(1, 2);
    fleet.configured = NEW;
    fleet.kube_proxy = NEW;
    for name in ["m1", "w1"] {
        let machine = fleet.machine(name);
        machine.kubeadm = NEW;
        machine.kubelet = NEW;
        machine.staged = true;
    }
    fleet.machine("m1").control_plane = Some(NEW);
    let old_kubectl = Installed { version: Some(OLD), ..Installed::default() };
    let plan = plan_with(&fleet, |_, survey| drop(host(survey, "w1").programs.insert(Program::Kubectl, old_kubectl)));
    assert_eq!(steps(&plan, "m1"), "probe, backup, verify, probe, clean-up");
    assert_eq!(steps(&plan, "w1"), "push, kubectl, verify, clean-up");
    assert!(steps(&plan, "w2").contains("drain, kubeadm-node, kubelet"));
    fleet.kube_proxy = OLD;
    assert!(steps(&plan_with(&fleet, |_, _| {}), "m1").contains("kubeadm-apply"));
}

#[test]
fn no_playbook_can_break_the_order() {
    let [push, backup, apply, node, kubelet] = [
        ("all", "uses = 'push'"),
        ("all", "uses = 'backup'"),
        ("master0", "uses = 'kubeadm-apply'"),
        ("other-control-planes", "uses = 'kubeadm-node'"),
        ("all", "uses = 'kubelet'"),
    ];
    let order =
        |stages: &[(&str, &str)]| blockers(|request, _| request.hop.playbook = playbook(stages, Purpose::Upgrade));
    assert_eq!(order(&[push, backup, apply, node, kubelet]), [""; 0]);
    assert_eq!(order(&[push, backup, apply, kubelet, node]), ["order"]);
    assert_eq!(order(&[push, backup, node, apply]), ["order"]);
    assert_eq!(order(&[push, apply, backup]), ["order"]);
    assert_eq!(order(&[("all", "run = 'x'"), push, backup, apply]), ["order"]);
    assert_eq!(order(&[push, backup, ("all", "uses = 'kubeadm-apply'")]), ["order"]);
}

#[test]
fn a_flag_beats_the_inventory_which_beats_the_playbook() {
    let plan = plan_with(&SimulatedFleet::new(1, 1), |request, _| {
        request.options.inventory.timeouts =
            ["drain", "kubelet"].map(|step| (step.to_owned(), (Duration::from_secs(7), 1))).into();
        request.options.timeouts.insert("drain".into(), Duration::from_secs(9));
    });
    let timeout = |name: &str| plan.steps().find(|(_, step)| step.name == name).unwrap().1.timeout.as_secs();
    assert_eq!([timeout("drain"), timeout("kubelet"), timeout("gate")], [9, 7, 600]);
}

#[test]
fn hops_finish_what_was_begun_and_skip_no_minor_release() {
    let route = |change: fn(&mut SimulatedFleet, &mut Survey)| {
        let mut fleet = SimulatedFleet::new(2, 1);
        let mut spare = fleet.survey();
        change(&mut fleet, &mut spare);
        let mut survey = fleet.survey();
        host(&mut survey, "w1").journals = host(&mut spare, "w1").journals.clone();
        waypoints(&fleet.options(), &survey, Version::new(1, 35, 1))
    };
    let [next, after] = [33, 34].map(Waypoint::Minor);
    assert_eq!(route(|_, _| {}), [next, after]);
    assert_eq!(route(|fleet, _| fleet.machine("m2").control_plane = Some(NEW)), [Waypoint::Begun(NEW), after]);
    let unfinished =
        route(|_, survey| host(survey, "w1").journals = [(format!("upgrade-{OLD}"), Journal::default())].into());
    assert_eq!(unfinished, [Waypoint::Begun(OLD), next, after]);
}

#[test]
fn what_an_interrupted_hop_has_left_unwell_does_not_block_on_behalf_of_a_later_one() {
    let fleet = SimulatedFleet::new(1, 0);
    let blocks = |is_resumed| {
        let mut survey = fleet.survey();
        survey.cluster.as_mut().unwrap().nodes.values_mut().for_each(|node| node.ready = false);
        let later = SimulatedFleet::hop().foresee(&fleet.options(), &mut survey, is_resumed);
        later.plan.findings.iter().find(|finding| finding.check == "health").unwrap().blocks
    };
    assert!(blocks(false) && !blocks(true));
}

#[test]
fn a_worker_that_would_fall_too_far_behind_blocks_before_the_first_hop() {
    let fleet = SimulatedFleet::new(3, 2);
    let blockers = |last: u16| {
        let mut request = Request::new(fleet.options());
        only(&mut request, "m1 m2 m3 w1");
        let mut survey = fleet.survey();
        let now = survey.clone();
        for minor in 34..=last {
            project(&mut survey, request.plan(&now).last_hop(), None);
            let version = Version::new(1, minor, 1);
            survey.release = Some(Ok(Release { version, images: vec![] }));
            let later =
                Hop { target: Some(version), ..SimulatedFleet::hop() }.foresee(&request.options, &mut survey, false);
            request.hop.later.push(later);
        }
        let plan = request.plan(&now);
        assert!(
            plan.hops().all(|hop| steps(hop, "w1").contains("kubelet") && steps(hop, "m3").contains("kubeadm-apply"))
        );
        plan.findings.into_iter().filter(|finding| finding.blocks).map(|finding| finding.message).collect::<Vec<_>>()
    };
    assert_eq!(blockers(35), [""; 0]);
    assert!(matches!(&blockers(36)[..], [only] if only.contains("w2.example") && only.contains("the hop to v1.36.1")));
}

#[test]
fn each_host_gets_its_own_architecture_and_a_packaged_one_no_binary() {
    let plan = plan_with(&SimulatedFleet::new(1, 2), |request, survey| {
        let both = |binary: &Binary| {
            ["amd64", "arm64"].map(|arch| Binary {
                arch: Some(arch.into()),
                file: Artifact { sha256: arch.into(), ..binary.file.clone() },
                ..*binary
            })
        };
        request.hop.bundle.contents.binaries = request.hop.bundle.contents.binaries.iter().flat_map(both).collect();
        request
            .hop
            .bundle
            .contents
            .archives
            .iter_mut()
            .for_each(|archive| archive.images[0].arch = Some("amd64".into()));
        host(survey, "w1").arch = "arm64".into();
        for (program, installed) in &mut host(survey, "w2").programs {
            installed.manager = Some(Manager::Dnf);
            installed.package = Some(program.name().into());
        }
    });
    let files = |host: &str| text::list(plan.pushes[host].files().map(|file| &file.sha256), 9);
    assert_eq!([files("w1"), files("w2")], ["arm64, arm64", "kube-proxy"]);
    assert_eq!(plan.pushes["w2"].packaged, [Program::Kubeadm, Program::Kubelet]);
    let blockers: Vec<_> = plan.findings.iter().filter(|f| f.blocks).map(|f| (f.host.as_deref(), &*f.check)).collect();
    assert_eq!(blockers, [(Some("w1"), "images")]);
}

#[test]
fn the_relay_is_suggested_only_where_it_would_pay() {
    let suggested = |workers, relay| {
        let plan = plan_with(&SimulatedFleet::new(1, workers), |request, _| {
            request.hop.bundle.contents.binaries.iter_mut().for_each(|binary| binary.file.size = 70 << 20);
            request.options.inventory.rollout.relay = relay;
        });
        plan.findings.iter().any(|finding| finding.check == "relay")
    };
    assert_eq!([suggested(3, None), suggested(30, None), suggested(30, Some(1))], [false, true, false]);
}

#[test]
fn a_backup_is_planned_only_where_it_would_do_something() {
    let mut fleet = SimulatedFleet::new(3, 0);
    fleet.machine("m3").backed_up = true;
    fleet.machine("m2").backed_up = true;
    let retry = plan_with(&fleet, |_, _| {});
    let backups = retry.inputs::<TakeBackup>().into_iter();
    let retaken = backups.filter(|(_, backup)| matches!(backup, TakeBackup::BeforeHop { is_retaken: true, .. }));
    assert_eq!(retaken.count(), 3, "no API server has moved");
    assert!(steps(&retry, "m3").contains("backup"));

    fleet.machine("m3").control_plane = retry.target;
    let plan = plan_with(&fleet, |request, _| request.hop.uncopied_backups = ["m2".to_owned()].into());
    assert_eq!(["m3", "m2", "m1"].map(|host| steps(&plan, host).contains("backup")), [false, true, true]);
    assert!(!plan.is_blocked());
}
