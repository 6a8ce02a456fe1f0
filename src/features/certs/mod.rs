//! Renews the certificates that kubeadm manages, one control plane at a time, and shows when each ends.

mod restart;

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    action::{Action, PlannedStep},
    facts::{HostInspection, Survey},
    host::{Remote, bounded},
    model::{Answer, Host, InputError, Journal, Next, text},
    plan::{self, Assignment, Check, FleetState, Options, Pace, Plan, PlanBuilder, Review, Stance, checks},
    playbook::{Playbook, PlaybookStep, Purpose},
    report,
    run::{API_PATIENCE, API_PATIENCE_ON_RESUME, Ending, Operation, Phase, Planned, Surveyor},
    steps::{Perform, TakeBackup},
};

/// In a journal, says that the host was down when its renewal began.
const WAS_DOWN: &str = "repair/was-down";
const RENEW: &str = "renew";
const RESTARTED: &str = "certificates/restart";
const READING_TIME: Duration = Duration::from_secs(120);

pub struct RenewCertificates {
    playbook: Playbook,
    /// The ends from before the renewal, once the control planes that were down have been renewed.
    renewed_from: Option<Expiries>,
}

/// By control plane.
pub type Expiries = BTreeMap<String, Answer<Ends>>;

#[derive(Clone, Default)]
pub struct Ends {
    by_path: BTreeMap<String, Timestamp>,
    /// Whether any has passed, by the host's own clock.
    expired: bool,
    /// The paths of those that a renewal would make end sooner, and kubeadm's names for the others.
    kept: Vec<String>,
    renewed: Vec<String>,
}

impl RenewCertificates {
    pub fn new() -> Result<Self, InputError> {
        let text = include_str!("../../../playbooks/renew-certificates.toml");
        let mut playbook = Playbook::built_in("certs-renew", text, Purpose::Run)?;
        for stage in &mut playbook.stages {
            // The summary shows more.
            stage.steps.retain(|step| step.planned.name != "show");
            for step in stage.steps.iter_mut().filter(|step| step.planned.name == "restart") {
                step.planned.action = restart::RestartComponents.action();
            }
            let renew = stage.steps.iter().position(|step| step.planned.name == RENEW).unwrap_or(0);
            let planned = PlannedStep::new(&stage.name, TakeBackup::Files.action());
            stage.steps.insert(renew, PlaybookStep { planned, only: None });
        }
        Ok(Self { playbook, renewed_from: None })
    }

    /// A control plane whose certificates have expired can pass no gate, and keeps the others from passing theirs.
    /// The credentials that this run read there have expired too. So it is renewed first, in a phase of its own.
    fn to_repair<'a>(&self, options: &'a Options, survey: &Survey, expiries: &Expiries) -> Vec<&'a Host> {
        // An API server takes up new certificates by itself, but the other components stay down until their restart.
        let is_half_repaired = |host: &Host| {
            let journal = survey.host(&host.name).and_then(|facts| facts.journals.get(&self.playbook.name));
            journal.is_some_and(|journal| journal.begun.contains(WAS_DOWN) && !journal.done.contains(RESTARTED))
        };
        let is_down = |host: &&Host| survey.cluster.is_err() || has_expired(expiries, host) || is_half_repaired(host);
        let selected = options.inventory.control_planes().filter(|host| options.selected.contains(&host.name));
        selected.filter(|_| self.renewed_from.is_none()).filter(is_down).collect()
    }

    fn plan_repair(&self, state: &FleetState, hosts: Vec<&Host>, expiries: &Expiries) -> Plan {
        let mut builder = PlanBuilder::new(state, Stance::Repair);
        builder.involve(state.selected().filter(|host| host.is_control_plane()));
        let mut assignments = Vec::new();
        for host in hosts.into_iter().filter(|host| state.survey.host(&host.name).is_some()) {
            let is_due = |step: &&PlannedStep| {
                let done = state.journal(host).done.contains(&Journal::key(&step.stage, &step.name));
                !step.action.spec().needs_api() && (!done || has_expired(expiries, host))
            };
            let mut steps: Vec<PlannedStep> = self.playbook.steps().filter(is_due).cloned().collect();
            let mark = PlannedStep::new("certificates", Action::Seal);
            steps.insert(0, PlannedStep { name: "note".into(), journal: Some(WAS_DOWN.into()), ..mark });
            assignments.push(Assignment { host, steps, resumed: false });
        }
        builder.add("certificates", Pace::Serial, assignments);
        builder.finish()
    }
}

impl Operation for RenewCertificates {
    type Facts = Expiries;

    const LOOKS_AGAIN: bool = true;

    fn journal(&self, _: &Expiries) -> String {
        self.playbook.name.clone()
    }

    fn playbook(&self) -> Option<&Playbook> {
        Some(&self.playbook)
    }

    fn api_patience(&self, _: &Survey) -> Option<Duration> {
        Some(if self.renewed_from.is_some() { API_PATIENCE_ON_RESUME } else { API_PATIENCE })
    }

