//! The commands under `rayprism policy`, from starting a policy to auditing a cluster.

mod audit;
mod command;
mod install;
mod list;
mod scaffold;

pub use command::{Command, run};
