//! Write a Rayprism policy in Rust.
//!
//! A policy is a type for its config, and one or two pure functions of a [`Subject`], which is a Ray workload as it
//! would run. Name them in [`export_policy!`]:
//!
//! ```
//! use rayprism_policy_sdk::{Policy, Result, Subject, Violation, export_policy};
//!
//! #[derive(serde::Deserialize)]
//! struct Config {
//!     workers: u64,
//! }
//!
//! fn validate(subject: &Subject, config: &Config) -> Result<Vec<Violation>> {
//!     if subject.totals.workers <= config.workers {
//!         return Ok(Vec::new());
//!     }
//!     let message = format!("use at most {} workers", config.workers);
//!     Ok(vec![Violation::new("cluster.spec.workerGroupSpecs", message)])
//! }
//!
//! export_policy!(Policy::new("Small", "1.0.0").validate(validate));
//! ```
//!
//! A config that does not fit its type, or has a field that the type lacks, shows in the RayPolicy's status.
//!
//! The SDK tells the host which parts of the subject a call has read, so that the host can reuse the answer.
//!
//! A policy can also *supervise* workloads while they run. It then gets a [`View`] of one, and answers with [`Actions`]:
//!
//! ```
//! use rayprism_policy_sdk::{Actions, Call, Policy, Result, Retry, View, Workload, export_policy, json};
//!
//! #[derive(serde::Deserialize)]
//! struct Config {
//!     seconds: u32,
//! }
//!
//! fn supervise(view: &View, config: &Config, actions: &mut Actions) -> Result<()> {
//!     if view.failure.is_some() {
//!         actions.retry(Retry::counted().after_seconds(config.seconds));
//!     }
//!     if view.result.is_some() {
//!         let body = json!({"job": view.resource.name(), "phase": view.phase});
//!         actions.call(Call::new("ended", "hook").body(body));
//!     }
//!     Ok(())
//! }
//!
//! export_policy!(Policy::new("Patient", "1.0.0").supervise(&[Workload::RayJob], supervise).calls("hook"));
//! ```
#![deny(missing_docs)]

mod actions;
mod activity;
mod bindings;
mod call;
mod cluster_patch;
mod config;
mod declarations;
mod document;
mod edit;
#[doc(hidden)]
pub mod export;
mod history;
mod json;
mod lookup;
mod object;
mod patch;
mod pointer;
mod policy;
mod quantity;
mod reads;
mod requests;
mod retry;
mod subject;
mod view;
mod violation;

pub use actions::{Actions, ClusterAction, End};
pub use activity::{Activity, CpuActivity, Demand, Demands, Drivers, LogActivity, TaskActivity};
pub use bindings::rayprism::policy::log::{Level, write as log};
pub use call::{Answer, Call, CallState, Method};
pub use cluster_patch::ClusterPatch;
pub use declarations::{Part, Workload};
pub use document::Document;
pub use history::{FailedAttempt, Pod, PodEnd, RetryKind};
pub use lookup::Lookup;
pub use object::{Lasts, Object, ObjectState};
pub use patch::Patch;
pub use pointer::escape;
pub use policy::{Policy, Result};
pub use quantity::Quantity;
pub use retry::{Failure, Retry};
pub use serde_json::{self, Value, json};
pub use subject::{Container, ImageVolume, PodSet, PodSets, Subject, Totals};
pub use view::{Attempt, EarlierChoice, JobResult, Phase, View};
pub use violation::Violation;
