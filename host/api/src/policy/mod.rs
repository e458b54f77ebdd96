//! The RayPolicy resource, and the host's side of the contract with a policy's guest.

mod guest;
mod record;
mod spec;

pub use guest::*;
pub use record::*;
pub use spec::*;