    async fn gather(&self, surveyor: &Surveyor<'_>, survey: &mut Survey) -> Result<Expiries, InputError> {
        let folder = survey.certificates_dir();
        let mut configuration = Value::Null;
        if survey.cluster.is_ok() {
            configuration = surveyor.cluster.configuration().await.unwrap_or_default();
        }
        let renews_all = surveyor.options.inventory.kubeadm.renew_certificates == Some(true);
        let read = async |remote: &Remote| {
            let inspection = bounded(READING_TIME, remote.inspect(folder)).await;
            (remote.name().to_owned(), inspection.map(|inspection| renewable(inspection, &configuration, renews_all)))
        };
        let wanted = |host: &&Host| surveyor.options.selected.contains(&host.name) && survey.host(&host.name).is_some();
        let hosts = surveyor.options.inventory.control_planes().filter(wanted);
        Ok(join_all(hosts.filter_map(|host| surveyor.fleet.get(&host.name)).map(&read)).await.into_iter().collect())
    }

    fn plan(&self, state: &FleetState, expiries: &Expiries) -> Plan {
        let mut plan = match self.to_repair(state.options, state.survey, expiries) {
            hosts if hosts.is_empty() => plan::playbook::plan(state, Stance::Careful, &self.playbook),
            hosts => self.plan_repair(state, hosts, expiries),
        };
        for task in plan.stages.iter_mut().flat_map(|stage| &mut stage.tasks) {
            let Some(Ok(ends)) = expiries.get(&task.host) else { continue };
            for step in task.steps.iter_mut().filter(|step| step.name == RENEW && !ends.kept.is_empty()) {
                step.environment.push(("UPKEEL_CERTIFICATES", ends.renewed.join(" ")));
            }
        }
        let has_nothing_to_renew =
            |ends: &Answer<Ends>| ends.as_ref().is_ok_and(|ends| ends.renewed.is_empty() && !ends.kept.is_empty());
        if !expiries.is_empty() && expiries.values().all(has_nothing_to_renew) && !state.is_resumed() {
            plan.stages.clear();
        }
        plan
    }

    fn checks(&self) -> Vec<Check<Expiries>> {
        let mut all = checks::locked();
        all.push(checks::no_restore_under_way());
        all.extend(checks::working_cluster());
        if self.renewed_from.is_none() {
            all.extend([checks::resumed(), Check::firm("expiry", expiry)]);
        }
        all
    }

    fn question(&self, options: &Options, _: &Planned<Expiries>) -> Option<String> {
        let question = format!("Renew the certificates of {}, and restart its control planes?", options.inventory.name);
        self.renewed_from.is_none().then_some(question)
    }

    fn next_phase(&self, options: &Options, done: &Planned<Expiries>) -> Option<Phase<Self>> {
        if self.to_repair(options, &done.survey, &done.facts).is_empty() {
            return None;
        }
        Some(Phase {
            operation: Self { playbook: self.playbook.clone(), renewed_from: Some(done.facts.clone()) },
            notice: Some("the control planes that were down are renewed; waiting for the API".into()),
            if_blocked: Ending::failed(
                "The control planes that were down are renewed, but the cluster is not healthy.",
            ),
        })
    }

    fn summary(&self, options: &Options, done: &Planned<Expiries>, afterwards: Option<&Expiries>) -> Ending {
        let before = self.renewed_from.as_ref().unwrap_or(&done.facts);
        let mut rows = Vec::new();
        for (host, ends) in before {
            let later = afterwards.and_then(|all| all.get(host)?.as_ref().ok());
            for (path, before) in ends.iter().flat_map(|ends| &ends.by_path) {
                let after =
                    later.and_then(|ends| ends.by_path.get(path)).map_or("unknown".into(), Timestamp::to_string);
                rows.push([host.clone(), path.clone(), before.to_string(), after]);
            }
        }
        let table = report::table(["HOST", "CERTIFICATE", "BEFORE", "AFTER"], rows);
        let cluster = &options.inventory.name;
        let unfinished = done.plan.unfinished.clone();
        let whose = if unfinished.is_empty() { cluster.clone() } else { format!("the selected hosts of {cluster}") };
        let message = if done.plan.stages.is_empty() && self.renewed_from.is_none() {
            format!("No certificate of {whose} was renewed, since each would have ended sooner.")
        } else if before.values().flatten().any(|ends| !ends.kept.is_empty()) {
            format!("The certificates of {whose} are renewed, except those that would have ended sooner.")
        } else {
            format!("The certificates of {whose} are renewed.")
        };
        Ending { unfinished, ..Ending::done(format!("{message}\n{}", table.trim_end())) }
    }
}

fn has_expired(expiries: &Expiries, host: &Host) -> bool {
    matches!(expiries.get(&host.name), Some(Ok(Ends { expired: true, .. })))
}

/// kubeadm renews neither a CA nor the kubelet's own certificate.
fn renewable(inspection: HostInspection, configuration: &Value, renews_all: bool) -> Ends {
    let mut ends = Ends::default();
    let is_external = configuration.pointer("/etcd/external").is_some();
    for certificate in inspection.certificates {
        let (Some(name), Ok(end)) = (certificate.kubeadms_name(), Timestamp::from_second(certificate.not_after)) else {
            continue;
        };
        ends.expired |= certificate.not_after < inspection.now;
        if certificate.would_be_shortened(inspection.now, configuration) && !renews_all {
            ends.kept.push(certificate.path.clone());
        } else if !(is_external && name.contains("etcd")) {
            ends.renewed.push(name);
        }
        ends.by_path.insert(certificate.path, end);
    }
    ends
}

