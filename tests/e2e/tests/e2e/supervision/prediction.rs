//! A scenario finds a wrong retry rule with no cluster, and predicts what a real cluster does under the right one.

use std::fs;
use std::process::Output;

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use super::waits::assert_ready;
use crate::lab::{Lab, assert_contains, name_of, record, stdout};
use crate::manifests::*;

const JOB: &str = "hungry";
const EXIT_AS_TOLD: &str = "until [ -s /tmp/exit-code ]; do sleep 0.2; done; exit $(cat /tmp/exit-code)";

/// What happens to a running attempt.
#[derive(Clone, Copy)]
enum Happening {
    DriverExits(u8),
    HeadIsEvicted,
}

/// How the job stands once its next attempt runs, or it has ended.
#[derive(Debug, PartialEq)]
struct Standing<'a> {
    phase: &'a str,
    attempt: u64,
    failed: u64,
    memory: &'a str,
}

const fn standing(phase: &'static str, attempt: u64, failed: u64, memory: &'static str) -> Standing<'static> {
    Standing {
        phase,
        attempt,
        failed,
        memory,
    }
}

const START: Standing = standing("Running", 1, 0, "2Gi");
/// The scenario and the real cluster both get this story. The job may fail once, so its second retry must be free.
const STORY: [(Happening, Standing); 3] = [
    (Happening::DriverExits(137), standing("Running", 2, 1, "3Gi")),
    (Happening::HeadIsEvicted, standing("Running", 3, 1, "3Gi")),
    (Happening::DriverExits(0), standing("Complete", 3, 1, "3Gi")),
];

#[test]
fn a_scenario_finds_a_wrong_retry_rule_and_predicts_the_real_cluster() {
    let lab = Lab::new("predicted");
    let right = json!({"factor": 1.5, "failOnExitCodes": [2]});
    let wrong = json!({"factor": 1.5, "failOnExitCodes": [2, 137]});

    let found = play_offline(&lab, &wrong);
    let report = String::from_utf8_lossy(&found.stdout);
    assert_eq!(found.status.code(), Some(1), "{found:?}");
    for part in ["FAIL scenario: story", "Failed", " 1 failed"] {
        assert_contains(&report, part);
    }
    assert_contains(stdout(play_offline(&lab, &right)), "ok   scenario: story");

    let policy = json!({"source": {"file": policy_component("more-memory")}, "config": right});
    assert_ready(&lab.apply_policy("memory", policy));
    lab.apply(&manifest());
    assert_real_job_reaches(&lab, &START);
    for (happening, standing) in &STORY {
        happening.bring_about(&lab);
        assert_real_job_reaches(&lab, standing);
    }

    let explained = lab.rayprism(&["explain", JOB]);
    let failures = record(&lab.job(JOB))["failures"].take();
    assert_eq!(failures[0]["exitCode"], 137, "{failures:#}");
    assert_eq!(failures[1]["isFree"], true, "{failures:#}");
    assert_contains(&explained, &lab.mode_name("memory"));
    for failure in failures.as_array().unwrap() {
        assert_eq!(failure["retriedBy"], lab.mode_name("memory"));
        assert_contains(&explained, failure["retriedBecause"].as_str().unwrap());
    }
}

fn manifest() -> Value {
    let mut cluster = head_only();
    head_pod(&mut cluster)["containers"][0]["resources"]["limits"]["memory"] = json!(START.memory);
    job(JOB, "HTTPMode", EXIT_AS_TOLD, cluster).with(json!({"backoffLimit": 1}))
}

