//! Finds every kind of object that the API stores.

use std::{collections::BTreeSet, time::Duration};

use serde_json::Value;

use super::{Cluster, Error, raw::api_path};
use crate::model::{Json, clock};

const LIST_TIME: Duration = Duration::from_secs(45);

#[derive(Default)]
pub struct Discovery {
    /// Each API version and kind that is served.
    pub served: BTreeSet<(String, String)>,
    /// Each resource that is stored, at its group's most preferred version.
    pub resources: Vec<Resource>,
}

pub struct Resource {
    pub kind: String,
    /// The kind with its group, which tells it from others of that name.
    pub label: String,
    /// As in `deployments.apps`, which is how a custom resource's definition is named.
    pub name: String,
    path: String,
}

/// `namespace/name`, or the name alone.
pub fn name_of(object: &Value) -> String {
    let parts = [object.text("/metadata/namespace"), object.text("/metadata/name")];
    parts.into_iter().flatten().collect::<Vec<_>>().join("/")
}

impl Cluster {
    /// `elsewhere` has the versions of groups that another server provides.
    pub async fn discover(&self, elsewhere: &[String]) -> Result<Discovery, Error> {
        let groups = self.json("/apis").await?;
        let all = groups.items("/groups").iter().flat_map(|group| group.items("/versions"));
        let versions = ["v1"].into_iter().chain(all.filter_map(|version| version.text("/groupVersion")));
        let mut found = Discovery::default();
        for version in versions.filter(|version| !elsewhere.iter().any(|other| other == version)) {
            let group = version.rsplit_once('/').map_or("", |(group, _)| group);
            let is_foreign = group.contains('.') && !group.ends_with(".k8s.io");
            for resource in self.json(&api_path(version)).await?.items("/resources") {
                let (Some(name), Some(kind)) = (resource.text("/name"), resource.text("/kind")) else { continue };
                found.served.insert((version.into(), kind.into()));
                let label = if is_foreign { format!("{kind}.{group}") } else { kind.into() };
                let is_stored = resource.items("/verbs").contains(&"watch".into());
                if is_stored && !name.contains('/') && found.resources.iter().all(|known| known.label != label) {
                    let path = format!("{}/{name}", api_path(version));
                    found.resources.push(Resource { kind: kind.into(), label, name: format!("{name}.{group}"), path });
                }
            }
        }
        Ok(found)
    }

    /// The metadata of a resource's objects. A conversion webhook that hangs is not waited for.
    pub async fn headers_of(&self, resource: &Resource, query: &str) -> Result<Vec<Value>, Error> {
        let listed = clock::within(LIST_TIME, self.headers(&resource.path, query)).await;
        listed.unwrap_or_else(|| Err(Error::passing(format!("no answer in {}", clock::show(LIST_TIME)))))
    }
}
