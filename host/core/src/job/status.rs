//! Every change to a RayJob's status.

use std::ops::Deref;

use jiff::Timestamp;
use rayprism_api::condition::{self, Conditions, MODE_HEALTHY, POLICIES_MET, whole_seconds};
use rayprism_api::guest::{self, Event, Fault, JobView, Retry};
use rayprism_api::text::{MESSAGE_BYTES, keep_end, without_escapes};
use rayprism_api::{AttemptRecord, JobStatus, Phase, RayCluster, RayClusterStatus, RayJob, RayJobStatus, Reason, keys};

use super::Verdict;
use crate::actions::Change;
use crate::policy::{self, Ruling};

/// An event's note has 1,024 bytes, and a traceback has its cause at the end.
const EVENT_MESSAGE_BYTES: usize = 800;

/// Anyone may read it, and only this file changes it.
#[derive(Clone)]
pub(super) struct Status {
    status: RayJobStatus,
    now: Timestamp,
    /// Whether a head waits for this to be written.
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
        Self {
            status: job.status.clone(),
            now,
            is_awaited: false,
        }
    }

    pub fn say(&mut self, message: impl Into<String>) {
        self.status.message = without_escapes(&message.into());
    }

    pub fn wait(&mut self, is_suspended: bool, message: String) {
        self.status.phase = if is_suspended { Phase::Suspended } else { Phase::New };
        (self.status.reason, self.status.message) = (String::new(), message);
    }

    pub fn refuse(&mut self, message: String) {
        if self.message != message {
            self.status.conditions.remove(condition::FAILED);
        }
        self.status.phase = Phase::ValidationFailed;
        (self.status.reason, self.status.message) = (Reason::ValidationFailed.to_string(), message);
    }

    pub fn begin(&mut self, record: &AttemptRecord) {
        let status = &mut self.status;
        (status.phase, status.start_time) = (Phase::Initializing, Some(whole_seconds(self.now)));
        (status.job_id, status.ray_cluster_name) = (record.job_id.clone(), record.cluster.clone());
        (status.reason, status.message) = Default::default();
    }

    /// The start time, which is now if there was none.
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

    /// `None` for a guest that works.
    pub fn set_guest_health(&mut self, fault: Option<(&Fault, &str)>) {
        let (reason, message) = fault.map_or(("PlanAccepted", ""), |(fault, message)| (fault.reason(), message));
        self.status
            .conditions
            .set(MODE_HEALTHY, fault.is_none(), reason, message, self.now);
    }

    /// Only a job that its policies object to, or that waits for one that is broken, has the condition.
    pub fn set_policy_health(&mut self, ruling: &Ruling) {
        let (reason, message) = match ruling {
            Ruling::Admitted => return self.status.conditions.remove(POLICIES_MET),
            Ruling::Waits { is_loading: true, .. } => return,
            Ruling::Waits { message, .. } => (policy::UNAVAILABLE, message),
            Ruling::Refused { message, .. } => (policy::REFUSED, message),
        };
        self.status
            .conditions
            .set(POLICIES_MET, false, reason, message, self.now);
    }

    pub fn mirror_cluster(&mut self, RayCluster { metadata, status, .. }: &RayCluster) {
        let has_new_head = status.head.pod_name != self.ray_cluster_status.head.pod_name;
        self.is_awaited = has_new_head && metadata.flag(keys::HEAD_RUNS_ONCE);
        self.status.ray_cluster_status = status.clone();
    }

    pub fn mirror_ray(&mut self, job: &JobView) {
        let (status, now) = (&mut self.status, self.now);
        if let Some(record) = job.record() {
            status.job_status = Some(record.status);
            status.ray_job_info.start_time = record.started_at.map(whole_seconds);
            let ended = record
                .ended_at
                .or(record.status.is_final().then_some(now))
                .map(whole_seconds);
            status.ray_job_info.end_time = status.ray_job_info.end_time.take().or(ended);
        }
        let is_silent = matches!(job, JobView::Unreachable(_)) && status.phase == Phase::Running;
        let silent_since = status
            .job_status_check_failure_start_time
            .take()
            .unwrap_or_else(|| whole_seconds(now));
        status.job_status_check_failure_start_time = is_silent.then_some(silent_since);
        status.message = job
            .record()
            .map(|record| without_escapes(&record.message))
            .unwrap_or_default();
    }

    /// An attempt that has run does not go back to waiting.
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

    /// Leads to Complete, Failed or Retrying.
    pub fn conclude(&mut self, verdict: Verdict, backoff_limit: i32) {
        let status = &mut self.status;
        status.reason = verdict.reason.map(|reason| reason.to_string()).unwrap_or_default();
        status.message = without_escapes(&verdict.message);
        status.job_status = verdict.job_status.or(status.job_status);
        status.job_status_check_failure_start_time = None;
        status.failed = status.failed.saturating_add(verdict.failed.into());
        if verdict.failed && verdict.retry != Retry::Never && status.failed <= backoff_limit {
            status.phase = Phase::Retrying;
            return;
        }
        status.phase = if verdict.failed { Phase::Failed } else { Phase::Complete };
        status.succeeded = (!verdict.failed && status.job_status == Some(JobStatus::Succeeded)).into();
        status.end_time = Some(whole_seconds(self.now));
    }

    /// Drops all that belongs to the attempt that has been taken down, but for the name of its cluster.
    pub fn reset(&mut self) {
        let RayJobStatus {
            phase,
            ray_cluster_name,
            start_time,
            failed,
            succeeded,
            conditions,
            ..
        } = std::mem::take(&mut self.status);
        let phase = if phase == Phase::Suspending {
            Phase::Suspended
        } else {
            Phase::New
        };
        self.status = RayJobStatus {
            phase,
            ray_cluster_name,
            start_time,
            failed,
            succeeded,
            conditions,
            ..Default::default()
        };
    }

    pub fn forget_cluster(&mut self) {
        self.status.ray_cluster_name.clear();
    }

    /// The status to write, with the conditions that follow from it, and how it differs from the job's.
    pub fn finish(self, job: &RayJob) -> (RayJobStatus, Change) {
        let Self {
            mut status,
            now,
            is_awaited,
        } = self;
        status.message = keep_end(&status.message, MESSAGE_BYTES);
        let reason = if status.reason.is_empty() {
            status.phase.to_string()
        } else {
            status.reason.clone()
        };
        for (name, holds) in [
            (condition::COMPLETE, status.phase == Phase::Complete),
            (
                condition::FAILED,
                matches!(status.phase, Phase::Failed | Phase::ValidationFailed),
            ),
            (condition::SUSPENDED, status.phase == Phase::Suspended),
        ] {
            if !holds {
                status.conditions.remove(name);
            } else if !status.conditions.is_true(name) {
                status
                    .conditions
                    .set(name, true, &reason, &keep_end(&status.message, 256), now);
            }
        }
        match status
            .job_status_check_failure_start_time
            .as_ref()
            .filter(|_| status.phase == Phase::Running)
        {
            Some(since) => status.conditions.set(
                condition::RAY_REACHABLE,
                false,
                "RayUnreachable",
                &status.message,
                since.0,
            ),
            None => status.conditions.remove(condition::RAY_REACHABLE),
        }
        // A job that ended under KubeRay is left exactly as it is.
        if !job.status.phase.is_final() || job.status.observed_generation != 0 {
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

fn change(old: &RayJobStatus, new: &RayJobStatus) -> Change {
    // The stock CRD prunes conditions. If they alone were reason enough to write, it would never stop.
    let conditions = if old.conditions.0.is_empty() {
        Conditions::default()
    } else {
        new.conditions.clone()
    };
    let mut new = RayJobStatus {
        conditions,
        ..new.clone()
    };
    if new == *old {
        return Change::None;
    }
    // A cluster's progress, and Ray's PENDING, which rarely lasts, can wait a moment.
    let progress = std::mem::replace(
        &mut new.ray_cluster_status,
        RayClusterStatus::clone(&old.ray_cluster_status),
    );
    if new.job_status == Some(JobStatus::Pending) && new.phase == Phase::Running {
        (new.job_status, new.message, new.ray_job_info) =
            (old.job_status, old.message.clone(), old.ray_job_info.clone());
    }
    if new == *old && progress.state == old.ray_cluster_status.state {
        Change::Minor
    } else {
        Change::Major
    }
}

/// The event that follows from a change of status. It is recorded once that change has been written.
pub fn event_between(old: &RayJobStatus, new: &RayJobStatus) -> Option<Event> {
    let (reason, message) = (&new.reason, keep_end(new.message.trim(), EVENT_MESSAGE_BYTES));
    let is_silent = |status: &RayJobStatus| status.job_status_check_failure_start_time.is_some();
    let failure = |next| {
        format!(
            "Failure {} ({reason}), and {next} attempt follows: {message}",
            new.failed
        )
    };
    match new.phase {
        Phase::Retrying if old.phase != new.phase => Some(Event::warning("AttemptFailed", failure("another"))),
        Phase::Failed if old.phase != new.phase => Some(Event::warning("JobFailed", failure("no"))),
        Phase::Running if is_silent(new) && !is_silent(old) => Some(Event::warning("RayUnreachable", message)),
        Phase::Running if is_silent(old) && !is_silent(new) => Some(Event::normal("RayReachable", "Ray answers again")),
        _ => None,
    }
}
