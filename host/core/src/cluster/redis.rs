//! Removing a fault-tolerant cluster's keys from Redis once the cluster is deleted.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::JobStatus;
use rayprism_api::cluster::first_container;
use rayprism_api::guest::Event;
use rayprism_api::{Kind, Meta, Object, keys};
use serde_json::json;

use super::observe::Observed;
use super::outcome::{ALL_PODS, Failure, Outcome};
use super::policies;
use crate::cause::CauseKind;
use crate::decision::{Draft, Effect};
use crate::template::Blueprint;
use crate::time::seconds_after;
use crate::world::batch_job_has_ended;

/// A clean-up Job starts within the default timeout, and runs for at most as long again.
const LONGEST_WAIT_SECONDS: u32 = 2 * Blueprint::REDIS_CLEANUP_SECONDS;
const POLL_SECONDS: u32 = 2;

/// Before anything exists that could write to Redis.
pub(super) fn add_finalizer(seen: &Observed, out: &mut Outcome) {
    let metadata = &seen.cluster.metadata;
    if seen.config.redis_cleanup && seen.spec.is_fault_tolerant(metadata) {
        set_finalizer(seen, out, true);
    }
}

fn set_finalizer(seen: &Observed, out: &mut Outcome, wanted: bool) {
    let metadata = &seen.cluster.metadata;
    let Some(finalizers) = metadata.finalizers_with(keys::REDIS_FINALIZER, wanted) else {
        return;
    };
    let patch = Effect::patch(
        &Kind::RAY_CLUSTER,
        metadata,
        json!({"metadata": {"finalizers": finalizers}}),
    );
    if let Err(failure) = out.actions.attempt(patch) {
        out.fail("FailedToUpdateRayCluster", failure.cause);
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
    out.delete_pods(
        seen.pods.iter().map(Arc::as_ref),
        ALL_PODS,
        "the cluster is being deleted",
    );
    // A head that still runs would write its keys again.
    if !seen.heads().is_empty() {
        return has_timed_out(seen, out);
    }
    policies::check(seen, out);
    let job = seen.pod_blueprint(&out.policies.mutated_spec).redis_cleanup_job();
    let Some(live) = jobs.iter().find(|live| live.metadata.name == job.target.name) else {
        return start_cleanup(seen, out, job);
    };
    if !batch_job_has_ended(live) {
        return has_timed_out(seen, out);
    }
    if live.field::<JobStatus>("status").succeeded.unwrap_or(0) == 0 {
        warn_of_left_keys(seen, out, &format!("{} failed", job.target));
    }
    true
}

/// Returns whether there will be no clean-up to wait for.
fn start_cleanup(seen: &Observed, out: &mut Outcome, job: Draft) -> bool {
    if let Some(user) = live_sharer(seen) {
        let message = format!("Left the keys in Redis, since {} uses them", describe(seen, user));
        out.actions.report_once(Event::normal("RedisKeysInUse", message));
        return true;
    }
    if has_timed_out(seen, out) {
        return true;
    }
    // Its Pod is the head's, image and init containers included.
    if out.policies.denial().is_some() {
        warn_of_left_keys(seen, out, "A policy refuses the Pod that cleans Redis");
        return true;
    }
    if out.policies.hold.is_some() {
        return false;
    }
    let created = out.actions.create(job, "RedisCleanupJob");
    let is_in_vain = created.is_err_and(|cause| cause.kind == CauseKind::NamespaceTerminating);
    if is_in_vain {
        warn_of_left_keys(seen, out, "No Job can start in a namespace that is being deleted");
    }
    is_in_vain
}

fn warn_of_left_keys(seen: &Observed, out: &mut Outcome, cause: &str) {
    let prefix = seen.blueprint().storage_namespace();
    out.actions.warn(
        "RedisCleanupFailed",
        format!("{cause}, so keys with {prefix} may remain in Redis"),
    );
}

fn has_timed_out(seen: &Observed, out: &mut Outcome) -> bool {
    let metadata = &seen.cluster.metadata;
    let timeout = metadata
        .annotation(keys::FT_DELETION_TIMEOUT)
        .and_then(|seconds| seconds.parse().ok());
    let timeout: u32 = timeout
        .filter(|seconds| *seconds > 0)
        .unwrap_or(Blueprint::REDIS_CLEANUP_SECONDS);
    let Some(deleted) = &metadata.deletion_timestamp else {
        return false;
    };
    let has_timed_out = out.actions.elapsed_or_requeue(seconds_after(deleted.0, timeout));
    if has_timed_out {
        let message = format!("Gave up on cleaning Redis after {timeout} s; keys may remain");
        out.actions.warn("ForceDeletedStuckCluster", message);
    }
    has_timed_out
}

/// Whether a new head must wait for a deleted cluster, whose clean-up could otherwise remove the head's keys.
pub(super) fn waits_for_cleanup(seen: &Observed, out: &mut Outcome) -> bool {
    let is_cleaning = |other: &&Meta| {
        let deadline = other
            .deletion_timestamp
            .as_ref()
            .map(|time| seconds_after(time.0, LONGEST_WAIT_SECONDS));
        other.has_finalizer(keys::REDIS_FINALIZER) && deadline.is_some_and(|deadline| seen.now < deadline)
    };
    let Some(other) = seen.redis_sharers.iter().map(|other| &other.metadata).find(is_cleaning) else {
        return false;
    };
    let message = format!(
        "The head waits for {} to go, which has the same keys in Redis",
        describe(seen, other)
    );
    out.failure.get_or_insert(Failure {
        replica_failure: None,
        cause: CauseKind::RedisKeysInUse.because(message),
    });
    // A change to another cluster does not wake this one.
    out.actions.wake_by(seconds_after(seen.now, POLL_SECONDS));
    true
}

/// Two specs that name the same keys get them, but two heads that run at once corrupt each other's state.
pub(super) fn warn_of_shared_keys(seen: &Observed, out: &mut Outcome) {
    if let Some(other) = live_sharer(seen) {
        let remedy = "Give each its own externalStorageNamespace, or leave that unset";
        let message = format!(
            "This cluster shares its keys in Redis with {}. {remedy}",
            describe(seen, other)
        );
        out.actions.warn("RedisKeysShared", message);
    }
}

/// One that is suspended counts, since it will resume from its keys.
fn live_sharer<'a>(seen: &'a Observed) -> Option<&'a Meta> {
    seen.redis_sharers
        .iter()
        .map(|other| &other.metadata)
        .find(|other| !other.is_deleting())
}

/// The names in one namespace are not shown in another.
fn describe(seen: &Observed, other: &Meta) -> String {
    if other.namespace == seen.cluster.metadata.namespace {
        format!("RayCluster {}", other.name)
    } else {
        "a RayCluster in another namespace".to_owned()
    }
}
