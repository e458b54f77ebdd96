//! What to do next. `{job}`, `{namespace}`, `{cluster}` and `{submitter}` are left to be filled in.

use rayprism_api::{JobStatus, Phase, RayJobStatus};

const LOCAL_PATH: &str = "That path in spec.runtimeEnvYAML is read in the submitter's container, and not on the machine \
    that applied the manifest. Put the code in the image or on a volume, or give the URL of a .zip file, and create the \
    job again. The submitter's log: kubectl logs -n {namespace} {submitter}";
const NOT_UPLOADED: &str = "Ray takes a local path in spec.runtimeEnvYAML only from a submitter, which uploads it from its \
    own container. Give the URL of a .zip file, or choose a mode that has a submitter, and create the job again.";

/// A phrase of ours or of Kubernetes', and what to do about it. The first that fits counts.
#[rustfmt::skip]
const BY_PHRASE: &[(&str, &str)] = &[
    ("tampered with", "Undo the edit, or have the record rebuilt: kubectl annotate -n {namespace} rayjob {job} rayprism.dev/attempt-"),
    ("pinned to revision", "Move the job to the mode's current revision: rayprism mode repin {job} -n {namespace}"),
    ("operator cannot list", "Grant the operator's service account that right, as the chart does. The job then goes on."),
    ("there is no mode", "Correct spec.submissionMode, or install the mode. `rayprism mode list` shows those that exist."),
    ("a policy of that name", "Create that RayPolicy again, or edit this in any way to have the present policies review it."),
    ("a deleted policy stays", "Wait half a minute. It goes on then, unless a policy of that name is back and refuses it."),
    ("a policy is broken", "Tell that policy's owner. `rayprism policy list` shows its state, and this goes on once it works."),
    ("RayPolicy ", "Correct what the policy names, or ask its owner, and this goes on. To try a manifest first: \
                    kubectl apply --dry-run=server -f FILE"),
    ("The refusal stands", "Install that SubmissionMode again, or edit the job to have it validated under the present mode."),
    (" disables ", "Choose another spec.submissionMode, or ask the owner of that SubmissionMode."),
    ("has not loaded", "See why with `rayprism mode list`. `rayprism mode rollback` brings back the revision before."),
    ("the guest", "The mode's guest is at fault. See `rayprism mode list` and `rayprism mode rollback`, and reproduce it with: \
                   rayprism mode capture {job} -n {namespace}"),
    ("cannot add its annotation", "Make room in the job's annotations, or create it without `kubectl apply`, which copies the \
                                   whole manifest into one."),
    ("nothing more is created", "Undo or correct that edit, and the job goes on."),
    ("still Terminating", "Check that Pod's node, and whoever owns its finalizers: kubectl describe pods -n {namespace}. Force \
                           the deletion only once it has surely stopped."),
    ("has the finalizers", "Find out why the controller of those finalizers has not removed them: kubectl get events -n {namespace}"),
    ("cannot pull the image", "Check the image's name and tag, and imagePullSecrets. A job must be created again to change them."),
    ("cannot mount a volume", "Create that Secret or ConfigMap, or correct the template, and create the job again."),
    ("within waitForJobIdSeconds", "Create the job again when someone is there to submit to it, or give them longer."),
    ("cannot be scheduled", "No node fits the Pod. Add nodes, or lower its requests; check its nodeSelector and tolerations."),
    ("exceeded quota", "Free some of the namespace's quota or raise it, and the Pod follows: kubectl describe quota -n {namespace}"),
    ("failed quota", "The namespace's quota wants requests and limits on every container: kubectl describe quota -n {namespace}"),
    ("service account", "Create that ServiceAccount in the namespace {namespace}, and the Pod follows."),
    ("violates PodSecurity", "Give the Pod templates the securityContext that the namespace's Pod Security level asks for."),
    (" webhook ", "An admission webhook refuses the write, or is down: \
                   kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations"),
    ("has no Pod", "Kubernetes refuses it, most often for a quota. The events say why: kubectl describe -n {namespace} {submitter}"),
    ("Cannot write", "The operator keeps trying, and goes on once the API server's objection is met."),
    ("must be an existing directory", LOCAL_PATH),
    ("py_modules entry must be", LOCAL_PATH),
    ("is not a valid URI", NOT_UPLOADED),
    ("is not a valid path", NOT_UPLOADED),
    ("The submitter failed", "Read the submitter's log: kubectl logs -n {namespace} {submitter}"),
    ("A Pod of Job", "Read that Pod's log: kubectl logs -n {namespace} {submitter}"),
    ("has a failing container", "Read the container's log: \
                                 kubectl logs -n {namespace} -l ray.io/cluster={cluster} --all-containers --prefix"),
    ("cannot start container", "Create what the container refers to, or correct the template: \
                                kubectl describe pods -n {namespace} -l ray.io/cluster={cluster}"),
    ("runtime_env setup failed", "Ray could not build the environment in spec.runtimeEnvYAML. The end of the message has the cause."),
    ("already exists, and belongs", "Delete or rename that object, and the job goes on."),
    ("already has a job with the id", "Ray keeps an id for as long as its cluster lives. Choose another spec.jobId, or leave it \
                                       out to get a new one each time."),
    ("Ray has no job with the id", "Compare spec.jobId with `ray job list`. A correction takes effect at once."),
    ("selected RayCluster", "Create that cluster in the namespace {namespace}, and the job goes on. To choose another, create \
                             the job again."),
    ("has suspend: true", "Resume it: kubectl patch -n {namespace} raycluster {cluster} --type=merge -p '{\"spec\":{\"suspend\":false}}'"),
    ("no running head", "Find out what became of the head: rayprism explain raycluster/{cluster} -n {namespace}"),
    ("Ray does not answer", "The operator must reach the head Pod's dashboard port. Check the head's load and NetworkPolicies, \
                             or run it with --use-kubernetes-proxy."),
    ("The job was lost", "Find out why the head ended: kubectl get events -n {namespace}. Set backoffLimit to run such a job again."),
    ("entrypoint command failed", "The job's own code failed. For all of its output: rayprism logs {job} -n {namespace}"),
];

