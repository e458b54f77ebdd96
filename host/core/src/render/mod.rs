//! Everything that a manifest leads to, found by running the controllers against a stand-in for Kubernetes in which
//! every Pod is ready at once. Guests' lookups go to the caller's `look_up`, and no supervisor is called.

mod cluster;
mod job;
mod pool;
mod rendering;
mod service;
mod stand_in;

pub use cluster::cluster;
pub use job::{cron_job, job};
pub use pool::pool;
pub use rendering::{Refused, RenderedPool, Rendering};
pub use service::service;
pub use stand_in::stored;
