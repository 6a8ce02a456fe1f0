//! Compares what the copy serves and stores before the upgrade with what it does after.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::{
    copy::{Catalogue, CopiedCluster},
    course::{Course, patiently},
    kubelet::{API_SERVER, Kubelet},
    observation::{Halt, Observation, Observations},
    pod,
};
use crate::model::text;

const MOST_NAMES: usize = 12;

pub struct CopyContents {
    catalogue: Catalogue,
    /// The versions of groups that another server provides.
    aggregated: Vec<String>,
    /// The name that the API server gives to kubelets, if they would refuse it.
    refused_client: Option<String>,
    audit_log: Option<String>,
}

impl CopyContents {
    pub async fn read(course: &Course<'_>, copy: &CopiedCluster, kubelet: &Kubelet<'_>) -> Result<Self, Halt> {
        let aggregated = patiently(|| copy.api.aggregated_apis()).await?;
        let catalogue = patiently(|| copy.catalogue(&aggregated)).await?;
        let mut refused_client = None;
        if let Some(server) = kubelet.pod(API_SERVER)
            && let Some(path) =
                pod::flag(server, "--kubelet-client-certificate").and_then(|path| pod::host_path(server, &path))
            && let Some((user, groups)) = identity(&course.sandbox.certificate(&path).await?)
            && !patiently(|| copy.may_reach_kubelets(&user, &groups)).await?
        {
            refused_client = Some(user);
        }
        let audit_log = kubelet.pod(API_SERVER).and_then(|server| pod::flag(server, "--audit-log-path"));
        Ok(Self { catalogue, aggregated, refused_client, audit_log })
    }

    /// The API versions and kinds that only one of the two serves.
    pub fn served_otherwise(&self, other: &Self) -> Vec<String> {
        let differing = self.catalogue.served.symmetric_difference(&other.catalogue.served);
        differing.map(|(version, kind)| format!("{version} {kind}")).collect()
    }
}

/// The user and the groups that a client certificate stands for.
fn identity(pem: &str) -> Option<(String, Vec<String>)> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(pem.as_bytes()).ok()?;
    let certificate = pem.parse_x509().ok()?;
    let subject = certificate.subject();
    let groups = subject.iter_organization().filter_map(|group| Some(group.as_str().ok()?.to_owned())).collect();
    Some((subject.iter_common_name().next()?.as_str().ok()?.to_owned(), groups))
}

pub async fn compare(course: &Course<'_>, before: &CopyContents, after: &CopyContents) -> Result<(), Halt> {
    let (seen, noun) = (course.seen, course.here.plan.noun());
    unreadable(&before.catalogue, &after.catalogue, seen);
    removed_apis(&before.catalogue, &after.catalogue, seen);
    if let Some(user) = &after.refused_client {
        let since = if before.refused_client.is_some() {
            format!("before the {noun} or after it")
        } else {
            format!("after the {noun}")
        };
        let message = format!(
            "nothing lets the API server's client certificate, for {user}, use the kubelets' API {since}; logs and exec need that"
        );
        let fix = format!("bind {user} to the ClusterRole system:kubelet-api-admin");
        seen.add(Observation::blocker("kubelet-client", message, fix).only_if(before.refused_client.is_none()));
    }
    let kubectl = course.supplies.kubectl(course.here.plan).unwrap_or("kubectl".into());
    match course.sandbox.helm_releases(&kubectl).await {
        Ok(releases) => helm(&releases, after, seen),
        Err(error) => seen.add(Observation::blocker(
            "helm",
            format!("Helm's releases could not be read: {error}"),
            "look for removed APIs in them by hand, and allow this",
        )),
    }
    if !after.aggregated.is_empty() {
        let message = format!("not rehearsed: the aggregated APIs {}", text::list(&after.aggregated, MOST_NAMES));
        let fix = "the copy cannot reach their servers; the probes watch them in the real run";
        seen.add(Observation::remark(message, fix));
    }
    // Its folder may be a link, so it is told by its own name.
    let audit_log = after.audit_log.as_deref().and_then(|path| Path::new(path).file_name());
    let mut written = course.sandbox.written().await?;
    written.retain(|path| Path::new(path).file_name() != audit_log);
    let files = format!("on a control plane it writes {}", text::list(written, 30));
    let message = format!("in the copy, the {noun} {}", changes(&before.catalogue, &after.catalogue));
    seen.add(Observation::remark(message, files));
    Ok(())
}

