//! The server that has the binaries: `dl.k8s.io`, or a mirror of it.

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use http::StatusCode;

use super::{
    download::{Body, DownloadError, download},
    web,
};
use crate::model::{Answer, Events, Sources};

const OFFICIAL: &str = "https://dl.k8s.io/release";

pub struct Server {
    client: reqwest::Client,
    base: String,
    login: Option<(String, String)>,
}

impl Server {
    pub fn new(sources: &Sources, client: reqwest::Client) -> Self {
        Self {
            client,
            base: sources.binaries.as_deref().unwrap_or(OFFICIAL).into(),
            login: super::mirror_login().filter(|_| sources.binaries.is_some()),
        }
    }

    async fn get(&self, url: &str, offset: u64) -> Result<Body, DownloadError> {
        let mut request = self.client.get(url);
        if let Some((user, password)) = &self.login {
            web::may_get_a_login(&self.base)?;
            request = request.basic_auth(user, Some(password));
        }
        let response = web::send(web::from_offset(request, offset)).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            return Err(DownloadError::Lasting("it wants a login; see UPKEEL_MIRROR_LOGIN".into()));
        }
        web::body(response)
    }

    /// The first word of a small file.
    pub async fn text(&self, name: &str) -> Answer<String> {
        let url = format!("{}/{name}", self.base);
        let bytes = web::small(|| self.get(&url, 0)).await.map_err(|error| format!("cannot fetch {url}: {error}"))?;
        Ok(String::from_utf8_lossy(&bytes).split_whitespace().next().unwrap_or_default().into())
    }

    /// A program, held to the checksum that is published beside it.
    pub async fn file(&self, name: &str, folder: &Path, events: &Events) -> Answer<PathBuf> {
        let url = format!("{}/{name}", self.base);
        let sha256 = self.text(&format!("{name}.sha256")).await?;
        let path = download(&url, &sha256, folder, events, |offset| self.get(&url, offset)).await?;
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).map_err(|error| error.to_string())?;
        Ok(path)
    }
}
