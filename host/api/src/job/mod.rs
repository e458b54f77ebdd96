//! The RayJob resource.

mod record;
mod spec;
mod status;

pub use record::*;
pub use spec::*;
pub use status::*;

pub type RayJob = crate::object::Resource<RayJobStatus>;
