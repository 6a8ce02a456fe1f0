//! Plans of rollbacks and restores, for fleets in the states that an upgrade can leave.

use super::{Rollback, steps::RevertControlPlane};
use crate::{
    action::Action,
    facts::*,
    features::etcd::{Restore, steps::Prepare},
    model::*,
    plan::{Options, Plan},
    run::checked_plan,
    simulation::{NEW, OLD, SimulatedFleet},
};

const PATCH: Version = Version::new(1, 32, 9);
const KEEP: Typed = Typed::Rollback;
const RESTORE: Typed = Typed::RollbackWithRestore;

/// The command that the admin has typed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Typed {
    Rollback,
    RollbackWithRestore,
    Restore,
}

struct Case {
    typed: Typed,
    options: Options,
    survey: Survey,
}

fn etcd(host: &str, tag: &str) -> (String, StaticPod) {
    let member = Member { name: host.into(), peer_urls: format!("https://{host}:2380"), data: "/var/lib/etcd".into() };
    (
        "etcd".into(),
        StaticPod { image: format!("registry.k8s.io/etcd:{tag}"), member: Some(member), ..StaticPod::default() },
    )
}

impl Case {
    /// Control planes `m3`, `m2`, `m1` and workers `w1`, `w2`. The hop has reached the first `servers` API servers, and
    /// all the kubelets or none.
    fn new(typed: Typed, hop: Version, servers: usize, kubelets: bool) -> Self {
        let mut fleet = SimulatedFleet::new(3, 2);
        let options = Options { allow: Allowances(vec!["old-images".parse().unwrap()]), ..fleet.options() };
        let old = fleet.survey();
        let taken = "2026-01-01T00:00:00Z".parse::<jiff::Timestamp>().unwrap();
        let now = taken + jiff::SignedDuration::from_hours(2);
        let mut point = RestorePoint {
            etcd_version: None,
            name: hop_name(hop),
            now,
            hosts: Default::default(),
            since: Some(Writes { created: vec!["Secret a/b".into()], ..Writes::default() }),
            altered: vec![],
        };
        for (index, host) in options.inventory.hosts.iter().enumerate() {
            let machine = fleet.machine(&host.name);
            let reached = kubelets || index < servers;
            if reached {
                machine.kubeadm = hop;
                machine.control_plane = machine.control_plane.and(Some(hop));
                machine.kubelet = if kubelets { hop } else { OLD };
            }
            let mut manifests = old.host(&host.name).unwrap().manifests.clone();
            manifests.extend([etcd(&host.name, "3.5.16-0")]);
            let backup = Backup {
                snapshot: Some((format!("sum of {}", host.name), 1)),
                authorities: ["ca".to_owned()].into(),
                manifests,
                objects: ["kubeadm-config", "coredns"]
                    .map(|name| serde_json::json!({"metadata": {"name": name}}))
                    .into(),
                ..Backup::default()
            };
            let kept = Kept {
                programs: [Program::Kubeadm, Program::Kubelet].map(|program| (program, Some(OLD))).into(),
                ..Kept::default()
            };
            let records = Records {
                backup: host.is_control_plane().then_some(backup),
                kept: reached.then_some(kept),
                ..Records::default()
            };
            point.hosts.insert(host.name.clone(), Ok(records));
        }
        let mut case = Self { survey: Survey { restore_point: Some(point), ..fleet.survey() }, typed, options };
        for host in ["m3", "m2", "m1"] {
            case.facts(host).manifests.extend([etcd(host, "3.5.16-0")]);
            case.facts(host).backups.insert(hop_name(hop), taken);
        }
        case
    }

    fn plan(&self) -> Plan {
        match self.typed {
            Typed::Restore => checked_plan(&Restore { snapshot: None }, &self.options, &self.survey, &()),
            typed => checked_plan(
                &Rollback { restore_etcd: typed == RESTORE, to: None },
                &self.options,
                &self.survey,
                &Default::default(),
            ),
        }
    }

    fn facts(&mut self, host: &str) -> &mut HostFacts {
        self.survey.hosts.get_mut(host).unwrap().as_mut().unwrap()
    }

    fn records(&mut self, host: &str) -> &mut Records {
        self.survey.restore_point.as_mut().unwrap().hosts.get_mut(host).unwrap().as_mut().unwrap()
    }

    fn restoring(&mut self, phases: [Option<RestorePhase>; 3]) {
        let work = String::from(if self.typed == Typed::Restore { "etcd-restore" } else { "rollback" });
        let backup = self.survey.restore_point.as_ref().unwrap().name.clone();
        for (host, phase) in ["m3", "m2", "m1"].into_iter().zip(phases) {
            self.facts(host).restoring =
                phase.map(|phase| Restoring { work: work.clone(), backup: backup.clone(), phase });
        }
    }

