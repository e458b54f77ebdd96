//! Talking to Kubernetes: the client, the cache that watches fill, events and the lease.

mod api;
pub mod cache;
mod client;
mod connection;
pub(crate) mod events;
pub(crate) mod fair;
mod kubeconfig;
pub(crate) mod lease;
mod oidc;
mod proxy;
#[cfg(test)]
mod tests;
mod throttle;
mod verbs;
mod watch;
pub mod web;

pub use api::*;
pub use client::Client;
pub(crate) use throttle::backoff;
pub use throttle::{RETRIES, Throttle};
pub use web::Unusable;
pub(crate) use web::segment;
