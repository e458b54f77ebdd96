//! Reading and checking what a RayCronJob asks for.

use jiff::Timestamp;
use rayprism_api::cron::{Schedule, Settings};
use rayprism_api::{Meta, RayCronJob, RayCronJobSpec, Violation, validate};

use super::job::job_at;
use crate::admission::check_job;
use crate::config::Config;

/// What a valid RayCronJob asks for.
pub(super) struct Checked {
    pub spec: RayCronJobSpec,
    pub schedule: Schedule,
    pub settings: Settings,
}

/// Checks a RayCronJob's name, template, schedule and annotations, and reports all violations together.
pub(super) fn check(cron_job: &RayCronJob, config: &Config) -> Result<Checked, Vec<Violation>> {
    let metadata = &cron_job.metadata;
    let spec: RayCronJobSpec = cron_job.spec.parse("spec").map_err(|violation| vec![violation])?;
    let mut violations = validate::cron_job_name(&metadata.name);
    violations.extend(check_template(metadata, &spec, config));

    match (spec.parse_schedule(&config.time_zone), Settings::of(metadata)) {
        (Ok(schedule), Ok(settings)) if violations.is_empty() => Ok(Checked {
            spec,
            schedule,
            settings,
        }),
        (schedule, settings) => {
            violations.extend(schedule.err());
            violations.extend(settings.err().unwrap_or_default());
            Err(violations)
        }
    }
}

/// Checks the job that a tick would get.
fn check_template(cron_job: &Meta, spec: &RayCronJobSpec, config: &Config) -> Vec<Violation> {
    let job = job_at(cron_job, spec, Timestamp::UNIX_EPOCH);
    let mut violations = check_job(&job, config).violations;
    // The job's name is made from the RayCronJob's, which has a rule of its own.
    violations.retain(|violation| violation.field != "metadata.name");
    for violation in &mut violations {
        violation.field = in_template(&violation.field);
    }
    violations
}

/// Turns a leading `spec.` into `spec.jobTemplate.`, so that a job's field reads as the RayCronJob's author knows it.
/// `text` is a field's path, or a message that begins with one.
pub(crate) fn in_template(text: &str) -> String {
    match text.strip_prefix("spec.") {
        Some(rest) => format!("spec.jobTemplate.{rest}"),
        None => text.to_owned(),
    }
}