fn expiry(review: &mut Review<Expiries>) {
    if !review.plan.involved.iter().any(|host| review.state.options.selected.contains(host)) {
        let fix = "include a control plane; a kubelet renews its own certificate";
        review.then(Next::Unknown).block(None, "no control plane is selected", fix);
    }
    for (host, ends) in review.facts {
        match ends {
            Ok(ends) => {
                let lines: String = ends.by_path.iter().map(|(path, end)| format!("\n{end}  {path}")).collect();
                let fix = "they are backed up first. kubeadm renews no CA";
                review.handle(host, format!("its certificates end at:{lines}"), fix);
                if !ends.kept.is_empty() {
                    let message = format!("a renewal would make {} end sooner", text::list(&ends.kept, 12));
                    let fix = "those are left as they are; kubeadm.renew_certificates = true renews them all the same";
                    review.warn(host, message, fix);
                }
            }
            Err(why) => review.unknown(host, format!("its certificates could not be read: {why}")),
        }
    }
    if let Err(why) = &review.state.survey.cluster {
        let fix = "expired certificates do that, so the control planes go in turn with no gate between them";
        review.warn(None, format!("the API does not answer: {why}"), fix);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{run::checked_plan, simulation::SimulatedFleet};

    fn steps(plan: &Plan, host: &str) -> String {
        assert!(!plan.is_blocked(), "{:?}", plan.findings);
        text::list(plan.steps().filter(|(task, _)| task.host == host).map(|(_, step)| &step.name), 99)
    }

    #[test]
    fn control_planes_go_alone_behind_a_gate_unless_the_api_is_down() {
        let fleet = SimulatedFleet::new(3, 1);
        let options = fleet.options();
        let mut survey = fleet.survey();
        let renew = RenewCertificates::new().unwrap();
        let plan = checked_plan(&renew, &options, &survey, &Expiries::new());
        assert_eq!(
            [steps(&plan, "m2"), steps(&plan, "w1")],
            ["gate, backup, renew, restart, health, seal, clean-up", ""]
        );
        assert!(plan.stages[0].tasks.iter().all(|task| task.exclusive));
        assert!(
            renew.next_phase(&options, &Planned { plan, survey: survey.clone(), facts: Expiries::new() }).is_none()
        );

        survey.cluster = Err("the certificate has expired".into());
        let plan = checked_plan(&renew, &options, &survey, &Expiries::new());
        assert_eq!(steps(&plan, "m2"), "note, backup, renew, restart");
        assert!(plan.stages[0].tasks.iter().all(|task| task.exclusive));
        let next =
            renew.next_phase(&options, &Planned { plan, survey: survey.clone(), facts: Expiries::new() }).unwrap();
        assert!(checked_plan(&next.operation, &options, &survey, &Expiries::new()).is_blocked());
    }

    #[test]
    fn a_control_plane_whose_certificates_have_expired_is_renewed_before_the_others() {
        let mut fleet = SimulatedFleet::new(3, 0);
        let options = fleet.options();
        let facts = Expiries::from([("m1".to_owned(), Ok(Ends { expired: true, ..Ends::default() }))]);
        let renew = RenewCertificates::new().unwrap();
        let plan = checked_plan(&renew, &options, &fleet.survey(), &facts);
        assert_eq!([steps(&plan, "m3"), steps(&plan, "m1")], ["", "note, backup, renew, restart"]);
        let journal = fleet.machine("m1").journals.entry(plan.work.clone()).or_default();
        for key in plan.steps().filter_map(|(_, step)| step.journal.as_ref()) {
            journal.begin(key);
            journal.finish(key);
        }
        let next = renew.next_phase(&options, &Planned { plan, survey: fleet.survey(), facts }).unwrap();
        let plan = checked_plan(&next.operation, &options, &fleet.survey(), &Expiries::new());
        assert!(
            steps(&plan, "m3").starts_with("gate, backup, renew") && steps(&plan, "m1").starts_with("gate, health")
        );
    }

    #[test]
    fn a_repair_that_stopped_before_its_restart_is_finished_without_a_gate() {
        let mut fleet = SimulatedFleet::new(3, 0);
        let renew = RenewCertificates::new().unwrap();
        let journal = fleet.machine("m2").journals.entry(renew.playbook.name.clone()).or_default();
        for key in [WAS_DOWN, "certificates/renew"] {
            journal.begin(key);
            journal.finish(key);
        }
        let plan = checked_plan(&renew, &fleet.options(), &fleet.survey(), &Expiries::new());
        assert_eq!([steps(&plan, "m1"), steps(&plan, "m2")], ["", "note, backup, restart"]);
    }

    #[test]
    fn the_manual_lists_its_check() {
        assert!(include_str!("../../../docs/checks.md").contains("| `expiry` |"));
    }
}