/// Runs `policy test` on the story as a scenario, with no way to the cluster.
fn play_offline(lab: &Lab, config: &Value) -> Output {
    let mut workload = manifest();
    // A scenario's workload is merged over one that has workers.
    workload["spec"]["rayClusterSpec"]["workerGroupSpecs"] = Value::Null;
    let mut steps = START.steps();
    for (happening, standing) in &STORY {
        steps.push(happening.step());
        steps.extend(standing.steps());
    }
    let scenario = json!({"config": config, "workload": workload, "steps": steps});
    fs::create_dir_all(lab.folder.path().join("scenarios")).unwrap();
    fs::write(lab.folder.path().join("scenarios/story.yaml"), scenario.to_string()).unwrap();

    let mut test = lab.command("rayprism");
    test.args(["policy", "test"]).arg(policy_component("more-memory"));
    test.env("KUBECONFIG", "no-such-file").output().unwrap()
}

#[track_caller]
fn assert_real_job_reaches(lab: &Lab, expected: &Standing) {
    let is_running = |status: &Value| status["jobDeploymentStatus"] == "Running" && status["jobStatus"] == "RUNNING";
    lab.supervised_job(JOB, |status| {
        // The record is written before the status, so only the cluster's name shows that both are of one attempt.
        let record = record(&lab.job(JOB));
        let has_begun =
            record["number"].as_u64() >= Some(expected.attempt) && record["cluster"] == status["rayClusterName"];
        status["endTime"].is_string() || (expected.phase == "Running" && has_begun && is_running(status))
    });

    let job = lab.job(JOB);
    let status = &job["status"];
    let head = lab.find(&Kind::POD, &head_name(lab)).unwrap();
    let found = Standing {
        phase: status["jobDeploymentStatus"].as_str().unwrap(),
        attempt: record(&job)["number"].as_u64().unwrap(),
        failed: status["failed"].as_u64().unwrap_or(0),
        memory: head["spec"]["containers"][0]["resources"]["limits"]["memory"]
            .as_str()
            .unwrap(),
    };
    assert_eq!(found, *expected, "{status:#}");
}

/// Returns the head of the job's present cluster. That of an earlier attempt may still be there.
fn head_name(lab: &Lab) -> String {
    let status = lab.job(JOB)["status"].take();
    let is_present = |head: &Value| head["metadata"]["labels"]["ray.io/cluster"] == status["rayClusterName"];
    let head = lab.pods("head").into_iter().find(is_present);
    name_of(&head.unwrap_or_else(|| panic!("the job has no head: {status:#}")))
}

impl Happening {
    fn step(self) -> Value {
        match self {
            Self::DriverExits(0) => json!("driverSucceeds"),
            Self::DriverExits(code) => json!({"driverFails": {"exitCode": code}}),
            Self::HeadIsEvicted => json!({"evictPod": {"role": "head"}}),
        }
    }

    fn bring_about(self, lab: &Lab) {
        let head = head_name(lab);
        match self {
            Self::DriverExits(code) => {
                lab.kubectl(&["exec", &head, "--", "sh", "-c", &format!("echo {code} >/tmp/exit-code")]);
            }
            Self::HeadIsEvicted => {
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": head}});
                fs::write(lab.folder.path().join("eviction.json"), eviction.to_string()).unwrap();
                let path = format!("/api/v1/namespaces/{}/pods/{head}/eviction", lab.namespace);
                lab.kubectl(&["create", "--raw", &path, "-f", "eviction.json"]);
            }
        }
    }
}

impl Standing<'_> {
    /// Returns the steps of a scenario that lead to this, and then expect it.
    fn steps(&self) -> Vec<Value> {
        let mut steps = Vec::new();
        if self.phase == "Running" {
            steps.push(json!({"expect": {"phase": "Initializing", "attempt": self.attempt}}));
            steps.extend([json!("clusterReady"), json!("driverStarts")]);
        }
        let container = json!({"resources": {"limits": {"memory": self.memory}}});
        let cluster = json!({"spec": {"headGroupSpec": {"template": {"spec": {"containers": [container]}}}}});
        let expected = json!({"phase": self.phase, "attempt": self.attempt, "failed": self.failed, "cluster": cluster});
        steps.push(json!({"expect": expected}));
        steps
    }
}
