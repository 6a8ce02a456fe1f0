//! One pass over the probes that have not passed yet.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream};

use super::{Place, Prober, Reading, pods::ProbePod};
use crate::{cluster::Endpoint, host::bounded, model::Answer};

const AT_ONCE: usize = 32;
const HOST_TIME: Duration = Duration::from_secs(25);

#[derive(Default)]
pub struct State {
    /// By host, and then by probe.
    pub readings: BTreeMap<(Option<String>, String), Reading>,
    /// The Nodes for which a pod has been asked.
    asked: BTreeSet<String>,
}

impl State {
    fn has_passed(&self, probe: &str, host: Option<&str>) -> bool {
        self.readings.get(&(host.map(String::from), probe.into())).is_some_and(|reading| reading.ok)
    }
}

impl Prober<'_> {
    /// Says whether some pod is on its way.
    pub(super) async fn round(&self, state: &mut State) -> bool {
        let mut readings = Vec::new();
        let mut is_starting = false;
        match self.pods(state).await {
            Ok(pods) => {
                is_starting = pods.iter().any(|(place, pod)| state.asked.contains(place.node) && is_waiting(pod));
                let mut each = Vec::new();
                for (place, pod) in &pods {
                    each.push(self.of_node(state, place, pod));
                }
                let (of_nodes, of_cluster) =
                    tokio::join!(stream::iter(each).buffer_unordered(AT_ONCE).concat(), self.of_cluster(state));
                readings = of_nodes;
                match of_cluster {
                    Ok(more) => readings.extend(more.into_iter().chain([Reading::new("api", None, Ok(()))])),
                    Err(why) => readings.push(Reading::new("api", None, Err(why))),
                }
            }
            Err(why) => readings.push(Reading::new("api", None, Err(why))),
        }
        state.readings.retain(|_, reading| reading.ok);
        for reading in readings {
            state.readings.insert((reading.host.clone(), reading.probe.clone()), reading);
        }
        is_starting
    }

    /// Asks for the pods that have not been asked for, and gives each Node's.
    async fn pods(&self, state: &mut State) -> Answer<Vec<(&Place<'_>, ProbePod)>> {
        let unasked: Vec<&Place> = self.places.iter().filter(|place| !state.asked.contains(place.node)).collect();
        let mut ready = BTreeSet::new();
        if !unasked.is_empty() {
            ready = self.cluster.ready_nodes().await.map_err(|error| error.message)?;
        }
        let mut requests = Vec::new();
        for place in unasked {
            let is_ready = ready.contains(place.node);
            requests.push(async move { (place.node, self.ask_for_pod(place, is_ready).await) });
        }
        let mut pods = BTreeMap::new();
        for (node, answer) in stream::iter(requests).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
            match answer {
                Ok(()) => {
                    state.asked.insert(node.into());
                }
                Err(why) => {
                    pods.insert(node.to_owned(), ProbePod::Waiting(why));
                }
            }
        }
        pods.extend(self.cluster.probe_pods(&self.id).await.map_err(|error| error.message)?);
        let unmade = || ProbePod::Waiting("the controller manager has not made the pod of its Job".into());
        Ok(self.places.iter().map(|place| (place, pods.remove(place.node).unwrap_or_else(unmade))).collect())
    }

    async fn ask_for_pod(&self, place: &Place<'_>, is_ready: bool) -> Answer<()> {
        if !is_ready {
            return Err("the Node is not Ready".into());
        }
        let image = place.image.ok_or("the host has no pause image")?;
        self.cluster.start_probe_pod(&self.id, place.node, image).await.map_err(|error| error.message)
    }

    async fn of_node(&self, state: &State, place: &Place<'_>, pod: &ProbePod) -> Vec<Reading> {
        let host = Some(place.remote.name());
        let is_due = |probe| !state.has_passed(probe, host);
        let mut answers = Vec::new();
        if is_due("kubelet") {
            answers.push(("kubelet", self.by_each_server(|server| server.reach_kubelet(place.node)).await));
        }
        match pod {
            ProbePod::NoRoom => {}
            ProbePod::Waiting(why) => answers.push(("pod", Err(why.clone()))),
            ProbePod::Running { name, uid } => {
                answers.push(("pod", Ok(())));
                if is_due("logs") {
                    answers.push(("logs", self.by_each_server(|server| server.read_log(name)).await));
                }
                if is_due("exec") {
                    answers.push(("exec", self.by_each_server(|server| server.prepare_exec(place.node, name)).await));
                }
                if is_due("dns") || is_due("service") {
                    answers.extend(self.network(place, uid).await.into_iter().filter(|(probe, _)| is_due(probe)));
                }
            }
        }
        answers.into_iter().map(|(probe, answer)| Reading::new(probe, host, answer)).collect()
    }

    async fn network(&self, place: &Place<'_>, uid: &str) -> [(&'static str, Answer<()>); 2] {
        let tried = match self.cluster.api_service().await {
            Ok(service) => bounded(HOST_TIME, place.remote.pod_network(uid, &service)).await,
            Err(error) => Err(error.message),
        };
        match tried {
            Ok(network) => [("dns", network.dns), ("service", network.service)],
            Err(why) => [("dns", Err(why.clone())), ("service", Err(why))],
        }
    }

    async fn of_cluster(&self, state: &State) -> Answer<Vec<Reading>> {
        let (webhooks, apis) =
            tokio::try_join!(self.cluster.webhooks(), self.cluster.aggregated_apis()).map_err(|error| error.message)?;
        let mut readings = Vec::new();
        let mut calls = Vec::new();
        for webhook in &webhooks {
            let probe = format!("webhook/{}", webhook.name);
            if !state.has_passed(&probe, None) {
                calls.push(async move {
                    Reading::new(&probe, None, self.by_each_server(|server| server.reach_webhook(webhook)).await)
                });
            }
        }
        readings.extend(join_all(calls).await);
        // Two webhooks may share a name, and then the one that fails counts.
        readings.sort_by_key(|reading| !reading.ok);
        for api in apis.iter().filter(|api| !state.has_passed(&format!("api/{api}"), None)) {
            let answer = self.by_each_server(|server| server.reach_api(api)).await;
            readings.push(Reading::new(&format!("api/{api}"), None, answer));
        }
        if !state.has_passed("admission", None)
            && let Some((node, image)) = self.places.iter().find_map(|place| Some((place.node, place.image?)))
        {
            readings.push(Reading::new("admission", None, self.cluster.admission_works(node, image).await));
        }
        Ok(readings)
    }

    /// Every API server must pass, since a client may get any of them. One that is down is the health checks' matter.
    async fn by_each_server<'s, F: Future<Output = Answer<()>>>(
        &'s self,
        ask: impl Fn(&'s Endpoint) -> F,
    ) -> Answer<()> {
        let servers = self.cluster.endpoints();
        let answers = join_all(servers.iter().map(ask)).await;
        let any_passed = answers.iter().any(Result::is_ok);
        for (server, answer) in servers.iter().zip(answers) {
            if let Err(why) = answer
                && (!any_passed || server.answers("/readyz").await.is_ok())
            {
                return Err(format!("from {}'s API server: {why}", server.host));
            }
        }
        Ok(())
    }
}

fn is_waiting(pod: &ProbePod) -> bool {
    matches!(pod, ProbePod::Waiting(_))
}
