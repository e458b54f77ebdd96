//! The rules for a RayCronJob's name. Its template is checked as a RayJob, and its schedule as that is parsed.

use super::rules::Rules;
use super::violation::Violation;

/// A job is named after its RayCronJob and its minute, and KubeRay takes no job's name of over 47 characters.
const MAX_NAME: usize = 36;

pub fn cron_job_name(name: &str) -> Vec<Violation> {
    let mut violations = Vec::new();
    Rules::new("metadata", &mut violations).check_name(name, MAX_NAME);
    violations
}
