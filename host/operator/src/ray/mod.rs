//! Talking to Ray's Jobs, Serve and state APIs.
//!
//! Each job and each head has a task of its own, so a dashboard that hangs delays no other.

mod activity;
mod budget;
mod client;
mod download;
mod driver_log;
mod inspector;
mod job_record;
mod job_sync;
mod poller;
mod reply;
mod serve;
mod serve_logs;
mod state_api;
mod token;
mod transport;
mod tunnel;

pub(crate) use activity::ActivityWatcher;
pub use client::Dashboards;
pub(crate) use download::with_idle_timeout;
pub use driver_log::{Driver, DriverLog};
pub(crate) use inspector::Inspector;
pub(crate) use poller::{PolledDriver, Poller};
pub use reply::Reply;
pub(crate) use serve::ServeFollower;
pub use serve_logs::{Node, ServeLogs};
pub use token::read_token;
pub use transport::{Chunks, Direct, Proxied, Request, Transport};
pub use tunnel::Tunnel;
