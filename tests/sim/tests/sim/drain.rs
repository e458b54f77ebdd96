//! A service's clients, who keep their connections alive and ask for long answers, and the job that drains them.
//!
//! A connection stays with its cluster when the Services move. It ends only while that cluster's drain job runs.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use rayprism_operator::ray::Request;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::world::{World, text};

const ID_PREFIX: &str = "rayprism-drain-";
/// About as long as Ray takes to start a driver.
const START: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Clients {
    /// When the last answer ends, for as long as the cluster has connections.
    pub busy_until: Option<Instant>,
    pub jobs: BTreeMap<String, DrainJob>,
}

pub struct DrainJob {
    starts: Instant,
    time_over: Timestamp,
    status: &'static str,
}

impl Clients {
    pub fn is_being_drained(&self) -> bool {
        self.jobs
            .values()
            .any(|job| matches!(job.status, "PENDING" | "RUNNING"))
    }

    fn advance_jobs(&mut self, time: Timestamp, gets_new_connections: bool) {
        let now = Instant::now();
        for job in self.jobs.values_mut() {
            if job.status == "PENDING" && now >= job.starts {
                job.status = "RUNNING";
            }
            if job.status != "RUNNING" || gets_new_connections {
                continue;
            }
            self.busy_until.take_if(|end| *end <= now);
            if self.busy_until.is_none() && time >= job.time_over {
                job.status = "SUCCEEDED";
            }
        }
    }

    /// Returns `None` unless the request is about a drain job.
    pub fn answer(&mut self, request: &Request) -> Option<(u16, String)> {
        if request.path == "/api/jobs/" && request.body.contains(ID_PREFIX) {
            return Some(self.submit(&serde_json::from_str(request.body).unwrap()));
        }
        let id = request.path.strip_prefix("/api/jobs/")?.trim_end_matches("/stop");
        if !id.starts_with(ID_PREFIX) {
            return None;
        }
        let Some(job) = self.jobs.get_mut(id) else {
            return Some((404, format!("Job {id} does not exist")));
        };
        let answer = match request.method.as_str() {
            "GET" => json!({"submission_id": id, "status": job.status}),
            _ => {
                let stopped = job.status != "SUCCEEDED";
                if stopped {
                    job.status = "STOPPED";
                }
                json!({"stopped": stopped})
            }
        };
        Some((200, answer.to_string()))
    }

    fn submit(&mut self, body: &Value) -> (u16, String) {
        let id = text(&body["submission_id"]);
        if self.jobs.contains_key(id) {
            return (400, format!("ValueError: Job with submission_id {id} already exists."));
        }
        let (_, seconds) = text(&body["entrypoint"]).rsplit_once(' ').unwrap();
        let job = DrainJob {
            starts: Instant::now() + START,
            time_over: Timestamp::from_second(seconds.parse().unwrap()).unwrap(),
            status: "PENDING",
        };
        self.jobs.insert(id.to_owned(), job);
        (200, json!({"submission_id": id}).to_string())
    }
}

impl World {
    /// Connects clients to the clusters that requests are sent to, and lets them leave those that are being drained.
    pub fn run_clients(&mut self) {
        if self.heads.iter().all(|head| head.serve.is_none()) {
            return;
        }
        let destinations = self.destinations();
        let time = self.clock().now();
        let answer_ends = Instant::now() + self.longest_answer;
        for head in &mut self.heads {
            let gets_new_connections = destinations.contains(&head.cluster);
            if gets_new_connections {
                head.clients.busy_until = Some(answer_ends);
            }
            head.clients.advance_jobs(time, gets_new_connections);
        }
    }
}
