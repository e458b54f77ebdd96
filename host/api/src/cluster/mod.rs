//! The RayCluster resource.

mod canonical;
mod options;
mod patch;
mod spec;
mod status;

pub use canonical::{Canonical, without_live_fields};
pub use options::*;
pub use patch::{bounded_patch, change_to, check_bounds, parse_patch, patched, path_outside};
pub use spec::*;
pub use status::*;
