//! What a run tells each host's journal: what was ready and unready before, and which playbook it runs.

use std::collections::{BTreeMap, BTreeSet};

use super::{Plan, Situation};
use crate::{
    action::Completion,
    model::{Host, Note, PlaybookNote, Unready},
};

pub fn of(situation: &Situation, plan: &Plan) -> BTreeMap<String, Note> {
    let mut owed: BTreeMap<&String, BTreeSet<String>> = BTreeMap::new();
    for (task, step) in plan.steps() {
        let own = owed.entry(&task.host).or_default();
        if step.action.spec().completion == Completion::Journal {
            own.extend(step.journal.clone());
        }
    }
    let playbook = plan.playbook.as_ref().filter(|playbook| !playbook.steps.is_empty());
    let elsewhere = unready_on_untouched_nodes(situation);
    let storage = standing_storage_faults(situation);
    let mut notes = BTreeMap::new();
    for host in &situation.options.inventory.hosts {
        let Some(owed) = owed.remove(&host.name) else { continue };
        // A note that is there is replaced, or a playbook that was given up would still be asked for.
        if playbook.is_none() && !plan.uses_api && situation.journal(host).note.is_none() {
            continue;
        }
        let playbook = playbook.map(|playbook| PlaybookNote { owed, ..playbook.clone() });
        let unready = Unready { storage: storage.clone(), ..unready(situation, host, &elsewhere) };
        let mut note = Note { unready, playbook, ..Note::default() };
        add_expected(situation, host, &mut note);
        notes.insert(host.name.clone(), note);
    }
    notes
}

fn unready_on_untouched_nodes<'a>(situation: &Situation<'a>) -> BTreeSet<&'a String> {
    let untouched = situation.nodes().filter(|(host, _)| situation.journal(host).is_empty());
    untouched.filter_map(|(host, _)| situation.survey.node(&host.name)).flat_map(|node| &node.unready_daemons).collect()
}

/// On a host that the work has reached, what is unready now may be the work's own doing.
fn unready(situation: &Situation, host: &Host, elsewhere: &BTreeSet<&String>) -> Unready {
    let journal = situation.journal(host);
    let now = situation.unready_now(host);
    let mut unready = match &journal.note {
        Some(note) => note.unready.clone(),
        None if journal.is_empty() => now.clone(),
        // Release 0.1.0 began it and wrote no note, so the other Nodes have to tell.
        None => {
            let daemons = now.daemons.iter().filter(|name| elsewhere.contains(name)).cloned().collect();
            Unready { daemons, ..Unready::default() }
        }
    };
    let allowed = |name: &String| is_allowed(situation, host, name);
    unready.daemons.extend(now.daemons.into_iter().filter(allowed));
    unready.addons.extend(now.addons.into_iter().filter(allowed));
    unready.static_pods.extend(now.static_pods.into_iter().filter(allowed));
    unready
}

fn is_allowed(situation: &Situation, host: &Host, name: &str) -> bool {
    let allow = &situation.options.allow;
    allow.covers("daemons", name) || allow.names("daemons", &host.name)
}

/// What an earlier run saw ready is still expected, since this work may be why it is gone.
fn add_expected(situation: &Situation, host: &Host, note: &mut Note) {
    let Some(node) = situation.survey.node(&host.name) else { return };
    let expected = &mut note.expected;
    if let Some(earlier) = &situation.journal(host).note {
        expected.clone_from(&earlier.expected);
    }
    let allow = &situation.options.allow;
    expected.static_pods.extend(node.static_pods.iter().filter(|(_, ready)| **ready).map(|(name, _)| name.clone()));
    let may_be_refused = allow.covers("static-pods", &host.name);
    expected.static_pods.retain(|name| !may_be_refused && !is_allowed(situation, host, name));
    expected.operators.extend(node.returning.iter().cloned());
    expected.operators.retain(|operator| !allow.covers("storage", operator));
}

/// Storage is the whole cluster's, so once the work has reached any host, only the hosts' notes can tell what was before.
fn standing_storage_faults(situation: &Situation) -> BTreeSet<String> {
    if situation.is_resumed() {
        let notes = situation.options.inventory.hosts.iter().filter_map(|host| situation.journal(host).note.as_ref());
        return notes.flat_map(|note| note.unready.storage.iter().cloned()).collect();
    }
    let all = situation.cluster().into_iter().flat_map(|cluster| cluster.storage.values());
    let standing = all.flat_map(|storage| &storage.faults).filter(|fault| !fault.at_risk);
    standing.map(|fault| fault.subject.clone()).collect()
}

impl Situation<'_> {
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
