//! Serving `/metrics`, `/healthz` and `/readyz`.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rayprism_api::Kind;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::serving::{Response, accept_all, response, text_response};
use crate::clock::Clock;
use crate::guests::{ModeCatalog, PolicyCatalog};
use crate::kube::cache::CachedClient;
use crate::metrics::{self, Metrics, Scrape};

const CONNECTION_DEADLINE: Duration = Duration::from_secs(30);
const METRICS_CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// All that the probes and the metrics report on.
pub(crate) struct Endpoints {
    pub client: CachedClient,
    pub modes: Arc<ModeCatalog>,
    pub policies: Arc<PolicyCatalog>,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
    pub kuberay_metrics: bool,
    pub required_kinds: Vec<Kind>,
    /// Whether the required kinds have been listed.
    pub is_synced: AtomicBool,
}

impl Endpoints {
    /// Serves all three paths on `listener`, in the background.
    pub fn serve(self: Arc<Self>, listener: TcpListener) {
        tokio::spawn(accept_all(listener, move |stream| {
            self.clone().serve_connection(stream)
        }));
    }

    async fn serve_connection(self: Arc<Self>, stream: TcpStream) {
        let service = service_fn(move |request| {
            let response = self.answer(request.uri().path());
            std::future::ready(Ok::<_, Infallible>(response))
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service);
        _ = timeout(CONNECTION_DEADLINE, connection).await;
    }

    fn answer(&self, path: &str) -> Response {
        match path {
            "/metrics" => response(StatusCode::OK, METRICS_CONTENT_TYPE, self.scrape()),
            "/readyz" => match self.check_ready() {
                Ok(()) => text_response(StatusCode::OK, &self.ready_text()),
                Err(cause) => text_response(StatusCode::SERVICE_UNAVAILABLE, &cause),
            },
            "/healthz" => text_response(StatusCode::OK, "ok"),
            _ => text_response(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz"),
        }
    }

    /// Succeeds if modes and policies can be listed, at least one namespace is served, and the caches are synced.
    /// Otherwise says why this replica is not ready.
    fn check_ready(&self) -> Result<(), String> {
        self.modes.guests.check_listed().map_err(|cause| cause.message)?;
        self.policies
            .in_force
            .guests
            .check_listed()
            .map_err(|cause| cause.message)?;
        self.client.watches.check_any_served()?;
        if !self.is_synced.load(Ordering::Relaxed) {
            return Err("the caches are not synced".to_owned());
        }
        Ok(())
    }

    /// Returns `ok`, and a line for each namespace that is not served. Such a namespace leaves the replica ready, since
    /// the others need its webhook.
    fn ready_text(&self) -> String {
        let mut lines = vec!["ok".to_owned()];
        for (namespace, cause) in self.client.watches.access.unserved() {
            let namespace = namespace.unwrap_or_default();
            lines.push(format!("the namespace {namespace} is not served: {cause}"));
        }
        lines.join("\n")
    }

    fn scrape(&self) -> String {
        let access = &self.client.watches.access;
        let watched = &self.modes.namespaces.watched;
        let scrape = Scrape {
            now: self.clock.now(),
            cache: &self.client.cache,
            is_ready: self.check_ready().is_ok(),
            modes: self.modes.readiness(),
            namespaces: watched.iter().map(|name| (name.clone(), access.serves(name))).collect(),
            policies: self.policies.health(),
            with_kuberay: self.kuberay_metrics,
        };
        metrics::render(&self.metrics, scrape)
    }
}
