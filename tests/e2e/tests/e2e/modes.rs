//! The main job, in each mode.

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of};
use crate::manifests::*;
use crate::manual::Reader;

#[track_caller]
pub fn assert_ran_on_worker(log: &str, job: &Value) {
    assert_contains(
        log,
        &format!(
            "The task ran on {}-small-worker-",
            job["status"]["rayClusterName"].as_str().unwrap()
        ),
    );
}

pub fn container_state(pod: &Value, name: &str) -> Value {
    let mut statuses = pod["status"]["containerStatuses"].as_array().into_iter().flatten();
    statuses
        .find(|status| status["name"] == name)
        .map_or(Value::Null, |status| status["state"].clone())
}

#[test]
fn the_first_job_page_runs_the_k8s_job_sample_whose_log_outlasts_its_cluster() {
    let lab = Lab::new("first-job");
    let mut reader = Reader::open(&lab, "first-job.md");
    reader.follow_until("Delete it");
    reader.assert_saved_sample("k8s-job.yaml");

    let job = lab.job_succeeds("k8s-job");
    assert_ran_on_worker(&lab.kubectl(&["logs", "job/k8s-job"]), &job);
    assert_contains(
        lab.scrape("/metrics").unwrap(),
        r#"kuberay_job_deployment_status{name="k8s-job""#,
    );
    reader.follow_to_end();
}

#[test]
fn the_jobs_page_runs_a_job_that_is_then_left_alone() {
    let lab = Lab::new("jobs");
    Reader::open(&lab, "jobs.md").follow_to_end();
    assert_left_alone(&lab, &lab.job_succeeds("squares"));
}

#[test]
#[ignore = "long: make test-long runs it"]
fn the_http_sample_succeeds_and_is_then_left_alone() {
    let lab = Lab::new("http");
    lab.apply(&sample("http"));
    let job = lab.job_succeeds("http");
    assert_ran_on_worker(&lab.ray_log(&job), &job);
    assert_left_alone(&lab, &job);
}

/// Checks that a finished job still has its spec and its head Service, and causes no more work.
fn assert_left_alone(lab: &Lab, job: &Value) {
    let name = name_of(job);
    assert_eq!(job["metadata"]["generation"], 1, "the operator wrote the spec");
    let service = lab.find(&Kind::SERVICE, &format!("{name}-head-svc")).unwrap();
    assert_eq!(
        service["spec"]["selector"]["ray.io/cluster"],
        job["status"]["rayClusterName"]
    );

    let polls = || lab.metric("rayprism_ray_polls_total");
    let version = || lab.job(&name)["metadata"]["resourceVersion"].take();
    let polls_at_the_end = polls();
    let version_at_the_end = version();
    assert!(polls_at_the_end > 0.0);
    lab.for_a_while(7, "Ray is not polled and the job is not written", || {
        polls() == polls_at_the_end && version() == version_at_the_end
    });
}

#[test]
#[ignore = "long: make test-long runs it"]
fn the_sidecar_sample_leaves_its_submitter_completed_with_the_log() {
    let lab = Lab::new("sidecar");
    lab.apply(&sample("sidecar"));
    let job = lab.job_succeeds("sidecar");
    assert_eq!(
        container_state(&lab.pods("head")[0], "ray-job-submitter")["terminated"]["reason"],
        "Completed"
    );
    assert_ran_on_worker(&lab.kubectl(&["logs", &lab.head(), "-c", "ray-job-submitter"]), &job);
}

#[test]
fn the_staged_sample_runs_under_a_guest_given_on_the_command_line() {
    let mut lab = Lab::without_operator("staged");
    lab.start_operator(&["--mode", &format!("StagedMode={}", component("staged").display())]);
    lab.apply(&sample("staged"));
    let job = lab.job_succeeds("staged");
    let log = lab.ray_log(&job);
    assert_ran_on_worker(&log, &job);
    assert_contains(log, "The data is at /data/batch-7");
    let staged_at = lab.find(&Kind::JOB, "staged-stage").unwrap()["status"]["completionTime"].take();
    assert!(lab.list(&Kind::RAY_CLUSTER)[0]["metadata"]["creationTimestamp"].as_str() >= staged_at.as_str());
}

const FAILING: &str = "python -c 'raise ValueError(\"no luck\")'";

