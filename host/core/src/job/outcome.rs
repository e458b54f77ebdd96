//! A decision about a RayJob, while it is being made.

use rayprism_api::condition::whole_seconds;
use rayprism_api::guest::Retry;
use rayprism_api::job::{Failure, REMEMBERED_FAILURES};
use rayprism_api::text::keep_end;
use rayprism_api::{AttemptRecord, Phase, keys};

use super::state::State;
use super::status::Status;
use super::{LogTask, Memory, Observed, RayTask, RunningLog, Verdict};
use crate::actions::Actions;

/// The record travels with every write of the job, so it keeps only the end of each message.
const REMEMBERED_MESSAGE_BYTES: usize = 200;

/// It starts as the job is, and only what has changed by the end is written.
pub(super) struct Outcome {
    pub status: Status,
    pub record: AttemptRecord,
    pub holds_finalizer: bool,
    pub actions: Actions,
    /// What to ask of Ray from now on.
    pub task: Option<RayTask>,
    pub running_log: Option<RunningLog>,
    pub log: Option<LogTask>,
    pub memory: Memory,
}

impl Outcome {
    pub fn new(seen: &Observed) -> Self {
        let mut memory = seen.memory.clone();
        if seen.ready_guest().is_some() {
            (memory.mode, memory.loading_since) = (Some(seen.record.mode.clone()), None);
        }
        let mut record = seen.record.clone();
        if matches!(seen.state, State::Active | State::Finished) {
            record.admitted = memory.reviews.admitted.clone().or(record.admitted);
        }
        // What the policies have found counts only while they cover the job, and it may yet run.
        let may_run = matches!(seen.state, State::Active) || seen.next_guest.is_some();
        if !may_run || seen.policies.is_empty() {
            (memory.reviews.job, memory.reviews.plan) = Default::default();
        }
        Self {
            status: Status::stored(seen.job, seen.now),
            record,
            holds_finalizer: seen.job.metadata.has_finalizer(keys::JOB_FINALIZER),
            actions: Actions::new(seen.now, std::mem::take(&mut memory.pacing)),
            task: None,
            running_log: None,
            log: None,
            memory,
        }
    }

    pub fn conclude(&mut self, seen: &Observed, verdict: Verdict) {
        let keeps_cluster = verdict.retry == Retry::SameCluster;
        self.status.conclude(verdict, seen.spec().backoff_limit);
        self.task = None;
        if self.status.phase == Phase::Retrying {
            let (attempt, failures) = (self.record.number, &mut self.record.failures);
            failures.retain(|earlier| earlier.attempt != attempt);
            let message = keep_end(self.status.message.trim(), REMEMBERED_MESSAGE_BYTES);
            failures.push(Failure {
                attempt,
                reason: self.status.reason.clone(),
                message,
            });
            failures.drain(..failures.len().saturating_sub(REMEMBERED_FAILURES));
            (self.record.keep_cluster, self.record.ended) = (keeps_cluster, Some(whole_seconds(seen.now).0));
        }
    }

    pub fn suspend(&mut self, seen: &Observed) {
        self.status.suspend();
        (self.task, self.record.ended) = (None, Some(whole_seconds(seen.now).0));
    }
}
