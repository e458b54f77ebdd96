//! Where a job stands, which decides what is observed of it and which rules apply.

use rayprism_api::cluster::is_ours;
use rayprism_api::guest::EndingCause;
use rayprism_api::{AttemptRecord, Phase, RayJob, RayJobSpec, keys};

use crate::cause::{Cause, CauseKind};

/// Stored data: format versions 1 and 2 name no kind of cause, and begin a `NoRoomForRecord` with this text.
const STORED_NO_ROOM: &str = "metadata: the operator cannot add its annotation rayprism.dev/attempt";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    /// The job's RayCronJob has yet to save the tick that it was created for.
    Unscheduled,
    /// The next attempt has yet to start.
    Pending,
    /// We refused the job, and validate it again whenever it, its mode or its policies change.
    Refused,
    Suspended,
    Active,
    /// The attempt is being taken down. Once begun, that finishes whatever the spec says by then.
    Ending(EndingCause),
    Finished,
    /// There is nothing more for us to do.
    Closed,
    /// `managedBy` names another controller.
    Foreign,
}

impl State {
    pub fn of(job: &RayJob, spec: &RayJobSpec, record: &AttemptRecord) -> Self {
        if !is_ours(spec.managed_by.as_deref()) {
            return Self::Foreign;
        }
        if job.metadata.is_deleting() {
            let has_our_finalizer = job.metadata.has_finalizer(keys::JOB_FINALIZER);
            return if has_our_finalizer {
                Self::Ending(EndingCause::Deletion)
            } else {
                Self::Closed
            };
        }
        match job.status.phase {
            Phase::New => Self::Pending,
            Phase::ValidationFailed if is_refused_by_us(job, record) => Self::Refused,
            // A job that KubeRay refused may have run before, so it stays as it is.
            Phase::ValidationFailed => Self::Closed,
            Phase::Suspended => Self::Suspended,
            Phase::Initializing | Phase::Waiting | Phase::Running => Self::Active,
            Phase::Retrying => Self::Ending(EndingCause::Retry),
            Phase::Suspending => Self::Ending(EndingCause::Suspend),
            Phase::Complete | Phase::Failed => Self::Finished,
        }
    }

    /// Returns whether a decision in this state may start an attempt.
    pub fn may_start(self) -> bool {
        matches!(
            self,
            Self::Pending | Self::Refused | Self::Suspended | Self::Ending(EndingCause::Retry)
        )
    }
}

/// Tells our refusal from KubeRay's. Every job that we refuse gets a record, or else a message that says it has no room
/// for one.
fn is_refused_by_us(job: &RayJob, record: &AttemptRecord) -> bool {
    let message = &job.status.message;
    !record.uid.is_empty()
        || Cause::from_status(message).kind == CauseKind::NoRoomForRecord
        || message.starts_with(STORED_NO_ROOM)
}
