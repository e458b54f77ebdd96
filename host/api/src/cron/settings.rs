//! A RayCronJob's settings. They are annotations, because KubeRay's CRD has no fields for them.

use crate::object::Meta;
use crate::text::keep_start;
use crate::validate::Violation;

const CONCURRENCY_POLICY: &str = "rayprism.dev/concurrencyPolicy";
const SUCCESSFUL_JOBS_LIMIT: &str = "rayprism.dev/successfulJobsHistoryLimit";
const FAILED_JOBS_LIMIT: &str = "rayprism.dev/failedJobsHistoryLimit";
/// The annotations that are meant for the RayCronJob itself, and not for its jobs.
pub const SETTINGS: [&str; 3] = [CONCURRENCY_POLICY, SUCCESSFUL_JOBS_LIMIT, FAILED_JOBS_LIMIT];

/// On a RayCronJob's job: `true` lets the RayCronJob delete it. The jobs of KubeRay and of earlier releases lack it.
pub const DELETABLE: &str = "rayprism.dev/deletable";

const DEFAULT_LIMIT: usize = 20;

/// What a tick does while an earlier job has not ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConcurrencyPolicy {
    /// Its job runs beside the earlier one.
    Allow,
    /// It waits until the earlier one has ended.
    Forbid,
    /// It deletes the earlier one.
    Replace,
}

/// What a RayCronJob's annotations say, with the defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub concurrency: ConcurrencyPolicy,
    pub successful_jobs_limit: usize,
    pub failed_jobs_limit: usize,
}

impl Settings {
    /// Reads a RayCronJob's annotations, and names each one that is wrong.
    pub fn of(cron_job: &Meta) -> Result<Self, Vec<Violation>> {
        let concurrency = concurrency_policy(cron_job);
        let successful = history_limit(cron_job, SUCCESSFUL_JOBS_LIMIT);
        let failed = history_limit(cron_job, FAILED_JOBS_LIMIT);
        match (concurrency, successful, failed) {
            (Ok(concurrency), Ok(successful_jobs_limit), Ok(failed_jobs_limit)) => Ok(Self {
                concurrency,
                successful_jobs_limit,
                failed_jobs_limit,
            }),
            (concurrency, successful, failed) => {
                let violations = [concurrency.err(), successful.err(), failed.err()];
                Err(violations.into_iter().flatten().collect())
            }
        }
    }
}

fn concurrency_policy(cron_job: &Meta) -> Result<ConcurrencyPolicy, Violation> {
    match cron_job.annotation(CONCURRENCY_POLICY) {
        None | Some("Allow") => Ok(ConcurrencyPolicy::Allow),
        Some("Forbid") => Ok(ConcurrencyPolicy::Forbid),
        Some("Replace") => Ok(ConcurrencyPolicy::Replace),
        Some(other) => Err(wrong_value(CONCURRENCY_POLICY, "Allow, Forbid or Replace", other)),
    }
}

fn history_limit(cron_job: &Meta, key: &str) -> Result<usize, Violation> {
    match cron_job.annotation(key) {
        None => Ok(DEFAULT_LIMIT),
        Some(text) => text
            .parse()
            .map_err(|_| wrong_value(key, "a whole number, 0 or more", text)),
    }
}

fn wrong_value(key: &str, expected: &str, found: &str) -> Violation {
    let message = format!("must be {expected}, not {:?}", keep_start(found, 32));
    Violation::new(format_args!("metadata.annotations.{key}"), message)
}
