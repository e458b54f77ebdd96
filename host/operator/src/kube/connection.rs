//! The way to the API server: TCP, a proxy, TLS and the login.

use std::time::Duration;

use http::{HeaderValue, Request, Response, Uri, header};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{self, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

use super::kubeconfig::Settings;
use super::oidc::Oidc;
use super::web::Unusable;
use super::{ApiError, Result, proxy, web};

/// Shorter than a watch, so that one that died is not resumed on a connection that died with it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Connection {
    kube: kube::Client,
    oidc: Option<Oidc>,
    /// Without its login.
    proxy: Option<Uri>,
}

impl Connection {
    pub fn new(
        Settings {
            config,
            proxy_url,
            is_in_cluster,
            oidc,
        }: Settings,
    ) -> Result<Self, Unusable> {
        let variable = |name: &str| std::env::var(name).ok().filter(|_| !is_in_cluster);
        let proxy = proxy::select(&config.cluster_url, proxy_url.as_deref(), variable)?;
        let kube = match &proxy {
            None => client_over(tcp(), config),
            Some(proxy) if matches!(proxy.uri().scheme_str(), Some("socks5" | "socks5h")) => {
                let mut socks = SocksV5::new(proxy.uri().clone(), tcp());
                if let Some((user, password)) = proxy.raw_auth() {
                    socks = socks.with_auth(user.to_owned(), password.to_owned());
                }
                client_over(socks, config)
            }
            Some(proxy) => {
                // As in kubectl, the cluster's authority also vouches for a proxy that speaks TLS.
                let mut tls = Config::new(proxy.uri().clone());
                (tls.root_cert, tls.accept_invalid_certs) = (config.root_cert.clone(), config.accept_invalid_certs);
                tls.rustls_https_connector_with_connector(tcp()).and_then(|connector| {
                    let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
                    if let Some(login) = proxy.basic_auth() {
                        tunnel = tunnel.with_auth(login.clone());
                    }
                    client_over(tunnel, config)
                })
            }
        };
        Ok(Self {
            kube: kube.map_err(|error| web::explain(&error))?,
            oidc,
            proxy: proxy.map(|it| it.uri().clone()),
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

    /// Sends it once. A failed reconcile starts over from a fresh view: repeating one request could act on an old one.
    pub async fn send(&self, mut request: Request<Vec<u8>>) -> Result<Response<Body>> {
        request
            .headers_mut()
            .insert(header::USER_AGENT, HeaderValue::from_static(web::USER_AGENT));
        if let Some(oidc) = &self.oidc {
            let expired = |cause| ApiError {
                code: 401,
                message: format!("cannot renew the OIDC login: {cause}"),
            };
            let token = oidc.id_token().await.map_err(expired)?;
            let mut login =
                HeaderValue::try_from(format!("Bearer {token}")).map_err(|it| expired(it.to_string().into()))?;
            login.set_sensitive(true);
            request.headers_mut().insert(header::AUTHORIZATION, login);
        }
        self.kube
            .send(request.map(Body::from))
            .await
            .map_err(|error| match &self.proxy {
                Some(proxy) => ApiError::no_answer(format!("through the proxy {proxy}: {}", web::explain(&error))),
                None => ApiError::no_answer(web::explain(&error)),
            })
    }
}

/// The kernel gives up a peer that has been gone for 30 s.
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

fn client_over<C>(connector: C, mut config: Config) -> kube::Result<kube::Client>
where
    C: tower::Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: connect::Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let login = config.auth_layer()?;
    if login.is_some() {
        // It gave a token. TLS would run it again for a certificate, and it may prompt each time.
        config.auth_info.exec = None;
    }
    let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build::<_, Body>(config.rustls_https_connector_with_connector(connector)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(login)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}
