//! Finds out what the admin's documents would change, in the ConfigMaps and on each host.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::{
    Apply,
    documents::{self, Documents, Kind},
    fixed,
    host_change::{API_SERVER, Goal, HostChange},
    kubeadm::Kubeadm,
    record::Record,
    settings,
};
use crate::{
    facts::{Inspection, Rendering, Survey},
    host::{self, Remote, bounded},
    model::{Answer, Json, Role, Version},
    run::Surveyor,
    survey::{self, HOSTS_AT_ONCE, asked},
};

const ASKING_TIME: Duration = Duration::from_secs(300);

pub enum Obstacle {
    /// A check of the cluster says why.
    Unsettled,
    Unknown(String),
    /// What is wrong with the documents, each with its fix.
    Refused(Vec<(String, &'static str)>),
}

impl From<String> for Obstacle {
    fn from(why: String) -> Self {
        Self::Unknown(why)
    }
}

pub struct Reconfiguration {
    pub version: Version,
    pub maps: BTreeMap<Kind, Value>,
    /// The documents as kubeadm completes them.
    pub present: Documents,
    pub wanted: Documents,
    /// The new text of each ConfigMap that changes.
    pub texts: BTreeMap<Kind, String>,
    /// What an earlier run left, and what this one is to keep.
    pub earlier_record: Option<Record>,
    pub record: Record,
    pub hosts: BTreeMap<String, Answer<HostChange>>,
    /// The file with the documents that undo it.
    pub saved: Option<PathBuf>,
}

impl Reconfiguration {
    /// Whether some host may have another version of this document.
    pub fn moves(&self, kind: Kind) -> bool {
        self.record.versions.iter().any(|version| version.get(kind) != self.wanted.get(kind))
    }

    pub fn on(&self, host: &str) -> Option<&HostChange> {
        self.hosts.get(host)?.as_ref().ok()
    }
}

impl Apply {
    pub(super) async fn look(&self, surveyor: &Surveyor<'_>, survey: &mut Survey) -> Result<Reconfiguration, Obstacle> {
        let version = super::checks::settled_version(surveyor.options, survey).map_err(|_| Obstacle::Unsettled)?;
        let nodes = surveyor.options.inventory.hosts.iter().filter(|host| host.role != Role::Etcd);
        let answered = nodes.filter(|host| survey.host(&host.name).is_some());
        let remotes: Vec<&Remote> = answered.filter_map(|host| surveyor.fleet.get(&host.name)).collect();
        let mut inspection = survey::inspection(remotes.clone(), surveyor.cluster, survey.certificates_dir()).await;
        let control_planes: Vec<&Remote> =
            remotes.iter().copied().filter(|remote| remote.host().is_control_plane()).collect();
        let kubeadm = control_planes.iter().find_map(|remote| {
            let api_server = &inspection.hosts.get(remote.name())?.as_ref().ok()?.manifest(API_SERVER)?.pod;
            Some(Kubeadm { remote, facts: survey.host(remote.name())?, api_server })
        });
        let kubeadm = kubeadm.ok_or_else(|| "no control plane could be inspected".to_owned())?;

        let maps = documents::maps(surveyor.cluster).await?;
        let stored = Documents::among(maps.values())?;
        let (present, wanted) = self.completed(kubeadm, &stored, version).await?;
        let earlier_record = bounded(ASKING_TIME, Record::read(&control_planes, version)).await?;
        let mut change = Reconfiguration {
            texts: texts(&stored, &present, &wanted)?,
            record: Record::next(earlier_record.as_ref(), &stored, &present, &wanted),
            hosts: BTreeMap::new(),
            saved: None,
            version,
            maps,
            present,
            wanted,
            earlier_record,
        };
        change.hosts = self.host_changes(surveyor, survey, &inspection, &change).await;
        // The rehearsal's copy is given the files that these name.
        for (host, own) in change.hosts.iter().filter_map(|(host, own)| Some((host, own.as_ref().ok()?))) {
            let patched =
                own.manifests.iter().map(|(component, file)| (component.clone(), file.after.clone())).collect();
            inspection.renderings.insert(host.clone(), Ok(Rendering { patched, ..Rendering::default() }));
        }
        survey.inspection = Some(inspection);
        if !change.record.before.0.is_empty() {
            let saved = surveyor.laptop.keep_documents(&change.record.before.text()?);
            change.saved = Some(saved.map_err(|error| format!("the present documents could not be saved: {error}"))?);
        }
        Ok(change)
    }

    /// The present documents and the wanted ones, or why those cannot be applied.
    async fn completed(
        &self,
        kubeadm: Kubeadm<'_>,
        stored: &Documents,
        version: Version,
    ) -> Result<(Documents, Documents), Obstacle> {
        let refused = |message: String, fix| Obstacle::Refused(vec![(message, fix)]);
        let mut given = stored.clone();
        for (kind, document) in &self.documents.0 {
            if given.0.insert(*kind, document.clone()).is_none() {
                return Err(refused(format!("the cluster has no {}", kind.name()), "leave that document out"));
            }
        }
        if let Some(Value::Object(fields)) = given.0.get_mut(&Kind::Cluster) {
            fields.entry("kubernetesVersion").or_insert(stored.get(Kind::Cluster)["kubernetesVersion"].clone());
        }
        let named = given.get(Kind::Cluster).text("/kubernetesVersion").and_then(Version::find);
        if named != Some(version) {
            let message = format!("the ClusterConfiguration's kubernetesVersion is not the cluster's {version}");
            return Err(refused(message, "correct that line or remove it; `upkeel upgrade` changes the version"));
        }
        let version = version.to_string();
        let read = async |documents| {
            tokio::try_join!(kubeadm.completed(documents), kubeadm.unknown_fields(documents, &version))
        };
        let (present, known) = bounded(ASKING_TIME, read(stored)).await?;
        let (mut wanted, unknown) = match bounded(ASKING_TIME, async { Ok(read(&given).await) }).await? {
            Ok(both) => both,
            Err(host::Error::Host(why)) => {
                return Err(refused(format!("kubeadm refuses the documents: {why}"), "correct that"));
            }
            Err(error) => return Err(error.to_string().into()),
        };
        if let Some(Value::Object(fields)) = wanted.0.get_mut(&Kind::Cluster) {
            fields.insert("kubernetesVersion".into(), present.get(Kind::Cluster)["kubernetesVersion"].clone());
        }
        let unknown = unknown.difference(&known).map(|field| format!("kubeadm {version} does not know the {field}"));
        let unknown = unknown.map(|message| (message, "correct its spelling and its indentation, or remove it"));
        let fixed = fixed::fields(&present, &wanted).into_iter();
        let fixed =
            fixed.map(|message| (message, "give the document whole, with that as `upkeel config show` prints it"));
        let mistakes: Vec<_> = unknown.chain(fixed).collect();
        if mistakes.is_empty() { Ok((present, wanted)) } else { Err(Obstacle::Refused(mistakes)) }
    }

    async fn host_changes(
        &self,
        surveyor: &Surveyor<'_>,
        survey: &Survey,
        inspection: &Inspection,
        change: &Reconfiguration,
    ) -> BTreeMap<String, Answer<HostChange>> {
        let kinds: BTreeSet<Kind> =
            Kind::ALL.into_iter().filter(|kind| self.documents.0.contains_key(kind) || change.moves(*kind)).collect();
        let servers = inspection.hosts.values().flatten().filter_map(|host| host.kubelet_server.as_ref()?.parse().ok());
        let goal = &Goal {
            version: change.version,
            wanted: &change.wanted,
            earlier: &change.record.versions,
            kinds: &kinds,
            patches: &self.patches,
            certificates_dir: survey.certificates_dir(),
            names_in_use: servers
                .filter_map(|url: http::Uri| Some(url.host()?.trim_matches(['[', ']']).to_lowercase()))
                .collect(),
        };
        let on = async |host: &String| -> Answer<HostChange> {
            let (remote, facts) = surveyor.fleet.get(host).zip(survey.host(host)).ok_or("it was not surveyed")?;
            let live = inspection.hosts.get(host).ok_or("it was not inspected")?.as_ref()?;
            let pods = match &facts.node_name {
                Some(node) if kinds.contains(&Kind::Kubelet) => asked(|| surveyor.cluster.pods_on(node)).await?.len(),
                _ => 0,
            };
            bounded(ASKING_TIME, goal.on(remote, facts, live, pods)).await
        };
        let named = async |host: &String| (host.clone(), on(host).await);
        stream::iter(inspection.hosts.keys()).map(&named).buffer_unordered(HOSTS_AT_ONCE).collect().await
    }
}

/// A component's document keeps all that kubeadm would fill in or drop. kubeadm's own may be of an older apiVersion.
pub fn texts(stored: &Documents, present: &Documents, wanted: &Documents) -> Answer<BTreeMap<Kind, String>> {
    let mut texts = BTreeMap::new();
    for kind in Kind::ALL.into_iter().filter(|kind| present.get(*kind) != wanted.get(*kind)) {
        let mut next = if kind == Kind::Cluster { present } else { stored }.get(kind).clone();
        settings::carry(present.get(kind), wanted.get(kind), &mut next);
        texts.insert(kind, documents::yaml(&next)?);
    }
    Ok(texts)
}
