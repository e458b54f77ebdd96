//! One file for each kind of resource. The rules themselves are in `rayprism-core`.

mod cluster;
mod job;
mod mode;
mod policy;
mod pool;

pub(crate) use cluster::ClusterController;
pub(crate) use job::JobController;
pub(crate) use mode::ModeController;
pub(crate) use policy::PolicyController;
pub(crate) use pool::PoolController;
