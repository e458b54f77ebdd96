//! The commands under `rayprism mode`, from starting a submission mode to rolling it out and back.

mod attempt;
mod capture;
mod command;
mod diff;
mod install;
mod list;
mod recorder;
mod redact;
mod remove;
mod repin;
mod rewind;
mod rollback;
mod scaffold;
mod snapshot;

pub use command::{Command, run};
