//! Keeping what the policies have set for an attempt out of its author's reach.
//!
//! A policy's deadline is in the attempt record, which the job's author can edit. While an operator runs, its memory
//! undoes such an edit. For an edit that is made while none runs, the record carries a seal. An attempt whose seal does
//! not hold is reviewed again, by the policies that are in force then.

use rayprism_api::Reason;
use rayprism_api::policy::{Admitted, Lifecycle};

use super::attempt_result::AttemptResult;
use super::observe::Observed;
use super::outcome::Outcome;
use super::pin::Pinned;
use super::policies;
use crate::policy::{Hold, PolicyFailure};

/// Checks the seal on what the policies have set, until this process trusts the record. If the seal does not hold, the
/// job's deadlines and clean-up are reviewed again, and the record takes the answer. Returns the attempt's failure if
/// the policies deny them.
pub(super) fn verify(seen: &Observed, out: &mut Outcome) -> Option<AttemptResult> {
    // Until the guests have loaded, the keys of the seals may not be known either.
    if out.memory.trusts_admitted || matches!(seen.guest, Some(Pinned::Loading(_))) {
        return None;
    }
    // KubeRay sets no generation, and no policy has had a say in an attempt that it started.
    let is_from_kuberay = seen.job.status.observed_generation == 0;
    if is_from_kuberay || seen.modes.has_valid_admission_seal(seen.job, &seen.stored_record) {
        out.memory.trusts_admitted = true;
        return None;
    }

    let is_about_lifecycle = |failure: &PolicyFailure| {
        failure.is_fault()
            || failure
                .violation()
                .is_some_and(|violation| policies::is_lifecycle_field(&violation.field))
    };
    match policies::review_lifecycle(seen, out, is_about_lifecycle) {
        Ok(effective) => {
            let authored = Lifecycle::of(seen.spec());
            let rest = out.record.admitted.take().unwrap_or_default();
            if seen.gate.selection.enforces() {
                out.record.admitted = Some(Admitted {
                    authored,
                    effective,
                    ..rest
                });
            }
            out.memory.trusts_admitted = true;
            None
        }
        Err(Hold::Denied { cause, .. }) => {
            let cause =
                cause.in_context("The attempt's record was changed while no operator ran, so it was reviewed again. ");
            Some(AttemptResult::failure(Reason::ValidationFailed, cause).without_retry())
        }
        // The attempt goes on, and is checked again once the policies can answer.
        Err(Hold::Unavailable(_) | Hold::Loading(_)) => None,
    }
}

/// Copies what the policies have set from the record to the memory. Seals it in the record too, if this process trusts
/// it and the attempt is under way.
pub(super) fn seal(seen: &Observed, out: &mut Outcome) {
    out.memory.admitted.clone_from(&out.record.admitted);
    if out.memory.trusts_admitted
        && out.status.phase.is_active()
        && let Some(started) = &out.status.start_time
    {
        out.record.admission_seal = seen
            .modes
            .admission_seal(&seen.job.metadata.uid, started.0, &out.record);
    }
}
