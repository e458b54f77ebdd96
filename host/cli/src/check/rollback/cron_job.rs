//! Finds what would go wrong with a RayCronJob under KubeRay.

use jiff::Timestamp;
use rayprism_api::cron::SETTINGS;
use rayprism_api::{RayCronJob, RayCronJobSpec};
use rayprism_core::job::Modes;
use rayprism_core::{Config, World, cron};

use super::job;

/// Returns a message for each problem of the next job, for a backlog of ticks, and for each annotation that only
/// Rayprism reads.
pub fn check(cron_job: &RayCronJob, world: &dyn World, config: &Config, modes: &dyn Modes) -> Vec<String> {
    let now = Timestamp::now();
    let mut messages = Vec::new();
    if let Ok(next_job) = cron::next_job(cron_job, config, now) {
        for message in job::check(&next_job, world, config, modes) {
            messages.push(format!("of its next job: {message}"));
        }
    }
    if has_missed_several_ticks(cron_job, config, now) {
        messages.push("it has missed several ticks, and KubeRay would start a job for each".to_owned());
    }
    for key in SETTINGS {
        if cron_job.metadata.annotations.contains_key(key) {
            messages.push(format!("KubeRay ignores its annotation {key}"));
        }
    }
    messages
}

fn has_missed_several_ticks(cron_job: &RayCronJob, config: &Config, now: Timestamp) -> bool {
    let spec: RayCronJobSpec = cron_job.spec.parse("spec").unwrap_or_default();
    let Ok(schedule) = spec.parse_schedule(&config.time_zone) else {
        return false;
    };
    let Some(last_tick) = cron::last_tick(cron_job) else {
        return false;
    };
    let second_next_tick = schedule.ticks_after(last_tick).nth(1);
    second_next_tick.is_some_and(|tick| tick <= now)
}
