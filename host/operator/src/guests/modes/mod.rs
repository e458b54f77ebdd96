//! What only modes have: defaults, the choice of one for a job, pins to earlier revisions, and canaries.

mod catalog;
mod outcomes;
mod pins;
mod resolve;

pub(crate) use catalog::ModeCatalog;
pub(super) use pins::{JobCounts, OwnedRevision, PinnedRevision};
pub use resolve::serving_mode;
