//! From what was observed of a RayCronJob to what is to be done.

use jiff::Timestamp;
use rayprism_api::condition::whole_seconds;
use rayprism_api::cron::{ConcurrencyPolicy, Settings};
use rayprism_api::guest::Event;
use rayprism_api::text::keep_start;
use rayprism_api::{Kind, Meta, RayCronJobStatus, RayJob, validate};

use super::job::draft;
use super::observe::{Due, MAX_MISSED_TICKS, Observed, State};
use super::progress::{Fate, Progress};
use crate::actions::{Actions, Change, EventReasons, Pacing};
use crate::decision::{Decision, Effect};
use crate::time::after;

/// How much of a job's message fits in an event's note, which has 1,024 bytes.
const CAUSE_BYTES: usize = 800;

/// Says that a tick gets no job in this decision, and stays due. An event has the cause.
struct Postponed;

/// Returns the decision, and what the next observation needs to know of it.
pub fn decide(seen: &Observed) -> (Decision<RayCronJobStatus>, Pacing) {
    let mut actions = Actions::new(seen.now, current_pacing(seen));
    // Whatever has become of the spec since, a job that has been created must get to start.
    let mut tick_to_save = seen.unsaved_tick;
    match &seen.state {
        State::Deleting => {}
        State::Invalid(violations) => actions.warn("InvalidRayCronJobSpec", validate::describe(violations)),
        State::Suspended(settings) => {
            let generation = seen.cron_job.metadata.generation;
            let message = format!("Generation {generation} is suspended, and creates no jobs");
            actions.report_once(Event::normal("SuspendedRayCronJob", message));
            trim_history(seen, &mut actions, settings);
        }
        State::Waiting { settings, next_tick } => wait(seen, &mut actions, settings, *next_tick),
        State::Due(settings, due) => match run_tick(seen, &mut actions, settings.concurrency, due) {
            // The history is left to the next decision, since a long one should not delay the saving of the tick.
            Ok(()) => tick_to_save = tick_to_save.max(Some(due.tick)),
            Err(Postponed) => wait(seen, &mut actions, settings, due.next_tick),
        },
    }

    let status = tick_to_save.map(|tick| RayCronJobStatus {
        last_schedule_time: Some(whole_seconds(tick)),
    });
    actions.finish(status.map(|status| (status, Change::Major)))
}

/// Returns the pacing, keeping only the failed writes of the job that is due and of jobs that exist. Each tick's job
/// has another name, so the others would pile up.
fn current_pacing(seen: &Observed) -> Pacing {
    let is_due = |name: &str| matches!(&seen.state, State::Due(_, due) if due.job.metadata.name == name);
    let exists = |name: &str| seen.jobs.iter().any(|job| job.metadata().name == name);
    let mut pacing = seen.pacing.clone();
    pacing
        .failed_writes
        .retain(|target| is_due(&target.name) || exists(&target.name));
    pacing
}

/// Waits for the next tick, and trims the history meanwhile.
fn wait(seen: &Observed, actions: &mut Actions, settings: &Settings, next_tick: Option<Timestamp>) {
    if let Some(next_tick) = next_tick {
        actions.wake_by(next_tick);
    }
    trim_history(seen, actions, settings);
}

/// Deals with the earlier jobs, warns of missed ticks, and creates the tick's job. On success the tick may be saved.
///
/// If a job of that name exists, nothing is deleted or created, and the tick succeeds. When that job is not this
/// RayCronJob's, the tick is lost, with a warning.
fn run_tick(seen: &Observed, actions: &mut Actions, policy: ConcurrencyPolicy, due: &Due) -> Result<(), Postponed> {
    let tick = due.tick;
    let Some(existing) = &due.existing else {
        make_way(seen, actions, policy, tick)?;
        report_missed_ticks(actions, due);
        let created = actions.create(draft(seen.cron_job, &due.job), "RayJob");
        return created.map_err(|_| Postponed);
    };
    report_missed_ticks(actions, due);
    if !existing.is_controlled_by(&seen.cron_job.metadata) {
        let message = format!("The tick at {tick} gets no job: the name {} is taken", existing.name);
        actions.warn("MissedSchedule", message);
    }
    Ok(())
}

