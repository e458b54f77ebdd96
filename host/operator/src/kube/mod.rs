//! Talking to Kubernetes: the client, the cache that watches fill, events and the Lease.

mod api;
pub mod cache;
mod client;
mod connection;
mod error;
pub(crate) mod events;
pub(crate) mod fair;
mod kubeconfig;
pub(crate) mod lease;
mod oidc;
mod proxy;
mod renewals;
mod scope;
#[cfg(test)]
pub(crate) mod tests;
mod throttle;
mod verbs;
mod watch;
pub mod web;

pub use api::{Api, Patch, WatchEvent};
pub use client::Client;
pub(crate) use client::status_message;
pub use error::{ApiError, Result};
pub use scope::{Filter, Scope};
pub(crate) use throttle::backoff;
pub use throttle::{RETRIES, Throttle};
pub(crate) use verbs::FIELD_MANAGER;
pub use web::Unusable;
pub(crate) use web::segment;
