//! Records versions, cordons and evictions during a run, to judge its order and its budgets from outside.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use serde_json::Value;

use super::{
    api::revision,
    lab::{Lab, NEW},
    order::{self, Part, Sighting},
    state::is_ready,
    watch::{Objects, Watch},
};

/// The lab's service has three replicas, of which its budget lets one be away.
const BUDGETED: usize = 2;

#[derive(Debug, Default)]
struct Seen {
    first: Vec<Sighting>,
    changes: Vec<Sighting>,
    latest: BTreeMap<(Part, String), Sighting>,
    ready_web_pods: BTreeSet<String>,
    /// How many ready pods each eviction of a ready one left.
    left_by_evictions: Vec<usize>,
    most_cordoned: BTreeMap<&'static str, usize>,
    /// The addresses of the Nodes that are not cordoned, by name, and how often each has been.
    open: BTreeMap<String, String>,
    cordons: BTreeMap<String, usize>,
}

pub struct History {
    seen: Arc<Mutex<Seen>>,
    _watches: [Watch; 3],
}

impl Seen {
    fn note(&mut self, part: Part, host: &str, object: &Value, version: &Value) {
        let version = order::version(version.as_str().unwrap());
        let sighting = Sighting { part, host: host.into(), version, revision: revision(object) };
        match self.latest.get(&(part, host.into())) {
            None => self.first.push(sighting.clone()),
            // A restore has brought an earlier object back, which says nothing about what runs.
            Some(latest) if sighting.revision < latest.revision => return,
            Some(latest) if latest.version != version => self.changes.push(sighting.clone()),
            Some(_) => {}
        }
        self.latest.insert((part, host.into()), sighting);
    }

    fn nodes(&mut self, nodes: &Objects) {
        for (name, node) in nodes {
            self.note(Part::Kubelet, name, node, &node["status"]["nodeInfo"]["kubeletVersion"]);
            if node["spec"]["unschedulable"] != true {
                self.open.insert(name.clone(), node["status"]["addresses"][0]["address"].as_str().unwrap().into());
            } else if self.open.remove(name).is_some() {
                *self.cordons.entry(name.clone()).or_default() += 1;
            }
        }
        for role in ["master", "worker"] {
            let cordoned = nodes
                .iter()
                .filter(|(name, node)| name.starts_with(role) && node["spec"]["unschedulable"] == true)
                .count();
            let most = self.most_cordoned.entry(role).or_default();
            *most = cordoned.max(*most);
        }
    }

    fn control_plane(&mut self, pods: &Objects) {
        for (name, pod) in pods {
            for (prefix, part) in [("kube-apiserver-", Part::ApiServer), ("kube-scheduler-", Part::Scheduler)] {
                if let Some(host) = name.strip_prefix(prefix) {
                    self.note(part, host, pod, &pod["spec"]["containers"][0]["image"]);
                }
            }
        }
    }

    fn web(&mut self, pods: &Objects) {
        let ready: BTreeSet<String> =
            pods.iter().filter(|(_, pod)| is_ready(pod)).map(|(name, _)| name.clone()).collect();
        let evicted = |name: &String| pods.get(name).is_none_or(|pod| !pod["metadata"]["deletionTimestamp"].is_null());
        if self.ready_web_pods.iter().any(evicted) {
            self.left_by_evictions.push(ready.len());
        }
        // Where kubeadm swaps, a kubelet's restart can cause this with no eviction.
        if ready.len() < BUDGETED && self.ready_web_pods.len() >= BUDGETED {
            println!("{}: only {} web pods are ready", jiff::Timestamp::now(), ready.len());
        }
        self.ready_web_pods = ready;
    }
}

impl History {
    pub fn record() -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let watch = |path, look: fn(&mut Seen, &Objects)| {
            let seen = seen.clone();
            Watch::start(path, move |objects| look(&mut seen.lock().unwrap(), objects))
        };
        let watches = [
            watch("/api/v1/nodes?", Seen::nodes),
            watch("/api/v1/namespaces/kube-system/pods?labelSelector=tier=control-plane", Seen::control_plane),
            watch("/api/v1/namespaces/default/pods?labelSelector=app=web", Seen::web),
        ];
        Self { seen, _watches: watches }
    }

    pub fn open_nodes(&self) -> impl Fn() -> Vec<String> + Send + use<> {
        let seen = self.seen.clone();
        move || Vec::from_iter(seen.lock().unwrap().open.values().cloned())
    }

    pub fn cordons(&self, node: &str) -> usize {
        self.seen.lock().unwrap().cordons.get(node).copied().unwrap_or(0)
    }

    pub fn evictions(&self) -> usize {
        self.seen.lock().unwrap().left_by_evictions.len()
    }

    /// How many times a part has been seen to change its version.
    pub fn changes(&self) -> usize {
        self.seen.lock().unwrap().changes.len()
    }

    /// Whether the last sighting of every API server, scheduler and kubelet has it at this version.
    pub fn has_seen_all_at(&self, version: &str) -> bool {
        self.seen.lock().unwrap().latest.values().all(|sighting| sighting.version == order::version(version))
    }

    /// What went against the order, the window or the budget. `window` is how many workers may be out at once.
    pub fn breaches(&self, window: usize) -> Vec<String> {
        let seen = self.seen.lock().unwrap();
        let mut found = order::breaches(&seen.first, &seen.changes);
        for (role, allowed) in [("master", 1), ("worker", window)] {
            if seen.most_cordoned[role] > allowed {
                found.push(format!("{} {role}s were cordoned at once", seen.most_cordoned[role]));
            }
        }
        let broken = seen.left_by_evictions.iter().filter(|left| **left < BUDGETED);
        found.extend(broken.map(|left| format!("an eviction left {left} of the service's pods ready")));
        found
    }

    /// For a whole upgrade to the new release.
    pub fn assert_as_promised(&self, lab: &Lab, window: usize) {
        assert_eq!(self.breaches(window), [""; 0]);
        assert!(self.has_seen_all_at(NEW), "{:?}", self.seen.lock().unwrap());
        assert!(lab.hosts().all(|host| self.cordons(host) > 0), "{:?}", self.seen.lock().unwrap());
        self.assert_budget_kept();
    }

    pub fn assert_budget_kept(&self) {
        let seen = self.seen.lock().unwrap();
        // Exactly that many shows that the watch saw the evictions.
        assert_eq!(seen.left_by_evictions.iter().min(), Some(&BUDGETED), "{seen:?}");
    }
}
