//! A dashboard's reply, and finding the cause in one that reports a failure.

use bytes::Bytes;
use rayprism_api::text::{MESSAGE_BYTES, from_last_exception, keep_start};
use serde::de::DeserializeOwned;

use crate::kube::Unusable;

const MAX_CAUSE_BYTES: usize = 500;

pub struct Reply {
    pub status: u16,
    pub body: Bytes,
}

impl Reply {
    #[cfg(test)]
    pub(super) fn of_json(body: &serde_json::Value) -> Self {
        Self {
            status: 200,
            body: body.to_string().into(),
        }
    }

    /// Parses the body of a success. Any other reply becomes an error.
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Unusable> {
        if self.status != 200 {
            return Err(self.to_error());
        }
        serde_json::from_slice(&self.body).map_err(|_| "its answer is not the JSON that Ray gives".into())
    }

    pub(super) fn to_error(&self) -> Unusable {
        Unusable(format!("HTTP {}: {}", self.status, self.cause()))
    }

    /// Returns the cause of a failure, on one line.
    ///
    /// Ray's errors are tracebacks, whose last exception is the cause. Of any other text, this takes the last line.
    pub(super) fn cause(&self) -> String {
        let start = self.body.len().saturating_sub(MESSAGE_BYTES);
        let text = String::from_utf8_lossy(&self.body[start..]);
        let exception = from_last_exception(&text);
        // When the head passes on an error from its job agent, it adds a line with only a full stop.
        let lines = exception.unwrap_or(&text).lines();
        let mut lines = lines.filter(|line| !matches!(line.trim(), "" | "."));
        let cause = match exception {
            Some(_) => Vec::from_iter(lines).join(" "),
            None => lines.next_back().unwrap_or_default().to_owned(),
        };
        keep_start(&cause, MAX_CAUSE_BYTES)
    }
}
