//! Trials, and the upgrades that finish them, on a survey recorded from the six-node lab.

use serde_json::{Value, json};

use super::{
    Trial,
    steps::{EMULATE, Emulate},
};
use crate::{
    action::{StepSpec, specs},
    facts::*,
    features::upgrade::{
        Upgrade,
        checks::tests::Case,
        route::{Waypoint, waypoints},
        steps::kubeadm::Kubeadm,
        tests::Request,
    },
    model::{Next, Severity, Version, text},
    plan::Plan,
    run::{Operation, Planned, checked_plan},
    simulation::{NEW, OLD},
    steps::{Push, TakeBackup},
};

const MASTERS: [&str; 3] = ["master0", "master1", "master2"];
const EMULATED: Version = Version::new(1, 32, 0);

struct Cluster {
    request: Request,
    survey: Survey,
}

fn time(day: u8) -> jiff::Timestamp {
    format!("2026-01-0{day}T00:00:00Z").parse().unwrap()
}

impl Cluster {
    fn old() -> Self {
        let Case { mut request, survey } = Case::healthy();
        request.options.command.arguments = vec!["upgrade".into(), "--trial".into()];
        let mut cluster = Self { request, survey: serde_json::from_value(survey).unwrap() };
        cluster.api().alpha_gates = Some(["Young".to_owned()].into());
        cluster.api().default_writes = Some([("ClusterRole a".to_owned(), time(1))].into());
        cluster
    }

    /// As the trial's own plan leaves these hosts.
    fn trying(hosts: &[&str]) -> Self {
        let mut cluster = Self::old();
        let plan = cluster.trial(NEW);
        for (host, Emulate(trial)) in plan.inputs().into_iter().filter(|(host, _)| hosts.contains(host)) {
            for file in &trial.manifests {
                *cluster.live(host, file.component()) = file.clone();
                let pod = cluster.facts(host).manifests.get_mut(file.component()).unwrap();
                pod.image = super::manifest::image(file).into();
                pod.emulates = Some(EMULATED);
            }
            let record =
                TrialRecord { version: NEW, from: OLD, since: time(2), untouched: true, defaults: Some(time(1)) };
            cluster.facts(host).trial_record = Some(record);
            let server = ApiServer { version: NEW, emulates: Some(EMULATED), unready: None };
            cluster.api().api_servers.insert(host.to_string(), Ok(server));
        }
        for host in MASTERS {
            cluster.facts(host).backups.insert(hop_name(NEW), time(2));
        }
        cluster
    }

    fn api(&mut self) -> &mut ClusterFacts {
        self.survey.cluster.as_mut().unwrap()
    }

    fn facts(&mut self, host: &str) -> &mut HostFacts {
        self.survey.hosts.get_mut(host).unwrap().as_mut().unwrap()
    }

    fn live(&mut self, host: &str, component: &str) -> &mut ManifestFile {
        let inspection = self.survey.inspection.as_mut().unwrap().hosts.get_mut(host).unwrap().as_mut().unwrap();
        inspection.manifest_files.iter_mut().find(|file| file.component() == component).unwrap()
    }

    fn add_flag(&mut self, flag: &str) {
        let pod = &mut self.live("master1", "kube-apiserver").pod;
        pod["spec"]["containers"][0]["command"].as_array_mut().unwrap().push(json!(flag));
    }

    fn trial(&self, to: Version) -> Plan {
        let mut hop = self.request.hop.clone();
        hop.target = Some(to);
        let trial = Trial::of(Upgrade::new(Some(to), hop.playbook.clone(), vec![])).unwrap();
        checked_plan(&trial, &self.request.options, &self.survey, &hop)
    }

    fn finish(&self) -> Plan {
        self.request.plan(&self.survey)
    }
}

fn hosts_with(plan: &Plan, wanted: &StepSpec) -> String {
    assert!(!plan.is_blocked(), "{:?}", plan.findings);
    text::list(plan.hosts_with(|action| action.is(wanted)), 9)
}

