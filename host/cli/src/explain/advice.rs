//! What to do about a job's situation. `{job}`, `{namespace}`, `{cluster}` and `{submitter}` are left to be filled in.

use rayprism_api::job::{JobStatus, Phase, RayJobStatus};

/// A phrase in a job's situation, and what to do about it. The first that fits counts.
const ADVICE: [(&str, &str); 15] = [
    ("pinned to revision", "Move the job to the mode's current revision: rayprism mode repin {job} -n {namespace}"),
    (
        "the guest",
        "The mode's guest is at fault. See `rayprism mode list`, and reproduce it with: rayprism mode capture {job} -n {namespace}",
    ),
    (
        "cannot pull the image",
        "Check the image's name and tag, and imagePullSecrets. The job must be created again to change them.",
    ),
    (
        "cannot be scheduled",
        "No node fits the Pod. Add nodes, or lower its requests; check its nodeSelector and tolerations.",
    ),
    (
        "exceeded quota",
        "Free some of the namespace's quota or raise it, and the job goes on: kubectl describe quota -n {namespace}",
    ),
    (
        "has no Pod",
        "Kubernetes refuses it, most often for a quota. The events say why: kubectl describe -n {namespace} {submitter}",
    ),
    ("The submitter failed", "Read the submitter's log: kubectl logs -n {namespace} {submitter}"),
    ("A Pod of Job", "Read that Pod's log: kubectl logs -n {namespace} {submitter}"),
    (
        "has a failing container",
        "Read the container's log: kubectl logs -n {namespace} -l ray.io/cluster={cluster} --all-containers --prefix",
    ),
    (
        "runtime_env setup failed",
        "Ray could not build the environment in spec.runtimeEnvYAML. The end of the message has the cause.",
    ),
    ("already exists, and belongs", "Delete or rename that object, and the job goes on."),
    (
        "Ray does not answer",
        "The operator must reach the head Pod's dashboard port. Check NetworkPolicies, or run it with --use-kubernetes-proxy.",
    ),
    (
        "The job was lost",
        "Find out why the head ended: kubectl get events -n {namespace}. Set backoffLimit to run such a job again.",
    ),
    ("entrypoint command failed", "The job's own code failed. The message ends with its last lines of output."),
    ("spec.", "Correct the spec. A job that never started then goes on."),
];

pub fn on(status: &RayJobStatus, situation: &str) -> Option<&'static str> {
    let has_failed_in_ray = status.job_status == Some(JobStatus::Failed) && status.ray_job_info.end_time.is_some();
    // After its first line, Ray's message is the job's own output, which may say anything.
    let said = if has_failed_in_ray { situation.lines().next()? } else { situation };
    let (_, advice) = ADVICE.iter().find(|(phrase, _)| said.contains(phrase))?;
    (status.phase != Phase::Complete).then_some(advice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_jobs_own_output_is_not_taken_for_the_clusters_trouble() {
        let status = json!({"jobStatus": "FAILED", "rayJobInfo": {"endTime": "2026-01-01T00:00:00Z"}});
        let message = "Job entrypoint command failed with exit code 1:\nThe actor cannot be scheduled";
        let advice = on(&serde_json::from_value(status).unwrap(), message).unwrap();
        assert!(advice.starts_with("The job's own code failed"), "{advice}");
    }
}