    /// The steps whose names have one of the words in them, of a plan that is not blocked.
    #[track_caller]
    fn steps(&self, words: &[&str]) -> String {
        let plan = self.plan();
        assert!(!plan.is_blocked(), "{:?}", plan.findings);
        let steps = plan.steps().filter(|(_, step)| words.iter().any(|word| step.name.contains(word)));
        text::list(steps.map(|(task, step)| format!("{} {}", task.host, step.name.trim_start_matches("revert-"))), 99)
    }

    #[track_caller]
    fn is_blocked(&self, words: &str) {
        let findings = self.plan().findings;
        assert!(
            findings.iter().any(|found| found.blocks && format!("{} {}", found.message, found.fix).contains(words)),
            "{findings:?}"
        );
    }
}

#[test]
fn a_rollback_goes_in_the_reverse_order() {
    assert_eq!(
        Case::new(KEEP, PATCH, 3, true).steps(&["revert"]),
        "w2 kubelet, w1 kubelet, m1 kubelet, m2 kubelet, m3 kubelet, m3 objects, m1 control-plane, m2 control-plane, m3 control-plane, m3 objects"
    );
    let mut stopped = Case::new(KEEP, NEW, 2, false);
    assert_eq!(stopped.steps(&["control-plane", "drain"]), "m2 control-plane, m3 control-plane");
    let cluster = stopped.survey.cluster.as_mut().unwrap();
    cluster.nodes.get_mut("m3.example").unwrap().components.values_mut().for_each(|pod| pod.ready = false);
    assert_eq!(stopped.steps(&["control-plane"]), "m3 control-plane, m2 control-plane", "the broken one goes first");
    stopped.survey.cluster = Err("down".into());
    assert_eq!(
        stopped.steps(&["gate", "objects", "control-plane"]),
        "m2 control-plane, m3 control-plane, m3 objects, m3 objects"
    );
}

#[test]
fn the_data_is_kept_only_where_the_old_version_can_read_it() {
    Case::new(KEEP, NEW, 3, false).is_blocked("--restore-etcd; the cluster returns to 2026-01-01T00:00:00Z, 2h ago. Every change since is lost, and with it Secret a/b");
    for (hop, servers) in [(NEW, 1), (PATCH, 3)] {
        let mut case = Case::new(KEEP, hop, servers, false);
        case.facts("m3").manifests.extend([etcd("m3", "3.5.21-0")]);
        assert_eq!(case.steps(&["etcd"]), "");
        case.facts("m3").manifests.extend([etcd("m3", "3.6.5-0")]);
        case.is_blocked("etcd on m3 went from v3.5.16 to v3.6.5");
        case.typed = RESTORE;
        let plan = case.plan();
        let prepared: Vec<_> = plan.steps().filter_map(|(_, step)| Some(&step.action.inputs::<Prepare>()?.0)).collect();
        assert!(prepared.len() == 3 && prepared.iter().all(|from| *from == prepared[0]), "{prepared:?}");
        assert!(prepared[0].image.ends_with("3.5.16-0") && prepared[0].members.split(',').count() == 3);
    }
}

