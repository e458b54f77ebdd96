//! All that a decision about a RayCronJob rests on.

use jiff::{SignedDuration, Timestamp};
use rayprism_api::cron::{Schedule, Settings, tick_of};
use rayprism_api::{Meta, RayCronJob, RayCronJobSpec, RayJob, Violation, validate};

use super::job::{job_at, job_name};
use super::progress::{Child, Fate};
use crate::admission::check_job;
use crate::{Config, Pacing, World};

/// Counting costs time, and nobody needs to know how many more there were.
pub(super) const MOST_COUNTED: usize = 100;

/// Where an observation comes from.
pub struct Sources<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub world: &'a dyn World,
}

pub struct Observed<'a> {
    pub(super) now: Timestamp,
    pub(super) cron_job: &'a RayCronJob,
    pub(super) pacing: &'a Pacing,
    pub(super) state: State,
    /// Its jobs, oldest first.
    pub(super) jobs: Vec<Child>,
    /// The latest tick that has a job, if it is later than the one in status.
    pub(super) unsaved_tick: Option<Timestamp>,
    /// For how long after its end a job's log may be on its way to the store.
    pub(super) saving_time: SignedDuration,
}

pub(super) enum State {
    Deleting,
    Refused(Vec<Violation>),
    Suspended(Settings),
    /// With its next tick.
    Waiting(Settings, Option<Timestamp>),
    Due(Settings, Box<Due>),
}

/// The latest tick that has come.
pub(super) struct Due {
    pub tick: Timestamp,
    pub job: RayJob,
    /// The job that has that name already.
    pub existing: Option<Meta>,
    /// The first of the earlier ticks that have no job.
    pub missed: Vec<Timestamp>,
    pub next_tick: Option<Timestamp>,
}

/// What a valid RayCronJob asks for.
struct Checked {
    spec: RayCronJobSpec,
    schedule: Schedule,
    settings: Settings,
}

pub fn observe<'a>(cron_job: &'a RayCronJob, pacing: &'a Pacing, sources: &Sources) -> Observed<'a> {
    let &Sources { now, config, world } = sources;
    let state = match check(cron_job, config) {
        _ if cron_job.metadata.is_deleting() => State::Deleting,
        Err(violations) => State::Refused(violations),
        Ok(checked) if checked.spec.suspend => State::Suspended(checked.settings),
        Ok(checked) => follow_schedule(cron_job, &checked, sources),
    };
    let jobs = Child::all(&cron_job.metadata, world, now);
    let saved = cron_job.status.last_schedule_time.as_ref().map(|time| time.0);
    let newest = jobs
        .iter()
        .filter_map(|child| tick_of(&child.job.metadata))
        .filter(|tick| *tick <= now)
        .max();
    let unsaved_tick = newest.filter(|tick| Some(*tick) > saved);
    let saving_time = if config.logs.has_store {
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
        saving_time,
    }
}

fn follow_schedule(cron_job: &RayCronJob, checked: &Checked, &Sources { now, world, .. }: &Sources) -> State {
    let Checked {
        spec,
        schedule,
        settings,
    } = checked;
    let metadata = &cron_job.metadata;
    let last = last_tick(cron_job).unwrap_or(now);
    let Some(tick) = schedule.latest_tick(last, now) else {
        return State::Waiting(*settings, schedule.ticks_after(last).next());
    };
    let existing = |tick| {
        world
            .job(&metadata.namespace, &job_name(metadata, tick))
            .map(|job| job.metadata.clone())
    };
    let earlier = schedule.ticks_after(last).take_while(|earlier| *earlier < tick);
    let due = Due {
        tick,
        job: job_at(metadata, spec, tick),
        existing: existing(tick),
        missed: earlier
            .filter(|tick| existing(*tick).is_none())
            .take(MOST_COUNTED)
            .collect(),
        next_tick: schedule.ticks_after(tick).next(),
    };
    State::Due(*settings, Box::new(due))
}

/// The name of a job that a tick would have to wait for, if one were due.
pub fn awaited_job(cron_job: &RayCronJob, world: &dyn World, now: Timestamp) -> Option<String> {
    let policy = Settings::of(&cron_job.metadata).ok()?.concurrency;
    let jobs = Child::all(&cron_job.metadata, world, now);
    let awaited = jobs.iter().find(|child| child.fate(policy) == Fate::Awaited)?;
    Some(awaited.job.metadata.name.clone())
}

/// The time that the schedule goes on from.
pub fn last_tick(RayCronJob { metadata, status, .. }: &RayCronJob) -> Option<Timestamp> {
    status
        .last_schedule_time
        .as_ref()
        .or(metadata.creation_timestamp.as_ref())
        .map(|time| time.0)
}

/// The job of the first tick after `now`, or why there will be none.
pub fn next_job(cron_job: &RayCronJob, config: &Config, now: Timestamp) -> Result<RayJob, Vec<Violation>> {
    let Checked { spec, schedule, .. } = check(cron_job, config)?;
    let latest = last_tick(cron_job).map_or(now, |last| schedule.latest_tick(last, now).unwrap_or(last));
    Ok(job_at(
        &cron_job.metadata,
        &spec,
        schedule.ticks_after(latest).next().unwrap_or(now),
    ))
}

fn check(cron_job: &RayCronJob, config: &Config) -> Result<Checked, Vec<Violation>> {
    let spec: RayCronJobSpec = cron_job.spec.parse("spec").map_err(|violation| vec![violation])?;
    let mut violations = validate::cron_job_name(&cron_job.metadata.name);
    let of_job = check_job(&job_at(&cron_job.metadata, &spec, Timestamp::UNIX_EPOCH), config).violations;
    let of_job = of_job
        .into_iter()
        .filter(|violation| violation.field != "metadata.name");
    violations.extend(of_job.map(|it| Violation {
        field: in_template(&it.field),
        ..it
    }));
    let schedule = spec
        .parse_schedule(&config.time_zone)
        .map_err(|violation| violations.push(violation));
    let settings = Settings::of(&cron_job.metadata).map_err(|wrong| violations.extend(wrong));
    match (schedule, settings) {
        (Ok(schedule), Ok(settings)) if violations.is_empty() => Ok(Checked {
            spec,
            schedule,
            settings,
        }),
        _ => Err(violations),
    }
}

/// A job's field, or a message that begins with one, as the RayCronJob's author knows it.
pub(crate) fn in_template(text: &str) -> String {
    text.strip_prefix("spec.")
        .map_or(text.to_owned(), |rest| format!("spec.jobTemplate.{rest}"))
}

/// Whether this is a RayCronJob's job, and that has yet to save its tick.
pub(crate) fn is_tick_unsaved(job: &Meta, world: &dyn World) -> bool {
    let owner = job
        .controller()
        .and_then(|owner| world.cron_job(&job.namespace, &owner.name));
    let owner = owner.filter(|owner| job.is_controlled_by(&owner.metadata));
    let saved = owner.map(|owner| owner.status.last_schedule_time.as_ref().map(|time| time.0));
    saved.is_some_and(|saved| saved < tick_of(job))
}
