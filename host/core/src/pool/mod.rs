//! The RayClusterPool controller: [`observe`], and then [`decide`]. `job/pools.rs` has the side of a job that takes a
//! cluster, and `cluster/taken.rs` what then becomes of its Pods.

mod decide;
mod desired;
mod fit;
mod inspection;
mod member;
mod observe;
#[cfg(test)]
mod tests;

pub(crate) use decide::admit;
pub use decide::{PoolDecision, decide};
pub(crate) use fit::{first_difference, kept_groups};
pub use inspection::{Inspection, InspectionTask, Inspections};
pub(crate) use member::{Member, members};
pub use observe::{Memory, Observed, Sources, observe};
