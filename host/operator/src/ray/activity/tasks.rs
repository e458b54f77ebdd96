//! Counting tasks by their state.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::kube::{Unusable, segment};
use crate::ray::Reply;
use crate::ray::client::RayClient;
use crate::ray::state_api::result_of;

const PATH: &str = "/api/v0/tasks/summarize";
/// These limits are far above what Ray has, and keep a false answer from filling a view.
const MAX_STATES: usize = 32;
const MAX_STATE_BYTES: usize = 64;

#[derive(Debug, Default, PartialEq)]
pub(super) struct TaskCounts {
    /// Ray sums up at most 10,000 tasks, so these counts can stand still while a job is busy.
    pub by_state: BTreeMap<String, u64>,
    /// This goes on growing beyond that limit.
    pub total: u64,
}

#[derive(Deserialize)]
struct Summarized {
    #[serde(default)]
    total: u64,
    result: Summaries,
}

#[derive(Deserialize)]
struct Summaries {
    /// Despite its name, this has the one key `cluster`.
    node_id_to_summary: BTreeMap<String, Summary>,
}

#[derive(Deserialize)]
struct Summary {
    /// The key is the name of a function or a class.
    summary: BTreeMap<String, Function>,
}

#[derive(Deserialize)]
struct Function {
    state_counts: BTreeMap<String, u64>,
}

/// Counts the tasks of the driver that has this id in Ray, or else those of the whole cluster.
pub(super) async fn ask(client: &mut RayClient<'_>, driver_id: Option<&str>) -> Result<TaskCounts, Unusable> {
    let path = match driver_id.map(segment) {
        Some(id) => format!("{PATH}?filter_keys=job_id&filter_predicates=%3D&filter_values={id}"),
        None => PATH.to_owned(),
    };
    count(&client.get(&path).await?)
}

fn count(reply: &Reply) -> Result<TaskCounts, Unusable> {
    let Summarized { total, result } = result_of(reply)?;
    let summaries = result.node_id_to_summary.into_values();
    let functions = summaries.flat_map(|summary| summary.summary.into_values());
    let mut by_state = BTreeMap::<String, u64>::new();
    for (state, count) in functions.flat_map(|function| function.state_counts) {
        if state.len() > MAX_STATE_BYTES || by_state.len() > MAX_STATES {
            return Err("its answer has states that Ray does not have".into());
        }
        let sum = by_state.entry(state).or_default();
        *sum = sum.saturating_add(count);
    }
    Ok(TaskCounts { by_state, total })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn summarized(summary: Value) -> Reply {
        let cluster = json!({"summary": summary, "total_tasks": 9, "total_actor_tasks": 0, "summary_by": "func_name"});
        let result = json!({
            "total": 12, "num_after_truncation": 10, "num_filtered": 10, "warnings": null,
            "result": {"node_id_to_summary": {"cluster": cluster}},
        });
        Reply::of_json(&json!({"result": true, "msg": "", "data": {"result": result}}))
    }

    fn function(counts: Value) -> Value {
        json!({"func_or_class_name": "f", "type": "NORMAL_TASK", "state_counts": counts})
    }

    #[test]
    fn the_states_of_all_functions_are_added_up() {
        let two_functions = json!({
            "load": function(json!({"FINISHED": 4, "RUNNING": 1})),
            "train": function(json!({"FINISHED": 3, "PENDING_NODE_ASSIGNMENT": 2})),
        });
        for (summary, expected) in [
            (json!({}), json!({})),
            (
                two_functions,
                json!({"FINISHED": 7, "PENDING_NODE_ASSIGNMENT": 2, "RUNNING": 1}),
            ),
        ] {
            let counts = count(&summarized(summary)).unwrap();
            assert_eq!((json!(counts.by_state), counts.total), (expected, 12));
        }
    }

    #[test]
    fn a_failure_is_not_taken_for_no_tasks() {
        let failed = json!({"result": false, "msg": "Failed to query GCS", "data": {"result": null}});
        assert_eq!(count(&Reply::of_json(&failed)), Err("Failed to query GCS".into()));
        let endless = Value::from_iter((0..100).map(|state| (state.to_string(), 1)));
        assert!(count(&summarized(json!({"f": function(endless)}))).is_err());
    }
}
