//! The implementation of [`Api`] for a real API server.

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::Method;
use http_body_util::BodyExt;
use rayprism_api::{Json, ObjectRef};
use serde_json::{Value, json};

use super::api::{Api, Patch, WatchEvent};
use super::client::Client;
use super::error::{ApiError, Result};
use super::scope::Scope;
use super::watch;

pub(crate) const FIELD_MANAGER: &str = "rayprism";

#[async_trait]
impl Api for Client {
    async fn get(&self, target: &ObjectRef) -> Result<Json> {
        let path = self.object_path(target).await?;
        self.get_json(path).await
    }

    async fn create(&self, target: &ObjectRef, object: &Value) -> Result<Json> {
        if !target.namespace.is_empty() && !self.is_namespaced(&target.kind).await? {
            let kind = &target.kind;
            let message = format!("{kind} is cluster-scoped, and only a namespaced kind can be created for a workload");
            return Err(ApiError::new(422, message));
        }
        let collection = self.collection_path(&target.kind, &target.namespace).await?;
        let path = format!("{collection}?fieldManager={FIELD_MANAGER}");
        self.call(Method::POST, path, "application/json", Some(object)).await
    }

    async fn patch(&self, target: &ObjectRef, how: Patch, patch: &Value) -> Result<Json> {
        let object = self.object_path(target).await?;
        let path = match how {
            Patch::Merge => format!("{object}?fieldManager={FIELD_MANAGER}"),
            Patch::Apply => format!("{object}?force=true&fieldManager={FIELD_MANAGER}"),
            Patch::Status => format!("{object}/status?fieldManager={FIELD_MANAGER}"),
        };
        let content_type = match how {
            Patch::Merge => "application/merge-patch+json",
            Patch::Apply => "application/apply-patch+yaml",
            Patch::Status => "application/json-patch+json",
        };
        self.call(Method::PATCH, path, content_type, Some(patch)).await
    }

    async fn delete(&self, target: &ObjectRef, uid: &str, foreground: bool) -> Result<()> {
        let propagation = if foreground { "Foreground" } else { "Background" };
        let options = json!({"preconditions": {"uid": uid}, "propagationPolicy": propagation});
        delete_with_options(self, target, &options).await
    }

    async fn delete_unchanged(&self, target: &ObjectRef, version: &str) -> Result<()> {
        let options = json!({"preconditions": {"resourceVersion": version}, "propagationPolicy": "Background"});
        delete_with_options(self, target, &options).await
    }

    async fn stream_log(&self, pod: &ObjectRef, container: &str) -> Result<BoxStream<'static, Result<Bytes>>> {
        let body = self.open_log(pod, container).await?;
        Ok(body.into_data_stream().map_err(ApiError::no_answer).boxed())
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, Result<WatchEvent>> {
        watch::start(self.clone(), scope.clone())
    }
}

async fn delete_with_options(client: &Client, target: &ObjectRef, options: &Value) -> Result<()> {
    let path = client.object_path(target).await?;
    client
        .call(Method::DELETE, path, "application/json", Some(options))
        .await?;
    Ok(())
}
