//! `rayprism logs` prints an attempt's log however that has ended, once its cluster is gone.

use std::process::Stdio;

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, record, stdout};
use crate::log_store::{self, S3, STORE};
use crate::manifests::*;
use crate::manual::Reader;

/// Its last line names its head, and comes only as it ends, or is stopped.
const DRIVER: &str = r#"trap 'echo "last on $HOSTNAME"' EXIT; trap 'exit 9' TERM; echo started
until [ -s /tmp/exit ]; do sleep 0.2; done; . /tmp/exit"#;

#[test]
fn the_logs_page_reads_each_attempts_own_log_once_its_cluster_is_gone() {
    let lab = Lab::new("logs-page");
    Reader::open(&lab, "logs.md").follow_to_end();
    lab.until_no_cluster();

    let last_cluster = lab.job_fails("import", "AppFailed")["status"]["rayClusterName"].take();
    let ran_on_last_cluster = |attempt| {
        let log = lab.rayprism(&["logs", "import", "--attempt", attempt]);
        log.contains(&format!("Found no data on {}-", last_cluster.as_str().unwrap()))
    };
    assert!(!ran_on_last_cluster("1"));
    assert!(ran_on_last_cluster("2"));
    assert_contains(lab.rayprism(&["explain", "import"]), "The end of its log");
    assert_eq!(saved(&lab, "import").len(), 2);
    assert_eq!(lab.events("FailedToSaveLog"), [Value::Null; 0]);

    lab.kubectl(&["delete", "rayjob", "import"]);
    lab.until_true("its logs to go with it", || saved(&lab, "import").is_empty());
}

