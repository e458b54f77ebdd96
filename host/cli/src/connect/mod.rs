//! `rayprism connect` forwards a Ray dashboard to a local port.

mod child;
mod command;
mod forward;
mod target;
mod variables;

pub use command::{Args, run};
pub use target::{dashboard_of_cluster, find, has_no};
