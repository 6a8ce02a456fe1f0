//! How the fake API answers a request.

use std::collections::{BTreeMap, BTreeSet};

use http::{Response, request::Parts};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::VERSION;

#[derive(Clone, Debug)]
pub struct Request {
    /// `HOST METHOD PATH`, with the query.
    pub line: String,
    pub at: Instant,
}

pub struct Throttle {
    pub part: String,
    pub until: Instant,
    pub retry_after: u64,
}

pub struct Server {
    /// By the plural of the kind, and the name.
    objects: BTreeMap<(String, String), Value>,
    /// Every change, as a watch gives it. An object's resourceVersion is its place here, from 1.
    history: Vec<Value>,
    /// A watch from before this version is refused.
    oldest_version: usize,
    started: (Timestamp, Instant),
    pub requests: Vec<Request>,
    /// The budget that holds each pod back.
    pub budgets: BTreeMap<String, String>,
    /// The pods that two budgets cover.
    pub covered_twice: BTreeSet<String>,
    pub throttle: Option<Throttle>,
    pub node_patches_left: usize,
    pub frozen: BTreeSet<String>,
}

type Answer = Response<String>;
type Query = BTreeMap<String, String>;

fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

fn key(object: &Value) -> (String, String) {
    let name = object["metadata"]["name"].as_str().expect("a name");
    let name = match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.to_owned(),
    };
    (plural(object["kind"].as_str().expect("a kind")), name)
}

fn reply(code: u16, body: impl ToString) -> Answer {
    Response::builder().status(code).body(body.to_string()).unwrap()
}

fn failure(code: u16, reason: &str, message: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}

fn refuse(code: u16, reason: &str, message: &str) -> Answer {
    reply(code, failure(code, reason, message))
}

/// Selectors of the form `a=b,c=d`.
fn is_selected(object: &Value, query: &Query) -> bool {
    let terms =
        |name: &str| query.get(name).into_iter().flat_map(|all| all.split(',')).filter_map(|t| t.split_once('='));
    let field = |path: &str| object.pointer(&format!("/{}", path.replace('.', "/")));
    terms("fieldSelector").all(|(path, wanted)| field(path).is_some_and(|value| value == wanted))
        && terms("labelSelector").all(|(label, wanted)| object["metadata"]["labels"][label] == wanted)
}

impl Server {
    pub fn new() -> Self {
        Self {
            objects: BTreeMap::new(),
            history: vec![],
            oldest_version: 0,
            started: (Timestamp::now(), Instant::now()),
            requests: vec![],
            budgets: BTreeMap::new(),
            covered_twice: BTreeSet::new(),
            throttle: None,
            node_patches_left: usize::MAX,
            frozen: BTreeSet::new(),
        }
    }

    fn record(&mut self, change: &str, mut object: Value) -> Value {
        object["metadata"]["resourceVersion"] = json!((self.history.len() + 1).to_string());
        self.history.push(json!({"type": change, "object": object}));
        object
    }

    pub fn expire_versions(&mut self) {
        self.oldest_version = self.history.len();
    }

    pub fn put(&mut self, object: Value) -> Value {
        let object = self.record("MODIFIED", object);
        self.objects.insert(key(&object), object.clone());
        object
    }

