//! What the cluster still has of the host that is to go.

use super::Remove;
use crate::{
    cluster::pods::{self, Fate},
    facts::{Etcd, HostFacts, NodeFacts, Survey, Traits},
    history,
    host::Remote,
    model::{Answer, Host},
    plan::FleetState,
    run::Surveyor,
    ssh::Resolver,
    survey::asked,
};

#[derive(Clone)]
pub struct Leaving {
    pub name: String,
    pub is_powered_off: bool,
    /// All the names and addresses that the machine is known by.
    pub names: Vec<String>,
    /// The name of its Node, which may be gone already.
    pub node: Option<String>,
    pub traits: Option<Traits>,
    /// The Node's pods that another Node would start once it is deleted.
    pub pods: Answer<Vec<String>>,
    pub etcd: Etcd,
    /// The ID of its etcd member.
    pub member: Option<String>,
    /// The arguments of the command that finishes an upgrade, or other work that the host has held up.
    pub unfinished_work: Option<Vec<String>>,
}

impl Leaving {
    pub async fn gather(remove: &Remove, surveyor: &Surveyor<'_>, survey: &Survey) -> Self {
        let Surveyor { options, fleet, cluster, .. } = *surveyor;
        let name = &remove.name;
        let mut names = vec![name.clone()];
        names.extend(survey.host(name).map(|facts| facts.hostname.clone()));
        if let Some(remote) = fleet.get(name) {
            let target = Resolver::new(options.inventory.ssh.clone()).resolve(remote.host()).await;
            names.extend(target.map(|target| target.address));
        }
        let recorded = survey.removal(name).and_then(|removal| removal.node.as_ref());
        names.extend(recorded.cloned());
        let found = survey.unclaimed_node_known_as(&Vec::from_iter(names.iter().map(String::as_str)));
        let mut leaving = Self {
            name: name.clone(),
            is_powered_off: remove.is_powered_off,
            names,
            node: survey.node_name(name).or(found).cloned(),
            traits: None,
            pods: Ok(vec![]),
            etcd: Etcd::default(),
            member: None,
            unfinished_work: None,
        };
        if let (Some(node), Some(facts)) = (leaving.node.clone(), leaving.node_facts(survey)) {
            leaving.names.extend([&node].into_iter().chain(&facts.internal_address).cloned());
            let read = async || {
                let (all, exemptions) = tokio::try_join!(cluster.pods_on(&node), cluster.exemptions())?;
                let moving =
                    all.iter().filter(|pod| !pods::is_finished(pod) && pods::fate(pod, &exemptions) != Fate::Stays);
                Ok((moving.map(pods::full_name).collect(), cluster.traits(&node).await?))
            };
            let answer = asked(read).await;
            leaving.traits = answer.as_ref().ok().and_then(|(_, traits)| traits.clone());
            leaving.pods = answer.map(|(pods, _)| pods);
        }
        if survey.cluster.is_ok() {
            leaving.etcd = cluster.etcd().await;
            leaving.member =
                leaving.etcd.member_on(name, &Vec::from_iter(leaving.names.iter().map(String::as_str))).cloned();
        }
        let answered = options.inventory.control_planes().filter(|host| survey.host(&host.name).is_some());
        let remotes: Vec<&Remote> = answered.filter_map(|host| fleet.get(&host.name)).collect();
        leaving.unfinished_work = history::unfinished_command(&remotes).await;
        leaving
    }

    pub fn node_facts<'a>(&self, survey: &'a Survey) -> Option<&'a NodeFacts> {
        survey.cluster.as_ref().ok()?.nodes.get(self.node.as_ref()?)
    }

    pub fn host<'a>(&self, state: &FleetState<'a>) -> Option<&'a Host> {
        state.options.inventory.hosts.iter().find(|host| host.name == self.name)
    }

    /// The host, if it answers and has not been installed afresh.
    pub fn alive<'a>(&self, state: &FleetState<'a>) -> Option<(&'a Host, &'a HostFacts)> {
        self.host(state).zip(state.survey.host(&self.name).filter(|facts| facts.node_name.is_some()))
    }

    /// The dead host may be what keeps a restore or a rollback from bringing the API back.
    pub fn goes_on_without_the_api(&self, state: &FleetState) -> bool {
        let is_in_mid_work =
            state.control_planes().any(|(_, facts)| facts.restoring.is_some() || !facts.journals.is_empty());
        state.cluster().is_none() && is_in_mid_work && self.host(state).is_some() && self.alive(state).is_none()
    }
}
