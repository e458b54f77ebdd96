//! Talking to Ray's Jobs API. One task for each job does it, so a dashboard that hangs delays no other job.

mod client;
mod poller;
mod transport;

pub(crate) use poller::Poller;
pub use transport::{Direct, Proxied, Reply, Request, Transport};
