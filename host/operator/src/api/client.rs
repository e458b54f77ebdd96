//! [`Api`] for a real API server.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::{Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResourceList, ObjectMeta, Status};
use kube::api::ApiResource;
use kube::runtime::{WatchStreamExt, watcher};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rayprism_api::json::Json;
use rayprism_api::keys;
use rayprism_api::object::{Kind, Object, ObjectRef};
use rayprism_api::text::keep_start;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Api, ApiError, DEADLINE, Filter, Patch, Result, Scope, Throttle, WatchEvent};

/// Several times what etcd stores in one object.
const MAX_REPLY_BYTES: usize = 16 << 20;
/// A page is held in memory twice while it is parsed.
const PAGE_SIZE: u32 = 100;
const MANAGER: &str = "rayprism";
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// `text` as one segment of a URL's path.
pub(crate) fn segment(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, SEGMENT)
}

#[derive(Clone)]
pub struct Client {
    kube: kube::Client,
    throttle: Option<Arc<Throttle>>,
    plurals: Arc<Mutex<HashMap<Kind, String>>>,
}

impl Client {
    /// Connects as `kubeconfig` says, or else as `KUBECONFIG`, `~/.kube/config` or the Pod's own account do.
    pub async fn connect(kubeconfig: Option<&std::path::Path>, throttle: Option<Throttle>) -> Result<Self> {
        let failed = |cause: &dyn std::fmt::Display| ApiError {
            code: 0,
            message: format!("cannot use the kubeconfig: {cause}"),
        };
        let mut config = match kubeconfig {
            Some(path) => {
                let file = kube::config::Kubeconfig::read_from(path).map_err(|error| failed(&error))?;
                kube::Config::from_custom_kubeconfig(file, &Default::default()).await.map_err(|error| failed(&error))?
            }
            None => kube::Config::infer().await.map_err(|error| failed(&error))?,
        };
        // A failed pass is repeated from a fresh view. Repeating one request of it could act on an old one.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        // Just above the time after which the server ends a watch.
        config.read_timeout = Some(Duration::from_secs(300));
        config.headers.push((
            header::USER_AGENT,
            header::HeaderValue::from_static(concat!("rayprism/", env!("CARGO_PKG_VERSION"))),
        ));
        let kube = kube::Client::try_from(config).map_err(|error| failed(&error))?;
        Ok(Self { kube, throttle: throttle.map(Arc::new), plurals: Arc::default() })
    }

    /// The Pod's namespace, or the kubeconfig context's.
    pub fn namespace(&self) -> &str {
        self.kube.default_namespace()
    }

    pub async fn is_openshift(&self) -> bool {
        self.call(Method::GET, "/apis/route.openshift.io".to_owned(), "", None).await.is_ok()
    }

    /// Any request, with any answer. The caller sets the deadline.
    pub(crate) async fn send(&self, request: Request<Vec<u8>>, max_bytes: usize) -> Result<(StatusCode, Bytes)> {
        let response = self.kube.send(request.map(kube::client::Body::from)).await.map_err(ApiError::no_answer)?;
        let status = response.status();
        Ok((
            status,
            Limited::new(response.into_body(), max_bytes).collect().await.map_err(ApiError::no_answer)?.to_bytes(),
        ))
    }

    async fn call(&self, method: Method, path: String, content_type: &str, body: Option<&Value>) -> Result<Json> {
        // A leader whose renewal queued behind its own work would lose its Lease.
        if let Some(throttle) = self.throttle.as_ref().filter(|_| !path.starts_with(&group_path(&Kind::LEASE))) {
            throttle.acquire().await;
        }
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
        let request = request
            .body(body.and_then(|body| serde_json::to_vec(body).ok()).unwrap_or_default())
            .map_err(ApiError::no_answer)?;
        let (status, reply) = tokio::time::timeout(DEADLINE, self.send(request, MAX_REPLY_BYTES))
            .await
            .map_err(ApiError::no_answer)??;
        if status.is_success() {
            return serde_json::from_slice(&reply).map_err(ApiError::no_answer);
        }
        let message = serde_json::from_slice(&reply).ok().and_then(|status: Status| status.message);
        let message = message.unwrap_or_else(|| format!("{status}: {}", String::from_utf8_lossy(&reply).trim()));
        Err(ApiError { code: status.as_u16(), message: keep_start(&message, 1000) })
    }

    /// A kind's name in URLs, which only discovery knows.
    async fn plural(&self, kind: &Kind) -> Result<String> {
        if let Some(plural) = self.plurals.lock().get(kind) {
            return Ok(plural.clone());
        }
        let unserved =
            || ApiError { code: 404, message: format!("the API server does not serve {kind}; is its CRD installed?") };
        let listed = self.call(Method::GET, group_path(kind), "", None).await;
        let listed = listed.map_err(|error| if error.code == 404 { unserved() } else { error })?;
        let resources = listed.parse::<APIResourceList>("").map_err(ApiError::no_answer)?.resources;
        let mut plurals = self.plurals.lock();
        let whole_objects = resources.into_iter().filter(|resource| !resource.name.contains('/'));
        plurals.extend(whole_objects.map(|resource| (Kind::new(&*kind.api_version, resource.kind), resource.name)));
        plurals.get(kind).cloned().ok_or_else(unserved)
    }

