//! Requests to a real API server, and its objects' paths.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use http::{Method, Request, Response, header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResourceList, Status};
use kube::client::Body;
use parking_lot::Mutex;
use rayprism_api::text::keep_start;
use rayprism_api::{Json, Kind, ObjectRef};
use serde_json::Value;
use tokio::time::Instant;

use super::connection::Connection;
use super::fair::{FairSemaphore, Permit};
use super::lease::Renewals;
use super::throttle::Pause;
use super::{ApiError, DEADLINE, Result, Throttle, kubeconfig, segment, web};

/// Several times what etcd stores in one object.
pub(super) const MAX_REPLY_BYTES: usize = 16 << 20;
/// Several times what a kubelet keeps.
const MAX_LOG_BYTES: usize = 256 << 20;
/// A renewal of the Lease waits behind the requests that are in flight, and has 7 s. A server that is down to ten
/// requests a second still answers this many in time.
const MOST_IN_FLIGHT: usize = 64;
/// A namespace whose admission webhook hangs leaves room for the others.
const MOST_IN_FLIGHT_PER_NAMESPACE: usize = 48;

#[derive(Clone)]
pub struct Client {
    connection: Arc<Connection>,
    pub(super) pause: Arc<Pause>,
    throttle: Option<Arc<Throttle>>,
    in_flight: Arc<FairSemaphore>,
    renewals: Arc<Renewals>,
    plurals: Arc<Mutex<HashMap<Kind, String>>>,
}

impl Client {
    /// Connects as `kubeconfig` says, or else as `KUBECONFIG`, `~/.kube/config` or the Pod's own account do. `context`
    /// replaces the kubeconfig's current one.
    pub fn connect(kubeconfig: Option<&Path>, context: Option<&str>, throttle: Option<Throttle>) -> Result<Self> {
        let connection = kubeconfig::load(kubeconfig, context).and_then(Connection::new);
        let unusable = |cause| ApiError {
            code: 0,
            message: format!("cannot use the kubeconfig: {cause}"),
        };
        Ok(Self::new(connection.map_err(unusable)?, throttle))
    }

    pub(super) fn new(connection: Connection, throttle: Option<Throttle>) -> Self {
        Self {
            connection: Arc::new(connection),
            pause: Arc::default(),
            throttle: throttle.map(Arc::new),
            in_flight: FairSemaphore::new(MOST_IN_FLIGHT, MOST_IN_FLIGHT_PER_NAMESPACE),
            renewals: Arc::default(),
            plurals: Arc::default(),
        }
    }

    /// The Pod's namespace, or the kubeconfig context's.
    pub fn namespace(&self) -> &str {
        self.connection.namespace()
    }

