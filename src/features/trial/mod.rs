//! Puts the control planes on the next minor release's programs, which emulate the present one, so that a rollback
//! can keep etcd's data. An ordinary upgrade finishes the trial; its `after_trial.rs` has what that must know.

pub mod checks;
pub mod controllers;
pub mod manifest;
pub mod rehearsed;
mod stages;
mod steps;
#[cfg(test)]
mod tests;

use stages::TrialWork;

use crate::{
    bundle::Bundle,
    facts::{COMPONENTS, Survey},
    features::upgrade::{Gatherer, Hop, Upgrade},
    model::{InputError, Version, text, trial_journal},
    plan::{Brief, Check, FleetState, Options, Plan, Replacement},
    run::{Ending, Operation, Planned, Surveyor},
    survey,
};

pub const FLAG: &str = "--trial";

pub struct Trial {
    to: Version,
    /// The one that would finish it.
    upgrade: Upgrade,
}

impl Trial {
    pub fn of(upgrade: Upgrade) -> Result<Self, InputError> {
        let to =
            upgrade.to.ok_or_else(|| InputError::new("a trial needs a version to try").hint("give --to <VERSION>"))?;
        Ok(Self { to, upgrade })
    }

    fn work(&self, options: &Options, survey: &Survey) -> Option<TrialWork> {
        TrialWork::new(&FleetState::new(options, survey, trial_journal(self.to), true), self.to)
    }
}

/// The oldest release that a control plane runs, or ran before its trial.
fn settled_version(state: &FleetState) -> Option<Version> {
    let versions = state.control_planes().flat_map(|(_, facts)| COMPONENTS.map(|name| facts.settled_version(name)));
    versions.flatten().min()
}

impl Operation for Trial {
    type Facts = Hop;

    fn journal(&self, _: &Hop) -> String {
        trial_journal(self.to)
    }

    fn target(&self) -> Option<Version> {
        Some(self.to)
    }

    async fn gather(&self, surveyor: &Surveyor<'_>, survey: &mut Survey) -> Result<Hop, InputError> {
        let Upgrade { playbook, bundles, runtime, rehearsing, .. } = &self.upgrade;
        let now = survey.clone();
        // Nothing is downloaded or staged for a trial that cannot be.
        if checks::refusal(&FleetState::new(surveyor.options, &now, trial_journal(self.to), true), self.to).is_some() {
            return Ok(Hop::new(Some(self.to), playbook.clone(), Bundle::default()));
        }
        let hop = Gatherer { surveyor, now: &now, playbook, bundles, runtime }.hop(self.to, None, survey).await?;
        survey::alpha_gates(surveyor.cluster, survey).await;
        Ok(Hop { rehearsing: *rehearsing, ..hop })
    }

    fn plan(&self, state: &FleetState, hop: &Hop) -> Plan {
        stages::plan(state, hop, self.to)
    }

    fn checks(&self) -> Vec<Check<Hop>> {
        checks::all()
    }

    fn brief(&self, state: &FleetState, _: &Hop, plan: &Plan) -> Option<Brief> {
        let mut brief = Brief::of(state, plan)?;
        let trial = TrialWork::new(state, self.to)?;
        let tried = format!("{}, as {}", self.to, trial.from.minor_release());
        for (host, facts) in state.control_planes() {
            for file in trial.manifests_of(&host.name) {
                let Some(pod) = facts.manifests.get(file.component()) else { continue };
                if file.component() == COMPONENTS[0] {
                    let before = pod.version().map(String::from).unwrap_or_default();
                    Replacement::note(&mut brief.versions, "control plane", &before, &tried, Some(&host.name));
                }
                let image = manifest::image(file);
                Replacement::note(&mut brief.images, file.component(), &pod.image, image, Some(&host.name));
            }
        }
        brief.way_back = vec![
            format!("`upkeel rollback` returns to {} at any time in the trial, and keeps etcd's data.", trial.from),
            "It drains no host. Each control plane is backed up first all the same, etcd included.".into(),
        ];
        Some(brief)
    }

    fn question(&self, options: &Options, planned: &Planned<Hop>) -> Option<String> {
        let emulated = self.work(options, &planned.survey)?.from.minor_release();
        Some(format!("Try {} on the control planes of {}, running as {emulated}?", self.to, options.inventory.name))
    }

    fn summary(&self, options: &Options, done: &Planned<Hop>, _: Option<&Hop>) -> Ending {
        let Self { to, .. } = self;
        let plan = &done.plan;
        let Some(from) = self.work(options, &done.survey).map(|trial| trial.from) else {
            return Ending::done("Nothing was changed.");
        };
        let cluster = &options.inventory.name;
        let headline = if !plan.unfinished.is_empty() {
            format!("{cluster} is trying {to}, but not yet on {}.", text::list(&plan.unfinished, 5))
        } else if plan.stages.is_empty() {
            format!("{cluster} is trying {to} already; nothing was changed.")
        } else {
            format!("{cluster} is trying {to}.")
        };
        let command = &options.command;
        let finish = command.without(
            &[FLAG, "--yes", "-y", "--skip-rehearsal", "--skip-controllers"],
            &["--limit", "--exclude", "--until"],
        );
        let rollback = ["rollback".into(), "-i".into(), options.inventory.path.display().to_string()];
        let lines = [
            headline,
            format!(
                "Tried: the API servers, controller managers and schedulers of {to}, running as {}.",
                from.minor_release()
            ),
            format!(
                "Not tried: the new features and APIs of {}, etcd, kube-proxy, CoreDNS and the kubelets.",
                to.minor_release()
            ),
            format!("To finish, with no way back but a restore of etcd: {}", command.with(&finish)),
            format!("To return to {from} and keep etcd's data: {}", command.with(&rollback)),
        ];
        Ending { unfinished: plan.unfinished.clone(), ..Ending::done(lines.join("\n")) }
    }
}
