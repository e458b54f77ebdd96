//! The objects that a cluster's spec leads to. Each file adds its part to [`Blueprint`].

mod access;
mod auth;
mod autoscaler;
mod blueprint;
mod env;
mod head_hash;
mod isolation;
mod node;
mod pod;
mod probes;
mod redis;
mod service_update;
mod services;
mod start;
mod support;

pub use access::{Dashboard, TokenSource, dashboard_of_head};
pub(crate) use auth::TOKEN_KEY;
pub(crate) use blueprint::Blueprint;
pub(crate) use head_hash::{HASH_VERSION, HeadHash, spec_hash};
pub(crate) use node::Node;
pub(crate) use service_update::with_hash;
