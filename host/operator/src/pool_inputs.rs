//! Reading the versions of the Secrets and ConfigMaps that a pool's Pods read.
//!
//! They are read live, since a watch could lag behind a change that came just before a job. No answer enters the
//! cache, and only its metadata is parsed.

use jiff::Timestamp;
use rayprism_api::ObjectRef;
use rayprism_core::RefusalCause;
use rayprism_core::pool::{Inputs, Reading, Versions};
use serde::Deserialize;

use crate::clock::Clock;
use crate::kube::{Api, ApiError, Result};

#[derive(Deserialize)]
struct Answer {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    #[serde(default)]
    managed_fields: Vec<Write>,
}

#[derive(Deserialize)]
struct Write {
    time: Option<Timestamp>,
}

async fn read(api: &dyn Api, input: &ObjectRef) -> Result<Reading> {
    let Some(answer) = api.find(input).await? else {
        return Ok(Reading::default());
    };
    // The parser's own message could quote the data.
    let Answer { metadata } =
        serde_json::from_str(answer.text()).map_err(|_| ApiError::no_answer("its reply is malformed"))?;
    let written_at = metadata.managed_fields.iter().filter_map(|write| write.time).max();
    Ok(Reading {
        version: metadata.resource_version,
        written_at,
    })
}

fn cannot_read(input: &ObjectRef, error: &ApiError) -> String {
    format!("Cannot tell whether {input} has changed: {error}")
}

/// Reads a pool's inputs again, up to the first that fails.
pub(crate) async fn refresh(api: &dyn Api, clock: Clock, inputs: &mut Inputs) {
    inputs.failure = None;
    for input in &inputs.wanted {
        match read(api, input).await {
            Ok(reading) => _ = inputs.readings.insert(input.clone(), reading),
            Err(error) => {
                // After a passing fault, the last reading is still good enough to create clusters with.
                if error.is_refusal() {
                    inputs.readings.remove(input);
                }
                inputs.failure = Some(cannot_read(input, &error));
                break;
            }
        }
    }
    inputs.read_at = Some(clock.now());
}

/// Succeeds only if every input is still at its version.
pub(crate) async fn confirm(api: &dyn Api, versions: &Versions) -> Result<(), (RefusalCause, String)> {
    for (input, version) in versions {
        match read(api, input).await {
            Ok(reading) if reading.version == *version => {}
            Ok(_) => {
                return Err((
                    RefusalCause::Invalid,
                    format!("{input} has changed since its clusters started."),
                ));
            }
            Err(error) if error.is_refusal() => return Err((RefusalCause::Forbidden, cannot_read(input, &error))),
            Err(error) => return Err((RefusalCause::Unavailable, cannot_read(input, &error))),
        }
    }
    Ok(())
}
