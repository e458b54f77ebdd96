//! The validating webhook. It only tells users sooner what the reconciler would, so whatever goes wrong, it allows.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rayprism_api::text::keep_start;
use rayprism_api::{Kind, Object};
use rayprism_core::policy::Admission;
use rayprism_core::{Config, DryRun};
use serde::Deserialize;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, timeout};

use super::{Certificate, accept, response};
use crate::guests::Store;
use crate::kube::cache::Item;
use crate::kube::fair::FairSemaphore;
use crate::kube::web;

/// An object and its earlier version, each as large as the API server takes.
const MAX_REQUEST_BYTES: usize = 8 << 20;
/// Less than the chart's `timeoutSeconds`, so that the user hears why nothing was checked.
const DEADLINE: Duration = Duration::from_millis(2500);
/// Longer than the API server keeps an idle connection, so that it never writes to one that we have just closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// A quarter of the runtime's slots, so that requests cannot starve the reconciles.
const CONCURRENT_REVIEWS: usize = 4;
/// A namespace whose policy is slow leaves room for the others.
const REVIEWS_PER_NAMESPACE: usize = 2;

pub(crate) struct Webhook {
    config: Config,
    store: Arc<Store>,
    certificate: Certificate,
    permits: Arc<FairSemaphore>,
}

#[derive(Deserialize)]
struct AdmissionReview {
    request: AdmissionRequest,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionRequest {
    uid: String,
    object: Option<Object>,
    old_object: Option<Object>,
}

impl Webhook {
    pub fn new(config: Config, store: Arc<Store>, certificate: Certificate) -> Arc<Self> {
        let permits = FairSemaphore::new(CONCURRENT_REVIEWS, REVIEWS_PER_NAMESPACE);
        Arc::new(Self {
            config,
            store,
            certificate,
            permits,
        })
    }

    /// Runs until it is dropped.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        tokio::join!(
            self.certificate.maintain(),
            accept(listener, |stream| self.clone().serve_connection(stream))
        );
    }

    async fn serve_connection(self: Arc<Self>, stream: TcpStream) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        let stream = timeout(DEADLINE, self.certificate.acceptor()?.accept(stream))
            .await
            .ok()?
            .ok()?;
        let service = service_fn(move |request| {
            let webhook = self.clone();
            async move { Ok::<_, Infallible>(webhook.answer(request).await) }
        });
        let mut connection = http1::Builder::new();
        connection
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .serve_connection(TokioIo::new(stream), service)
            .await
            .ok()
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let started = Instant::now();
        let body = timeout(DEADLINE, web::read(request.into_body(), MAX_REQUEST_BYTES))
            .await
            .ok()
            .and_then(Result::ok);
        let Some(AdmissionReview { request }) = body.and_then(|body| serde_json::from_slice(&body).ok()) else {
            return response(
                StatusCode::BAD_REQUEST,
                "text/plain",
                "expected an AdmissionReview of at most 8 MiB\n".to_owned(),
            );
        };
        let (uid, metrics) = (request.uid.clone(), self.store.policies.metrics.clone());
        let reviewing = async {
            // The review runs on even if this gives up on it.
            let namespace = request.object.as_ref().map_or("", |object| &object.metadata.namespace);
            let permit = self.permits.acquire_in_order(namespace).await;
            self.store
                .clock
                .offload(move || (self.review(request), drop(permit)).0)
                .await
        };
        let (result, Admission { refusal, warnings, .. }) = match timeout(DEADLINE, reviewing).await.ok().flatten() {
            Some(admission) => (
                if admission.refusal.is_some() {
                    "refused"
                } else {
                    "allowed"
                },
                admission,
            ),
            None => (
                "unchecked",
                Admission {
                    warnings: vec!["Rayprism could not check this in time; see its status".to_owned()],
                    ..Admission::default()
                },
            ),
        };
        // A warning becomes a header, and the API server drops one that holds a control character.
        let warnings = Vec::from_iter(
            warnings
                .iter()
                .map(|it| keep_start(&it.replace(char::is_control, " "), 1000)),
        );
        let status = refusal.as_ref().map(|message| json!({"code": 403, "message": message}));
        let answer = json!({"uid": uid, "allowed": refusal.is_none(), "status": status, "warnings": warnings});
        metrics.webhook_answered(result, started);
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": answer});
        response(StatusCode::OK, "application/json", review.to_string())
    }

    fn review(&self, AdmissionRequest { object, old_object, .. }: AdmissionRequest) -> Admission {
        let Store {
            catalog,
            policies,
            clock,
            ..
        } = &*self.store;
        let dry_run = DryRun {
            now: clock.now(),
            config: &self.config,
            modes: &**catalog,
            policies: &**policies,
        };
        let is_watched = |it: &Object| {
            catalog.namespaces.watched.is_empty() || catalog.namespaces.watched.contains(&it.metadata.namespace)
        };
        match (
            object.filter(is_watched).and_then(Item::new),
            old_object.and_then(Item::new),
        ) {
            (Some(Item::Job(job)), old) => dry_run.job_write(old.and_then(Item::try_as_job).as_deref(), &job),
            (Some(Item::Cluster(cluster)), old) => {
                let owner = cluster
                    .metadata
                    .controller()
                    .map(|job| Kind::RAY_JOB.named(&cluster.metadata.namespace, &job.name));
                let owner = owner.and_then(|job| catalog.namespaces.client.cache.get(&job)?.try_as_job());
                dry_run.cluster_write(old.and_then(Item::try_as_cluster).as_deref(), &cluster, owner)
            }
            (Some(Item::Service(new)), old) => {
                dry_run.service_write(old.and_then(Item::try_as_service).as_deref(), &new)
            }
            (Some(Item::CronJob(new)), old) => {
                dry_run.cron_job_write(old.and_then(Item::try_as_cron_job).as_deref(), &new)
            }
            (Some(Item::Pool(pool)), old) => dry_run.pool_write(old.and_then(Item::try_as_pool).as_deref(), &pool),
            _ => Admission::default(),
        }
    }
}
