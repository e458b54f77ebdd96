//! The RayCluster controller: [`observe`], and then [`decide`].

mod auth;
mod decide;
mod head;
mod observe;
mod outcome;
mod policies;
mod redis;
mod runs_once;
mod status;
mod support;
mod taken;
#[cfg(test)]
mod tests;
mod workers;

pub(crate) use decide::admit;
pub use decide::decide;
pub(crate) use observe::authored_hash;
pub use observe::{Memory, Observed, Sources, observe};
use outcome::Outcome;