#[test]
#[ignore = "long: make test-long runs it"]
fn each_attempts_log_outlasts_its_cluster_in_k8s_job_mode() {
    end_in_every_way("K8sJobMode");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn each_attempts_log_outlasts_its_cluster_in_http_mode() {
    end_in_every_way("HTTPMode");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn each_attempts_log_outlasts_its_cluster_in_interactive_mode() {
    end_in_every_way("InteractiveMode");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn each_attempts_log_outlasts_its_cluster_in_sidecar_mode() {
    end_in_every_way("SidecarMode");
}

fn end_in_every_way(mode: &str) {
    let lab = Lab::new(&format!("saved-{}", mode.to_lowercase()));
    let create = |name: &str, retries: u32| {
        lab.apply(
            &job(name, mode, DRIVER, head_only())
                .with(json!({"shutdownAfterJobFinishes": true, "backoffLimit": retries})),
        );
    };
    // Returns the attempt's head, once the driver has begun.
    let start = |name: &str, attempt: u32| {
        lab.until_true("the attempt", || record(&lab.job(name))["number"] == attempt);
        lab.job_when(name, |status| status["jobDeploymentStatus"] != "Retrying");
        if mode == "InteractiveMode" {
            lab.submit_as(name, &format!("id-{attempt}"), DRIVER);
        }
        let head = lab.job_running(name)["status"]["rayClusterStatus"]["head"]["podName"].take();
        lab.until_logged(name, "started");
        head.as_str().unwrap().to_owned()
    };
    let exit = |head: &str, code: &str| {
        lab.kubectl(&[
            "exec",
            head,
            "-c",
            "ray",
            "--",
            "sh",
            "-c",
            "echo exit $0 >/tmp/exit",
            code,
        ])
    };
    let assert_last_line = |name: &str, attempt: &str, head: &str| {
        assert_eq!(
            lab.rayprism(&["logs", name, "--attempt", attempt, "--tail", "1"]),
            format!("last on {head}\n")
        );
    };

    create("thrice", 1);
    let retried = start("thrice", 1);
    exit(&retried, "3");
    let suspended = start("thrice", 2);
    lab.patch("rayjob", "thrice", json!({"spec": {"suspend": true}}));
    lab.job_in("thrice", "Suspended");
    assert!(
        lab.rayprism(&["logs", "thrice"])
            .ends_with(&format!("last on {suspended}\n"))
    );
    let resumed = if mode == "InteractiveMode" {
        json!({"suspend": false, "jobId": null})
    } else {
        json!({"suspend": false})
    };
    lab.patch("rayjob", "thrice", json!({"spec": resumed}));
    let succeeded = start("thrice", 3);
    exit(&succeeded, "0");
    lab.job_succeeds("thrice");
    lab.until_no_cluster();
    for (attempt, head) in [("1", retried), ("2", suspended), ("3", succeeded)] {
        assert_last_line("thrice", attempt, &head);
    }
    assert_eq!(saved(&lab, "thrice").len(), if mode == "K8sJobMode" { 2 } else { 3 });

    create("failing", 0);
    let follower = lab
        .command("rayprism")
        .args(["logs", "failing", "-f"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let failed = start("failing", 1);
    exit(&failed, "3");
    lab.job_fails("failing", "AppFailed");
    lab.until_no_cluster();
    assert_last_line("failing", "1", &failed);
    assert_eq!(
        stdout(follower.unwrap().wait_with_output().unwrap()),
        lab.rayprism(&["logs", "failing"])
    );
    assert!(
        lab.rayprism(&["explain", "failing"])
            .trim_end()
            .ends_with(&format!("\n  last on {failed}"))
    );

    create("late", 0);
    let stopped = start("late", 1);
    lab.patch("rayjob", "late", json!({"spec": {"activeDeadlineSeconds": 1}}));
    lab.job_fails("late", "DeadlineExceeded");
    lab.until_no_cluster();
    assert_last_line("late", "1", &stopped);
    assert_eq!(lab.events("FailedToSaveLog"), [Value::Null; 0]);

    assert_contains(
        String::from_utf8_lossy(&lab.try_rayprism(&["logs", "late", "--attempt", "2"]).stderr),
        "no attempt after number 1",
    );
    lab.kubectl(&["delete", "rayjob", "thrice"]);
    lab.until_true("its logs to go with it", || saved(&lab, "thrice").is_empty());
}

/// Lists the ConfigMaps that hold a job's logs.
pub fn saved(lab: &Lab, job: &str) -> Vec<Value> {
    lab.list(&Kind::CONFIG_MAP)
        .into_iter()
        .filter(|config_map| config_map["metadata"]["labels"]["rayprism.dev/log-of"] == job)
        .collect()
}

/// Prints a numbered line five times a second.
const COUNTER: &str = "i=0; while sleep 0.2; do i=$((i+1)); echo step $i; done";

#[test]
#[ignore = "long: make test-long runs it"]
fn a_log_outlasts_its_lost_head_in_k8s_job_mode() {
    lose_head("K8sJobMode");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_log_outlasts_its_lost_head_in_http_mode() {
    lose_head("HTTPMode");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_log_outlasts_its_lost_head_in_sidecar_mode() {
    lose_head("SidecarMode");
}

fn lose_head(mode: &str) {
    let mut lab = Lab::without_operator(&format!("lost-{}", mode.to_lowercase()));
    let store = lab.folder.path().join("store");
    lab.start_operator(&[&format!("--log-store=file://{}", store.display())]);
    lab.apply(&job("lost", mode, COUNTER, head_only()).with(json!({"shutdownAfterJobFinishes": true})));
    lab.job_running("lost");
    lab.until_logged("lost", "step 150");
    lab.kubectl(&["delete", "pod", &lab.head(), "--force", "--grace-period=0"]);
    lab.job_fails("lost", "AppFailed");
    lab.until_no_cluster();
    lab.until_true("the warning", || !lab.events("SavedPartOfLog").is_empty());
    assert_eq!(saved(&lab, "lost").len(), 1);

    let printed = lab.try_rayprism(&["logs", "lost"]);
    assert_contains(String::from_utf8_lossy(&printed.stderr), "only a part of the log");
    let log = stdout(printed);
    assert_contains(&log, "\nstep 20\n");
    assert!(log.lines().last().unwrap().starts_with("step "), "{log}");
    let uid = lab.job("lost")["metadata"]["uid"].take();
    let stored = format!("{}/lost/{}/1.partial.log", lab.namespace, uid.as_str().unwrap());
    assert_eq!(std::fs::read_to_string(store.join(stored)).unwrap(), log);
}

#[test]
fn a_bucket_gets_the_whole_of_a_large_log_and_the_logs_of_a_failed_install_and_a_deleted_job() {
    let mut lab = Lab::without_operator("bucket");
    let s3 = S3::start(&mut lab);
    lab.start_operator(&[STORE]);
    lab.shared_cluster(head_only());
    let runtime_env = "pip: [./no-such-package.whl]";
    lab.apply(&job_on_shared("install", "K8sJobMode", "true").with(json!({"runtimeEnvYAML": runtime_env})));
    lab.apply(&job_on_shared("cancelled", "HTTPMode", DRIVER));
    lab.job_running("cancelled");
    lab.until_logged("cancelled", "started");
    lab.kubectl(&["delete", "rayjob", "cancelled"]);
    let printed = lab.try_rayprism(&["logs", "cancelled", STORE]);
    assert_eq!(String::from_utf8_lossy(&printed.stderr), "");
    assert!(stdout(printed).ends_with(&format!("last on {}\n", lab.head())));

    // This log is larger than a ConfigMap's part of it.
    lab.apply(&job_on_shared("large", "HTTPMode", &log_store::driver(1)));
    lab.job_succeeds("large");
    let from_ray = lab.try_rayprism(&["logs", "large"]).stdout;
    assert!(from_ray.len() > 1_000_000);
    lab.until("its log in the bucket", || s3.checksum(&lab, "large"));

    lab.job_fails("install", "AppFailed");
    lab.until_true("its ConfigMap", || saved(&lab, "install").len() == 1);
    lab.kubectl(&["delete", "raycluster", SHARED]);
    lab.until_no_cluster();
    assert!(lab.try_rayprism(&["logs", "large", STORE]).stdout == from_ray);
    let log = lab.rayprism(&["logs", "install"]);
    // Only the file on the head has the first. The second is in the job's message too.
    assert_contains(&log, "Runtime env is setting up");
    assert_contains(&log, "runtime_env setup failed");
}
