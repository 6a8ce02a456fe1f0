//! What a run tells each host's journal: what was ready and unready before, and which playbook it runs.

use std::collections::{BTreeMap, BTreeSet};

use super::{FleetState, Plan};
use crate::{
    action::Completion,
    model::{Host, Note, Parts, PlaybookNote, Unready},
};

pub fn of(state: &FleetState, plan: &Plan) -> BTreeMap<String, Note> {
    let mut owed: BTreeMap<&String, BTreeSet<String>> = BTreeMap::new();
    for (task, step) in plan.steps() {
        let own = owed.entry(&task.host).or_default();
        if step.action.spec().completion == Completion::Journal {
            own.extend(step.journal.clone());
        }
    }
    let playbook = plan.playbook.as_ref().filter(|playbook| !playbook.steps.is_empty());
    let elsewhere = unready_on_untouched_nodes(state);
    let storage = standing_storage_faults(state);
    let before = state.concentrations_before();
    let mut by_node: BTreeMap<&String, BTreeMap<String, usize>> = BTreeMap::new();
    for (name, workload) in state.cluster().iter().flat_map(|cluster| &cluster.workloads) {
        for node in workload.nodes.keys() {
            by_node.entry(node).or_default().extend(before.get(name).map(|was| (name.clone(), *was)));
        }
    }
    let mut notes = BTreeMap::new();
    for host in &state.options.inventory.hosts {
        let Some(owed) = owed.remove(&host.name) else { continue };
        // A note that is there is replaced, or a playbook that was given up would still be asked for.
        if playbook.is_none() && !plan.uses_api && state.journal(host).note.is_none() {
            continue;
        }
        let playbook = playbook.map(|playbook| PlaybookNote { owed, ..playbook.clone() });
        let unready = Unready { storage: storage.clone(), ..unready(state, host, &elsewhere) };
        let mut note = Note { unready, playbook, ..Note::default() };
        note.concentrations =
            state.survey.node_name(&host.name).and_then(|node| by_node.remove(node)).unwrap_or_default();
        note.concentrations.extend(state.journal(host).note.iter().flat_map(|earlier| earlier.concentrations.clone()));
        add_expected(state, host, &mut note);
        notes.insert(host.name.clone(), note);
    }
    notes
}

fn unready_on_untouched_nodes<'a>(state: &FleetState<'a>) -> BTreeSet<&'a String> {
    let untouched = state.nodes().filter(|(host, _)| state.journal(host).is_empty());
    untouched.filter_map(|(host, _)| state.survey.node(&host.name)).flat_map(|node| &node.unready_daemons).collect()
}

/// On a host that the work has reached, what is unready now may be the work's own doing.
fn unready(state: &FleetState, host: &Host, elsewhere: &BTreeSet<&String>) -> Unready {
    let journal = state.journal(host);
    let now = state.unready_now(host);
    let mut unready = match &journal.note {
        Some(note) => note.unready.clone(),
        None if journal.is_empty() => now.clone(),
        // Release 0.1.0 began it and wrote no note, so the other Nodes have to tell.
        None => {
            let daemons = now.daemons.iter().filter(|name| elsewhere.contains(name)).cloned().collect();
            Unready { daemons, ..Unready::default() }
        }
    };
    let allowed = |name: &String| is_allowed(state, host, name);
    unready.daemons.extend(now.daemons.into_iter().filter(allowed));
    unready.addons.extend(now.addons.into_iter().filter(allowed));
    unready.static_pods.extend(now.static_pods.into_iter().filter(allowed));
    unready
}

fn is_allowed(state: &FleetState, host: &Host, name: &str) -> bool {
    let allow = &state.options.allow;
    allow.covers("daemons", name) || allow.names("daemons", &host.name)
}

/// What an earlier run saw ready is still expected, since this work may be why it is gone.
fn add_expected(state: &FleetState, host: &Host, note: &mut Note) {
    let Some(node) = state.survey.node(&host.name) else { return };
    let expected = &mut note.expected;
    if let Some(earlier) = &state.journal(host).note {
        expected.clone_from(&earlier.expected);
    }
    let allow = &state.options.allow;
    expected.static_pods.extend(node.static_pods.iter().filter(|(_, ready)| **ready).map(|(name, _)| name.clone()));
    let may_be_refused = allow.covers("static-pods", &host.name);
    expected.static_pods.retain(|name| !may_be_refused && !is_allowed(state, host, name));
    expected.operators.extend(node.returning.iter().cloned());
    expected.operators.retain(|operator| !allow.covers("storage", operator));
    // Until the work reaches a host, its parts are the admin's to change.
    let journal = state.journal(host);
    let was_reached = state.is_drained(host) || journal.began("kubelet") || journal.began("reboot");
    if !was_reached {
        expected.parts = state.parts_now(host);
    }
    expected.parts.retain(|name| !allow.covers("host-parts", name) && !allow.names("host-parts", &host.name));
}

/// Storage is the whole cluster's, so once the work has reached any host, only the hosts' notes can tell what was before.
fn standing_storage_faults(state: &FleetState) -> BTreeSet<String> {
    if state.is_resumed() {
        let notes = state.options.inventory.hosts.iter().filter_map(|host| state.journal(host).note.as_ref());
        return notes.flat_map(|note| note.unready.storage.iter().cloned()).collect();
    }
    let all = state.cluster().into_iter().flat_map(|cluster| cluster.storage.values());
    let standing = all.flat_map(|storage| &storage.faults).filter(|fault| !fault.at_risk);
    standing.map(|fault| fault.subject.clone()).collect()
}

impl FleetState<'_> {
    /// How concentrated each workload was before this work began, if it was spread at all.
    pub fn concentrations_before(&self) -> BTreeMap<String, usize> {
        let workloads = self.cluster().into_iter().flat_map(|cluster| &cluster.workloads);
        let spread = workloads.filter(|(_, workload)| workload.nodes.len() > 1);
        let mut all: BTreeMap<String, usize> = spread.map(|(name, own)| (name.clone(), own.concentration())).collect();
        let notes = self.options.inventory.hosts.iter().filter_map(|host| self.journal(host).note.as_ref());
        all.extend(notes.flat_map(|note| note.concentrations.clone()));
        all
    }

    pub fn parts_now(&self, host: &Host) -> Parts {
        let both = self.survey.host(&host.name).zip(self.survey.node(&host.name));
        both.map(|(facts, node)| Parts::joined(&facts.parts, &node.parts)).unwrap_or_default()
    }

    /// All but the storage, which is not one host's.
    pub fn unready_now(&self, host: &Host) -> Unready {
        let static_pods = self.survey.node(&host.name).into_iter().flat_map(|node| &node.static_pods);
        Unready {
            daemons: self.survey.node(&host.name).map(|node| node.unready_daemons.clone()).unwrap_or_default(),
            addons: self.cluster().map(|cluster| cluster.unready_addons.clone()).unwrap_or_default(),
            static_pods: static_pods.filter(|(_, ready)| !**ready).map(|(name, _)| name.clone()).collect(),
            storage: BTreeSet::new(),
        }
    }
}
