//! All that a decision about a RayCronJob rests on.

use jiff::Timestamp;
use rayprism_api::cron::{Schedule, tick_of};
use rayprism_api::{Json, Kind, Meta, RayCronJob, RayCronJobSpec, RayJob, Violation, keys, validate};

use crate::admission::check_job;
use crate::names::string_map;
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
    /// The latest tick that has a job, if it is later than the one in status.
    pub(super) unsaved_tick: Option<Timestamp>,
}

pub(super) enum State {
    Deleting,
    Refused(Vec<Violation>),
    Suspended,
    /// With its next tick.
    Waiting(Option<Timestamp>),
    Due(Box<Due>),
}

/// The latest tick that has come.
pub(super) struct Due {
    pub tick: Timestamp,
    pub job: RayJob,
    /// The job that has that name already.
    pub existing: Option<Meta>,
    /// The first of the earlier ticks that have no job.
    pub missed: Vec<Timestamp>,
}

pub fn observe<'a>(cron_job: &'a RayCronJob, pacing: &'a Pacing, sources: &Sources) -> Observed<'a> {
    let (&Sources { now, config, world }, metadata) = (sources, &cron_job.metadata);
    let last = last_tick(cron_job).unwrap_or(now);
    let existing = |tick| world.job(&metadata.namespace, &job_name(metadata, tick)).map(|job| job.metadata.clone());
    let state = match check(cron_job, config) {
        _ if metadata.is_deleting() => State::Deleting,
        Err(violations) => State::Refused(violations),
        Ok((spec, _)) if spec.suspend => State::Suspended,
        Ok((spec, schedule)) => match schedule.latest_tick(last, now) {
            None => State::Waiting(schedule.ticks_after(last).next()),
            Some(tick) => {
                let earlier = schedule.ticks_after(last).take_while(|earlier| *earlier < tick);
                let missed = earlier.filter(|tick| existing(*tick).is_none()).take(MOST_COUNTED).collect();
                State::Due(Box::new(Due { tick, job: job_at(metadata, &spec, tick), existing: existing(tick), missed }))
            }
        },
    };
    let saved = cron_job.status.last_schedule_time.as_ref().map(|time| time.0);
    let newest = world.jobs(metadata).iter().filter_map(|job| tick_of(&job.metadata)).filter(|tick| *tick <= now).max();
    Observed { now, cron_job, pacing, state, unsaved_tick: newest.filter(|tick| Some(*tick) > saved) }
}

/// The time that the schedule goes on from.
pub fn last_tick(RayCronJob { metadata, status, .. }: &RayCronJob) -> Option<Timestamp> {
    status.last_schedule_time.as_ref().or(metadata.creation_timestamp.as_ref()).map(|time| time.0)
}

/// The job of the first tick after `now`, or why there will be none.
pub fn next_job(cron_job: &RayCronJob, config: &Config, now: Timestamp) -> Result<RayJob, Vec<Violation>> {
    let (spec, schedule) = check(cron_job, config)?;
    let latest = last_tick(cron_job).map_or(now, |last| schedule.latest_tick(last, now).unwrap_or(last));
    Ok(job_at(&cron_job.metadata, &spec, schedule.ticks_after(latest).next().unwrap_or(now)))
}

fn check(cron_job: &RayCronJob, config: &Config) -> Result<(RayCronJobSpec, Schedule), Vec<Violation>> {
    let spec: RayCronJobSpec = cron_job.spec.parse("spec").map_err(|violation| vec![violation])?;
    let mut violations = validate::cron_job_name(&cron_job.metadata.name);
    let of_job = check_job(&job_at(&cron_job.metadata, &spec, Timestamp::UNIX_EPOCH), config).violations;
    let of_job = of_job.into_iter().filter(|violation| violation.field != "metadata.name");
    violations.extend(of_job.map(|it| Violation { field: in_template(&it.field), ..it }));
    let schedule = spec.parse_schedule(&config.time_zone).map_err(|violation| violations.push(violation));
    schedule.ok().filter(|_| violations.is_empty()).map(|schedule| (spec, schedule)).ok_or(violations)
}

/// A job's field, or a message that begins with one, as the RayCronJob's author knows it.
pub(crate) fn in_template(text: &str) -> String {
    text.strip_prefix("spec.").map_or(text.to_owned(), |rest| format!("spec.jobTemplate.{rest}"))
}

/// KubeRay's name for it, so that either operator finds the job that the other made.
fn job_name(cron_job: &Meta, tick: Timestamp) -> String {
    format!("{}-{}", cron_job.name, tick.as_second() / 60)
}

fn job_at(cron_job: &Meta, spec: &RayCronJobSpec, tick: Timestamp) -> RayJob {
    // The template has no metadata, so a job's settings come from its RayCronJob.
    let mut annotations = cron_job.annotations.to_map();
    annotations.retain(|key, _| key.starts_with(keys::HOST_PREFIX) && key != keys::ATTEMPT);
    annotations.insert(keys::SCHEDULED_AT.to_owned(), tick.to_string());
    let metadata = Meta {
        name: job_name(cron_job, tick),
        namespace: cron_job.namespace.clone(),
        labels: string_map([(keys::CRON_JOB, &cron_job.name)]).into(),
        annotations: annotations.into(),
        ..Meta::default()
    };
    let Kind { api_version, kind } = Kind::RAY_JOB;
    RayJob { api_version, kind, metadata, spec: Json::of(&spec.job_template), ..RayJob::default() }
}

/// Whether this is a RayCronJob's job, and that has yet to save its tick.
pub(crate) fn is_tick_unsaved(job: &Meta, world: &dyn World) -> bool {
    let owner = job.controller().and_then(|owner| world.cron_job(&job.namespace, &owner.name));
    let owner = owner.filter(|owner| job.is_controlled_by(&owner.metadata));
    let saved = owner.map(|owner| owner.status.last_schedule_time.as_ref().map(|time| time.0));
    saved.is_some_and(|saved| saved < tick_of(job))
}
