//! Explaining a RayCronJob.

use std::fmt;

use jiff::Timestamp;
use rayprism_api::cron::tick_of;
use rayprism_api::{Kind, RayCronJob, RayCronJobSpec, validate};
use rayprism_core::{Config, World, cron};
use serde::Serialize;

use super::{Diagnosis, Part, being_deleted};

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

pub fn explain(
    cron_job @ RayCronJob {
        metadata, spec, status, ..
    }: &RayCronJob,
    world: &dyn World,
) -> Explanation {
    let jobs = world.jobs(metadata);
    let now = Timestamp::now();
    let spec: RayCronJobSpec = spec.parse("spec").unwrap_or_default();
    let latest = jobs.iter().skip(jobs.len().saturating_sub(JOBS_SHOWN));
    let objects = latest
        .map(|job| Part::new(&Kind::RAY_JOB, &job.metadata, job.status.phase.to_string()))
        .collect();
    let next = cron::next_job(cron_job, &Config::default(), cron::last_tick(cron_job).unwrap_or(now));
    let assumption = if spec.named_zone().is_none() {
        ", if the operator's time zone is UTC"
    } else {
        ""
    };
    let (situation, advice) = match next.map(|job| tick_of(&job.metadata).unwrap_or(now)) {
        _ if metadata.is_deleting() => (being_deleted(metadata).message, None),
        Err(violations) => (
            validate::describe(&violations),
            Some("Correct the spec, and the schedule goes on.".to_owned()),
        ),
        Ok(_) if spec.suspend => ("It has suspend: true.".to_owned(), None),
        Ok(tick)
            if tick <= now
                && let Some(earlier) = cron::awaited_job(cron_job, world, now) =>
        {
            let situation =
                format!("A job was due at {tick}{assumption}. Its concurrencyPolicy has it wait for RayJob {earlier}.");
            let advice = format!(
                "Wait, or delete that job: kubectl delete -n {} rayjob {earlier}",
                metadata.namespace
            );
            (situation, Some(advice))
        }
        Ok(tick) if now.duration_since(tick).as_secs() > OVERDUE_SECONDS => {
            let events = format!(
                "kubectl describe -n {} raycronjob {}",
                metadata.namespace, metadata.name
            );
            let advice = format!("Check that an operator runs with --feature-gates=RayCronJob=true, and see: {events}");
            (
                format!("A job was due at {tick}{assumption}, and has not been created."),
                Some(advice),
            )
        }
        Ok(tick) => (format!("Its next job is due at {tick}{assumption}."), None),
    };
    Explanation {
        cron_job: format!("{}/{}", metadata.namespace, metadata.name),
        last_schedule_time: status.last_schedule_time.as_ref().map(|time| time.0),
        diagnosis: Diagnosis {
            objects,
            mutations: Vec::new(),
            violation: None,
            situation,
            advice,
        },
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let last = self
            .last_schedule_time
            .map_or("has had no job".to_owned(), |time| format!("last had a job at {time}"));
        write!(f, "RayCronJob {} {last}.\n{}", self.cron_job, self.diagnosis)
    }
}
