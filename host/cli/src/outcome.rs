//! Turns the end of a job into a command's own result, for `--exit-status`.

use anyhow::{Result, anyhow, bail};
use rayprism_api::{JobStatus, Phase, RayJob};

use crate::output;

/// Says whether the job is Complete or Failed, or has failed validation with its present spec.
pub fn is_over(job: &RayJob) -> bool {
    let status = &job.status;
    if status.phase != Phase::ValidationFailed {
        return status.phase.is_final();
    }
    // If an earlier spec was the invalid one, the status is about to change. KubeRay does not record which spec it saw.
    status.observed_generation == 0 || status.observed_generation == job.metadata.generation
}

/// Fails unless a job that is over has done its work. A job that someone has stopped is Complete, but has not.
pub fn require_success(job: &RayJob) -> Result<()> {
    let name = &job.metadata.name;
    let status = &job.status;
    match status.phase {
        Phase::Complete if status.job_status == Some(JobStatus::Stopped) => bail!("RayJob {name} was stopped"),
        Phase::Complete => Ok(()),
        Phase::ValidationFailed => bail!("RayJob {name} was refused: {}", status.message),
        _ => bail!("RayJob {name} has failed ({})", status.reason),
    }
}

/// Turns a broken pipe into an ordinary error. A command whose reader has gone usually exits with 0, which here would
/// pass for the job's success.
pub fn fail_on_broken_pipe(error: anyhow::Error) -> anyhow::Error {
    if output::is_broken_pipe(&error) {
        anyhow!("the output was closed before the job had ended")
    } else {
        error
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq)]
    enum Outcome {
        Success,
        Failure,
        NotOver,
    }

    fn outcome_of(job: &RayJob) -> Outcome {
        if !is_over(job) {
            return Outcome::NotOver;
        }
        match require_success(job) {
            Ok(()) => Outcome::Success,
            Err(_) => Outcome::Failure,
        }
    }

    #[test]
    fn only_a_job_that_has_done_its_work_is_a_success() {
        for (phase, in_ray, observed_generation, expected) in [
            ("Complete", "SUCCEEDED", 2, Outcome::Success),
            ("Complete", "STOPPED", 2, Outcome::Failure),
            ("Failed", "FAILED", 1, Outcome::Failure),
            ("ValidationFailed", "", 2, Outcome::Failure),
            ("ValidationFailed", "", 1, Outcome::NotOver),
            ("Retrying", "FAILED", 2, Outcome::NotOver),
            ("Suspended", "", 2, Outcome::NotOver),
            ("Running", "SUCCEEDED", 2, Outcome::NotOver),
        ] {
            let status =
                json!({"jobDeploymentStatus": phase, "jobStatus": in_ray, "observedGeneration": observed_generation});
            let job = json!({"metadata": {"name": "job", "generation": 2}, "spec": {}, "status": status});
            let job: RayJob = serde_json::from_str(&job.to_string()).unwrap();
            assert_eq!(outcome_of(&job), expected, "{status}");
        }
    }
}
