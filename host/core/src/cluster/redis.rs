//! Removing a fault-tolerant cluster's keys from Redis once the cluster is deleted.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::JobStatus;
use rayprism_api::cluster::first_container;
use rayprism_api::{Kind, Object, keys};
use serde_json::json;

use super::outcome::ALL_PODS;
use super::{Observed, Outcome, policies};
use crate::decision::seconds_after;
use crate::template::Blueprint;
use crate::{Effect, batch_job_has_ended};

/// Before anything exists that could write to Redis.
pub(super) fn add_finalizer(seen: &Observed, out: &mut Outcome) {
    let metadata = &seen.cluster.metadata;
    if seen.config.redis_cleanup && seen.spec.is_fault_tolerant(metadata) {
        set_finalizer(seen, out, true);
    }
}

fn set_finalizer(seen: &Observed, out: &mut Outcome, wanted: bool) {
    let metadata = &seen.cluster.metadata;
    let Some(finalizers) = metadata.finalizers_with(keys::REDIS_FINALIZER, wanted) else { return };
    let patch = Effect::patch(&Kind::RAY_CLUSTER, metadata, json!({"metadata": {"finalizers": finalizers}}));
    if let Err(refusal) = out.actions.attempt(patch) {
        out.fail(None, "FailedToUpdateRayCluster", refusal.message);
    }
}

pub(super) fn finalize_deletion(seen: &Observed, out: &mut Outcome, jobs: &[Arc<Object>]) {
    let needs_cleanup = seen.cluster.metadata.has_finalizer(keys::REDIS_FINALIZER)
        && seen.config.redis_cleanup
        && first_container(&seen.spec.head_group_spec.template).is_some();
    if !needs_cleanup || clean_up(seen, out, jobs) {
        set_finalizer(seen, out, false);
    }
}

/// Returns whether there is nothing more to wait for.
fn clean_up(seen: &Observed, out: &mut Outcome, jobs: &[Arc<Object>]) -> bool {
    let metadata = &seen.cluster.metadata;
    out.delete_pods(seen.pods.iter().map(Arc::as_ref), ALL_PODS, "the cluster is being deleted");
    // A head that still runs would write its keys again.
    let Some(deleted) = metadata.deletion_timestamp.as_ref().filter(|_| seen.heads().is_empty()) else { return false };
    policies::clear(seen, out);
    let job = seen.pod_blueprint(&out.clearance.spec).redis_cleanup_job();
    let timeout = metadata.annotation(keys::FT_DELETION_TIMEOUT).and_then(|seconds| seconds.parse().ok());
    let timeout: u32 = timeout.filter(|seconds| *seconds > 0).unwrap_or(Blueprint::REDIS_CLEANUP_SECONDS);
    match jobs.iter().find(|live| live.metadata.name == job.target.name) {
        Some(ended) if batch_job_has_ended(ended) => {
            if ended.field::<JobStatus>("status").succeeded.unwrap_or(0) == 0 {
                let (job, prefix) = (job.target, seen.blueprint().storage_namespace());
                out.actions
                    .warn("RedisCleanupFailed", format!("{job} failed, so keys with {prefix} may remain in Redis"));
            }
            true
        }
        _ if out.actions.elapsed_or_requeue(seconds_after(deleted.0, timeout)) => {
            let message = format!("Gave up on cleaning Redis after {timeout} s; keys may remain");
            out.actions.warn("ForceDeletedStuckCluster", message);
            true
        }
        Some(_) => false,
        // Its Pod is the head's, image and init containers included.
        None if out.clearance.is_refused => {
            out.actions.warn("RedisCleanupFailed", "A policy refuses the Pod that cleans Redis, so keys may remain");
            true
        }
        None if out.clearance.objection.is_some() => false,
        None => {
            out.actions.create(job, "RedisCleanupJob");
            false
        }
    }
}
