//! From SubmissionModes to loaded guests.
//!
//! A revision is saved in the operator's namespace before any job is pinned to it, and stays until no unfinished job
//! is. So a pin survives a restart, an upgrade, and its source being overwritten or out of reach.

pub mod blob;
mod driver;
mod guest;
mod loader;
pub mod oci;
mod registry;
mod source;
pub mod store;
mod upkeep;

use std::sync::Arc;

use bytes::Bytes;
pub(crate) use driver::ModeDriver;
pub use loader::{Compiling, Loader};
use rayprism_runtime::Module;
pub(crate) use registry::Registry;
pub use registry::serving_mode;
pub(crate) use upkeep::maintain;

/// A mode that serves wherever no SubmissionMode of its name does.
#[derive(Clone)]
pub struct DefaultMode {
    pub name: String,
    pub module: Arc<Module>,
    pub component: Bytes,
}

pub(crate) fn random_key() -> [u8; 32] {
    let mut key = [0; 32];
    getrandom::fill(&mut key).expect("the operating system has no source of randomness");
    key
}
