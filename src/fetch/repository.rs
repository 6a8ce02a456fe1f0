//! One repository of a registry, and the login to it.

use docker_credential::DockerCredential;
use http::{StatusCode, header};
use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder, Response, Url};
use serde::Deserialize;

use super::{
    download::{Body, DownloadError},
    web,
};

const REFUSED: &str =
    "the registry refuses the login; use `docker login` or `podman login`, or UPKEEL_MIRROR_LOGIN for a mirror";

const SHUT_OUT: &str =
    "the registry answers 403 and asks for no login, so it may block this address; set artifacts.registry to a mirror";

pub struct Repository<'a> {
    client: &'a Client,
    /// The scheme and the host.
    origin: String,
    name: String,
    login: Option<DockerCredential>,
    pass: Mutex<Pass>,
}

/// What the registry has asked to be shown with each request.
enum Pass {
    Nothing,
    Password,
    Token(String),
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

fn refused() -> DownloadError {
    DownloadError::Lasting(REFUSED.into())
}

impl<'a> Repository<'a> {
    pub fn new(client: &'a Client, origin: String, name: &str, login: Option<DockerCredential>) -> Self {
        Self { client, origin, name: name.into(), login, pass: Mutex::new(Pass::Nothing) }
    }

    /// `path` is a manifest's or a blob's, within the repository.
    pub async fn get(&self, path: &str, kinds: &str, offset: u64) -> Result<Body, DownloadError> {
        let request = || {
            let request = self.client.get(format!("{}/v2/{}/{path}", self.origin, self.name));
            let request = web::from_offset(request.header(header::ACCEPT, kinds), offset);
            match &*self.pass.lock() {
                Pass::Nothing => request,
                Pass::Password => self.with_password(request),
                Pass::Token(token) => request.bearer_auth(token),
            }
        };
        let mut response = web::send(request()).await?;
        // So it answers the first request, and one whose token has expired. A server that it redirects to gets no login.
        let is_its_own = Url::parse(&self.origin).is_ok_and(|own| own.origin() == response.url().origin());
        if response.status() == StatusCode::UNAUTHORIZED && is_its_own {
            let pass = self.pass_for(&response).await?;
            *self.pass.lock() = pass;
            response = web::send(request()).await?;
        }
        // registry.k8s.io has no logins, and answers so to whole ranges of addresses.
        if response.status() == StatusCode::FORBIDDEN && matches!(*self.pass.lock(), Pass::Nothing) {
            return Err(DownloadError::Lasting(SHUT_OUT.into()));
        }
        if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(refused());
        }
        web::body(response)
    }

    fn with_password(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.login {
            Some(DockerCredential::UsernamePassword(user, password)) => request.basic_auth(user, Some(password)),
            _ => request,
        }
    }

    async fn pass_for(&self, refusal: &Response) -> Result<Pass, DownloadError> {
        if self.login.is_some() {
            web::may_get_a_login(&self.origin)?;
        }
        let headers = refusal.headers().get_all(header::WWW_AUTHENTICATE).iter();
        let mut challenges =
            headers.filter_map(|value| http_auth::parse_challenges(value.to_str().ok()?).ok()).flatten();
        let Some(bearer) = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(Pass::Password);
        };
        let value = |name: &str| {
            bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
        };
        let realm = value("realm").ok_or_else(refused)?;
        if self.origin.starts_with("https:") && !realm.starts_with("https:") {
            return Err(DownloadError::Lasting(format!("the registry sends its logins to {realm}, which has no TLS")));
        }
        if self.login.is_some() {
            web::may_get_a_login(&realm)?;
        }
        let mut fields = vec![("scope", format!("repository:{}:pull", self.name))];
        fields.extend(value("service").map(|service| ("service", service)));
        let request = match &self.login {
            Some(DockerCredential::IdentityToken(token)) => {
                let more = [("grant_type", "refresh_token"), ("client_id", "upkeel"), ("refresh_token", token)];
                fields.extend(more.map(|(key, value)| (key, value.to_owned())));
                self.client.post(realm).form(&fields)
            }
            _ => self.with_password(self.client.get(realm).query(&fields)),
        };
        let answer = web::body(web::send(request).await?).map_err(|_| refused())?;
        let grant: Grant = serde_json::from_slice(&web::whole(answer).await?).map_err(|_| refused())?;
        let mut tokens = [grant.token, grant.access_token].into_iter().flatten();
        tokens.find(|token| !token.is_empty()).map(Pass::Token).ok_or_else(refused)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    async fn refusal_of(status: &'static str) -> String {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
                let answer = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
                stream.write_all(answer.as_bytes()).await.unwrap();
            }
        });
        #[expect(deprecated, reason = "ring is the one provider in the program")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().no_proxy().build().unwrap();
        match Repository::new(&client, origin, "pause", None).get("manifests/1", "*/*", 0).await {
            Err(DownloadError::Lasting(why)) => why,
            _ => panic!("{status} is not taken for a lasting refusal"),
        }
    }

    #[tokio::test]
    async fn only_a_registry_that_wants_a_login_is_said_to() {
        assert_eq!(refusal_of("403 Forbidden").await, SHUT_OUT);
        assert_eq!(refusal_of("401 Unauthorized").await, REFUSED);
    }
}
