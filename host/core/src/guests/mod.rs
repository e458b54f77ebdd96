//! What to do next for a SubmissionMode or a RayPolicy: what to load, when to try again, and what to report.
//!
//! Both kinds name a guest and are reconciled alike. [`GuestSpec`] holds the little in which they differ. A reconcile
//! asks [`decide`] for the next [`Step`], carries it out, notes the outcome in its [`Memory`], and asks again, until
//! the step is to report.

mod canary;
mod decide;
mod memory;
mod mode;
mod observe;
mod outcome;
mod policy;
mod serving;
mod spec;
mod status;
mod step;
#[cfg(test)]
mod tests;

pub use canary::{CanaryFailure, Outcomes};
pub use decide::decide;
pub use memory::Memory;
pub use mode::ModeUsage;
pub use observe::{GuestResource, Observed};
pub use outcome::{FailureReason, LoadFailure, LoadOutcome, RestoreError, Restored, Revisions};
pub use policy::{Tally, WorkloadFault};
pub use serving::{Loaded, LoadedCanary, RevisionInfo, Serving};
pub use spec::{CommonStatus, GuestSpec, LimitsFrom};
pub use step::{Load, Report, Restore, Step};
