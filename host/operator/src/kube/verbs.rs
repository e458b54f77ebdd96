//! [`Api`] for a real API server.

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::Method;
use http_body_util::BodyExt;
use rayprism_api::{Json, ObjectRef};
use serde_json::{Value, json};

use super::{Api, ApiError, Client, Patch, Result, Scope, WatchEvent, watch};

const MANAGER: &str = "rayprism";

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
        self.call(
            Method::DELETE,
            self.path(target).await?,
            "application/json",
            Some(&options),
        )
        .await
        .map(drop)
    }

    async fn delete_unchanged(&self, target: &ObjectRef, version: &str) -> Result<()> {
        let options = json!({"preconditions": {"resourceVersion": version}, "propagationPolicy": "Background"});
        self.call(
            Method::DELETE,
            self.path(target).await?,
            "application/json",
            Some(&options),
        )
        .await
        .map(drop)
    }

    async fn stream_log(&self, pod: &ObjectRef, container: &str) -> Result<BoxStream<'static, Result<Bytes>>> {
        let body = self.open_log(pod, container).await?;
        Ok(body.into_data_stream().map_err(ApiError::no_answer).boxed())
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, Result<WatchEvent>> {
        watch::start(self.clone(), scope.clone())
    }
}