    pub fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.objects.get(&(plural(kind), name.into())).cloned()
    }

    pub fn remove(&mut self, kind: &str, name: &str) -> Option<Value> {
        let object = self.objects.remove(&(plural(kind), name.into()))?;
        Some(self.record("DELETED", object))
    }

    pub fn all(&self, kinds: &str) -> Vec<Value> {
        self.objects.iter().filter(|((own, _), _)| own == kinds).map(|(_, object)| object.clone()).collect()
    }

    /// `None` if the host's server is frozen.
    pub fn answer(&mut self, host: &str, head: &Parts, body: &Value) -> Option<Answer> {
        let line = format!("{host} {} {}", head.method, head.uri);
        self.requests.push(Request { line: line.clone(), at: Instant::now() });
        if self.frozen.contains(host) {
            return None;
        }
        if let Some(throttle) = &self.throttle
            && Instant::now() < throttle.until
            && line.contains(&throttle.part)
        {
            let mut answer = reply(429, "Too many requests, please try again later.\n");
            answer.headers_mut().insert(http::header::RETRY_AFTER, throttle.retry_after.into());
            return Some(answer);
        }
        Some(self.route(head, body))
    }

    fn route(&mut self, head: &Parts, body: &Value) -> Answer {
        let query: Query =
            form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let path: Vec<&str> = head.uri.path().split('/').filter(|part| !part.is_empty()).collect();
        let within_group = match path[..] {
            ["version"] => return reply(200, json!({"gitVersion": VERSION})),
            ["readyz"] => return reply(200, "ok"),
            ["metrics"] => return reply(200, ""),
            ["apis", "apps", "v1"] => {
                let resource = |kind| json!({"name": plural(kind), "kind": kind, "namespaced": true, "verbs": ["get"]});
                let resources = ["DaemonSet", "Deployment"].map(resource);
                return reply(200, json!({"groupVersion": "apps/v1", "resources": resources}));
            }
            // A custom kind is defined only once there is an object of it.
            ["apis", group, _, kinds]
                if group.contains('.') && !group.ends_with(".k8s.io") && self.all(kinds).is_empty() =>
            {
                &[]
            }
            ["api", _, ref rest @ ..] | ["apis", _, _, ref rest @ ..] => rest,
            _ => &[],
        };
        match (head.method.as_str(), within_group) {
            ("GET", [kinds]) if query.contains_key("watch") => self.watch(kinds, &query),
            ("GET", [kinds]) => self.list(kinds, &query),
            ("GET", [kinds, name]) => self.read(kinds, name),
            ("GET", ["namespaces", namespace, kinds, name]) => self.read(kinds, &format!("{namespace}/{name}")),
            ("PATCH", ["nodes", name]) => self.patch_node(name, body),
            ("POST", ["namespaces", namespace, "pods", name, "eviction"]) => self.evict(&format!("{namespace}/{name}")),
            ("GET", _) => refuse(404, "NotFound", "the server could not find the requested resource"),
            _ => refuse(405, "MethodNotAllowed", "the fake API does not do that"),
        }
    }

    fn list(&self, kinds: &str, query: &Query) -> Answer {
        let mut items = self.all(kinds);
        items.retain(|object| is_selected(object, query));
        let number =
            |name: &str| query.get(name).filter(|text| !text.is_empty()).map(|text| text.parse::<usize>().unwrap());
        let start = number("continue").unwrap_or(0);
        let end = number("limit").map_or(items.len(), |limit| items.len().min(start + limit));
        let next = (end < items.len()).then(|| end.to_string());
        let metadata = json!({"resourceVersion": self.history.len().to_string(), "continue": next});
        reply(200, json!({"metadata": metadata, "items": items[start..end]}))
    }

    /// Ends at once, with the writes since the version that was asked for.
    fn watch(&self, kinds: &str, query: &Query) -> Answer {
        let since: usize = query["resourceVersion"].parse().unwrap();
        if since < self.oldest_version {
            return reply(200, json!({"type": "ERROR", "object": failure(410, "Expired", "too old resource version")}));
        }
        let mut lines = String::new();
        for change in self.history[since..].iter().filter(|change| key(&change["object"]).0 == kinds) {
            lines += &format!("{change}\n");
        }
        reply(200, lines)
    }

    fn read(&self, kinds: &str, name: &str) -> Answer {
        let Some(mut object) = self.objects.get(&(kinds.into(), name.into())).cloned() else {
            return refuse(404, "NotFound", &format!("{kinds} {name:?} not found"));
        };
        if kinds == "leases" {
            // Renewed once a second of the test's own time.
            let seconds = self.started.0.as_second() + self.started.1.elapsed().as_secs() as i64;
            object["spec"]["renewTime"] = json!(Timestamp::from_second(seconds).unwrap());
        }
        reply(200, object)
    }

    fn patch_node(&mut self, name: &str, patch: &Value) -> Answer {
        let Some(mut node) = self.get("Node", name) else { return self.read("nodes", name) };
        let expected = &patch["metadata"]["resourceVersion"];
        if !expected.is_null() && *expected != node["metadata"]["resourceVersion"] {
            return refuse(
                409,
                "Conflict",
                "the object has been modified; please apply your changes to the latest version",
            );
        }
        if self.node_patches_left == 0 {
            return refuse(400, "BadRequest", "admission webhook \"nodes.example\" denied the request");
        }
        self.node_patches_left -= 1;
        json_patch::merge(&mut node, patch);
        reply(200, self.put(node))
    }

    fn evict(&mut self, pod: &str) -> Answer {
        if self.covered_twice.contains(pod) {
            return refuse(500, "", "This pod has more than one PodDisruptionBudget");
        }
        if let Some(budget) = self.budgets.get(pod) {
            let mut status =
                failure(429, "TooManyRequests", "Cannot evict pod as it would violate the pod's disruption budget.");
            let message = format!("The disruption budget {budget} needs 1 healthy pods and has 1 currently");
            status["details"] = json!({"causes": [{"reason": "DisruptionBudget", "message": message}]});
            // A real server names a time only while the budget is being counted. That is the case that looks like a throttle.
            let mut answer = reply(429, status);
            answer.headers_mut().insert(http::header::RETRY_AFTER, 10.into());
            return answer;
        }
        match self.remove("Pod", pod) {
            Some(_) => reply(201, json!({"kind": "Status", "status": "Success"})),
            None => self.read("pods", pod),
        }
    }
}
