//! Taking over from a release with jobs in flight, by what that release left in its cluster.

use std::collections::BTreeSet;

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of, record};
use crate::manifests::*;
use crate::restoration::Restoration;
use crate::restoration::released::{self, Release, Scene, attempt_record};

const RUNNING: [&str; 5] = ["sidecar", "http", "k8s-job", "interactive", "custom"];
const OVER: [&str; 2] = ["complete", "failed"];

fn restore(lab: &Lab, scene: &Scene) {
    let mut restoration = Restoration::new(lab, scene);
    for plural in [
        "submissionmodes",
        "rayjobs",
        "rayclusters",
        "configmaps",
        "services",
        "pods",
    ] {
        restoration.create_all(plural);
    }
    lab.until_true("the released sidecar to submit", || runs(lab) == ["sidecar"]);
    let jobs = scene.objects("rayjobs");
    let in_session = jobs
        .iter()
        .find(|job| attempt_record(job).is_some_and(|record| record["session"].is_string()))
        .unwrap();
    restoration.replace_session(in_session, &head(lab));

    restoration.create_all("jobs");
    for job in &jobs {
        if ["http", "interactive", "retrying"].contains(&name_of(job).as_str()) {
            restoration.submit(job, &head(lab));
        }
        restoration.restore_record(job);
    }
    for plural in ["submissionmodes", "rayjobs", "rayclusters"] {
        restoration.restore_status(plural);
    }
    lab.until_true("Ray to run what it ran then", || runs(lab).len() == RUNNING.len() + 1);
}

/// All jobs run on the cluster of the one in SidecarMode. The suspending job has a head too, which never started.
fn head(lab: &Lab) -> String {
    lab.pods("head")
        .iter()
        .map(name_of)
        .find(|name| name.starts_with("sidecar-"))
        .unwrap()
}

/// A job's name for each time that its driver has started, sorted.
fn runs(lab: &Lab) -> Vec<String> {
    let sorted = lab.run_in(&head(lab), &["sort", "/tmp/runs"]);
    String::from_utf8_lossy(&sorted.stdout)
        .lines()
        .map(String::from)
        .collect()
}

/// A metric may have gained labels since.
fn assert_exports_released_metrics(lab: &Lab, release: &Release) {
    let scraped = lab.scrape("/metrics").unwrap();
    for line in release.read("metrics.txt").lines() {
        let (name, labels) = line.split_once(' ').unwrap_or((line, ""));
        let is_it = |series: &str| {
            let has = |label: &str| {
                ['{', ',']
                    .iter()
                    .any(|before| series.contains(&format!("{before}{label}=\"")))
            };
            series.split(['{', ' ']).next() == Some(name) && labels.split_whitespace().all(has)
        };
        let is_there = scraped
            .lines()
            .any(|today| if name == "#" { today == line } else { is_it(today) });
        assert!(is_there, "{line} is gone from:\n{scraped}");
    }
}

/// A job that a release has refused is held to today's rules, as the changelog says.
fn assert_is_validated_again(lab: &Lab, stored: &Value) {
    // The first release allowed no retries in InteractiveMode, and that rule is gone.
    if stored["spec"]["submissionMode"] == "InteractiveMode" {
        lab.job_in("validation-failed", "Waiting");
        return;
    }
    let status = &lab.job("validation-failed")["status"];
    for field in ["jobDeploymentStatus", "reason", "endTime", "succeeded", "failed"] {
        assert_eq!(status[field], stored["status"][field], "{field}");
    }
    let message = stored["status"]["message"].as_str().unwrap();
    assert_eq!(status["message"], format!("{message} [InvalidSpec]"));
}

#[test]
fn jobs_in_each_phase_go_on_from_a_release_and_none_runs_twice() {
    for (index, release) in released::all().iter().enumerate() {
        // A dozen drivers would starve another test's Ray.
        let mut lab = Lab::alone(&format!("takeover-{index}"));
        restore(&lab, &release.jobs());
        let before = lab.list(&Kind::RAY_JOB);
        let was = |name: &str| before.iter().find(|job| name_of(job) == name).unwrap();
        let pods = |lab: &Lab| -> BTreeSet<_> {
            let all = lab
                .list(&Kind::POD)
                .into_iter()
                .filter(|pod| !name_of(pod).starts_with("suspending-"));
            all.map(|pod| pod["metadata"]["uid"].to_string()).collect()
        };
        let pods_before = pods(&lab);
        lab.start_operator(&[]);

        lab.job_in("suspending", "Suspended");
        lab.until_true("its cluster to go", || {
            lab.list(&Kind::RAY_CLUSTER).len() == 1 && lab.pods("head").len() == 1
        });
        let retried = record(&lab.job_succeeds("retrying"));
        assert_eq!(
            (&retried["number"], &retried["failures"]),
            (&json!(2), &record(was("retrying"))["failures"])
        );
        assert_contains(lab.ray_log(&lab.job_succeeds("initializing")), "team=vision.");
        assert_contains(lab.ray_log(&lab.job_succeeds("new")), "team=audio.");

        assert_eq!(lab.job("suspended")["status"]["jobDeploymentStatus"], "Suspended");
        let selector = &was("http")["spec"]["clusterSelector"];
        let resumed = json!({"suspend": false, "rayClusterSpec": null, "clusterSelector": selector});
        lab.patch("rayjob", "suspended", json!({"spec": resumed}));
        assert_eq!(record(&lab.job_succeeds("suspended"))["number"], 2);
        lab.submit_by_hand("waiting", "echo waiting >>/tmp/runs");
        lab.job_succeeds("waiting");

        let guest = release.0.join("guests/http/mode.wasm");
        lab.install(&guest, &["--as", "OldMode"]);
        lab.apply(
            &job_on_shared("fresh", "OldMode", "echo fresh >>/tmp/runs").with(json!({"clusterSelector": selector})),
        );
        lab.job_succeeds("fresh");

        for name in RUNNING {
            assert_eq!(lab.job(name)["status"]["jobDeploymentStatus"], "Running", "{name}");
        }
        lab.release();
        for name in RUNNING.into_iter().chain(["initializing", "waiting"]) {
            let now = record(&lab.job_succeeds(name));
            let then = record(was(name));
            assert_eq!(
                (&now["number"], &now["revision"]),
                (&then["number"], &then["revision"]),
                "{name}"
            );
        }
        assert_contains(lab.ray_log(&lab.job("custom")), "team=vision.");

        for name in OVER {
            for field in [
                "jobDeploymentStatus",
                "reason",
                "message",
                "endTime",
                "succeeded",
                "failed",
            ] {
                assert_eq!(lab.job(name)["status"][field], was(name)["status"][field], "{name}");
            }
        }
        assert_is_validated_again(&lab, was("validation-failed"));
        let once_an_attempt = "custom fresh http initializing interactive k8s-job new retrying retrying sidecar \
                               suspended waiting";
        assert_eq!(runs(&lab).join(" "), once_an_attempt);
        assert!(pods(&lab).is_superset(&pods_before), "a Pod was replaced");
        assert_exports_released_metrics(&lab, release);
    }
}
