//! Controllers that treat budgets, pods and status as Longhorn, CloudNativePG and Rook do. They store no data.
//!
//! All their objects are in the namespace `ops`, and each operator has one pod on each of the two workers.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::harness::{
    lab::{Lab, attempt, eventually, kubectl},
    state::{is_ready, items},
};

const WORKERS: [&str; 2] = ["worker0", "worker1"];
const LONGHORN: &str = "longhorn.io/v1beta2";
const POSTGRES: &str = "postgresql.cnpg.io/v1";
const ROOK: &str = "ceph.rook.io/v1";
/// Rook's status lags behind Ceph, by a minute in real life.
const STATUS_EVERY: Duration = Duration::from_secs(8);

/// What the storage is really doing, whatever its status says.
#[derive(Default)]
pub struct Truth {
    /// The worker whose copy of the data is out of date, for Longhorn and for Ceph.
    pub stale_replica: Option<&'static str>,
    pub stale_osd: Option<&'static str>,
    /// Recovery ends only when the test lets it.
    pub may_rebuild: bool,
    pub may_backfill: bool,
    /// The index of the worker that has the database's primary.
    primary: usize,
    pub switchovers: usize,
    /// What must never happen.
    pub harm: BTreeSet<String>,
    rounds: usize,
    status_written: Option<Instant>,
    over: bool,
}

pub struct StandIns(Arc<Mutex<Truth>>);

fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    rest["apiVersion"] = json!(api_version);
    rest["kind"] = json!(kind);
    rest["metadata"]["name"] = json!(name);
    rest["metadata"]["namespace"] = json!("ops");
    rest
}

fn owned_by(owner: &Value, mut object: Value) -> Value {
    let metadata = &owner["metadata"];
    object["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true,
    }]);
    object
}

/// A pod's spec that is tied to one worker, as by a local disk.
fn tied_to(worker: &str) -> Value {
    json!({
        "nodeSelector": {"kubernetes.io/hostname": worker},
        "terminationGracePeriodSeconds": 1,
        "containers": [{"name": "main", "image": "lab.local/busybox:1", "imagePullPolicy": "Never", "args": ["sleep", "99999"]}],
    })
}

fn budget(name: &str, selects: Value, limit: &str, count: usize) -> Value {
    object(
        "policy/v1",
        "PodDisruptionBudget",
        name,
        json!({"spec": {limit: count, "selector": {"matchLabels": selects}}}),
    )
}

pub fn volume(name: &str, state: &str, robustness: &str) -> Value {
    let rest = json!({"spec": {"numberOfReplicas": 2}, "status": {"state": state, "robustness": robustness}});
    object(LONGHORN, "Volume", name, rest)
}

pub fn database(name: &str, instances: usize) -> Value {
    object(POSTGRES, "Cluster", name, json!({"spec": {"instances": instances}}))
}

pub fn instance(database: &Value, name: &str, worker: &str, role: &str) -> Value {
    let labels = json!({"cnpg.io/cluster": database["metadata"]["name"], "cnpg.io/instanceRole": role});
    let mut spec = tied_to(worker);
    spec["volumes"] =
        json!([{"name": "scratch-data", "emptyDir": {}}, {"name": "shm", "emptyDir": {"medium": "Memory"}}]);
    owned_by(database, object("v1", "Pod", name, json!({"metadata": {"labels": labels}, "spec": spec})))
}

pub fn primary_budget(database: &Value) -> Value {
    let name = database["metadata"]["name"].as_str().unwrap();
    let selects = json!({"cnpg.io/cluster": name, "cnpg.io/instanceRole": "primary"});
    owned_by(database, budget(&format!("{name}-primary"), selects, "minAvailable", 1))
}

pub fn list(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

fn definition(api_version: &str, kind: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    })
}

