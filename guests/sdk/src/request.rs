//! What is submitted to Ray.

use serde_json::{Value, json};

/// What to submit: the body of Ray's `POST /api/jobs/`, without an id.
#[derive(Clone, Debug, PartialEq)]
pub struct Request(pub Value);

impl Request {
    /// Returns the command that Ray runs.
    pub fn entrypoint(&self) -> &str {
        self.0["entrypoint"].as_str().unwrap_or_default()
    }

    /// Replaces the command that Ray runs.
    pub fn set_entrypoint(&mut self, entrypoint: impl Into<String>) {
        self.0["entrypoint"] = json!(entrypoint.into());
    }

    /// Sets a variable for the driver and its tasks.
    pub fn set_env(&mut self, name: &str, value: impl Into<String>) {
        self.0["runtime_env"]["env_vars"][name] = json!(value.into());
    }

    /// Sets an entry of the metadata that Ray stores with the job.
    pub fn set_metadata(&mut self, key: &str, value: impl Into<String>) {
        self.0["metadata"][key] = json!(value.into());
    }
}
