//! The four built-in modes. Each has a `describe`, a `validate` and a `plan` to build on.
//!
//! They use only what this crate exports, keep no state by default, and name their objects as KubeRay does, so they
//! can pick up a job at any point. Each file here is a link to the `mode.rs` of that mode's own crate.

pub mod http;
pub mod interactive;
pub mod k8s_job;
pub mod sidecar;