    async fn collection_path(&self, target: &ObjectRef) -> Result<String> {
        let (group, plural) = (group_path(&target.kind), self.plural(&target.kind).await?);
        Ok(match target.namespace.as_str() {
            "" => format!("{group}/{plural}"),
            namespace => format!("{group}/namespaces/{}/{plural}", segment(namespace)),
        })
    }

    async fn path(&self, target: &ObjectRef) -> Result<String> {
        if matches!(target.name.as_str(), "" | "." | "..") {
            return Err(ApiError { code: 404, message: format!("{:?} is not a name", target.name) });
        }
        Ok(format!("{}/{}", self.collection_path(target).await?, segment(&target.name)))
    }

    async fn open_watch(self, scope: Scope) -> Result<BoxStream<'static, Result<WatchEvent>>> {
        let (api_version, kind) = (scope.kind.api_version.to_string(), scope.kind.kind.to_string());
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let (group, version, plural) = (group.to_owned(), version.to_owned(), self.plural(&scope.kind).await?);
        let resource = ApiResource { group, version, api_version, kind, plural };
        let api = match &scope.namespace {
            Some(namespace) => kube::Api::<Unparsed>::namespaced_with(self.kube, namespace, &resource),
            None => kube::Api::all_with(self.kube, &resource),
        };
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let config = match &scope.filter {
            Filter::All => config,
            Filter::Named(name) => config.fields(&format!("metadata.name={name}")),
            Filter::HasLabel(key) => config.labels(key),
            Filter::OfJob => config.labels(&format!("{},!{}", keys::ORIGIN_KIND, keys::CLUSTER)),
        };
        // The items of a list do not name their kind.
        let of_kind = move |Unparsed { object, .. }| Object { kind: scope.kind.clone(), ..object };
        let events = watcher(api, config).default_backoff().map_err(watch_error).map_ok(move |event| match event {
            watcher::Event::Init => WatchEvent::ListStart,
            watcher::Event::InitDone => WatchEvent::ListEnd,
            watcher::Event::InitApply(object) | watcher::Event::Apply(object) => WatchEvent::Present(of_kind(object)),
            watcher::Event::Delete(object) => WatchEvent::Deleted(of_kind(object)),
        });
        Ok(events.boxed())
    }
}

fn group_path(kind: &Kind) -> String {
    match kind.api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
        None => format!("/api/{}", segment(&kind.api_version)),
    }
}

fn watch_error(error: watcher::Error) -> ApiError {
    use watcher::Error::{InitialListFailed, WatchError, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchError(status) => ApiError { code: status.code, message: status.message },
        other => ApiError::no_answer(other),
    }
}

#[async_trait]
impl Api for Client {
    async fn get(&self, target: &ObjectRef) -> Result<Json> {
        self.call(Method::GET, self.path(target).await?, "", None).await
    }

    async fn create(&self, target: &ObjectRef, object: &Value) -> Result<Json> {
        let path = format!("{}?fieldManager={MANAGER}", self.collection_path(target).await?);
        self.call(Method::POST, path, "application/json", Some(object)).await
    }

    async fn patch(&self, target: &ObjectRef, how: Patch, patch: &Value) -> Result<Json> {
        let (suffix, content_type) = match how {
            Patch::Merge => ("?", "application/merge-patch+json"),
            Patch::Apply => ("?force=true&", "application/apply-patch+yaml"),
            Patch::Status => ("/status?", "application/json-patch+json"),
        };
        let path = format!("{}{suffix}fieldManager={MANAGER}", self.path(target).await?);
        self.call(Method::PATCH, path, content_type, Some(patch)).await
    }

    async fn delete(&self, target: &ObjectRef, uid: &str, foreground: bool) -> Result<()> {
        let options = json!({"preconditions": {"uid": uid}, "propagationPolicy": if foreground { "Foreground" } else { "Background" }});
        self.call(Method::DELETE, self.path(target).await?, "application/json", Some(&options)).await.map(drop)
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, Result<WatchEvent>> {
        // Opening fails while the kind's CRD is missing, and succeeds once that is installed.
        let (client, scope) = (self.clone(), scope.clone());
        let openings = futures::stream::iter(0u32..).then(move |failures| {
            let opening = client.clone().open_watch(scope.clone());
            async move {
                tokio::time::sleep(Duration::from_secs(failures.min(5).into())).await;
                opening.await
            }
        });
        openings.try_flatten().boxed()
    }
}

/// An object in the form that kube's watcher needs. Only its metadata is parsed, which the server has checked, so
/// one that is malformed cannot break a list.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Object")]
struct Unparsed {
    metadata: ObjectMeta,
    object: Object,
}

impl From<Object> for Unparsed {
    fn from(object: Object) -> Self {
        let resource_version = Some(object.metadata.resource_version.clone());
        Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, object }
    }
}

impl kube::Resource for Unparsed {
    type DynamicType = ApiResource;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_text_stays_one_segment_of_a_path(text in "(?s)([/?#%& ]|.){1,20}") {
            let uri: http::Uri = format!("/a/{}/b", segment(&text)).parse().unwrap();
            let segments: Vec<_> = uri.path().split('/').collect();
            prop_assert_eq!((segments.len(), uri.query()), (4, None));
            prop_assert_eq!(percent_encoding::percent_decode_str(segments[2]).decode_utf8().unwrap(), text);
        }
    }
}
