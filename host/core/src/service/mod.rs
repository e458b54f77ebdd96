//! The RayService controller: [`observe`], and then [`decide`].
//!
//! The status says which cluster is active, which is pending, and what share of the requests each gets. It changes
//! first, on condition that the spec has not. Clusters, Services and the route then follow what it says.

mod applications;
mod causes;
mod clusters;
mod configs;
mod decide;
mod drafts;
mod fit;
mod gateway;
mod hash;
mod head_label;
mod health;
mod member;
mod memory;
mod network;
mod observe;
mod outcome;
mod plan;
mod policies;
mod retirement;
mod rollout;
mod serve;
mod serve_task;
mod share;
mod sizes;
mod state;
mod status;
mod supervisors;
mod teardown;
#[cfg(test)]
mod tests;
mod traffic;

pub(crate) use decide::admit;
pub use decide::{ServiceDecision, decide};
pub use memory::Memory;
pub use observe::{Observed, Sources, observe};
pub use serve_task::{Drain, ServeReport, ServeReports, ServeState, ServeTask};
