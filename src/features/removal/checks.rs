//! What must hold before a host is removed.

use super::leaving::Leaving;
use crate::{
    facts::same_machine,
    features::out::is_not_powered_off,
    model::{Next, text},
    plan,
};

type Review<'a> = plan::Review<'a, Leaving>;

/// The right Node must go, and no other.
pub fn identity(review: &mut Review) {
    let (state, leaving) = (review.state, review.facts);
    let name = &leaving.name;
    if state.cluster().is_none() || leaving.node.is_some() || state.survey.removal(name).is_some() {
        return;
    }
    let is_anothers = |node: &&String| {
        state.survey.removed_host_of(node).is_some()
            || state.survey.hosts.keys().any(|host| state.survey.node_of(host).is_some_and(|(own, _)| own == *node))
    };
    let spare: Vec<&String> =
        state.unclaimed_nodes().into_iter().map(|(node, _)| node).filter(|node| !is_anothers(node)).collect();
    if leaving.host(state).is_none() && leaving.member.is_none() {
        let hosts = state.options.inventory.hosts.iter().map(|host| &host.name);
        let hint = text::suggest(name, hosts.chain(spare).map(String::as_str));
        review.then(Next::Unknown).block(
            None,
            format!("`{name}` is no host of the inventory, and no Node without one"),
            hint,
        );
    } else if !spare.is_empty() && leaving.host(state).is_some() {
        let message = format!("no Node has its name or its address, and it may be {}", text::list(spare, 5));
        review.then(Next::Unknown).block(
            name,
            message,
            "delete it from the inventory, and give the Node's name in its place",
        );
    }
}

/// Once the Node is deleted its pods start elsewhere, and two copies of one could write to the same volume.
pub fn pods_are_stopped(review: &mut Review) {
    let (state, leaving) = (review.state, review.facts);
    let name = &leaving.name;
    let is_ready = leaving.node_facts(state.survey).is_some_and(|node| node.ready);
    let pods = match &leaving.pods {
        Ok(pods) => pods,
        Err(why) => return review.unknown(name, format!("its Node could not be read: {why}")),
    };
    let was_removed = state.survey.removal(name).is_some();
    if let Some(sign) =
        is_not_powered_off(state.survey, name, is_ready).filter(|_| leaving.is_powered_off && !was_removed)
    {
        let fix = "power it off and wait until its Node is not Ready, or leave out --powered-off and upkeel drains it";
        return review.then(Next::Unknown).block(name, format!("it is not powered off: {sign}"), fix);
    }
    if let Some((_, facts)) = leaving.alive(state) {
        let can_drain = is_ready && facts.running_kubelet.is_some();
        if state.control_planes().any(|(_, facts)| facts.restoring.is_some()) {
            review.block(name, "a restore is unfinished, so it cannot be drained", "finish the restore first");
        } else if !can_drain && !pods.is_empty() && !was_removed {
            let message = format!("its kubelet is down, so it cannot be drained of {}", text::list(pods, 5));
            review.block(name, message, "repair the kubelet, or power the host off and add --powered-off");
        }
    } else if is_ready {
        let fix = "make `ssh HOST` work, so that upkeel can drain and stop it; or power it off, and wait until its Node is not Ready";
        review.block(name, "its Node is Ready, and upkeel cannot reach the machine that runs it", fix);
    } else if !leaving.is_powered_off && (!pods.is_empty() || (state.cluster().is_none() && !was_removed)) {
        let pods = if pods.is_empty() { "its pods".into() } else { text::list(pods, 5) };
        let message = format!("it cannot be drained, and a machine that is only cut off would still run {pods}");
        let fix = "make sure that it is powered off or wiped, and add --powered-off; a volume could otherwise be written twice";
        review.then(Next::With("--powered-off")).block(name, message, fix);
    }
}

pub fn members(review: &mut Review) {
    let (state, leaving) = (review.state, review.facts);
    let name = &leaving.name;
    let is_control_plane = leaving.host(state).is_some_and(|host| host.is_control_plane())
        || leaving.node_facts(state.survey).is_some_and(|node| node.components.contains_key("kube-apiserver"));
    if state.control_planes().all(|(host, facts)| host.name == *name || facts.node_name.is_none()) {
        return review.then(Next::Unknown).block(
            name,
            "no other control plane answers",
            "join or bring back another first",
        );
    }
    if state.cluster().is_none() {
        return;
    }
    match &leaving.member {
        Some(_) if leaving.etcd.is_external() => {
            let fix = "remove that member with the tool that installed etcd, and take it out of the API servers' --etcd-servers";
            review.block(
                name,
                "it has a member of an external etcd, as Kubespray makes, which upkeel does not change",
                fix,
            );
        }
        Some(id) => {
            if let Some(why) = leaving.etcd.objection_to_removing(id) {
                review.block(name, why, "bring another member back, or remove the dead ones first");
            } else if leaving.etcd.view().is_some_and(|view| view.members.len() == 3) {
                review.warn(name, "etcd will have two members, and cannot lose either", "join a third soon");
            }
        }
        None if is_control_plane && leaving.etcd.view().is_none() => {
            review.unknown(name, "no etcd member answers, so its own is not known".into());
        }
        None => {}
    }
    if is_control_plane && !review.plan.stages.is_empty() {
        review.warn(
            name,
            "a load balancer may go on sending requests to it",
            "take it out there, unless a machine takes its address",
        );
    }
}

pub fn endpoint(review: &mut Review) {
    let (state, leaving) = (review.state, review.facts);
    let Some((address, _)) = state.cluster().and_then(|cluster| cluster.shared_endpoint.as_ref()) else { return };
    if leaving.names.iter().any(|name| same_machine(name, address)) && !review.plan.stages.is_empty() {
        let message = format!("the cluster's controlPlaneEndpoint, {address}, is this very host");
        if leaving.alive(state).is_some() {
            review.block(&leaving.name, message, "move the endpoint first, since its clients would lose the API");
        } else {
            review.warn(&leaving.name, message, "move the endpoint to a control plane that works");
        }
    }
}
