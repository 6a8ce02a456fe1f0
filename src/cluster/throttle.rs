//! Waiting out a server that answers 429.
//!
//! The layer under the client only recognises that answer, since the client would drop its `Retry-After`. The waiting is
//! done above the client, where each try gets its own time limit and its own check of the lock.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use bytes::Bytes;
use http::{Request, Response, StatusCode, header::RETRY_AFTER};
use http_body_util::{BodyExt, Either, Full};
use kube::{client::Body, core::Status};
use tower::{BoxError, Service, ServiceExt};

use super::Error;
use crate::model::clock;

/// One request is not sent again once it has waited this long.
const PATIENCE: Duration = Duration::from_secs(60);
/// For a server that names no time, or none at all.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// The most that the API server's own flow control asks for.
const LONGEST_WAIT: Duration = Duration::from_secs(32);

/// The server did not carry out the request, and wants it again later.
#[derive(Debug, thiserror::Error)]
#[error("429 Too Many Requests: {message}")]
pub struct Throttled {
    pub wait: Duration,
    message: String,
}

/// Sends a request, and turns a 429 into `Throttled` unless it refuses an eviction.
pub async fn send<S, B>(service: S, request: Request<Body>) -> Result<Response<Either<B, Full<Bytes>>>, BoxError>
where
    S: Service<Request<Body>, Response = Response<B>, Error = BoxError>,
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    let is_eviction = request.method() == http::Method::POST && request.uri().path().ends_with("/eviction");
    tracing::trace!(method = %request.method(), path = request.uri().path(), "asking");
    let response = service.oneshot(request).await?;
    if response.status() != StatusCode::TOO_MANY_REQUESTS {
        return Ok(response.map(Either::Left));
    }
    let (head, body) = response.into_parts();
    let body = body.collect().await.map_err(Into::into)?.to_bytes();
    let status = serde_json::from_slice::<Status>(&body).ok();
    let retry_after = head.headers.get(RETRY_AFTER);
    // A budget that its controller has yet to count names a time. A webhook that holds a pod back names none.
    if is_eviction && status.as_ref().is_some_and(|status| blames_a_budget(status) || retry_after.is_none()) {
        return Ok(Response::from_parts(head, Either::Right(Full::new(body))));
    }
    let seconds = retry_after.and_then(|value| value.to_str().ok()?.trim().parse().ok()).unwrap_or(0);
    let message = match status {
        Some(status) => status.message,
        None => String::from_utf8_lossy(&body).trim().to_owned(),
    };
    Err(Throttled { wait: Duration::from_secs(seconds).clamp(SHORTEST_WAIT, LONGEST_WAIT), message }.into())
}

fn blames_a_budget(status: &Status) -> bool {
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == "DisruptionBudget")
}

/// Tries again when the server said to. Once patience has run out, returns the last error, which is `passing`.
pub async fn wait_out<T, F: Future<Output = Result<T, Error>>>(attempt: impl FnMut() -> F) -> Result<T, Error> {
    let mut waited = Duration::ZERO;
    let pause = move |error: &Error, _| {
        if waited >= PATIENCE {
            return None;
        }
        // A little longer than asked, so that requests that were turned away together do not return together.
        let wait = error.retry_after?.mul_f64(1.0 + fastrand::f64() / 4.0);
        tracing::debug!(%error, ?wait, "waiting to ask the API again");
        waited += wait;
        Some(wait)
    };
    // Boxed, because these nest, and the compiler limits how deep a future may be.
    Box::pin(attempt.retry(ConstantBuilder::new().without_max_times()).sleep(clock::awake_for).adjust(pause)).await
}
