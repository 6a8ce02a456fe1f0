//! Says where a cluster stands, where it should go, and what would block any upgrade. It changes nothing.

mod advice;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::{Timestamp, civil::Date, tz::TimeZone};

use crate::{
    action::Action,
    facts::{Inspection, Survey},
    features::upgrade::{self, Hop},
    fetch::Fetcher,
    model::{InputError, Sources, Version, clock},
    plan::{
        Check, FleetState, Options, Pace, Plan, PlanBuilder, Stance, add_ons, checks,
        standing::{EtcdState, Expiry, Standing},
    },
    run::{API_PATIENCE, Ending, Locking, Operation, Planned, Surveyor, redacted},
    survey,
};

/// Those of an upgrade's own checks that hold for any target.
const OF_ANY_UPGRADE: [&str; 5] = ["budgets", "certificates", "clock", "etcd", "charts"];
const DOWNLOAD_TIME: Duration = Duration::from_secs(10);

pub struct Checkup;

impl Operation for Checkup {
    type Facts = Hop;

    const LOCKING: Locking = Locking::None;

    fn journal(&self, _: &Hop) -> String {
        "check".into()
    }

    fn api_patience(&self, _: &Survey) -> Option<Duration> {
        Some(API_PATIENCE)
    }

    async fn gather(&self, surveyor: &Surveyor<'_>, survey: &mut Survey) -> Result<Hop, InputError> {
        let Surveyor { options, fleet, cluster, .. } = *surveyor;
        if survey.cluster.is_ok() {
            let nodes = survey.reachable().filter(|(_, facts)| facts.node_name.is_some());
            let remotes = nodes.filter_map(|(host, _)| fleet.get(host)).collect();
            let (inspection, software) = tokio::join!(
                survey::inspection(remotes, cluster, survey.certificates_dir()),
                survey::software(cluster, &options.inventory.support)
            );
            survey.inspection = Some(Inspection { software: Some(software), ..inspection });
        }
        Ok(Hop::default())
    }

    /// A drain of every Node, which is judged and never run.
    fn plan(&self, state: &FleetState, _: &Hop) -> Plan {
        let mut builder = PlanBuilder::new(state, Stance::Careful);
        builder.involve(state.selected());
        let steps = || vec![Action::Drain, Action::Uncordon, Action::Ready];
        builder.stage("drains", Pace::Serial, state.selected_nodes().map(|(host, _)| (host, steps())));
        Plan { uses_api: true, ..builder.finish() }
    }

    fn checks(&self) -> Vec<Check<Hop>> {
        let mut all = checks::hosts();
        all.push(checks::no_restore_under_way());
        all.extend(checks::working_cluster());
        all.extend(upgrade::checks::all().into_iter().filter(|check| OF_ANY_UPGRADE.contains(&check.name)));
        all
    }

    fn question(&self, _: &Options, _: &Planned<Hop>) -> Option<String> {
        None
    }

    fn summary(&self, _: &Options, _: &Planned<Hop>, _: Option<&Hop>) -> Ending {
        Ending::done("Done.")
    }
}

pub async fn standing(options: &Options, plan: &Plan, survey: &Survey, today: Date) -> Standing {
    let inventory = &options.inventory;
    let state = FleetState::new(options, survey, plan.work.clone(), false);
    let cluster = state.cluster().into_iter();
    let servers = cluster.clone().flat_map(|cluster| cluster.api_servers.values().flatten());
    let servers: Vec<Version> = servers.map(|server| server.version).collect();
    let kubelets: Vec<Version> =
        cluster.flat_map(|cluster| cluster.nodes.values()).filter_map(|node| node.kubelet).collect();
    let version = servers.iter().min().copied();
    let patch = newest_patch(&inventory.sources, version).await;
    Standing {
        cluster: inventory.name.clone(),
        version,
        api_servers: counted(&servers),
        kubelets: counted(&kubelets),
        end_of_life: version.and_then(|version| inventory.support.end_of_life(version)),
        support_as_of: inventory.support.updated,
        advice: advice::advise(&[servers, kubelets].concat(), patch, &inventory.support, today),
        certificate: survey.inspection.as_ref().and_then(first_to_end),
        etcd: survey.inspection.as_ref().map(etcd).unwrap_or_default(),
        add_ons: version.map(|version| add_ons(&state, version)).unwrap_or_default(),
        findings: redacted(plan).findings,
    }
}

async fn newest_patch(sources: &Sources, version: Option<Version>) -> Option<Version> {
    let (Version { major, minor, .. }, fetcher) = (version?, Fetcher::new(sources, Arc::new(|_| {})).ok()?);
    clock::within(DOWNLOAD_TIME, fetcher.stable(major, minor)).await?.ok()
}

fn counted(versions: &[Version]) -> BTreeMap<Version, usize> {
    let mut counts = BTreeMap::new();
    versions.iter().for_each(|version| *counts.entry(*version).or_default() += 1);
    counts
}

fn first_to_end(inspection: &Inspection) -> Option<Expiry> {
    let hosts = inspection.hosts.iter().filter_map(|(name, host)| Some((name, host.as_ref().ok()?)));
    let all = hosts.flat_map(|(name, host)| host.certificates.iter().map(move |certificate| (name, certificate)));
    let (host, first) = all.min_by_key(|(_, certificate)| certificate.not_after)?;
    let ends = Timestamp::from_second(first.not_after).ok()?.to_zoned_datetime(TimeZone::UTC).date();
    Some(Expiry { host: host.clone(), path: first.path.clone(), ends })
}

fn etcd(inspection: &Inspection) -> EtcdState {
    let answers = || inspection.etcd.0.values().flatten();
    EtcdState {
        members: inspection.etcd.view().map_or(inspection.etcd.0.len(), |view| view.members.len()),
        working: answers().filter(|member| member.has_leader).count(),
        version: answers().filter_map(|member| member.version).min(),
        bytes: answers().map(|member| member.size).max().unwrap_or(0),
    }
}
