//! `rayprism logs` prints a job's log from whichever place still has it.

mod attempts;
mod command;
mod printer;
mod search;
mod store;
mod submitter;

pub use command::{Args, run};
pub use search::last_lines;
