//! Every change to a RayJob's status.

use std::ops::Deref;

use jiff::Timestamp;
use rayprism_api::condition::{self, Conditions, MODE_HEALTHY, POLICIES_MET, RAY_REACHABLE, whole_seconds};
use rayprism_api::guest::{self, Event, Fault, JobView, Retry};
use rayprism_api::text::{MESSAGE_BYTES, keep_end, without_escapes};
use rayprism_api::{AttemptRecord, JobStatus, Phase, RayCluster, RayJob, RayJobStatus, Reason, StringMap, keys};

use super::attempt_result::AttemptResult;
use crate::actions::Change;
use crate::cause::{Cause, CauseKind};
use crate::policy::Hold;

/// An event's note has 1,024 bytes, and a traceback has its cause at the end.
const EVENT_MESSAGE_BYTES: usize = 800;
/// A condition only repeats the end of the job's message.
const CONDITION_MESSAGE_BYTES: usize = 256;

/// A job's status while a decision is being made. Anyone may read it, and only this file changes it.
#[derive(Clone)]
pub(super) struct Status {
    /// Its message is without the kind of cause, which [`Self::finish`] adds.
    status: RayJobStatus,
    cause_kind: CauseKind,
    now: Timestamp,
    /// Whether a head waits behind its scheduling gate until this status is written.
    is_awaited: bool,
}

impl Deref for Status {
    type Target = RayJobStatus;

    fn deref(&self) -> &RayJobStatus {
        &self.status
    }
}

impl Status {
    pub fn stored(job: &RayJob, now: Timestamp) -> Self {
        let Cause { kind, message } = Cause::from_status(&job.status.message);
        Self {
            status: RayJobStatus {
                message,
                ..job.status.clone()
            },
            cause_kind: kind,
            now,
            is_awaited: false,
        }
    }

    /// Returns the job's message, with its kind.
    pub fn cause(&self) -> Cause {
        self.cause_kind.because(&self.message)
    }

    pub fn set_cause(&mut self, cause: &Cause) {
        self.status.message = without_escapes(&cause.message);
        self.cause_kind = cause.kind;
    }

    /// The job has no attempt, and waits for its suspension to end or else for `cause` to pass.
    pub fn wait(&mut self, is_suspended: bool, cause: &Cause) {
        self.status.phase = if is_suspended { Phase::Suspended } else { Phase::New };
        self.status.reason.clear();
        self.set_cause(cause);
    }

    pub fn refuse(&mut self, cause: &Cause) {
        let earlier = self.cause();
        self.status.phase = Phase::ValidationFailed;
        self.status.reason = Reason::ValidationFailed.to_string();
        self.set_cause(cause);
        if self.message != earlier.message {
            // `finish` sets the condition anew, with the new message.
            self.status.conditions.remove(condition::FAILED);
        }
    }

    /// Starts the attempt that `record` describes.
    pub fn begin(&mut self, record: &AttemptRecord) {
        self.status.phase = Phase::Initializing;
        self.status.start_time = Some(whole_seconds(self.now));
        self.status.job_id.clone_from(&record.job_id);
        self.status.ray_cluster_name.clone_from(&record.cluster);
        self.status.reason.clear();
        self.set_cause(&Cause::default());
    }

    /// Returns the start time, and sets it to now if there was none.
    pub fn ensure_started(&mut self) -> Timestamp {
        self.status.start_time.get_or_insert(whole_seconds(self.now)).0
    }

    pub fn set_job_id(&mut self, id: &str) {
        self.status.job_id = id.to_owned();
    }

    pub fn set_dashboard(&mut self, address: String) {
        self.status.dashboard_url = address;
    }

    pub fn set_job_status(&mut self, status: JobStatus) {
        self.status.job_status = Some(status);
    }

    pub fn set_outputs(&mut self, outputs: StringMap) {
        self.status.outputs = outputs;
    }

    pub fn set_mode_healthy(&mut self) {
        self.status
            .conditions
            .set(MODE_HEALTHY, true, "PlanAccepted", "", self.now);
    }

    pub fn set_mode_unhealthy(&mut self, fault: &Fault, message: &str) {
        self.status
            .conditions
            .set(MODE_HEALTHY, false, fault.reason(), message, self.now);
    }

