//! The little that the operator needs of the Kubernetes API, as a trait that a simulator can implement too.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use rayprism_api::{Json, Object, ObjectRef};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::error::{ApiError, Result};
use super::scope::Scope;

/// How long one request may take.
pub(super) const DEADLINE: Duration = Duration::from_secs(30);

/// The API server. Every call but `stream_log` has a deadline, and none but `watch` is retried.
#[async_trait]
pub trait Api: Send + Sync {
    async fn get(&self, target: &ObjectRef) -> Result<Json>;

    async fn create(&self, target: &ObjectRef, object: &Value) -> Result<Json>;

    async fn patch(&self, target: &ObjectRef, how: Patch, patch: &Value) -> Result<Json>;

    /// Deletes the object, if it has that UID. With `foreground`, it stays until its dependents are gone.
    async fn delete(&self, target: &ObjectRef, uid: &str, foreground: bool) -> Result<()>;

    /// Deletes the object, and fails with a conflict unless it is at that version.
    async fn delete_unchanged(&self, target: &ObjectRef, version: &str) -> Result<()>;

    /// Streams what the kubelet still has of a container's log. The caller sets the deadline.
    async fn stream_log(&self, pod: &ObjectRef, container: &str) -> Result<BoxStream<'static, Result<Bytes>>>;

    /// Lists the objects, and then follows their changes for ever.
    ///
    /// After an error the stream backs off, and then resumes or lists again. After a permanent error it always lists
    /// again.
    fn watch(&self, scope: &Scope) -> BoxStream<'static, Result<WatchEvent>>;
}

impl dyn Api + '_ {
    /// Gets an object that may not exist.
    pub async fn find(&self, target: &ObjectRef) -> Result<Option<Json>> {
        match self.get(target).await {
            Ok(object) => Ok(Some(object)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Deletes the object, if it has that UID, and leaves its dependents to the garbage collector.
    pub async fn delete_in_background(&self, target: &ObjectRef, uid: &str) -> Result<()> {
        let foreground = false;
        self.delete(target, uid, foreground).await
    }

    /// Lists the objects once. The deadline applies to each page, and not to the whole list.
    pub async fn list(&self, scope: &Scope) -> Result<Vec<Object>> {
        let mut events = self.watch(scope);
        let mut objects = Vec::new();
        while let Some(event) = within_deadline(events.next()).await? {
            match event? {
                WatchEvent::Present(object) => objects.push(object),
                WatchEvent::ListEnd => break,
                WatchEvent::ListStart | WatchEvent::Deleted(_) => {}
            }
        }
        Ok(objects)
    }

    /// Replaces the status, if the object is still at that version.
    pub async fn set_status(
        &self,
        target: &ObjectRef,
        version: &str,
        status: &(impl Serialize + Sync),
    ) -> Result<Json> {
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.patch(target, Patch::Status, &patch).await
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Patch {
    /// A JSON merge patch.
    Merge,
    /// A server-side apply, which takes over the fields of other managers.
    Apply,
    /// A JSON Patch to the status subresource.
    Status,
}

#[derive(Clone, Debug)]
pub enum WatchEvent {
    /// Every object that exists follows, up to `ListEnd`.
    ListStart,
    ListEnd,
    /// The object was listed, added or modified.
    Present(Object),
    Deleted(Object),
}

/// Waits for `future`, and fails if that takes longer than [`DEADLINE`].
pub(super) async fn within_deadline<T>(future: impl Future<Output = T>) -> Result<T> {
    timeout(DEADLINE, future).await.map_err(ApiError::no_answer)
}
