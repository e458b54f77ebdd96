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
#![deny(missing_docs)]

mod bindings;
mod config;
mod document;
#[doc(hidden)]
pub mod export;
mod json;
mod patch;
mod pointer;
mod policy;
mod quantity;
mod reads;
mod subject;
mod violation;

pub use bindings::rayprism::policy::log::{Level, write as log};
pub use document::Document;
pub use patch::Patch;
pub use pointer::escape;
pub use policy::{Policy, Result};
pub use quantity::Quantity;
pub use serde_json::{self, Value, json};
pub use subject::{Container, ImageVolume, PodSet, PodSets, Subject, Totals};
pub use violation::Violation;
