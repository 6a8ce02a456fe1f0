//! Reads what the API says about the cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{ConfigMap, Node},
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    Cluster, Error, SYSTEM, absent, apply, drain,
    pods::{self, Exemptions, Fate},
    replicas, requests,
    storage::operators,
    surge,
    trimmed::Pod,
    view::Store,
};
use crate::{
    facts::{ClusterFacts, NodeFacts, Workload},
    model::{Json, Resources, Version},
};

fn address(node: &Node, kind: &str) -> Option<String> {
    Some(node.status.as_ref()?.addresses.as_ref()?.iter().find(|address| address.type_ == kind)?.address.clone())
}

/// kubeadm takes an endpoint without a port, and an IPv6 address without its brackets.
fn with_port(endpoint: &str) -> Option<(String, u16)> {
    if endpoint.parse::<std::net::IpAddr>().is_ok() {
        return Some((endpoint.into(), 6443));
    }
    let parsed: http::uri::Authority = endpoint.parse().ok()?;
    Some((parsed.host().trim_matches(['[', ']']).into(), parsed.port_u16().unwrap_or(6443)))
}

fn node_facts(node: &Node) -> NodeFacts {
    let marked = |key: &str| node.annotations().contains_key(key);
    let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let mut facts = NodeFacts {
        kubelet: node.status.as_ref().and_then(|status| Version::find(&status.node_info.as_ref()?.kubelet_version)),
        internal_address: address(node, "InternalIP"),
        external_address: address(node, "ExternalIP"),
        ready: pods::node_is_ready(node),
        control_plane: node.labels().contains_key("node-role.kubernetes.io/control-plane"),
        cordoned: pods::node_is_cordoned(node),
        cordoned_by_us: pods::node_is_cordoned(node) && marked(drain::CORDONED),
        taints: taints
            .filter(|taint| taint.effect != "PreferNoSchedule" && taint.key != "node.kubernetes.io/unschedulable")
            .map(|taint| taint.key.clone())
            .collect(),
        drained_by_us: marked(drain::CORDONED) || marked(drain::EVICTED),
        out_mark: absent::out_mark(node),
        labels: node.labels().clone(),
        parts: requests::parts(node),
        ..NodeFacts::default()
    };
    match requests::allocatable(node) {
        Ok(allocatable) => facts.free = allocatable,
        Err(amount) => facts.unreadable_amounts.push(format!("the Node offers {amount}")),
    }
    facts
}

/// Adds one of its pods that has not finished to what is known of a Node.
fn note_pod(node: &mut NodeFacts, pod: &Pod, fate: &Fate, now: Timestamp) {
    let is_well = pods::is_ready(pod) && !pods::is_crash_looping(pod, now);
    if !is_well {
        node.unready_daemons.extend(pods::daemon_set(pod));
    }
    if pods::is_other_static(pod) {
        node.static_pods.insert(pods::full_name(pod), is_well);
    }
    let data = operators::of_data_pod(pod);
    if let Some((operator, kind)) = data {
        node.data_of.insert(operator.name.clone());
        if kind.returns_to_its_node && is_well {
            node.returning.insert(operator.name.clone());
        }
    }
    if pods::is_leaving(pod) {
        return;
    }
    let requested = requests::requested(pod).unwrap_or_else(|amount| {
        node.unreadable_amounts.push(format!("{} requests {amount}", pods::full_name(pod)));
        Resources { pods: 1, ..Resources::default() }
    });
    node.free = (node.free - requested).each(Resources::default(), i64::max);
    let Fate::Goes { emptydir, unmanaged } = *fate else { return };
    // A pod that serves its Node's data takes no room elsewhere.
    if data.is_none() {
        node.evictable = node.evictable + requested;
    }
    if emptydir || unmanaged {
        node.workload_of.insert(pods::full_name(pod), replicas::workload_name(pod));
    }
    if emptydir {
        node.with_emptydir.push(pods::full_name(pod));
    }
    if unmanaged {
        node.unmanaged.push(pods::full_name(pod));
    }
}

/// The pods of one workload.
#[derive(Default)]
struct Tally {
    all: usize,
    ready: usize,
    /// The name of one of the ready pods, and its Node.
    pod: String,
    node: String,
    /// The workload's name.
    name: String,
    is_released: bool,
}

/// Goes through every pod once, and keeps only what a drain of each Node would mean.
fn add_pods(
    all: &Store<Pod>,
    exemptions: &Exemptions,
    surging: &BTreeSet<String>,
    nodes: &mut BTreeMap<String, NodeFacts>,
) -> BTreeMap<String, Workload> {
    let now = Timestamp::now();
    let mut workloads = HashMap::<String, Tally>::new();
    let mut placed = BTreeMap::<String, Workload>::new();
    for pod in all.all() {
        if pods::is_finished(pod) {
            continue;
        }
        let fate = pods::fate(pod, exemptions);
        if let Some(node) = nodes.get_mut(pods::node_name(pod)) {
            note_pod(node, pod, &fate, now);
            node.held.extend(pods::hold(pod, exemptions, now).map(|hold| (pods::full_name(pod), hold)));
        }
        if fate == Fate::Stays || pods::is_leaving(pod) || replicas::is_batch(pod) {
            continue;
        }
        // Each is its controller's only pod, and the copies of its data are on other Nodes.
        if operators::of_data_pod(pod).is_some() {
            continue;
        }
        if !pods::node_name(pod).is_empty() {
            let name = replicas::workload_name(pod);
            let surges = surging.contains(&name) && surge::template_hash(pod).is_some();
            let workload = placed.entry(name).or_default();
            workload.surges = surges;
            *workload.nodes.entry(pods::node_name(pod).into()).or_default() += 1;
            workload.unmanaged |= pods::controller(pod).is_none();
        }
        let Some(key) = replicas::workload(pod) else { continue };
        let tally = workloads.entry(key).or_default();
        tally.all += 1;
        if pods::is_ready(pod) {
            tally.ready += 1;
            tally.pod = pods::full_name(pod);
            tally.node = pods::node_name(pod).into();
            tally.name = replicas::workload_name(pod);
            tally.is_released = surge::is_released(pod);
        }
    }
    for tally in workloads.into_values().filter(|tally| tally.ready == 1) {
        let Some(node) = nodes.get_mut(&tally.node) else { continue };
        let surges = placed.get(&tally.name).is_some_and(|workload| workload.surges);
        let list = match tally.all {
            _ if tally.is_released => &mut node.surging,
            1 if surges => &mut node.surging,
            1 => &mut node.singletons,
            _ => &mut node.last_replicas,
        };
        list.push(tally.pod);
        list.sort();
    }
    placed
}

