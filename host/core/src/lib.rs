//! What to do next, for each kind of workload.
//!
//! Each kind has `observe`, which reads all that matters into one value, and `decide`, a function from that value to
//! [`Effect`]s and a status: no async, no clock, no I/O. The operator, `render` and the simulator all run them.

mod actions;
pub mod admission;
mod auth;
mod backoff;
mod cause;
mod child;
pub mod cluster;
mod config;
pub mod cron;
mod decision;
pub mod diagnosis;
mod dry_run;
mod failed_writes;
mod gang;
mod guest_objects;
pub mod guests;
pub mod job;
mod live_cluster;
mod lookups;
mod names;
mod ongoing_fault;
pub mod policy;
pub mod pool;
mod remembered;
pub mod render;
pub mod scenario;
pub mod service;
pub mod supervision;
mod template;
#[cfg(test)]
mod testing;
mod time;
mod world;

pub use actions::Pacing;
pub use auth::AuthChoice;
pub use backoff::Backoff;
pub use cause::{Cause, CauseKind};
pub use config::{BatchScheduler, Config, Gates, LogSaving};
pub use decision::{Decision, Draft, Effect};
pub use dry_run::DryRun;
pub use failed_writes::{FailedWrite, FailedWrites, WriteError};
pub use lookups::{LookUp, LookupResult, look_up_among, no_lookups};
pub use template::{Dashboard, TokenSource, dashboard_of_head};
pub use world::{World, batch_job_has_ended};
