//! What a join is planned from, beyond the survey.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    Join,
    model::{self, Machine, Model},
};
use crate::{
    facts::{Etcd, HostFacts, Survey, Traits},
    features::upgrade::{Gatherer, Hop},
    host::{self, Remote, bounded},
    model::{Answer, Host, InputError, Role, Version},
    plan::Options,
    playbook::Playbook,
    run::Surveyor,
    survey::asked,
};

const READING_TIME: Duration = Duration::from_secs(120);

pub struct Joining {
    pub host: Host,
    /// `None` if the host or the API does not answer.
    pub state: Option<Answer<State>>,
}

pub enum State {
    ToJoin(Box<Recipe>),
    /// It is a Node of the cluster.
    Joined(Traits),
}

pub struct Recipe {
    pub version: Version,
    pub node: String,
    /// The host that it is to be like.
    pub like: String,
    pub model: Model,
    /// The model's addresses that the new host has counterparts of. The first is the one that it advertises.
    pub addresses: Vec<String>,
    pub machine: Machine,
    pub made_by_kubeadm: Vec<String>,
    pub sandbox_image: Option<String>,
    pub traits: Traits,
    /// The flags that the host which it replaces had, and the model lacks.
    pub lost_flags: BTreeSet<String>,
    /// A kubeconfig's `cluster`.
    pub api: Value,
    pub etcd: Etcd,
    pub clock_ahead: i64,
    pub hop: Hop,
}

/// Whether the host's Node works, and all that it runs is at the cluster's version.
pub fn is_fit_model(survey: &Survey, host: &Host, version: Version) -> bool {
    let is_settled = |facts: &HostFacts| {
        facts.running_kubelet == Some(version)
            && facts.journals.values().all(|journal| journal.unfinished().next().is_none())
    };
    survey.host(&host.name).is_some_and(is_settled) && survey.node(&host.name).is_some_and(|node| node.ready)
}

impl Join {
    pub(super) async fn look(&self, surveyor: &Surveyor<'_>, survey: &mut Survey) -> Result<Joining, InputError> {
        let host = self.host.clone();
        if survey.cluster.is_err() || survey.host(&host.name).is_none() {
            return Ok(Joining { host, state: None });
        }
        let mut state = self.state(surveyor, survey).await;
        if let Ok(State::ToJoin(recipe)) = &mut state {
            // A blank control plane has no kubeadm to ask about the release.
            let mut now = survey.clone();
            now.hosts.remove(&host.name);
            let gatherer =
                Gatherer { surveyor, now: &now, playbook: &Playbook::upgrade()?, bundles: &self.bundles, runtime: &[] };
            recipe.hop = gatherer.artifacts(Some(recipe.version), None, survey).await?;
            // The gate and the steps go by the name that its Node will have.
            if let Some(Ok(facts)) = survey.hosts.get_mut(&host.name) {
                facts.node_name.get_or_insert(recipe.node.clone());
            }
        }
        Ok(Joining { host, state: Some(state) })
    }

