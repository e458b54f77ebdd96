//! From what was observed of a RayCluster to what is to be done.

use std::sync::Arc;

use rayprism_api::condition::{CLUSTER_SUSPENDING, whole_seconds};
use rayprism_api::{Object, RayClusterStatus, Violation, validate};

use super::observe::State;
use super::outcome::ALL_PODS;
use super::{Memory, Observed, Outcome, auth, head, policies, redis, status, support, taken, workers};
use crate::decision::after;
use crate::policy::{Admission, Memo};
use crate::{Decision, Draft};

/// Also returns what the next observation needs to know of this decision.
pub fn decide(seen: &Observed) -> (Decision<RayClusterStatus>, Memory) {
    let mut out = Outcome::new(seen);
    let status = match &seen.state {
        State::Foreign | State::BeingTaken => None,
        State::Deleting(jobs) => {
            redis::finalize_deletion(seen, &mut out, jobs);
            None
        }
        State::Refused(violations) => Some(refuse(seen, &mut out, violations)),
        State::Active(support) => Some(converge(seen, &mut out, support)),
    };
    // Another reconcile follows any write at once, and will have more to tell.
    let status = status
        .filter(|_| out.actions.effects.iter().all(|effect| effect.written().is_none()))
        .map(|status| {
            let (change, observed_generation) =
                (status::change(seen.cluster, &status), seen.cluster.metadata.generation);
            (
                RayClusterStatus {
                    observed_generation,
                    last_update_time: Some(whole_seconds(seen.now)),
                    ..status
                },
                change,
            )
        });
    let review = if matches!(seen.state, State::Active(_)) {
        out.review
    } else {
        Memo::default()
    };
    let (decision, pacing) = out.actions.finish(status);
    let spec = seen
        .spec_fingerprint
        .map(|fingerprint| (seen.cluster.metadata.generation, fingerprint));
    (
        decision,
        Memory {
            pacing,
            crashes: out.crashes,
            unstarted_head: None,
            review,
            accepted: out.accepted,
            spec,
        },
    )
}

/// Only the part of a decision that says whether the cluster may have Pods.
pub(crate) fn admit(seen: &Observed) -> Admission {
    let mut out = Outcome::new(seen);
    let refusal = match &seen.state {
        State::Foreign | State::BeingTaken | State::Deleting(_) => None,
        State::Refused(violations) => Some(validate::describe(violations)),
        State::Active(_) => {
            policies::clear(seen, &mut out);
            out.clearance.objection.filter(|_| out.clearance.is_refused)
        }
    };
    Admission::new(refusal, &out.actions.effects, out.review.findings())
}

fn refuse(seen: &Observed, out: &mut Outcome, violations: &[Violation]) -> RayClusterStatus {
    let in_metadata = violations
        .iter()
        .any(|violation| violation.field.starts_with("metadata"));
    let reason = validate::describe(violations);
    out.actions.warn(
        if in_metadata {
            "InvalidRayClusterMetadata"
        } else {
            "InvalidRayClusterSpec"
        },
        &reason,
    );
    RayClusterStatus {
        reason,
        ..seen.cluster.status.clone()
    }
}

fn converge(seen: &Observed, out: &mut Outcome, support: &[(Draft, Option<Arc<Object>>)]) -> RayClusterStatus {
    policies::clear(seen, out);
    // A cluster that its policies have yet to accept gets no Service or Ingress either.
    let is_accepted = out.clearance.objection.is_none() || out.clearance.is_established;
    if is_accepted {
        redis::add_finalizer(seen, out);
    }
    for warning in seen.blueprint().start_param_warnings() {
        out.actions.warn("InvalidRayStartParams", warning);
    }
    let has_support = !is_accepted || (auth::record_choice(seen, out) && support::ensure_support(seen, out, support));
    // Pods are named after the cluster's version, which recording the choice changes.
    let supported = has_support && (!is_accepted || seen.unrecorded_auth.is_none());
    let suspending = seen.cluster.status.conditions.is_true(CLUSTER_SUSPENDING);
    let wants_suspension = seen.spec.suspend == Some(true);
    if suspending || wants_suspension {
        head::note_suspension(seen, out);
    }
    // With conditions, the intent is saved first, so that a suspension finishes once it has begun.
    if suspending || (wants_suspension && !seen.config.gates.status_conditions) {
        out.delete_pods(seen.pods.iter().map(Arc::as_ref), ALL_PODS, "the cluster is suspended");
    } else if supported && !wants_suspension && !head::recreate_if_outdated(seen, out) && head::ensure_head(seen, out) {
        workers::ensure_workers(seen, out);
        taken::hand_over_pods(seen, out);
    }
    if status::is_complete(seen, out) {
        out.crashes.clear();
    }
    out.actions.wake_by(after(seen.now, seen.config.cluster_resync));
    status::derive(seen, out)
}
