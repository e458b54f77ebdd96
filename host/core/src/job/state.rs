//! Where a job stands, which decides what is observed of it and which rules apply.

use rayprism_api::cluster::is_ours;
use rayprism_api::guest::EndingCause;
use rayprism_api::{AttemptRecord, Phase, RayJob, RayJobSpec, keys};

/// How the message of a job that cannot take a record begins. Having none, it is known by this.
pub(super) const NO_ROOM: &str = "metadata: the operator cannot add its annotation rayprism.dev/attempt";

/// The words of the rules that release ddb3db2 had, and that are gone.
const LIFTED_RULES: [&str; 5] = [
    "characters, and may have 47",
    "metadata.name: must be lower-case letters, digits and dashes",
    "spec.suspend: cannot be used with clusterSelector",
    "spec.backoffLimit: must be 0: nobody would submit",
    "spec.submitterPodTemplate: cannot be used: the submitter runs in the head Pod",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    /// Its RayCronJob has yet to save the tick that it was created for.
    Unscheduled,
    /// Its next attempt has yet to start.
    Pending,
    /// We refused it, and validate it again whenever it or its mode changes.
    Refused,
    Suspended,
    Active,
    /// The attempt is being taken down. Once begun that finishes, whatever the spec says by then.
    Ending(EndingCause),
    Finished,
    /// There is nothing more for us to do.
    Closed,
    /// `managedBy` names another controller.
    Foreign,
}

impl State {
    pub fn of(job: &RayJob, spec: &RayJobSpec, record: &AttemptRecord) -> Self {
        match job.status.phase {
            _ if !is_ours(spec.managed_by.as_deref()) => Self::Foreign,
            _ if job.metadata.is_deleting() => match job.metadata.has_finalizer(keys::JOB_FINALIZER) {
                true => Self::Ending(EndingCause::Deletion),
                false => Self::Closed,
            },
            Phase::New => Self::Pending,
            // One that KubeRay refused has no record. It may have run, so it stays as it is.
            Phase::ValidationFailed if record.uid.is_empty() && !job.status.message.starts_with(NO_ROOM) => {
                Self::Closed
            }
            Phase::ValidationFailed if has_lifted_refusal(job, record) => Self::Closed,
            Phase::ValidationFailed => Self::Refused,
            Phase::Suspended => Self::Suspended,
            Phase::Initializing | Phase::Waiting | Phase::Running => Self::Active,
            Phase::Retrying => Self::Ending(EndingCause::Retry),
            Phase::Suspending => Self::Ending(EndingCause::Suspend),
            Phase::Complete | Phase::Failed => Self::Finished,
        }
    }

    /// Whether this decision may start an attempt.
    pub fn may_start(self) -> bool {
        matches!(
            self,
            Self::Pending | Self::Refused | Self::Suspended | Self::Ending(EndingCause::Retry)
        )
    }
}

/// An upgrade must not start jobs that their authors gave up on long ago, so these wait for an edit to their spec.
fn has_lifted_refusal(RayJob { metadata, status, .. }: &RayJob, record: &AttemptRecord) -> bool {
    let is_unchanged = status.observed_generation == metadata.generation && record.refused_by.is_empty();
    is_unchanged && LIFTED_RULES.iter().any(|words| status.message.contains(words))
}
