//! Removing a fault-tolerant cluster's keys from Redis once the cluster is deleted.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::JobStatus;
use rayprism_api::cluster::first_container;
use rayprism_api::guest::Event;
use rayprism_api::{Kind, Meta, Object, keys};
use serde_json::{Value, json};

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
/// How often a head that waits for another cluster's clean-up looks again.
const POLL_SECONDS: u32 = 2;

/// Whether a deleted cluster must still wait for its clean-up.
#[derive(Clone, Copy, PartialEq)]
enum Cleanup {
    Pending,
    /// The keys have been removed, or never will be.
    Over,
}

/// Gives a fault-tolerant cluster its finalizer. This must come before anything that could write to Redis.
pub(super) fn add_finalizer(seen: &Observed, out: &mut Outcome) {
    let metadata = &seen.cluster.metadata;
    if seen.config.redis_cleanup
        && seen.spec.is_fault_tolerant(metadata)
        && let Some(finalizers) = metadata.finalizers_with(keys::REDIS_FINALIZER, true)
    {
        write_finalizers(seen, out, json!(finalizers));
    }
}

/// Takes the next step in cleaning Redis for a deleted cluster, and removes the finalizer once the clean-up is over or
/// is not needed. `jobs` are the cluster's batch Jobs.
pub(super) fn finalize_deletion(seen: &Observed, out: &mut Outcome, jobs: &[Arc<Object>]) {
    let metadata = &seen.cluster.metadata;
    let needs_cleanup = metadata.has_finalizer(keys::REDIS_FINALIZER)
        && seen.config.redis_cleanup
        && first_container(&seen.spec.head_group_spec.template).is_some();
    if needs_cleanup && clean_up(seen, out, jobs) == Cleanup::Pending {
        return;
    }
    if let Some(finalizers) = metadata.finalizers_with(keys::REDIS_FINALIZER, false) {
        write_finalizers(seen, out, json!(finalizers));
    }
}

fn write_finalizers(seen: &Observed, out: &mut Outcome, finalizers: Value) {
    let patch = json!({"metadata": {"finalizers": finalizers}});
    if let Err(failure) = out
        .actions
        .attempt(Effect::patch(&Kind::RAY_CLUSTER, &seen.cluster.metadata, patch))
    {
        out.fail("FailedToUpdateRayCluster", failure.cause);
    }
}

/// Takes the next step of the clean-up: deletes the Pods, waits for the head to go, starts the batch Job that removes
/// the keys, and waits for that to end. A Job that fails gets a warning, and is not tried again.
fn clean_up(seen: &Observed, out: &mut Outcome, jobs: &[Arc<Object>]) -> Cleanup {
    let pods = seen.pods.iter().map(Arc::as_ref);
    out.delete_pods(pods, ALL_PODS, "the cluster is being deleted");
    // A head that still runs would write its keys again.
    if !seen.heads().is_empty() {
        return wait_until_timeout(seen, out);
    }
    // This fills in `out.policies`, whose mutations and hold apply to the Job's Pod.
    policies::check(seen, out);
    let job = seen.pod_blueprint(&out.policies.mutated_spec).redis_cleanup_job();
    let Some(live) = jobs.iter().find(|live| live.metadata.name == job.target.name) else {
        return start_cleanup(seen, out, job);
    };
    if !batch_job_has_ended(live) {
        return wait_until_timeout(seen, out);
    }
    let status: JobStatus = live.field("status");
    if status.succeeded.unwrap_or(0) == 0 {
        warn_of_left_keys(seen, out, &format!("{} failed", job.target));
    }
    Cleanup::Over
}