impl StandIns {
    pub fn start(lab: &Lab) -> Self {
        let kinds = [(LONGHORN, "Volume"), (LONGHORN, "InstanceManager"), (POSTGRES, "Cluster"), (ROOK, "CephCluster")];
        lab.apply(&list(&kinds.map(|(api_version, kind)| definition(api_version, kind))));
        lab.kubectl("wait --for=condition=Established crd --all");
        lab.kubectl("create namespace ops");
        let mut objects = vec![
            volume("data", "attached", "healthy"),
            volume("idle", "detached", "unknown"),
            database("db", 2),
            object(ROOK, "CephCluster", "ceph", json!({})),
        ];
        for worker in WORKERS {
            objects.push(object(LONGHORN, "InstanceManager", &format!("instance-manager-{worker}"), json!({})));
            let labels = json!({"app": "rook-ceph-osd", "topology-location-host": worker});
            let template = json!({"metadata": {"labels": labels}, "spec": tied_to(worker)});
            let spec = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": template});
            objects.push(object("apps/v1", "Deployment", &format!("rook-ceph-osd-{worker}"), json!({"spec": spec})));
        }
        lab.apply(&list(&objects));

        let this = Self(Arc::new(Mutex::new(Truth { may_rebuild: true, may_backfill: true, ..Truth::default() })));
        let truth = this.0.clone();
        let file = lab.scratch.path().join("reconciled.json");
        std::thread::spawn(move || {
            while !truth.lock().unwrap().over {
                // The API is away for a part of the upgrade.
                if let Some(round) = Round::begin(file.clone()) {
                    round.reconcile(&truth);
                }
                std::thread::sleep(Duration::from_secs(1));
            }
        });
        eventually(|| {
            let pods = lab.get("-n ops pods");
            let ready = items(&pods).iter().filter(|pod| is_ready(pod)).count();
            if ready == 6 { Ok(()) } else { Err(format!("{ready} pods are ready")) }
        });
        lab.kubectl("-n ops wait cephcluster ceph --for=jsonpath={.status.ceph.details.MON_DISK_LOW}");
        eventually(|| {
            let status = lab.get("-n ops cephcluster ceph")["status"].to_string();
            if status.contains("PG_DEGRADED") { Err(status) } else { Ok(()) }
        });
        this.let_rounds_pass(2);
        let mut truth = this.truth();
        truth.harm.clear();
        truth.may_rebuild = false;
        truth.may_backfill = false;
        drop(truth);
        this
    }

    pub fn truth(&self) -> MutexGuard<'_, Truth> {
        self.0.lock().unwrap()
    }

    pub fn let_rounds_pass(&self, count: usize) {
        let until = self.truth().rounds + count;
        eventually(|| if self.truth().rounds >= until { Ok(()) } else { Err("the controllers have stopped".into()) });
    }
}

impl Drop for StandIns {
    fn drop(&mut self) {
        if let Ok(mut truth) = self.0.lock() {
            truth.over = true;
        }
    }
}

/// One look at the cluster, and what the controllers make of it.
struct Round {
    seen: Vec<Value>,
    to_apply: Vec<Value>,
    budgets_to_delete: Vec<String>,
    file: PathBuf,
}

fn in_ops(arguments: &[&str]) -> Result<String, String> {
    attempt(kubectl().args(["--request-timeout=10s", "-n", "ops"]).args(arguments))
}

impl Round {
    fn begin(file: PathBuf) -> Option<Self> {
        let kinds = "nodes,pods,pdb,volumes.longhorn.io,instancemanagers,clusters,cephclusters";
        let seen: Value = serde_json::from_str(&in_ops(&["get", "-o", "json", kinds]).ok()?).ok()?;
        Some(Self { seen: items(&seen).to_vec(), to_apply: vec![], budgets_to_delete: vec![], file })
    }

    fn reconcile(mut self, truth: &Mutex<Truth>) {
        let mut now = truth.lock().unwrap();
        self.longhorn(&mut now);
        self.postgres(&mut now);
        self.rook(&mut now);
        drop(now);
        // What fails is tried again in the next round.
        if !self.to_apply.is_empty() {
            std::fs::write(&self.file, list(&self.to_apply)).ok();
            in_ops(&["apply", "--validate=false", "-f", self.file.to_str().unwrap()]).ok();
        }
        for name in &self.budgets_to_delete {
            in_ops(&["delete", "pdb", name]).ok();
        }
        truth.lock().unwrap().rounds += 1;
    }

