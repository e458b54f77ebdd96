//! The rules that each kind of workload must meet before anything is created for it.

mod cluster;
mod cron;
mod job;
mod pool;
mod rules;
mod service;
mod violation;

pub use cluster::{MAX_CLUSTER_PREFIX, MAX_WORKERS, cluster};
pub use cron::cron_job_name;
pub use job::{job, job_id};
pub use pool::pool;
pub use service::{incremental_upgrade, service};
pub use violation::{Violation, describe};
