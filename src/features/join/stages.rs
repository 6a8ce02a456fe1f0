//! A join's two plans: the one that runs kubeadm, and the one that sees the new Node through.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    JOURNAL,
    adapt::Adapter,
    joining::Recipe,
    steps::{JoinNode, LabelNode, UndoJoin},
};
use crate::{
    action::Action,
    facts::{HostFacts, Installed, Traits, authority},
    features::{out::expect_working_daemons, removal::NoteRemovals, upgrade::Needs},
    host::TOP,
    model::{Contents, Host, Program},
    plan::{FleetState, Pace, Plan, PlanBuilder, Stance},
    steps::{Perform, Push},
};

impl Recipe {
    pub fn adapter(&self, state: &FleetState) -> Adapter {
        let facts = state.survey.host(&self.like);
        let member = facts.and_then(HostFacts::member).map(|member| member.name.as_str());
        let names: Vec<&str> = facts.and_then(|facts| facts.node_name.as_deref()).into_iter().chain(member).collect();
        Adapter::new(&self.machine.routes, &names, &self.node)
    }

    /// The one that it advertises.
    pub fn address(&self) -> Option<&String> {
        self.machine.routes.get(self.addresses.first()?)
    }

    /// etcd's members as `NAME=PEER_URL`, if the host is to be one.
    pub fn members(state: &FleetState, host: &Host) -> Option<Vec<String>> {
        let others = state.control_planes().filter(|(other, _)| other.name != host.name);
        let members = others.filter_map(|(_, facts)| facts.member());
        let peers = members.flat_map(|member| member.peer_urls.split(',').map(|url| format!("{}={url}", member.name)));
        host.is_control_plane().then(|| peers.collect())
    }

    /// Each program that the model has, with its path on the new host, and whether it must be installed there.
    pub fn programs(&self, state: &FleetState, facts: &HostFacts) -> BTreeMap<Program, (String, bool)> {
        let models = state.survey.host(&self.like).into_iter().flat_map(|facts| &facts.programs);
        let place = |(program, models): (&Program, &Installed)| {
            let own = facts.programs.get(program).filter(|own| own.manager.is_some() || own.path == models.path);
            let is_right = own.is_some_and(|own| own.version == Some(self.version));
            (*program, (own.unwrap_or(models).path.clone(), !is_right))
        };
        models.map(place).collect()
    }

    /// What is pushed, and the images that the host needs and will not be sent.
    pub fn supplies(&self, state: &FleetState, host: &Host, facts: &HostFacts) -> (Contents, Vec<String>) {
        let needs = Needs::new(state, &self.hop);
        let missing = self.programs(state, facts).into_iter().filter(|(_, (_, is_missing))| *is_missing);
        let binaries = missing.filter_map(|(program, _)| self.hop.bundle.contents.binary(program, &facts.arch));
        let lacks = Contents {
            binaries: binaries.cloned().collect(),
            archives: needs.lacks(host, facts).archives,
            ..Contents::default()
        };
        let mut unsupplied = needs.unsupplied_images(host, facts, &lacks);
        let is_supplied = |name: &&String| {
            facts.has_image_named(name) || lacks.images(&facts.arch).any(|(_, image)| image.name == **name)
        };
        unsupplied.extend(
            self.sandbox_image
                .iter()
                .filter(|name| !is_supplied(name) && !unsupplied.contains(name))
                .cloned()
                .collect::<Vec<_>>(),
        );
        (lacks, unsupplied)
    }

    fn configuration(&self, state: &FleetState, facts: &HostFacts, endpoint: Option<&(String, u16)>) -> Value {
        let flags = self.adapter(state).kubelet_flags(&self.model).into_iter();
        let (api_version, flags): (_, Value) = if self.version.at_least(1, 31) {
            ("v1beta4", flags.map(|(name, value)| json!({"name": name, "value": value})).collect())
        } else {
            ("v1beta3", flags.collect())
        };
        let allowed = state.options.allow.0.iter().filter(|given| given.is_for_kubeadm()).map(|given| &given.check);
        let ignored: Vec<&String> =
            state.options.inventory.kubeadm.ignore_preflight_errors.iter().chain(allowed).collect();
        json!({
            "apiVersion": format!("kubeadm.k8s.io/{api_version}"),
            "kind": "JoinConfiguration",
            "caCertPath": format!("{}/ca.crt", state.survey.certificates_dir()),
            "nodeRegistration": {
                "name": self.node,
                "criSocket": format!("unix://{}", facts.runtime_socket),
                "taints": self.traits.taints,
                "kubeletExtraArgs": flags,
                "ignorePreflightErrors": ignored,
            },
            "patches": {"directory": format!("{TOP}/stage/{JOURNAL}/patches")},
            "controlPlane": endpoint.map(|(address, port)| json!({"localAPIEndpoint": {"advertiseAddress": address, "bindPort": port}})),
        })
    }

