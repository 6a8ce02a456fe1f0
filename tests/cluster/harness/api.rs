//! A client of the lab's API, for the watchers and writers that run throughout a test. It never tries a request twice.

use std::{sync::LazyLock, time::Duration};

use futures::{AsyncBufReadExt, StreamExt};
use http::Request;
use kube::config::Kubeconfig;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::lab::home;

const PATIENCE: Duration = Duration::from_secs(5);
/// A watch is ended by the server after this long, so one that lasts much longer has lost its server.
const WATCH_SECONDS: u64 = 20;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Its connection is made at the first request, and kept.
pub struct Api(kube::Client);

fn within<T>(patience: Duration, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let limited = async { tokio::time::timeout(patience, work).await };
    RUNTIME.block_on(limited).unwrap_or_else(|_| Err(format!("no answer in {patience:?}")))
}

impl Api {
    /// Through the load balancer, or the floating address.
    pub fn balanced() -> Self {
        Self::at(None)
    }

    /// To one control plane, by its number.
    pub fn of_master(number: usize) -> Self {
        Self::at(Some(format!("https://10.77.0.{}:6443", 10 + number)))
    }

    fn at(url: Option<String>) -> Self {
        RUNTIME.block_on(async {
            let file = Kubeconfig::read_from(home().join("kubeconfig")).unwrap();
            let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
            config.cluster_url = url.map_or(config.cluster_url, |url| url.parse().unwrap());
            config.proxy_url = None;
            config.default_retry = false;
            Self(config.try_into().unwrap())
        })
    }

    fn send(&self, request: Request<Vec<u8>>) -> Result<String, String> {
        within(PATIENCE, async { self.0.request_text(request).await.map_err(|error| error.to_string()) })
    }

    pub fn text(&self, path: &str) -> Result<String, String> {
        self.send(Request::get(path).body(vec![]).unwrap())
    }

    pub fn get(&self, path: &str) -> Result<Value, String> {
        Ok(serde_json::from_str(&self.text(path)?).unwrap())
    }

    pub fn create(&self, path: &str, object: &Value) -> Result<Value, String> {
        let request = Request::post(path).header("Content-Type", "application/json");
        let answer = self.send(request.body(object.to_string().into_bytes()).unwrap())?;
        Ok(serde_json::from_str(&answer).unwrap())
    }

    /// Gives `look` each event after that revision, until the watch ends. `path` has a query already.
    pub fn watch(&self, path: &str, revision: u64, mut look: impl FnMut(Value)) -> Result<(), String> {
        let path = format!("{path}&watch=1&timeoutSeconds={WATCH_SECONDS}&resourceVersion={revision}");
        within(Duration::from_secs(WATCH_SECONDS) + PATIENCE, async {
            let stream = self.0.request_stream(Request::get(path).body(vec![]).unwrap()).await;
            let mut lines = Box::pin(stream.map_err(|error| error.to_string())?.lines());
            while let Some(line) = lines.next().await {
                let line = line.map_err(|error| error.to_string())?;
                let event: Value = serde_json::from_str(&line).map_err(|error| error.to_string())?;
                if event["type"] == "ERROR" {
                    return Err(line);
                }
                look(event);
            }
            Ok(())
        })
    }
}

/// The etcd revision of an object's last change, or of a list.
pub fn revision(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}
