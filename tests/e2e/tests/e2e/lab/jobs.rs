//! Waits for RayJobs, and talks to the Ray that runs them.

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use super::helpers::name_of;
use super::namespace::Lab;
use crate::manifests::{SHARED, cluster};

impl Lab {
    pub fn job(&self, name: &str) -> Value {
        self.find(&Kind::RAY_JOB, name).unwrap()
    }

    /// Returns the job once its status is as wanted. If it ends otherwise, the test fails at once.
    #[track_caller]
    pub fn job_when(&self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let is_over = |status: &Value| status["endTime"].is_string();
        let job = self.until(name, || {
            Some(self.job(name)).filter(|job| wanted(&job["status"]) || is_over(&job["status"]))
        });
        assert!(wanted(&job["status"]), "{name} ended with {:#}", job["status"]);
        job
    }

    #[track_caller]
    pub fn job_in(&self, name: &str, phase: &str) -> Value {
        self.job_when(name, |status| status["jobDeploymentStatus"] == phase)
    }

    #[track_caller]
    pub fn job_running(&self, name: &str) -> Value {
        self.job_when(name, |status| status["jobStatus"] == "RUNNING")
    }

    #[track_caller]
    pub fn job_saying(&self, name: &str, part: &str) -> Value {
        self.job_when(name, |status| {
            status["message"].as_str().is_some_and(|message| message.contains(part))
        })
    }

    #[track_caller]
    pub fn job_succeeds(&self, name: &str) -> Value {
        let job = self.job_in(name, "Complete");
        assert_eq!(
            (&job["status"]["jobStatus"], &job["status"]["succeeded"]),
            (&json!("SUCCEEDED"), &json!(1))
        );
        job
    }

    #[track_caller]
    pub fn job_fails(&self, name: &str, reason: &str) -> Value {
        let job = self.job_in(name, "Failed");
        assert_eq!(job["status"]["reason"], reason, "{:#}", job["status"]);
        job
    }

    /// Waits for a line anywhere in the log, since Ray writes a line of its own at about the same time.
    pub fn until_logged(&self, job: &str, line: &str) {
        let log = || String::from_utf8_lossy(&self.try_rayprism(&["logs", job]).stdout).into_owned();
        self.until_true(&format!("the line {line:?}"), || {
            log().lines().any(|logged| logged == line)
        });
    }

    pub fn until_no_cluster(&self) {
        self.until_true("the cluster to go", || {
            self.list(&Kind::RAY_CLUSTER).is_empty() && self.pods("head").is_empty()
        });
    }

    /// Starts a cluster for jobs to select, and returns once it is ready.
    pub fn shared_cluster(&self, spec: Value) {
        self.apply(&cluster(SHARED, spec));
        self.until_true("the shared cluster", || {
            self.find(&Kind::RAY_CLUSTER, SHARED).unwrap()["status"]["state"] == "ready"
        });
    }

    /// Lists the Pods with that `ray.io/node-type`: `head` or `worker`.
    pub fn pods(&self, node_type: &str) -> Vec<Value> {
        self.list(&Kind::POD)
            .into_iter()
            .filter(|pod| pod["metadata"]["labels"]["ray.io/node-type"] == node_type)
            .collect()
    }

    pub fn head(&self) -> String {
        self.until("a head", || self.pods("head").pop().map(|head| name_of(&head)))
    }

    /// Sends a GET to the head's dashboard, and returns Ray's answer.
    pub fn ask_ray(&self, path: &str) -> Value {
        let url = format!("http://127.0.0.1:8265{path}");
        let curl = r#"curl -sS -H "Authorization: Bearer ${RAY_AUTH_TOKEN-}" "$0""#;
        serde_json::from_str(&self.kubectl(&["exec", &self.head(), "--", "sh", "-c", curl, &url])).unwrap()
    }

    pub fn ray_log(&self, job: &Value) -> String {
        self.ask_ray(&format!("/api/jobs/{}/logs", job["status"]["jobId"].as_str().unwrap()))["logs"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Lets the jobs that run [`crate::manifests::UNTIL_RELEASED`] end.
    pub fn release(&self) {
        self.kubectl(&["exec", &self.head(), "-c", "ray", "--", "touch", "/tmp/release"]);
    }

    /// Does what a user of InteractiveMode does: submits to the head, and sets `spec.jobId`.
    pub fn submit_by_hand(&self, job: &str, entrypoint: &str) {
        self.submit_as(job, job, entrypoint);
    }

    pub fn submit_as(&self, job: &str, id: &str, entrypoint: &str) {
        let head = self.job_in(job, "Waiting")["status"]["rayClusterStatus"]["head"]["podName"].take();
        let submit = [
            "ray",
            "job",
            "submit",
            "--address=http://127.0.0.1:8265",
            "--no-wait",
            "--submission-id",
            id,
        ];
        self.kubectl(
            &[
                &["exec", head.as_str().unwrap(), "--"],
                &submit[..],
                &["--", "sh", "-c", entrypoint],
            ]
            .concat(),
        );
        self.patch("rayjob", job, json!({"spec": {"jobId": id}}));
    }
}
