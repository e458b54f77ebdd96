//! Sending requests to a real API server at a pace that it can bear, and finding the paths of its objects.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request, Response, header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResourceList, Status};
use kube::client::Body;
use parking_lot::Mutex;
use rayprism_api::text::keep_start;
use rayprism_api::{Json, Kind, ObjectRef};
use serde_json::Value;
use tokio::time::Instant;

use super::api::within_deadline;
use super::connection::Connection;
use super::error::{ApiError, Result};
use super::fair::{FairSemaphore, Permit};
use super::kubeconfig;
use super::renewals::Renewals;
use super::throttle::{RetryAfter, Throttle};
use super::web::{self, segment};

/// This is several times what etcd stores in one object.
pub(super) const MAX_REPLY_BYTES: usize = 16 << 20;
/// This is several times what a kubelet keeps.
const MAX_LOG_BYTES: usize = 256 << 20;
const MAX_ERROR_MESSAGE_BYTES: usize = 1000;
/// A renewal of the Lease waits behind the requests that are in flight, and has 7 s. A server that is down to ten
/// requests a second still answers this many in time.
const MAX_IN_FLIGHT: usize = 64;
/// A namespace whose admission webhook hangs must leave room for the others.
const MAX_IN_FLIGHT_PER_NAMESPACE: usize = 48;

/// A client of a real API server. Its clones share their connections and their limits.
#[derive(Clone)]
pub struct Client {
    connection: Arc<Connection>,
    pub(super) retry_after: Arc<RetryAfter>,
    throttle: Option<Arc<Throttle>>,
    /// The users of this semaphore are namespaces.
    in_flight: Arc<FairSemaphore>,
    renewals: Arc<Renewals>,
    discovered: Arc<Mutex<HashMap<Kind, Discovered>>>,
}

/// What discovery has said of a kind.
#[derive(Clone)]
struct Discovered {
    /// The kind's name in URLs.
    plural: String,
    is_namespaced: bool,
}

impl Client {
    /// Connects as `kubeconfig` says, or else as `KUBECONFIG`, `~/.kube/config` or the Pod's own account do.
    ///
    /// `context` replaces the kubeconfig's current context.
    pub fn connect(kubeconfig: Option<&Path>, context: Option<&str>, throttle: Option<Throttle>) -> Result<Self> {
        let connection = kubeconfig::load(kubeconfig, context)
            .and_then(Connection::new)
            .map_err(|cause| ApiError::internal(format!("cannot use the kubeconfig: {cause}")))?;
        Ok(Self::new(connection, throttle))
    }

    pub(super) fn new(connection: Connection, throttle: Option<Throttle>) -> Self {
        Self {
            connection: Arc::new(connection),
            retry_after: Arc::default(),
            throttle: throttle.map(Arc::new),
            in_flight: FairSemaphore::new(MAX_IN_FLIGHT, MAX_IN_FLIGHT_PER_NAMESPACE),
            renewals: Arc::default(),
            discovered: Arc::default(),
        }
    }