    fn find(&self, kind: &str, name: &str) -> Option<Value> {
        self.seen.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).cloned()
    }

    fn is_cordoned(&self, worker: &str) -> bool {
        self.find("Node", worker).is_some_and(|node| node["spec"]["unschedulable"] == true)
    }

    fn runs(&self, worker: &str, prefix: &str) -> bool {
        let is_it = |pod: &&Value| pod["metadata"]["name"].as_str().is_some_and(|name| name.starts_with(prefix));
        self.seen.iter().filter(is_it).any(|pod| pod["spec"]["nodeName"] == worker && is_ready(pod))
    }

    fn keep_budget(&mut self, budget: Value, wanted: bool) {
        let name = budget["metadata"]["name"].as_str().unwrap().to_owned();
        match (self.find("PodDisruptionBudget", &name).is_some(), wanted) {
            (false, true) => self.to_apply.push(budget),
            (true, false) => self.budgets_to_delete.push(name),
            _ => {}
        }
    }

    /// A worker's copy falls behind when its pod stops, and catches up only with the pod back and the test's leave.
    fn follow(&self, prefix: &str, stale: &mut Option<&'static str>, may_recover: bool) -> Option<String> {
        match WORKERS.into_iter().find(|worker| !self.runs(worker, prefix)) {
            Some(down) => _ = stale.get_or_insert(down),
            None if may_recover => *stale = None,
            None => {}
        }
        let last_copy = WORKERS.into_iter().find(|worker| stale.is_some_and(|stale| stale != *worker))?;
        self.is_cordoned(last_copy)
            .then(|| format!("{last_copy} was cordoned while its {prefix} had the only good copy"))
    }

    fn longhorn(&mut self, truth: &mut Truth) {
        let harm = self.follow("instance-manager", &mut truth.stale_replica, truth.may_rebuild);
        truth.harm.extend(harm);
        for worker in WORKERS {
            let name = format!("instance-manager-{worker}");
            let labels = json!({"longhorn.io/component": "instance-manager", "longhorn.io/node": worker});
            let cordoned = self.is_cordoned(worker);
            if self.find("Pod", &name).is_none() && !cordoned {
                let mut spec = tied_to(worker);
                spec["nodeName"] = json!(worker);
                let pod = object("v1", "Pod", &name, json!({"metadata": {"labels": labels}, "spec": spec}));
                self.to_apply.push(owned_by(&self.find("InstanceManager", &name).unwrap(), pod));
            }
            let has_last_copy = truth.stale_replica.is_some_and(|stale| stale != worker);
            let protected = self.runs(worker, &name) && (!cordoned || has_last_copy);
            self.keep_budget(budget(&name, labels, "minAvailable", 1), protected);
        }
        let robustness = if truth.stale_replica.is_some() { "degraded" } else { "healthy" };
        if self.find("Volume", "data").unwrap()["status"]["robustness"] != robustness {
            self.to_apply.push(volume("data", "attached", robustness));
        }
    }

    fn postgres(&mut self, truth: &mut Truth) {
        let database = self.find("Cluster", "db").unwrap();
        let primary = WORKERS[truth.primary];
        let standby = WORKERS[1 - truth.primary];
        if !self.runs(primary, "db-") {
            truth.harm.insert(format!("the primary on {primary} was down"));
        }
        if self.is_cordoned(primary) && !self.is_cordoned(standby) && self.runs(standby, "db-") {
            truth.primary = 1 - truth.primary;
            truth.switchovers += 1;
        }
        for (index, worker) in WORKERS.into_iter().enumerate() {
            let name = format!("db-{}", index + 1);
            let role = if index == truth.primary { "primary" } else { "replica" };
            if self.find("Pod", &name).is_none_or(|pod| pod["metadata"]["labels"]["cnpg.io/instanceRole"] != role) {
                self.to_apply.push(instance(&database, &name, worker, role));
            }
        }
        self.keep_budget(primary_budget(&database), true);
    }

    fn rook(&mut self, truth: &mut Truth) {
        let ceph = self.find("CephCluster", "ceph").unwrap();
        let harm = self.follow("rook-ceph-osd", &mut truth.stale_osd, truth.may_backfill);
        truth.harm.extend(harm);
        let usual = budget("rook-ceph-osd", json!({"app": "rook-ceph-osd"}), "maxUnavailable", 1);
        self.keep_budget(owned_by(&ceph, usual), truth.stale_osd.is_none());
        for worker in WORKERS {
            let selects = json!({"topology-location-host": worker});
            let blocking = budget(&format!("rook-ceph-osd-host-{worker}"), selects, "maxUnavailable", 0);
            self.keep_budget(owned_by(&ceph, blocking), truth.stale_osd.is_some_and(|stale| stale != worker));
        }
        if truth.status_written.is_some_and(|written| written.elapsed() < STATUS_EVERY) {
            return;
        }
        truth.status_written = Some(Instant::now());
        // These two never go away, as on many a real cluster.
        let mut details =
            json!({"MON_DISK_LOW": {"message": "a disk is filling"}, "OSDMAP_FLAGS": {"message": "noout"}});
        if truth.stale_osd.is_some() {
            details["PG_DEGRADED"] = json!({"message": "objects lack a copy"});
        }
        let now = format!("{:.0}", jiff::Timestamp::now());
        let status = json!({"ceph": {"health": "HEALTH_WARN", "details": details, "lastChecked": now}});
        self.to_apply.push(object(ROOK, "CephCluster", "ceph", json!({"status": status})));
    }
}
