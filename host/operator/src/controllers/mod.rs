//! The controller of each kind of resource. The rules themselves are in `rayprism-core`.

mod cluster;
mod cron_job;
mod evidence;
mod guest;
mod job;
mod mode;
mod pod_readers;
mod policy;
mod pool;
mod service;
mod supervised;

pub(crate) use cluster::ClusterController;
pub(crate) use cron_job::CronJobController;
pub(crate) use guest::GuestController;
pub(crate) use job::JobController;
pub(crate) use pool::PoolController;
pub(crate) use service::ServiceController;
pub(crate) use supervised::Supervision;
