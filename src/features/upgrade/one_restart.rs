//! Which control planes restart once, with their kubelets, and how a playbook's two passes over them become one.

use serde_json::Value;

use super::{needs::Needs, steps::kubeadm::Restart};
use crate::{
    action::{Action, Completion, Effect, Goal, PlannedStep, specs},
    facts::{COMPONENTS, authority, command},
    host::{self, Ahead, Recipe},
    model::{Host, Program},
    plan::playbook::{members, steps_of},
    playbook::{Playbook, PlaybookStage},
};

/// The API servers that a control plane's kubelet talks to.
#[derive(PartialEq, Eq)]
pub enum KubeletsServer {
    Own,
    /// kubeadm points it from the first of these URLs to the second.
    ToBeOwn {
        shared: String,
        own: String,
    },
    Any,
}

/// The stage in which kubeadm runs on a control plane, and the later one in which its kubelet is replaced.
pub struct Passes<'p> {
    pub first: &'p PlaybookStage,
    pub second: &'p PlaybookStage,
    /// Whether a stage of the admin's own comes between them.
    are_parted: bool,
}

fn runs_kubeadm(step: &PlannedStep) -> bool {
    step.action.goal() == Some(Goal::Kubeadm)
}

fn swaps_kubelet(step: &PlannedStep) -> bool {
    step.action.is(&specs::KUBELET)
}

impl<'a> Needs<'a> {
    pub fn passes<'p>(&self, playbook: &'p Playbook, host: &Host) -> Option<Passes<'p>> {
        let position = |wanted: fn(&PlannedStep) -> bool| {
            playbook.stages.iter().position(|stage| {
                steps_of(self, stage, host).iter().any(wanted) && members(self, &stage.hosts).contains(&host.name)
            })
        };
        let [first, between @ .., second] = playbook.stages.get(position(runs_kubeadm)?..=position(swaps_kubelet)?)?
        else {
            return None;
        };
        let is_upkeels = |stage: &PlaybookStage| stage.steps.iter().any(|step| runs_kubeadm(&step.planned));
        Some(Passes { first, second, are_parted: !between.iter().all(is_upkeels) })
    }

    /// Whether the host's two passes are one. Work that was begun in one way goes on in that way.
    pub(super) fn has_one_pass(&self, host: &Host) -> bool {
        let Some(Passes { first, second, .. }) = self.passes(&self.hop.playbook, host) else { return false };
        let journal = self.journal(host);
        let has_new_kubelet =
            self.survey.host(&host.name).is_some_and(|facts| facts.installed(Program::Kubelet) == self.hop.target);
        let is_in = |stage: &PlaybookStage, name: &str| stage.steps.iter().any(|step| step.planned.name == name);
        let shows_one_pass = |step: &str| {
            (is_in(second, step) && !is_in(first, step)) || (has_new_kubelet && step.starts_with("kubeadm-"))
        };
        if journal.began_stage(&second.name) {
            return false;
        }
        journal.begun_in(&first.name).any(shows_one_pass)
            || (self.has_old_manifests(&host.name) && self.kubelet(host) && self.why_kubeadm_swaps(host).is_none())
    }

    pub fn has_old_manifests(&self, host: &str) -> bool {
        let facts = self.survey.host(host);
        facts.is_some_and(|facts| COMPONENTS.iter().any(|name| facts.settled_version(name) != self.hop.target))
    }

    /// Why one restart would not be safe, if it would not.
    pub fn why_kubeadm_swaps(&self, host: &Host) -> Option<String> {
        let target = self.hop.target?;
        if !target.at_least(1, 32) {
            return Some(format!("kubeadm {target} cannot run its checks apart from its other phases"));
        }
        if self.options.inventory.kubeadm.skip_phases.iter().any(|phase| phase == "control-plane") {
            return Some("kubeadm.skip_phases has control-plane".into());
        }
        if self.kubeadm_gate("RootlessControlPlane") == Some(true) {
            return Some("kubeadm cannot render a rootless control plane's manifests beforehand".into());
        }
        if self.kubelets_server(&host.name) == KubeletsServer::Any {
            return Some("its kubelet does not talk to its own API server, and must not meet an older one".into());
        }
        match self.passes(&self.hop.playbook, host) {
            Some(passes) if !passes.are_parted => {
                let own = passes.own_step_before_the_kubelet(self, host)?;
                Some(format!("the playbook's step {own} comes after kubeadm and before the new kubelet"))
            }
            _ => Some("the playbook does not go straight from kubeadm to the control planes' kubelets".into()),
        }
    }

    fn kubeadm_gate(&self, name: &str) -> Option<bool> {
        self.survey.settings()?.cluster.get("featureGates")?.get(name)?.as_bool()
    }

    fn recipe(&self, host: &str) -> Option<Recipe<'a>> {
        let api_server = &self.inspected(host)?.manifest("kube-apiserver")?.pod;
        Some(Recipe { configuration: &self.survey.settings()?.cluster, facts: self.survey.host(host)?, api_server })
    }

    pub fn kubelets_server(&self, host: &str) -> KubeletsServer {
        let from_1_33 = self.hop.target.is_some_and(|target| target.at_least(1, 33));
        let is_pointed = self.kubeadm_gate("ControlPlaneKubeletLocalMode").unwrap_or(from_1_33);
        let is_alone = self.options.inventory.control_planes().count() == 1;
        let or_any = |is_own| if is_own || is_alone { KubeletsServer::Own } else { KubeletsServer::Any };
        // A host that could not be inspected blocks.
        let Some(recipe) = self.recipe(host) else { return or_any(is_pointed) };
        let url = self.inspected(host).and_then(|host| host.kubelet_server.as_deref()).unwrap_or_default();
        let (named, own) =
            (url.trim_start_matches("https://").trim_end_matches('/'), recipe.advertised().unwrap_or_default());
        if self.cluster().and_then(|cluster| cluster.shared_endpoint.as_ref()).map(authority).as_deref() != Some(named)
        {
            return or_any(named == own || is_own_loopback(named, own, recipe.api_server));
        }
        if named == own {
            // Either the shared address floats and is advertised too, or it is this host's own.
            let node = self.survey.node(host).and_then(|node| node.internal_address.as_deref());
            return or_any(own.rsplit_once(':').map(|(address, _)| address.trim_matches(['[', ']'])) == node);
        }
        if is_pointed {
            KubeletsServer::ToBeOwn { shared: url.into(), own: format!("https://{own}") }
        } else {
            or_any(false)
        }
    }

    /// `None` if the host needs no restart, or kubeadm is to make it. `certificates` are those to renew.
    pub fn restart(&self, name: &str, certificates: Vec<String>) -> Option<Restart> {
        let host = self.options.inventory.control_planes().find(|host| host.name == name)?;
        let is_due = self.has_old_manifests(name) || self.kubelet(host);
        if !is_due || !self.one_pass.contains(name) || self.why_kubeadm_swaps(host).is_some() {
            return None;
        }
        let read = |(component, _, pod): (&String, _, Value)| {
            Some((component.clone(), host::manifest::parse(component, &host::manifest_text(&pod).ok()?).ok()?))
        };
        let replacements = self.next_manifests(name).into_iter().map(read).collect::<Option<_>>()?;
        let ahead = Ahead {
            recipe: self.recipe(name)?.text(&self.hop.target?.to_string()).ok()?,
            configures_kubelet: !self.kubeadm_options().skips("kubelet-config"),
            certificates,
        };
        let pointing = match self.kubelets_server(name) {
            KubeletsServer::ToBeOwn { shared, own } => Some((shared, own)),
            KubeletsServer::Own | KubeletsServer::Any => None,
        };
        self.rendering(name).map(|_| Restart { ahead, replacements, pointing })
    }
}

