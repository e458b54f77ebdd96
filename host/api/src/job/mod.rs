//! The RayJob resource.

mod record;
mod spec;
mod status;

pub use record::*;
pub use spec::*;
pub use status::*;
