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
//!     let too_many = Violation::new("cluster.spec.workerGroupSpecs", format!("use at most {} workers", config.workers));
//!     Ok(if subject.totals.workers > config.workers { vec![too_many] } else { Vec::new() })
//! }
//!
//! export_policy!(Policy::new("Small", "1.0.0").validate(validate));
//! ```
//!
//! A config that does not fit its type, or has a field that the type lacks, shows in the RayPolicy's status.
//!
//! The SDK tells the host which parts of the subject a call has read, so that it can reuse the answer.
#![deny(missing_docs)]

mod document;
#[doc(hidden)]
pub mod export;
mod json;
mod patch;
mod quantity;
mod reads;
mod subject;

pub use document::Document;
pub use export::rayprism::policy::log::{Level, write as log};
pub use export::rayprism::policy::types::Violation;
pub use patch::{Patch, escape};
pub use quantity::Quantity;
pub use serde_json::{self, Value, json};
pub use subject::{Container, ImageVolume, PodSet, PodSets, Subject, Totals};

/// Any error will do. It counts as a fault of the policy, and its `failurePolicy` says what becomes of the workload.
pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

type CheckConfig<Config> = fn(&Config) -> Vec<Violation>;
type Mutate<Config> = fn(&Subject, &Config, &mut Patch) -> Result<()>;
type Validate<Config> = fn(&Subject, &Config) -> Result<Vec<Violation>>;

/// A policy's name, its version and its functions.
pub struct Policy<Config> {
    name: &'static str,
    version: &'static str,
    check_config: Option<CheckConfig<Config>>,
    mutate: Option<Mutate<Config>>,
    validate: Option<Validate<Config>>,
}

impl<Config> Policy<Config> {
    /// A policy that does nothing yet.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        Self {
            name,
            version,
            check_config: None,
            mutate: None,
            validate: None,
        }
    }

    /// Rules for the config, beyond its type. Their fields begin with `config`.
    pub fn check_config(self, check_config: CheckConfig<Config>) -> Self {
        Self {
            check_config: Some(check_config),
            ..self
        }
    }

    /// Changes what is created for a workload. Run on its own result, it must change nothing more.
    pub fn mutate(self, mutate: Mutate<Config>) -> Self {
        Self {
            mutate: Some(mutate),
            ..self
        }
    }

    /// Says what is wrong with a workload, once every policy has mutated it.
    pub fn validate(self, validate: Validate<Config>) -> Self {
        Self {
            validate: Some(validate),
            ..self
        }
    }
}

impl Violation {
    /// `field` is a path into the subject, such as `cluster.spec.rayVersion`, or a JSON Pointer. `message` should give the remedy too.
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            message: message.into(),
        }
    }
}