#[track_caller]
fn blocker(plan: &Plan, words: &str) -> Next {
    let found = plan.findings.iter().find(|finding| finding.blocks && finding.message.contains(words));
    found.unwrap_or_else(|| panic!("{:?}", plan.findings)).next.clone()
}

#[test]
fn the_command_that_finishes_a_trial_is_rehearsed_and_asks() {
    let mut cluster = Cluster::old();
    cluster.request.options.command.arguments.extend(["--yes".into(), "--skip-rehearsal".into()]);
    let Request { options, hop } = cluster.request.clone();
    let trial = Trial::of(Upgrade::new(Some(NEW), hop.playbook.clone(), vec![])).unwrap();
    let done = Planned { plan: cluster.trial(NEW), survey: cluster.survey, facts: hop };
    let message = trial.summary(&options, &done, None).message;
    assert!(message.lines().any(|line| line.starts_with("To finish") && line.ends_with(" upgrade")), "{message}");
}

#[test]
fn a_trial_changes_an_image_and_a_flag_of_three_manifests_and_nothing_else() {
    let plan = Cluster::old().trial(NEW);
    assert_eq!(hosts_with(&plan, &EMULATE), "master0, master1, master2");
    let steps = plan.steps().filter(|(task, _)| task.host == "master1").map(|(_, step)| &step.name);
    assert_eq!(text::list(steps, 9), "push, try-flags, backup, gate, emulate, health, clean-up");
    assert!(plan.steps().all(|(task, _)| task.host.starts_with("master")));
    assert!(plan.pushes.values().all(|lacks| lacks.binaries.is_empty() && lacks.archives.len() == 3));
    assert_eq!(plan.changes.len(), 9);
    assert!(plan.changes.iter().all(|change| change.fields.len() == 2), "{:?}", plan.changes);
}

#[test]
fn a_trial_goes_on_from_what_the_manifests_show() {
    assert_eq!(hosts_with(&Cluster::trying(&["master0"]).trial(NEW), &EMULATE), "master1, master2");
    assert!(Cluster::trying(&MASTERS).trial(NEW).stages.is_empty());
    let mut limited = Cluster::old();
    limited.request.options.selected = ["master2".to_owned()].into();
    assert_eq!(hosts_with(&limited.trial(NEW), &EMULATE), "master2");
    assert_eq!(limited.trial(NEW).unfinished, ["master0", "master1"]);
}

#[test]
fn a_trial_that_cannot_work_is_refused_by_name() {
    let without = Next::Instead(vec!["upgrade".into()]);
    assert_eq!(blocker(&Cluster::old().trial(Version::new(1, 32, 9)), "needs no trial"), without);
    assert_eq!(blocker(&Cluster::old().trial(Version::new(1, 34, 1)), "is 2 hops"), Next::Unknown);
    blocker(&Cluster::trying(&["master0"]).trial(Version::new(1, 33, 5)), "v1.33.4 is on trial already");

    let mut older = Cluster::old();
    for host in MASTERS {
        older.facts(host).manifests.values_mut().for_each(|pod| pod.image = pod.image.replace("v1.32", "v1.31"));
    }
    assert_eq!(blocker(&older.trial(OLD), "v1.32.3 cannot emulate 1.31"), without);

    let mut begun = Cluster::trying(&MASTERS);
    begun.facts("master0").manifests.values_mut().for_each(|pod| pod.emulates = None);
    blocker(&begun.trial(NEW), "has begun on master0 without the emulation");

    for (flag, words) in [
        ("--feature-gates=Grown=true,kube:Young=True", "turns on Young"),
        ("--runtime-config=a.k8s.io/v1alpha1", "turns on a.k8s.io/v1alpha1"),
        ("--emulated_version=1.32", "of its own"),
    ] {
        let mut flagged = Cluster::old();
        flagged.add_flag(flag);
        blocker(&flagged.trial(NEW), words);
    }
    let mut harmless = Cluster::old();
    harmless.add_flag("--feature-gates=Grown=true,Young=false");
    assert!(!harmless.trial(NEW).is_blocked());
}

