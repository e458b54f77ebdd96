//! What the job controller and the command line ask about a RayCronJob.

use jiff::Timestamp;
use rayprism_api::cron::{Settings, tick_of};
use rayprism_api::{Meta, RayCronJob, RayJob, Violation};

use super::check::{Checked, check};
use super::job::job_at;
use super::progress::{Fate, OwnedJob};
use crate::config::Config;
use crate::world::World;

/// Returns the tick in the status.
pub(super) fn saved_tick(cron_job: &RayCronJob) -> Option<Timestamp> {
    cron_job.status.last_schedule_time.as_ref().map(|time| time.0)
}

/// Returns the time that the schedule goes on from: the tick in the status, or else the RayCronJob's creation.
pub fn last_tick(cron_job: &RayCronJob) -> Option<Timestamp> {
    let created = cron_job.metadata.creation_timestamp.as_ref().map(|time| time.0);
    saved_tick(cron_job).or(created)
}

/// Returns the job that the first tick after `now` would get, or the violations of an invalid RayCronJob. Suspension is
/// ignored, and a schedule with no further tick gives the job of a tick at `now`.
pub fn next_job(cron_job: &RayCronJob, config: &Config, now: Timestamp) -> Result<RayJob, Vec<Violation>> {
    let Checked { spec, schedule, .. } = check(cron_job, config)?;
    // An `@every` schedule counts from its last tick, so the search starts at a tick and not at `now`.
    let latest = match last_tick(cron_job) {
        Some(last) => schedule.latest_tick(last, now).unwrap_or(last),
        None => now,
    };
    let next = schedule.ticks_after(latest).next().unwrap_or(now);
    Ok(job_at(&cron_job.metadata, &spec, next))
}

/// Returns the name of a job that a tick would have to wait for, if one were due.
pub fn awaited_job(cron_job: &RayCronJob, world: &dyn World, now: Timestamp) -> Option<String> {
    let policy = Settings::of(&cron_job.metadata).ok()?.concurrency;
    let jobs = OwnedJob::all(&cron_job.metadata, world, now);
    let awaited = jobs.iter().find(|job| job.fate(policy) == Fate::Awaited)?;
    Some(awaited.metadata().name.clone())
}

/// Returns whether `job` belongs to a RayCronJob that has yet to save the job's tick.
pub(crate) fn is_tick_unsaved(job: &Meta, world: &dyn World) -> bool {
    let Some(controller) = job.controller() else {
        return false;
    };
    let Some(cron_job) = world.cron_job(&job.namespace, &controller.name) else {
        return false;
    };
    job.is_controlled_by(&cron_job.metadata) && saved_tick(&cron_job) < tick_of(job)
}
