//! What must hold before a machine joins.

use super::{
    adapt::occurrences,
    joining::{Joining, Recipe, State},
    model::KUBELET_CONFIG,
};
use crate::{
    facts::{COMPONENTS, HostFacts},
    host::decode,
    model::{Host, Next, Program, text},
    plan::{self, Check},
};

type Review<'a> = plan::Review<'a, Joining>;

pub fn all() -> Vec<Check<Joining>> {
    vec![
        Check::firm("host", machine),
        Check::firm("layout", layout),
        Check::firm("members", control_plane),
        Check::firm("bundle", programs).of_the_arguments(),
        Check::allowable("images", images),
        Check::allowable("like", likeness),
    ]
}

fn to_join<'a>(review: &Review<'a>) -> Option<(&'a Host, &'a HostFacts, &'a Recipe)> {
    let Joining { host, state: Some(Ok(State::ToJoin(recipe))) } = review.facts else { return None };
    Some((host, review.state.survey.host(&host.name)?, recipe))
}

fn machine(review: &mut Review) {
    let state = review.state;
    if let Joining { host, state: Some(Err(why)) } = review.facts {
        review.block(host, why, "finish any upgrade or rollback first; --like names another host to copy");
    }
    let Some((host, facts, recipe)) = to_join(review) else { return };
    if facts.images.is_none() {
        let message = format!("no containerd answers at {}, or the host has no ctr", facts.runtime_socket);
        review.block(host, message, "install and start it, with the other hosts' configuration");
    }
    for address in recipe.addresses.iter().filter(|address| !recipe.machine.routes.contains_key(*address)) {
        review.block(host, format!("it has no route to {} at {address}", recipe.like), "set its network up first");
    }
    let is_behind = |facts: &HostFacts| {
        facts.trial().is_some() || COMPONENTS.iter().any(|name| facts.settled_version(name) != Some(recipe.version))
    };
    let others = state.control_planes().filter(|(other, _)| other.name != host.name);
    for (other, _) in others.filter(|(_, facts)| !facts.manifests.is_empty() && is_behind(facts)) {
        let message = format!("its control plane is not at the cluster's version, {}", recipe.version);
        review.block(other, message, "finish the upgrade, the trial or the rollback first");
    }
    if recipe.machine.is_half_joined {
        return review.handle(host, "an earlier join did not finish", "upkeel undoes it, and joins the host afresh");
    }
    if !recipe.machine.leftovers.is_empty() {
        let message = format!("it is not blank: it has {}", text::list(&recipe.machine.leftovers, 3));
        review.block(host, message, "run `kubeadm reset` on it, once you are sure that nothing there is needed");
    }
    if state.cluster().is_some_and(|cluster| cluster.nodes.contains_key(&recipe.node)) {
        let command = state.options.host_command("remove", &host.name, &["--powered-off"]);
        let fix = format!("give it another hostname; or, if it replaces that Node, run `{command}` first");
        review.block(host, format!("the cluster has a Node of its name, {}", recipe.node), fix);
    }
}

/// Another installer's hosts need that installer's own services and files.
fn layout(review: &mut Review) {
    let Some((host, _, recipe)) = to_join(review) else { return };
    let like = &recipe.like;
    let is_external = review.state.cluster().is_some_and(|cluster| cluster.external_etcd);
    let message = if recipe.model.kubelet_config_path != KUBELET_CONFIG {
        format!("the kubelet of {like} does not read kubeadm's files, as in Kubespray's layout")
    } else if review.state.survey.host(like).is_some_and(|facts| facts.image_service.is_some()) {
        format!("the kubelet of {like} gets its images through a shim, as in sealos's layout")
    } else if is_external && host.is_control_plane() {
        "the cluster has an external etcd, which a new control plane would have to be given access to".into()
    } else {
        return;
    };
    review.then(Next::Unknown).block(
        host,
        message,
        "join it with the tool that built the cluster; upkeel then takes it in",
    );
}

