//! Reading a registry's replies, each up to a limit.

use bytes::Bytes;
use rayprism_api::text::keep_start;
use reqwest::Response;
use serde_json::Value;

use super::error::{Cause, Part};
use crate::kube::web::{self, ReadError};

const MAX_ERROR_BYTES: usize = 1 << 20;
const MAX_MESSAGE_BYTES: usize = 300;

/// Turns any status but success into an error with the registry's own message.
pub(super) async fn check_status(response: Response) -> Result<Response, Cause> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = read(response, Part::ErrorReply, MAX_ERROR_BYTES).await?;
    let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
    let whole_body = String::from_utf8_lossy(&body);
    let message = reply["errors"][0]["message"].as_str().unwrap_or(&whole_body);
    let message = keep_start(message.trim(), MAX_MESSAGE_BYTES);
    Err(Cause::ErrorStatus(status, message))
}

/// Reads the body of a reply that holds `part`.
pub(super) async fn read(response: Response, part: Part, max_bytes: usize) -> Result<Bytes, Cause> {
    match web::read(reqwest::Body::from(response), max_bytes).await {
        Ok(body) => Ok(body),
        Err(ReadError::TooLarge(limit)) => Err(Cause::TooLarge(part, limit)),
        Err(ReadError::Broken(cause)) => Err(Cause::Unreachable(cause)),
    }
}
