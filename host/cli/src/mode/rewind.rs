//! Takes the end of an attempt back, so that its guest can be called as it was for the last time.

use jiff::{SignedDuration, Timestamp};
use rayprism_api::supervision::{SealedRecord, SupervisionRecord};
use rayprism_api::{AttemptRecord, JobStatus, Json, Meta, Phase, RayJob, RayJobStatus, keys};

/// A job as it was stored just before its attempt ended.
pub struct Rewound {
    pub job: RayJob,
    ended: Timestamp,
}

impl Rewound {
    /// Returns `None` unless the attempt has succeeded or failed.
    pub fn of(job: &RayJob, record: &AttemptRecord) -> Option<Self> {
        let ended = match job.status.phase {
            Phase::Complete | Phase::Failed => job.status.end_time.as_ref()?.0,
            Phase::Retrying => record.ended?,
            _ => return None,
        };
        let mut job = job.clone();
        let was_free = job.status.phase == Phase::Retrying && record.failures.last().is_some_and(|last| last.is_free);
        if job.status.phase != Phase::Complete && !was_free {
            job.status.failed = job.status.failed.saturating_sub(1).max(0);
        }
        reopen(&mut job.status, ended);
        forget_supervisors_end(&mut job.metadata);
        Some(Self { job, ended })
    }

    /// Returns the attempt's end, and then ever earlier times back to its start. At a deadline the host ends an attempt
    /// without a call, so the last call may have come before the end.
    pub fn times(&self) -> impl Iterator<Item = Timestamp> {
        let started = self.job.status.start_time.as_ref().map_or(self.ended, |time| time.0);
        let steps = (0..32).map(|power| SignedDuration::from_secs((1 << power) - 1));
        let earlier = steps.map_while(|step| self.ended.checked_sub(step).ok());
        earlier.take_while(move |time| *time > started).chain([started])
    }
}

/// Takes out of a status what the end of its attempt has put there. A result that Ray had given by then stays.
fn reopen(status: &mut RayJobStatus, ended: Timestamp) {
    let was_stopped_by_host = status.job_status == Some(JobStatus::Stopped) && status.phase != Phase::Complete;
    let in_ray = &mut status.ray_job_info;
    // The status has whole seconds, and Ray has a clock of its own.
    let is_in_time = |time: Timestamp| time.duration_since(ended) < SignedDuration::from_mins(1);
    let had_result = in_ray.end_time.as_ref().is_some_and(|time| is_in_time(time.0)) && !was_stopped_by_host;
    if !had_result {
        in_ray.end_time = None;
        status.job_status = in_ray.start_time.is_some().then_some(JobStatus::Running);
        status.message.clear();
    }

    let has_run =
        status.phase == Phase::Complete || status.job_status.is_some() || status.ray_cluster_status.is_ready();
    status.phase = if has_run { Phase::Running } else { Phase::Initializing };
    status.reason.clear();
    status.end_time = None;
    status.succeeded = 0;
}

/// The record needs no seal, since only the operator checks that.
fn forget_supervisors_end(job: &mut Meta) {
    let Some(record) = SupervisionRecord::unverified(job) else {
        return;
    };
    let unsealed = SealedRecord {
        record: Json::of(&SupervisionRecord { end: None, ..record }),
        seal: String::new(),
    };
    let annotation = Json::of(&unsealed).text().to_owned();
    job.annotations
        .edit(|annotations| annotations.insert(keys::SUPERVISION.to_owned(), annotation));
}
