//! The commands under `rayprism mode`, from starting a submission mode to rolling it out and back.

mod attempt;
mod capture;
mod command;
mod diff;
mod install;
mod list;
mod redact;
mod remove;
mod repin;
mod rollback;
mod scaffold;
mod snapshot;

pub use command::{Command, run};
