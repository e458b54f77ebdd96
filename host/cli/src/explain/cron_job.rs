//! Explains a RayCronJob.

use std::fmt;

use jiff::Timestamp;
use rayprism_api::cron::tick_of;
use rayprism_api::{Kind, Meta, RayCronJob, RayCronJobSpec, validate};
use rayprism_core::{Config, World, cron};
use serde::Serialize;

use super::diagnosis::{Diagnosis, Part, being_deleted};
use super::supervision::Supervision;

const JOBS_SHOWN: usize = 5;
/// An operator that runs has created a tick's job well within this.
const OVERDUE_SECONDS: i64 = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    cron_job: String,
    last_schedule_time: Option<Timestamp>,
    #[serde(flatten)]
    diagnosis: Diagnosis,
}

pub fn explain(cron_job: &RayCronJob, world: &dyn World) -> Explanation {
    let RayCronJob { metadata, status, .. } = cron_job;
    let objects = latest_jobs(metadata, world);
    let (situation, advice) = situation_and_advice(cron_job, world);
    Explanation {
        cron_job: format!("{}/{}", metadata.namespace, metadata.name),
        last_schedule_time: status.last_schedule_time.as_ref().map(|time| time.0),
        diagnosis: Diagnosis {
            objects,
            mutations: Vec::new(),
            violation: None,
            supervision: Supervision::default(),
            situation,
            advice,
        },
    }
}

/// Describes the last `JOBS_SHOWN` of the cron job's jobs, in the order of their names.
fn latest_jobs(cron_job: &Meta, world: &dyn World) -> Vec<Part> {
    let jobs = world.jobs(cron_job);
    let first_shown = jobs.len().saturating_sub(JOBS_SHOWN);
    jobs[first_shown..]
        .iter()
        .map(|job| Part::new(&Kind::RAY_JOB, &job.metadata, job.status.phase.to_string()))
        .collect()
}

/// Says when the next job is due, or why none comes: the cron job is being deleted, invalid or suspended, it waits for
/// an earlier job, or its tick is overdue. The operator's config is unknown here, so the default stands in.
fn situation_and_advice(cron_job: &RayCronJob, world: &dyn World) -> (String, Option<String>) {
    let Meta { namespace, name, .. } = &cron_job.metadata;
    if cron_job.metadata.is_deleting() {
        return (being_deleted(&cron_job.metadata).message, None);
    }

    // Counting from the last tick, and not from the present, finds a tick that has been missed.
    let now = Timestamp::now();
    let last_tick = cron::last_tick(cron_job).unwrap_or(now);
    let tick = match cron::next_job(cron_job, &Config::default(), last_tick) {
        Ok(job) => tick_of(&job.metadata).unwrap_or(now),
        Err(violations) => {
            let advice = "Correct the spec, and the schedule goes on.".to_owned();
            return (validate::describe(&violations), Some(advice));
        }
    };
    let spec: RayCronJobSpec = cron_job.spec.parse("spec").unwrap_or_default();
    if spec.suspend {
        return ("It has suspend: true.".to_owned(), None);
    }

    let due = match spec.named_zone() {
        Some(_) => format!("due at {tick}"),
        None => format!("due at {tick}, if the operator's time zone is UTC"),
    };
    if tick <= now
        && let Some(earlier) = cron::awaited_job(cron_job, world, now)
    {
        let situation = format!("A job was {due}. Its concurrencyPolicy has it wait for RayJob {earlier}.");
        let advice = format!("Wait, or delete that job: kubectl delete -n {namespace} rayjob {earlier}");
        return (situation, Some(advice));
    }
    if now.duration_since(tick).as_secs() > OVERDUE_SECONDS {
        let situation = format!("A job was {due}, and has not been created.");
        let advice = format!(
            "Check that an operator runs with --feature-gates=RayCronJob=true, and see: \
             kubectl describe -n {namespace} raycronjob {name}"
        );
        return (situation, Some(advice));
    }
    (format!("Its next job is {due}."), None)
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.last_schedule_time {
            Some(time) => writeln!(f, "RayCronJob {} last had a job at {time}.", self.cron_job)?,
            None => writeln!(f, "RayCronJob {} has had no job.", self.cron_job)?,
        }
        self.diagnosis.fmt(f)
    }
}
