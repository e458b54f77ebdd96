//! A supervisor for tests, which does what its config says:
//!
//! - `do` is `loop`, `trap`, `garbage`, `error`, or `restless` for a state that never stops changing;
//! - `actions` are returned as they are;
//! - `phase` limits either to views in that phase.
//!
//! It implements the WIT world directly, since the SDK would keep it from several of these.

use std::hint::black_box;

use rayprism_policy_sdk::export::{Descriptor, Guest, Subject, Supervisor};
use rayprism_policy_sdk::{Document, Value, Violation, json};

const NO_ACTIONS: &str = "{}";

struct Rogue;

impl Guest for Rogue {
    fn describe() -> Descriptor {
        let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap"});
        let extensions = json!({
            "requires": ["supervise"],
            "supervises": ["RayJob", "RayCluster", "RayService"],
            "reads": ["pods", "drivers", "tasks", "cpu", "demands", "log", "applications"],
            "looksUp": [config_map],
            "creates": [config_map, {"apiVersion": "batch/v1", "kind": "Job"}],
            "calls": ["hook"],
        });
        Descriptor {
            name: "RogueSupervisor".into(),
            version: "1".into(),
            mutates: false,
            validates: false,
            extensions: extensions.to_string(),
        }
    }

    fn check_config(_config: String) -> Result<Vec<Violation>, String> {
        Ok(Vec::new())
    }

    fn mutate(_subject: Subject, _config: String) -> Result<String, String> {
        Ok("[]".to_owned())
    }

    fn validate(_subject: Subject, _config: String) -> Result<Vec<Violation>, String> {
        Ok(Vec::new())
    }
}

impl Supervisor for Rogue {
    fn supervise(view: String, config: String) -> Result<String, String> {
        let view = Document::new(view);
        let config = Document::new(config);
        let phase = config.at("/phase");
        if !phase.is_null() && phase != view.at("/phase") {
            return Ok(NO_ACTIONS.to_owned());
        }
        if let Some(order) = config.string("/do") {
            return misbehave(&order, &view);
        }
        match config.at("/actions") {
            Value::Null => Ok(NO_ACTIONS.to_owned()),
            actions => Ok(actions.to_string()),
        }
    }

    fn validation_lookups(_subject: Subject, _config: String) -> Result<String, String> {
        Ok("[]".to_owned())
    }
}

fn misbehave(order: &str, view: &Document) -> Result<String, String> {
    match order {
        "loop" => loop {
            black_box(());
        },
        "trap" => panic!("told to trap"),
        "garbage" => Ok("this is not JSON".to_owned()),
        "error" => Err("told to fail".to_owned()),
        "restless" => {
            let count = view.at("/state/count").as_u64().unwrap_or(0);
            Ok(json!({"state": {"count": count + 1}}).to_string())
        }
        _ => Err(format!("unknown order {order}")),
    }
}

#[allow(unsafe_code)]
const _: () = {
    rayprism_policy_sdk::export::export_world!(Rogue with_types_in rayprism_policy_sdk::export);
};