    fn model_host<'a>(&self, options: &'a Options, survey: &Survey, version: Version) -> Answer<&'a Host> {
        let others =
            || options.inventory.hosts.iter().filter(|host| host.name != self.host.name && host.role != Role::Etcd);
        let fit = || others().filter(|host| is_fit_model(survey, host, version));
        match &self.like {
            Some(like) => fit()
                .find(|host| host.name == *like)
                .ok_or_else(|| format!("{like} is not a Ready Node at {version} with its work finished")),
            // The cluster's only worker can take its kubelet's settings from a control plane.
            None => fit()
                .find(|host| host.role == self.host.role)
                .or_else(|| fit().find(|_| self.host.role == Role::Worker))
                .ok_or_else(|| {
                    format!("no other {} is a Ready Node at {version} with its work finished", self.host.role.name())
                }),
        }
    }

    async fn state(&self, surveyor: &Surveyor<'_>, survey: &Survey) -> Answer<State> {
        let Surveyor { options, fleet, cluster, .. } = *surveyor;
        let reach =
            |name: &str| fleet.get(name).zip(survey.host(name)).ok_or_else(|| format!("{name} does not answer"));
        let (remote, facts) = reach(&self.host.name)?;
        let version = survey.cluster.as_ref().ok().and_then(|cluster| cluster.configured);
        let version = version.ok_or("kubeadm-config names no version")?;
        let is_half_joined = bounded(READING_TIME, Machine::read(remote, &[], &[])).await?.is_half_joined;
        let is_joined = !is_half_joined && survey.node(&self.host.name).is_some();
        if is_joined && !facts.journals.contains_key(super::JOURNAL) {
            return Ok(State::Joined(Traits::default()));
        }

        let like = self.model_host(options, survey, version)?;
        let (models_remote, models_facts) = reach(&like.name)?;
        let (models_node, node_facts) = survey.node_of(&like.name).ok_or("the model has no Node")?;
        let models_traits = asked(|| cluster.traits(models_node)).await?.unwrap_or_default();
        let (traits, lost_flags) = self.traits(survey, models_traits);
        if is_joined {
            return Ok(State::Joined(traits));
        }

        let pods = || models_facts.manifests.iter().filter(|_| self.host.is_control_plane());
        let certificates = survey.certificates_dir().to_owned();
        let paths = pods().flat_map(|(_, pod)| &pod.reads).chain(pods().map(|_| &certificates)).collect();
        let model = bounded(READING_TIME, Model::read(models_remote, &paths)).await;
        let model = model.map_err(|why| format!("the files of {} could not be read: {why}", like.name))?;
        let served =
            pods().filter(|(name, _)| *name == "kube-apiserver").filter_map(|(_, pod)| Some(&pod.endpoint.as_ref()?.0));
        let addresses: Vec<String> = served.chain(&node_facts.internal_address).cloned().collect();
        let made_by_kubeadm = model::made_by_kubeadm(&certificates, models_facts);
        let inspection = bounded(READING_TIME, remote.inspect(&certificates)).await;
        let first = options
            .inventory
            .control_planes()
            .find(|host| host.name != self.host.name && survey.node(&host.name).is_some());
        Ok(State::ToJoin(Box::new(Recipe {
            version,
            node: facts.hostname.to_lowercase(),
            like: like.name.clone(),
            clock_ahead: model.now.saturating_sub(Timestamp::now().as_second()),
            model,
            machine: bounded(READING_TIME, Machine::read(remote, &addresses, &made_by_kubeadm)).await?,
            addresses,
            made_by_kubeadm,
            sandbox_image: inspection.ok().and_then(|inspection| inspection.sandbox_image),
            traits,
            lost_flags,
            api: way_to_the_api(reach(&first.ok_or("no control plane answers")?.name)?.0).await?,
            etcd: cluster.etcd().await,
            hop: Hop::default(),
        })))
    }

    /// A model that upkeel has chosen may be in another zone or pool, so its labels are not taken.
    fn traits(&self, survey: &Survey, models: Traits) -> (Traits, BTreeSet<String>) {
        let replaced = survey.removals().and_then(|list| list.hosts.get(&self.host.name)?.traits.clone());
        match replaced {
            _ if self.like.is_some() => (models, BTreeSet::new()),
            Some(replaced) => {
                let lost = &replaced.flags - &models.flags;
                (replaced, lost)
            }
            None if self.host.is_control_plane() => {
                (Traits { taints: models.taints, ..Traits::default() }, BTreeSet::new())
            }
            None => Default::default(),
        }
    }
}

async fn way_to_the_api(control_plane: &Remote) -> Answer<Value> {
    let kubeconfig = host::yaml(&bounded(READING_TIME, control_plane.credentials()).await?);
    let cluster =
        kubeconfig.pointer("/clusters/0/cluster").filter(|cluster| cluster.get("certificate-authority-data").is_some());
    cluster.cloned().ok_or_else(|| format!("the admin.conf of {} does not hold the cluster's CA", control_plane.name()))
}