/// One of kubeadm's addons.
struct Addon {
    name: &'static str,
    image: Option<String>,
    rolled_out: bool,
}

impl Addon {
    fn new(name: &'static str, kind: &str, object: Value) -> Self {
        let generation = object.pointer("/metadata/generation").and_then(Value::as_i64).unwrap_or(0);
        Self {
            name,
            image: object.text("/spec/template/spec/containers/0/image").map(str::to_owned),
            rolled_out: apply::rollout(kind, generation, &object).is_none(),
        }
    }
}

fn images(addons: &[Addon]) -> BTreeMap<String, String> {
    addons.iter().filter_map(|addon| Some((addon.name.to_owned(), addon.image.clone()?))).collect()
}

impl Cluster {
    pub async fn facts(&self) -> Result<ClusterFacts, Error> {
        // This comes first, so that servers that do not answer are found by one small request.
        let configuration = self.configuration().await?;
        let (all_nodes, all_pods, exemptions, mut components, addons, surging, api_servers, storage) = tokio::try_join!(
            self.view.nodes.current(self),
            self.view.pods.current(self),
            self.exemptions(),
            self.components_as_reported(),
            self.read_addons(),
            self.surging_deployments(),
            async { Ok(self.api_servers().await) },
            async { Ok(self.all_storage().await) },
        )?;
        let mut nodes = BTreeMap::new();
        let mut virtual_nodes = BTreeMap::new();
        for node in all_nodes.all() {
            let mut facts = node_facts(node);
            facts.components = components.remove(&node.name_any()).unwrap_or_default();
            if facts.kubelet.is_none() || node.labels().get("type").is_some_and(|kind| kind.starts_with("virtual-")) {
                virtual_nodes.insert(node.name_any(), facts);
            } else {
                nodes.insert(node.name_any(), facts);
            }
        }
        let workloads = add_pods(&all_pods, &exemptions, &surging, &mut nodes);
        Ok(ClusterFacts {
            nodes,
            virtual_nodes,
            workloads,
            api_servers,
            configured: configuration.text("/kubernetesVersion").and_then(Version::find),
            shared_endpoint: configuration.text("/controlPlaneEndpoint").and_then(with_port),
            external_etcd: configuration.pointer("/etcd/external").is_some(),
            certificates_dir: configuration.text("/certificatesDir").unwrap_or("/etc/kubernetes/pki").into(),
            addons: images(&addons),
            unready_addons: addons.iter().filter(|addon| !addon.rolled_out).map(|addon| addon.name.into()).collect(),
            disabled_addons: [("kube-proxy", "/proxy/disabled"), ("coredns", "/dns/disabled")]
                .into_iter()
                .filter(|(_, setting)| configuration.pointer(setting) == Some(&Value::Bool(true)))
                .map(|(name, _)| name.to_owned())
                .collect(),
            storage,
            idle_selectors: self.idle_selectors(&all_pods),
            ..ClusterFacts::default()
        })
    }

    /// Where each workload's replicas are now.
    pub async fn workloads(&self) -> Result<BTreeMap<String, Workload>, Error> {
        let (pods, exemptions) = tokio::try_join!(self.view.pods.current(self), self.exemptions())?;
        Ok(add_pods(&pods, &exemptions, &BTreeSet::new(), &mut BTreeMap::new()))
    }

    /// kubeadm's ClusterConfiguration.
    pub async fn configuration(&self) -> Result<Value, Error> {
        let map = self.get::<ConfigMap>(Some(SYSTEM), "kubeadm-config").await?;
        let text = map.and_then(|map| map.data?.remove("ClusterConfiguration"));
        let text = text.ok_or_else(|| {
            Error::lasting("there is no kubeadm-config ConfigMap, so kubeadm did not build this cluster")
        })?;
        serde_saphyr::from_str_with_options(&text, serde_saphyr::options! { with_snippet: false })
            .map_err(|error| Error::lasting(format!("the kubeadm-config ConfigMap is not valid YAML: {error}")))
    }

    /// The image of each of kubeadm's addons that exists.
    pub async fn addons(&self) -> Result<BTreeMap<String, String>, Error> {
        Ok(images(&self.read_addons().await?))
    }

    async fn read_addons(&self) -> Result<Vec<Addon>, Error> {
        let (proxy, dns) = tokio::try_join!(
            self.get::<DaemonSet>(Some(SYSTEM), "kube-proxy"),
            self.get::<Deployment>(Some(SYSTEM), "coredns")
        )?;
        let proxy = proxy.map(|proxy| Addon::new("kube-proxy", "DaemonSet", json!(proxy)));
        Ok(proxy.into_iter().chain(dns.map(|dns| Addon::new("coredns", "Deployment", json!(dns)))).collect())
    }
}
