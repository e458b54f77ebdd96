//! The validating webhook.
//!
//! It only tells users sooner what the reconciler would tell them. So whatever goes wrong here, the write is allowed.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rayprism_api::text::keep_start;
use rayprism_api::{Kind, Object, RayCluster, RayJob};
use rayprism_core::policy::{Admission, Policies};
use rayprism_core::{Config, DryRun, LookUp};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout};

use super::certificate::Certificate;
use super::serving::{Response, accept_all, response, text_response};
use crate::engine::{Latch, Lookups, Reader};
use crate::guests::Store;
use crate::kube::cache::Item;
use crate::kube::fair::FairSemaphore;
use crate::kube::web;

/// A request holds an object and its earlier version, each as large as the API server takes.
const MAX_REQUEST_BYTES: usize = 8 << 20;
const MAX_WARNING_BYTES: usize = 1000;
/// This is less than the chart's `timeoutSeconds`, so that the user hears why nothing was checked.
const DEADLINE: Duration = Duration::from_millis(2500);
/// How long a request waits for a policy to load. It leaves some of [`DEADLINE`] for the review.
const LOADING_WAIT: Duration = Duration::from_secs(2);
const LOADING_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// This is longer than the API server keeps an idle connection, so that it never writes to one that we have closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// This is a quarter of the runtime's slots, so that requests cannot starve the reconciles.
const CONCURRENT_REVIEWS: usize = 4;
/// A namespace whose policy is slow must leave room for the others.
const REVIEWS_PER_NAMESPACE: usize = 2;

pub(crate) struct Webhook {
    config: Config,
    store: Arc<Store>,
    lookups: Arc<Lookups>,
    certificate: Certificate,
    /// The users of this semaphore are namespaces.
    reviews: Arc<FairSemaphore>,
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

impl AdmissionRequest {
    fn namespace(&self) -> &str {
        self.object.as_ref().map_or("", |object| &object.metadata.namespace)
    }
}

impl Webhook {
    pub fn new(config: Config, store: Arc<Store>, lookups: Arc<Lookups>, certificate: Certificate) -> Arc<Self> {
        Arc::new(Self {
            config,
            store,
            lookups,
            certificate,
            reviews: FairSemaphore::new(CONCURRENT_REVIEWS, REVIEWS_PER_NAMESPACE),
        })
    }

    /// Serves requests and keeps the certificate current, until the future is dropped.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let serve_requests = accept_all(listener, |stream| self.clone().serve_connection(stream));
        tokio::join!(self.certificate.maintain(), serve_requests);
    }

    /// Answers the requests on one connection, over TLS. The connection is closed if it cannot be set up, or if there
    /// is no certificate yet.
    async fn serve_connection(self: Arc<Self>, stream: TcpStream) {
        if stream.set_nodelay(true).is_err() {
            return;
        }
        let Some(acceptor) = self.certificate.acceptor() else {
            return;
        };
        let Ok(Ok(stream)) = timeout(DEADLINE, acceptor.accept(stream)).await else {
            return;
        };
        let service = service_fn(move |request| {
            let webhook = self.clone();
            async move { Ok::<_, Infallible>(webhook.answer(request).await) }
        });
        _ = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .serve_connection(TokioIo::new(stream), service)
            .await;
    }

    /// Answers one AdmissionReview, and times that in the metrics. If the review panics or takes longer than
    /// `DEADLINE`, the write is allowed with a warning. A body that cannot be read gets a 400.
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response {
        let started = Instant::now();
        let Some(request) = read_request(request.into_body()).await else {
            return text_response(StatusCode::BAD_REQUEST, "expected an AdmissionReview of at most 8 MiB");
        };
        let uid = request.uid.clone();
        let reviewed = timeout(DEADLINE, self.review_when_ready(request)).await.ok().flatten();
        let result = match &reviewed {
            Some(admission) if admission.refusal.is_some() => "refused",
            Some(_) => "allowed",
            None => "unchecked",
        };
        let review = admission_review(&uid, reviewed.unwrap_or_else(unchecked));
        self.store.policies.metrics.webhook_answered(result, started);
        response(StatusCode::OK, "application/json", review.to_string())
    }

    /// Waits for policies that are loading, and reviews the request until each of its lookups has had an answer.
    /// Returns `None` if the review panicked.
    async fn review_when_ready(self: &Arc<Self>, request: AdmissionRequest) -> Option<Admission> {
        self.wait_for_policies(&request).await;
        let request = Arc::new(request);
        loop {
            match self.clone().review_in_turn(request.clone()).await? {
                Ok(admission) => return Some(admission),
                Err(first_answer) => first_answer.wait().await,
            }
        }
    }

