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

mod bindings;
pub mod builtin;
mod call;
mod child_job;
mod cluster_patch;
mod completion;
pub mod config;
mod descriptor;
mod document;
mod edit;
#[doc(hidden)]
pub mod export;
mod extensions;
pub mod follow;
mod history;
mod json;
pub mod limits;
mod lookup;
mod mode;
mod plan;
mod plan_extensions;
mod pointer;
mod request;
mod requests;
pub mod settings;
mod snapshot;
mod state;
pub mod submitter;
mod violation;

pub use bindings::rayprism::mode::log::{Level, write as log};
pub use bindings::rayprism::mode::types::{
    Attempt, Ending, EndingCause, Event, JobIdSource, JobRecord, JobStatus, JobView, Kind, ObjectPolicy, Phase, Ray,
    Retry, Status, SubmitOutcome, Timestamp,
};
pub use call::{Answer, Call, CallState, Method};
pub use cluster_patch::ClusterPatch;
pub use completion::Completion;
pub use descriptor::Descriptor;
pub use document::Document;
pub use extensions::Submitter;
pub use history::{FailedAttempt, Pod, PodEnd, RetryKind};
pub use lookup::Lookup;
pub use mode::{Mode, Result};
pub use plan::{ClusterPlan, Plan, Reason};
pub use plan_extensions::PlanExtensions;
pub use pointer::escape;
pub use request::Request;
pub use serde_json::{self, Value, json};
pub use snapshot::{Access, Cluster, Object, ObjectState, Snapshot};
pub use violation::Violation;
