//! Finds what KubeRay would fail, run again or leave hanging if it took over now. Each kind has a file.

mod all;
mod cluster;
mod cron_job;
mod job;
mod service;
mod supervision;

pub use all::check;
