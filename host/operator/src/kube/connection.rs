//! The way to the API server: TCP, a proxy, TLS and the login.

use std::time::Duration;

use http::{HeaderValue, Request, Response, Uri, header};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{self, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

use super::error::{ApiError, Result};
use super::kubeconfig::Settings;
use super::oidc::Oidc;
use super::proxy;
use super::web::{self, Unusable};

/// This is shorter than a watch, so that a watch that died is not resumed on a connection that died with it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// A pool of connections to the API server, with the login for each request.
pub(super) struct Connection {
    kube: kube::Client,
    oidc: Option<Oidc>,
    /// The proxy's URL without its login, for error messages.
    proxy: Option<Uri>,
}

impl Connection {
    pub fn new(settings: Settings) -> Result<Self, Unusable> {
        let proxy = choose_proxy(&settings)?;
        let kube = match &proxy {
            None => client_over(tcp(), settings.config),
            Some(proxy) if proxy::is_socks(proxy) => client_over_socks(proxy, settings.config),
            Some(proxy) => client_over_tunnel(proxy, settings.config),
        };
        Ok(Self {
            kube: kube.map_err(Unusable::from_error)?,
            oidc: settings.oidc,
            proxy: proxy.map(|proxy| proxy.uri().clone()),
        })
    }

    #[cfg(test)]
    pub fn over(kube: kube::Client) -> Self {
        Self {
            kube,
            oidc: None,
            proxy: None,
        }
    }

    pub fn namespace(&self) -> &str {
        self.kube.default_namespace()
    }

    /// Adds the user agent and any OIDC login, which it renews if need be, and sends the request once.
    ///
    /// It never retries: a failed reconcile starts over from a fresh view, whereas a repeated request could act on an
    /// old one.
    pub async fn send(&self, mut request: Request<Vec<u8>>) -> Result<Response<Body>> {
        let headers = request.headers_mut();
        headers.insert(header::USER_AGENT, HeaderValue::from_static(web::USER_AGENT));
        if let Some(oidc) = &self.oidc {
            let authorization = oidc
                .authorization()
                .await
                .map_err(|cause| ApiError::new(401, format!("cannot renew the OIDC login: {cause}")))?;
            headers.insert(header::AUTHORIZATION, authorization);
        }
        let response = self.kube.send(request.map(Body::from)).await;
        response.map_err(|error| self.no_answer(&error))
    }

    fn no_answer(&self, error: &kube::Error) -> ApiError {
        let cause = web::describe_error(error);
        match &self.proxy {
            Some(proxy) => ApiError::no_answer(format!("through the proxy {proxy}: {cause}")),
            None => ApiError::no_answer(cause),
        }
    }
}

fn choose_proxy(settings: &Settings) -> Result<Option<Intercept>, Unusable> {
    // In a Pod, `HTTPS_PROXY` is meant for registries. A proxy outside the cluster cannot reach the server's Service.
    if settings.is_in_cluster {
        return Ok(None);
    }
    let read_variable = |name: &str| std::env::var(name).ok();
    proxy::select(
        &settings.config.cluster_url,
        settings.proxy_url.as_deref(),
        read_variable,
    )
}

/// Returns a TCP connector, with which the kernel gives up an idle peer that has been gone for 30 s.
fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(Duration::from_secs(5)));
    tcp.set_keepalive(Some(Duration::from_secs(15)));
    tcp.set_keepalive_interval(Some(Duration::from_secs(5)));
    tcp.set_keepalive_retries(Some(3));
    tcp
}

fn client_over_socks(proxy: &Intercept, config: Config) -> kube::Result<kube::Client> {
    let mut socks = SocksV5::new(proxy.uri().clone(), tcp());
    if let Some((user, password)) = proxy.raw_auth() {
        socks = socks.with_auth(user.to_owned(), password.to_owned());
    }
    client_over(socks, config)
}

/// Goes through an HTTP or HTTPS proxy, with `CONNECT`.
fn client_over_tunnel(proxy: &Intercept, config: Config) -> kube::Result<kube::Client> {
    // As in kubectl, the cluster's certificate authority also vouches for a proxy that speaks TLS.
    let mut proxy_config = Config::new(proxy.uri().clone());
    proxy_config.root_cert = config.root_cert.clone();
    proxy_config.accept_invalid_certs = config.accept_invalid_certs;
    let to_proxy = proxy_config.rustls_https_connector_with_connector(tcp())?;

    let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    client_over(tunnel, config)
}

/// Adds TLS, a connection pool and the kubeconfig's login to a way of opening connections.
fn client_over<C>(connector: C, mut config: Config) -> kube::Result<kube::Client>
where
    C: tower::Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: connect::Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let login = config.auth_layer()?;
    if login.is_some() {
        // An exec plugin has given a token. TLS would run it again for a certificate, and it may prompt each time.
        config.auth_info.exec = None;
    }
    let tls = config.rustls_https_connector_with_connector(connector)?;
    let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build::<_, Body>(tls);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(login)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}
