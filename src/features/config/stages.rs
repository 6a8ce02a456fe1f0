//! The plan. What is left to do is read from the hosts' files, so a change resumes like an upgrade.

use super::{
    documents::Kind,
    gather::Reconfiguration,
    host_change::HostChange,
    proxy::{self, RestartProxy},
    rehearsed::{RehearsedSettings, TrySettings},
    settings,
    steps::{Configure, NewText, Note, WriteMaps},
};
use crate::{
    action::{Action, PlannedStep},
    features::{
        probe::{Moment, Probe},
        rehearsal::{self, Rehearse, RehearsedChange},
        spread::{self, RestoreSpread},
    },
    model::{Host, Role, merge::differences},
    plan::{Assignment, Change, FleetState, Pace, Plan, PlanBuilder, Stance},
    steps::{Perform, TakeBackup},
};

const CONTROL_PLANES: &str = "control-planes";
const WORKERS: &str = "workers";

struct Work<'a> {
    state: &'a FleetState<'a>,
    change: &'a Reconfiguration,
}

pub fn plan(state: &FleetState, change: &Reconfiguration, rehearses: bool) -> Plan {
    let work = Work { state, change };
    let mut builder = PlanBuilder::new(state, Stance::Careful);
    builder.involve(state.options.inventory.control_planes());
    let unfinished = work.unfinished();
    for host in work.nodes().filter(|host| work.concerns(host)) {
        builder.involve(state.is_selected(host).then_some(host));
        builder.go_on_without(host);
    }
    let is_due = |host: &Host| state.is_selected(host) && (work.has_files_left(host) || work.restarts_proxy(host));
    let has_work = work.nodes().any(is_due) || !work.new_texts().is_empty();
    let has_leftovers = unfinished.is_empty() && (change.earlier_record.is_some() || state.is_resumed());
    if let Some((first, _)) = state.control_planes().next().filter(|_| has_work || has_leftovers) {
        if has_work {
            work.add_preparation(&mut builder, first, rehearses);
            work.add_changes(&mut builder, first);
        }
        if unfinished.is_empty() {
            builder.stage(
                "finish",
                Pace::Serial,
                [(first, vec![Note { version: change.version, record: None }.action()])],
            );
            builder.stage("clean-up", Pace::Bounded, state.nodes().map(|(host, _)| (host, vec![Action::CleanUp])));
        }
        builder.tolerate_losses();
    }
    Plan { changes: work.changes(), unfinished, uses_api: true, ..builder.finish() }
}

