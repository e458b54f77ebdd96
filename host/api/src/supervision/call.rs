//! An HTTP request that the host sends for a guest, and its answer.

use serde::{Deserialize, Serialize};

use super::needs::Needs;
use super::requests::is_key;
use crate::json::Json;
use crate::object::StringMap;
use crate::validate::Violation;

const MAX_CALLS: usize = 8;
const MAX_REQUEST_BYTES: usize = 8 << 10;
/// An answer's body is cut to this size, since it is saved with the workload.
pub const MAX_ANSWER_BYTES: usize = 4 << 10;

#[apply(crate::sparse!)]
#[serde(deny_unknown_fields)]
pub struct Call {
    pub key: String,
    pub endpoint: String,
    pub method: Method,
    /// The sender escapes each segment, so the path is plain text.
    pub path: String,
    pub query: StringMap,
    pub body: Option<Json>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum_macros::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Method {
    Get,
    #[default]
    Post,
    Put,
    Patch,
    Delete,
}

#[apply(crate::sparse!)]
#[derive(Hash)]
pub struct CallAnswer {
    pub status: u16,
    pub body: String,
    pub truncated: bool,
}

/// What a guest is told of one of its calls.
#[derive(Clone, Debug, PartialEq, Hash, Serialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum CallState {
    Pending,
    Answered(CallAnswer),
    /// It got no answer in all the time that a call is tried.
    Abandoned,
}

impl Call {
    /// Checks a guest's calls against the limits, and against what it has declared.
    pub(super) fn check_all(calls: &[Self], needs: &Needs) -> Result<(), Violation> {
        if calls.len() > MAX_CALLS {
            let message = format!("there are {}, and may be {MAX_CALLS}", calls.len());
            return Err(Violation::new("calls", message));
        }
        for (index, call) in calls.iter().enumerate() {
            if let Err(message) = call.check(needs) {
                return Err(Violation::new(format!("calls[{index}]"), message));
            }
        }
        Ok(())
    }

    fn check(&self, needs: &Needs) -> Result<(), String> {
        if !is_key(&self.key) {
            return Err("its key must be 1 to 63 letters, digits, dashes, dots and underscores".to_owned());
        }
        if !needs.calls.contains(&self.endpoint) {
            return Err(format!(
                "the endpoint {} is not among those that it declares",
                self.endpoint
            ));
        }
        if !self.path.is_empty() && !self.path.starts_with('/') {
            return Err("its path must begin with a slash".to_owned());
        }
        // Such a segment would lead out of the part of the server that the admin has named.
        if self
            .path
            .split(['/', '\\'])
            .any(|segment| matches!(segment, "." | ".."))
        {
            return Err("its path may not have the segment . or ..".to_owned());
        }
        let bytes = Json::of(self).text().len();
        if bytes > MAX_REQUEST_BYTES {
            return Err(format!("it has {bytes} bytes, and may have {MAX_REQUEST_BYTES}"));
        }
        Ok(())
    }
}

impl CallAnswer {
    /// Returns whether the same request may fare better later. Credentials count too, since the admin can mend them.
    pub fn is_worth_retrying(&self) -> bool {
        matches!(self.status, 401 | 403 | 408 | 425 | 429 | 500..)
    }
}
