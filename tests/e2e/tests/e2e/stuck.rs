//! A job that cannot go on says why, and `rayprism explain` says what to do.

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains};
use crate::manifests::*;
use crate::manual::{REVISION, Reader};

#[track_caller]
fn assert_explained(lab: &Lab, job: &str, cause: &str, advice: &str) {
    lab.job_saying(job, cause);
    let explanation: Value = serde_json::from_str(&lab.rayprism(&["explain", job, "-o", "json"])).unwrap();
    assert_contains(&explanation["situation"], cause);
    assert_contains(&explanation["advice"], advice);
}

#[test]
fn the_troubleshooting_page_explains_a_job_that_fits_no_node() {
    let lab = Lab::new("troubleshooting");
    Reader::open(&lab, "troubleshooting.md")
        .varying(REVISION)
        .follow_to_end();
}

#[test]
fn a_cluster_that_cannot_start_shows_in_its_job() {
    let lab = Lab::new("stuck");
    let mut bad_image = head_only();
    let mut crashing = head_only();
    let mut no_room = with_workers(1);
    head_pod(&mut bad_image)["containers"][0]["image"] = json!("localhost:1/missing:1");
    head_pod(&mut crashing)["containers"][0]["command"] = json!(["sh", "-c", "exit 7 # in place of ray start"]);
    head_pod(&mut crashing)["restartPolicy"] = json!("Never");
    head_pod(&mut no_room)["containers"][0]["command"] = json!(["sh", "-c", "sleep 999 # in place of ray start"]);
    no_room["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": 999}});
    let jobs = [("bad-image", bad_image), ("crashing", crashing), ("no-room", no_room)];
    lab.apply(&list(
        jobs.map(|(name, cluster)| job(name, "HTTPMode", "true", cluster)),
    ));

    assert_explained(
        &lab,
        "bad-image",
        "cannot pull the image localhost:1/missing:1",
        "imagePullSecrets",
    );
    assert_explained(
        &lab,
        "no-room",
        "A worker Pod of group small cannot be scheduled",
        "No node fits",
    );
    assert_explained(&lab, "crashing", "exited with code 7", "kubectl logs");
    let status = lab.job("bad-image")["status"].take();
    assert_eq!(status["jobDeploymentStatus"], "Initializing");
    assert_contains(
        &condition(&status["rayClusterStatus"], "HeadPodReady")["reason"],
        "ImagePull",
    );

    // With no backoff there would be a new head every two seconds.
    let heads = || {
        lab.events("CreatedHeadPod")
            .iter()
            .filter(|event| event["note"].to_string().contains("crashing"))
            .count()
    };
    lab.until_true("a fifth head", || heads() >= 5);
    lab.for_a_while(12, "replacement has slowed down", || heads() == 5);

    lab.patch("rayjob", "no-room", json!({"spec": {"preRunningDeadlineSeconds": 1}}));
    assert_contains(
        &lab.job_fails("no-room", "PreRunningDeadlineExceeded")["status"]["message"],
        "cannot be scheduled",
    );
}

#[test]
fn a_quota_shows_in_the_job_which_goes_on_once_it_is_lifted() {
    let lab = Lab::new("quota");
    lab.kubectl(&["create", "quota", "none", "--hard=pods=0"]);
    lab.apply(&job("limited", "HTTPMode", "true", unschedulable(head_only())));
    assert_explained(&lab, "limited", "exceeded quota", "kubectl describe quota");
    let status = lab.job("limited")["status"]["rayClusterStatus"].take();
    assert_eq!(condition(&status, "ReplicaFailure")["reason"], "FailedCreateHeadPod");
    lab.kubectl(&["delete", "quota", "none"]);
    lab.until_true("the head", || lab.list(&Kind::POD).len() == 1);
}

#[test]
fn a_webhook_that_is_down_and_a_job_with_no_room_for_its_record_show_in_the_servers_words() {
    let lab = Lab::new("webhook");
    let full = job("full", "HTTPMode", "true", head_only()).annotated("filler", &"x".repeat(262_000));
    std::fs::write(lab.folder.path().join("full.json"), full.to_string()).unwrap();
    lab.kubectl(&["create", "-f", "full.json"]);
    lab.job_in("full", "ValidationFailed");
    assert_explained(&lab, "full", "Too long", "Make room");

    lab.call_absent_webhook("CREATE", "", "pods");
    lab.apply(&job("guarded", "HTTPMode", "true", unschedulable(head_only())));
    assert_explained(&lab, "guarded", "failed calling webhook", "webhook");
    lab.kubectl(&["delete", "validatingwebhookconfiguration", &lab.namespace]);
    lab.job_saying("guarded", "cannot be scheduled");
}

pub fn a_submission_that_fails_is_explained(lab: &Lab) {
    let local_folder =
        json!({"runtimeEnvYAML": "working_dir: /no/such/folder", "submitterConfig": {"backoffLimit": 0}});
    lab.apply(&list([
        job_on_shared("submitter", "K8sJobMode", "true").with(local_folder),
        job_on_shared("env", "HTTPMode", "true").with(json!({"runtimeEnvYAML": "working_dir: file:///no/such.zip"})),
    ]));
    assert!(lab.job_fails("submitter", "SubmissionFailed")["status"]["jobStatus"].is_null());
    assert_explained(lab, "submitter", "/no/such/folder", "job/submitter");
    assert_explained(lab, "submitter", "/no/such/folder", "read in the submitter's container");
    assert_explained(lab, "env", "runtime_env setup failed", "runtimeEnvYAML");

    let advice = |job| {
        serde_json::from_str::<Value>(&lab.rayprism(&["explain", job, "-o", "json"])).unwrap()["advice"].to_string()
    };
    lab.kubectl(&["create", "quota", "full", "--hard=pods=1"]);
    lab.apply(&list([
        job_on_shared("podless", "K8sJobMode", "true"),
        job_on_shared("short", "HTTPMode", UNTIL_RELEASED),
    ]));
    assert_explained(
        lab,
        "podless",
        "Job podless has no Pod: exceeded quota: full",
        "kubectl describe quota",
    );
    // The status does not show this, since Ray's message stands there.
    lab.job_running("short");
    lab.apply(&cluster(SHARED, with_workers(1)));
    lab.until_true("advice on the worker", || {
        advice("short").contains("kubectl describe quota")
    });
}
