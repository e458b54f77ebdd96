//! Ray's Jobs API. An entrypoint is `succeed N` or `fail N`, with the seconds that the job takes.

use std::collections::BTreeMap;
use std::time::Duration;

use rayprism_core::job::Dashboard;
use rayprism_operator::ray::{Reply, Request};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::world::{World, text};

pub struct Head {
    pub pod_uid: String,
    pub cluster: String,
    pub ip: String,
    pub session: String,
    pub jobs: BTreeMap<String, Run>,
    pub hangs_until: Instant,
    /// Until then it denies having any job.
    pub lies_until: Instant,
}

pub struct Run {
    pub ends: Instant,
    pub result: &'static str,
}

impl Run {
    pub fn is_over(&self) -> bool {
        Instant::now() >= self.ends
    }
}

impl World {
    pub fn head_of(&self, cluster: &str) -> Option<&Head> {
        self.heads.iter().find(|head| head.cluster == cluster)
    }

    /// Returns whether Ray took the job, which it does unless it has that id.
    pub fn submit(&mut self, cluster: &str, id: &str, entrypoint: &str) -> bool {
        let head = self.heads.iter_mut().find(|head| head.cluster == cluster).unwrap();
        if head.jobs.contains_key(id) {
            return false;
        }
        let (verb, seconds) = entrypoint.split_once(' ').unwrap();
        let ends = Instant::now() + Duration::from_secs(seconds.parse().unwrap());
        head.jobs.insert(id.to_owned(), Run { ends, result: if verb == "succeed" { "SUCCEEDED" } else { "FAILED" } });
        self.note(format_args!("ray: {cluster} runs {id}: {entrypoint}"));
        let run = (cluster.to_owned(), id.to_owned());
        let may_run = !self.runs.contains(&run) || self.excused.contains(&run.0);
        self.require(may_run, format_args!("{id} ran twice on {cluster}"));
        self.runs.push(run);
        true
    }

    /// `None` if it hangs.
    pub fn serve_dashboard(&mut self, to: &Dashboard, request: &Request) -> Option<Result<Reply, String>> {
        let Some(head) = self.heads.iter_mut().find(|head| head.ip == to.ip.to_string()) else {
            return Some(Err("connection refused".to_owned()));
        };
        let (now, cluster) = (Instant::now(), head.cluster.clone());
        if now < head.hangs_until {
            return None;
        }
        let id = request.path.trim_start_matches("/api/jobs/").trim_end_matches("/stop");
        let (status, body) = match (request.path, head.jobs.get_mut(id).filter(|_| now >= head.lies_until)) {
            ("/api/version", _) => (200, json!({"session_name": head.session}).to_string()),
            ("/api/jobs/", _) => {
                let body: Value = serde_json::from_str(request.body).unwrap();
                match self.submit(&cluster, text(&body["submission_id"]), text(&body["entrypoint"])) {
                    true => (200, "{}".to_owned()),
                    false => (500, "ValueError: that job already exists".to_owned()),
                }
            }
            (_, None) => (404, format!("Job {id} does not exist")),
            (path, Some(run)) => {
                if path.ends_with("/stop") && !run.is_over() {
                    *run = Run { ends: now, result: "STOPPED" };
                }
                (200, json!({"status": if run.is_over() { run.result } else { "RUNNING" }}).to_string())
            }
        };
        Some(Ok(Reply { status, body: body.into() }))
    }
}
