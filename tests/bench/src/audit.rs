//! The operator's writes, as the API server logged them.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::Value;

use crate::lab;
use crate::stage::NAMESPACE;

/// Longer than either operator holds a write back.
const QUIET: Duration = Duration::from_secs(4);

pub fn log() -> Result<String> {
    Ok(std::fs::read_to_string(lab::file("audit.jsonl")?)?)
}

/// How many there have been, once they have stopped. Refused ones count too.
pub async fn settled_count() -> Result<usize> {
    let size = || anyhow::Ok(lab::file("audit.jsonl")?.metadata()?.len());
    loop {
        let before = size()?;
        tokio::time::sleep(QUIET).await;
        if size()? == before {
            return Ok(log()?.lines().count());
        }
    }
}

/// The writes that the user `recorded` made with success before `end`.
pub fn recorded_before(end: Timestamp) -> Result<Vec<Write>> {
    let mut writes = log()?
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<Vec<Write>, _>>()?;
    writes.retain(|write| {
        let succeeded = write.response_status["code"].as_u64().is_some_and(|code| code < 300);
        succeeded && !write.request_object.is_null() && write.request_received_timestamp < end
    });
    Ok(writes)
}

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Write {
    pub verb: String,
    pub request_object: Value,
    object_ref: Value,
    response_status: Value,
    request_received_timestamp: Timestamp,
}

impl Write {
    pub fn name(&self) -> &str {
        self.object_ref["name"].as_str().unwrap_or_default()
    }

    pub fn target(&self) -> Option<ObjectRef> {
        let kinds = [
            Kind::RAY_JOB,
            Kind::RAY_CLUSTER,
            Kind::POD,
            Kind::SERVICE,
            Kind::JOB,
            Kind::EVENT,
        ];
        let kind = kinds
            .into_iter()
            .find(|kind| self.object_ref["resource"] == kind.kind.to_lowercase() + "s")?;
        Some(kind.named(NAMESPACE, self.name()))
    }
}
