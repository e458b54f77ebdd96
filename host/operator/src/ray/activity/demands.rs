//! The resources that Ray has not placed, and those that its nodes have.
//!
//! Ray's monitor, which runs even without an autoscaler, reports both as JSON. Under autoscaler v2 there is no such
//! report. The demands are then in the text of `ray status`, and the nodes in the state API.

use std::iter::repeat_n;

use jiff::Timestamp;
use rayprism_api::supervision::{Demand, Demands, RayResources};
use serde::Deserialize;

use crate::kube::Unusable;
use crate::ray::Reply;
use crate::ray::client::RayClient;
use crate::ray::state_api::{data_of, live_nodes};

const REPORT_PATH: &str = "/api/cluster_status";
const TEXT_PATH: &str = "/api/cluster_status?format=1";
/// The monitor writes its report every 5 s, and the last one stays when it dies.
const MAX_REPORT_AGE_SECONDS: f64 = 120.0;
/// The most that each list may take in a guest's view. It is enough for about 3,000 nodes.
const MAX_LIST_BYTES: u64 = 512 << 10;
/// What a resource takes in a view beside its name.
const AMOUNT_BYTES: u64 = 16;
/// This is in the name of a resource that a placement group has reserved, between the real name and the group's id.
const GROUP_INFIX: &str = "_group_";
const GROUP_ID_DIGITS: usize = 36;

/// Sets of resources, each with how often it occurs.
type Shapes = Vec<(RayResources, u64)>;