    pub async fn is_openshift(&self) -> Result<bool> {
        match self
            .call(Method::GET, "/apis/route.openshift.io".to_owned(), "", None)
            .await
        {
            Err(error) if error.code == 404 => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    /// What the kubelet still has of a container's log.
    pub async fn container_log(&self, pod: &ObjectRef, container: &str) -> Result<bytes::Bytes> {
        let exchange = async { Ok(web::read(self.open_log(pod, container).await?, MAX_LOG_BYTES).await?) };
        tokio::time::timeout(DEADLINE, exchange)
            .await
            .map_err(ApiError::no_answer)?
    }

    pub(super) async fn open_log(&self, pod: &ObjectRef, container: &str) -> Result<Body> {
        let path = format!("{}/log?container={}", self.path(pod).await?, segment(container));
        let request = Request::get(path).body(Vec::new()).map_err(ApiError::no_answer)?;
        successful(self.open(request).await?, &self.pause).await
    }

    /// Any request, with any answer, whose body is yet to be read. The caller sets the deadline.
    ///
    /// `Retry-After` has no effect here: the answer may be a Pod's, which must not hold up the operator.
    pub(crate) async fn open(&self, request: Request<Vec<u8>>) -> Result<Response<Body>> {
        self.connection.send(request).await
    }

    pub(super) async fn call(
        &self,
        method: Method,
        path: String,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Json> {
        // A leader whose renewal queued behind its own work would lose its Lease.
        let is_for_lease = path.starts_with(&group_path(&Kind::LEASE));
        let is_renewal = is_for_lease && matches!(method, Method::POST | Method::PATCH);
        let _in_flight = if is_for_lease {
            None
        } else {
            Some(self.await_turn(&path).await)
        };
        let started = Instant::now();
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type);
        let request = request
            .body(body.and_then(|body| serde_json::to_vec(body).ok()).unwrap_or_default())
            .map_err(ApiError::no_answer)?;
        let exchange = async {
            let body = successful(self.open(request).await?, &self.pause).await?;
            serde_json::from_slice(&web::read(body, MAX_REPLY_BYTES).await?).map_err(ApiError::no_answer)
        };
        let answer: Result<Json> = tokio::time::timeout(DEADLINE, exchange)
            .await
            .map_err(ApiError::no_answer)?;
        if is_renewal && answer.is_ok() {
            self.renewals.note(started);
        }
        answer
    }

    /// Waits until a request for that path may be sent.
    async fn await_turn(&self, path: &str) -> Permit {
        if let Some(throttle) = &self.throttle {
            throttle.acquire().await;
        }
        let namespace = path
            .split('/')
            .skip_while(|part| *part != "namespaces")
            .nth(1)
            .unwrap_or_default();
        let permit = self.in_flight.acquire_in_order(namespace).await;
        self.pause.wait().await;
        self.renewals.wait_while_overdue().await;
        permit
    }

    /// A kind's name in URLs, which only discovery knows.
    async fn plural(&self, kind: &Kind) -> Result<String> {
        if let Some(plural) = self.plurals.lock().get(kind) {
            return Ok(plural.clone());
        }
        let unserved = || ApiError {
            code: 404,
            message: format!("the API server does not serve {kind}; is its CRD installed?"),
        };
        let listed = self.call(Method::GET, group_path(kind), "", None).await;
        let listed = listed.map_err(|error| if error.code == 404 { unserved() } else { error })?;
        let resources = listed
            .parse::<APIResourceList>("")
            .map_err(ApiError::no_answer)?
            .resources;
        let mut plurals = self.plurals.lock();
        let whole_objects = resources.into_iter().filter(|resource| !resource.name.contains('/'));
        plurals.extend(whole_objects.map(|resource| (Kind::new(&*kind.api_version, resource.kind), resource.name)));
        plurals.get(kind).cloned().ok_or_else(unserved)
    }

    pub(super) async fn collection_path(&self, target: &ObjectRef) -> Result<String> {
        let (group, plural) = (group_path(&target.kind), self.plural(&target.kind).await?);
        Ok(match target.namespace.as_str() {
            "" => format!("{group}/{plural}"),
            namespace => format!("{group}/namespaces/{}/{plural}", segment(namespace)),
        })
    }

    pub(super) async fn path(&self, target: &ObjectRef) -> Result<String> {
        if matches!(target.name.as_str(), "" | "." | "..") {
            return Err(ApiError {
                code: 404,
                message: format!("{:?} is not a name", target.name),
            });
        }
        Ok(format!(
            "{}/{}",
            self.collection_path(target).await?,
            segment(&target.name)
        ))
    }
}

fn group_path(kind: &Kind) -> String {
    match kind.api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
        None => format!("/api/{}", segment(&kind.api_version)),
    }
}

/// The body of a success. A failure becomes an error in the server's words, and extends `pause` if it asks to.
pub(super) async fn successful(response: Response<Body>, pause: &Pause) -> Result<Body> {
    let status = response.status();
    if status.is_success() {
        return Ok(response.into_body());
    }
    pause.note(&response);
    let reply = web::read(response.into_body(), MAX_REPLY_BYTES).await?;
    let message = serde_json::from_slice(&reply)
        .ok()
        .and_then(|status: Status| status.message);
    let message = message.unwrap_or_else(|| format!("{status}: {}", String::from_utf8_lossy(&reply).trim()));
    Err(ApiError {
        code: status.as_u16(),
        message: keep_start(&message, 1000),
    })
}

impl From<web::ReadError> for ApiError {
    fn from(error: web::ReadError) -> Self {
        Self::no_answer(error)
    }
}
