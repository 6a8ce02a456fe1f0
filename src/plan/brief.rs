//! What a change board wants to know of a plan.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Serialize;

use super::{AddOn, FleetState, Plan, Task};
use crate::{
    action::{Action, Effect, Goal, Mark},
    facts::{Hold, NodeFacts, Workload},
    model::{clock, text},
};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Brief {
    pub cluster: String,
    pub versions: Vec<Replacement>,
    pub images: Vec<Replacement>,
    /// Judged against the last hop.
    pub add_ons: Vec<AddOn>,
    pub workloads: Vec<Impact>,
    pub api: Api,
    pub estimate: Estimate,
    /// Sentences.
    pub way_back: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Replacement {
    pub what: String,
    pub before: String,
    pub after: String,
    /// There are none for an addon.
    pub hosts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Impact {
    /// `namespace/name` of the workload, or of a pod that is given time to finish.
    pub workload: String,
    pub replicas: usize,
    /// How many of them are on hosts that are drained or rebooted.
    pub disturbed: usize,
    pub effect: Felt,
    /// An eviction deletes what it has in an emptyDir.
    pub loses_data: bool,
}

/// What becomes of a workload, from worst to mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Felt {
    /// Nothing replaces it.
    Deleted,
    Down,
    /// Its host is set aside if it does not finish in time.
    GivenTime,
    WaitedFor,
    /// Its one replica serves until its replacement is ready.
    ReplacedFirst,
    Moves,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Api {
    /// How many times no API server will answer.
    pub times_away: usize,
    pub detail: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Estimate {
    pub seconds: u64,
    pub basis: String,
}

impl Brief {
    /// The part that any plan has. `None` if it has no steps.
    pub fn of(state: &FleetState, plan: &Plan) -> Option<Self> {
        plan.hosts_with(|_| true).next()?;
        Some(Self {
            cluster: state.options.inventory.name.clone(),
            workloads: workloads(state, plan),
            api: api(state, plan),
            estimate: estimate(state, plan),
            ..Self::default()
        })
    }
}

impl Replacement {
    /// Adds a host to the row for this change.
    pub fn note(rows: &mut Vec<Self>, what: &str, before: &str, after: &str, host: Option<&str>) {
        match rows.iter_mut().find(|row| row.what == what && row.before == before && row.after == after) {
            _ if before == after => {}
            Some(row) => row.hosts.extend(host.map(String::from)),
            None => rows.push(Self {
                what: what.into(),
                before: before.into(),
                after: after.into(),
                hosts: host.map(String::from).into_iter().collect(),
            }),
        }
    }
}

fn workloads(state: &FleetState, plan: &Plan) -> Vec<Impact> {
    let Some(cluster) = state.cluster() else { return vec![] };
    let node_of = |host: &String| state.survey.node_name(host);
    // Whether each is drained first.
    let mut nodes: BTreeMap<&String, bool> =
        plan.hosts_with(|action| action.has(Mark::Reboots)).filter_map(node_of).map(|node| (node, false)).collect();
    nodes.extend(plan.hosts_with(|action| *action == Action::Drain).filter_map(node_of).map(|node| (node, true)));
    let mut losing_data = BTreeSet::new();
    for node in nodes.iter().filter(|(_, is_drained)| **is_drained).filter_map(|(name, _)| cluster.nodes.get(*name)) {
        losing_data.extend(node.with_emptydir.iter().filter_map(|pod| node.workload_of.get(pod)));
    }
    let may_be_ended = |node: &String| {
        let mut hosts = state.selected().filter(|host| node_of(&host.name) == Some(node));
        hosts.any(|host| state.options.allow.covers("running-work", &host.name))
    };
    let has_another_node = |workload: &Workload| {
        let is_open = |node: &NodeFacts| node.in_service() && node.taints.is_empty();
        cluster.nodes.iter().any(|(name, node)| !workload.nodes.contains_key(name) && is_open(node))
    };
    let mut impacts = Vec::new();
    for (name, workload) in &cluster.workloads {
        let touched = || workload.nodes.iter().filter_map(|(node, pods)| Some((*pods, *nodes.get(node)?)));
        let disturbed = touched().map(|(pods, _)| pods).sum();
        let effect = match touched().any(|(_, is_drained)| is_drained) {
            true if workload.unmanaged => Felt::Deleted,
            true if workload.replicas() > 1 => Felt::Moves,
            true if workload.surges && has_another_node(workload) => Felt::ReplacedFirst,
            _ => Felt::Down,
        };
        if disturbed > 0 {
            let loses_data = losing_data.contains(name);
            let replicas = workload.replicas();
            impacts.push(Impact { workload: name.clone(), replicas, disturbed, effect, loses_data });
        }
    }
    for (node, is_drained) in nodes {
        for (pod, hold) in cluster.nodes.get(node).iter().flat_map(|node| &node.held) {
            let effect = match hold {
                Hold::WaitFor if is_drained => Felt::WaitedFor,
                _ if may_be_ended(node) => Felt::Down,
                Hold::WaitFor => Felt::WaitedFor,
                Hold::Job | Hold::Marked => Felt::GivenTime,
            };
            // A bare pod is a workload of its own name.
            impacts.retain(|impact| impact.workload != *pod);
            impacts.push(Impact { workload: pod.clone(), replicas: 1, disturbed: 1, effect, loses_data: false });
        }
    }
    impacts.sort_by_key(|impact| (!impact.loses_data, impact.effect));
    impacts
}

fn api(state: &FleetState, plan: &Plan) -> Api {
    let control_planes: Vec<&String> = state.options.inventory.control_planes().map(|host| &host.name).collect();
    let count =
        |wanted: fn(&Action) -> bool| plan.hosts_with(wanted).filter(|host| control_planes.contains(host)).count();
    let restarts = count(|action| action.has(Mark::RestartsControlPlane));
    let has_own_etcd = state.cluster().is_some_and(|cluster| !cluster.external_etcd);
    // Where kubeadm swaps the manifests it restarts etcd first, if only to load its renewed certificates.
    let swaps = |task: &&Task| {
        let has = |goal| task.has(|action| action.goal() == Some(goal));
        control_planes.contains(&&task.host) && has(Goal::Kubeadm) && !has(Goal::Kubelet)
    };
    let tasks = plan.hops().flat_map(|hop| &hop.stages).flat_map(|stage| &stage.tasks);
    let of_etcd = if has_own_etcd { tasks.filter(swaps).count() } else { 0 };
    let restarts = restarts + of_etcd;
    let reboots = count(|action| action.has(Mark::Reboots));
    let has_endpoint = state.survey.settings().is_none_or(|all| all.cluster.get("controlPlaneEndpoint").is_some());
    let cause = match control_planes.len() {
        _ if restarts + reboots == 0 => {
            let detail = match count(|action| action.spec().effect == Effect::Unknown) {
                0 => "upkeel restarts no API server.",
                _ => "upkeel itself restarts no API server, but cannot know what the playbook's own steps do to them.",
            };
            return Api { times_away: 0, detail: detail.into() };
        }
        1 => "There is one control plane",
        2 if has_own_etcd => "Two members of etcd have no quorum without either",
        _ if !has_endpoint => "The cluster has no controlPlaneEndpoint, so clients know only one API server",
        _ => {
            let etcd = if of_etcd > 0 { " Each restarts its member of etcd too." } else { "" };
            let detail = format!(
                "The API stays up, as the control planes go one at a time.{etcd} \
                 Clients that reach one server directly, with no load balancer, lose it for its turn."
            );
            return Api { times_away: 0, detail };
        }
    };
    let mut times = Vec::new();
    if restarts > 0 {
        let (pods, time) =
            if of_etcd > 0 { ("etcd and the API server", "a minute or two") } else { ("its pods", "up to a minute") };
        times.push(format!("{} of {pods}, of {time} each", text::count(restarts, "restart")));
    }
    if reboots > 0 {
        times.push(format!("up to {}", text::count(reboots, "reboot")));
    }
    let detail =
        format!("{cause}, so the API will be away for {}. Running pods go on meanwhile.", times.join(", and "));
    Api { times_away: restarts + reboots, detail }
}

fn estimate(state: &FleetState, plan: &Plan) -> Estimate {
    let time: Duration = plan.hops().map(|hop| state.survey_time() + hop.expected()).sum();
    let steps = || plan.hops().flat_map(Plan::steps).map(|(_, step)| step);
    let timed = steps().filter(|step| step.was_timed).count();
    let mut basis = match state.timings.filter(|_| timed > 0) {
        Some(timings) => {
            let others = if timed < steps().count() { ", and usual times for the others" } else { "" };
            let date = timings.updated.strftime("%F");
            format!("From this cluster's own timings up to {date} for {timed} of {} steps{others}.", steps().count())
        }
        None => "From usual times, since upkeel has yet to time these steps on this cluster.".into(),
    };
    let drained = plan.hosts_with(|action| *action == Action::Drain);
    if drained.filter_map(|host| state.survey.node(host)).any(|node| !node.held.is_empty()) {
        basis.push_str(" The wait for pods to finish comes on top.");
    }
    if let Some(left) = plan.until.map(|until| until.left()) {
        let verdict = if left < time { "so some hosts will be left for the next" } else { "which should be enough" };
        basis.push_str(&format!(" The window has {} left, {verdict}.", clock::show(left)));
    }
    Estimate { seconds: time.as_secs(), basis }
}