pub fn a_failing_script_fails_the_job_with_its_error(lab: &Lab) {
    let names = ["k8s-job", "http", "interactive"];
    lab.apply(&list(
        names
            .iter()
            .zip(MODES)
            .map(|(name, mode)| job_on_shared(name, mode, FAILING)),
    ));
    lab.submit_as("interactive", "failing", FAILING);
    for name in names {
        let status = lab.job_fails(name, "AppFailed")["status"].take();
        assert_contains(&status["message"], "ValueError: no luck");
        assert_eq!((&status["jobStatus"], &status["failed"]), (&json!("FAILED"), &json!(1)));
    }
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_failing_sidecar_job_is_retried_on_a_new_cluster_each_time() {
    let lab = Lab::new("retries");
    // An attempt can be over between two looks at the status, so each failure itself says where it ran.
    let failing = "python -c 'import socket; raise ValueError(\"no luck on \" + socket.gethostname())'";
    lab.apply(&job("retried", "SidecarMode", failing, head_only()).with(json!({"backoffLimit": 3})));
    let status = lab.job_fails("retried", "AppFailed")["status"].take();
    assert_contains(&status["message"], "ValueError: no luck");
    assert_eq!(
        (&status["failed"], lab.events("CreatedRayCluster").len()),
        (&json!(4), 4)
    );

    let earlier_failures = lab.events("AttemptFailed");
    let earlier_messages = earlier_failures.iter().map(|event| &event["note"]);
    let mut ran_on = std::collections::BTreeSet::new();
    for message in earlier_messages.chain([&status["message"]]) {
        let message = message.as_str().unwrap();
        let (_, head) = message.rsplit_once("ValueError: no luck on ").expect(message);
        let (cluster, _) = head.split_once("-head-").expect(message);
        ran_on.insert(cluster);
    }
    assert_eq!(ran_on.len(), 4, "Ray had the job on {ran_on:?}");
    assert_contains(lab.rayprism(&["explain", "retried"]), "Earlier attempts");
}

#[test]
fn the_sidecar_waits_for_workers_and_is_not_failed_by_its_neighbour() {
    let lab = Lab::new("gated");
    let mut cluster = with_workers(1);
    cluster["workerGroupSpecs"][0]["template"]["spec"]["schedulingGates"] = json!([{"name": "test/hold"}]);
    let shipper = json!({"name": "log-shipper", "image": IMAGE, "command": ["false"]});
    let never_starts = json!({"name": "unpullable", "image": "localhost:1/missing:1"});
    head_pod(&mut cluster)["containers"]
        .as_array_mut()
        .unwrap()
        .extend([shipper, never_starts]);
    lab.apply(&job("gated", "SidecarMode", "echo done", cluster).with(json!({"shutdownAfterJobFinishes": true})));

    let head = lab.head();
    lab.until_true("the sidecar", || {
        container_state(&lab.pods("head")[0], "ray-job-submitter")["running"].is_object()
    });
    lab.until_true("its wait", || {
        lab.kubectl(&["logs", &head, "-c", "ray-job-submitter"])
            .contains("worker(s) to join")
    });
    lab.for_a_while(6, "Ray has no job", || lab.ask_ray("/api/jobs/") == json!([]));
    assert_eq!(
        container_state(&lab.pods("head")[0], "log-shipper")["terminated"]["exitCode"],
        1
    );

    lab.patch(
        "pod",
        &name_of(&lab.pods("worker")[0]),
        json!({"spec": {"schedulingGates": null}}),
    );
    lab.job_succeeds("gated");
    lab.until_true("the Pods to go", || lab.list(&Kind::POD).is_empty());
}

pub fn deleting_a_job_stops_it_and_removes_its_submitter_but_not_a_selected_cluster(lab: &mut Lab) {
    lab.start_operator(&["--use-kubernetes-proxy"]);
    lab.apply(&job_on_shared("guest", "K8sJobMode", UNTIL_RELEASED).with(json!({"jobId": "guest"})));
    lab.job_running("guest");
    let head = lab.head();
    // However long ago the deletion was, Ray is still asked to stop the job.
    lab.kill_operator();
    lab.kubectl(&["delete", "rayjob", "guest", "--wait=false"]);
    lab.for_a_while(16, "the job waits for an operator", || {
        lab.find(&Kind::RAY_JOB, "guest").is_some()
    });
    lab.start_operator(&["--use-kubernetes-proxy"]);
    lab.until_true("the submitter to go", || lab.list(&Kind::JOB).is_empty());
    lab.until_true("Ray to stop the job", || {
        lab.ask_ray("/api/jobs/guest")["status"] == "STOPPED"
    });
    assert_eq!((lab.list(&Kind::RAY_CLUSTER).len(), lab.head()), (1, head));
}
