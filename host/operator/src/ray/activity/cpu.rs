//! Estimating the cores that drivers, tasks and actors use.
//!
//! Ray lists single processes only node by node, and leaves out those that a task or an entrypoint has started. So
//! this takes what Ray's container uses on each node, which one request gives, less the share of Ray's own daemons.

use rayprism_api::supervision::CpuActivity;
use serde::Deserialize;

use crate::kube::Unusable;
use crate::ray::Reply;
use crate::ray::client::RayClient;
use crate::ray::state_api::data_of;

/// The cores that are put down to the daemons for which Ray gives no figure: the raylet and the log monitor.
const WORKER_ALLOWANCE: f64 = 0.05;
/// The head also runs the dashboard.
const HEAD_ALLOWANCE: f64 = 0.15;

#[derive(Deserialize)]
struct Nodes {
    summary: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    raylet: Raylet,
    /// The percentage of the container's cores that is in use. It is missing until the node's agent has reported.
    cpu: Option<f64>,
    /// The numbers of logical and of physical cores.
    cpus: Option<(f64, Option<f64>)>,
    agent: Option<Process>,
    gcs: Option<Process>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Raylet {
    state: String,
    is_head_node: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Process {
    /// One busy core is 100.
    cpu_percent: Option<f64>,
}

pub(super) async fn ask(client: &mut RayClient<'_>) -> Result<CpuActivity, Unusable> {
    estimate(&client.get("/nodes?view=summary").await?)
}

fn estimate(reply: &Reply) -> Result<CpuActivity, Unusable> {
    let mut nodes = data_of::<Nodes>(reply)?.summary;
    nodes.retain(|node| node.raylet.state == "ALIVE");
    // The node without figures may be the busy one.
    let sum: Option<f64> = nodes.iter().map(Node::used_cores).sum();
    match sum.map(|cores| (cores * 100.0).round() / 100.0) {
        Some(used_cores) if !nodes.is_empty() && used_cores.is_finite() => Ok(CpuActivity { used_cores }),
        _ => Err("not every node has reported its use of CPU".into()),
    }
}

impl Node {
    fn used_cores(&self) -> Option<f64> {
        // Ray rounds a limit of less than one core down to none, and then reports no use however busy the node is.
        let (cores, _) = self.cpus.filter(|(cores, _)| *cores > 0.0)?;
        let in_container = self.cpu? / 100.0 * cores;
        let daemons = [&self.agent, &self.gcs].into_iter().flatten();
        let of_daemons = daemons.filter_map(|daemon| daemon.cpu_percent).sum::<f64>() / 100.0;
        let allowance = if self.raylet.is_head_node {
            HEAD_ALLOWANCE
        } else {
            WORKER_ALLOWANCE
        };
        Some((in_container - of_daemons - allowance).max(0.0))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rays_own_daemons_and_dead_nodes_do_not_count() {
        let head = |percent: f64| {
            json!({
                "cpu": percent, "cpus": [2, 2], "agent": {"pid": 9, "cpuPercent": 3.0}, "gcs": {"cpuPercent": 2.0},
                "raylet": {"state": "ALIVE", "isHeadNode": true, "numWorkers": 2},
            })
        };
        // Ray 2.9 has no figure for the GCS, and a later Ray writes null on a worker.
        let worker = |percent: f64, state: &str| {
            json!({
                "cpu": percent, "cpus": [8, null], "agent": {"cpuPercent": 5.0}, "gcs": null,
                "raylet": {"state": state, "isHeadNode": false},
            })
        };
        let unreported = json!({"raylet": {"state": "ALIVE"}});
        for (nodes, expected) in [
            (json!([head(8.0), worker(1.0, "ALIVE")]), Some(0.0)),
            (json!([head(60.0)]), Some(1.0)),
            (json!([head(60.0), worker(50.0, "ALIVE")]), Some(4.9)),
            (json!([head(0.0), worker(99.0, "DEAD")]), Some(0.0)),
            (json!([head(0.0), unreported]), None),
            (
                json!([{"cpu": 0.0, "cpus": [0, 0], "raylet": {"state": "ALIVE"}}]),
                None,
            ),
            (json!([]), None),
        ] {
            let data = json!({"summary": nodes, "nodeLogicalResources": {}});
            let reply = Reply::of_json(&json!({"result": true, "msg": "Node summary fetched.", "data": data}));
            assert_eq!(estimate(&reply).ok().map(|cpu| cpu.used_cores), expected, "{nodes}");
        }
    }
}
