//! What is read or done through the Kubernetes API.

pub mod absent;
mod apply;
pub mod awaited;
mod budgets;
mod components;
mod connector;
pub mod controllers;
pub mod discovery;
pub mod drain;
mod etcd;
mod etcd_members;
mod events;
mod facts;
mod health;
mod inspect;
mod leaders;
mod metrics;
mod mirror_pods;
pub mod pods;
mod raw;
mod readiness;
mod recorded_objects;
pub mod replicas;
mod requests;
mod reverting;
mod rewrite;
mod sampler;
mod selectors;
mod software;
mod stalled;
pub mod storage;
mod surge;
#[cfg(test)]
mod tests;
mod throttle;
mod trimmed;
mod view;
mod webhook_trust;
mod webhooks;
mod writes;

use std::{
    collections::BTreeMap,
    fmt::Debug,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

pub use apply::describe;
pub use awaited::AwaitedPod;
pub use components::Components;
pub use connector::Endpoint;
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, ListParams},
};
pub use leaders::Heartbeats;
use parking_lot::Mutex;
pub use readiness::{Fresh, Return};
use serde::de::DeserializeOwned;
pub use stalled::StalledRollout;
pub use trimmed::Pod;
pub use view::Lookout;
pub use webhooks::Webhook;

use crate::model::{Answer, Fence, clock, labels::PodRules, text};

const REQUEST_TIME: Duration = Duration::from_secs(10);
/// Longer than an admission webhook may take.
const WRITE_TIME: Duration = Duration::from_secs(35);
/// A list's pages grow while they come quickly, since each costs a round trip.
const FIRST_PAGE: u32 = 250;
const LARGEST_PAGE: u32 = 4000;
const QUICK_PAGE: Duration = Duration::from_secs(1);
/// The field manager of what upkeel writes.
const MANAGER: &str = "upkeel";
pub const SYSTEM: &str = "kube-system";

/// `None` once a condition holds; until then, what is being waited for.
pub type Pending = Option<String>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The HTTP status, if a server answered.
    pub code: Option<u16>,
    pub message: String,
    /// Whether another server, or the same one later, may do better.
    pub passing: bool,
    /// How long a server that answered 429 wants to be left alone.
    retry_after: Option<Duration>,
    /// The request's time ran out with no answer at all.
    pub timed_out: bool,
}

impl Error {
    fn passing(message: impl ToString) -> Self {
        Self { passing: true, ..Self::lasting(message) }
    }

    /// For a write that is worked out afresh at each try.
    fn passing_on_conflict(self) -> Self {
        Self { passing: self.passing || self.code == Some(409), ..self }
    }

    pub fn lasting(message: impl ToString) -> Self {
        Self { code: None, message: message.to_string(), passing: false, retry_after: None, timed_out: false }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        let status = match &error {
            kube::Error::Api(status) => status,
            kube::Error::BuildRequest(_) => return Self::lasting(text::cause(&error)),
            kube::Error::Service(cause) if let Some(throttled) = cause.downcast_ref::<throttle::Throttled>() => {
                return Self { retry_after: Some(throttled.wait), ..Self::passing(throttled.to_string()) };
            }
            _ => return Self::passing(text::cause(&error)),
        };
        let mut message = status.message.trim().to_owned();
        for cause in status.details.iter().flat_map(|details| &details.causes) {
            if !status.message.contains(&cause.message) {
                message = format!("{message} {}", cause.message);
            }
        }
        let passing = match status.code {
            // A server that has just started refuses everybody until it has read the RBAC rules.
            403 => message.contains("is forbidden: User") || message.contains("not yet ready"),
            500 => !message.contains("more than one PodDisruptionBudget"),
            code => matches!(code, 408 | 502..=504),
        };
        Self { code: Some(status.code), passing, ..Self::lasting(message) }
    }
}

fn as_upkeel() -> kube::api::PostParams {
    kube::api::PostParams { field_manager: Some(MANAGER.into()), dry_run: false }
}

/// The API, reached through whichever control plane answers.
#[derive(Default)]
pub struct Cluster {
    endpoints: Vec<Endpoint>,
    etcd: etcd::Members,
    preferred: AtomicUsize,
    fence: OnceLock<Arc<dyn Fence>>,
    pod_rules: OnceLock<PodRules>,
    workloads: replicas::Workloads,
    view: view::View,
    witnessed: leaders::Witnessed,
}

impl Cluster {
    /// `etcd` has the members by host, or by URL if they are external.
    pub fn new(endpoints: Vec<Endpoint>, etcd: Vec<(String, Answer<Endpoint>)>) -> Self {
        Self { endpoints, etcd: etcd::Members::new(etcd), ..Self::default() }
    }

    /// Each control plane's own API server.
    pub fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    /// Has surveys and drains follow the inventory's selectors.
    pub fn heed(&self, rules: &PodRules) {
        self.pod_rules.get_or_init(|| rules.clone());
    }

    /// Nothing can be changed until this has been called.
    pub fn allow_changes(&self, fence: Arc<dyn Fence>) {
        self.fence.get_or_init(|| fence);
    }

    async fn read<T, F: Future<Output = kube::Result<T>>>(&self, request: impl Fn(Client) -> F) -> Result<T, Error> {
        self.fail_over(None, REQUEST_TIME, request).await
    }

