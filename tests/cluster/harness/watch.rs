//! Follows a collection of the API, through the restarts of its servers.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering},
    },
    time::Duration,
};

use serde_json::Value;

use super::{
    api::{Api, revision},
    lab::eventually,
    state::items,
};

pub type Objects = BTreeMap<String, Value>;

/// It ends when it is dropped.
pub struct Watch {
    over: Arc<AtomicBool>,
}

impl Watch {
    /// Calls `look` with the whole collection now, and then after every change. `path` has a query, if only a `?`.
    pub fn start(path: &'static str, mut look: impl FnMut(&Objects) + Send + 'static) -> Self {
        let (api, over) = (Api::balanced(), Arc::<AtomicBool>::default());
        let this = Self { over: over.clone() };
        let mut known = eventually(|| list(&api, path));
        look(&known.objects);
        std::thread::spawn(move || {
            while !over.load(Ordering::Relaxed) {
                let watched = api.watch(path, known.revision, |event| {
                    known.apply(event);
                    look(&known.objects);
                });
                if watched.is_ok() {
                    continue;
                }
                match list(&api, path) {
                    Ok(listed) => {
                        known = listed;
                        look(&known.objects);
                    }
                    Err(_) => std::thread::sleep(Duration::from_millis(300)),
                }
            }
        });
        this
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.over.store(true, Ordering::Relaxed);
    }
}

struct Known {
    objects: Objects,
    revision: u64,
}

fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

fn list(api: &Api, path: &str) -> Result<Known, String> {
    let list = api.get(path)?;
    let objects = items(&list).iter().map(|object| (name(object), object.clone())).collect();
    Ok(Known { objects, revision: revision(&list) })
}

impl Known {
    fn apply(&mut self, mut event: Value) {
        let object = event["object"].take();
        self.revision = revision(&object);
        if event["type"] == "DELETED" {
            self.objects.remove(&name(&object));
        } else {
            self.objects.insert(name(&object), object);
        }
    }
}

/// A measure of Nodes, for `Peak`.
pub fn cordoned(nodes: &mut dyn Iterator<Item = &Value>) -> i64 {
    nodes.filter(|node| node["spec"]["unschedulable"] == true).count() as i64
}

/// The greatest value that a measure gives a collection.
pub struct Peak {
    greatest: Arc<AtomicI64>,
    _watch: Watch,
}

impl Peak {
    pub fn of(path: &'static str, measure: fn(&mut dyn Iterator<Item = &Value>) -> i64) -> Self {
        let greatest = Arc::new(AtomicI64::new(i64::MIN));
        let shared = greatest.clone();
        let watch = Watch::start(path, move |objects| {
            shared.fetch_max(measure(&mut objects.values()), Ordering::Relaxed);
        });
        Self { greatest, _watch: watch }
    }

    pub fn end(self) -> i64 {
        self.greatest.load(Ordering::Relaxed)
    }
}
