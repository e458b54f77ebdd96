//! From what was observed of a RayJob to what is to be done.

use rayprism_api::RayJobStatus;
use rayprism_api::guest::EndingCause;

use super::evidence::EventQuery;
use super::log_task::{LogTask, RunningLog};
use super::memory::Memory;
use super::observe::Observed;
use super::outcome::Outcome;
use super::ray::RayTask;
use super::state::State;
use super::{active, admitted, edits, ending, finished, pending, pools, record, supervisors};
use crate::decision::Decision;

#[derive(Clone, Debug, PartialEq)]
pub struct JobDecision {
    pub kubernetes: Decision<RayJobStatus>,
    /// What to ask of Ray from now on. It takes effect after the effects, and before the status.
    pub ray: Option<RayTask>,
    /// The log of a running driver, whose last lines are to be followed.
    pub running_log: Option<RunningLog>,
    /// The log that is being saved.
    pub log: Option<LogTask>,
    /// What to look up in events. The answers go into [`Memory::evidence`], for a decision that follows at once.
    pub event_queries: Vec<EventQuery>,
}

/// Applies the rules of the job's state, and then those of every state. Returns the decision, and the memory that the
/// next observation needs.
pub fn decide(seen: &Observed) -> (JobDecision, Memory) {
    let mut out = Outcome::new(seen);
    match seen.state {
        State::Pending | State::Refused | State::Suspended => pending::start(seen, &mut out),
        State::Active => active::run(seen, &mut out),
        State::Ending(EndingCause::Deletion) => ending::finalize_deletion(seen, &mut out),
        State::Ending(cause) => ending::tear_down(seen, &mut out, cause),
        State::Finished => finished::clean_up(seen, &mut out),
        State::Unscheduled | State::Closed | State::Foreign => {}
    }
    supervisors::supervise(seen, &mut out);
    let is_left_alone = matches!(seen.state, State::Unscheduled | State::Foreign);
    let may_write_status = !is_left_alone && !seen.job.metadata.is_deleting();
    if may_write_status {
        pools::delete_unnamed_clusters(seen, &mut out);
    }
    edits::report_ignored(seen, &mut out);
    if !out.is_deferred {
        admitted::seal(seen, &mut out);
        supervisors::publish_outputs(&mut out);
    }
    // This comes last, since it saves the final record, and reorders or drops the effects so far.
    record::save(seen, &mut out);

    let status = may_write_status.then(|| out.status.finish(seen.job));
    let (kubernetes, pacing) = out.actions.finish(status);
    let is_idle = kubernetes.effects.is_empty() && kubernetes.status.is_none() && kubernetes.wake_at.is_none();
    let is_settled = is_idle
        && seen.state == State::Finished
        && finished::has_nothing_left(seen, &out.record)
        && out.supervision.is_at_rest();
    let mode_reads_pods = supervisors::does_mode_read_pods(seen);
    let memory = Memory {
        pacing,
        supervision: out.supervision.finish(&supervisors::scene(seen), mode_reads_pods),
        settled_at: is_settled.then(|| seen.job.metadata.resource_version.clone()),
        ..out.memory
    };
    let decision = JobDecision {
        kubernetes,
        ray: out.task,
        running_log: out.running_log,
        log: out.log,
        event_queries: out.event_queries,
    };
    (decision, memory)
}
