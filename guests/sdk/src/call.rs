//! HTTP requests that the host sends for a guest. The SDKs of modes and of policies share this file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::document::Document;

/// An HTTP request to an endpoint that the admin has named. The host sends it at least once.
///
/// Its key names it for the workload's whole life, and a second call under the same key is ignored. So a call that each
/// attempt makes needs the attempt's number in its key.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Call {
    pub(crate) key: String,
    endpoint: String,
    method: Method,
    #[serde(skip_serializing_if = "String::is_empty")]
    path: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    query: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Value>,
}

/// The method of a [`Call`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
#[allow(missing_docs, reason = "these are HTTP's")]
pub enum Method {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

impl Call {
    /// Starts a `POST` to the endpoint's own URL. A key has up to 63 letters, digits, dashes, dots and underscores.
    pub fn new(key: impl Into<String>, endpoint: &str) -> Self {
        Self {
            key: key.into(),
            endpoint: endpoint.to_owned(),
            method: Method::Post,
            path: String::new(),
            query: BTreeMap::new(),
            body: None,
        }
    }

    /// Sets the method.
    pub fn method(mut self, method: Method) -> Self {
        self.method = method;
        self
    }

    /// Sets what is added to the endpoint's URL. It begins with a slash, and the host escapes each segment.
    pub fn path(mut self, path: impl Into<String>) -> Self {
        self.path = path.into();
        self
    }

    /// Adds a parameter to the query. The host escapes it.
    pub fn query(mut self, name: &str, value: impl Into<String>) -> Self {
        self.query.insert(name.to_owned(), value.into());
        self
    }

    /// Sets the body, which is sent as JSON.
    pub fn body(mut self, body: Value) -> Self {
        self.body = Some(body);
        self
    }
}

/// What has become of a [`Call`].
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase")]
#[non_exhaustive]
pub enum CallState {
    /// The endpoint has answered, with a status that the host does not try again.
    Answered(Answer),
    /// The host has given up.
    Abandoned,
    /// It has no answer yet.
    #[serde(other)]
    Pending,
}

impl CallState {
    /// Returns the answer, if there is one.
    pub fn answer(&self) -> Option<&Answer> {
        match self {
            Self::Answered(answer) => Some(answer),
            Self::Abandoned | Self::Pending => None,
        }
    }
}

/// An endpoint's answer.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Answer {
    /// The HTTP status.
    pub status: u16,
    /// The body, as text.
    pub body: String,
    /// Whether the body was cut.
    pub truncated: bool,
}

impl Answer {
    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Returns the body as a document. One that is not JSON reads as `null`.
    pub fn json(&self) -> Document {
        Document::new(self.body.as_str())
    }
}
