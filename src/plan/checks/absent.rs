//! Hosts that are out of service or lost, each named once.

use crate::{
    facts::Unreachable,
    model::{Host, Next},
    plan::{Options, Review},
};

pub fn if_gone_for_good(options: &Options, host: &str) -> String {
    format!(
        "if it is gone for good, power it off and run `{}`",
        options.host_command("remove", host, &["--powered-off"])
    )
}

pub fn out<F>(review: &mut Review<F>) {
    let state = review.state;
    for host in state.options.inventory.hosts.iter().filter(|host| Some(&host.name) != state.options.subject.as_ref()) {
        let Some(out) = state.survey.node_of(&host.name).and_then(|(_, node)| node.out()) else { continue };
        let counts = if host.is_control_plane() { "" } else { ", and counts against max_unavailable" };
        let fix = if state.set_aside.out.contains(&host.name) {
            format!("it is down, so this run goes on without it; it stays cordoned{counts}")
        } else {
            format!("it stays cordoned{counts}")
        };
        review.handle(host, format!("it is {}", out.describe()), fix);
    }
}

/// For a host that neither SSH nor the cluster hears from.
pub fn lost<F>(review: &mut Review<F>, host: &Host, why: &Unreachable) {
    let state = review.state;
    let options = state.options;
    let name = &host.name;
    // The command is about it, and has its own words.
    if options.subject.as_ref() == Some(name) && !review.plan.involved.contains(name) {
        return;
    }
    let message = format!(
        "it is down: it does not answer ({}), and its Node is not Ready{}",
        why.message,
        why.stranded.describe()
    );
    let removal = if_gone_for_good(options, name);
    let is_out = state.survey.node_of(name).is_some_and(|(_, node)| node.out().is_some());
    if state.set_aside.lost.contains(name) && !review.plan.involved.contains(name) {
        review.warn(host, message, format!("this run goes on without it, as rollout.tolerate_lost allows; {removal}"));
    } else if !review.plan.involved.contains(name) {
        review.warn(host, message, format!("this run goes on without it; {removal}"));
    } else if is_out || options.subject.is_some() {
        review.block(host, message, format!("bring it back; {removal}"));
    } else if host.is_control_plane() {
        let next = Next::Instead(options.host_arguments("remove", name, &["--powered-off"]));
        review.then(next).block(host, message, format!("bring it back; {removal}"));
    } else {
        let fix = format!("bring it back, or leave the host out with --exclude; {removal}");
        review.then(Next::Without(vec![name.clone()])).block(host, message, fix);
    }
}