    /// The condition is there only while it is false. Policies that are loading say nothing new.
    pub fn set_policies_met(&mut self, permission: &Result<(), Hold>) {
        match permission {
            Ok(()) => self.status.conditions.remove(POLICIES_MET),
            Err(Hold::Loading(_)) => {}
            Err(hold) => {
                self.status
                    .conditions
                    .set(POLICIES_MET, false, hold.reason(), &hold.cause().message, self.now);
            }
        }
    }

    pub fn mirror_cluster(&mut self, cluster: &RayCluster) {
        let has_new_head = cluster.status.head.pod_name != self.ray_cluster_status.head.pod_name;
        self.is_awaited = has_new_head && cluster.metadata.flag(keys::HEAD_RUNS_ONCE);
        self.status.ray_cluster_status = cluster.status.clone();
    }

    /// Copies Ray's view of the job into the status, and records since when Ray has been unreachable.
    pub fn mirror_ray(&mut self, view: &JobView) {
        let now = self.now;
        let status = &mut self.status;
        if let Some(in_ray) = view.record() {
            status.job_status = Some(in_ray.status);
            status.ray_job_info.start_time = in_ray.started_at.map(whole_seconds);
            // Ray may give no end time. The time of this reconcile then stands in, and must not move later.
            if status.ray_job_info.end_time.is_none() {
                let ended = in_ray.ended_at.or(in_ray.status.is_final().then_some(now));
                status.ray_job_info.end_time = ended.map(whole_seconds);
            }
        }
        if matches!(view, JobView::Unreachable(_)) && status.phase == Phase::Running {
            status
                .job_status_check_failure_start_time
                .get_or_insert(whole_seconds(now));
        } else {
            status.job_status_check_failure_start_time = None;
        }
        // This replaces the last reconcile's cause. Later steps set that again if it still holds.
        let message = view.record().map_or("", |in_ray| &in_ray.message);
        self.set_cause(&CauseKind::Unknown.because(message));
    }

    /// Moves to the phase that the guest plans, except that an attempt which has run does not go back to waiting.
    pub fn advance(&mut self, planned: guest::Phase) {
        self.status.phase = match (self.phase, planned) {
            (Phase::Running, _) | (_, guest::Phase::Running) => Phase::Running,
            (_, guest::Phase::Waiting) => Phase::Waiting,
            _ => Phase::Initializing,
        };
    }

    pub fn suspend(&mut self) {
        self.status.phase = Phase::Suspending;
    }

    /// Moves to Complete, Failed or Retrying.
    pub fn conclude(&mut self, result: AttemptResult, backoff_limit: i32) {
        self.set_cause(&result.cause);
        let status = &mut self.status;
        status.reason = result.reason.map(|reason| reason.to_string()).unwrap_or_default();
        status.job_status = result.job_status.or(status.job_status);
        status.job_status_check_failure_start_time = None;
        if result.is_retry_free {
            status.phase = Phase::Retrying;
            return;
        }
        if result.failed {
            status.failed = status.failed.saturating_add(1);
            if result.retry != Retry::Never && status.failed <= backoff_limit {
                status.phase = Phase::Retrying;
                return;
            }
        }
        status.phase = if result.failed { Phase::Failed } else { Phase::Complete };
        status.succeeded = (!result.failed && status.job_status == Some(JobStatus::Succeeded)).into();
        status.end_time = Some(whole_seconds(self.now));
    }

    /// Drops all that belongs to an attempt that has been taken down, except for the name of its cluster.
    pub fn reset(&mut self) {
        let old = std::mem::take(&mut self.status);
        self.status = RayJobStatus {
            phase: if old.phase == Phase::Suspending {
                Phase::Suspended
            } else {
                Phase::New
            },
            ray_cluster_name: old.ray_cluster_name,
            start_time: old.start_time,
            failed: old.failed,
            succeeded: old.succeeded,
            outputs: old.outputs,
            conditions: old.conditions,
            ..RayJobStatus::default()
        };
        self.cause_kind = CauseKind::Unknown;
    }

    pub fn forget_cluster(&mut self) {
        self.status.ray_cluster_name.clear();
    }

