//! Asks each etcd member about itself, through its JSON gateway.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Cluster, Endpoint, Error, REQUEST_TIME, metrics};
use crate::{
    facts::{Etcd, EtcdMember},
    model::{Answer, Json, Version},
};

/// The ways to etcd's members.
#[derive(Default)]
pub struct Members {
    /// Each control plane's own member by host, or else the URLs that the API server is given.
    given: Vec<(String, Answer<Endpoint>)>,
    /// The external members that have answered at a client URL from the member list, by that URL.
    found: Mutex<BTreeMap<String, Arc<Endpoint>>>,
}

impl Members {
    pub fn new(given: Vec<(String, Answer<Endpoint>)>) -> Self {
        Self { given, found: Mutex::default() }
    }

    pub(super) fn at(&self, place: &str) -> Option<&Endpoint> {
        self.given.iter().find(|(own, _)| own == place)?.1.as_ref().ok()
    }

    async fn ask_given(&self) -> Etcd {
        let ask = async |(place, endpoint): &(String, Answer<Endpoint>)| {
            let answer = match endpoint {
                Ok(endpoint) => endpoint.member().await.map_err(|error| error.message),
                Err(why) => Err(why.clone()),
            };
            (place.clone(), answer)
        };
        let mut questions = Vec::new();
        for given in &self.given {
            questions.push(ask(given));
        }
        Etcd(join_all(questions).await.into_iter().collect())
    }

    /// The API server may be given only some external members, or a load balancer. This adds the rest.
    async fn ask_the_rest(&self, etcd: &mut Etcd) {
        let Some(view) = etcd.view() else { return };
        let mut working = self.given.iter().filter(|(place, _)| matches!(etcd.0.get(place), Some(Ok(_))));
        let Some((_, Ok(through))) = working.next() else { return };
        let mut ids = Vec::new();
        let mut questions = Vec::new();
        for (id, urls) in &view.client_urls {
            let was_asked = etcd.0.iter().any(|(place, answer)| match answer {
                Ok(member) => member.id == *id,
                Err(_) => view.serves_at(id, place),
            });
            if !was_asked {
                ids.push(id.clone());
                questions.push(self.ask_at(through, id, urls));
            }
        }
        let answers = join_all(questions).await;

        let mut connected = None;
        let mut vouched_for = BTreeSet::new();
        for (id, answer) in ids.into_iter().zip(answers) {
            let Some((url, answer)) = answer else { continue };
            let error = match answer {
                Ok(member) => {
                    etcd.0.insert(url, Ok(member));
                    continue;
                }
                Err(error) => error,
            };
            // A firewall may let the control planes reach only a load balancer. Then the member's peers know best,
            // unless it hangs: they stay connected to such a member, as its kernel still takes connections.
            let has_answered = self.found.lock().contains_key(&url);
            let detail = if has_answered {
                "it answered there before".to_owned()
            } else if error.timed_out && through.connects_to(&url).await {
                "it takes the connection and says nothing".to_owned()
            } else {
                if connected.is_none() {
                    connected = Some(through.connected_members().await);
                }
                match &connected {
                    Some(Ok(connected)) if connected.contains(&id) => {
                        vouched_for.insert(id);
                        continue;
                    }
                    Some(Ok(_)) => "its peers are not connected to it either".to_owned(),
                    _ => format!("if the member is up, let {} reach that URL, or etcd's /metrics", through.host),
                }
            };
            let why = format!("{error} (asked from {}, at the URL in etcd's member list; {detail})", through.host);
            etcd.0.insert(url, Err(why));
        }
        for member in etcd.0.values_mut().flatten() {
            member.vouched_for.clone_from(&vouched_for);
        }
    }

    /// The first of a member's URLs at which it answers, or else one at which it fails. `None` if it has no URL.
    async fn ask_at(
        &self,
        through: &Endpoint,
        id: &str,
        urls: &[String],
    ) -> Option<(String, Result<EtcdMember, Error>)> {
        let mut failure = None;
        for url in urls {
            let known = self.found.lock().get(url).cloned();
            let has_answered = known.is_some();
            let answer = async {
                let endpoint = match known {
                    Some(endpoint) => endpoint,
                    None => Arc::new(through.beside(url)?),
                };
                let member = endpoint.member().await?;
                if member.id != id {
                    return Err(Error::lasting("another member answers there"));
                }
                self.found.lock().insert(url.clone(), endpoint);
                Ok(member)
            };
            match answer.await {
                Ok(member) => return Some((url.clone(), Ok(member))),
                Err(error) if has_answered || failure.is_none() => failure = Some((url.clone(), Err(error))),
                Err(_) => {}
            }
        }
        failure
    }
}

