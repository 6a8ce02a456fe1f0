//! A client for one control plane's own API server or etcd member, through that host's SSH connection.
//!
//! No local port is opened, and the credentials stay in memory.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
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
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::sync::Semaphore;
use tower::{BoxError, Service, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::{Error, throttle};
use crate::{
    facts::HttpProbe,
    host::{self, Remote, bounded},
    model::{Answer, clock},
    ssh::Tunnel,
};

const AT_ONCE: usize = 24;
const CONNECT_TIME: Duration = Duration::from_secs(3);

pub struct Endpoint {
    pub host: String,
    /// That host's Node, for an API server.
    pub node: Option<String>,
    /// It calls a webhook otherwise than at its Service's address.
    pub has_own_routing: bool,
    pub(super) client: Client,
    /// Each request in flight takes a tunnel.
    pub(super) turns: Semaphore,
    /// The host and the credentials that it is reached with.
    route: Option<(Remote, Config)>,
}

impl Endpoint {
    pub async fn api_server_at(remote: Remote, address: (String, u16), admin_conf: &str) -> Result<Self, Error> {
        let config = configuration(admin_conf).await.map_err(|why| Error::lasting(format!("admin.conf {why}")))?;
        // Every certificate that kubeadm issues to an API server has this name.
        Self::new(remote, address, config, http::Uri::from_static("https://kubernetes"))
    }

    /// The credentials are in base64, as a kubeconfig holds them. `server` is a URL, with the certificate's name.
    pub async fn etcd_at(remote: Remote, server: &str, credentials: Option<[String; 3]>) -> Result<Self, Error> {
        let (url, address) = etcd_address(server)?;
        let Some([ca, certificate, key]) = credentials else {
            return Self::new(remote, address, Config::new(url.clone()), url);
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
        Self::new(remote, address, config, url)
    }

    /// Another etcd member, through the same host and with the same credentials.
    pub(super) fn beside(&self, server: &str) -> Result<Self, Error> {
        let (remote, config) = self.route.clone().ok_or_else(|| Error::lasting("no host leads there"))?;
        let (url, address) = etcd_address(server)?;
        if url.scheme() != config.cluster_url.scheme() {
            return Err(Error::lasting("its scheme is not the one that the API server uses"));
        }
        Self::new(remote, address, config, url)
    }

    /// An API server at another address, as another host reaches it, with the same credentials.
    pub(super) fn through(&self, remote: Remote, address: (String, u16)) -> Result<Self, Error> {
        let (_, config) = self.route.clone().ok_or_else(|| Error::lasting("no host leads there"))?;
        let url = config.cluster_url.clone();
        Self::new(remote, address, config, url)
    }

    /// Whether the same host can open a TCP connection to another etcd member.
    pub(super) async fn connects_to(&self, server: &str) -> bool {
        let Ok((_, (address, port))) = etcd_address(server) else { return false };
        self.connect_to(&address, port).await.is_ok()
    }

    /// Opens a TCP connection from the same host, and closes it again.
    pub(super) async fn connect_to(&self, address: &str, port: u16) -> Answer<()> {
        let (remote, _) = self.route.as_ref().ok_or("no host leads there")?;
        bounded(CONNECT_TIME, remote.tunnel(address, port)).await.map(drop)
    }

    /// The certificates that a server shows the same host under this name. It is empty if the handshake fails.
    pub(super) async fn certificates_at(
        &self,
        address: &str,
        port: u16,
        name: &str,
    ) -> Answer<Vec<CertificateDer<'static>>> {
        let (remote, _) = self.route.as_ref().ok_or("no host leads there")?;
        let tunnel = bounded(CONNECT_TIME, remote.tunnel(address, port)).await?;
        let tls = trusting(http::Uri::default()).rustls_client_config().map_err(|error| error.to_string())?;
        let name = ServerName::try_from(name.to_owned()).map_err(|error| error.to_string())?;
        let handshake = tokio_rustls::TlsConnector::from(Arc::new(tls)).connect(name, tunnel);
        let Some(Ok(stream)) = clock::within(CONNECT_TIME, handshake).await else { return Ok(vec![]) };
        Ok(stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec())
    }

    /// By the same host's clock.
    pub(super) async fn now(&self) -> Answer<i64> {
        let (remote, _) = self.route.as_ref().ok_or("no host leads there")?;
        bounded(CONNECT_TIME, remote.now()).await
    }

    /// Makes the request as the same host's kubelet would.
    pub(super) async fn probe_beside(&self, probe: &HttpProbe) -> Answer<()> {
        let (remote, _) = self.route.clone().ok_or("no host leads there")?;
        let ask = async { Self::anonymous(remote, probe.address.clone(), probe.tls)?.answers(&probe.path).await };
        let answer = clock::within(CONNECT_TIME, ask).await.ok_or("no answer")?;
        answer.map_err(|error| error.message)
    }

    /// For a pod's HTTP probes, which a kubelet makes with no credentials, and trusting any certificate.
    pub fn anonymous(remote: Remote, address: (String, u16), tls: bool) -> Result<Self, Error> {
        let url = http::Uri::from_static(if tls { "https://localhost" } else { "http://localhost" });
        Self::new(remote, address, trusting(url.clone()), url)
    }

    /// `url` has the name that the server's certificate must have.
    fn new(remote: Remote, (address, port): (String, u16), mut config: Config, url: http::Uri) -> Result<Self, Error> {
        config.cluster_url = url;
        config.tls_server_name = None;
        let through = remote.clone();
        let tunnels = tower::service_fn(move |_: http::Uri| {
            let remote = through.clone();
            let address = address.clone();
            Box::pin(async move { Ok::<_, host::Error>(Stream(TokioIo::new(remote.tunnel(&address, port).await?))) })
        });
        let https = config.rustls_https_connector_with_connector(tunnels).map_err(Error::lasting)?;
        let pool =
            legacy::Client::builder(TokioExecutor::new()).pool_max_idle_per_host(AT_ONCE).build::<_, Body>(https);
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .layer(DecompressionLayer::new().no_br().no_deflate().no_zstd())
            .map_err(BoxError::from)
            .service(pool);
        let mut endpoint = Self::over(remote.name(), service);
        endpoint.route = Some((remote, config));
        Ok(endpoint)
    }

    /// The server that `service` sends requests to.
    pub fn over<S, B>(host: &str, service: S) -> Self
    where
        S: Service<http::Request<Body>, Response = http::Response<B>, Error = BoxError> + Clone + Send + 'static,
        S::Future: Send,
        B: hyper::body::Body<Data = bytes::Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        let service = tower::service_fn(move |request| throttle::send(service.clone(), request));
        Self {
            host: host.into(),
            node: None,
            has_own_routing: false,
            client: Client::new(service, "default"),
            turns: Semaphore::new(AT_ONCE),
            route: None,
        }
    }
}

/// With no credentials, and content with any certificate.
fn trusting(url: http::Uri) -> Config {
    let mut config = Config::new(url);
    config.root_cert = Some(vec![]);
    config.accept_invalid_certs = true;
    config
}

/// A member's URL, and the address and port in it.
fn etcd_address(server: &str) -> Result<(http::Uri, (String, u16)), Error> {
    let url: http::Uri = server.parse().map_err(|_| Error::lasting("that is not a URL"))?;
    let address = url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let port = url.port_u16().unwrap_or(2379);
    Ok((url, (address, port)))
}

/// Takes only embedded certificates: a host's file must not make the laptop run a plugin or read its own files.
async fn configuration(admin_conf: &str) -> Result<Config, &'static str> {
    // The parser's own message would quote the file.
    let mut kubeconfig = Kubeconfig::from_yaml(admin_conf).map_err(|_| "is not a kubeconfig")?;
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        let given = std::mem::take(user);
        user.client_certificate_data = given.client_certificate_data;
        user.client_key_data = given.client_key_data;
    }
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.certificate_authority = None;
        cluster.insecure_skip_tls_verify = None;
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
