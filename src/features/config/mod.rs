//! Changes the settings of the control plane, the kubelets and kube-proxy, from kubeadm's own documents.

mod certificate;
mod checks;
mod difference;
pub mod documents;
mod fixed;
mod gather;
mod host_change;
mod kubeadm;
mod kubelet;
mod manifests;
mod proxy;
mod record;
mod rehearsed;
mod settings;
mod stages;
mod steps;
#[cfg(test)]
mod tests;

use documents::Documents;
use gather::{Obstacle, Reconfiguration};

use crate::{
    bundle::Patches,
    facts::Survey,
    model::InputError,
    plan::{Check, FleetState, Options, Plan, PlanBuilder, Stance, checks as shared},
    run::{Ending, Operation, Planned, Surveyor},
};

type Facts = Result<Reconfiguration, Obstacle>;

pub struct Apply {
    pub documents: Documents,
    /// The inventory's.
    pub patches: Patches,
    pub rehearses: bool,
}

fn way_back(options: &Options, change: &Reconfiguration) -> Option<String> {
    let [inventory, saved] = [&options.inventory.path, change.saved.as_ref()?].map(|path| path.display().to_string());
    let command = options.command.with(&["config".into(), "apply".into(), "-i".into(), inventory, saved]);
    Some(format!("To return to the settings from before, run `{command}`."))
}

impl Operation for Apply {
    type Facts = Facts;

    fn journal(&self, _: &Facts) -> String {
        "config-apply".into()
    }

    async fn gather(&self, surveyor: &Surveyor<'_>, survey: &mut Survey) -> Result<Facts, InputError> {
        Ok(self.look(surveyor, survey).await)
    }

    fn plan(&self, state: &FleetState, facts: &Facts) -> Plan {
        let Ok(change) = facts else {
            let mut builder = PlanBuilder::new(state, Stance::Careful);
            builder.involve(state.options.inventory.control_planes());
            return Plan { uses_api: true, ..builder.finish() };
        };
        Plan { way_back: way_back(state.options, change), ..stages::plan(state, change, self.rehearses) }
    }

    fn checks(&self) -> Vec<Check<Facts>> {
        let mut all = shared::locked();
        all.extend([shared::no_restore_under_way(), shared::resumed()]);
        all.extend(shared::working_cluster());
        all.extend(checks::all());
        all
    }

    fn question(&self, options: &Options, _: &Planned<Facts>) -> Option<String> {
        Some(format!("Change the settings of {}?", options.inventory.name))
    }

    fn summary(&self, options: &Options, done: &Planned<Facts>, _: Option<&Facts>) -> Ending {
        let (cluster, plan) = (&options.inventory.name, &done.plan);
        let headline = if !plan.unfinished.is_empty() {
            format!(
                "Some hosts of {cluster} do not have these settings yet. The same command, with no limit, finishes them."
            )
        } else if plan.stages.is_empty() {
            format!("{cluster} has these settings already; nothing was changed.")
        } else {
            format!("{cluster} has these settings now.")
        };
        let lines: Vec<String> = [headline].into_iter().chain(plan.way_back.clone()).collect();
        Ending { unfinished: plan.unfinished.clone(), ..Ending::done(lines.join("\n")) }
    }
}
