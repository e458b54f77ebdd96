//! Chooses what to advise. That follows from the kind of a cause and from a status's fields, never from our own words.

use rayprism_api::{JobStatus, Meta, Phase, RayJobStatus, Reason};
use rayprism_core::{Cause, CauseKind};

/// The values for the placeholders in a piece of advice.
pub struct Names<'a> {
    /// The workload that is explained. Its name fills in `{job}`, whatever its kind.
    pub workload: &'a Meta,
    pub cluster: &'a str,
    /// What `kubectl logs` takes to print the log of a job's submitter.
    pub submitter: &'a str,
}

impl<'a> Names<'a> {
    /// Returns the names for a workload that has no submitter.
    pub fn new(workload: &'a Meta, cluster: &'a str) -> Self {
        Self {
            workload,
            cluster,
            submitter: "",
        }
    }

    pub fn fill_in(&self, advice: &str) -> String {
        advice
            .replace("{job}", &self.workload.name)
            .replace("{namespace}", &self.workload.namespace)
            .replace("{cluster}", self.cluster)
            .replace("{submitter}", self.submitter)
    }
}

/// Returns a job's message with its kind. If the operator has named no kind for a failure, that is worked out from
/// Ray's words, or from the status's other fields.
pub fn cause_in_status(status: &RayJobStatus, has_submitter: bool) -> Cause {
    let has_result_from_ray = status.ray_job_info.end_time.is_some();
    if status.job_status == Some(JobStatus::Failed) && has_result_from_ray {
        // After its first line, Ray's message is the job's own output, which may say anything.
        let first_line = status.message.lines().next().unwrap_or_default();
        let kind = CauseKind::in_ray_message(first_line).unwrap_or_default();
        return kind.because(&status.message);
    }
    let cause = Cause::from_status(&status.message);
    let has_attempt_failed = matches!(status.phase, Phase::Failed | Phase::Retrying);
    if cause.kind != CauseKind::Unknown || !has_attempt_failed {
        return cause;
    }
    // The operator names no kind for what a guest or Ray has said.
    let kind = CauseKind::in_ray_message(&cause.message).unwrap_or_else(|| infer_failure(status, has_submitter));
    kind.because(cause.message)
}

/// Works out from the fields of its status why an attempt has failed without a result from Ray.
fn infer_failure(status: &RayJobStatus, has_submitter: bool) -> CauseKind {
    // A job that is FAILED, although Ray never reported its end, is taken to have gone with its head.
    if status.job_status == Some(JobStatus::Failed) {
        return CauseKind::HeadLost;
    }
    if !has_reason(status, Reason::SubmissionFailed) {
        return CauseKind::Unknown;
    }
    if status.job_id.is_empty() && status.ray_cluster_status.is_ready() {
        CauseKind::NoJobId
    } else if has_submitter {
        CauseKind::SubmitterFailed
    } else {
        CauseKind::Unknown
    }
}

fn has_reason(status: &RayJobStatus, reason: Reason) -> bool {
    status.reason == reason.to_string()
}

/// Returns the advice for the first of `kinds` that has any, or else for the job's phase. A complete job needs none.
pub fn on_job(status: &RayJobStatus, kinds: &[CauseKind]) -> Option<&'static str> {
    if status.phase == Phase::Complete {
        return None;
    }
    let for_cause = kinds.iter().find_map(|kind| kind.advice());
    Some(for_cause.unwrap_or_else(|| by_phase(status)))
}

fn by_phase(status: &RayJobStatus) -> &'static str {
    match status.phase {
        Phase::New => "Check that the operator runs, leads, and watches this namespace.",
        Phase::ValidationFailed => "Correct the spec, and the job goes on.",
        Phase::Suspended => {
            "If a queue holds it, see: kubectl get workloads -n {namespace}. Otherwise resume it: \
             kubectl patch -n {namespace} rayjob {job} --type=merge -p '{\"spec\":{\"suspend\":false}}'"
        }
        Phase::Waiting => {
            "Submit a job to RayCluster {cluster}, and then name it: \
             kubectl patch -n {namespace} rayjob {job} --type=merge -p '{\"spec\":{\"jobId\":\"ID\"}}'"
        }
        Phase::Running if status.job_status == Some(JobStatus::Pending) => {
            "If it stays PENDING, check that some node has the resources that the driver asks for, and that the \
             runtime env can be built."
        }
        Phase::Failed => by_reason(status),
        _ => "Nothing is wrong so far. To follow it: rayprism explain {job} -n {namespace} --watch",
    }
}

