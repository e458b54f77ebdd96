//! What every test uses to work with the local cluster. Start with [`Lab`].

mod guests;
mod helpers;
mod jobs;
mod namespace;
mod operator;

pub use helpers::{Process, assert_contains, free_port, name_of, record, stdout};
pub use namespace::{Lab, PATIENCE};
