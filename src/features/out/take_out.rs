//! `host out`: a drain that ends in a mark on the Node, and not in an uncordon.

use jiff::Timestamp;

use super::{
    JOURNAL,
    steps::{MarkOut, PodsMoved},
};
use crate::{
    action::Action,
    facts::{Out, Survey},
    model::{Host, InputError, Next, text},
    plan::{Check, FleetState, Options, Pace, Plan, PlanBuilder, Review, Stance, checks},
    run::{Ending, Operation, Planned, Surveyor},
    steps::Perform,
};

#[derive(Clone)]
pub struct TakeOut {
    pub host: Host,
    pub reason: String,
    /// The admin's word, on which Kubernetes may start its pods elsewhere.
    pub is_powered_off: bool,
}

impl Operation for TakeOut {
    /// The checks go by the arguments.
    type Facts = Self;

    fn journal(&self, _: &Self) -> String {
        JOURNAL.into()
    }

    async fn gather(&self, _: &Surveyor<'_>, _: &mut Survey) -> Result<Self, InputError> {
        Ok(self.clone())
    }

    fn plan(&self, state: &FleetState, _: &Self) -> Plan {
        let host = &self.host;
        let mut builder = PlanBuilder::new(state, Stance::Careful);
        let is_lost = state.survey.is_lost(&host.name);
        builder.involve((!is_lost).then_some(host));
        if let Some((name, node)) = state.survey.node_of(&host.name) {
            let out = Out {
                format: Out::FORMAT,
                reason: self.reason.clone(),
                by: state.options.admin.clone(),
                since: node.out().map_or_else(Timestamp::now, |earlier| earlier.since),
                parts: node.out().map_or_else(|| state.parts_now(host), |earlier| earlier.parts.clone()),
                ..Out::default()
            };
            let mark = MarkOut { node: name.clone(), out, is_powered_off: self.is_powered_off }.action();
            if is_lost {
                let helper = state.control_planes().next().map(|(helper, _)| (helper, vec![mark]));
                builder.stage("out", Pace::Serial, helper);
            } else if state.survey.host(&host.name).is_some() {
                // A kubelet that is down lets no pod go.
                let drains = node.ready && (node.out().is_none() || node.evictable.pods > 0);
                let drain = [Action::Drain, PodsMoved.action()].into_iter().filter(|_| drains);
                builder.stage("out", Pace::Serial, [(host, drain.chain([mark]).collect())]);
                builder.stage("clean-up", Pace::Bounded, [(host, vec![Action::CleanUp])]);
            }
        }
        Plan { uses_api: true, ..builder.finish() }
    }

    fn checks(&self) -> Vec<Check<Self>> {
        let mut all = checks::locked();
        all.push(checks::no_restore_under_way());
        all.extend(checks::working_cluster());
        all.extend([
            Check::firm("host", state).with_api(),
            Check::allowable("capacity", window).with_api(),
            Check::allowable("quorum", quorum).with_api(),
        ]);
        all
    }

    fn question(&self, options: &Options, _: &Planned<Self>) -> Option<String> {
        let (host, cluster) = (&self.host.name, &options.inventory.name);
        Some(if self.is_powered_off {
            format!(
                "Is {host} really powered off? Its pods and their volumes will be given to other Nodes of {cluster}"
            )
        } else {
            format!("Take {host} out of service in {cluster}?")
        })
    }

    fn summary(&self, options: &Options, done: &Planned<Self>, _: Option<&Self>) -> Ending {
        let host = &self.host.name;
        let mut lines = vec![format!("{host} is out: {}", self.reason)];
        let node = done.survey.node_of(host).map(|(_, node)| node);
        if self.is_powered_off {
            lines.push("Kubernetes now deletes its pods, and frees their volumes.".into());
        } else if node.is_some_and(|node| !node.ready && !node.out().is_some_and(|out| out.tainted)) {
            let command = options.host_command("out", host, &["--reason", &self.reason, "--powered-off"]);
            lines.push(format!(
                "It was not drained, since its Node is not Ready and its pods may still run. Once it is powered off, run `{command}`."
            ));
        } else if self.host.is_control_plane() {
            lines.push("Its control plane runs until you shut the host down.".into());
        }
        lines.push(format!("To bring it back, run `{}`.", options.host_command("in", host, &[])));
        Ending::done(lines.join("\n"))
    }
}

/// What shows that the admin's word is wrong.
pub fn is_not_powered_off(survey: &Survey, host: &str, node_is_ready: bool) -> Option<&'static str> {
    match survey.hosts.get(host) {
        _ if node_is_ready => Some("its Node is Ready"),
        Some(Ok(facts)) if facts.node_name.is_some() => Some("it answers over SSH"),
        Some(Err(why)) if why.check == "sudo" => Some("it answers over SSH"),
        _ => None,
    }
}

fn state(review: &mut Review<TakeOut>) {
    let TakeOut { host, is_powered_off, .. } = review.facts;
    let survey = review.state.survey;
    let Some((_, node)) = survey.node_of(&host.name) else { return };
    if node.out_mark.as_ref().is_some_and(|out| out.format > Out::FORMAT) {
        review.block(host, "a newer upkeel took it out", "use that release");
    }
    if let Some(sign) = is_not_powered_off(survey, &host.name, node.ready).filter(|_| *is_powered_off) {
        let fix = "power it off and wait until its Node is not Ready, or leave out --powered-off";
        review.then(Next::Unknown).block(host, format!("it is not powered off: {sign}"), fix);
    }
}

fn window(review: &mut Review<TakeOut>) {
    let (state, host) = (review.state, &review.facts.host);
    let is_in_service = state.survey.node(&host.name).is_some_and(|node| node.in_service());
    let down = state.workers_down();
    let most = state.options.max_unavailable.of(state.options.inventory.worker_count());
    if is_in_service && !host.is_control_plane() && down.len() >= most {
        let names = text::list(down.iter().map(|(name, _)| name), 10);
        let message = format!("max_unavailable is {most}, and that many workers are out of service already: {names}");
        review.about("down").block(host, message, "bring one in first, or raise --max-unavailable");
    }
}

/// The gate sees only which members run now, and a control plane that is out may be shut down at any moment.
fn quorum(review: &mut Review<TakeOut>) {
    let (state, host) = (review.state, &review.facts.host);
    if !host.is_control_plane() || state.survey.is_lost(&host.name) {
        return;
    }
    let all = state.options.inventory.control_planes().count();
    let others = state.control_planes().filter(|(other, _)| other.name != host.name);
    let left = others
        .filter(|(other, _)| state.survey.node(&other.name).is_some_and(|node| node.ready && node.out().is_none()));
    let left = left.count();
    if left <= all / 2 {
        let message = format!(
            "only {left} of the {all} control planes would stay in service, so the API goes down with this host"
        );
        review.block(host, message, "bring the others in first, or allow this and expect that");
    }
}