/// Returns the advice for a failed job whose cause has none.
fn by_reason(status: &RayJobStatus) -> &'static str {
    if has_reason(status, Reason::DeadlineExceeded) {
        "It was stopped at its activeDeadlineSeconds, which count the cluster's start too. Raise them, and create the \
         job again."
    } else if has_reason(status, Reason::PreRunningDeadlineExceeded) {
        "Its cluster was slow to start: kubectl get events -n {namespace}. Raise preRunningDeadlineSeconds, and create \
         the job again."
    } else if has_reason(status, Reason::JobStatusCheckTimeoutExceeded) {
        "Check that the head had the memory and the CPU to answer, and that the operator can reach its dashboard."
    } else if has_reason(status, Reason::SubmissionFailed) {
        "Ray never had the job. Correct what the message names, and create the job again."
    } else {
        "Read the job's output: rayprism logs {job} -n {namespace}. Set backoffLimit to run such a job again."
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn advice(mut status: Value, message: &str) -> &'static str {
        status["message"] = json!(message);
        let status = serde_json::from_value(status).unwrap();
        let has_submitter = true;
        let cause = cause_in_status(&status, has_submitter);
        on_job(&status, &[cause.kind]).unwrap()
    }

    #[test]
    fn a_jobs_own_output_is_not_taken_for_the_clusters_trouble() {
        let status = json!({"jobStatus": "FAILED", "rayJobInfo": {"endTime": "2026-01-01T00:00:00Z"}});
        let message = "Job entrypoint command failed with exit code 1:\nThe actor cannot be scheduled [Unschedulable]";
        let advice = advice(status, message);
        assert!(advice.starts_with("The job's own code failed"), "{advice}");
    }

    #[test]
    fn rays_own_words_name_a_cause() {
        for (reason, message, step) in [
            ("AppFailed", "Job supervisor actor died", "rayprism logs"),
            (
                "SubmissionFailed",
                "The submitter failed: directory a must be an existing directory",
                "container",
            ),
            (
                "AppFailed",
                "Failed to start supervisor actor a: 'b is not a valid path.'",
                "the URL of a .zip",
            ),
        ] {
            let advice = advice(json!({"jobDeploymentStatus": "Failed", "reason": reason}), message);
            assert!(advice.contains(step), "{message}: {advice}");
        }
    }

    #[test]
    fn each_situation_has_a_next_step_of_its_own_whatever_its_words() {
        let phase = |phase: &str| json!({"jobDeploymentStatus": phase});
        let failed = |reason: &str| json!({"jobDeploymentStatus": "Failed", "reason": reason, "jobId": "id"});
        let mut lost = failed("AppFailed");
        lost["jobStatus"] = json!("FAILED");
        let mut unnamed = failed("SubmissionFailed");
        unnamed["jobId"] = json!("");
        unnamed["rayClusterStatus"] = json!({"state": "ready"});
        for (status, kind, step) in [
            (phase("Suspended"), CauseKind::Unknown, "resume it"),
            (phase("Waiting"), CauseKind::Unknown, "and then name it"),
            (failed("DeadlineExceeded"), CauseKind::Unknown, "Raise them"),
            (failed("SubmissionFailed"), CauseKind::Unknown, "the submitter's log"),
            (lost, CauseKind::Unknown, "why the head ended"),
            (unnamed, CauseKind::Unknown, "someone is there to submit"),
            (
                phase("Initializing"),
                CauseKind::MissingServiceAccount,
                "ServiceAccount",
            ),
            (phase("Initializing"), CauseKind::ClusterNotFound, "Create that cluster"),
            (phase("ValidationFailed"), CauseKind::InvalidSpec, "Correct the spec"),
            (phase("ValidationFailed"), CauseKind::UnknownMode, "install the mode"),
        ] {
            for words in [
                "Lorem ipsum.",
                "there is no mode; it cannot pull the image, and a policy is broken",
            ] {
                let advice = advice(status.clone(), &kind.because(words).to_status());
                assert!(advice.contains(step), "{status} {words}: {advice}");
            }
        }
    }
}
