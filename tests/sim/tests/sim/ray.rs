//! Ray's Jobs API. An entrypoint is `succeed N` or `fail N`, with the seconds that the job takes, or `true`.
//!
//! `count N` prints a line each second, `flood N` prints a megabyte, and `misinstall N` fails before it has a driver.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use rayprism_api::keys;
use rayprism_core::Dashboard;
use rayprism_operator::ray::{Reply, Request};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::drain::Clients;
use crate::logs::{AGENT_PORT, is_for_log};
use crate::serve::Serve;
use crate::world::{World, text};

pub struct Head {
    pub pod_name: String,
    pub pod_uid: String,
    pub cluster: String,
    pub ip: String,
    pub session: String,
    pub jobs: BTreeMap<String, Run>,
    pub hangs_until: Instant,
    /// Until then it denies having any job.
    pub lies_until: Instant,
    /// What its job agent raises at each submission.
    pub agent_exception: Option<&'static str>,
    pub serve: Option<Serve>,
    pub clients: Clients,
}

pub struct Run {
    /// The UID of the RayJob that it runs for.
    pub owner: String,
    /// Ray's own id for its driver.
    pub driver_id: String,
    metadata: Value,
    verb: String,
    /// The address of the agent that has its log.
    agent: String,
    began: Instant,
    started: Timestamp,
    pub ends: Instant,
    pub result: &'static str,
}

impl Run {
    pub fn is_over(&self) -> bool {
        Instant::now() >= self.ends
    }

    fn details(&self, id: &str) -> Value {
        let (status, started) = (
            if self.is_over() { self.result } else { "RUNNING" },
            self.started.as_millisecond(),
        );
        let mut details =
            json!({"submission_id": id, "status": status, "start_time": started, "metadata": self.metadata});
        if self.has_driver() {
            details["job_id"] = json!(self.driver_id);
            details["driver_node_id"] = json!("0");
            details["driver_agent_http_address"] = json!(self.agent);
        } else {
            details["message"] = json!("runtime_env setup failed");
        }
        details
    }

    pub fn has_driver(&self) -> bool {
        self.verb != "misinstall"
    }

    pub fn log(&self, id: &str) -> String {
        let steps = match self.verb.as_str() {
            "count" => Instant::now().min(self.ends).duration_since(self.began).as_secs(),
            "flood" => 100_000,
            _ => 0,
        };
        let mut log = format!("{id} has started\n");
        log.extend((1..=steps).map(|step| format!("step {step}\n")));
        if self.is_over() {
            log += &format!("{id} has {}\n", self.result);
        }
        log
    }

    /// Whose it says it is.
    pub fn mark(&self) -> &Value {
        &self.metadata[keys::RAYJOB_UID]
    }
}

/// How the head passes on an exception in its job agent.
fn agent_error(exception: &str) -> (u16, String) {
    let traceback = "Traceback (most recent call last):\n  File \"job_head.py\", line 1, in submit_job";
    (
        500,
        format!("{traceback}\nRuntimeError: Request failed with status code 500: {traceback}\n{exception}\n.\n"),
    )
}

impl World {
    pub fn head_of(&self, cluster: &str) -> Option<&Head> {
        self.heads.iter().find(|head| head.cluster == cluster)
    }

    pub fn has_run(&self, cluster: &str, id: &str, owner: &str) -> bool {
        self.runs.iter().any(|run| *run == [cluster, id, owner])
    }

    /// Returns whether Ray took the job, which it does unless it has that id.
    pub fn submit(&mut self, cluster: &str, id: &str, request: &Value, owner: &str) -> bool {
        let (started, entrypoint) = (self.clock().now(), text(&request["entrypoint"]));
        let head = self.heads.iter_mut().find(|head| head.cluster == cluster).unwrap();
        if head.jobs.contains_key(id) {
            return false;
        }
        let (verb, seconds) = if entrypoint == "true" {
            ("succeed", "1")
        } else {
            entrypoint.split_once(' ').unwrap()
        };
        let ends = Instant::now() + Duration::from_secs(seconds.parse().unwrap());
        let run = Run {
            owner: owner.to_owned(),
            driver_id: format!("{:02x}000000", head.jobs.len() + 1),
            metadata: request["metadata"].clone(),
            verb: verb.to_owned(),
            agent: format!("http://{}:{AGENT_PORT}", self.logs.claimed_agent.unwrap_or(&head.ip)),
            began: Instant::now(),
            started,
            ends,
            result: if matches!(verb, "succeed" | "count" | "flood") {
                "SUCCEEDED"
            } else {
                "FAILED"
            },
        };
        head.jobs.insert(id.to_owned(), run);
        self.note(format_args!("ray: {cluster} runs {id}: {entrypoint}"));
        self.check_run(cluster, id, owner, entrypoint);
        self.runs.push([cluster, id, owner].map(String::from));
        true
    }

    /// `None` if it hangs.
    pub fn serve_dashboard(&mut self, to: &Dashboard, request: &Request) -> Option<Result<Reply, String>> {
        if is_for_log(request) {
            self.logs.requests.push((to.ip, request.from_byte));
        }
        let Some(index) = self.heads.iter().position(|head| head.ip == to.ip.to_string()) else {
            return Some(Err("connection refused".to_owned()));
        };
        let (now, cluster) = (Instant::now(), self.heads[index].cluster.clone());
        if now < self.heads[index].hangs_until {
            return None;
        } else if is_for_log(request) {
            return self.serve_log(index, to, request).map(Ok);
        }
        let answer = self.answer_as_serve(index, to.port, request);
        if let Some((status, body)) = answer.or_else(|| self.answer_about_activity(index, request)) {
            return Some(Ok(Reply {
                status,
                body: body.into(),
            }));
        }
        let head = &mut self.heads[index];
        let id = request.path.trim_start_matches("/api/jobs/").trim_end_matches("/stop");
        let (status, body) = match (request.path, head.jobs.get_mut(id).filter(|_| now >= head.lies_until)) {
            ("/api/version", _) if self.has_old_ray => (200, json!({"ray_version": "2.9.0"}).to_string()),
            ("/api/version", _) => (
                200,
                json!({"ray_version": "2.55.0", "session_name": head.session}).to_string(),
            ),
            ("/api/jobs/", _) if request.method == "GET" => {
                let shown = head.jobs.iter().filter(|_| now >= head.lies_until);
                (
                    200,
                    shown.map(|(id, run)| run.details(id)).collect::<Value>().to_string(),
                )
            }
            ("/api/jobs/", _) if let Some(exception) = head.agent_exception => agent_error(exception),
            ("/api/jobs/", _) => {
                let body: Value = serde_json::from_str(request.body).unwrap();
                let id = text(&body["submission_id"]);
                match self.submit(&cluster, id, &body, text(&body["metadata"][keys::RAYJOB_UID])) {
                    true => (200, json!({"job_id": id, "submission_id": id}).to_string()),
                    false => agent_error(&format!("ValueError: Job with submission_id {id} already exists.")),
                }
            }
            (_, None) => (404, format!("Job {id} does not exist")),
            (path, Some(run)) if path.ends_with("/stop") => {
                let (stopped, owner) = (!run.is_over(), run.owner.clone());
                if stopped {
                    (run.ends, run.result) = (now, "STOPPED");
                    self.check_stop(&cluster, id, &owner);
                }
                (200, json!({"stopped": stopped}).to_string())
            }
            (_, Some(run)) => (200, run.details(id).to_string()),
        };
        Some(Ok(Reply {
            status,
            body: body.into(),
        }))
    }
}
