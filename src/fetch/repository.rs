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
