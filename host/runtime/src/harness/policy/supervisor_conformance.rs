//! What any supervisor must do, checked on variations of the views that its scenarios have shown it.

use rayprism_api::json::to_value;
use rayprism_api::supervision::View;
use serde_json::{Value, json};

use super::tester::Configured;
use crate::harness::report::{TestResult, Trial};

/// The views that a guest has answered in one scenario.
pub(super) struct ShownViews {
    pub configured: Configured,
    pub views: Vec<View>,
}

type Vary = fn(&mut Value);

/// Each of these rules holds if the guest has an answer to every view after that change.
const RULES: [(&str, Vary); 2] = [
    ("tolerates unknown keys in a view", add_unknown_keys),
    ("copes with empty state in any phase", remove_state),
];
/// The objects of a view to which a later operator may add keys.
const GROWING_OBJECTS: [&str; 11] = [
    "",
    "/resource",
    "/resource/metadata",
    "/resource/spec",
    "/attempt",
    "/failure",
    "/failure/retry",
    "/result",
    "/status",
    "/cluster",
    "/activity",
];
/// The lists and maps of a view whose items may gain keys.
const GROWING_ITEMS: [&str; 7] = ["attempts", "pods", "lookups", "objects", "earlier", "calls", "activity"];

pub(super) fn run(shown: &[ShownViews]) -> Vec<TestResult> {
    let mut results = Vec::new();
    for (rule, vary) in RULES {
        let trials = shown.iter().flat_map(|ShownViews { configured, views }| {
            views.iter().map(move |view| try_varied(configured, view, vary))
        });
        results.push(TestResult::of_rule(rule, trials, "no scenario leads to a view"));
    }
    results
}

fn try_varied(configured: &Configured, view: &View, vary: Vary) -> Trial {
    let mut varied = to_value(view);
    vary(&mut varied);
    let answer = (configured.supervise_json)(&varied);
    Trial {
        result: answer
            .map(drop)
            .map_err(|fault| format!("in the phase {}: {fault}", view.phase)),
        usage: configured.take_usage(),
    }
}

fn add_unknown_keys(view: &mut Value) {
    let extend = |object: &mut Value| {
        if let Value::Object(fields) = object {
            fields.insert("keyFromTheFuture".to_owned(), json!({"list": [1, null]}));
        }
    };
    for key in GROWING_ITEMS {
        match view.get_mut(key) {
            Some(Value::Array(items)) => items.iter_mut().for_each(extend),
            Some(Value::Object(items)) => items.values_mut().for_each(extend),
            _ => {}
        }
    }
    for pointer in GROWING_OBJECTS {
        view.pointer_mut(pointer).into_iter().for_each(extend);
    }
}

/// A policy that is installed while a workload runs, or that was not enforced until now, starts without state.
fn remove_state(view: &mut Value) {
    if let Value::Object(parts) = view {
        parts.remove("state");
    }
}
