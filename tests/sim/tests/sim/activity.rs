//! What Ray's dashboard and agent say about a cluster's activity. Each job that runs has one task and uses one core.

use rayprism_core::Dashboard;
use rayprism_operator::ray::Request;
use serde_json::{Value, json};

use crate::logs::AGENT_PORT;
use crate::ray::Head;
use crate::world::World;

const SUMMARY_PATH: &str = "/api/v0/tasks/summarize";

#[derive(Default)]
pub struct Activity {
    /// The path of each request that only a supervisor can have caused.
    pub requests: Vec<String>,
    /// Whether a network policy keeps the operator from the agents.
    pub hides_agents: bool,
    /// The dashboard fails on each path that begins with this.
    pub broken_path: Option<&'static str>,
    /// Under autoscaler v2, only the text of the cluster's status has the demands.
    pub has_autoscaler_v2: bool,
    /// How many tasks wait for a GPU.
    pub waiting_for_gpus: u64,
}

impl World {
    /// Returns `None` if the request is about something else.
    pub fn answer_about_activity(&mut self, head: usize, request: &Request) -> Option<(u16, String)> {
        let head = &self.heads[head];
        let activity = &mut self.activity;
        let data = match request.path {
            "/nodes?view=summary" => nodes(head),
            "/api/cluster_status" => json!({"clusterStatus": activity.report()}),
            "/api/cluster_status?format=1" => json!({"clusterStatus": activity.status_text()}),
            "/api/serve/applications/" if request.method == "GET" => Value::Null,
            path if path.starts_with("/api/v0/nodes?") => {
                json!({"result": {"result": [{"resources_total": {"CPU": 4.0}}]}})
            }
            path => tasks(head, path.strip_prefix(SUMMARY_PATH)?),
        };
        activity.requests.push(request.path.to_owned());
        if activity.broken_path.is_some_and(|path| request.path.starts_with(path)) {
            return Some((500, "RuntimeError: the GCS is busy".to_owned()));
        }
        Some(match (data, &head.serve) {
            (Value::Null, None) => (501, "Serve dependencies are not installed.".to_owned()),
            (Value::Null, Some(_)) => (200, json!({"applications": {"app": {}}}).to_string()),
            (data, _) => (200, json!({"result": true, "msg": "", "data": data}).to_string()),
        })
    }

    /// Answers a `HEAD` request to an agent.
    pub fn log_size(&mut self, to: &Dashboard, request: &Request) -> Result<u64, String> {
        self.activity.requests.push(request.path.to_owned());
        let head = self.heads.iter().find(|head| head.ip == to.ip.to_string());
        let is_reachable = to.port == AGENT_PORT && !self.activity.hides_agents;
        let head = head.filter(|_| is_reachable).ok_or("connection refused")?;
        let id = request.path.trim_start_matches("/logs/job-driver-");
        let id = id.trim_end_matches(".log");
        let run = head.jobs.get(id).ok_or("HTTP 404")?;
        Ok(run.log(id).len() as u64)
    }
}

impl Activity {
    fn report(&self) -> Value {
        if self.has_autoscaler_v2 {
            return Value::Null;
        }
        let demands = match self.waiting_for_gpus {
            0 => json!([]),
            count => json!([[{"GPU": 1.0}, count]]),
        };
        json!({"loadMetricsReport": {"resourceDemand": demands, "pgDemand": [], "nodeTypes": [[{"CPU": 4.0}, 1]]}})
    }

    fn status_text(&self) -> String {
        let demands = match self.waiting_for_gpus {
            0 => "(no resource demands)".to_owned(),
            count => format!("{{'GPU': 1.0}}: {count}+ pending tasks/actors"),
        };
        format!("Total Usage:\n 1.0/4.0 CPU\n\nPending Demands:\n {demands}")
    }
}

fn nodes(head: &Head) -> Value {
    let running = head.jobs.values().filter(|run| !run.is_over()).count();
    // Ray's own daemons take 5 % of the four cores.
    let percent = 5 + 25 * running;
    let raylet = json!({"state": "ALIVE", "isHeadNode": true});
    json!({"summary": [{"cpu": percent, "cpus": [4, 4], "agent": {"cpuPercent": 5}, "raylet": raylet}]})
}

fn tasks(head: &Head, query: &str) -> Value {
    let driver_id = query.split_once("filter_values=").map(|(_, id)| id);
    let mut functions = json!({});
    for (id, run) in &head.jobs {
        if driver_id.is_none_or(|driver_id| driver_id == run.driver_id) {
            let state = if run.is_over() { "FINISHED" } else { "RUNNING" };
            functions[id] = json!({"state_counts": {state: 1}});
        }
    }
    let total = functions.as_object().unwrap().len();
    json!({"result": {"total": total, "result": {"node_id_to_summary": {"cluster": {"summary": functions}}}}})
}