/// Which way one cluster gives its demands.
#[derive(Default)]
pub(super) enum DemandSource {
    #[default]
    Report,
    /// The nodes are listed again only when the cluster's totals in the text have changed.
    Text { totals: String, nodes: Vec<RayResources> },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status<T> {
    cluster_status: Option<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    /// When the monitor wrote it, in seconds since the epoch.
    time: Option<f64>,
    load_metrics_report: Load,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Load {
    resource_demand: Shapes,
    pg_demand: Vec<(PlacementGroup, u64)>,
    node_types: Shapes,
}

#[derive(Deserialize)]
struct PlacementGroup {
    bundles: Shapes,
}

#[derive(Deserialize)]
struct ListedNode {
    resources_total: RayResources,
}

impl DemandSource {
    pub async fn ask(&mut self, client: &mut RayClient<'_>) -> Result<Demands, Unusable> {
        if matches!(self, Self::Report) {
            let reported = read_report(&client.get(REPORT_PATH).await?, client.dashboards.clock.now())?;
            if let Some(demands) = reported {
                return Ok(demands);
            }
        }
        let status: Status<String> = data_of(&client.get(TEXT_PATH).await?)?;
        let text = status.cluster_status.unwrap_or_default();
        let unmet = unmet(demands_in_text(&text)?)?;
        let totals = totals_in_text(&text);
        if let Self::Text { totals: known, nodes } = self
            && *known == totals
        {
            let nodes = nodes.clone();
            return Ok(Demands { unmet, nodes });
        }
        let listed: Vec<ListedNode> = live_nodes(client).await?;
        let nodes = each_node(listed.into_iter().map(|node| (node.resources_total, 1)).collect())?;
        *self = Self::Text {
            totals,
            nodes: nodes.clone(),
        };
        Ok(Demands { unmet, nodes })
    }
}

/// Returns `None` if no monitor has written a report.
fn read_report(reply: &Reply, now: Timestamp) -> Result<Option<Demands>, Unusable> {
    let Some(report) = data_of::<Status<Report>>(reply)?.cluster_status else {
        return Ok(None);
    };
    if report
        .time
        .is_some_and(|written| now.as_second() as f64 - written > MAX_REPORT_AGE_SECONDS)
    {
        return Err("Ray's monitor has stopped reporting".into());
    }
    let load = report.load_metrics_report;
    let mut shapes = load.resource_demand;
    for (group, groups) in load.pg_demand {
        for (bundle, count) in group.bundles {
            shapes.push((bundle, count.saturating_mul(groups)));
        }
    }
    Ok(Some(Demands {
        unmet: unmet(shapes)?,
        nodes: each_node(load.node_types)?,
    }))
}

/// Reads the lines under the heading of the demands, which each version of Ray words in its own way.
fn demands_in_text(text: &str) -> Result<Shapes, Unusable> {
    let mut lines = text.lines().skip_while(|line| !line.ends_with("Demands:"));
    if lines.next().is_none() {
        return Err("Ray has no status of the cluster yet".into());
    }
    let mut shapes = Shapes::new();
    for line in lines.take_while(|line| line.starts_with(" {")) {
        // What a program has asked the autoscaler to keep is not waiting to be placed.
        if !line.ends_with("from request_resources()") {
            shapes.extend(demands_in_line(line).ok_or("its list of demands is not in the form that Ray gives")?);
        }
    }
    Ok(shapes)
}

/// Reads `{'CPU': 1.0}: 3+ pending tasks/actors`, or `{'GPU': 1.0} * 2, {'CPU': 1.0} * 1 (PACK): 3+ pending placement
/// groups`.
fn demands_in_line(line: &str) -> Option<Shapes> {
    let (counted, _) = line.rsplit_once("+ pending ")?;
    let (bundles, times) = counted.rsplit_once(": ")?;
    let times: u64 = times.parse().ok()?;
    let mut shapes = Shapes::new();
    for bundle in bundles.split('{').skip(1) {
        let (entries, rest) = bundle.split_once('}')?;
        let resources = serde_json::from_str(&format!("{{{}}}", entries.replace('\'', "\""))).ok()?;
        let count: u64 = match rest.strip_prefix(" * ") {
            Some(rest) => rest.split([',', ' ']).next()?.parse().ok()?,
            None => 1,
        };
        shapes.push((resources, count.saturating_mul(times)));
    }
    Some(shapes)
}

/// Returns what follows the slash in each line of usage, such as ` 1.0/8.0 CPU`.
fn totals_in_text(text: &str) -> String {
    let below_heading = text.lines().skip_while(|line| !line.ends_with("Usage:")).skip(1);
    let usage = below_heading.take_while(|line| line.starts_with(' '));
    let totals = usage.filter_map(|line| line.split_once('/')?.1.split(" (").next());
    Vec::from_iter(totals).join(",")
}

/// Returns the demands under the names that nodes have for their resources.
fn unmet(shapes: Shapes) -> Result<Vec<Demand>, Unusable> {
    check_size(shapes.iter().map(|(resources, _)| size_of_shape(resources)))?;
    let mut demands = Vec::new();
    for (shape, count) in shapes {
        let mut resources = RayResources::new();
        for (name, amount) in shape {
            match reserved_resource(&name) {
                // Ray makes this resource up to tie a task to its group.
                Some("bundle") => {}
                reserved => _ = resources.insert(reserved.unwrap_or(&name).to_owned(), amount),
            }
        }
        if !resources.is_empty() {
            demands.push(Demand { resources, count });
        }
    }
    Ok(demands)
}

/// Returns an entry for each node, without the resources that only mirror a placement group's share of the others.
fn each_node(mut shapes: Shapes) -> Result<Vec<RayResources>, Unusable> {
    for (resources, _) in &mut shapes {
        resources.retain(|name, _| reserved_resource(name).is_none());
    }
    // A node that has died stays in the report, with nothing.
    shapes.retain(|(resources, _)| !resources.is_empty());
    let sizes = shapes
        .iter()
        .map(|(resources, count)| size_of_shape(resources).saturating_mul(*count));
    check_size(sizes)?;
    let nodes = shapes
        .into_iter()
        .flat_map(|(resources, count)| repeat_n(resources, count as usize));
    Ok(nodes.collect())
}

/// Returns `GPU` for `GPU_group_ID` and for `GPU_group_0_ID`, and `None` for a name that is no placement group's.
fn reserved_resource(name: &str) -> Option<&str> {
    let (resource, group) = name.rsplit_once(GROUP_INFIX)?;
    let id = group.rsplit('_').next()?;
    let is_id = id.len() == GROUP_ID_DIGITS && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_id.then_some(resource)
}

fn size_of_shape(resources: &RayResources) -> u64 {
    resources.keys().map(|name| name.len() as u64 + AMOUNT_BYTES).sum()
}

/// A list that is cut short would mislead a guest, so one that is too long counts as unknown.
fn check_size(sizes: impl Iterator<Item = u64>) -> Result<(), Unusable> {
    if sizes.fold(0, u64::saturating_add) > MAX_LIST_BYTES {
        return Err(format!("its demands or its nodes take more than {} KiB", MAX_LIST_BYTES >> 10).into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const GROUP: &str = "4482dec0faaf5ead891ff1659a9501000000";

    fn report(demands: Value, groups: Value, nodes: Value) -> Result<Option<Demands>, Unusable> {
        let load = json!({
            "usage": {"CPU": [1.0, 2.0]}, "resourceDemand": demands, "pgDemand": groups,
            "requestDemand": [[{"CPU": 1}, 50]], "nodeTypes": nodes, "usageByNode": null,
        });
        let data = json!({"autoscalingStatus": null, "clusterStatus": {"time": 1.5, "loadMetricsReport": load}});
        read_report(
            &Reply::of_json(&json!({"result": true, "msg": "", "data": data})),
            Timestamp::UNIX_EPOCH,
        )
    }

    #[test]
    fn the_monitors_report_gives_demands_and_nodes_under_their_plain_names() {
        let in_group = json!({format!("GPU_group_0_{GROUP}"): 1.0, format!("bundle_group_{GROUP}"): 0.001});
        let worker = json!({"CPU": 4.0, "my_group_a": 1.0, format!("CPU_group_{GROUP}"): 2.0});
        let demands = report(
            json!([[{"CPU": 8.0}, 3], [in_group, 1]]),
            json!([[{"bundles": [[{"GPU": 2.0}, 4]], "strategy": "PACK"}, 2]]),
            json!([[{"object_store_memory": 5.0}, 1], [worker, 2], [{}, 1]]),
        );
        let expected = json!({
            "unmet": [
                {"resources": {"CPU": 8.0}, "count": 3},
                {"resources": {"GPU": 1.0}, "count": 1},
                {"resources": {"GPU": 2.0}, "count": 8},
            ],
            "nodes": [{"object_store_memory": 5.0}, {"CPU": 4.0, "my_group_a": 1.0}, {"CPU": 4.0, "my_group_a": 1.0}],
        });
        assert_eq!(json!(demands.unwrap()), expected);
    }

    #[test]
    fn no_report_and_an_endless_one_are_not_taken_for_no_demands() {
        let none = json!({"result": true, "msg": "", "data": {"autoscalingError": null, "clusterStatus": null}});
        assert_eq!(read_report(&Reply::of_json(&none), Timestamp::UNIX_EPOCH), Ok(None));
        assert!(report(json!([]), json!([]), json!([[{"CPU": 1.0}, u64::MAX]])).is_err());
    }

    #[test]
    fn the_last_report_of_a_dead_monitor_does_not_count() {
        let load = json!({"resourceDemand": [], "pgDemand": [], "nodeTypes": []});
        let data = json!({"clusterStatus": {"time": 1000.0, "loadMetricsReport": load}});
        let reply = Reply::of_json(&json!({"result": true, "msg": "", "data": data}));
        assert!(read_report(&reply, Timestamp::constant(1120, 0)).is_ok());
        assert!(read_report(&reply, Timestamp::constant(1121, 0)).is_err());
    }

    #[test]
    fn the_text_of_autoscaler_v2_gives_the_demands_under_each_heading() {
        let status = |heading: &str, demands: &str| {
            format!(
                "Resources\n-----\nTotal Usage:\n 1.0/8.0 CPU (0.0 used of 1.0 reserved in placement groups)\n \
                 0B/2.00GiB memory\n\nFrom request_resources:\n {{'CPU': 1.0}}: 9 from request_resources()\n\
                 {heading}\n{demands}"
            )
        };
        let tasks = " {'CPU': 1.0, 'node:10.0.0.1': 0.001}: 3+ pending tasks/actors (1+ using placement groups)";
        let groups = " {'GPU': 1.0} * 2, {'CPU': 1e-04} * 1 (STRICT_PACK): 3+ pending placement groups";
        for heading in ["Demands:", "Total Demands:", "Pending Demands:"] {
            for (demands, expected) in [
                (" (no resource demands)", json!([])),
                (" {'CPU': 1}: 5+ from request_resources()", json!([])),
                (tasks, json!([[{"CPU": 1.0, "node:10.0.0.1": 0.001}, 3]])),
                (groups, json!([[{"GPU": 1.0}, 6], [{"CPU": 0.0001}, 3]])),
                (" {'CPU': one}: 3+ pending tasks/actors", Value::Null),
            ] {
                let text = status(heading, demands);
                assert_eq!(json!(demands_in_text(&text).ok()), expected, "{text}");
                assert_eq!(totals_in_text(&text), "8.0 CPU,2.00GiB memory");
            }
        }
        assert!(demands_in_text("No cluster status. It may take a few seconds").is_err());
    }
}
