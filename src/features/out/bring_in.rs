//! `host in`: undoes `host out`, once the host has all that it had before.

use super::{JOURNAL, steps::MarkIn};
use crate::{
    action::Action,
    cluster::absent::OUT,
    facts::{Out, Survey},
    model::{Host, InputError, Journal, text},
    plan::{Check, FleetState, Options, Pace, Plan, PlanBuilder, Review, Stance, checks},
    run::{Ending, Operation, Planned, Surveyor},
    steps::Perform,
};

pub struct BringIn {
    pub host: Host,
}

impl Operation for BringIn {
    type Facts = Host;

    fn journal(&self, _: &Host) -> String {
        JOURNAL.into()
    }

    async fn gather(&self, _: &Surveyor<'_>, _: &mut Survey) -> Result<Host, InputError> {
        Ok(self.host.clone())
    }

    fn plan(&self, state: &FleetState, host: &Host) -> Plan {
        let mut builder = PlanBuilder::new(state, Stance::Careful);
        builder.involve([host]);
        let mark = state.survey.node(&host.name).and_then(|node| node.out_mark.as_ref());
        let was_begun = !state.journal(host).is_empty();
        if mark.is_some() || was_begun {
            let steps = [
                mark.map(|_| MarkIn.action()),
                (was_begun && state.is_drained(host)).then_some(Action::Uncordon),
                Some(Action::Ready),
                host.is_control_plane().then_some(Action::Health),
            ];
            builder.stage("in", Pace::Serial, [(host, steps.into_iter().flatten().collect())]);
            builder.stage("clean-up", Pace::Bounded, [(host, vec![Action::CleanUp])]);
        }
        let mut plan = Plan { uses_api: true, ..builder.finish() };
        expect_working_daemons(state, host, &mut plan);
        if let (Some(note), Some(mark)) = (plan.notes.get_mut(&host.name), mark) {
            let allow = &state.options.allow;
            note.expected.parts = mark.parts.clone();
            note.expected
                .parts
                .retain(|name| !allow.covers("host-parts", name) && !allow.names("host-parts", &host.name));
        }
        plan
    }

    fn checks(&self) -> Vec<Check<Host>> {
        let mut all = checks::locked();
        all.extend([checks::no_restore_under_way(), checks::api()]);
        all.extend(checks::ailing_cluster());
        all.extend([Check::firm("host", record).with_api(), Check::allowable("half-done", half_done)]);
        all
    }

    fn question(&self, options: &Options, _: &Planned<Host>) -> Option<String> {
        Some(format!("Put {} back in service in {}?", self.host.name, options.inventory.name))
    }

    fn summary(&self, _: &Options, done: &Planned<Host>, _: Option<&Host>) -> Ending {
        let host = &self.host.name;
        let Some(node) = done.survey.node(host) else { return Ending::failed(format!("{host} has no Node.")) };
        let is_ours = node.out_mark.as_ref().is_some_and(|out| out.cordoned) || node.cordoned_by_us;
        let mut message = match (done.plan.stages.is_empty(), node.cordoned) {
            (true, true) => format!("{host} is cordoned, but not by `host out`; nothing was changed."),
            (true, false) => format!("{host} is not out; nothing was changed."),
            (false, true) if !is_ours => format!("{host} is no longer out. It stays cordoned, as it was before."),
            (false, _) => format!("{host} is back in service."),
        };
        let version = done.survey.cluster.as_ref().ok().and_then(|cluster| cluster.configured);
        if let Some(version) = version.filter(|version| node.kubelet < Some(*version)) {
            message.push_str(&format!("\nIts kubelet is behind. `upkeel upgrade --to {version}` catches it up."));
        }
        Ending::done(message)
    }
}

/// A host that has just started has DaemonSet pods that are not ready yet. Only those that fail elsewhere too are excused.
pub fn expect_working_daemons(state: &FleetState, host: &Host, plan: &mut Plan) {
    let Some(note) = plan.notes.get_mut(&host.name) else { return };
    let allow = &state.options.allow;
    let others = || {
        state
            .nodes()
            .filter(|(other, _)| other.name != host.name)
            .filter_map(|(other, _)| state.survey.node(&other.name))
    };
    note.unready.daemons = others().filter(|node| node.ready).flat_map(|node| node.unready_daemons.clone()).collect();
    let is_allowed = |name: &String| allow.covers("daemons", name) || allow.names("daemons", &host.name);
    note.unready.daemons.extend(state.unready_now(host).daemons.into_iter().filter(is_allowed));
}

fn record(review: &mut Review<Host>) {
    let host = review.facts;
    let mark = review.state.survey.node(&host.name).and_then(|node| node.out_mark.as_ref());
    if mark.is_some_and(|out| out.format != Out::FORMAT) {
        let message = format!("its Node's annotation {OUT} is damaged, or was written by a newer upkeel");
        review.block(host, message, "use that release, or remove the annotation and run `kubectl uncordon`");
    }
}

fn half_done(review: &mut Review<Host>) {
    let host = review.facts;
    let Some(facts) = review.state.survey.host(&host.name).filter(|_| !review.plan.stages.is_empty()) else { return };
    for (work, journal) in facts.journals.iter().filter(|(work, _)| *work != JOURNAL) {
        let steps: Vec<&str> =
            journal.unfinished().map(|key| Journal::step_of(key)).filter(|step| *step != "drain").collect();
        if !steps.is_empty() {
            let message = format!("{work} left it half done, at {}", text::list(steps, 3));
            review.block(host, message, "finish that first, with its own command; the host stays out meanwhile");
        }
    }
}
