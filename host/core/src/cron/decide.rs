//! From what was observed of a RayCronJob to what is to be done.

use jiff::Timestamp;
use rayprism_api::condition::whole_seconds;
use rayprism_api::cron::{ConcurrencyPolicy, Settings};
use rayprism_api::guest::Event;
use rayprism_api::text::keep_start;
use rayprism_api::{Kind, RayCronJobStatus, RayJob, validate};

use super::Observed;
use super::job::draft;
use super::observe::{Due, MOST_COUNTED, State};
use super::progress::{Fate, Progress};
use crate::actions::{Actions, Change, EventReasons};
use crate::time::after;
use crate::{Decision, Effect, Pacing};

/// An event's note has 1,024 bytes.
const CAUSE_BYTES: usize = 800;

/// Also returns what the next observation needs to know of this decision.
pub fn decide(seen: &Observed) -> (Decision<RayCronJobStatus>, Pacing) {
    let mut actions = Actions::new(seen.now, current_pacing(seen));
    // Whatever has become of the spec since, a job that has been created must get to start.
    let mut saved = seen.unsaved_tick;
    match &seen.state {
        State::Deleting => {}
        State::Refused(violations) => actions.warn("InvalidRayCronJobSpec", validate::describe(violations)),
        State::Suspended(settings) => {
            let message = format!(
                "Generation {} is suspended, and creates no jobs",
                seen.cron_job.metadata.generation
            );
            actions.report_once(Event::normal("SuspendedRayCronJob", message));
            trim_history(seen, &mut actions, settings);
        }
        State::Waiting(settings, next) => {
            if let Some(next) = next {
                actions.wake_by(*next);
            }
            trim_history(seen, &mut actions, settings);
        }
        State::Due(settings, due) => {
            if run(seen, &mut actions, settings.concurrency, due) {
                saved = saved.max(Some(due.tick));
            } else {
                if let Some(next) = due.next_tick {
                    actions.wake_by(next);
                }
                // Otherwise this waits until the tick is saved, which a long history should not delay.
                trim_history(seen, &mut actions, settings);
            }
        }
    }
    let status = saved.map(|tick| RayCronJobStatus {
        last_schedule_time: Some(whole_seconds(tick)),
    });
    actions.finish(status.map(|status| (status, Change::Major)))
}

/// Each tick has another name, so the refusals of earlier ones would pile up.
fn current_pacing(seen: &Observed) -> Pacing {
    let is_due = |name: &str| matches!(&seen.state, State::Due(_, due) if due.job.metadata.name == name);
    let exists = |name: &str| seen.jobs.iter().any(|child| child.job.metadata.name == name);
    let mut pacing = seen.pacing.clone();
    pacing
        .failed_writes
        .retain(|target| is_due(&target.name) || exists(&target.name));
    pacing
}

/// Returns whether the tick is done with.
fn run(seen: &Observed, actions: &mut Actions, policy: ConcurrencyPolicy, due: &Due) -> bool {
    let Due {
        tick, job, existing, ..
    } = due;
    let owner = &seen.cron_job.metadata;
    if existing.is_none() && !make_way(seen, actions, policy, *tick) {
        return false;
    }
    report_missed_ticks(actions, due);
    match existing {
        None => actions.create(draft(seen.cron_job, job), "RayJob").is_ok(),
        Some(existing) if existing.is_controlled_by(owner) => true,
        Some(existing) => {
            let message = format!("The tick at {tick} gets no job: the name {} is taken", existing.name);
            actions.warn("MissedSchedule", message);
            true
        }
    }
}

fn report_missed_ticks(actions: &mut Actions, Due { tick, missed, .. }: &Due) {
    let Some(first) = missed.first() else { return };
    let bound = if missed.len() < MOST_COUNTED { "" } else { "At least " };
    let count = missed.len();
    let message = format!("{bound}{count} tick(s) since {first} were missed. Only the latest, at {tick}, gets a job");
    actions.warn("MissedSchedule", message);
}

/// Deletes the earlier jobs that the tick replaces. Returns whether its own job may be created now.
fn make_way(seen: &Observed, actions: &mut Actions, policy: ConcurrencyPolicy, tick: Timestamp) -> bool {
    let mut is_clear = true;
    for child in &seen.jobs {
        let metadata = &child.job.metadata;
        match child.fate(policy) {
            Fate::Ignored => {}
            // If it cannot be deleted, another job beside it would start the pile that this is to prevent.
            Fate::Superseded => is_clear &= supersede(actions, &child.job, tick),
            Fate::Stopped => {
                let message = format!("Deleted RayJob {}, which the tick at {tick} replaces", metadata.name);
                let deletion = Effect::delete_unchanged(&Kind::RAY_JOB, metadata);
                let reasons = EventReasons {
                    done: "DeletedRayJob",
                    failed: "FailedToDeleteRayJob",
                };
                // A failure gets a warning, and the job goes on holding the tick back.
                _ = actions.write(deletion, reasons, message);
                is_clear = false;
            }
            Fate::Awaited => {
                let end = if metadata.is_deleting() { "go" } else { "end" };
                let message = format!("The next job waits for RayJob {} to {end}", metadata.name);
                actions.report_once(Event::normal("JobAlreadyActive", message));
                is_clear = false;
            }
        }
    }
    is_clear
}

/// Deletes a job that never started, unless it has changed since it was observed. Returns whether that can be tried.
fn supersede(actions: &mut Actions, job: &RayJob, tick: Timestamp) -> bool {
    if let Err(failure) = actions.attempt(Effect::delete_unchanged(&Kind::RAY_JOB, &job.metadata)) {
        actions.warn("FailedToDeleteRayJob", failure.cause.message);
        return false;
    }
    // The job's own status goes with it.
    let cause = keep_start(&job.status.message, CAUSE_BYTES);
    let message = format!(
        "RayJob {} never started, and the tick at {tick} replaces it. {cause}",
        job.metadata.name
    );
    actions.warn("MissedSchedule", message.trim_end());
    true
}

/// Deletes the oldest of the jobs that have ended.
fn trim_history(seen: &Observed, actions: &mut Actions, settings: &Settings) {
    let limits = [
        (Progress::Succeeded, settings.successful_jobs_limit),
        (Progress::Failed, settings.failed_jobs_limit),
    ];
    for (outcome, limit) in limits {
        let newest_first = seen
            .jobs
            .iter()
            .rev()
            .filter(|child| child.progress == outcome && child.is_deletable());
        for child in newest_first.skip(limit) {
            let ended = child.job.status.end_time.as_ref();
            if ended.is_none_or(|ended| actions.elapsed_or_requeue(after(ended.0, seen.saving_time))) {
                _ = actions.delete(Effect::delete_unchanged(&Kind::RAY_JOB, &child.job.metadata), "RayJob");
            }
        }
    }
}