impl Endpoint {
    /// The gateway takes only POST, but these three only read.
    async fn etcd_read(&self, path: &str) -> Result<Value, Error> {
        self.ask(REQUEST_TIME, |client| async move {
            client.request(http::Request::post(path).body(b"{}".to_vec()).map_err(kube::Error::HttpError)?).await
        })
        .await
    }

    async fn member(&self) -> Result<EtcdMember, Error> {
        let status = self.etcd_read("/v3/maintenance/status").await?;
        let (list, alarms) =
            tokio::try_join!(self.etcd_read("/v3/cluster/member/list"), self.etcd_read("/v3/maintenance/alarm"))?;
        Ok(member(&status, &list, &alarms))
    }

    /// The IDs of the member that answers, and of the peers that it is connected to.
    async fn connected_members(&self) -> Result<BTreeSet<String>, Error> {
        let text = self.text("/metrics", REQUEST_TIME).await?;
        let mut ids = BTreeSet::new();
        for sample in metrics::samples(&text, "etcd_network_active_peers").filter(|sample| sample.value == "1") {
            for end in ["Local", "Remote"] {
                // The metrics give an ID in hexadecimal, and the gateway in decimal.
                if let Some(Ok(id)) = sample.label(end).map(|id| u64::from_str_radix(id, 16)) {
                    ids.insert(id.to_string());
                }
            }
        }
        Ok(ids)
    }
}

fn text(value: &Value, pointer: &str) -> String {
    value.text(pointer).unwrap_or_default().to_owned()
}

fn member(status: &Value, list: &Value, alarms: &Value) -> EtcdMember {
    let mut member = EtcdMember {
        id: text(status, "/header/member_id"),
        version: Version::find(&text(status, "/version")),
        size: text(status, "/dbSize").parse().unwrap_or(0),
        has_leader: !matches!(text(status, "/leader").as_str(), "" | "0"),
        leads: status.text("/leader").is_some() && status.text("/leader") == status.text("/header/member_id"),
        alarms: alarms.items("/alarms").iter().map(|alarm| text(alarm, "/alarm")).collect(),
        ..EtcdMember::default()
    };
    for listed in list.items("/members").iter() {
        let id = text(listed, "/ID");
        let mut name = text(listed, "/name");
        // A member that has never started has no name.
        if name.is_empty() {
            name = text(listed, "/peerURLs/0");
        }
        if listed.get("isLearner") == Some(&Value::Bool(true)) {
            member.learners.insert(name.clone());
        }
        let urls = listed.items("/clientURLs").iter().filter_map(Value::as_str).map(str::to_owned);
        member.client_urls.insert(id.clone(), urls.collect());
        member.members.insert(id, name);
    }
    member
}

impl Cluster {
    pub fn with_etcd(self, members: Vec<(String, Answer<Endpoint>)>) -> Self {
        Self { etcd: Members::new(members), ..self }
    }

    /// kubeadm's configuration names them if the members serve HTTP apart from gRPC. None are known while the API is down.
    pub async fn external_etcds_http_servers(&self) -> Vec<String> {
        let configuration = self.configuration().await.unwrap_or_default();
        configuration.items("/etcd/external/httpEndpoints").iter().filter_map(Value::as_str).map(String::from).collect()
    }

    /// Asks every member afresh. An external one that the API server is not given is asked at its own client URL.
    pub async fn etcd(&self) -> Etcd {
        let mut etcd = self.etcd.ask_given().await;
        if etcd.is_external() {
            self.etcd.ask_the_rest(&mut etcd).await;
        }
        etcd
    }

    /// The newest cluster version that any of kubeadm's members has. A member gives it even without a quorum.
    pub async fn etcd_version(&self) -> Option<Version> {
        let mut newest = None;
        for endpoint in self.etcd.given.iter().flat_map(|(_, endpoint)| endpoint) {
            let answer = endpoint.text("/version", REQUEST_TIME).await.unwrap_or_default();
            let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
            newest = newest.max(answer.text("/etcdcluster").and_then(Version::find));
        }
        newest
    }
}
