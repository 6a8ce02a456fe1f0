//! Makes a blank machine a Node, like one that the cluster has.

mod adapt;
mod checks;
mod joining;
mod model;
mod stages;
mod steps;
mod token;

use joining::{Joining, State};

use crate::{
    bundle::Bundle,
    facts::Survey,
    model::{Host, InputError},
    plan::{Check, FleetState, Options, Plan, PlanBuilder, Stance, checks as shared},
    run::{Ending, Operation, Phase, Planned, Surveyor},
};

const JOURNAL: &str = "host-join";

#[derive(Clone)]
pub struct Join {
    host: Host,
    like: Option<String>,
    /// With none, the release is downloaded.
    bundles: Vec<Bundle>,
    /// kubeadm has run, in an earlier phase of this command.
    has_joined: bool,
}

impl Join {
    pub fn new(host: Host, like: Option<String>, bundles: Vec<Bundle>) -> Self {
        Self { host, like, bundles, has_joined: false }
    }
}

impl Operation for Join {
    type Facts = Joining;

    fn journal(&self, _: &Joining) -> String {
        JOURNAL.into()
    }

    async fn gather(&self, surveyor: &Surveyor<'_>, survey: &mut Survey) -> Result<Joining, InputError> {
        self.look(surveyor, survey).await
    }

    fn plan(&self, state: &FleetState, joining: &Joining) -> Plan {
        let host = &self.host;
        let mut builder = PlanBuilder::new(state, Stance::Careful);
        builder.involve([host]);
        builder.involve(state.options.inventory.control_planes().filter(|_| host.is_control_plane()));
        let plan = match (&joining.state, state.survey.host(&host.name)) {
            (Some(Ok(State::ToJoin(recipe))), Some(facts)) if !self.has_joined => {
                stages::join(builder, host, facts, recipe)
            }
            (Some(Ok(State::Joined(traits))), _) => stages::see_through(state, host, traits),
            _ => builder.finish(),
        };
        Plan { uses_api: true, ..plan }
    }

    fn checks(&self) -> Vec<Check<Joining>> {
        let mut all = shared::locked();
        all.extend([shared::no_restore_under_way(), shared::api()]);
        all.extend(checks::all());
        all
    }

    fn question(&self, options: &Options, _: &Planned<Joining>) -> Option<String> {
        let Host { name, role, .. } = &self.host;
        (!self.has_joined).then(|| format!("Join {name} to {} as a {}?", options.inventory.name, role.name()))
    }

    /// Only a new survey reaches the new host's own API server and etcd member.
    fn next_phase(&self, _: &Options, done: &Planned<Joining>) -> Option<Phase<Self>> {
        (!self.has_joined && matches!(done.facts.state, Some(Ok(State::ToJoin(_))))).then(|| Phase {
            operation: Self { has_joined: true, ..self.clone() },
            notice: None,
            if_blocked: Ending::failed(format!("{} has joined, and is not seen to work yet.", self.host.name)),
        })
    }

    fn summary(&self, options: &Options, done: &Planned<Joining>, _: Option<&Joining>) -> Ending {
        let (Host { name, role, .. }, cluster) = (&self.host, &options.inventory.name);
        let Some(version) = done.survey.node(name).and_then(|node| node.kubelet) else {
            return Ending::failed(format!("kubeadm has run on {name}, but {cluster} has no Node for it."));
        };
        if done.plan.stages.is_empty() {
            return Ending::done(format!("{name} is a Node of {cluster} already; nothing was changed."));
        }
        let mut message = format!("{name} has joined {cluster} as a {}, with {version}.", role.name());
        if self.host.is_control_plane() {
            message.push_str("\nIf its address is new, add it to the API's load balancer.");
        }
        Ending::done(message)
    }
}