/// A proxy may listen on the loopback address, unless the API server has that port on every address.
fn is_own_loopback(named: &str, own: &str, api_server: &Value) -> bool {
    let (Some((address, port)), Some((_, own_port))) = (named.rsplit_once(':'), own.rsplit_once(':')) else {
        return false;
    };
    let words = command(api_server);
    let bound = words.iter().rev().find_map(|word| word.strip_prefix("--bind-address="));
    matches!(address, "127.0.0.1" | "localhost" | "[::1]")
        && port == own_port
        && bound.is_none_or(|bound| matches!(bound, "0.0.0.0" | "::" | "127.0.0.1" | "::1"))
}

impl Passes<'_> {
    /// The first pass up to kubeadm, the second up to the kubelet, and then the rest of each. A step that both have, such
    /// as the gate, comes once.
    pub fn joined(&self, needs: &Needs, host: &Host) -> Vec<PlannedStep> {
        let split = |stage, at: fn(&PlannedStep) -> bool| {
            let mut before = steps_of(needs, stage, host);
            let rest = before.split_off(before.iter().position(at).unwrap_or_default());
            (before, rest)
        };
        let (before_kubeadm, mut from_kubeadm) = split(self.first, runs_kubeadm);
        let (mut before_kubelet, from_kubelet) = split(self.second, swaps_kubelet);
        let is_among = |steps: &[PlannedStep], step: &PlannedStep| {
            steps.iter().any(|other| other.name == step.name && other.action == step.action)
        };
        before_kubelet.retain(|step| !is_among(&before_kubeadm, step));
        from_kubeadm.retain(|step| !is_among(&from_kubelet, step));
        let all = [before_kubeadm, before_kubelet, from_kubeadm, from_kubelet].concat();
        all.into_iter().map(|step| PlannedStep { stage: self.first.name.clone(), ..step }).collect()
    }

    /// Such a step may be there to make the host fit for the new kubelet, from what kubeadm has written.
    fn own_step_before_the_kubelet(&self, needs: &Needs, host: &Host) -> Option<String> {
        let joined = self.joined(needs, host);
        let is_own = |step: &PlannedStep| step.action.spec().completion == Completion::Journal;
        let names: Vec<&String> = joined.iter().map(|step| &step.name).collect();
        // The journal could not tell two steps of one name apart.
        let twice =
            joined.iter().find(|step| is_own(step) && names.iter().filter(|name| ***name == step.name).count() > 1);
        let from_the_drain = joined.iter().skip_while(|step| step.action != Action::Drain && !runs_kubeadm(step));
        let mut until_the_kubelet = from_the_drain.take_while(|step| !swaps_kubelet(step));
        let changes_the_host = |step: &&PlannedStep| is_own(step) && step.action.spec().effect >= Effect::Unknown;
        until_the_kubelet.find(changes_the_host).or(twice).map(|step| step.name.clone())
    }
}
