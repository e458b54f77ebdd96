//! The supervisor of `tests/guests/rogue-supervisor`, which does as its config says.

use std::path::PathBuf;

use rayprism_runtime::harness::workspace_component;
use serde_json::{Value, json};

use super::CHECK_LABEL;
use super::waits::assert_ready;
use crate::lab::Lab;

/// No test has the guest call it.
pub const UNUSED_URL: &str = "http://127.0.0.1:1";

pub fn component() -> PathBuf {
    workspace_component("rogue-supervisor")
}

/// Returns a RayPolicy's spec that grants all that the guest declares.
pub fn spec(config: Value) -> Value {
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    json!({
        "source": {"file": component()},
        "config": config,
        "limits": {"fuel": 50_000_000},
        "readableKinds": [config_map],
        "allowedKinds": [config_map, {"apiVersion": "batch/v1", "kind": "Job"}],
        "endpoints": [{"name": "hook", "url": UNUSED_URL}],
    })
}

/// Puts the guest in force as the policy `name`, for the workloads whose [`CHECK_LABEL`] is `check`.
#[track_caller]
pub fn supervise(lab: &Lab, name: &str, check: &str, config: Value) {
    let mut spec = spec(config);
    spec["objectSelector"] = json!({"matchLabels": {CHECK_LABEL: check}});
    assert_ready(&lab.apply_policy(name, spec));
}
