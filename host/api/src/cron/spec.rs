//! A RayCronJob's spec and status. The doc comments of fields are the CRD's descriptions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::schedule::{Schedule, time_zone};
use crate::job::RayJobSpec;
use crate::keys;
use crate::object::{Meta, Resource};
use crate::validate::Violation;

pub type RayCronJob = Resource<RayCronJobStatus>;

/// A RayJob that is created again and again, on a schedule.
#[apply(crate::schema!)]
pub struct RayCronJobSpec {
    /// Five cron fields, such as `30 2 * * mon-fri`; a word such as `@daily`; or `@every 90m`.
    #[serde_with(skip_apply)]
    pub schedule: String,
    /// The schedule's time zone, such as `Europe/Paris`. The default is the operator's.
    #[schemars(length(min = 1))]
    pub time_zone: Option<String>,
    /// If true, no more jobs are created. Jobs that exist go on.
    pub suspend: bool,
    /// The spec of each RayJob.
    #[serde_with(skip_apply)]
    pub job_template: RayJobSpec,
}

/// How far the schedule has got.
#[apply(crate::schema!)]
pub struct RayCronJobStatus {
    /// The scheduled time of the latest job.
    pub last_schedule_time: Option<Time>,
}

impl RayCronJobSpec {
    /// Returns the time zone that the spec names. `Local` is Go's word for the operator's own, and so names none.
    pub fn named_zone(&self) -> Option<&str> {
        self.time_zone.as_deref().filter(|zone| *zone != "Local")
    }

    /// Parses the schedule in its time zone, or in `default_zone` if the spec names none.
    pub fn parse_schedule(&self, default_zone: &str) -> Result<Schedule, Violation> {
        let zone_name = self.named_zone().unwrap_or(default_zone);
        let zone = time_zone(zone_name).map_err(|cause| Violation::new("spec.timeZone", cause))?;
        Schedule::parse(&self.schedule, zone).map_err(|cause| Violation::new("spec.schedule", cause))
    }
}

/// Returns the time for which a RayCronJob has created this job.
pub fn tick_of(job: &Meta) -> Option<Timestamp> {
    job.annotation(keys::SCHEDULED_AT)?.parse().ok()
}
