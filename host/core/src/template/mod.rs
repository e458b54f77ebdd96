//! Builds the objects that a cluster's spec leads to. Each file adds its part to [`Blueprint`].
//!
//! `pod.rs` puts a Pod together, and `support.rs` lists everything else that a cluster has.

mod access;
mod auth;
mod autoscaler;
mod blueprint;
mod env;
mod head_hash;
mod ingress;
mod isolation;
mod node;
mod pod;
mod pod_metadata;
mod ports;
mod probes;
mod redis;
mod service_update;
mod services;
mod sidecar_auth;
mod start;
mod start_params;
mod support;

pub use access::{Dashboard, TokenSource, dashboard_of_head};
pub(crate) use auth::TOKEN_KEY;
pub(crate) use blueprint::Blueprint;
pub(crate) use head_hash::{HASH_VERSION, HeadHash, spec_hash};
pub(crate) use node::Node;