pub fn by_phrase(situation: &str) -> Option<&'static str> {
    BY_PHRASE
        .iter()
        .find(|(phrase, _)| situation.contains(phrase))
        .map(|(_, advice)| *advice)
}

pub fn on(status: &RayJobStatus, situation: &str) -> Option<&'static str> {
    let has_failed_in_ray = status.job_status == Some(JobStatus::Failed) && status.ray_job_info.end_time.is_some();
    // After its first line, Ray's message is the job's own output, which may say anything.
    let said = if has_failed_in_ray {
        situation.lines().next().unwrap_or_default()
    } else {
        situation
    };
    (status.phase != Phase::Complete).then(|| by_phrase(said).unwrap_or_else(|| by_phase(status)))
}

fn by_phase(status: &RayJobStatus) -> &'static str {
    match (status.phase, status.reason.as_str()) {
        (Phase::New, _) => "Check that the operator runs, leads, and watches this namespace.",
        (Phase::ValidationFailed, _) => "Correct the spec, and the job goes on.",
        (Phase::Suspended, _) => {
            "If a queue holds it, see: kubectl get workloads -n {namespace}. Otherwise resume it: \
             kubectl patch -n {namespace} rayjob {job} --type=merge -p '{\"spec\":{\"suspend\":false}}'"
        }
        (Phase::Waiting, _) => {
            "Submit a job to RayCluster {cluster}, and then name it: \
             kubectl patch -n {namespace} rayjob {job} --type=merge -p '{\"spec\":{\"jobId\":\"ID\"}}'"
        }
        (Phase::Running, _) if status.job_status == Some(JobStatus::Pending) => {
            "If it stays PENDING, check that some node has the resources that the driver asks for, and that the \
             runtime env can be built."
        }
        (Phase::Failed, "DeadlineExceeded") => {
            "It was stopped at its activeDeadlineSeconds, which count the cluster's start too. Raise them, and create \
             the job again."
        }
        (Phase::Failed, "PreRunningDeadlineExceeded") => {
            "Its cluster was slow to start: kubectl get events -n {namespace}. Raise preRunningDeadlineSeconds, and \
             create the job again."
        }
        (Phase::Failed, "JobStatusCheckTimeoutExceeded") => {
            "Check that the head had the memory and the CPU to answer, and that the operator can reach its dashboard."
        }
        (Phase::Failed, "SubmissionFailed") => {
            "Ray never had the job. Correct what the message names, and create the job again."
        }
        (Phase::Failed, _) => {
            "Read the job's output: rayprism logs {job} -n {namespace}. Set backoffLimit to run such a job again."
        }
        _ => "Nothing is wrong so far. To follow it: rayprism explain {job} -n {namespace} --watch",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn advice(status: Value, situation: &str) -> &'static str {
        on(&serde_json::from_value(status).unwrap(), situation).unwrap()
    }

    #[test]
    fn a_jobs_own_output_is_not_taken_for_the_clusters_trouble() {
        let status = json!({"jobStatus": "FAILED", "rayJobInfo": {"endTime": "2026-01-01T00:00:00Z"}});
        let advice = advice(
            status,
            "Job entrypoint command failed with exit code 1:\nThe actor cannot be scheduled",
        );
        assert!(advice.starts_with("The job's own code failed"), "{advice}");
    }

    #[test]
    fn each_situation_has_a_next_step_of_its_own() {
        for (phase, reason, situation, step) in [
            (
                "Suspended",
                "",
                "It waits for spec.suspend to be cleared, by you or by a queue.",
                "resume it",
            ),
            (
                "Waiting",
                "",
                "Submit a job to the cluster, and set spec.jobId to its id.",
                "and then name it",
            ),
            ("Failed", "AppFailed", "Job supervisor actor died", "rayprism logs"),
            (
                "Failed",
                "DeadlineExceeded",
                "The job did not finish within activeDeadlineSeconds (5).",
                "Raise them",
            ),
            (
                "Initializing",
                "",
                "error looking up service account n/x: serviceaccount not found",
                "ServiceAccount",
            ),
            (
                "Failed",
                "SubmissionFailed",
                "The submitter failed: directory a must be an existing directory",
                "container",
            ),
            (
                "Failed",
                "AppFailed",
                "Failed to start supervisor actor a: 'b is not a valid path.'",
                "the URL of a .zip",
            ),
            (
                "Initializing",
                "",
                "The selected RayCluster c does not exist.",
                "Create that cluster",
            ),
            (
                "ValidationFailed",
                "ValidationFailed",
                "spec.backoffLimit: must not be negative",
                "Correct the spec",
            ),
            (
                "ValidationFailed",
                "ValidationFailed",
                "spec.submissionMode: there is no mode X",
                "install the mode",
            ),
        ] {
            let advice = advice(json!({"jobDeploymentStatus": phase, "reason": reason}), situation);
            assert!(advice.contains(step), "{phase} {situation}: {advice}");
        }
    }
}