    /// Waits for the namespace's turn, and then reviews the request on another thread.
    async fn review_in_turn(self: Arc<Self>, request: Arc<AdmissionRequest>) -> Option<Result<Admission, Latch>> {
        let permit = self.reviews.acquire_in_order(request.namespace()).await;
        let clock = self.store.clock;
        let review = move || {
            // The review runs on even if the caller gives up on it, so the permit must stay with the review.
            let _permit = permit;
            let reader = Reader::Review(request.namespace());
            self.lookups.read(reader, |look_up| self.review(&request, look_up))
        };
        clock.offload(review).await
    }

    /// Waits up to `LOADING_WAIT` while the object's policies are loading, if the request creates the object or changes
    /// its spec in a watched namespace.
    ///
    /// A standby loads a policy only after the leader has reported it `Ready`. Without this wait, it would let through
    /// the very job with which someone tries a new policy out.
    async fn wait_for_policies(&self, request: &AdmissionRequest) {
        let Some(new) = &request.object else { return };
        let old_generation = request.old_object.as_ref().map(|old| old.metadata.generation);
        // Controllers write finalizers and annotations often, and must not be held up.
        let keeps_spec = old_generation == Some(new.metadata.generation);
        if keeps_spec || !self.is_watched(&new.metadata.namespace) {
            return;
        }
        let started = Instant::now();
        while self.store.policies.select(&new.metadata).is_loading() && started.elapsed() < LOADING_WAIT {
            sleep(LOADING_POLL_INTERVAL).await;
        }
    }

    /// Returns what a dry run says of the write. An object that is in no watched namespace, or is not a Ray resource
    /// that can be parsed, is allowed without a warning.
    fn review(&self, request: &AdmissionRequest, look_up: LookUp) -> Admission {
        let watched_object = request
            .object
            .clone()
            .filter(|object| self.is_watched(&object.metadata.namespace));
        let Some(new) = watched_object.and_then(Item::new) else {
            return Admission::default();
        };
        let old = request.old_object.clone().and_then(Item::new);
        let dry_run = DryRun {
            look_up,
            now: self.store.clock.now(),
            config: &self.config,
            modes: &*self.store.modes,
            policies: &*self.store.policies,
        };
        match new {
            Item::Job(new) => {
                let old = old.and_then(Item::try_as_job);
                dry_run.job_write(old.as_deref(), &new)
            }
            Item::Cluster(new) => {
                let old = old.and_then(Item::try_as_cluster);
                dry_run.cluster_write(old.as_deref(), &new, self.owning_job(&new))
            }
            Item::Service(new) => {
                let old = old.and_then(Item::try_as_service);
                dry_run.service_write(old.as_deref(), &new)
            }
            Item::CronJob(new) => {
                let old = old.and_then(Item::try_as_cron_job);
                dry_run.cron_job_write(old.as_deref(), &new)
            }
            Item::Pool(new) => {
                let old = old.and_then(Item::try_as_pool);
                dry_run.pool_write(old.as_deref(), &new)
            }
            Item::Pod(_) | Item::Other(_) => Admission::default(),
        }
    }

    fn is_watched(&self, namespace: &String) -> bool {
        let watched = &self.store.modes.namespaces.watched;
        watched.is_empty() || watched.contains(namespace)
    }

    /// Returns the RayJob that has the name of the cluster's controller, if there is one.
    fn owning_job(&self, cluster: &RayCluster) -> Option<Arc<RayJob>> {
        let owner = cluster.metadata.controller()?;
        let target = Kind::RAY_JOB.named(&cluster.metadata.namespace, &owner.name);
        let cache = &self.store.modes.namespaces.client.cache;
        cache.get(&target)?.try_as_job()
    }
}

/// Returns `None` if the body is too slow, too large or not an AdmissionReview.
async fn read_request(body: Incoming) -> Option<AdmissionRequest> {
    let Ok(Ok(body)) = timeout(DEADLINE, web::read(body, MAX_REQUEST_BYTES)).await else {
        return None;
    };
    let review: AdmissionReview = serde_json::from_slice(&body).ok()?;
    Some(review.request)
}

/// Allows a write that could not be reviewed, with a warning that says so.
fn unchecked() -> Admission {
    Admission {
        warnings: vec!["Rayprism could not check this in time; see its status".to_owned()],
        ..Admission::default()
    }
}

/// Makes the answer to the request that has that UID.
fn admission_review(uid: &str, admission: Admission) -> Value {
    let warnings: Vec<_> = admission
        .warnings
        .iter()
        .map(|warning| fit_for_header(warning))
        .collect();
    let status = admission
        .refusal
        .map(|message| json!({"code": 403, "message": message}));
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {"uid": uid, "allowed": status.is_none(), "status": status, "warnings": warnings},
    })
}

/// Replaces a warning's control characters with spaces, and shortens it. A warning becomes a header, and the API server
/// drops one that holds a control character.
fn fit_for_header(warning: &str) -> String {
    keep_start(&warning.replace(char::is_control, " "), MAX_WARNING_BYTES)
}
