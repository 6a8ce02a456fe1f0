//! Requests by path, for objects that need no type of their own.

use http::{Method, Request, header};
use serde_json::Value;

use super::{Cluster, Error};
use crate::model::Json;

const PAGE: usize = 250;
const WHOLE: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

fn request(method: &Method, path: &str, accept: &str, body: &Value) -> kube::Result<Request<Vec<u8>>> {
    let kind = if method == Method::PATCH { "application/merge-patch+json" } else { WHOLE };
    let body = if body.is_null() { vec![] } else { body.to_string().into_bytes() };
    let head = Request::builder().method(method).uri(path).header(header::ACCEPT, accept);
    head.header(header::CONTENT_TYPE, kind).body(body).map_err(kube::Error::HttpError)
}

/// Where a group's version is served. The core group has no name.
pub fn api_path(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

impl Cluster {
    pub async fn json(&self, path: &str) -> Result<Value, Error> {
        self.json_as(path, WHOLE).await
    }

    async fn json_as(&self, path: &str, accept: &str) -> Result<Value, Error> {
        self.read(|client| async move { client.request(request(&Method::GET, path, accept, &Value::Null)?).await })
            .await
    }

    /// A list's items. `query` is empty, or selectors that need no escaping.
    pub(super) async fn items(&self, path: &str, query: &str) -> Result<Vec<Value>, Error> {
        self.items_as(path, query, WHOLE, PAGE, Value::clone).await
    }

    /// As `items`, with nothing but each one's `metadata`.
    pub(super) async fn headers(&self, path: &str, query: &str) -> Result<Vec<Value>, Error> {
        self.items_as(path, query, METADATA, PAGE, Value::clone).await
    }

    /// As `items`, a few at a time, with only what `keep` takes from each.
    pub(super) async fn large_items<T>(
        &self,
        path: &str,
        query: &str,
        at_once: usize,
        keep: impl Fn(&Value) -> T,
    ) -> Result<Vec<T>, Error> {
        self.items_as(path, query, WHOLE, at_once, keep).await
    }

    async fn items_as<T>(
        &self,
        path: &str,
        query: &str,
        accept: &str,
        limit: usize,
        keep: impl Fn(&Value) -> T,
    ) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        let mut token = String::new();
        loop {
            let page = self.json_as(&format!("{path}?limit={limit}&continue={token}&{query}"), accept).await?;
            items.extend(page.items("/items").iter().map(&keep));
            match page.text("/metadata/continue") {
                None | Some("") => return Ok(items),
                Some(next) => token = next.to_owned(),
            }
        }
    }

    /// A change that is safe to repeat. A PATCH is a merge patch.
    pub async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value, Error> {
        let method = &method;
        self.write(|client| async move { client.request(request(method, path, WHOLE, body)?).await }).await
    }
}