    /// Returns the Pod's namespace, or that of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        self.connection.namespace()
    }

    /// Returns whether the API server has the API group of OpenShift's routes.
    pub async fn is_openshift(&self) -> Result<bool> {
        match self.get_json("/apis/route.openshift.io".to_owned()).await {
            Ok(_) => Ok(true),
            Err(error) if error.is_not_found() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Reads all that the kubelet still has of a container's log.
    pub async fn container_log(&self, pod: &ObjectRef, container: &str) -> Result<Bytes> {
        within_deadline(async {
            let body = self.open_log(pod, container).await?;
            Ok(web::read(body, MAX_LOG_BYTES).await?)
        })
        .await?
    }

    pub(super) async fn open_log(&self, pod: &ObjectRef, container: &str) -> Result<Body> {
        let pod_path = self.object_path(pod).await?;
        let path = format!("{pod_path}/log?container={}", segment(container));
        let request = Request::get(path).body(Vec::new()).map_err(ApiError::no_answer)?;
        let response = self.open(request).await?;
        body_or_error(response, &self.retry_after).await
    }

    /// Sends a request at once, past all of the client's limits, and returns the response with its body unread,
    /// whatever its status. The caller sets the deadline.
    ///
    /// `Retry-After` has no effect here: the response may be a Pod's, which must not hold up the operator.
    pub(crate) async fn open(&self, request: Request<Vec<u8>>) -> Result<Response<Body>> {
        self.connection.send(request).await
    }

    pub(super) async fn get_json(&self, path: String) -> Result<Json> {
        self.call(Method::GET, path, "", None).await
    }

    /// Sends a request once its turn has come, and reads the JSON of its reply. The deadline starts only then.
    ///
    /// A request for a Lease does not wait for a turn. If it creates or patches one, its success is recorded as a
    /// renewal.
    pub(super) async fn call(
        &self,
        method: Method,
        path: String,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Json> {
        let is_for_lease = path.starts_with(&group_path(&Kind::LEASE));
        let is_renewal = is_for_lease && matches!(method, Method::POST | Method::PATCH);
        // A leader whose renewal queued behind its own work would lose its Lease.
        let _permit = if is_for_lease {
            None
        } else {
            Some(self.await_turn(namespace_in(&path)).await)
        };

        let sent_at = Instant::now();
        let body = match body {
            Some(body) => serde_json::to_vec(body).unwrap_or_default(),
            None => Vec::new(),
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type)
            .body(body)
            .map_err(ApiError::no_answer)?;
        let reply = within_deadline(self.exchange(request)).await??;
        if is_renewal {
            self.renewals.record(sent_at);
        }
        Ok(reply)
    }

    async fn exchange(&self, request: Request<Vec<u8>>) -> Result<Json> {
        let response = self.open(request).await?;
        let body = body_or_error(response, &self.retry_after).await?;
        let reply = web::read(body, MAX_REPLY_BYTES).await?;
        serde_json::from_slice(&reply).map_err(ApiError::no_answer)
    }

    /// Waits for the rate limit, for a place among the requests in flight, for the server's `Retry-After`, and for an
    /// overdue renewal of the Lease. The request counts as in flight while the permit is held.
    async fn await_turn(&self, namespace: &str) -> Permit {
        if let Some(throttle) = &self.throttle {
            throttle.acquire().await;
        }
        let permit = self.in_flight.acquire_in_order(namespace).await;
        self.retry_after.wait().await;
        self.renewals.wait_while_overdue().await;
        permit
    }

    pub(super) async fn object_path(&self, target: &ObjectRef) -> Result<String> {
        // These would address the collection, or something above it.
        if matches!(target.name.as_str(), "" | "." | "..") {
            return Err(ApiError::new(404, format!("{:?} is not a name", target.name)));
        }
        let collection = self.collection_path(&target.kind, &target.namespace).await?;
        Ok(format!("{collection}/{}", segment(&target.name)))
    }

    /// Returns the path of a kind's objects in `namespace`, which is empty for all namespaces, and for a kind that has
    /// none.
    pub(super) async fn collection_path(&self, kind: &Kind, namespace: &str) -> Result<String> {
        let group = group_path(kind);
        let plural = self.discover(kind).await?.plural;
        if namespace.is_empty() {
            Ok(format!("{group}/{plural}"))
        } else {
            Ok(format!("{group}/namespaces/{}/{plural}", segment(namespace)))
        }
    }

    pub(super) async fn is_namespaced(&self, kind: &Kind) -> Result<bool> {
        Ok(self.discover(kind).await?.is_namespaced)
    }

    /// Asks discovery about a kind that is not yet known, and remembers the answer for the whole API group.
    async fn discover(&self, kind: &Kind) -> Result<Discovered> {
        if let Some(known) = self.discovered.lock().get(kind) {
            return Ok(known.clone());
        }
        let group = match self.get_json(group_path(kind)).await {
            Ok(group) => group,
            Err(error) if error.is_not_found() => return Err(not_served(kind)),
            Err(error) => return Err(error),
        };
        let group: APIResourceList = group.parse("").map_err(ApiError::no_answer)?;

        let mut discovered = self.discovered.lock();
        for resource in group.resources {
            let is_subresource = resource.name.contains('/');
            if !is_subresource {
                let found = Discovered {
                    plural: resource.name,
                    is_namespaced: resource.namespaced,
                };
                discovered.insert(Kind::new(&*kind.api_version, resource.kind), found);
            }
        }
        discovered.get(kind).cloned().ok_or_else(|| not_served(kind))
    }
}

fn not_served(kind: &Kind) -> ApiError {
    ApiError::new(
        404,
        format!("the API server does not serve {kind}; is its CRD installed?"),
    )
}

fn group_path(kind: &Kind) -> String {
    match kind.api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
        None => format!("/api/{}", segment(&kind.api_version)),
    }
}

/// Returns the namespace that a path names, or an empty string if it names none.
fn namespace_in(path: &str) -> &str {
    let mut from_keyword = path.split('/').skip_while(|part| *part != "namespaces");
    from_keyword.nth(1).unwrap_or_default()
}

/// Returns the body of a success. A failure becomes an error in the server's words, and may extend `retry_after`.
pub(super) async fn body_or_error(response: Response<Body>, retry_after: &RetryAfter) -> Result<Body> {
    let status = response.status();
    if status.is_success() {
        return Ok(response.into_body());
    }
    retry_after.record(&response);
    let reply = web::read(response.into_body(), MAX_REPLY_BYTES).await?;
    let message = match status_message(&reply) {
        Some(message) => message,
        None => format!("{status}: {}", String::from_utf8_lossy(&reply).trim()),
    };
    Err(ApiError::new(
        status.as_u16(),
        keep_start(&message, MAX_ERROR_MESSAGE_BYTES),
    ))
}

/// Returns the message of a reply, if the reply is a Kubernetes `Status`.
pub(crate) fn status_message(reply: &[u8]) -> Option<String> {
    let status: Status = serde_json::from_slice(reply).ok()?;
    status.message
}