impl<'a> Work<'a> {
    fn nodes(&self) -> impl Iterator<Item = &'a Host> {
        self.state.options.inventory.hosts.iter().filter(|host| host.role != Role::Etcd)
    }

    /// The selected hosts whose files change.
    fn changing(&self) -> impl Iterator<Item = (&'a Host, &'a HostChange)> {
        let selected = self.nodes().filter(|host| self.state.is_selected(host));
        selected.filter_map(|host| Some((host, self.change.on(&host.name).filter(|own| !own.is_empty())?)))
    }

    /// Whether the host may have work, for all that can be told without asking it.
    fn concerns(&self, host: &Host) -> bool {
        host.is_control_plane() || self.change.moves(Kind::Kubelet) || self.change.moves(Kind::Proxy)
    }

    fn is_half_done(&self, host: &Host) -> bool {
        let journal = self.state.journal(host);
        let last = if host.is_control_plane() { "health" } else { "ready" };
        let has_begun = journal.began_stage(CONTROL_PLANES) || journal.began_stage(WORKERS);
        let is_cut_short = journal.unfinished().any(|key| key.starts_with(CONTROL_PLANES) || key.starts_with(WORKERS));
        has_begun && (is_cut_short || !journal.finished(last) || self.state.is_drained(host))
    }

    fn has_files_left(&self, host: &Host) -> bool {
        self.is_half_done(host) || self.change.on(&host.name).is_some_and(|own| !own.is_empty())
    }

    /// The ConfigMaps wait for every host that answers and that the limit leaves out.
    fn new_texts(&self) -> Vec<NewText> {
        let is_left_out = |host: &Host| !self.state.options.selected.contains(&host.name) && self.has_files_left(host);
        if self.nodes().any(is_left_out) {
            return vec![];
        }
        let new = |(kind, to): (&Kind, &String)| {
            Some(NewText { kind: *kind, from: kind.text_in(self.change.maps.get(kind)?)?.into(), to: to.clone() })
        };
        self.change.texts.iter().filter_map(new).collect()
    }

    fn has_old_proxy(&self, host: &Host) -> bool {
        let Some(map) = self.change.maps.get(&Kind::Proxy).filter(|_| self.change.moves(Kind::Proxy)) else {
            return false;
        };
        let journals = || self.nodes().map(|host| self.state.journal(host));
        // A change that was given up before its ConfigMap was written has reached no kube-proxy.
        let was_written =
            self.change.record.before.0.contains_key(&Kind::Proxy) || journals().any(|own| own.began(proxy::STEP));
        self.change.texts.contains_key(&Kind::Proxy)
            || (was_written && !self.state.journal(host).done.contains(&proxy::restarted_for(map)))
    }

    fn restarts_proxy(&self, host: &Host) -> bool {
        let is_held_back = self.change.texts.contains_key(&Kind::Proxy) && self.new_texts().is_empty();
        self.state.survey.host(&host.name).is_some() && self.has_old_proxy(host) && !is_held_back
    }

    fn unfinished(&self) -> Vec<String> {
        let is_left = |host: &&Host| match self.change.on(&host.name) {
            None => self.concerns(host) && Kind::ALL.into_iter().any(|kind| self.change.moves(kind)),
            Some(_) if self.state.is_selected(host) => self.has_old_proxy(host) && !self.restarts_proxy(host),
            Some(_) => self.has_files_left(host) || self.has_old_proxy(host),
        };
        self.nodes().filter(is_left).map(|host| host.name.clone()).collect()
    }

    fn add_preparation(&self, builder: &mut PlanBuilder, first: &Host, rehearses: bool) {
        let change = self.change;
        if rehearses {
            self.add_rehearsal(builder);
        }
        // What an earlier run has broken must not keep this one from mending it.
        let is_fresh = change.earlier_record.is_none();
        builder.stage("probe-start", Pace::Serial, is_fresh.then(|| (first, vec![Probe(Moment::Before).action()])));
        if change.earlier_record.as_ref() != Some(&change.record) {
            let control_planes = self.state.control_planes().map(|(host, _)| (host, vec![TakeBackup::Fresh.action()]));
            builder.stage("backup", Pace::Bounded, control_planes);
            let note = Note { version: change.version, record: Some(change.record.clone()) };
            builder.stage("note", Pace::Serial, [(first, vec![note.action()])]);
        }
    }

    fn add_rehearsal(&self, builder: &mut PlanBuilder) {
        let try_settings = |(host, own): (&'a Host, &HostChange)| {
            let (settings, forgets_allocations) = (own.kubelet.as_ref()?.after.clone(), !own.outdated.is_empty());
            Some((host, vec![TrySettings { version: self.change.version, settings, forgets_allocations }.action()]))
        };
        builder.stage("try-kubelets", Pace::Bounded, self.changing().filter_map(try_settings));

        let mut copied: Vec<(&Host, HostChange)> = self
            .changing()
            .filter(|(_, own)| !own.manifests.is_empty())
            .map(|(host, own)| (host, own.clone()))
            .collect();
        if copied.is_empty() && self.changing().any(|(_, own)| !own.drained_for.is_empty()) {
            copied.extend(self.state.control_planes().map(|(host, _)| (host, HostChange::default())).next());
        }
        let rehearser =
            copied.iter().map(|(host, _)| *host).min_by_key(|host| self.state.survey.leads_etcd(&host.name));
        let rehearsed = |(host, own): (&Host, HostChange)| -> (String, Box<dyn RehearsedChange>) {
            (host.name.clone(), Box::new(RehearsedSettings(own)))
        };
        let rehearse = Rehearse { changes: copied.into_iter().map(rehearsed).collect(), afresh: false }.action();
        builder.stage(rehearsal::SPEC.name, Pace::Serial, rehearser.map(|host| (host, vec![rehearse])));
    }

    /// One that is half done goes first, or the others' gates might wait for it.
    fn turns(&self, stage: &str, role: Role) -> Vec<Assignment<'a>> {
        let mut turns = Vec::new();
        for host in self.state.selected().filter(|host| host.role == role && self.has_files_left(host)) {
            let Some(own) = self.change.on(&host.name) else { continue };
            let journal = self.state.journal(host);
            let drains = !own.drained_for.is_empty();
            let was_interrupted = journal.interrupted("configure") || journal.interrupted("configure-kubelet");
            let configure = Configure { version: self.change.version, change: own.clone() };
            let actions = [
                drains.then_some(Action::Drain),
                (was_interrupted || !own.is_empty()).then(|| configure.action()),
                (drains || (journal.began("drain") && self.state.is_drained(host))).then_some(Action::Uncordon),
                Some(Action::Ready),
                host.is_control_plane().then_some(Action::Health),
            ];
            let steps = actions.into_iter().flatten().map(|action| PlannedStep::new(stage, action)).collect();
            turns.push(Assignment { host, steps, resumed: self.is_half_done(host) });
        }
        turns.sort_by_key(|turn| !turn.resumed);
        turns
    }

    fn add_changes(&self, builder: &mut PlanBuilder, first: &Host) {
        let (state, change) = (self.state, self.change);
        let is_retreat = change.earlier_record.as_ref().is_some_and(|earlier| earlier.wanted != change.wanted);
        let probe = |builder: &mut PlanBuilder, name: &str, moment: Option<Moment>| {
            builder.stage(name, Pace::Serial, moment.map(|moment| (first, vec![Probe(moment).action()])));
        };
        let mut turns = self.turns(CONTROL_PLANES, Role::ControlPlane);
        let (others, workers) = (turns.split_off(turns.len().min(1)), self.turns(WORKERS, Role::Worker));
        let has_more = !turns.is_empty() && (!others.is_empty() || !workers.is_empty());
        builder.add(CONTROL_PLANES, Pace::Serial, turns);
        probe(builder, "probe-first", (has_more && !is_retreat).then_some(Moment::Midway));
        builder.add(CONTROL_PLANES, Pace::Serial, others);
        let rolling = Pace::Rolling { group: state.options.inventory.worker_count() };
        builder.add(WORKERS, rolling, workers);

        let texts = self.new_texts();
        builder.stage(
            "config-maps",
            Pace::Serial,
            (!texts.is_empty()).then(|| (first, vec![WriteMaps(texts).action()])),
        );
        let text = change.texts.get(&Kind::Proxy).map(String::as_str);
        let text = text.or_else(|| Kind::Proxy.text_in(change.maps.get(&Kind::Proxy)?));
        let way_back = text.zip(change.record.before.0.get(&Kind::Proxy));
        let way_back = way_back.and_then(|(text, before)| NewText::of(Kind::Proxy, text, before));
        // An API server may call webhooks through its host's kube-proxy, so those go last.
        for (pace, role) in [(rolling, Role::Worker), (Pace::Serial, Role::ControlPlane)] {
            let hosts = state.selected().filter(|host| host.role == role && self.restarts_proxy(host));
            builder.stage(
                "kube-proxy",
                pace,
                hosts.map(|host| (host, vec![RestartProxy { way_back: way_back.clone() }.action()])),
            );
        }
        if !is_retreat {
            builder.probe_after_canaries(first, &Probe(Moment::Midway).bound());
        }
        let drains = self.changing().any(|(_, own)| !own.drained_for.is_empty())
            || self.nodes().any(|host| state.journal(host).began("drain"));
        let restore = drains.then(|| (first, vec![RestoreSpread { before: state.concentrations_before() }.action()]));
        builder.stage(spread::RESTORE.name, Pace::Serial, restore);
        probe(builder, "probe-end", Some(if self.unfinished().is_empty() { Moment::End } else { Moment::Midway }));
    }

    fn changes(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        for (host, own) in self.changing() {
            let on_it = |what: String, fields: Vec<String>| Change { host: Some(host.name.clone()), what, fields };
            for file in own.rewritten() {
                let fields = differences(&file.before, &file.after).into_iter().map(|found| found.path).collect();
                changes.push(on_it(file.path.clone(), fields));
            }
            let pair =
                ["crt", "key"].map(|ending| format!("{}/apiserver.{ending}", self.state.survey.certificates_dir()));
            let whole = pair.into_iter().filter(|_| own.certificate.is_some()).chain(own.outdated.iter().cloned());
            changes.extend(whole.map(|path| on_it(path, vec![])));
        }
        for NewText { kind, .. } in self.new_texts() {
            let changed = settings::changes(self.change.present.get(kind), self.change.wanted.get(kind));
            let fields = changed.into_iter().map(|found| format!("data.{}.{}", kind.key(), found.path)).collect();
            changes.push(Change { host: None, what: format!("ConfigMap kube-system/{}", kind.map_name()), fields });
        }
        changes
    }
}
