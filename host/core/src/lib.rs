//! What to do next, for a RayJob and for a RayCluster.
//!
//! Each decision is a function from an observation to a list of [`Effect`]s and a status: no async, no clock, no I/O.
//! The operator, `rayprism render` and the simulator all run this same code.

pub mod cluster;
mod config;
mod effect;
mod gang;
pub mod job;
mod memory;
mod names;
pub mod render;
mod world;

pub use config::{BatchScheduler, Config, Gates};
pub use effect::{Decision, Draft, Effect};
pub use memory::{Backoff, Refusal, Refusals};
pub use world::{World, batch_job_has_ended};
