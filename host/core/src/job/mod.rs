//! The RayJob controller: the rules that hold in every mode, around a guest's plan. [`observe`], and then [`decide`].
//!
//! ```text
//! Pending ─► Active (Initializing, Waiting, Running) ─► Finished (Complete, Failed)
//!  ▲  ▲ │       └─► Ending (Retrying, Suspending, or being deleted)
//!  │  │ └─► Refused     │
//!  │  └─── Suspended ◄──┤
//!  └────────────────────┘
//! ```

mod active;
mod binding;
mod blockers;
mod children;
mod decide;
mod edits;
mod ending;
mod fail_fast;
mod finished;
mod follow;
mod guest;
mod limits;
mod local_paths;
mod log_sources;
mod logs;
mod memory;
mod modes;
mod objects;
mod observe;
mod outcome;
mod pending;
mod pin;
mod planned;
mod policies;
mod pools;
mod ray;
mod record;
mod snapshot;
mod state;
mod status;
mod steps;
#[cfg(test)]
mod tests;
mod verdict;

pub use decide::{JobDecision, decide};
pub(crate) use edits::ignored_edit;
pub(crate) use log_sources::SUBMITTER_CONTAINER;
pub use log_sources::{LogSources, SubmitterLog};
pub use logs::{LONG_RUN, LogOutcome, LogRequest, LogTask, RunningLog, log_in_ray};
pub use memory::Memory;
pub use modes::{Modes, Resolution};
pub use observe::{Observed, Sources, observe};
use outcome::Outcome;
pub use ray::{Answer, RayTask, RayView, Subject, UNNAMED_SESSION};
pub use status::event_between;
use verdict::Verdict;
