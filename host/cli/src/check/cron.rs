//! Taking a RayCronJob over, and handing it back.

use anyhow::Result;
use jiff::Timestamp;
use rayprism_api::cron::SETTINGS;
use rayprism_api::{RayCronJob, RayCronJobSpec};
use rayprism_core::cron::{self, Sources};
use rayprism_core::job::Modes;
use rayprism_core::{Config, DryRun, Pacing, World};

use super::{Found, Section, describe, rollback};
use crate::live::Live;

pub async fn check_cron_job(live: &Live, cron_job: &RayCronJob, dry_run: &DryRun<'_>) -> Result<Found> {
    let DryRun { now, config, .. } = *dry_run;
    if !config.gates.cron_jobs {
        return Ok(vec![(
            Section::Unserved,
            vec!["it needs --feature-gates=RayCronJob=true".to_owned()],
        )]);
    } else if let Some(refusal) = dry_run.cron_job(cron_job).refusal {
        return Ok(vec![(Section::Refused, vec![refusal])]);
    }
    let decide = |world: &dyn World| {
        cron::decide(&cron::observe(
            cron_job,
            &Pacing::default(),
            &Sources { now, config, world },
        ))
        .0
    };
    Ok(vec![(
        Section::Changed,
        describe(&live.with_world(decide).await?.effects).collect(),
    )])
}

pub fn stranded(cron_job: &RayCronJob, world: &dyn World, config: &Config, modes: &dyn Modes) -> Vec<String> {
    let (spec, now) = (
        cron_job.spec.parse::<RayCronJobSpec>("spec").unwrap_or_default(),
        Timestamp::now(),
    );
    let next = cron::next_job(cron_job, config, now);
    let of_jobs = next.iter().flat_map(|job| rollback::of_job(job, world, config, modes));
    let mut findings = Vec::from_iter(of_jobs.map(|finding| format!("of its next job: {finding}")));
    let ticks = spec
        .parse_schedule(&config.time_zone)
        .ok()
        .zip(cron::last_tick(cron_job));
    if ticks.is_some_and(|(schedule, last)| schedule.ticks_after(last).nth(1).is_some_and(|second| second <= now)) {
        findings.push("it has missed several ticks, and KubeRay would start a job for each".to_owned());
    }
    for key in SETTINGS
        .iter()
        .filter(|key| cron_job.metadata.annotations.contains_key(key))
    {
        findings.push(format!("KubeRay ignores its annotation {key}"));
    }
    findings
}
