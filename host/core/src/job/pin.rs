//! Finding an attempt's guest by a record that the job's author can edit.

use std::sync::Arc;

use rayprism_api::guest::{Fault, Guest};
use rayprism_api::text::keep_start;
use rayprism_api::{AttemptRecord, Phase, RayJob, keys};

use super::modes::disabled;
use super::{Modes, Resolution};

pub(super) enum Pinned {
    Ready(Arc<dyn Guest>),
    /// With what the job waits for.
    Loading(String),
    Unavailable(Fault),
}

impl Pinned {
    pub fn ready(&self) -> Option<&dyn Guest> {
        if let Self::Ready(guest) = self {
            Some(&**guest)
        } else {
            None
        }
    }
}

/// The attempt's mode by all but its record.
pub(super) struct KnownMode<'a> {
    pub name: &'a str,
    /// Whether this process has seen the attempt run in it. Otherwise a valid seal overrules it.
    pub is_remembered: bool,
}

/// A record for an attempt that has none: KubeRay started it, a tool wiped the annotation, or `stored`
/// is that of a retry which did not get as far as its status.
pub(super) fn adopt(job: &RayJob, mode: &KnownMode, stored: &AttemptRecord) -> AttemptRecord {
    let by_failures = job
        .status
        .failed
        .unsigned_abs()
        .saturating_add((job.status.phase != Phase::Retrying).into());
    AttemptRecord {
        uid: job.metadata.uid.clone(),
        // Only the record counts the attempts that were suspended, and each number has a log of its own.
        number: by_failures.max(stored.number.saturating_sub(1)),
        cluster: job.status.ray_cluster_name.clone(),
        failures: stored.failures.clone(),
        spent_job_ids: stored.spent_job_ids.clone(),
        mode: mode.name.to_owned(),
        ..AttemptRecord::default()
    }
}

/// The attempt's guest, to which `record` is then pinned.
///
/// A pin with no valid seal, such as the blank one that `mode repin` writes, can only ask for the current revision of
/// the mode that the attempt already has.
pub(super) fn resolve(job: &RayJob, record: &mut AttemptRecord, known: &KnownMode, modes: &dyn Modes) -> Pinned {
    let is_blank = record.revision.is_empty();
    let cause = match if is_blank {
        modes.current(job, &record.mode)
    } else {
        modes.pinned(job, record)
    } {
        Resolution::Ready { guest, seal } => {
            let is_sealed = !is_blank && seal == record.seal;
            if known.name == record.mode || (is_sealed && !known.is_remembered) {
                (record.revision, record.seal) = (guest.revision().to_owned(), seal);
                return Pinned::Ready(guest);
            }
            format!(
                "the annotation {} has been tampered with: the attempt's mode is {}",
                keys::ATTEMPT,
                known.name
            )
        }
        Resolution::Loading(cause) => return Pinned::Loading(cause),
        Resolution::Unknown { .. } => format!("there is no mode {}", keep_start(&record.mode, 63)),
        Resolution::Disabled { by } => disabled(&by, &record.mode),
        Resolution::Broken(cause) => cause,
    };
    Pinned::Unavailable(Fault::Unavailable(cause))
}
