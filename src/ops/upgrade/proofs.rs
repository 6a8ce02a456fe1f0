//! When an upgrade is rehearsed and probed, and from which host.

use indexmap::IndexSet;

use super::{Rehearsing, needs::Needs};
use crate::{
    model::Host,
    plan::Plan,
    steps::{Action, Moment},
};

impl<'a> Needs<'a> {
    /// A control plane that does not lead etcd, if there is one. There is none once a control plane has moved.
    pub fn rehearser(&self) -> Option<&'a Host> {
        if self.hop.rehearsing == Rehearsing::Never || !self.no_control_plane_has_moved() {
            return None;
        }
        let inspection = self.survey.inspection.as_ref()?;
        let leads = |host: &Host| matches!(inspection.etcd.0.get(&host.name), Some(Ok(member)) if member.leads);
        let hosts = self.control_planes().map(|(host, _)| host);
        hosts.filter(|host| self.is_selected(host)).min_by_key(|host| leads(host))
    }

    /// The probes are of the whole cluster, and are run in this host's name.
    pub fn prober(&self) -> Option<&'a Host> {
        self.control_planes().map(|(host, _)| host).next()
    }

    /// The probe before a run's first change. A host that is half done may be why a probe fails, so then there is none.
    pub fn first_probe(&self) -> Option<Moment> {
        match self.is_resumed() {
            false => Some(Moment::Before),
            true if self.any_host_is_half_done() => None,
            true => Some(Moment::Resumed),
        }
    }
}

/// Tells the rehearsal which hosts the plan drains, in any hop.
pub fn brief_rehearsal(plan: &mut Plan, rehearsing: Rehearsing) {
    let drains: IndexSet<String> = plan.hosts_with(|action| *action == Action::Drain).cloned().collect();
    let drains = Vec::from_iter(drains);
    for step in plan.stages.iter_mut().flat_map(|stage| &mut stage.tasks).flat_map(|task| &mut task.steps) {
        if let Action::Rehearse { rehearsal } = &mut step.action {
            rehearsal.drains.clone_from(&drains);
            rehearsal.afresh = rehearsing == Rehearsing::Always;
        }
    }
}
