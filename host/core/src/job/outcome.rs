//! A decision about a RayJob, while it is being made.

use rayprism_api::condition::whole_seconds;
use rayprism_api::guest::Retry;
use rayprism_api::supervision::ClusterAction;
use rayprism_api::{AttemptRecord, Phase, keys};

use super::attempt_result::AttemptResult;
use super::evidence::EventQuery;
use super::log_task::{LogTask, RunningLog};
use super::memory::{Memory, Reviews};
use super::observe::Observed;
use super::ray::RayTask;
use super::retry::{self, AwaitsPolicies};
use super::state::State;
use super::status::Status;
use super::supervisors;
use crate::actions::Actions;
use crate::cause::Cause;
use crate::supervision::Supervision;

/// An outcome starts as the job is, and only what has changed by the end is written.
pub(super) struct Outcome {
    pub status: Status,
    pub record: AttemptRecord,
    pub supervision: Supervision,
    /// What a supervisor has chosen to do to a finished job's cluster, with the name of its policy.
    pub cluster_action: Option<(String, ClusterAction)>,
    pub holds_finalizer: bool,
    pub actions: Actions,
    /// What to ask of Ray from now on.
    pub task: Option<RayTask>,
    pub running_log: Option<RunningLog>,
    pub log: Option<LogTask>,
    pub event_queries: Vec<EventQuery>,
    /// Whether the changes to the status and the record have been left to the next decision.
    pub is_deferred: bool,
    pub memory: Memory,
}

impl Outcome {
    /// Starts from the job as it was observed, and brings the memory of its mode and its reviews up to date.
    pub fn new(seen: &Observed) -> Self {
        let mut memory = seen.memory.clone();
        if seen.ready_guest().is_some() {
            memory.mode = Some(seen.record.mode.clone());
            memory.loading_since = None;
        }
        let mut record = seen.record.clone();
        // This undoes an edit by the job's author to what the policies have set.
        if matches!(seen.state, State::Active | State::Finished) && memory.admitted.is_some() {
            record.admitted.clone_from(&memory.admitted);
        }
        // A job counts as breaking a policy only while the policy covers it, and while it may yet run.
        let may_run = seen.state == State::Active || seen.next_guest.is_some();
        if !may_run || seen.gate.selection.is_empty() {
            memory.reviews = Reviews {
                lifecycle: memory.reviews.lifecycle,
                ..Reviews::default()
            };
        }
        let mut actions = Actions::new(seen.now, std::mem::take(&mut memory.pacing));
        let mut supervision = Supervision::open(
            &supervisors::scene(seen),
            &seen.supervision,
            std::mem::take(&mut memory.supervision),
            &mut actions,
        );
        // A job whose guests have saved nothing needs no record for this, and nor does a first attempt.
        if seen.state == State::Active && record.number > 1 && supervision.record.serial > 0 {
            supervision.record.attempt = record.number;
        }
        if memory.end.is_some() {
            supervision.record.end.clone_from(&memory.end);
        }
        Self {
            status: Status::stored(seen.job, seen.now),
            record,
            supervision,
            cluster_action: None,
            holds_finalizer: seen.job.metadata.has_finalizer(keys::JOB_FINALIZER),
            actions,
            task: None,
            running_log: None,
            log: None,
            event_queries: Vec::new(),
            is_deferred: false,
            memory,
        }
    }

    /// Returns the cause that events last gave for `query`. Asks for the events to be read if they never were, or if
    /// that is due again. Otherwise asks for a reconcile when it will be due.
    pub fn ask_events(&mut self, query: EventQuery) -> Option<Cause> {
        let Some(answer) = self.memory.evidence.answer_to(&query) else {
            self.event_queries.push(query);
            return None;
        };
        let cause = answer.cause.clone();
        if self.actions.elapsed_or_requeue(answer.refresh.retry_at) {
            self.event_queries.push(query);
        }
        cause
    }

    /// Takes back the changes to the status and the record. The next decision makes them again.
    pub fn defer(&mut self, seen: &Observed) {
        // The memory keeps what the policies have set, and `new` puts it back into the next decision's record.
        self.memory.admitted = self.record.admitted.take();
        self.status = Status::stored(seen.job, seen.now);
        self.record = seen.stored_record.clone();
        self.is_deferred = true;
    }

    /// Moves the job to Complete, Failed or Retrying, and stops asking Ray. For a retry, the record notes the failure,
    /// its time, and whether the cluster is to be kept.
    ///
    /// Supervisors have a say in what follows a failed attempt. While they load, this leaves the job as it is.
    pub fn conclude(&mut self, seen: &Observed, mut result: AttemptResult) {
        let mut chosen_retry = None;
        if result.failed && seen.state == State::Active {
            match retry::decide(seen, self, &mut result) {
                Ok(chosen) => chosen_retry = chosen,
                Err(AwaitsPolicies) => return,
            }
        }
        let keeps_cluster = result.retry == Retry::SameCluster;
        self.status.conclude(result, seen.spec().backoff_limit);
        self.task = None;
        if self.status.phase == Phase::Retrying {
            retry::remember_failure(seen, self, chosen_retry);
            self.record.keep_cluster = keeps_cluster;
            self.record.ended = Some(whole_seconds(seen.now).0);
        }
    }

    /// Moves the job to Suspending, stops asking Ray, and records the time. Later decisions take the attempt down.
    pub fn suspend(&mut self, seen: &Observed) {
        self.status.suspend();
        self.task = None;
        self.record.ended = Some(whole_seconds(seen.now).0);
    }
}
