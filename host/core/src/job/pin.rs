//! Finding an attempt's guest by a record that the job's author can edit.

use std::sync::Arc;

use rayprism_api::guest::Guest;
use rayprism_api::text::keep_start;
use rayprism_api::{AttemptRecord, Phase, RayJob, keys};

use super::modes::{GuestFailure, Modes, Resolution, disabled};
use crate::cause::{Cause, CauseKind};

/// The guest of an attempt that has started.
pub(super) enum Pinned {
    Ready(Arc<dyn Guest>),
    Loading(Cause),
    Unavailable(GuestFailure),
}

impl Pinned {
    pub fn ready(&self) -> Option<&dyn Guest> {
        match self {
            Self::Ready(guest) => Some(&**guest),
            Self::Loading(_) | Self::Unavailable(_) => None,
        }
    }
}

/// The attempt's mode, as it is known from anything but its record.
pub(super) struct KnownMode<'a> {
    pub name: &'a str,
    /// Whether this process has seen the attempt run in that mode. If it has not, a valid seal overrules the name.
    pub is_remembered: bool,
}

/// Returns a record for an attempt that has none. KubeRay started the attempt, a tool wiped the annotation, or `stored`
/// belongs to a retry that did not get as far as its status.
pub(super) fn adopt(job: &RayJob, mode: &KnownMode, stored: &AttemptRecord) -> AttemptRecord {
    // A job that is Retrying has already counted this attempt as failed.
    let is_uncounted = job.status.phase != Phase::Retrying;
    let number_by_failures = job.status.failed.unsigned_abs().saturating_add(is_uncounted.into());
    AttemptRecord {
        uid: job.metadata.uid.clone(),
        // Only the record counts the attempts that were suspended, and each number has a log of its own.
        number: number_by_failures.max(stored.number.saturating_sub(1)),
        cluster: job.status.ray_cluster_name.clone(),
        failures: stored.failures.clone(),
        spent_job_ids: stored.spent_job_ids.clone(),
        mode: mode.name.to_owned(),
        ..AttemptRecord::default()
    }
}

/// Returns the attempt's guest. If that is ready, puts its revision and its seal into `record`.
///
/// A pin with no valid seal, such as the blank one that `mode repin` writes, can only ask for the current revision of
/// the mode that the attempt already has. A record whose mode is not the `known` one counts as tampered with, unless
/// its seal is valid and this process has not seen the attempt run.
pub(super) fn resolve(job: &RayJob, record: &mut AttemptRecord, known: &KnownMode, modes: &dyn Modes) -> Pinned {
    let is_blank = record.revision.is_empty();
    let resolution = if is_blank {
        modes.current(job, &record.mode)
    } else {
        modes.pinned(job, record)
    };
    let cause = match resolution {
        Resolution::Ready { guest, seal } => {
            let is_sealed = !is_blank && seal == record.seal;
            if known.name == record.mode || (is_sealed && !known.is_remembered) {
                record.revision = guest.revision().to_owned();
                record.seal = seal;
                return Pinned::Ready(guest);
            }
            CauseKind::RecordTampered.because(format!(
                "the annotation {} has been tampered with: the attempt's mode is {}",
                keys::ATTEMPT,
                known.name
            ))
        }
        Resolution::Loading(cause) => return Pinned::Loading(cause),
        Resolution::Unknown { .. } => {
            CauseKind::UnknownMode.because(format!("there is no mode {}", keep_start(&record.mode, 63)))
        }
        Resolution::Disabled { by } => disabled(&by, &record.mode),
        Resolution::Broken(cause) => cause,
    };
    Pinned::Unavailable(GuestFailure::unavailable(cause))
}
