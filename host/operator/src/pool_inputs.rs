//! Reading the versions of the Secrets and ConfigMaps that a pool's Pods read.
//!
//! They are read live, since a watch could lag behind a change that came just before a job. No answer enters the
//! cache, and only its metadata is parsed.

use jiff::Timestamp;
use rayprism_api::ObjectRef;
use rayprism_core::WriteError;
use rayprism_core::pool::{Inputs, Reading, Versions};
use serde::Deserialize;

use crate::clock::Clock;
use crate::kube::{Api, ApiError, Result};

/// Reads each wanted input into `inputs.readings`. It stops at the first that fails, and records why in
/// `inputs.failure`. Either way it sets `inputs.read_at`.
pub(crate) async fn refresh(api: &dyn Api, clock: Clock, inputs: &mut Inputs) {
    inputs.failure = None;
    for input in &inputs.wanted {
        match read(api, input).await {
            Ok(reading) => {
                inputs.readings.insert(input.clone(), reading);
            }
            Err(error) => {
                // After a transient error, the last reading is still good enough to create clusters with.
                if error.is_permanent() {
                    inputs.readings.remove(input);
                }
                inputs.failure = Some(cannot_read(input, &error));
                break;
            }
        }
    }
    inputs.read_at = Some(clock.now());
}

/// Reads each input live, and succeeds only if all are still at the given versions.
///
/// The error is a `WriteError`, since it counts as a failure of the write that takes the cluster from its pool.
pub(crate) async fn confirm(api: &dyn Api, versions: &Versions) -> Result<(), (WriteError, String)> {
    for (input, version) in versions {
        let reading = match read(api, input).await {
            Ok(reading) => reading,
            Err(error) if error.is_permanent() => return Err((WriteError::Forbidden, cannot_read(input, &error))),
            Err(error) => return Err((WriteError::Unavailable, cannot_read(input, &error))),
        };
        if reading.version != *version {
            let message = format!("{input} has changed since its clusters started.");
            return Err((WriteError::Invalid, message));
        }
    }
    Ok(())
}

fn cannot_read(input: &ObjectRef, error: &ApiError) -> String {
    format!("Cannot tell whether {input} has changed: {error}")
}

/// Reads one input. One that does not exist has an empty reading.
async fn read(api: &dyn Api, input: &ObjectRef) -> Result<Reading> {
    let Some(json) = api.find(input).await? else {
        return Ok(Reading::default());
    };
    // The parser's own message could quote a Secret's data.
    let MetadataOnly { metadata } =
        serde_json::from_str(json.text()).map_err(|_| ApiError::no_answer("its reply is malformed"))?;
    let written_at = metadata.managed_fields.iter().filter_map(|entry| entry.time).max();
    Ok(Reading {
        version: metadata.resource_version,
        written_at,
    })
}

#[derive(Deserialize)]
struct MetadataOnly {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    #[serde(default)]
    managed_fields: Vec<ManagedFieldsEntry>,
}

#[derive(Deserialize)]
struct ManagedFieldsEntry {
    /// When that manager last wrote to the object.
    time: Option<Timestamp>,
}
