//! All that a decision about a RayCronJob rests on.

use jiff::{SignedDuration, Timestamp};
use rayprism_api::cron::{Settings, tick_of};
use rayprism_api::{Meta, RayCronJob, RayJob, Violation};

use super::check::{Checked, check};
use super::job::{job_at, job_name};
use super::progress::OwnedJob;
use super::queries::{last_tick, saved_tick};
use crate::actions::Pacing;
use crate::config::Config;
use crate::world::World;

/// Counting missed ticks costs time, and nobody needs to know how many more there were.
pub(super) const MAX_MISSED_TICKS: usize = 100;

/// Where an observation comes from.
pub struct Sources<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub world: &'a dyn World,
}

/// A RayCronJob and its jobs, at one moment.
pub struct Observed<'a> {
    pub(super) now: Timestamp,
    pub(super) cron_job: &'a RayCronJob,
    pub(super) pacing: &'a Pacing,
    pub(super) state: State,
    /// The RayCronJob's jobs, oldest first.
    pub(super) jobs: Vec<OwnedJob>,
    /// The latest tick that has a job, if it is later than the one in the status.
    pub(super) unsaved_tick: Option<Timestamp>,
    /// For how long after its end a job's log may be on its way to the store.
    pub(super) log_saving_time: SignedDuration,
}

pub(super) enum State {
    Deleting,
    Invalid(Vec<Violation>),
    Suspended(Settings),
    /// No tick is due.
    Waiting {
        settings: Settings,
        next_tick: Option<Timestamp>,
    },
    Due(Settings, Box<Due>),
}

/// The latest tick that has come, and that the status does not have yet.
pub(super) struct Due {
    pub tick: Timestamp,
    /// The job that the tick is to get.
    pub job: RayJob,
    /// The job that has that name already.
    pub existing: Option<Meta>,
    /// The earlier ticks that have no job, oldest first, up to [`MAX_MISSED_TICKS`].
    pub missed: Vec<Timestamp>,
    pub next_tick: Option<Timestamp>,
}

pub fn observe<'a>(cron_job: &'a RayCronJob, pacing: &'a Pacing, sources: &Sources) -> Observed<'a> {
    let &Sources { now, config, world } = sources;
    let state = state(cron_job, sources);
    let jobs = OwnedJob::all(&cron_job.metadata, world, now);
    let unsaved_tick = unsaved_tick(cron_job, &jobs, now);
    let log_saving_time = if config.logs.has_store {
        config.logs.timeout
    } else {
        SignedDuration::ZERO
    };
    Observed {
        now,
        cron_job,
        pacing,
        state,
        jobs,
        unsaved_tick,
        log_saving_time,
    }
}

fn state(cron_job: &RayCronJob, sources: &Sources) -> State {
    if cron_job.metadata.is_deleting() {
        return State::Deleting;
    }
    match check(cron_job, sources.config) {
        Err(violations) => State::Invalid(violations),
        Ok(checked) if checked.spec.suspend => State::Suspended(checked.settings),
        Ok(checked) => follow_schedule(cron_job, &checked, sources),
    }
}

/// Returns `Due` for the latest tick that has come since `last_tick`, or `Waiting` if none has.
fn follow_schedule(cron_job: &RayCronJob, checked: &Checked, sources: &Sources) -> State {
    let metadata = &cron_job.metadata;
    let schedule = &checked.schedule;
    let last = last_tick(cron_job).unwrap_or(sources.now);
    let Some(tick) = schedule.latest_tick(last, sources.now) else {
        return State::Waiting {
            settings: checked.settings,
            next_tick: schedule.ticks_after(last).next(),
        };
    };

    let job_of = |tick| sources.world.job(&metadata.namespace, &job_name(metadata, tick));
    let earlier_ticks = schedule.ticks_after(last).take_while(|earlier| *earlier < tick);
    let missed = earlier_ticks.filter(|earlier| job_of(*earlier).is_none());
    let due = Due {
        tick,
        job: job_at(metadata, &checked.spec, tick),
        existing: job_of(tick).map(|job| job.metadata.clone()),
        missed: missed.take(MAX_MISSED_TICKS).collect(),
        next_tick: schedule.ticks_after(tick).next(),
    };
    State::Due(checked.settings, Box::new(due))
}

/// Returns the latest tick that has come and has a job, if it is later than the one in the status.
fn unsaved_tick(cron_job: &RayCronJob, jobs: &[OwnedJob], now: Timestamp) -> Option<Timestamp> {
    let ticks = jobs.iter().filter_map(|job| tick_of(job.metadata()));
    let newest = ticks.filter(|tick| *tick <= now).max();
    if newest > saved_tick(cron_job) { newest } else { None }
}
