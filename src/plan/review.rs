//! Runs checks over a plan, and turns what they report into findings.

use std::collections::BTreeSet;

use super::{FleetState, Plan};
use crate::{
    action::Action,
    facts::{HostFacts, HostInspection, KubeadmConfigMaps},
    model::{Finding, Host, Next, Severity},
};

/// One check. `F` is the facts that its operation gathered beyond the survey.
pub struct Check<F> {
    pub name: &'static str,
    /// Whether `--allow` can turn its blockers into warnings.
    pub may_allow: bool,
    /// Whether it can judge a later hop before the earlier ones have run.
    pub foreseeable: bool,
    needs_api: bool,
    passing: bool,
    next: Next,
    run: fn(&mut Review<F>),
}

impl<F> Check<F> {
    pub fn firm(name: &'static str, run: fn(&mut Review<F>)) -> Self {
        Self { name, may_allow: false, foreseeable: false, needs_api: false, passing: false, next: Next::Same, run }
    }

    pub fn allowable(name: &'static str, run: fn(&mut Review<F>)) -> Self {
        Self { may_allow: true, ..Self::firm(name, run) }
    }

    /// It is left out if the plan does not use the API, or the API is down. What it found would only be noise then.
    pub fn with_api(self) -> Self {
        Self { needs_api: true, ..self }
    }

    pub fn foreseeable(self) -> Self {
        Self { foreseeable: true, ..self }
    }

    /// What it finds may mend by itself, so it is given some time between two phases.
    pub fn passing(self) -> Self {
        Self { passing: true, ..self }
    }

    /// It blocks on the command's own arguments, so the same command again is no way on.
    pub fn of_the_arguments(self) -> Self {
        Self { next: Next::Unknown, ..self }
    }
}

/// What a check sees, and where it reports.
pub struct Review<'a, F> {
    pub state: &'a FleetState<'a>,
    pub facts: &'a F,
    pub plan: &'a Plan,
    pub check: &'a Check<F>,
    findings: Vec<Finding>,
}

