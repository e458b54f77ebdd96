//! Plays a workload's whole life offline, through the operator's own decisions. `docs/scenarios.md` has the format.
//!
//! [`play`] takes a [`Scenario`]'s steps in order. After each, the operator and the stand-ins for the API server, the
//! kubelet, the Job controller and Ray take turns until none has anything left to do. The clock moves only in a `wait`.

mod activity;
mod batch_jobs;
mod controller;
mod defaults;
mod effects;
mod endpoints;
mod expectation;
mod format;
mod grants;
mod history;
mod kubelet;
mod matching;
mod player;
mod ray;
mod server;
mod steps;
mod submitter;
#[cfg(test)]
mod tests;
mod workload;

pub use defaults::object_of;
pub use format::{BuiltinPolicy, Scenario};
pub use grants::grant;
pub use player::{Failure, Guests, UnderTest, play};
