//! A supervisor for tests. It copies the `activity` of a job's view into the output of that name.
//!
//! It implements the WIT world directly, so that the output is what the host sent and not what an SDK made of it.

use serde_json::{Value, json};

use crate::bindings::exports::rayprism::supervisor::supervisor;
use crate::bindings::{Descriptor, Guest, Subject, Violation};

#[allow(unsafe_code)]
pub mod bindings {
    wit_bindgen::generate!({
        path: ["../../../wit/policy", "../../../wit/supervisor"],
        world: "rayprism:supervisor/supervising-policy",
        generate_all,
    });

    // A native linker takes no symbol with a colon in its name.
    #[cfg(target_arch = "wasm32")]
    use super::Probe;
    #[cfg(target_arch = "wasm32")]
    export!(Probe);
}

pub struct Probe;

impl Guest for Probe {
    fn describe() -> Descriptor {
        let extensions = json!({
            "requires": ["supervise"],
            "supervises": ["RayJob"],
            "reads": ["log", "tasks", "cpu", "demands", "drivers"],
        });
        Descriptor {
            name: "ActivityProbe".into(),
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

impl supervisor::Guest for Probe {
    fn supervise(view: String, _config: String) -> Result<String, String> {
        let view: Value = serde_json::from_str(&view).map_err(|error| error.to_string())?;
        let activity = view.get("activity").map(Value::to_string);
        Ok(json!({"activitySeconds": 5, "outputs": {"activity": activity}}).to_string())
    }

    fn validation_lookups(_subject: Subject, _config: String) -> Result<String, String> {
        Ok("[]".to_owned())
    }
}
