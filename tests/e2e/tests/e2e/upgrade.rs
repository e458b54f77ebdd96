//! Taking over from a release with jobs in flight, by what that release left in its cluster.

use std::collections::BTreeSet;
use std::fs;
use std::process::Output;

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of, record, stdout};
use crate::manifests::*;

#[path = "../../../released/mod.rs"]
pub mod released;
use released::{ATTEMPT, Release, attempt_record, text};

const RUNNING: [&str; 5] = ["sidecar", "http", "k8s-job", "interactive", "custom"];
const OVER: [&str; 3] = ["complete", "failed", "validation-failed"];

/// Puts a release's objects into the test's namespace, while no operator runs.
struct Restoration<'a> {
    lab: &'a Lab,
    release: &'a Release,
    /// What cannot be as it was (the namespace, UIDs, Ray's session), with what takes its place.
    replacements: Vec<(String, String)>,
}

impl Restoration<'_> {
    fn run(lab: &Lab, release: &Release) {
        let jobs = release.objects("rayjobs");
        let namespace = text(&jobs[0]["metadata"]["namespace"]);
        let replacements = vec![
            (namespace.to_owned(), lab.namespace.clone()),
            (released::keeper(namespace), released::keeper(&lab.namespace)),
        ];
        let mut restoration = Restoration { lab, release, replacements };
        // Owners first, since their children name their UIDs.
        for plural in ["submissionmodes", "rayjobs", "rayclusters", "configmaps", "services", "pods"] {
            restoration.create(plural);
        }
        lab.until_true("the released sidecar to submit", || runs(lab) == ["sidecar"]);
        let session = jobs.iter().filter_map(attempt_record).find(|it| it["session"].is_string()).unwrap();
        let version = stdout(on_head(lab, &["curl", "-fsS", "http://127.0.0.1:8265/api/version"]));
        restoration.replace(&session["session"], &serde_json::from_str::<Value>(&version).unwrap()["session_name"]);

        restoration.create("jobs");
        for job in &jobs {
            if ["http", "interactive", "retrying"].contains(&name_of(job).as_str()) {
                restoration.submit(&job["status"]["jobId"]);
            }
            restoration.restore_record(job);
        }
        ["submissionmodes", "rayjobs", "rayclusters"].iter().for_each(|plural| restoration.restore_status(plural));
        lab.until_true("Ray to run what it ran then", || runs(lab).len() == RUNNING.len() + 1);
    }

    fn replace(&mut self, old: &Value, new: &Value) {
        self.replacements.push((text(old).to_owned(), text(new).to_owned()));
    }

    fn translate(&self, object: &Value) -> Value {
        let translated = self.replacements.iter().fold(object.to_string(), |json, (old, new)| json.replace(old, new));
        serde_json::from_str(&translated).unwrap()
    }

    fn create(&mut self, plural: &str) {
        for original in self.release.objects(plural) {
            let path = self.lab.folder.path().join("object.json");
            fs::write(&path, without_servers_fields(self.translate(&original)).to_string()).unwrap();
            let uid = self.lab.kubectl(&["create", "-f", "object.json", "-o", "jsonpath={.metadata.uid}"]);
            self.replace(&original["metadata"]["uid"], &json!(uid));
        }
    }

    /// Gives Ray the job as it had it then, with nothing that a later operator would add.
    fn submit(&self, id: &Value) {
        let submissions = self.release.objects("ray-submissions");
        let body = submissions.iter().find(|it| it["submission_id"] == *id).unwrap().to_string();
        stdout(on_head(self.lab, &["curl", "-fsS", "-d", &body, "http://127.0.0.1:8265/api/jobs/"]));
    }

    fn restore_record(&self, job: &Value) {
        let Some(original) = attempt_record(job) else { return };
        let mut record = self.translate(&original);
        if original["seal"].is_string() {
            let saved = self.release.saved_revision(&original["revision"]);
            assert_eq!(original["seal"], released::seal(&original, &saved), "the formula is not the release's");
            record["seal"] = json!(released::seal(&record, &saved));
        }
        self.lab.patch("rayjob", &name_of(job), json!({"metadata": {"annotations": {ATTEMPT: record.to_string()}}}));
    }

    fn restore_status(&self, plural: &str) {
        for original in self.release.objects(plural).iter().filter(|object| object["status"].is_object()) {
            let mut object = self.translate(original);
            // Generations have started again.
            object["status"]["observedGeneration"] = json!(1);
            let patch = json!({"status": object["status"]}).to_string();
            self.lab.kubectl(&[
                "patch",
                plural,
                &name_of(&object),
                "--subresource=status",
                "--type=merge",
                "-p",
                &patch,
            ]);
        }
    }
}

