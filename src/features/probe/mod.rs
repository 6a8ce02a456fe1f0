//! Shows that the cluster works, on every Node. `upkeel probe` and the `probe` step both come here.

mod network;
mod pods;
mod round;
mod step;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::Serialize;
pub use step::{Moment, Probe, SPEC};
use tokio_util::sync::CancellationToken;

use crate::{
    cluster::Cluster,
    facts::Survey,
    host::{Fleet, Remote},
    model::{Answer, Role, Unfenced, clock, split_image},
};

const PAUSE: Duration = Duration::from_millis(500);
/// How long the pods have to start.
const STARTING_TIME: Duration = Duration::from_secs(60);
const REMOVING_TIME: Duration = Duration::from_secs(30);

/// The result of one probe.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Reading {
    pub probe: String,
    /// `None` for the cluster as a whole.
    pub host: Option<String>,
    pub ok: bool,
    pub detail: String,
}

impl Reading {
    fn new(probe: &str, host: Option<&str>, answer: Answer<()>) -> Self {
        let detail = answer.clone().err().unwrap_or_default();
        Self { probe: probe.into(), host: host.map(String::from), ok: answer.is_ok(), detail: format!("{detail:.400}") }
    }

    /// Names it from one run to the next, and for `--allow probe=`.
    pub fn key(&self) -> String {
        match &self.host {
            Some(host) => format!("{}@{host}", self.probe),
            None => self.probe.clone(),
        }
    }
}

/// A Node to be probed.
struct Place<'a> {
    remote: &'a Remote,
    node: &'a str,
    /// The sandbox image, if the host has one.
    image: Option<&'a str>,
}

pub struct Prober<'a> {
    cluster: &'a Cluster,
    places: Vec<Place<'a>>,
    /// Marks this probe's own objects.
    id: String,
}

impl<'a> Prober<'a> {
    /// Probes the Nodes of the hosts that answered the survey and are `wanted`.
    pub fn new(cluster: &'a Cluster, fleet: &'a Fleet, survey: &'a Survey, wanted: impl Fn(&Remote) -> bool) -> Self {
        let mut places = Vec::new();
        // A rollback may have begun with the API down.
        let is_a_node = |remote: &Remote| survey.cluster.is_err() || survey.node(remote.name()).is_some();
        for remote in fleet.values().filter(|remote| wanted(remote) && is_a_node(remote)) {
            let Some(facts) = survey.host(remote.name()) else { continue };
            let Some(node) = facts.node_name.as_deref() else { continue };
            let is_pause = |name: &&String| split_image(name).0 == "pause";
            let held = || facts.images.iter().flat_map(BTreeMap::keys).rfind(is_pause);
            let image = facts.images_in_use.iter().find(is_pause).or_else(held).map(String::as_str);
            places.push(Place { remote, node, image });
        }
        Self { cluster, places, id: format!("{:012x}", fastrand::u64(..) >> 16) }
    }

    /// Takes every reading. One that fails and `matters` is taken again until `patience` runs out.
    ///
    /// The caller must call `tidy` afterwards, also if it drops this future.
    pub async fn read(
        &self,
        patience: Duration,
        matters: &(dyn Fn(&Reading) -> bool + Sync),
        waiting: &(dyn Fn(&Reading) + Sync),
    ) -> Vec<Reading> {
        let mut state = round::State::default();
        let started = tokio::time::Instant::now();
        let mut deadline = started + patience;
        loop {
            let is_starting = self.round(&mut state).await;
            let now = tokio::time::Instant::now();
            if is_starting && now < started + STARTING_TIME {
                deadline = now + patience;
            }
            match state.readings.values().find(|reading| !reading.ok && matters(reading)) {
                Some(reading) if now < deadline => waiting(reading),
                _ => return state.readings.into_values().collect(),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Removes the pods. If that fails, the cluster removes them within ten minutes.
    pub async fn tidy(&self) -> Answer<()> {
        let remove = async {
            while !matches!(self.cluster.remove_probe_pods(&self.id).await, Ok(true)) {
                tokio::time::sleep(PAUSE).await;
            }
        };
        let gone = clock::within(REMOVING_TIME, remove).await;
        gone.ok_or_else(|| "some of the pods kube-system/upkeel-probe-* are not gone yet".into())
    }
}

pub struct Probed {
    /// `None` if the probe was interrupted.
    pub readings: Option<Vec<Reading>>,
    pub tidied: Answer<()>,
}

/// Probes the selected hosts outside any run, and so without the lock. A host that cannot be probed fails.
pub async fn once(
    cluster: &Cluster,
    fleet: &Fleet,
    survey: &Survey,
    selected: &BTreeSet<String>,
    patience: Duration,
    stop: &CancellationToken,
) -> Probed {
    if let Err(why) = &survey.cluster {
        return Probed { readings: Some(vec![Reading::new("api", None, Err(why.clone()))]), tidied: Ok(()) };
    }
    let mut missed = Vec::new();
    for remote in fleet.values().filter(|remote| selected.contains(remote.name()) && remote.host().role != Role::Etcd) {
        let why = match survey.hosts.get(remote.name()) {
            _ if survey.removal(remote.name()).is_some() => continue,
            Some(Err(unreachable)) => unreachable.message.clone(),
            _ if survey.node(remote.name()).is_none() => "it is no Node of this cluster".into(),
            _ => continue,
        };
        missed.push(Reading::new("host", Some(remote.name()), Err(why)));
    }
    cluster.allow_changes(Arc::new(Unfenced));
    let prober = Prober::new(cluster, fleet, survey, |remote| selected.contains(remote.name()));
    let readings = stop.run_until_cancelled(prober.read(patience, &|_| true, &|_| {})).await;
    Probed { readings: readings.map(|readings| [readings, missed].concat()), tidied: prober.tidy().await }
}