/// The findings of these checks, the most serious first.
pub fn review<F>(state: &FleetState, facts: &F, plan: &Plan, checks: &[Check<F>]) -> Vec<Finding> {
    let has_api = plan.uses_api && state.cluster().is_some();
    let mut findings = Vec::new();
    for check in checks.iter().filter(|check| has_api || !check.needs_api) {
        let mut review = Review { state, facts, plan, check, findings };
        (check.run)(&mut review);
        findings = review.findings;
    }
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// The host that a finding is about, or `None` for the cluster as a whole.
pub trait OnHost {
    fn host_name(&self) -> Option<&str>;
}

impl OnHost for Host {
    fn host_name(&self) -> Option<&str> {
        Some(&self.name)
    }
}

impl OnHost for String {
    fn host_name(&self) -> Option<&str> {
        Some(self)
    }
}

impl<T: OnHost> OnHost for &T {
    fn host_name(&self) -> Option<&str> {
        T::host_name(self)
    }
}

impl OnHost for Option<&str> {
    fn host_name(&self) -> Option<&str> {
        *self
    }
}

/// A finding that is being written.
pub struct Draft<'r, 'a, F> {
    review: &'r mut Review<'a, F>,
    subject: Option<String>,
    next: Next,
}

impl<F> Draft<'_, '_, F> {
    /// The command that can succeed, if that is not the same one again.
    pub fn then(self, next: Next) -> Self {
        Self { next, ..self }
    }

    pub fn report(self, severity: Severity, host: impl OnHost, message: impl Into<String>, fix: impl Into<String>) {
        let host = host.host_name();
        let check = self.review.check;
        let allow = &self.review.state.options.allow;
        let subject = self.subject.as_deref();
        let is_named = [subject, host].into_iter().flatten().any(|what| allow.names(check.name, what));
        let allowed = check.may_allow && (allow.whole(check.name) || is_named);
        let serious = matches!(severity, Severity::Blocker | Severity::Unknown);
        let blocks = serious && !allowed;
        let mut message = message.into();
        if serious && allowed {
            message.push_str(" (allowed)");
        }
        let narrowest = match subject.or(host) {
            Some(what) => format!("{}={what}", check.name),
            None => check.name.into(),
        };
        self.review.findings.push(Finding {
            check: check.name.into(),
            severity: if severity == Severity::Blocker && allowed { Severity::Warning } else { severity },
            host: host.map(str::to_owned),
            message,
            fix: fix.into(),
            blocks,
            allow: (blocks && check.may_allow).then_some(narrowest),
            passing: check.passing,
            next: self.next,
        });
    }

    pub fn block(self, host: impl OnHost, message: impl Into<String>, fix: impl Into<String>) {
        self.report(Severity::Blocker, host, message, fix);
    }

    /// A safety check that could not run.
    pub fn unknown(self, host: impl OnHost, message: String) {
        self.report(Severity::Unknown, host, message, "try again");
    }
}

impl<'a, F> Review<'a, F> {
    /// Begins a finding that `--allow` names by its host.
    fn draft(&mut self) -> Draft<'_, 'a, F> {
        Draft { next: self.check.next.clone(), subject: None, review: self }
    }

    /// Begins a finding that `--allow CHECK=SUBJECT` names. Commas part the flag's values, so a subject has none.
    pub fn about(&mut self, subject: &str) -> Draft<'_, 'a, F> {
        Draft { subject: Some(subject.replace(',', "_")), ..self.draft() }
    }

    /// Begins a finding after which the same command again is no way on.
    pub fn then(&mut self, next: Next) -> Draft<'_, 'a, F> {
        self.draft().then(next)
    }

    pub fn report(
        &mut self,
        severity: Severity,
        host: impl OnHost,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.draft().report(severity, host, message, fix);
    }

    pub fn block(&mut self, host: impl OnHost, message: impl Into<String>, fix: impl Into<String>) {
        self.report(Severity::Blocker, host, message, fix);
    }

    pub fn warn(&mut self, host: impl OnHost, message: impl Into<String>, fix: impl Into<String>) {
        self.report(Severity::Warning, host, message, fix);
    }

    /// Something that upkeel deals with, and `how`.
    pub fn handle(&mut self, host: impl OnHost, message: impl Into<String>, how: impl Into<String>) {
        self.report(Severity::Handled, host, message, how);
    }

    pub fn unknown(&mut self, host: impl OnHost, message: String) {
        self.draft().unknown(host, message);
    }

    /// A check that could not run, and whose fault would stop the work safely.
    pub fn unsure(&mut self, message: String) {
        self.report(Severity::Unknown, None, message, "try again; this does not block");
        if let Some(finding) = self.findings.last_mut() {
            finding.blocks = false;
            finding.allow = None;
        }
    }

    /// The hosts that were inspected. One that could not be makes this check unknown.
    pub fn inspected(&mut self) -> Vec<(&'a Host, &'a HostInspection)> {
        let state = self.state;
        let mut inspected = Vec::new();
        for host in &state.options.inventory.hosts {
            match state.survey.inspection.as_ref().and_then(|inspection| inspection.hosts.get(&host.name)) {
                Some(Ok(inspection)) => inspected.push((host, inspection)),
                Some(Err(why)) => self.unknown(host, format!("it could not be inspected: {why}")),
                None => {}
            }
        }
        inspected
    }

    /// kubeadm's ConfigMaps. If they could not be read, this check is unknown.
    pub fn settings(&mut self) -> Option<&'a KubeadmConfigMaps> {
        let settings = &self.state.survey.inspection.as_ref()?.settings;
        if let Err(why) = settings {
            self.about("configmaps").unknown(None, format!("kubeadm's ConfigMaps could not be read: {why}"));
        }
        settings.as_ref().ok()
    }

    /// The hosts on which the plan has such a step.
    pub fn hosts_with(&self, wanted: impl Fn(&Action) -> bool) -> Vec<(&'a Host, &'a HostFacts)> {
        let steps = self.plan.steps().filter(|(_, step)| wanted(&step.action));
        let names: BTreeSet<&str> = steps.map(|(task, _)| task.host.as_str()).collect();
        let hosts = self.state.options.inventory.hosts.iter().filter(|host| names.contains(host.name.as_str()));
        hosts.filter_map(|host| Some((host, self.state.survey.host(&host.name)?))).collect()
    }
}
