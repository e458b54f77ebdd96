//! `rayprism explain` says why a workload is where it is. Each kind of workload has a file of its own.

mod advice;
mod cluster;
mod command;
mod cron_job;
mod diagnosis;
mod job;
mod pool;
mod service;
mod supervision;

pub use command::{Args, run};
