//! `rayprism logs` prints a job's log from whichever place still has it, or a service's logs from Ray.

mod attempts;
mod command;
mod printer;
mod search;
mod service;
mod store;
mod submitter;

pub use command::{Args, run};
pub use search::last_lines;
