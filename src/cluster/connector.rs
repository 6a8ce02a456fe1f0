//! A client for one control plane's own API server or etcd member, through that host's SSH connection.
//!
//! No local port is opened, and the credentials stay in memory.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::{
    client::legacy::{
        self,
        connect::{Connected, Connection},
    },
    rt::{TokioExecutor, TokioIo},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
    config::Kubeconfig,
};
use tower::{BoxError, ServiceBuilder};

use super::Error;
use crate::ssh::{self, Link, Tunnel};

const AT_ONCE: usize = 24;

pub struct Endpoint {
    pub host: String,
    pub(super) client: Client,
    /// Each request in flight takes a tunnel.
    pub(super) turns: tokio::sync::Semaphore,
}

impl Endpoint {
    pub async fn api_server_at(link: Arc<Link>, address: (String, u16), admin_conf: &str) -> Result<Self, Error> {
        let config = configuration(admin_conf).await.map_err(|why| Error::lasting(format!("admin.conf {why}")))?;
        // Every certificate that kubeadm issues to an API server has this name.
        Self::new(link, address, config, http::Uri::from_static("https://kubernetes"))
    }

    /// The credentials are in base64, as a kubeconfig holds them. `server` is a URL, with the certificate's name.
    pub async fn etcd_at(link: Arc<Link>, server: &str, credentials: Option<[String; 3]>) -> Result<Self, Error> {
        let url: http::Uri = server.parse().map_err(|_| Error::lasting("that is not a URL"))?;
        let address = (url.host().unwrap_or_default().trim_matches(['[', ']']).into(), url.port_u16().unwrap_or(2379));
        let Some([ca, certificate, key]) = credentials else {
            return Self::new(link, address, Config::new(url.clone()), url);
        };
        let kubeconfig = serde_json::json!({
            "current-context": "etcd",
            "contexts": [{"name": "etcd", "context": {"cluster": "etcd", "user": "etcd"}}],
            "clusters": [{"name": "etcd", "cluster": {"server": "https://localhost", "certificate-authority-data": ca}}],
            "users": [{"name": "etcd", "user": {"client-certificate-data": certificate, "client-key-data": key}}],
        });
        let config = configuration(&kubeconfig.to_string())
            .await
            .map_err(|_| Error::lasting("etcd's certificates cannot be used"))?;
        Self::new(link, address, config, url)
    }

    /// `url` has the name that the server's certificate must have.
    fn new(link: Arc<Link>, (address, port): (String, u16), mut config: Config, url: http::Uri) -> Result<Self, Error> {
        let host = link.host().name.clone();
        (config.cluster_url, config.tls_server_name) = (url, None);
        let tunnels = tower::service_fn(move |_: http::Uri| {
            let (link, address) = (link.clone(), address.clone());
            Box::pin(async move { Ok::<_, ssh::Error>(Stream(TokioIo::new(link.tunnel(&address, port).await?))) })
        });
        let https = config.rustls_https_connector_with_connector(tunnels).map_err(Error::lasting)?;
        let service = ServiceBuilder::new().layer(config.base_uri_layer()).map_err(BoxError::from).service(
            legacy::Client::builder(TokioExecutor::new()).pool_max_idle_per_host(AT_ONCE).build::<_, Body>(https),
        );
        Ok(Self { host, client: Client::new(service, "default"), turns: tokio::sync::Semaphore::new(AT_ONCE) })
    }
}

/// Takes only embedded certificates: a host's file must not make the laptop run a plugin or read its own files.
async fn configuration(admin_conf: &str) -> Result<Config, &'static str> {
    // The parser's own message would quote the file.
    let mut kubeconfig = Kubeconfig::from_yaml(admin_conf).map_err(|_| "is not a kubeconfig")?;
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        let (certificate, key) = (user.client_certificate_data.take(), user.client_key_data.take());
        *user = Default::default();
        (user.client_certificate_data, user.client_key_data) = (certificate, key);
    }
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        (cluster.certificate_authority, cluster.insecure_skip_tls_verify) = (None, None);
    }
    let config =
        Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.map_err(|_| "has no usable context")?;
    match (&config.root_cert, &config.auth_info.client_key_data) {
        (Some(_), Some(_)) => Ok(config),
        _ => Err("must embed its certificates and key, as kubeadm writes it"),
    }
}

struct Stream(TokioIo<Tunnel>);

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl Read for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, buffer)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
