//! Talking to Ray's Jobs API. One task for each job or idle cluster does it, so a dashboard that hangs delays no other job.

mod budget;
mod client;
mod driver_log;
mod inspector;
mod poller;
mod transport;

pub use budget::Reply;
pub use client::Dashboards;
pub use driver_log::{Driver, DriverLog};
pub(crate) use inspector::Inspector;
pub(crate) use poller::Poller;
pub use transport::{Chunks, Direct, Proxied, Request, Transport};
