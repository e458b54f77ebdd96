//! Talking to Ray's Jobs and Serve APIs. Each job and each head has its own task, so a dashboard that hangs delays no other.

mod budget;
mod client;
mod download;
mod driver_log;
mod inspector;
mod poller;
mod serve;
mod token;
mod transport;
mod tunnel;

pub use budget::Reply;
pub use client::Dashboards;
pub(crate) use download::without_lulls;
pub use driver_log::{Driver, DriverLog};
pub(crate) use inspector::Inspector;
pub(crate) use poller::Poller;
pub(crate) use serve::ServeFollower;
pub use token::read_token;
pub use transport::{Chunks, Direct, Proxied, Request, Transport};
pub use tunnel::Tunnel;
