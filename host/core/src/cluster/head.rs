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
use crate::decision::Effect;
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

/// Whether the Pods are being replaced, under `upgradeStrategy: Recreate`.
pub(super) fn recreate_if_outdated(seen: &Observed, out: &mut Outcome) -> bool {
    let recreates = seen
        .spec
        .upgrade_strategy
        .as_ref()
        .is_some_and(|it| it.r#type == Some(UpgradeType::Recreate));
    // Pods that could not be replaced stay.
    let Some(head) = seen.head().filter(|_| recreates && out.policies.hold.is_none()) else {
        return false;
    };
    let hash = HeadHash::compare(&head.metadata, &seen.spec);
    if hash == HeadHash::NeedsRewrite {
        let patch = json!({"metadata": {"annotations": HeadHash::annotations(&seen.spec)}});
        _ = out.actions.attempt(Effect::patch(&Kind::POD, &head.metadata, patch));
        return false;
    }
    let outdated = hash == HeadHash::Outdated;
    if outdated {
        // The head goes last: its hash is what says that the workers must go.
        let pods = seen
            .pods
            .iter()
            .map(Arc::as_ref)
            .filter(|pod| !pod.is_head())
            .chain(seen.heads());
        out.delete_pods(pods, ALL_PODS, "the spec has changed, and upgradeStrategy is Recreate");
    }
    outdated
}

/// Whether the workers should be looked after too.
pub(super) fn ensure_head(seen: &Observed, out: &mut Outcome) -> bool {
    match seen.heads()[..] {
        [] => create_head(seen, out),
        [head] => {
            // The status must name a head before it goes, or nothing would show that it ever ran.
            let is_recorded = seen.cluster.status.head.pod_name == head.metadata.name;
            if head.is_dead() && has_unsaved_log(seen, out, head) {
                return true;
            } else if head.is_dead() && (is_recorded || !seen.cluster.metadata.flag(keys::HEAD_RUNS_ONCE)) {
                out.note_crashes(keys::HEAD_GROUP, [head]);
                out.delete_pods([head], DELETION, "Ray has stopped in it");
            } else if head.is_unrecorded_head() {
                // Workers that were scheduled first could leave no room for it.
                return is_recorded && runs_once::release(seen, out, head);
            }
            true
        }
        ref several => {
            let names: Vec<_> = several.iter().map(|head| head.metadata.name.as_str()).collect();
            let cause = format!("there are several heads ({}); delete all but one", names.join(", "));
            out.fail("FailedToCreateHeadPod", CauseKind::SeveralHeads.because(cause));
            false
        }
    }
}

/// Whether a dead head's sidecar may have the only copy of its job's log, which the job is about to save.
fn has_unsaved_log(seen: &Observed, out: &mut Outcome, head: &Pod) -> bool {
    let Some(job) = seen.job().filter(|job| job.status.job_status.is_some()) else {
        return false;
    };
    let has_sidecar = head
        .spec
        .containers
        .iter()
        .any(|container| container.name == SUBMITTER_CONTAINER);
    // Under fault tolerance the job does not end with its head, so it would wait for as long as we did.
    let ends_job =
        seen.cluster.metadata.flag(keys::HEAD_RUNS_ONCE) && !seen.spec.is_fault_tolerant(&seen.cluster.metadata);
    if !has_sidecar || !ends_job {
        return false;
    }
    // An attempt that is not the job's last deletes the whole cluster, once its log is saved.
    let Some(ended) = &job.status.end_time else { return true };
    !out.actions
        .elapsed_or_requeue(seconds_after(ended.0, SIDECAR_LOG_SECONDS))
}

/// A head that runs once and goes with a suspension does not come back either.
pub(super) fn note_suspension(seen: &Observed, out: &mut Outcome) {
    if seen.cluster.metadata.flag(keys::HEAD_RUNS_ONCE) && seen.heads().is_empty() {
        out.is_head_lost = Some(is_head_irreplaceable(seen));
    }
}

fn is_head_irreplaceable(seen: &Observed) -> bool {
    let (metadata, status) = (&seen.cluster.metadata, &seen.cluster.status);
    let last = &status.head.pod_name;
    let may_have_run = !last.is_empty() && seen.memory.unstarted_head.as_ref() != Some(last);
    let only_until_provisioned = metadata.annotation(keys::NO_PROVISIONED_HEAD_RESTART) == Some("true");
    (metadata.flag(keys::HEAD_RUNS_ONCE) && (may_have_run || status.conditions.is_true(condition::HEAD_POD_LOST)))
        || (only_until_provisioned && status.conditions.is_true(condition::PROVISIONED))
}

fn create_head(seen: &Observed, out: &mut Outcome) -> bool {
    let last = &seen.cluster.status.head.pod_name;
    if !last.is_empty() {
        out.actions
            .confirm_absent(Kind::POD.named(&seen.cluster.metadata.namespace, last));
    }
    if *out.is_head_lost.insert(is_head_irreplaceable(seen)) {
        return false;
    } else if !out.replacement_due_or_requeue(keys::HEAD_GROUP) {
        return true;
    } else if !out.may_create_pod("FailedCreateHeadPod") || redis::waits_for_cleanup(seen, out) {
        return false;
    }
    redis::warn_of_shared_keys(seen, out);
    if seen.spec.is_autoscaling() {
        for failure in autoscaler_failures(&seen.spec, &seen.cluster.spec.value()) {
            out.actions.warn(AUTOSCALER_WILL_FAIL, failure);
        }
    }
    let mut head = seen.pod_blueprint(&out.policies.mutated_spec).head_pod();
    if out.policies.mutated_spec.is_some() {
        // The hash is of the cluster's own spec, or a change of policy would have its Pods recreated.
        let annotations = &mut head.body["metadata"]["annotations"];
        annotations[keys::SPEC_HASH] = json!(spec_hash(&seen.spec));
        annotations[keys::MUTATIONS] = json!(json!(out.policies.mutations).to_string());
    }
    let is_held = seen.cluster.metadata.flag(keys::HEAD_RUNS_ONCE);
    if is_held {
        runs_once::hold(&mut head.body["spec"]);
    }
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
    out.failure.is_none() && !is_held
}
