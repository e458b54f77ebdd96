//! Rayprism's resources: their types, their validation and their CRDs.
//!
//! Nothing here talks to a cluster. [`guest`] is the host's side of the contract with a submission mode.

pub mod cluster;
pub mod condition;
pub mod crd;
pub mod guest;
pub mod job;
pub mod json;
pub mod keys;
pub mod manifest;
pub mod mode;
pub mod object;
pub mod pod;
pub mod quantity;
pub mod tags;
pub mod text;
pub mod validate;
pub mod yaml;

/// Kubernetes leaves empty fields out of an object, and so do we.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
