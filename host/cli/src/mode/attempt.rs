//! Says whether a job has an attempt under way, and so is pinned to a revision of its mode.

use rayprism_api::{AttemptRecord, Phase, RayJob};

/// Says whether the job has an attempt under way. One that is being ended for a retry or a suspension still counts,
/// since its guest is called for the teardown.
pub fn has_attempt(job: &RayJob) -> bool {
    job.status.phase.is_active() || matches!(job.status.phase, Phase::Retrying | Phase::Suspending)
}

/// Returns the record of the attempt under way. A record that is left from an attempt that has ended does not count.
pub fn current_attempt(job: &RayJob) -> Option<AttemptRecord> {
    if !has_attempt(job) {
        return None;
    }
    AttemptRecord::stored(job)
}

/// Returns the record of the attempt that the job's status describes, whether or not that has ended. There is none for
/// a job that waits to start, or that has failed before an attempt could.
pub fn described_attempt(job: &RayJob) -> Option<AttemptRecord> {
    if !job.status.phase.is_final() {
        return current_attempt(job);
    }
    AttemptRecord::stored(job).filter(|record| record.number > 0 && record.is_current(job))
}
