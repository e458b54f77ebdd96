//! Talking to Ray's Jobs API. One task for each job or idle cluster does it, so a dashboard that hangs delays no other job.

mod budget;
mod client;
mod inspector;
mod poller;
mod transport;

pub use budget::Reply;
pub(crate) use client::Dashboards;
pub(crate) use inspector::Inspector;
pub(crate) use poller::Poller;
pub use transport::{Direct, Proxied, Request, Transport};
