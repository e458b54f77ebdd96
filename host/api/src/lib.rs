//! Rayprism's resources: their types, their validation and their CRDs.
//!
//! Nothing here talks to a cluster. [`guest`] is the host's side of the contract with a submission mode.

#[macro_use(apply)]
extern crate macro_rules_attribute;

macro_rules_attribute::attribute_alias! {
    // A part of a custom resource. Each field may be left out, and is left out while it has its default.
    #[apply(schema!)] =
        #[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")];
    // The same, for what is in no CRD.
    #[apply(sparse!)] =
        #[serde_with::apply(_ => #[serde(skip_serializing_if = "crate::is_default")])]
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")];
}

pub mod cluster;
pub mod condition;
pub mod crd;
pub mod cron;
pub mod guest;
pub mod job;
pub mod json;
pub mod keys;
pub mod manifest;
pub mod mode;
pub mod object;
pub mod planned;
pub mod pod;
pub mod policy;
pub mod pool;
pub mod quantity;
pub mod service;
pub mod supervision;
pub mod tags;
pub mod text;
pub mod validate;
pub mod yaml;

pub use cluster::{RayCluster, RayClusterSpec, RayClusterStatus};
pub use cron::{RayCronJob, RayCronJobSpec, RayCronJobStatus};
pub use job::{AttemptRecord, JobStatus, Phase, RayJob, RayJobSpec, RayJobStatus, Reason};
pub use json::Json;
pub use mode::{SubmissionModeSpec, SubmissionModeStatus};
pub use object::{Kind, Meta, Object, ObjectRef, StringMap};
pub use pod::Pod;
pub use policy::{RayPolicySpec, RayPolicyStatus};
pub use pool::{RayClusterPool, RayClusterPoolSpec, RayClusterPoolStatus};
pub use service::{RayService, RayServiceSpec, RayServiceStatus};
pub use validate::Violation;

/// Kubernetes leaves empty fields out of an object, and so do we.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
