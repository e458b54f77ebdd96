//! `/metrics`, `/healthz` and `/readyz`.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rayprism_api::Kind;
use tokio::net::TcpListener;

use super::{accept, response};
use crate::clock::Clock;
use crate::guests::{Catalog, PolicyCatalog};
use crate::kube::cache::CachedClient;
use crate::metrics::{self, Metrics, Scrape};

const CONNECTION_DEADLINE: Duration = Duration::from_secs(30);

pub(crate) struct Endpoints {
    pub client: CachedClient,
    pub catalog: Arc<Catalog>,
    pub policies: Arc<PolicyCatalog>,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
    pub kuberay_metrics: bool,
    pub required_kinds: Vec<Kind>,
    pub is_synced: AtomicBool,
}

impl Endpoints {
    /// Serves all three on `listener`, in the background.
    pub fn serve(self: Arc<Self>, listener: TcpListener) {
        tokio::spawn(accept(listener, move |stream| {
            let endpoints = self.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(endpoints.answer(request.uri().path())))
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service);
            tokio::time::timeout(CONNECTION_DEADLINE, connection)
        }));
    }

    fn answer(&self, path: &str) -> Response<Full<Bytes>> {
        let plain = |status, text: &str| response(status, "text/plain", format!("{text}\n"));
        match path {
            "/metrics" => response(
                StatusCode::OK,
                "text/plain; version=0.0.4; charset=utf-8",
                self.scrape(),
            ),
            "/readyz" if let Some(cause) = self.unreadiness() => plain(StatusCode::SERVICE_UNAVAILABLE, &cause),
            "/readyz" => plain(StatusCode::OK, &self.readiness()),
            "/healthz" => plain(StatusCode::OK, "ok"),
            _ => plain(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz"),
        }
    }

    /// Why this replica is not ready.
    fn unreadiness(&self) -> Option<String> {
        let unsynced = || (!self.is_synced.load(Ordering::Relaxed)).then(|| "the caches are not synced".to_owned());
        self.catalog
            .unreadable_modes()
            .or_else(|| self.policies.unreadable())
            .or_else(|| self.client.watches.outage())
            .or_else(unsynced)
    }

    /// Names the namespaces that are not served. They leave the replica ready, since the others need its webhook.
    fn readiness(&self) -> String {
        let mut lines = vec!["ok".to_owned()];
        for (namespace, cause) in self.client.watches.access.unserved() {
            lines.push(format!(
                "the namespace {} is not served: {cause}",
                namespace.unwrap_or_default()
            ));
        }
        lines.join("\n")
    }

    fn scrape(&self) -> String {
        let (now, is_ready, modes) = (self.clock.now(), self.unreadiness().is_none(), self.catalog.readiness());
        let (cache, with_kuberay) = (&*self.client.cache, self.kuberay_metrics);
        let access = &self.client.watches.access;
        let namespaces = self
            .catalog
            .namespaces
            .watched
            .iter()
            .map(|name| (name.clone(), access.serves(name)))
            .collect();
        metrics::render(
            &self.metrics,
            Scrape {
                now,
                cache,
                is_ready,
                modes,
                namespaces,
                policies: self.policies.health(),
                with_kuberay,
            },
        )
    }
}
