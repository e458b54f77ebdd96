//! `--exit-status`: how a job has ended, as a command's own result.

use anyhow::{Result, anyhow, bail};
use rayprism_api::{JobStatus, Phase, RayJob};

use crate::output;

/// Whether the job will run no further, unless someone corrects it.
pub fn is_over(job: &RayJob) -> bool {
    let status = &job.status;
    // A refusal of an earlier spec is about to be replaced. KubeRay does not say which spec it has refused.
    let is_about_this_spec = [0, job.metadata.generation].contains(&status.observed_generation);
    status.phase.is_final() || (status.phase == Phase::ValidationFailed && is_about_this_spec)
}

/// For a job that is over. One that someone has stopped is Complete, but has not done its work.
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

/// A command whose reader has gone usually ends with success, which here would pass for the job's.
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

    #[test]
    fn only_a_job_that_has_done_its_work_is_a_success() {
        for (phase, in_ray, observed_generation, expected) in [
            ("Complete", "SUCCEEDED", 2, Some(true)),
            ("Complete", "STOPPED", 2, Some(false)),
            ("Failed", "FAILED", 1, Some(false)),
            ("ValidationFailed", "", 2, Some(false)),
            ("ValidationFailed", "", 1, None),
            ("Retrying", "FAILED", 2, None),
            ("Suspended", "", 2, None),
            ("Running", "SUCCEEDED", 2, None),
        ] {
            let status =
                json!({"jobDeploymentStatus": phase, "jobStatus": in_ray, "observedGeneration": observed_generation});
            let job = json!({"metadata": {"name": "job", "generation": 2}, "spec": {}, "status": status});
            let job: RayJob = serde_json::from_str(&job.to_string()).unwrap();
            assert_eq!(
                is_over(&job).then(|| require_success(&job).is_ok()),
                expected,
                "{status}"
            );
        }
    }
}
