//! One file for each kind of resource. The rules themselves are in `rayprism-core`.

mod cluster;
mod cron_job;
mod job;
mod mode;
mod policy;
mod pool;
mod service;

pub(crate) use cluster::ClusterController;
pub(crate) use cron_job::CronJobController;
pub(crate) use job::JobController;
pub(crate) use mode::ModeController;
pub(crate) use policy::PolicyController;
pub(crate) use pool::PoolController;
pub(crate) use service::ServiceController;
