//! Keeping exactly one head, of the current spec.

use std::sync::Arc;

use rayprism_api::cluster::UpgradeType;
use rayprism_api::{Kind, Pod, condition, keys};
use serde_json::json;

use super::autoscaler::{AUTOSCALER_WILL_FAIL, autoscaler_failures};
use super::observe::Observed;
use super::outcome::{ALL_PODS, DeletionReasons, Outcome};
use super::{redis, runs_once};
use crate::cause::CauseKind;
use crate::decision::{Draft, Effect};
use crate::job::SUBMITTER_CONTAINER;
use crate::template::{HeadHash, spec_hash};
use crate::time::seconds_after;

const DELETION: DeletionReasons = DeletionReasons {
    event: "DeletedHeadPod",
    condition: "FailedDeleteHeadPod",
    warning: "FailedToDeleteHeadPod",
};
/// How long a job that has ended has to read the sidecar of its dead head. That takes one request.
const SIDECAR_LOG_SECONDS: u32 = 15;

/// What the state of the head means for the workers, in this decision.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Workers {
    /// They are looked after as usual.
    Proceed,
    /// They are neither created nor deleted.
    Wait,
}

/// Deletes every Pod if the spec has changed under `upgradeStrategy: Recreate`, and returns whether it does so. A head
/// whose hash is KubeRay's or of an older form only gets that hash rewritten.
pub(super) fn recreate_if_outdated(seen: &Observed, out: &mut Outcome) -> bool {
    let strategy = seen.spec.upgrade_strategy.as_ref();
    let recreates = strategy.is_some_and(|strategy| strategy.r#type == Some(UpgradeType::Recreate));
    // While a policy holds the cluster, its Pods could not be replaced, so they stay.
    if !recreates || out.policies.hold.is_some() {
        return false;
    }
    let Some(head) = seen.head() else { return false };
    match HeadHash::compare(&head.metadata, &seen.spec) {
        HeadHash::Current => false,
        HeadHash::NeedsRewrite => {
            let patch = json!({"metadata": {"annotations": HeadHash::annotations(&seen.spec)}});
            // The head counts as current either way, and a failed write is tried again.
            _ = out.actions.attempt(Effect::patch(&Kind::POD, &head.metadata, patch));
            false
        }
        HeadHash::Outdated => {
            // The head goes last: its hash is what says that the workers must go.
            let others = seen.pods.iter().map(Arc::as_ref).filter(|pod| !pod.is_head());
            let why = "the spec has changed, and upgradeStrategy is Recreate";
            out.delete_pods(others.chain(seen.heads()), ALL_PODS, why);
            true
        }
    }
}

/// Creates, releases or deletes the head, as needed. Returns what that means for the workers.
pub(super) fn ensure_head(seen: &Observed, out: &mut Outcome) -> Workers {
    match seen.heads()[..] {
        [] => replace_missing_head(seen, out),
        [head] => look_after_head(seen, out, head),
        ref several => {
            let names: Vec<_> = several.iter().map(|head| head.metadata.name.as_str()).collect();
            let message = format!("there are several heads ({}); delete all but one", names.join(", "));
            out.fail("FailedToCreateHeadPod", CauseKind::SeveralHeads.because(message));
            Workers::Wait
        }
    }
}

fn head_runs_once(seen: &Observed) -> bool {
    seen.cluster.metadata.flag(keys::HEAD_RUNS_ONCE)
}

/// Deletes the cluster's only head if it is dead, or removes its scheduling gate once the statuses name it. Returns
/// `Wait` while that gate stays, or if this decision has a failure when it tries to remove the gate.
fn look_after_head(seen: &Observed, out: &mut Outcome, head: &Pod) -> Workers {
    let is_recorded = seen.cluster.status.head.pod_name == head.metadata.name;
    if head.is_dead() {
        if awaits_log_or_requeue(seen, out, head) {
            return Workers::Proceed;
        }
        // The status must name a head that runs once before it goes, or nothing would show that it ever ran.
        if is_recorded || !head_runs_once(seen) {
            out.note_crashes(keys::HEAD_GROUP, [head]);
            out.delete_pods([head], DELETION, "Ray has stopped in it");
            return Workers::Proceed;
        }
    }
    if !head.is_unrecorded_head() {
        return Workers::Proceed;
    }

    // Workers wait for a gated head, since they could leave no room for it if they were scheduled first.
    if !is_recorded || !runs_once::may_release(seen, head) {
        return Workers::Wait;
    }
    runs_once::release(out, head);
    if out.failure.is_some() {
        Workers::Wait
    } else {
        Workers::Proceed
    }
}

/// Returns whether a dead head must stay, because its sidecar may have the only copy of a log that its job is about to
/// save. If that wait has an end, this asks for a reconcile then.
fn awaits_log_or_requeue(seen: &Observed, out: &mut Outcome, head: &Pod) -> bool {
    let Some(job) = seen.job() else { return false };
    let has_reached_ray = job.status.job_status.is_some();
    let has_sidecar = head
        .spec
        .containers
        .iter()
        .any(|container| container.name == SUBMITTER_CONTAINER);
    // Under fault tolerance the job does not end with its head, so each would wait for the other.
    let ends_job = head_runs_once(seen) && !seen.spec.is_fault_tolerant(&seen.cluster.metadata);
    if !has_reached_ray || !has_sidecar || !ends_job {
        return false;
    }
    // An attempt that is not the job's last deletes the whole cluster, once its log is saved.
    let Some(ended) = &job.status.end_time else { return true };
    !out.actions
        .elapsed_or_requeue(seconds_after(ended.0, SIDECAR_LOG_SECONDS))
}

/// Sets `out.is_head_lost` for a suspended cluster whose head runs once and is gone. If that head may have run,
/// resuming the cluster does not bring it back.
pub(super) fn note_suspension(seen: &Observed, out: &mut Outcome) {
    if head_runs_once(seen) && seen.heads().is_empty() {
        out.is_head_lost = Some(is_head_irreplaceable(seen));
    }
}

/// Returns whether a cluster without a head may not get another. That is so if its head runs once and may have run, or
/// if it has been provisioned and an annotation forbids a new head from then on.
fn is_head_irreplaceable(seen: &Observed) -> bool {
    let status = &seen.cluster.status;
    let last_head = &status.head.pod_name;
    let may_have_run = !last_head.is_empty() && seen.memory.head_deleted_before_start.as_ref() != Some(last_head);
    if head_runs_once(seen) && (may_have_run || status.conditions.is_true(condition::HEAD_POD_LOST)) {
        return true;
    }
    let only_until_provisioned = seen.cluster.metadata.annotation(keys::NO_PROVISIONED_HEAD_RESTART) == Some("true");
    only_until_provisioned && status.conditions.is_true(condition::PROVISIONED)
}

/// Creates the cluster's first or next head, unless the last is irreplaceable, a crash backoff is running, a policy
/// holds the cluster, or a deleted cluster's clean-up could remove its keys from Redis. Sets `out.is_head_lost`, and
/// returns what all this means for the workers.
fn replace_missing_head(seen: &Observed, out: &mut Outcome) -> Workers {
    let last_head = &seen.cluster.status.head.pod_name;
    if !last_head.is_empty() {
        out.actions
            .confirm_absent(Kind::POD.named(&seen.cluster.metadata.namespace, last_head));
    }
    let is_lost = is_head_irreplaceable(seen);
    out.is_head_lost = Some(is_lost);
    if is_lost {
        return Workers::Wait;
    }
    if !out.replacement_due_or_requeue(keys::HEAD_GROUP) {
        return Workers::Proceed;
    }
    if !out.may_create_pod("FailedCreateHeadPod") {
        return Workers::Wait;
    }
    if let Some(deleted) = redis::sharer_in_cleanup(seen) {
        redis::wait_for_cleanup(seen, out, deleted);
        return Workers::Wait;
    }

    redis::warn_of_shared_keys(seen, out);
    warn_of_autoscaler_failures(seen, out);
    create_head(seen, out);
    // A head that runs once starts behind a gate, and its workers follow when it is released.
    if out.failure.is_some() || head_runs_once(seen) {
        Workers::Wait
    } else {
        Workers::Proceed
    }
}

fn warn_of_autoscaler_failures(seen: &Observed, out: &mut Outcome) {
    // This spares most clusters the parsing of their spec.
    if !seen.spec.is_autoscaling() {
        return;
    }
    for failure in autoscaler_failures(&seen.spec, &seen.cluster.spec.value()) {
        out.actions.warn(AUTOSCALER_WILL_FAIL, failure);
    }
}

fn create_head(seen: &Observed, out: &mut Outcome) {
    let head = head_pod(seen, out);
    let name = head.target.name.clone();
    match out.actions.attempt(Effect::Create(head)) {
        Ok(()) => out.actions.report("CreatedHeadPod", format!("Created {name}")),
        Err(failure) => {
            let lacks_account = seen.spec.is_autoscaling() && failure.cause.kind == CauseKind::MissingServiceAccount;
            let warning = if lacks_account {
                "AutoscalerServiceAccountNotFound"
            } else {
                "FailedToCreateHeadPod"
            };
            out.fail_pod("FailedCreateHeadPod", warning, failure.cause);
        }
    }
}

/// Builds the head, with the policies' mutations.
fn head_pod(seen: &Observed, out: &Outcome) -> Draft {
    let mut head = seen.pod_blueprint(&out.policies.mutated_spec).head_pod();
    if out.policies.mutated_spec.is_some() {
        // The hash is of the cluster's own spec, or a change of policy would have its Pods recreated.
        let annotations = &mut head.body["metadata"]["annotations"];
        annotations[keys::SPEC_HASH] = json!(spec_hash(&seen.spec));
        annotations[keys::MUTATIONS] = json!(json!(out.policies.mutations).to_string());
    }
    if head_runs_once(seen) {
        runs_once::hold(&mut head.body["spec"]);
    }
    head
}
