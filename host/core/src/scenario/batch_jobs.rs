//! The stand-in for the Job controller. It runs one Pod at a time, and replaces one that has failed without delay.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{JobSpec, JobStatus};
use rayprism_api::Kind;
use serde_json::{Value, json};

use super::kubelet::{Exit, end_containers};
use super::server::{Server, Stored};
use crate::time::seconds_after;
use crate::world::batch_job_has_ended;

const DEFAULT_BACKOFF_LIMIT: i32 = 6;

/// Takes each Job one step further.
pub(super) fn run(server: &mut Server) {
    for job in server.select(is_under_way) {
        advance(server, &job);
    }
}

/// Returns when the next Job will be out of time.
pub(super) fn next_deadline(server: &Server) -> Option<Timestamp> {
    server.select(is_under_way).iter().filter_map(|job| deadline(job)).min()
}

/// A Job with no owner comes from the scenario, and stays as that has written it.
fn is_under_way(stored: &Stored) -> bool {
    let metadata = stored.metadata();
    stored.target.kind == Kind::JOB
        && metadata.controller().is_some()
        && !metadata.is_deleting()
        && !batch_job_has_ended(stored.object())
}

fn deadline(job: &Stored) -> Option<Timestamp> {
    let spec: JobSpec = job.object().field("spec");
    let status: JobStatus = job.object().field("status");
    if spec.suspend == Some(true) {
        return None;
    }
    let seconds = spec.active_deadline_seconds?;
    Some(seconds_after(status.start_time?.0, seconds))
}

fn advance(server: &mut Server, job: &Stored) {
    let spec: JobSpec = job.object().field("spec");
    let succeeded = count_pods(server, job, &["Succeeded"]);
    let failed = count_pods(server, job, &["Failed"]);
    if spec.suspend == Some(true) {
        stop_pods(server, job);
        write_counts(server, job);
    } else if succeeded > 0 {
        let message = "Reached expected number of succeeded pods";
        conclude(server, job, "Complete", "CompletionsReached", message);
    } else if failed > spec.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT) {
        give_up(server, job);
    } else if deadline(job).is_some_and(|deadline| server.now >= deadline) {
        let message = "Job was active longer than specified deadline";
        conclude(server, job, "Failed", "DeadlineExceeded", message);
    } else {
        if count_pods(server, job, &["Pending", "Running"]) == 0 {
            create_pod(server, job);
        }
        write_counts(server, job);
        finish_if_of_cluster(server, job);
    }
}

/// Fails the Job, as when its last try has failed.
pub(super) fn give_up(server: &mut Server, job: &Stored) {
    let message = "Job has reached the specified backoff limit";
    conclude(server, job, "Failed", "BackoffLimitExceeded", message);
}

/// The only Job that a cluster's controller makes cleans up Redis, which no step has to bring about.
fn finish_if_of_cluster(server: &mut Server, job: &Stored) {
    let metadata = job.metadata();
    let is_of_cluster = metadata.controller().is_some_and(|owner| owner.kind == "RayCluster");
    if is_of_cluster && !metadata.annotations.contains_key(rayprism_api::keys::PLANNED) {
        end_pods(server, job, Exit::with_code(0, ""));
    }
}

/// Ends the containers of the Job's Pods that run.
pub(super) fn end_pods(server: &mut Server, job: &Stored, exit: Exit) {
    for pod in server.controlled_by(&Kind::POD, job.metadata()) {
        if pod.manifest["status"]["phase"] == "Running" {
            end_containers(server, &pod, None, exit);
        }
    }
}

fn count_pods(server: &Server, job: &Stored, phases: &[&str]) -> i32 {
    let pods = server.controlled_by(&Kind::POD, job.metadata());
    let is_counted = |pod: &Stored| {
        let phase = &pod.manifest["status"]["phase"];
        !pod.metadata().is_deleting() && phases.iter().any(|counted| phase == counted)
    };
    pods.iter().filter(|pod| is_counted(pod)).count() as i32
}

fn create_pod(server: &mut Server, job: &Stored) {
    let name = &job.target.name;
    let mut pod = job.manifest["spec"]["template"].clone();
    let metadata = json!({
        "labels": {"job-name": name, "batch.kubernetes.io/job-name": name},
        "ownerReferences": [job.metadata().as_controller(&Kind::JOB)],
    });
    json_patch::merge(&mut pod, &json!({"metadata": metadata}));
    let target = Kind::POD.named(&job.target.namespace, &format!("{name}-{:05}", server.version));
    // A Job whose Pod is refused has none, as in Kubernetes.
    _ = server.create(&target, &pod);
}

fn stop_pods(server: &mut Server, job: &Stored) {
    for pod in server.controlled_by(&Kind::POD, job.metadata()) {
        if matches!(pod.manifest["status"]["phase"].as_str(), Some("Pending" | "Running")) {
            server.delete(&pod.target, false);
        }
    }
}

fn write_counts(server: &mut Server, job: &Stored) {
    let count = |phases| Some(count_pods(server, job, phases)).filter(|count| *count > 0);
    let mut status = json!({
        "active": count(&["Pending", "Running"]),
        "succeeded": count(&["Succeeded"]),
        "failed": count(&["Failed"]),
    });
    if job.manifest["status"]["startTime"].is_null() {
        status["startTime"] = server.time();
    }
    server.update(&job.target, json!({"status": status}));
}

fn conclude(server: &mut Server, job: &Stored, end: &str, reason: &str, message: &str) {
    stop_pods(server, job);
    write_counts(server, job);
    let time = server.time();
    let condition = |name: &str| -> Value {
        json!({"type": name, "status": "True", "reason": reason, "message": message, "lastTransitionTime": time})
    };
    let status = if end == "Complete" {
        json!({"conditions": [condition("SuccessCriteriaMet"), condition(end)], "completionTime": time})
    } else {
        json!({"conditions": [condition("FailureTarget"), condition(end)]})
    };
    server.update(&job.target, json!({"status": status}));
}