fn report_missed_ticks(actions: &mut Actions, due: &Due) {
    let Due { tick, missed, .. } = due;
    let Some(first) = missed.first() else { return };
    let count = missed.len();
    let bound = if count < MAX_MISSED_TICKS { "" } else { "At least " };
    let message = format!("{bound}{count} tick(s) since {first} were missed. Only the latest, at {tick}, gets a job");
    actions.warn("MissedSchedule", message);
}

/// Deletes or waits for each earlier job, as its [`Fate`] says. On success the tick's own job may be created. Every job
/// is dealt with, even after one has postponed the tick.
fn make_way(
    seen: &Observed,
    actions: &mut Actions,
    policy: ConcurrencyPolicy,
    tick: Timestamp,
) -> Result<(), Postponed> {
    let mut result = Ok(());
    for job in &seen.jobs {
        match job.fate(policy) {
            Fate::Ignored => {}
            // A failed deletion postpones the tick, or jobs that never start would pile up.
            Fate::Superseded => result = result.and(supersede(actions, &job.resource, tick)),
            // The tick waits until the job has gone.
            Fate::Stopped => {
                stop(actions, job.metadata(), tick);
                result = Err(Postponed);
            }
            Fate::Awaited => {
                report_awaited(actions, job.metadata());
                result = Err(Postponed);
            }
        }
    }
    result
}

/// Deletes a job that never started, unless it has changed since it was observed, and warns that its tick is missed.
/// Fails while the backoff of a failed deletion runs.
fn supersede(actions: &mut Actions, job: &RayJob, tick: Timestamp) -> Result<(), Postponed> {
    let deletion = Effect::delete_unchanged(&Kind::RAY_JOB, &job.metadata);
    if let Err(failure) = actions.attempt(deletion) {
        actions.warn("FailedToDeleteRayJob", failure.cause.message);
        return Err(Postponed);
    }
    // The job's own status goes with it, so the event keeps the cause.
    let cause = keep_start(&job.status.message, CAUSE_BYTES);
    let name = &job.metadata.name;
    let message = format!("RayJob {name} never started, and the tick at {tick} replaces it. {cause}");
    actions.warn("MissedSchedule", message.trim_end());
    Ok(())
}

/// Deletes a job that runs, unless it has changed since it was observed.
fn stop(actions: &mut Actions, job: &Meta, tick: Timestamp) {
    let deletion = Effect::delete_unchanged(&Kind::RAY_JOB, job);
    let message = format!("Deleted RayJob {}, which the tick at {tick} replaces", job.name);
    let reasons = EventReasons {
        done: "DeletedRayJob",
        failed: "FailedToDeleteRayJob",
    };
    // A failure gets a warning, and the job goes on holding the tick back.
    _ = actions.write(deletion, reasons, message);
}

fn report_awaited(actions: &mut Actions, job: &Meta) {
    let verb = if job.is_deleting() { "go" } else { "end" };
    let message = format!("The next job waits for RayJob {} to {verb}", job.name);
    actions.report_once(Event::normal("JobAlreadyActive", message));
}

/// Deletes the succeeded jobs and the failed jobs that are beyond their history limits.
fn trim_history(seen: &Observed, actions: &mut Actions, settings: &Settings) {
    keep_newest(seen, actions, Progress::Succeeded, settings.successful_jobs_limit);
    keep_newest(seen, actions, Progress::Failed, settings.failed_jobs_limit);
}

/// Deletes all but the newest `limit` of the deletable jobs that ended with `outcome`. A job whose log may still be on
/// its way to the store is left for a later reconcile.
fn keep_newest(seen: &Observed, actions: &mut Actions, outcome: Progress, limit: usize) {
    let history = seen
        .jobs
        .iter()
        .filter(|job| job.progress == outcome && job.is_deletable());
    for job in history.rev().skip(limit) {
        if let Some(ended) = &job.resource.status.end_time
            && !actions.elapsed_or_requeue(after(ended.0, seen.log_saving_time))
        {
            continue;
        }
        // A failure gets a warning, and holds nothing up.
        _ = actions.delete(Effect::delete_unchanged(&Kind::RAY_JOB, job.metadata()), "RayJob");
    }
}
