//! Counting and timing the requests to the API server.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use rayprism_api::{Json, ObjectRef};
use serde_json::Value;
use tokio::time::Instant;

use super::counters::Metrics;
use crate::kube::{Api, Patch, Result, Scope, WatchEvent};

/// Wraps another [`Api`], and measures each of its calls except for watches.
pub(crate) struct Metered {
    pub api: Arc<dyn Api>,
    pub metrics: Arc<Metrics>,
}

impl Metered {
    /// Awaits `call`, and counts and times it. Every success is counted under the code 200.
    async fn measure<T>(&self, verb: &str, target: &ObjectRef, call: impl Future<Output = Result<T>>) -> Result<T> {
        let started = Instant::now();
        let result = call.await;
        let code = match &result {
            Ok(_) => 200,
            Err(error) => error.code,
        };
        self.metrics.api_request(verb, &target.kind, code, started);
        result
    }
}

#[async_trait]
impl Api for Metered {
    async fn get(&self, target: &ObjectRef) -> Result<Json> {
        self.measure("get", target, self.api.get(target)).await
    }

    async fn create(&self, target: &ObjectRef, object: &Value) -> Result<Json> {
        self.measure("create", target, self.api.create(target, object)).await
    }

    async fn patch(&self, target: &ObjectRef, how: Patch, patch: &Value) -> Result<Json> {
        let verb = if how == Patch::Status { "status" } else { "patch" };
        self.measure(verb, target, self.api.patch(target, how, patch)).await
    }

    async fn delete(&self, target: &ObjectRef, uid: &str, foreground: bool) -> Result<()> {
        let call = self.api.delete(target, uid, foreground);
        self.measure("delete", target, call).await
    }

    async fn delete_unchanged(&self, target: &ObjectRef, version: &str) -> Result<()> {
        let call = self.api.delete_unchanged(target, version);
        self.measure("delete", target, call).await
    }

    async fn stream_log(&self, pod: &ObjectRef, container: &str) -> Result<BoxStream<'static, Result<Bytes>>> {
        self.measure("log", pod, self.api.stream_log(pod, container)).await
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, Result<WatchEvent>> {
        self.api.watch(scope)
    }
}