#[test]
fn what_would_break_or_be_lost_blocks() {
    type Fault = (&'static str, fn(&mut Case));
    let faults: [Fault; 13] = [
        ("w1 would stay a minor release ahead", |case| case.options.selected.retain(|host| host != "w1")),
        ("w1 would stay a minor release ahead", |case| case.records("w1").kept = None),
        ("kubelet that it kept is missing", |case| case.records("w1").kept.as_mut().unwrap().programs.clear()),
        ("no copy of the kubelet", |case| {
            case.facts("w1").programs.get_mut(&Program::Kubelet).unwrap().manager = Some(Manager::Dnf)
        }),
        ("no whole backup of its control plane", |case| case.records("m2").backup = None),
        ("no whole backup", |case| drop(case.records("m2").backup.as_mut().unwrap().manifests.remove("etcd"))),
        ("another CA", |case| case.records("m2").backup.as_mut().unwrap().authorities.clear()),
        ("cannot be drained", |case| case.survey.cluster = Err("down".into())),
        ("the edit would be lost", |case| case.records("w2").edited.extend(["/var/lib/kubelet/config.yaml".into()])),
        ("does not have registry.k8s.io/etcd", |case| case.options.allow.0.clear()),
        ("no etcd manifest", |case| drop(case.facts("m1").manifests.remove("etcd"))),
        ("is not running", |case| case.facts("m1").running_kubelet = None),
        ("no control plane has an intact snapshot", |case| {
            ["m1", "m2", "m3"].into_iter().for_each(|host| case.records(host).backup.as_mut().unwrap().snapshot = None)
        }),
    ];
    for (words, fault) in faults {
        let mut case = Case::new(RESTORE, NEW, 3, true);
        case.steps(&[]);
        fault(&mut case);
        case.is_blocked(words);
    }
    Case::new(Typed::Restore, NEW, 3, true).is_blocked("is of v1.32.3, and the control plane is at v1.33.4");
}

#[test]
fn an_old_image_is_found_by_its_recorded_id_or_through_the_kubelets_image_service() {
    let case = || {
        let mut case = Case::new(RESTORE, NEW, 3, true);
        case.options.allow.0.clear();
        for host in ["m1", "m2", "m3"] {
            let old = case.records(host).backup.as_ref().unwrap().manifests.clone();
            let mirrored = old.values().map(|pod| pod.image.replace("registry.k8s.io", "hub:5000"));
            let names = mirrored.chain(old.keys().map(|component| format!("sha256:{component}")));
            case.facts(host).images = Some(names.map(|name| (name, String::new())).collect());
        }
        case
    };
    case().is_blocked("does not have registry.k8s.io/etcd");

    let mut recorded = case();
    let mut shimmed = case();
    for host in ["m1", "m2", "m3"] {
        for (component, pod) in &mut recorded.records(host).backup.as_mut().unwrap().manifests {
            pod.image_id = Some(format!("sha256:{component}"));
        }
        shimmed.facts(host).image_service = Some("/run/shim.sock".into());
    }
    assert!(!recorded.plan().is_blocked() && !shimmed.plan().is_blocked());
    recorded.facts("m2").images.as_mut().unwrap().remove("sha256:etcd");
    recorded.is_blocked("does not have registry.k8s.io/etcd");
}

#[test]
fn a_limit_returns_only_kubelets_and_leaves_the_hop_open() {
    let mut case = Case::new(KEEP, NEW, 3, true);
    case.options.selected = ["w1".to_owned()].into();
    assert_eq!(case.steps(&["revert", "retire", "backup"]), "w1 kubelet");
    assert_eq!(case.plan().unfinished, ["m3", "m2", "m1", "w2"]);
}

#[test]
fn a_restore_starts_over_until_data_is_replaced_and_never_after() {
    use RestorePhase::*;
    let whole = "m3 etcd-stop, m2 etcd-stop, m1 etcd-stop, m3 etcd-replace, m2 etcd-replace, m1 etcd-replace";
    let states = [
        ([Some(Stopped); 3], whole),
        ([Some(Stopped), Some(Replacing), Some(Done)], "m3 etcd-replace, m2 etcd-replace"),
        ([None, Some(Done), None], ""),
        ([Some(Begun), Some(Done), Some(Done)], whole),
    ];
    for typed in [RESTORE, Typed::Restore] {
        for (phases, steps) in states {
            let mut case = Case::new(typed, PATCH, 3, false);
            case.restoring(phases);
            assert_eq!(case.steps(&["etcd-stop", "etcd-replace"]), steps, "{phases:?}");
            case.options.selected.remove("m1");
            case.is_blocked("is unfinished");
            case.typed = KEEP;
            case.options.selected = case.survey.hosts.keys().cloned().collect();
            case.is_blocked("is unfinished");
        }
    }
}

#[test]
fn the_hop_before_the_last_is_never_undone() {
    let mut case = Case::new(KEEP, PATCH, 3, true);
    let later = "2026-02-01T00:00:00Z".parse().unwrap();
    case.facts("m3").backups.insert(format!("{}.undone-run", hop_name(NEW)), later);
    assert_eq!(super::last_hop(&case.survey), Some(hop_name(NEW)));
}

#[test]
fn a_blocker_gives_the_command_that_can_succeed() {
    let next = |case: &Case| case.plan().findings.into_iter().find(|finding| finding.blocks).unwrap().next;
    assert_eq!(next(&Case::new(KEEP, NEW, 3, false)), Next::With("--restore-etcd"));
    let mut case = Case::new(Typed::Restore, PATCH, 3, false);
    case.restoring([Some(RestorePhase::Stopped); 3]);
    case.typed = KEEP;
    assert_eq!(next(&case), Next::Instead(["etcd", "restore", "-i", "sim.toml"].map(String::from).into()));
}

/// Every control plane is on trial, and kubeadm has run nowhere.
fn on_trial() -> Case {
    let mut case = Case::new(KEEP, NEW, 3, false);
    let emulates = Some(Version::new(1, 32, 0));
    let since = "2026-01-01T00:00:00Z".parse().unwrap();
    for host in ["m3", "m2", "m1"] {
        case.records(host).kept = None;
        let facts = case.facts(host);
        facts.trial_record = Some(TrialRecord { version: NEW, from: OLD, since, untouched: true, defaults: None });
        COMPONENTS.into_iter().for_each(|name| facts.manifests.get_mut(name).unwrap().emulates = emulates);
        case.survey.cluster.as_mut().unwrap().api_servers.get_mut(host).unwrap().as_mut().unwrap().emulates = emulates;
    }
    case
}

#[test]
fn a_trial_is_undone_with_the_data_kept_and_all_that_it_never_touched_left_alone() {
    let mut case = on_trial();
    case.facts("m2").manifests.extend([etcd("m2", "3.6.5-0")]);
    case.records("m2").edited.extend(["/etc/kubernetes/manifests/etcd.yaml".into()]);
    assert_eq!(
        case.steps(&["revert", "drain", "probe"]),
        "m3 probe, m1 control-plane, m2 control-plane, m3 control-plane, m3 probe"
    );
    let reverts_etcd = |action: &Action| action.inputs::<RevertControlPlane>().is_some_and(|step| step.with_etcd);
    assert_eq!(case.plan().hosts_with(reverts_etcd).count(), 0);
}

#[test]
fn a_trial_whose_emulation_has_ended_or_is_in_doubt_needs_a_restore() {
    let mut ended = on_trial();
    ended.facts("m1").manifests.get_mut("kube-apiserver").unwrap().emulates = None;
    ended.is_blocked("the API server on m1 runs v1.33.4 without the emulation");
    let mut doubtful = on_trial();
    doubtful.facts("m1").trial_record.as_mut().unwrap().untouched = false;
    doubtful.is_blocked("may not be fit to keep");
    doubtful.typed = RESTORE;
    assert_eq!(doubtful.steps(&["etcd-replace"]).matches("etcd-replace").count(), 3);
}

#[test]
fn a_restore_takes_back_a_certificate_whose_subject_has_changed_unless_the_old_one_has_expired() {
    let mut case = Case::new(RESTORE, NEW, 3, true);
    let mut reissue = |ends: &str| {
        let files = vec!["/a.crt".into(), "/a.key".into()];
        let one = Reissued { files, before: "O=admins".into(), now: "CN=a".into(), ends: ends.parse().unwrap() };
        case.records("m2").backup.as_mut().unwrap().reissued = vec![one];
        (case.survey.restore_point.as_ref().unwrap().credentials("m2").len(), case.plan().is_blocked())
    };
    assert_eq!(reissue("2027-01-01T00:00:00Z"), (2, false));
    assert_eq!(reissue("2026-01-01T01:00:00Z"), (0, true));
}

#[test]
fn etcds_data_is_kept_while_its_cluster_version_is_the_old_one() {
    let mut case = Case::new(KEEP, Version::new(1, 33, 4), 1, false);
    case.facts("m3").manifests.extend([etcd("m3", "3.6.5-0")]);
    for version in [None, Some(Version::new(3, 6, 0))] {
        case.survey.restore_point.as_mut().unwrap().etcd_version = version;
        case.is_blocked("whose data the older one cannot open");
    }
    case.survey.restore_point.as_mut().unwrap().etcd_version = Some(Version::new(3, 5, 0));
    assert_eq!(case.steps(&["control-plane"]), "m3 control-plane");
}

#[test]
fn a_control_plane_that_is_left_out_and_silent_is_never_said_to_be_back() {
    let mut case = Case::new(KEEP, PATCH, 1, false);
    let why = crate::facts::Unreachable { check: "ssh".into(), message: "no answer".into(), ..Default::default() };
    case.survey.hosts.insert("m3".into(), Err(why));
    case.survey.restore_point.as_mut().unwrap().hosts.remove("m3");
    case.options.selected.remove("m3");
    case.is_blocked("nothing would be undone");
    assert_eq!(case.plan().unfinished, ["m3"]);
}

#[test]
fn after_a_later_upgrade_the_version_must_be_named() {
    let case = Case::new(KEEP, PATCH, 3, true);
    let is_blocked = |to: Option<Version>, later_upgrade| {
        let to = to.map(Wanted::Exactly);
        let intent = super::Intent { to, later_upgrade };
        checked_plan(&Rollback { restore_etcd: false, to }, &case.options, &case.survey, &intent).is_blocked()
    };
    let later = || Ok(Some("an upgrade".into()));
    assert!(!is_blocked(None, Ok(None)) && !is_blocked(Some(OLD), later()));
    assert!(
        is_blocked(None, later()) && is_blocked(None, Err("no history".into())) && is_blocked(Some(PATCH), Ok(None))
    );
}

#[test]
fn a_snapshot_from_while_the_api_was_down_is_restored_only_by_name() {
    let mut case = Case::new(Typed::Restore, PATCH, 0, false);
    for host in ["m3", "m2", "m1"] {
        case.records(host).backup.as_mut().unwrap().objects.clear();
    }
    case.is_blocked("was taken while the API was down");
    assert!(!checked_plan(&Restore { snapshot: Some(hop_name(PATCH)) }, &case.options, &case.survey, &()).is_blocked());
}
