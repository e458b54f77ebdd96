//! The RayClusterPool controller: [`observe`], and then [`decide`]. `job/pools.rs` has the side of a job that takes a
//! cluster, and `cluster/taken.rs` what then becomes of its Pods.

mod contention;
mod decide;
mod desired;
mod fit;
mod groups;
mod health;
mod inputs;
mod inspection;
mod member;
mod memory;
mod need;
mod observe;
mod outcome;
mod policies;
mod room;
mod status;
mod tags;
#[cfg(test)]
mod tests;

pub(crate) use decide::admit;
pub use decide::{PoolDecision, decide};
pub(crate) use fit::{first_difference, kept_groups};
pub(crate) use groups::groups_after_taking;
pub use inputs::{Inputs, Reading, Versions};
pub(crate) use inputs::{inputs_named_in, versions_to_confirm};
pub use inspection::{Inspection, InspectionTask, Inspections};
pub(crate) use member::{Member, members};
pub use memory::Memory;
pub use need::Need;
pub use observe::{Observed, Sources, is_starting, observe};