#[test]
fn what_would_block_the_finish_is_a_warning_of_the_trial() {
    let mut cluster = Cluster::old();
    cluster.request.hop.bundle.contents.binaries.clear();
    let plan = cluster.trial(NEW);
    let found = plan.findings.iter().find(|finding| finding.message.starts_with("`bundle` would block")).unwrap();
    assert!(found.severity == Severity::Warning && !plan.is_blocked(), "{:?}", plan.findings);
}

#[test]
fn finishing_takes_a_fresh_backup_drops_the_flag_and_leaves_the_addons_to_the_last() {
    let mut cluster = Cluster::trying(&MASTERS);
    cluster.add_flag("--event-ttl=2h");
    let plan = cluster.finish();
    assert_eq!(hosts_with(&plan, &specs::BACKUP), "master0, master1, master2");
    let backups = plan.inputs::<TakeBackup>().into_iter();
    assert_eq!(
        backups.filter(|(_, backup)| matches!(backup, TakeBackup::BeforeHop { is_retaken: true, .. })).count(),
        3
    );
    let too_early = plan.inputs::<Kubeadm>().into_iter().filter(|(_, step)| step.is_too_early_for_addons);
    assert_eq!(Vec::from_iter(too_early.map(|(host, _)| host)), ["master0", "master1"]);
    let patches = Value::from_iter(plan.inputs::<Push>().iter().map(|(_, push)| json!(push.patches.0))).to_string();
    assert!(patches.contains("event-ttl") && !patches.contains("emulated"), "{patches}");
    assert!(plan.findings.iter().any(|finding| finding.message.contains("point of no return")));
    assert!(plan.brief.unwrap().way_back.concat().contains("point of no return"));

    // The trial's backup is then the only one that the old release is sure to read.
    cluster.api().default_writes.as_mut().unwrap().insert("ClusterRole new".into(), time(3));
    assert_eq!(hosts_with(&cluster.finish(), &specs::BACKUP), "");
}

#[test]
fn no_upgrade_passes_over_a_trial() {
    let mut cluster = Cluster::trying(&MASTERS);
    assert_eq!(waypoints(&cluster.request.options, &cluster.survey, Version::new(1, 34, 1)), [Waypoint::Begun(NEW)]);
    cluster.request.hop.target = Some(Version::new(1, 33, 5));
    blocker(&cluster.finish(), "v1.33.4 is on trial");
}

#[test]
fn the_emulation_is_judged_by_the_servers_and_their_writes_and_else_by_the_manifests() {
    let judged = |change: fn(&mut Cluster)| {
        let mut cluster = Cluster::trying(&MASTERS);
        change(&mut cluster);
        format!("{:?}", cluster.survey.emulation(NEW))
    };
    fn touch(cluster: &mut Cluster) {
        cluster.facts("master1").trial_record.as_mut().unwrap().untouched = false;
    }
    assert_eq!(judged(touch), "Unbroken");
    for (minor, expected) in [(35, "Doubtful"), (36, "Unbroken"), (38, "Doubtful")] {
        let mut cluster = Cluster::trying(&MASTERS);
        touch(&mut cluster);
        assert!(format!("{:?}", cluster.survey.emulation(Version::new(1, minor, 1))).starts_with(expected), "{minor}");
    }
    assert_eq!(judged(|cluster| cluster.survey.cluster = Err("down".into())), "Unbroken");
    let unseen = judged(|cluster| {
        touch(cluster);
        cluster.survey.cluster = Err("down".into());
    });
    assert!(unseen.starts_with("Doubtful") && unseen.contains("master1"), "{unseen}");
    let written = judged(|cluster| cluster.api().default_writes = Some([("Role b".to_owned(), time(3))].into()));
    assert!(written.starts_with("Doubtful") && written.contains("Role b"), "{written}");
    let running =
        judged(|cluster| cluster.api().api_servers.get_mut("master2").unwrap().as_mut().unwrap().emulates = None);
    assert!(running.starts_with("Ended") && running.contains("master2"), "{running}");
}
