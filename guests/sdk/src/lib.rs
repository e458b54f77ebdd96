//! Write a Rayprism submission mode in Rust.
//!
//! A mode is a pure function from a [`Snapshot`] of one RayJob to a [`Plan`]. The host calls it whenever something
//! has changed, and does what the plan says. Implement [`Mode`] and name the type in [`export_mode!`]:
//!
//! ```
//! use rayprism_sdk::{Descriptor, Mode, Plan, Result, Snapshot, builtin, export_mode};
//!
//! struct Tagged;
//!
//! impl Mode for Tagged {
//!     fn describe() -> Descriptor {
//!         Descriptor::new("TaggedMode", "1.0.0")
//!     }
//!
//!     fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
//!         let mut request = snapshot.request();
//!         request.set_env("ATTEMPT", snapshot.attempt.number.to_string());
//!         builtin::http::plan(snapshot, request)
//!     }
//! }
//!
//! export_mode!(Tagged);
//! ```
//!
//! Each of the [`builtin`] modes is such a function, whose request and plan can be edited. They are made of
//! [`follow`], which judges an attempt by what Ray says, and [`submitter`], the container that submits.
#![deny(missing_docs)]

// The built-in modes are also compiled as crates of their own, so they name this one as any mode does.
extern crate self as rayprism_sdk;

pub mod builtin;
pub mod config;
mod document;
#[doc(hidden)]
pub mod export;
mod extensions;
pub mod follow;
mod json;
pub mod limits;
mod plan;
mod request;
pub mod settings;
mod snapshot;
pub mod submitter;

pub use document::Document;
pub use export::rayprism::mode::log::{Level, write as log};
pub use export::rayprism::mode::types::{
    Attempt, Descriptor, Ending, EndingCause, Event, JobIdSource, JobRecord, JobStatus, JobView, Kind, ObjectPolicy,
    Phase, Ray, Retry, Status, SubmitOutcome, Timestamp, Violation,
};
pub use extensions::{PlanExtensions, Submitter};
pub use plan::{ClusterPlan, Plan, Reason};
pub use request::Request;
pub use serde_json::{self, Value, json};
pub use snapshot::{Access, Cluster, Completion, Object, ObjectState, Snapshot};

/// Any error will do: the host shows its text in the RayJob's status, applies nothing, and calls again later.
pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// A submission mode.
pub trait Mode {
    /// The mode's name, its version, and what it needs from the host.
    fn describe() -> Descriptor;

    /// The mode's own rules for a RayJob. A job that breaks one gets no cluster.
    fn validate(_job: &Document, _config: &Document) -> Result<Vec<Violation>> {
        Ok(Vec::new())
    }

    /// What should exist now, and where the attempt stands.
    fn reconcile(snapshot: &Snapshot) -> Result<Plan>;

    /// Adds to the plan for this snapshot what only newer hosts know.
    fn extend_plan(_snapshot: &Snapshot, _extensions: &mut PlanExtensions) {}
}

impl Descriptor {
    /// A mode that creates no objects, and whose job ids come from the host.
    pub fn new(name: &str, version: &str) -> Self {
        let (name, version) = (name.to_owned(), version.to_owned());
        Self {
            name,
            version,
            kinds: Vec::new(),
            job_id: JobIdSource::Host,
            extensions: "{}".to_owned(),
        }
    }

    /// Declares a kind that its plans may hold.
    pub fn creates(mut self, api_version: &str, kind: &str) -> Self {
        self.kinds.push(Kind {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
        });
        self
    }

    /// Says who names the job in Ray.
    pub fn job_id_from(self, job_id: JobIdSource) -> Self {
        Self { job_id, ..self }
    }
}

impl Violation {
    /// `field` is a path into the RayJob, such as `spec.backoffLimit`, or into the [`config`], such as `config.team`.
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            message: message.into(),
        }
    }
}

impl std::fmt::Display for Violation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.field, self.message)
    }
}

impl std::error::Error for Violation {}