fn without_servers_fields(mut object: Value) -> Value {
    let job_uid = ["controller-uid", "batch.kubernetes.io/controller-uid"];
    let fields: [(&str, &[&str]); 6] = [
        ("", &["status"]),
        ("/metadata", &["uid", "resourceVersion", "creationTimestamp", "generation"]),
        ("/metadata/labels", &job_uid),
        ("/spec/template/metadata/labels", &job_uid),
        ("/spec", if object["kind"] == "Job" { &["selector"] } else { &[] }),
        ("/spec", if object["spec"]["clusterIP"] == "None" { &[] } else { &["clusterIP", "clusterIPs"] }),
    ];
    for (pointer, names) in fields {
        if let Some(parent) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
            parent.retain(|name, _| !names.contains(&name.as_str()));
        }
    }
    object
}

/// All jobs run on the cluster of the one in SidecarMode. The suspending job has a head too, which never started.
fn head(lab: &Lab) -> String {
    lab.pods("head").iter().map(name_of).find(|name| name.starts_with("sidecar-")).unwrap()
}

fn on_head(lab: &Lab, command: &[&str]) -> Output {
    lab.command("kubectl").args(["exec", &head(lab), "--"]).args(command).output().unwrap()
}

/// A job's name for each time that its driver has started, sorted.
fn runs(lab: &Lab) -> Vec<String> {
    let sorted = on_head(lab, &["sort", "/tmp/runs"]);
    String::from_utf8_lossy(&sorted.stdout).lines().map(String::from).collect()
}

/// A metric may have gained labels since.
fn assert_exports_released_metrics(lab: &Lab, release: &Release) {
    let scraped = lab.scrape("/metrics").unwrap();
    for line in release.read("metrics.txt").lines() {
        let (name, labels) = line.split_once(' ').unwrap_or((line, ""));
        let is_it = |series: &str| {
            let has = |label: &str| ['{', ','].iter().any(|before| series.contains(&format!("{before}{label}=\"")));
            series.split(['{', ' ']).next() == Some(name) && labels.split_whitespace().all(has)
        };
        let is_there = scraped.lines().any(|today| if name == "#" { today == line } else { is_it(today) });
        assert!(is_there, "{line} is gone from:\n{scraped}");
    }
}

#[test]
fn jobs_in_each_phase_go_on_from_a_release_and_none_runs_twice() {
    for (index, release) in released::all().iter().enumerate() {
        // A dozen drivers would starve another test's Ray.
        let mut lab = Lab::alone(&format!("takeover-{index}"));
        Restoration::run(&lab, release);
        let before = lab.list(&Kind::RAY_JOB);
        let was = |name: &str| before.iter().find(|job| name_of(job) == name).unwrap();
        let pods = |lab: &Lab| -> BTreeSet<_> {
            let all = lab.list(&Kind::POD).into_iter().filter(|pod| !name_of(pod).starts_with("suspending-"));
            all.map(|pod| pod["metadata"]["uid"].to_string()).collect()
        };
        let pods_before = pods(&lab);
        lab.start_operator(&[]);

        lab.job_in("suspending", "Suspended");
        lab.until_true("its cluster to go", || lab.list(&Kind::RAY_CLUSTER).len() == 1 && lab.pods("head").len() == 1);
        let retried = record(&lab.job_succeeds("retrying"));
        assert_eq!((&retried["number"], &retried["failures"]), (&json!(2), &record(was("retrying"))["failures"]));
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
            let (now, then) = (record(&lab.job_succeeds(name)), record(was(name)));
            assert_eq!((&now["number"], &now["revision"]), (&then["number"], &then["revision"]), "{name}");
        }
        assert_contains(lab.ray_log(&lab.job("custom")), "team=vision.");

        for name in OVER {
            for field in ["jobDeploymentStatus", "reason", "message", "endTime", "succeeded", "failed"] {
                assert_eq!(lab.job(name)["status"][field], was(name)["status"][field], "{name}");
            }
        }
        let once_an_attempt = "custom fresh http initializing interactive k8s-job new retrying retrying sidecar \
                               suspended waiting";
        assert_eq!(runs(&lab).join(" "), once_an_attempt);
        assert!(pods(&lab).is_superset(&pods_before), "a Pod was replaced");
        assert_exports_released_metrics(&lab, release);
    }
}
