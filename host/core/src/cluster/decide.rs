//! From what was observed of a RayCluster to what is to be done.

use std::sync::Arc;

use rayprism_api::condition::{CLUSTER_SUSPENDING, whole_seconds};
use rayprism_api::{RayClusterStatus, Violation, validate};

use super::memory::Memory;
use super::observe::{Observed, State, Support};
use super::outcome::{ALL_PODS, Outcome};
use super::{auth, head, policies, redis, status, supervisors, support, taken, workers};
use crate::actions::Change;
use crate::cause::CauseKind;
use crate::decision::Decision;
use crate::policy::{Admission, LastReview};
use crate::time::after;

/// Returns the decision, and what the next observation needs to know of it.
pub fn decide(seen: &Observed) -> (Decision<RayClusterStatus>, Memory) {
    let mut out = Outcome::new(seen);
    let mut status = None;
    match &seen.state {
        State::Foreign | State::BeingTaken => {}
        State::Deleting(jobs) => redis::finalize_deletion(seen, &mut out, jobs),
        State::Refused(violations) => status = Some(refuse(seen, &mut out, violations)),
        State::Active(support) => status = Some(converge(seen, &mut out, support)),
    }
    let mut supervision = seen.memory.supervision.clone();
    let outputs = supervisors::supervise(seen, &mut out, &mut supervision);
    if let Some(status) = &mut status {
        status.outputs = outputs;
    }
    // Another reconcile follows any write at once, and will have more to tell.
    if out.actions.writes_objects() {
        status = None;
    }
    // Only a cluster that may get Pods counts as breaking a policy.
    let review = if matches!(seen.state, State::Active(_)) {
        out.review
    } else {
        LastReview::default()
    };
    let (decision, pacing) = out.actions.finish(status.map(|status| stamp(seen, status)));
    (
        decision,
        Memory {
            pacing,
            supervision,
            crashes: out.crashes,
            // The operator sets this anew before each reconcile.
            head_deleted_before_start: None,
            review,
            accepted: out.accepted,
        },
    )
}

/// Adds the observed generation and the time to `status`. Also returns how it differs from the stored status.
fn stamp(seen: &Observed, mut status: RayClusterStatus) -> (RayClusterStatus, Change) {
    // This comes first, or the new time would make every status differ.
    let change = status::change(seen.cluster, &status);
    status.observed_generation = seen.cluster.metadata.generation;
    status.last_update_time = Some(whole_seconds(seen.now));
    (status, change)
}

/// Makes only the part of a decision that says whether the cluster may have Pods.
pub(crate) fn admit(seen: &Observed) -> Admission {
    let mut out = Outcome::new(seen);
    let refusal = match &seen.state {
        State::Foreign | State::BeingTaken | State::Deleting(_) => None,
        State::Refused(violations) => Some(validate::describe(violations)),
        State::Active(_) => {
            policies::check(seen, &mut out);
            out.policies.denial().map(|cause| cause.message.clone())
        }
    };
    Admission::new(refusal, &out.actions.effects, out.review.policy_failures())
}

/// Warns of the violations, and returns the stored status with them as its `reason`. No Pod is touched.
fn refuse(seen: &Observed, out: &mut Outcome, violations: &[Violation]) -> RayClusterStatus {
    let cause = CauseKind::InvalidSpec.because(validate::describe(violations));
    let is_in_metadata = violations
        .iter()
        .any(|violation| violation.field.starts_with("metadata"));
    let reason = if is_in_metadata {
        "InvalidRayClusterMetadata"
    } else {
        "InvalidRayClusterSpec"
    };
    out.actions.warn(reason, &cause.message);
    RayClusterStatus {
        reason: cause.to_status(),
        ..seen.cluster.status.clone()
    }
}

/// Brings the cluster a step closer to its spec, and returns its status.
fn converge(seen: &Observed, out: &mut Outcome, support: &[Support]) -> RayClusterStatus {
    policies::check(seen, out);
    // A cluster that its policies have yet to accept gets no finalizer, Service or Ingress either.
    let is_accepted = out.policies.hold.is_none() || out.policies.is_established;
    if is_accepted {
        redis::add_finalizer(seen, out);
    }
    for warning in seen.blueprint().start_param_warnings() {
        out.actions.warn("InvalidRayStartParams", warning);
    }
    // The Pods of a cluster that is not accepted are still looked after. Only their creation is held.
    let is_prepared = !is_accepted || prepare_for_pods(seen, out, support);

    let is_suspending = seen.cluster.status.conditions.is_true(CLUSTER_SUSPENDING);
    if is_suspending || seen.spec.suspend == Some(true) {
        head::note_suspension(seen, out);
        // With conditions, the intent is saved first, so that a suspension finishes once it has begun.
        if is_suspending || !seen.config.gates.status_conditions {
            out.delete_pods(seen.pods.iter().map(Arc::as_ref), ALL_PODS, "the cluster is suspended");
        }
    } else if is_prepared {
        ensure_pods(seen, out);
    }
    if status::is_complete(seen, out) {
        out.crashes.clear();
    }
    out.actions.wake_by(after(seen.now, seen.config.cluster_resync));
    status::derive(seen, out)
}

/// Records the auth choice, and then creates or updates the cluster's Services and its other objects besides Pods.
/// Returns whether Pods may follow in this same decision.
fn prepare_for_pods(seen: &Observed, out: &mut Outcome, support: &[Support]) -> bool {
    if !auth::record_choice(seen, out) {
        return false;
    }
    support::ensure_support(seen, out, support);
    // Pods are named after the cluster's version, which recording the choice changes.
    out.failure.is_none() && seen.unrecorded_auth.is_none()
}

/// Deletes every Pod if they must be recreated. Otherwise sees to the head and then, unless they must wait for it, to
/// the workers and to the Pods that came from a pool.
fn ensure_pods(seen: &Observed, out: &mut Outcome) {
    let is_recreating = head::recreate_if_outdated(seen, out);
    if is_recreating {
        return;
    }
    if head::ensure_head(seen, out) == head::Workers::Proceed {
        workers::ensure_workers(seen, out);
        taken::hand_over_pods(seen, out);
    }
}
