//! Foresees the later hops. Each is gathered for, and then planned, on a survey that shows the hops before it as done.

use std::collections::BTreeMap;

use super::{Gatherer, Hop, checks, needs::Needs, plan, rehearsed::RehearsedHop, route, steps::NextKubelet};
use crate::{
    facts::Survey,
    features::upkeep,
    model::{InputError, Severity, Version},
    plan::{FleetState, Options, Plan, review},
};

#[derive(Clone)]
pub struct Foreseen {
    pub plan: Plan,
    /// By the control plane that may be copied.
    pub rehearsed: BTreeMap<String, RehearsedHop>,
    /// By the host that gets one.
    pub kubelets: BTreeMap<String, NextKubelet>,
}

/// The first hop on the way to `target`, with the others foreseen.
pub(super) async fn first_hop(
    gatherer: &Gatherer<'_>,
    target: Version,
    survey: &mut Survey,
) -> Result<Hop, InputError> {
    let options = gatherer.surveyor.options;
    let mut route = gatherer.waypoints(target).await;
    route.push(target);
    let mut first = gatherer.hop(route[0], route.get(1).copied(), survey).await?;
    if route.len() == 1 {
        return Ok(first);
    }
    let state = FleetState::new(options, survey, first.journal(), true);
    let (mut before, is_resumed) = (plan(&state, &first), state.is_resumed());
    let mut projected = survey.clone();
    for (index, version) in route.iter().enumerate().skip(1) {
        route::project(&mut projected, &before, options.inventory.containerd);
        let hop = gatherer.hop(*version, route.get(index + 1).copied(), &mut projected).await?;
        let foreseen = hop.foresee(options, &mut projected, is_resumed);
        before = foreseen.plan.clone();
        first.later.push(foreseen);
    }
    Ok(first)
}

impl Hop {
    /// Plans a later hop from a projected survey, with the findings that can be foreseen. `is_resumed` is of the first
    /// hop: what its interruption has left unwell must not block on behalf of this one.
    pub(super) fn foresee(&self, options: &Options, projected: &mut Survey, is_resumed: bool) -> Foreseen {
        route::project_etcd(projected);
        let state = FleetState::new(options, projected, self.journal(), true);
        let mut plan = plan(&state, self);
        let needs = Needs::new(&state, self);
        let rehearsed = needs
            .control_planes()
            .filter_map(|(host, _)| Some((host.name.clone(), needs.rehearsed_hop(host)?)))
            .collect();
        let kubelets =
            needs.nodes().filter_map(|(host, _)| Some((host.name.clone(), needs.next_kubelet(host)?))).collect();
        let checks: Vec<_> = checks::all().into_iter().filter(|check| check.foreseeable).collect();
        plan.findings = review(&state.resumed_if(is_resumed), self, &plan, &checks);
        // What is handled at every hop has been said of the first. A worker, and any host's upkeep, may only come now.
        let is_a_workers = |host: &String| !options.inventory.control_planes().any(|own| own.name == *host);
        plan.findings.retain(|finding| {
            finding.severity != Severity::Handled
                || finding.host.as_ref().is_some_and(is_a_workers)
                || upkeep::checks::NAMES.contains(&finding.check.as_str())
        });
        Foreseen { plan, rehearsed, kubelets }
    }
}
