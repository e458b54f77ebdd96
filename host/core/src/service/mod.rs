//! The RayService controller: [`observe`], and then [`decide`].
//!
//! The status says which cluster is active, which is pending, and what share of the requests each gets. It changes
//! first, on condition that the spec has not. Clusters, Services and the route then follow what it says.

mod clusters;
mod decide;
mod follow;
mod hash;
mod member;
mod network;
mod observe;
mod outcome;
mod policies;
mod rollout;
mod serve;
mod status;
mod teardown;
mod traffic;

pub(crate) use decide::admit;
pub use decide::{ServiceDecision, decide};
use member::{Fit, Member};
use observe::authored_hash;
pub use observe::{Memory, Observed, Sources, observe};
use outcome::Outcome;
pub use serve::{ServeReport, ServeReports, ServeState, ServeTask};
pub use status::HELD_BACK;