    /// The request must be safe to repeat, since a server that fails to answer may have carried it out.
    async fn write<T, F: Future<Output = kube::Result<T>>>(&self, request: impl Fn(Client) -> F) -> Result<T, Error> {
        let fence = self.fence.get().ok_or_else(|| Error::lasting("the cluster cannot be changed without the lock"))?;
        self.fail_over(Some(fence), WRITE_TIME, request).await
    }

    /// Asks the servers in turn, starting with the one that answered last. If none has an answer and some said 429,
    /// it waits and asks those again.
    async fn fail_over<T, F: Future<Output = kube::Result<T>>>(
        &self,
        fence: Option<&Arc<dyn Fence>>,
        time: Duration,
        request: impl Fn(Client) -> F,
    ) -> Result<T, Error> {
        let failures = Mutex::new(BTreeMap::<usize, Error>::new());
        let round = || async {
            let first = self.preferred.load(Ordering::Relaxed);
            for index in (first..self.endpoints.len()).chain(0..first) {
                if failures.lock().get(&index).is_some_and(|error| error.retry_after.is_none()) {
                    continue;
                }
                let endpoint = &self.endpoints[index];
                match endpoint.ask_once(fence, time, &request).await {
                    Err(error) if error.passing => {
                        tracing::debug!(host = endpoint.host, %error, "API request failed");
                        failures.lock().insert(index, error);
                    }
                    result => {
                        self.preferred.store(index, Ordering::Relaxed);
                        return result;
                    }
                }
            }
            Err(self.no_answer(&failures.lock()))
        };
        throttle::wait_out(round).await
    }

    /// `failures` is by the index of the endpoint.
    fn no_answer(&self, failures: &BTreeMap<usize, Error>) -> Error {
        // This is an answer about the request, as when a webhook has failed.
        if let Some(answer) = failures.values().find(|error| error.code == Some(500)) {
            return answer.clone();
        }
        let reasons: Vec<String> =
            failures.iter().map(|(index, error)| format!("{}: {error}", self.endpoints[*index].host)).collect();
        Error {
            retry_after: failures.values().filter_map(|error| error.retry_after).max(),
            ..Error::passing(format!("no API server answers ({})", reasons.join("; ")))
        }
    }

    /// Lists page by page, in every namespace. A field selector can narrow it to one.
    /// Returns the list's version.
    async fn pages<K>(&self, filter: ListParams, mut visit: impl FnMut(K)) -> Result<Option<String>, Error>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
    {
        let mut size = FIRST_PAGE;
        let mut page = filter;
        loop {
            page.limit = Some(size);
            let stopwatch = clock::Stopwatch::start();
            let asked = &page;
            let list = self.read(|client| async move { Api::<K>::all(client).list(asked).await }).await?;
            if stopwatch.elapsed() < QUICK_PAGE {
                size = LARGEST_PAGE.min(4 * size);
            }
            list.items.into_iter().for_each(&mut visit);
            match list.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => page = page.continue_token(&token),
                None => return Ok(list.metadata.resource_version),
            }
        }
    }

    pub async fn list<K>(&self, filter: ListParams) -> Result<Vec<K>, Error>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
    {
        let mut items = Vec::new();
        self.pages(filter, |item| items.push(item)).await?;
        Ok(items)
    }

    /// One object, if it exists. A cluster-wide kind has no namespace.
    pub async fn get<K>(&self, namespace: Option<&str>, name: &str) -> Result<Option<K>, Error>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        let path = &K::url_path(&(), namespace);
        let found = self.read(|client| async move {
            let request =
                kube::core::Request::new(path).get(name, &Default::default()).map_err(kube::Error::BuildRequest)?;
            client.request::<K>(request).await
        });
        absent_is_none(found.await)
    }
}

pub fn absent_is_none<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.code == Some(404) => Ok(None),
        result => result.map(Some),
    }
}

fn dynamic(client: Client, namespace: Option<&str>, resource: &ApiResource) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, resource),
        None => Api::all_with(client, resource),
    }
}

impl Endpoint {
    /// Reads from this server and no other. Each try has `time` to itself.
    pub async fn ask<T, F: Future<Output = kube::Result<T>>>(
        &self,
        time: Duration,
        request: impl Fn(Client) -> F,
    ) -> Result<T, Error> {
        throttle::wait_out(|| self.ask_once(None, time, &request)).await
    }

    /// What this server has at a path that is no object, such as `/metrics`.
    pub async fn text(&self, path: &str, time: Duration) -> Result<String, Error> {
        self.ask(time, |client| async move {
            client.request_text(http::Request::get(path).body(vec![]).map_err(kube::Error::HttpError)?).await
        })
        .await
    }

    async fn ask_once<T, F: Future<Output = kube::Result<T>>>(
        &self,
        fence: Option<&Arc<dyn Fence>>,
        time: Duration,
        request: impl Fn(Client) -> F,
    ) -> Result<T, Error> {
        check(fence).await?;
        let in_turn = async {
            let _turn = self.turns.acquire().await;
            // The turn may have been long in coming.
            check(fence).await?;
            Ok(request(self.client.clone()).await?)
        };
        match clock::within(time, in_turn).await {
            Some(answer) => answer,
            None => Err(Error { timed_out: true, ..Error::passing(format!("no answer in {}", clock::show(time))) }),
        }
    }
}

async fn check(fence: Option<&Arc<dyn Fence>>) -> Result<(), Error> {
    match fence {
        Some(fence) => fence.check().await.map_err(Error::lasting),
        None => Ok(()),
    }
}
