//! All that the copy's API server serves and stores, to be compared before and after the upgrade.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::CopiedCluster;
use crate::{
    cluster::{
        Error,
        discovery::{Discovery, Resource, name_of},
    },
    model::Json,
};

const AT_ONCE: usize = 4;
/// These change all the time, or must stay on the host. The API server reads them, and sends none.
const UNLISTED: [&str; 12] = [
    "Secret",
    "Pod",
    "Event",
    "Lease",
    "Endpoints",
    "EndpointSlice",
    "Node",
    "ReplicaSet",
    "ControllerRevision",
    "Job",
    "IPAddress",
    "CertificateSigningRequest",
];

#[derive(Default)]
pub struct Catalogue {
    /// Each API version and kind that is served.
    pub served: BTreeSet<(String, String)>,
    /// By kind, and then `namespace/name`.
    pub objects: BTreeMap<(String, String), Header>,
    /// The kinds that cannot be listed.
    pub unreadable: BTreeMap<String, Error>,
}

pub struct Header {
    /// It changes when anything but the status does.
    pub version: String,
    /// The API versions and kinds that it names: its owners', and the one that it was last applied as.
    pub names: BTreeSet<(String, String)>,
}

fn header(object: &Value) -> (String, Header) {
    let metadata = &object["metadata"];
    let name = name_of(object);
    let applied = metadata.text("/annotations/kubectl.kubernetes.io~1last-applied-configuration");
    let applied: Option<Value> = applied.and_then(|text| serde_json::from_str(text).ok());
    let named = |other: &Value| Some((other.text("/apiVersion")?.to_owned(), other.text("/kind")?.to_owned()));
    let names = metadata.items("/ownerReferences").iter().chain(&applied).filter_map(named).collect();
    // A kind with a status and no generation, such as a ResourceQuota, shows its other writes by their managers.
    let (of_status, of_the_rest): (Vec<&Value>, Vec<&Value>) =
        metadata.items("/managedFields").iter().partition(|entry| entry.text("/subresource") == Some("status"));
    let version = match metadata.get("generation") {
        Some(generation) => generation.to_string(),
        None if of_status.is_empty() => metadata["resourceVersion"].to_string(),
        None => serde_json::json!(of_the_rest).to_string(),
    };
    (name, Header { version, names })
}

impl CopiedCluster {
    /// `elsewhere` has the versions of groups that another server provides.
    pub async fn catalogue(&self, elsewhere: &[String]) -> Result<Catalogue, Error> {
        let Discovery { served, resources } = self.api.discover(elsewhere).await?;
        let mut catalogue = Catalogue { served, ..Catalogue::default() };
        let mut lists = Vec::new();
        for resource in &resources {
            lists.push(async move { (resource, self.list(resource).await) });
        }
        let mut lists = stream::iter(lists).buffer_unordered(AT_ONCE);
        while let Some((resource, listed)) = lists.next().await {
            match listed {
                Ok(objects) => {
                    let keyed =
                        objects.iter().map(header).map(|(name, header)| ((resource.label.clone(), name), header));
                    catalogue.objects.extend(keyed);
                }
                Err(error) => {
                    catalogue.unreadable.insert(resource.label.clone(), error);
                }
            }
        }
        Ok(catalogue)
    }

    async fn list(&self, resource: &Resource) -> Result<Vec<Value>, Error> {
        let query = if UNLISTED.contains(&resource.kind.as_str()) { "labelSelector=upkeel/none" } else { "" };
        self.api.headers_of(resource, query).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_write_to_the_status_is_no_change() {
        let version = |written: &str, counted: &str| {
            let managers = json!([{"time": written}, {"subresource": "status", "time": counted}]);
            super::header(&json!({"metadata": {"resourceVersion": counted, "managedFields": managers}})).1.version
        };
        assert_eq!(version("1", "2"), version("1", "3"));
        assert_ne!(version("1", "2"), version("3", "3"));
    }
}