    /// Returns the status to write, with the conditions that follow from it, and how it differs from the job's.
    pub fn finish(self, job: &RayJob) -> (RayJobStatus, Change) {
        let Self {
            mut status,
            cause_kind,
            now,
            is_awaited,
        } = self;
        status.message = keep_end(&status.message, MESSAGE_BYTES);
        set_phase_conditions(&mut status, now);
        set_ray_reachable(&mut status);
        status.message = cause_kind.because(&status.message).to_status();

        // KubeRay sets no generation, and a job that ended under it is left exactly as it is.
        let has_ended_under_kuberay = job.status.phase.is_final() && job.status.observed_generation == 0;
        if !has_ended_under_kuberay {
            status.observed_generation = job.metadata.generation;
        }
        let change = if is_awaited {
            Change::Major
        } else {
            change(&job.status, &status)
        };
        (status, change)
    }
}

/// Sets whichever of the conditions Complete, Failed and Suspended matches the phase, and removes the others.
fn set_phase_conditions(status: &mut RayJobStatus, now: Timestamp) {
    let matching = match status.phase {
        Phase::Complete => Some(condition::COMPLETE),
        Phase::Failed | Phase::ValidationFailed => Some(condition::FAILED),
        Phase::Suspended => Some(condition::SUSPENDED),
        _ => None,
    };
    for name in [condition::COMPLETE, condition::FAILED, condition::SUSPENDED] {
        if Some(name) != matching {
            status.conditions.remove(name);
        }
    }
    let Some(name) = matching else { return };
    // The condition goes on saying why its phase began, whatever the job's message says later.
    if status.conditions.is_true(name) {
        return;
    }
    let reason = if status.reason.is_empty() {
        status.phase.to_string()
    } else {
        status.reason.clone()
    };
    let message = keep_end(&status.message, CONDITION_MESSAGE_BYTES);
    status.conditions.set(name, true, &reason, &message, now);
}

fn set_ray_reachable(status: &mut RayJobStatus) {
    match &status.job_status_check_failure_start_time {
        Some(since) if status.phase == Phase::Running => {
            status
                .conditions
                .set(RAY_REACHABLE, false, "RayUnreachable", &status.message, since.0);
        }
        _ => status.conditions.remove(RAY_REACHABLE),
    }
}

fn change(old: &RayJobStatus, new: &RayJobStatus) -> Change {
    let mut new = new.clone();
    // KubeRay's CRD prunes conditions. If they alone were reason enough to write, the writes would never stop.
    if old.conditions.0.is_empty() {
        new.conditions = Conditions::default();
    }
    if new == *old {
        return Change::None;
    }
    if new.ray_cluster_status.state != old.ray_cluster_status.state {
        return Change::Major;
    }
    // A cluster's progress can wait a moment, and so can Ray's PENDING, which rarely lasts. These are undone here, to
    // see whether anything else has changed.
    new.ray_cluster_status = old.ray_cluster_status.clone();
    if new.job_status == Some(JobStatus::Pending) && new.phase == Phase::Running {
        new.job_status = old.job_status;
        new.message.clone_from(&old.message);
        new.ray_job_info = old.ray_job_info.clone();
    }
    if new == *old { Change::Minor } else { Change::Major }
}

/// Returns the event that follows from a change of status. It is recorded once that change has been written.
pub fn event_between(old: &RayJobStatus, new: &RayJobStatus) -> Option<Event> {
    let message = keep_end(Cause::from_status(&new.message).message.trim(), EVENT_MESSAGE_BYTES);
    let is_silent = |status: &RayJobStatus| status.job_status_check_failure_start_time.is_some();
    let failure = |next| {
        format!(
            "Failure {} ({}), and {next} attempt follows: {message}",
            new.failed, new.reason
        )
    };
    match new.phase {
        Phase::Retrying if old.phase != new.phase && old.failed == new.failed => {
            let message = format!(
                "A failure that does not count ({}), and another attempt follows: {message}",
                new.reason
            );
            Some(Event::warning("AttemptFailed", message))
        }
        Phase::Retrying if old.phase != new.phase => Some(Event::warning("AttemptFailed", failure("another"))),
        Phase::Failed if old.phase != new.phase => Some(Event::warning("JobFailed", failure("no"))),
        Phase::Running if is_silent(new) && !is_silent(old) => Some(Event::warning("RayUnreachable", message)),
        Phase::Running if is_silent(old) && !is_silent(new) => Some(Event::normal("RayReachable", "Ray answers again")),
        _ => None,
    }
}
