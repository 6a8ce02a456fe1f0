//! Long lists, from a server whose pages arrive in pieces.

use std::{io, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use kube::{ResourceExt, api::ListParams, client::Body};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::seconds;
use crate::cluster::{Cluster, Endpoint, trimmed::Pod};

const PAGES: usize = 6;
/// These come at once, so that the rest are asked for at the largest size.
const QUICK_PAGES: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Quirk {
    None,
    MetadataLast,
    BreaksOffOnce(usize),
}

/// A page with one pod, which is named after it.
fn page(number: usize, quirk: Quirk) -> String {
    let metadata = json!({"resourceVersion": "7", "continue": (number + 1 < PAGES).then(|| (number + 1).to_string())});
    let items = json!([{"metadata": {"name": number.to_string(), "labels": {"long": "é".repeat(4000)}}}]);
    match quirk {
        Quirk::MetadataLast => format!(r#"{{"kind":"PodList","items":{items},"metadata":{metadata}}}"#),
        _ => format!(r#"{{"kind":"PodList","metadata":{metadata},"items":{items}}}"#),
    }
}

/// The pages that were asked for, and the seconds that the list took. A slow page's second half takes two seconds.
async fn listed(quirk: Quirk) -> (Vec<usize>, u64) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let requests = asked.clone();
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let mut query = form_urlencoded::parse(request.uri().query().unwrap().as_bytes());
        let number = query.find(|(name, _)| name == "continue").map_or(0, |(_, token)| token.parse().unwrap());
        let breaks = quirk == Quirk::BreaksOffOnce(number) && !requests.lock().contains(&number);
        requests.lock().push(number);
        let mut first = Bytes::from(page(number, quirk));
        let second = first.split_off(first.len() / 2);
        let ready = Instant::now() + seconds(if number < QUICK_PAGES { 0 } else { 2 });
        let later = async move {
            sleep_until(ready).await;
            if breaks { Err(io::Error::other("reset")) } else { Ok(Frame::data(second)) }
        };
        let body = stream::iter([Ok(Frame::data(first))]).chain(stream::once(later));
        std::future::ready(Ok(http::Response::new(StreamBody::new(body))))
    });
    let cluster = Cluster::new(vec![Endpoint::over("m0", server)], vec![]);
    let mut names = String::new();
    let started = Instant::now();
    let version = cluster.each(ListParams::default(), |pod: Pod| names += &pod.name_any()).await.unwrap();
    assert_eq!((names.as_str(), version.as_deref()), ("012345", Some("7")));
    (asked.lock().clone(), started.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn the_next_page_is_asked_for_while_a_large_one_arrives() {
    assert_eq!(listed(Quirk::None).await, (vec![0, 1, 2, 3, 4, 5], 4));
}

#[tokio::test(start_paused = true)]
async fn pages_whose_metadata_comes_last_are_asked_for_in_turn() {
    assert_eq!(listed(Quirk::MetadataLast).await, (vec![0, 1, 2, 3, 4, 5], 8));
}

#[tokio::test(start_paused = true)]
async fn a_page_that_breaks_off_is_asked_for_again_and_counts_once() {
    assert_eq!(listed(Quirk::BreaksOffOnce(3)).await.0, [0, 1, 2, 3, 4, 3, 5]);
}
