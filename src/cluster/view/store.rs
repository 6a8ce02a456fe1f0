//! The objects of one kind, as of one version of the cluster.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt::Debug,
    sync::Arc,
};

use kube::{Resource, ResourceExt, api::WatchEvent};
use serde::de::DeserializeOwned;

use crate::cluster::{Error, pods::full_name};

/// A kind that the view holds.
pub trait Kind: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + 'static {
    /// Drops what is large and not read.
    fn trim(&mut self) {
        self.meta_mut().managed_fields = None;
    }

    /// The words that `Store::under` finds it by.
    fn headings(&self) -> Vec<String> {
        vec![]
    }
}

#[derive(Clone)]
pub struct Store<K> {
    /// By `namespace/name`.
    objects: BTreeMap<String, Arc<K>>,
    index: HashMap<String, BTreeSet<String>>,
    /// The version to watch from. `None` before the first list.
    pub version: Option<String>,
}

impl<K> Default for Store<K> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), index: HashMap::new(), version: None }
    }
}

impl<K: Kind> Store<K> {
    pub fn all(&self) -> impl ExactSizeIterator<Item = &K> {
        self.objects.values().map(Arc::as_ref)
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &K> {
        // `0` is the character after `/`.
        self.objects.range(format!("{namespace}/")..format!("{namespace}0")).map(|(_, object)| object.as_ref())
    }

    pub fn under(&self, heading: &str) -> impl Iterator<Item = &K> {
        self.index.get(heading).into_iter().flatten().filter_map(|key| self.objects.get(key)).map(Arc::as_ref)
    }

    pub fn put(&mut self, mut object: K) {
        let key = full_name(&object);
        self.remove(&key);
        object.trim();
        for heading in object.headings() {
            self.index.entry(heading).or_default().insert(key.clone());
        }
        self.objects.insert(key, Arc::new(object));
    }

    fn remove(&mut self, key: &str) {
        let Some(object) = self.objects.remove(key) else { return };
        for heading in object.headings() {
            let Some(keys) = self.index.get_mut(&heading) else { continue };
            keys.remove(key);
            if keys.is_empty() {
                self.index.remove(&heading);
            }
        }
    }

    /// Fails if the server cannot go on from this version, as after its restart.
    pub fn apply(&mut self, event: WatchEvent<K>) -> Result<(), Error> {
        match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                self.version = object.resource_version();
                self.put(object);
            }
            WatchEvent::Deleted(object) => {
                self.version = object.resource_version();
                self.remove(&full_name(&object));
            }
            WatchEvent::Bookmark(mark) => self.version = Some(mark.metadata.resource_version),
            WatchEvent::Error(status) => {
                return Err(Error { code: Some(status.code), ..Error::passing(status.message) });
            }
        }
        Ok(())
    }
}