    fn join_step(&self, state: &FleetState, host: &Host, facts: &HostFacts, lacks: &Contents) -> JoinNode {
        let models =
            state.survey.host(&self.like).and_then(|facts| facts.manifests.get("kube-apiserver")?.endpoint.as_ref());
        let endpoint =
            self.address().zip(models).filter(|_| host.is_control_plane()).map(|(own, (_, port))| (own.clone(), *port));
        let programs = self.programs(state, facts);
        let path = |program| programs.get(&program).map(|(path, _)| path.clone()).unwrap_or_default();
        let authority_file = format!("{}/ca.crt", state.survey.certificates_dir());
        let mut files = self.model.reads.clone();
        files.retain(|path, _| *path == authority_file || !self.made_by_kubeadm.contains(path));
        files.extend(self.adapter(state).unit(&self.model));
        JoinNode {
            configuration: self.configuration(state, facts, endpoint.as_ref()),
            api: self.api.clone(),
            files,
            tools: [
                path(Program::Kubeadm),
                path(Program::Kubectl),
                endpoint.as_ref().map(authority).unwrap_or_default(),
            ],
            programs: lacks.binaries.iter().map(|binary| [path(binary.program), binary.file.sha256.clone()]).collect(),
            clock_ahead: self.clock_ahead,
            undo: UndoJoin {
                member_address: endpoint.map(|(address, _)| address),
                made_by_kubeadm: self.made_by_kubeadm.clone(),
            },
        }
    }
}

pub fn join(mut builder: PlanBuilder, host: &Host, facts: &HostFacts, recipe: &Recipe) -> Plan {
    let state = builder.state;
    let (lacks, unsupplied) = recipe.supplies(state, host, facts);
    let pulls = state.options.inventory.sources.pull && !unsupplied.is_empty();
    let patches = recipe.adapter(state).patches(&recipe.model, Recipe::members(state, host).as_deref());
    let join = recipe.join_step(state, host, facts, &lacks);
    let undo = recipe.machine.is_half_joined.then(|| join.undo.clone().action());
    builder.stage("undo", Pace::Serial, undo.map(|undo| (host, vec![undo])));
    let supply = [Some(Push { patches, further_image: None }.action()), pulls.then_some(Action::Pull)];
    builder.stage("push", Pace::Serial, [(host, supply.into_iter().flatten().collect())]);
    let steps = host.is_control_plane().then_some(Action::Gate).into_iter().chain([join.action()]);
    builder.stage("join", Pace::Serial, [(host, steps.collect())]);
    Plan {
        target: Some(recipe.version),
        pushes: [(host.name.clone(), lacks)].into(),
        pulls: [(host.name.clone(), unsupplied)].into(),
        ..builder.finish()
    }
}

pub fn see_through(state: &FleetState, host: &Host, traits: &Traits) -> Plan {
    let mut builder = PlanBuilder::new(state, Stance::Careful);
    let list = state.survey.removals();
    let was_begun = !state.journal(host).is_empty();
    if was_begun || list.is_some_and(|list| list.hosts.contains_key(&host.name)) {
        let steps = [
            Some(LabelNode { labels: traits.labels.clone() }.action()),
            Some(Action::Ready),
            host.is_control_plane().then_some(Action::Health),
            // A new control plane needs its own copy of the list, too.
            list.map(|_| NoteRemovals { host: host.name.clone(), removal: None }.action()),
        ];
        builder.stage("in", Pace::Serial, [(host, steps.into_iter().flatten().collect())]);
        builder.stage("clean-up", Pace::Bounded, [(host, vec![Action::CleanUp])]);
    }
    let mut plan = builder.finish();
    expect_working_daemons(state, host, &mut plan);
    plan
}
