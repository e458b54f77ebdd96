//! `rayprism check` predicts what it would do to move a cluster from KubeRay to Rayprism, or back.

mod as_written;
mod changes;
mod command;
mod differences;
mod installation;
mod modes;
mod report;
mod rollback;
mod schemas;
mod takeover;
mod workloads;

pub use command::{Args, run};
pub use modes::ClusterModes;