/// Creates the batch Job, or waits for the policies to allow that. Returns `Over`, with an event, if there will be no
/// Job: another cluster uses the keys, the time is up, a policy denies the Pod, or the namespace is being deleted.
fn start_cleanup(seen: &Observed, out: &mut Outcome, job: Draft) -> Cleanup {
    if let Some(sharer) = live_sharer(seen) {
        let message = format!("Left the keys in Redis, since {} uses them", describe(seen, sharer));
        out.actions.report_once(Event::normal("RedisKeysInUse", message));
        return Cleanup::Over;
    }
    if wait_until_timeout(seen, out) == Cleanup::Over {
        return Cleanup::Over;
    }
    // The Job's Pod is made from the head's, image and init containers included, so the policies' answer holds for it.
    if out.policies.denial().is_some() {
        warn_of_left_keys(seen, out, "A policy refuses the Pod that cleans Redis");
        return Cleanup::Over;
    }
    if out.policies.hold.is_some() {
        return Cleanup::Pending;
    }
    match out.actions.create(job, "RedisCleanupJob") {
        Err(cause) if cause.kind == CauseKind::NamespaceTerminating => {
            warn_of_left_keys(seen, out, "No Job can start in a namespace that is being deleted");
            Cleanup::Over
        }
        _ => Cleanup::Pending,
    }
}

fn warn_of_left_keys(seen: &Observed, out: &mut Outcome, cause: &str) {
    let prefix = super::redis_keys::describe_prefix(&seen.cluster.metadata, &seen.spec);
    let message = format!("{cause}, so keys with {prefix} may remain in Redis");
    out.actions.warn("RedisCleanupFailed", message);
}

/// Returns `Pending` until the cluster has been in deletion for its timeout, and asks for a reconcile at that time.
/// From then on, this warns that keys may remain and returns `Over`.
fn wait_until_timeout(seen: &Observed, out: &mut Outcome) -> Cleanup {
    let metadata = &seen.cluster.metadata;
    let Some(deleted) = &metadata.deletion_timestamp else {
        return Cleanup::Pending;
    };
    let timeout = timeout_seconds(metadata);
    if !out.actions.elapsed_or_requeue(seconds_after(deleted.0, timeout)) {
        return Cleanup::Pending;
    }
    let message = format!("Gave up on cleaning Redis after {timeout} s; keys may remain");
    out.actions.warn("ForceDeletedStuckCluster", message);
    Cleanup::Over
}

fn timeout_seconds(cluster: &Meta) -> u32 {
    let annotation = cluster.annotation(keys::FT_DELETION_TIMEOUT).unwrap_or_default();
    match annotation.parse() {
        Ok(seconds) if seconds > 0 => seconds,
        _ => Blueprint::REDIS_CLEANUP_SECONDS,
    }
}

/// Returns a deleted cluster whose clean-up could remove the keys of this cluster's new head.
pub(super) fn sharer_in_cleanup<'a>(seen: &'a Observed) -> Option<&'a Meta> {
    let is_in_cleanup = |other: &&Meta| {
        let Some(deleted) = &other.deletion_timestamp else {
            return false;
        };
        other.has_finalizer(keys::REDIS_FINALIZER) && seen.now < seconds_after(deleted.0, LONGEST_WAIT_SECONDS)
    };
    seen.redis_sharers
        .iter()
        .map(|other| &other.metadata)
        .find(is_in_cleanup)
}

/// Records as a failure that the head waits for the `deleted` cluster to go, and asks for a reconcile soon.
pub(super) fn wait_for_cleanup(seen: &Observed, out: &mut Outcome, deleted: &Meta) {
    let message = format!(
        "The head waits for {} to go, which has the same keys in Redis",
        describe(seen, deleted)
    );
    out.failure.get_or_insert(Failure {
        replica_failure: None,
        cause: CauseKind::RedisKeysInUse.because(message),
    });
    // A change to another cluster does not wake this one.
    out.actions.wake_by(seconds_after(seen.now, POLL_SECONDS));
}

/// Warns if a cluster that is staying has the same keys in Redis. That is allowed, but two heads that run at once
/// corrupt each other's state.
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

/// Returns a cluster that has the same keys and is staying. A suspended one counts, since it will resume from them.
fn live_sharer<'a>(seen: &'a Observed) -> Option<&'a Meta> {
    seen.redis_sharers
        .iter()
        .map(|other| &other.metadata)
        .find(|other| !other.is_deleting())
}

/// Names the other cluster, unless it is in another namespace, whose names are not for this one's users to see.
fn describe(seen: &Observed, other: &Meta) -> String {
    if other.namespace == seen.cluster.metadata.namespace {
        format!("RayCluster {}", other.name)
    } else {
        "a RayCluster in another namespace".to_owned()
    }
}