/// For the old API server, on the data that a trial has left.
pub fn compare_readable(before: &CopyContents, back: &CopyContents, seen: &Observations) {
    let lost = back.catalogue.unreadable.iter().filter(|(kind, _)| !before.catalogue.unreadable.contains_key(*kind));
    for (kind, error) in lost {
        let message = format!("after a trial in the copy, the old API server cannot list {kind} objects: {error}");
        seen.add(Observation::blocker(kind, message, "upgrade without a trial, as it could not be rolled back"));
    }
}

fn unreadable(before: &Catalogue, after: &Catalogue, seen: &Observations) {
    for (kind, error) in after.unreadable.iter().filter(|(kind, _)| !before.unreadable.contains_key(*kind)) {
        let message = format!("the new API server cannot list {kind} objects, which the present one can: {error}");
        let fix = if error.timed_out { "try again" } else { "rewrite or delete the object that the error names" };
        seen.add(Observation::blocker(kind, message, fix));
    }
    if !before.unreadable.is_empty() {
        let message =
            format!("not rehearsed: objects of the kinds {}", text::list(before.unreadable.keys(), MOST_NAMES));
        let fix = "the copy could not list them beforehand either, as when they need a conversion webhook";
        seen.add(Observation::remark(message, fix));
    }
}

fn removed_apis(before: &Catalogue, after: &Catalogue, seen: &Observations) {
    for gone @ (version, kind) in before.served.difference(&after.served) {
        let naming = after.objects.iter().filter(|(_, header)| header.names.contains(gone));
        let naming: Vec<String> = naming.map(|((kind, name), _)| format!("{kind} {name}")).collect();
        if !naming.is_empty() {
            let message = format!(
                "{version} {kind} goes away, and is the owner or the applied form of {}",
                text::list(naming, 5)
            );
            let fix = "move their manifests to a version that stays, and apply them again";
            seen.add(Observation::warning(message, fix));
        }
    }
}

fn helm(releases: &BTreeMap<String, BTreeSet<(String, String)>>, after: &CopyContents, seen: &Observations) {
    for (release, kinds) in releases {
        let unserved =
            kinds.difference(&after.catalogue.served).filter(|(version, _)| !after.aggregated.contains(version));
        let unserved: Vec<String> = unserved.map(|(version, kind)| format!("{version} {kind}")).collect();
        if !unserved.is_empty() {
            let message = format!(
                "the Helm release {release} names {}, which the new API server does not serve, so Helm cannot upgrade it",
                text::list(unserved, 5)
            );
            let fix = "upgrade the release first, or rewrite it with Helm's mapkubeapis plugin";
            seen.add(Observation::warning(message, fix));
        }
    }
}

/// In words that can follow "the upgrade".
fn changes(before: &Catalogue, after: &Catalogue) -> String {
    let mut groups = BTreeMap::<&str, Vec<String>>::new();
    for key @ (kind, name) in before.objects.keys().chain(after.objects.keys()).collect::<BTreeSet<_>>() {
        let verb = match (before.objects.get(key), after.objects.get(key)) {
            _ if before.unreadable.contains_key(kind) || after.unreadable.contains_key(kind) => continue,
            (Some(old), Some(new)) if old.version == new.version => continue,
            (Some(_), Some(_)) => "changes",
            (None, _) => "creates",
            (_, None) => "removes",
        };
        groups.entry(verb).or_default().push(format!("{kind} {name}"));
    }
    if groups.is_empty() {
        return "changes no object".into();
    }
    let parts: Vec<String> =
        groups.iter().map(|(verb, names)| format!("{verb} {}", text::list(names, MOST_NAMES))).collect();
    parts.join("; and ")
}
