//! The RayCluster controller: [`observe`], and then [`decide`].

mod auth;
mod auth_choice;
mod autoscaler;
mod decide;
mod head;
mod memory;
mod observe;
mod outcome;
mod policies;
mod redis;
mod redis_keys;
mod runs_once;
mod status;
mod status_conditions;
mod supervisors;
mod support;
mod taken;
#[cfg(test)]
mod tests;
mod workers;
pub(crate) mod written;

pub use autoscaler::{AUTOSCALER_WILL_FAIL, autoscaler_failures};
pub(crate) use decide::admit;
pub use decide::decide;
pub use memory::Memory;
pub(crate) use observe::authored_hash;
pub use observe::{Observed, Sources, observe};
pub(crate) use redis_keys::separate_redis_keys;