fn control_plane(review: &mut Review) {
    let Some((host, _, recipe)) = to_join(review).filter(|(host, ..)| host.is_control_plane()) else { return };
    let Some(cluster) = review.state.cluster().filter(|cluster| !cluster.external_etcd) else { return };
    if cluster.shared_endpoint.is_none() {
        let message = "the cluster has no controlPlaneEndpoint, so kubeadm gives it no second control plane";
        review.then(Next::Unknown).block(host, message, "join the host as a worker");
    }
    if !recipe.model.reads.contains_key(&format!("{}/ca.key", cluster.certificates_dir)) {
        let message = format!("{} has no ca.key, so the new host's certificates cannot be signed", recipe.like);
        review.then(Next::Unknown).block(host, message, "sign them with your own CA, and run kubeadm join by hand");
    }
    // The gate asks again, once an earlier try's member is gone.
    for hazard in recipe.etcd.hazards(None).into_iter().filter(|_| !recipe.machine.is_half_joined) {
        review.block(None, hazard.message, hazard.fix);
    }
}

fn programs(review: &mut Review) {
    let Some((host, facts, recipe)) = to_join(review) else { return };
    let version = recipe.version;
    if let Some(Err(why)) = &review.state.survey.release {
        return review.block(
            None,
            why,
            format!("give --bundle a folder with {version}; `upkeel bundle create` makes one"),
        );
    }
    let programs = recipe.programs(review.state, facts);
    if !programs.contains_key(&Program::Kubeadm) {
        review.block(&recipe.like, "it has no kubeadm", "name another host with --like");
    }
    for (program, _) in programs.into_iter().filter(|(_, (_, is_missing))| *is_missing) {
        let name = program.name();
        if facts.manager(program).is_some() {
            review.block(
                host,
                format!("its {name} package is not at {version}"),
                "install that version, or remove the package",
            );
        } else if recipe.hop.bundle.contents.binary(program, &facts.arch).is_none() {
            let fix = format!("give --bundle a folder with {version}, and {name} in its bin/ or bin/{}/", facts.arch);
            review.block(host, format!("no bundle has {name} {version} for {}", facts.arch), fix);
        }
    }
}

fn images(review: &mut Review) {
    let Some((host, facts, _)) = to_join(review) else { return };
    let missing = review.plan.pulls.get(&host.name).filter(|images| !images.is_empty());
    if let Some(missing) = missing.filter(|_| !review.state.options.inventory.sources.pull && facts.images.is_some()) {
        let message = format!("neither the host nor the bundle has {} for {}", text::list(missing, 10), facts.arch);
        review.block(
            host,
            message,
            "add it to the bundle's images/, or set pull = true under [artifacts] if the host can pull it",
        );
    }
}

/// What the new host will have of the model's, and what it will lack.
fn likeness(review: &mut Review) {
    let Some((host, _, recipe)) = to_join(review) else { return };
    let (state, like) = (review.state, &recipe.like);
    let what =
        if host.is_control_plane() { "manifests, the files that they read, and the kubelet's" } else { "kubelet's" };
    review.handle(host, format!("it gets the {what} settings from {like}"), "--like names another host");
    if !recipe.lost_flags.is_empty() {
        let message =
            format!("the host that it replaces had {}, and {like} has not", text::list(&recipe.lost_flags, 10));
        review.warn(host, message, "add them by hand afterwards, unless they belonged to an older release");
    }
    let is_kubeadms = |name: &&String| *name == "etcd" || COMPONENTS.contains(&name.as_str());
    let others: Vec<&String> = recipe.model.manifests.keys().filter(|name| !is_kubeadms(name)).collect();
    if !others.is_empty() {
        let message = format!("the static pod {} of {like} is not copied", text::list(others, 5));
        review.warn(host, message, "put its manifest on the host, if the host needs it");
    }
    let adapter = recipe.adapter(state);
    let patches = adapter.patches(&recipe.model, host.is_control_plane().then_some(&[])).0.into_values();
    let unit = adapter.unit(&recipe.model).into_values().map(|file| decode(&file.base64));
    let flags = adapter.kubelet_flags(&recipe.model).into_iter().map(|(_, value)| value);
    let all = Vec::from_iter(patches.chain(unit).chain(flags)).join("\n");
    let shared = state.cluster().and_then(|cluster| cluster.shared_endpoint.as_ref()).map(|(address, _)| address);
    for address in recipe.model.addresses.iter().filter(|address| Some(*address) != shared) {
        if occurrences(&all, address).next().is_some() {
            let message =
                format!("the settings of {like} name its address {address}, and upkeel cannot tell the new host's");
            review.about(address).block(
                host,
                message,
                "name another host with --like, or allow this if the address is shared",
            );
        }
    }
}
