//! HTTP as both kinds of server are spoken to: whom to trust, and which failures are worth another try.

use std::{path::Path, time::Duration};

use futures::{StreamExt, TryStreamExt};
use http::{StatusCode, header};
use jiff::Timestamp;
use reqwest::{Certificate, Client, RequestBuilder, Response};

use super::download::{Body, DownloadError};
use crate::model::{
    Answer,
    clock::{self, Patience},
    source::{self, Source},
    text::cause,
};

const CONNECT_TIME: Duration = Duration::from_secs(15);
const READ_TIME: Duration = Duration::from_secs(60);
const TRIES: usize = 4;
/// A server that asks for a longer wait is not waited for.
const LONGEST_WAIT: Duration = Duration::from_mins(5);
/// The most that a manifest, a token or a checksum may take.
const SMALL: usize = 4 << 20;

/// It trusts the system's authorities, and those in `ca_file`.
pub fn client(ca_file: Option<&Path>) -> Answer<Client> {
    let mut builder = Client::builder().connect_timeout(CONNECT_TIME).read_timeout(READ_TIME);
    if let Some(file) = ca_file {
        let text = Source::read(file, source::MAX_BYTES).map_err(|error| error.to_string())?.text;
        let authorities = Certificate::from_pem_bundle(text.as_bytes()).ok().filter(|all| !all.is_empty());
        builder =
            builder.tls_certs_merge(authorities.ok_or(format!("{} holds no certificate in PEM", file.display()))?);
    }
    let builder = builder.user_agent(concat!("upkeel/", env!("CARGO_PKG_VERSION")));
    builder.build().map_err(|error| format!("cannot set up HTTP: {}", cause(&error)))
}

/// A server that is busy or broken gives a passing error, once any wait that it asks for is over.
pub async fn send(request: RequestBuilder) -> Result<Response, DownloadError> {
    let response = request.send().await.map_err(|error| match cause(&error) {
        why if why.contains("UnknownIssuer") => DownloadError::Lasting(
            "its certificate is from an authority that this machine does not trust; see artifacts.ca_file, or --ca-file".into(),
        ),
        why if why.contains("invalid peer certificate") => DownloadError::Lasting(why),
        why => DownloadError::Passing(why),
    })?;
    let status = response.status();
    if !status.is_server_error() && !matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT) {
        return Ok(response);
    }
    let asked = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok());
    let wait = asked.and_then(|text| wait_of(text, Timestamp::now())).unwrap_or_default();
    if wait > LONGEST_WAIT {
        return Err(DownloadError::Lasting(format!("{status}; it asks to be tried again in {}", clock::show(wait))));
    }
    clock::awake_for(wait).await;
    Err(DownloadError::Passing(status.to_string()))
}

/// `Retry-After` is a number of seconds, or a date.
fn wait_of(text: &str, now: Timestamp) -> Option<Duration> {
    if let Ok(seconds) = text.trim().parse() {
        return Some(Duration::from_secs(seconds));
    }
    jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(now).try_into().ok()
}

pub fn from_offset(request: RequestBuilder, offset: u64) -> RequestBuilder {
    if offset == 0 { request } else { request.header(header::RANGE, format!("bytes={offset}-")) }
}

pub fn body(response: Response) -> Result<Body, DownloadError> {
    match response.status() {
        StatusCode::RANGE_NOT_SATISFIABLE => Ok(Body { from_offset: true, chunks: futures::stream::empty().boxed() }),
        status if status.is_success() => Ok(Body {
            from_offset: status == StatusCode::PARTIAL_CONTENT,
            chunks: response.bytes_stream().map_err(|error| cause(&error)).boxed(),
        }),
        status => Err(DownloadError::Lasting(status.to_string())),
    }
}

/// The whole of a small answer.
pub async fn whole(mut body: Body) -> Result<Vec<u8>, DownloadError> {
    let mut bytes = Vec::new();
    while let Some(chunk) = body.chunks.try_next().await.map_err(DownloadError::Passing)? {
        bytes.extend(chunk);
        if bytes.len() > SMALL {
            return Err(DownloadError::Lasting(format!("the answer is larger than {} MiB", SMALL >> 20)));
        }
    }
    Ok(bytes)
}

/// Asks for a small answer until it comes.
pub async fn small<F: Future<Output = Result<Body, DownloadError>>>(
    ask: impl Fn() -> F,
) -> Result<Vec<u8>, DownloadError> {
    clock::retry(Patience::Tries(TRIES), DownloadError::is_passing, || async { whole(ask().await?).await }).await
}

/// Refuses an address to which a login would travel in clear.
pub fn may_get_a_login(address: &str) -> Result<(), DownloadError> {
    let is_safe = |url: reqwest::Url| {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        url.scheme() == "https"
            || host == "localhost"
            || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    };
    if reqwest::Url::parse(address).is_ok_and(is_safe) {
        return Ok(());
    }
    Err(DownloadError::Lasting(format!(
        "{address} has no TLS, so upkeel will not send it the login; use https://, or a tunnel to localhost"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_seconds_or_a_date() {
        let now = "2027-01-09T05:30:00Z".parse().unwrap();
        let waits = ["7", "Sat, 09 Jan 2027 05:31:00 GMT", "Sat, 09 Jan 2027 05:00:00 GMT", "soon"];
        assert_eq!(waits.map(|text| Some(wait_of(text, now)?.as_secs())), [Some(7), Some(60), None, None]);
    }

    #[test]
    fn a_login_goes_only_over_tls_or_to_this_machine() {
        let may = |address| may_get_a_login(address).is_ok();
        assert!(["https://a.example", "http://127.0.0.1:1", "http://[::1]/a", "http://localhost"].into_iter().all(may));
        assert!(
            !["http://a.example", "http://10.0.0.1", "http://localhost.example", "http://127.0.0.1.example"]
                .into_iter()
                .any(may)
        );
    }
}
