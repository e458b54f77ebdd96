//! The little that the operator needs of the Kubernetes API, as a trait that a simulator can stand in for.

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use rayprism_api::{Json, Kind, Meta, Object, ObjectRef, keys};
use serde::Serialize;
use serde_json::Value;

pub(super) const DEADLINE: std::time::Duration = std::time::Duration::from_secs(30);

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

/// Every call has a deadline, and none is retried.
#[async_trait]
pub trait Api: Send + Sync {
    async fn get(&self, target: &ObjectRef) -> Result<Json>;
    async fn create(&self, target: &ObjectRef, object: &Value) -> Result<Json>;
    async fn patch(&self, target: &ObjectRef, how: Patch, patch: &Value) -> Result<Json>;
    async fn delete(&self, target: &ObjectRef, uid: &str, foreground: bool) -> Result<()>;
    /// Fails with a conflict unless the object is at that version.
    async fn delete_unchanged(&self, target: &ObjectRef, version: &str) -> Result<()>;
    /// What the kubelet still has of a container's log. The caller sets the deadline.
    async fn stream_log(&self, pod: &ObjectRef, container: &str) -> Result<BoxStream<'static, Result<Bytes>>>;
    /// Never ends. After an error it backs off, and resumes or lists again. After a refusal it always lists again.
    fn watch(&self, scope: &Scope) -> BoxStream<'static, Result<WatchEvent>>;
}

impl dyn Api + '_ {
    pub async fn find(&self, target: &ObjectRef) -> Result<Option<Json>> {
        match self.get(target).await {
            Err(error) if error.code == 404 => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn list(&self, scope: &Scope) -> Result<Vec<Object>> {
        let (mut events, mut items) = (self.watch(scope), Vec::new());
        // The deadline is in effect each page's.
        while let Some(event) = tokio::time::timeout(DEADLINE, events.next())
            .await
            .map_err(ApiError::no_answer)?
            .transpose()?
        {
            match event {
                WatchEvent::Present(item) => items.push(item),
                WatchEvent::ListEnd => break,
                WatchEvent::ListStart | WatchEvent::Deleted(_) => {}
            }
        }
        Ok(items)
    }

    /// Replaces the status, if the object is still at that version.
    pub async fn set_status(&self, of: &ObjectRef, version: &str, status: &(impl Serialize + Sync)) -> Result<Json> {
        let patch = serde_json::json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.patch(of, Patch::Status, &patch).await
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Patch {
    Merge,
    Apply,
    /// A JSON Patch to the status subresource.
    Status,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    pub message: String,
}

impl ApiError {
    pub fn no_answer(cause: impl std::fmt::Display) -> Self {
        Self {
            code: 0,
            message: format!("no answer from the API server: {cause}"),
        }
    }

    /// Whether the same request would fail again until someone changes something.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code, 400 | 403 | 404 | 405 | 413 | 415 | 422)
    }
}

#[derive(Clone, Debug)]
pub enum WatchEvent {
    /// Every object that exists follows, up to `ListEnd`.
    ListStart,
    ListEnd,
    Present(Object),
    Deleted(Object),
}

/// Which objects to watch.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    pub kind: Kind,
    /// `None` for all.
    pub namespace: Option<String>,
    pub filter: Filter,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    All,
    Named(String),
    HasLabel(&'static str),
    /// Only the metadata of each object, or of each that has the label.
    Metadata {
        label: Option<&'static str>,
    },
    /// Made for a job, and not part of a cluster.
    OfJob,
    /// The events about one object.
    Regarding {
        name: String,
        uid: String,
    },
}

impl Scope {
    pub fn contains(&self, object: &Meta) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|namespace| *namespace == object.namespace)
            && match &self.filter {
                Filter::All => true,
                Filter::Named(name) => *name == object.name,
                Filter::HasLabel(key) => object.labels.contains_key(key),
                Filter::Metadata { label } => label.is_none_or(|key| object.labels.contains_key(key)),
                Filter::Regarding { name, .. } => object.name.rsplit_once('.').is_some_and(|(it, _)| it == name),
                Filter::OfJob => {
                    object.labels.contains_key(keys::ORIGIN_KIND) && !object.labels.contains_key(keys::CLUSTER)
                }
            }
    }
}
