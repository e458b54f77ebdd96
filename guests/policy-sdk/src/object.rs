//! The objects that a supervisor creates.

use serde::{Deserialize, Serialize};

use crate::document::Document;

/// How long an object stays.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Lasts {
    /// Until a retry or a suspension. An object of a cluster or a service stays all the same.
    Attempt,
    /// Until the workload is deleted.
    Job,
}

/// An object that the supervisor has asked for or has had.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "ShownObject")]
#[non_exhaustive]
pub struct Object {
    /// Its group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// What became of it.
    pub state: ObjectState,
}

/// What became of an [`Object`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ObjectState {
    /// It has not been created yet.
    Pending,
    /// It exists.
    Live(Document),
    /// It existed, and does no longer.
    Gone,
    /// It could not be written, and this is why.
    Refused(String),
}

/// An object in the host's form.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ShownObject {
    api_version: String,
    kind: String,
    name: String,
    state: String,
    object: Option<Document>,
    error: String,
}

impl From<ShownObject> for Object {
    fn from(shown: ShownObject) -> Self {
        let state = match (shown.state.as_str(), shown.object) {
            ("live", Some(object)) => ObjectState::Live(object),
            ("gone", _) => ObjectState::Gone,
            ("refused", _) => ObjectState::Refused(shown.error),
            _ => ObjectState::Pending,
        };
        Self {
            api_version: shown.api_version,
            kind: shown.kind,
            name: shown.name,
            state,
        }
    }
}
