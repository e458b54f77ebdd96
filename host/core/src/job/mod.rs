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
mod admitted;
mod attempt_result;
mod binding;
mod causes;
mod children;
mod decide;
mod edits;
mod ending;
mod evidence;
mod fail_fast;
mod finished;
mod follow;
mod guest;
mod limits;
mod local_paths;
mod log_sources;
mod log_task;
mod logs;
mod memory;
mod mode_extensions;
mod modes;
mod objects;
mod observe;
mod outcome;
mod pending;
mod pin;
mod planned;
mod policies;
mod pool_choice;
mod pools;
mod ray;
mod record;
mod retry;
mod retry_patch;
#[cfg(test)]
mod retry_tests;
mod snapshot;
mod state;
mod status;
mod steps;
mod supervisors;
mod teardown_hook;
#[cfg(test)]
mod tests;

pub use decide::{JobDecision, decide};
pub(crate) use edits::ignored_edit_warning;
pub use evidence::{EventQuery, Evidence};
pub use log_task::{
    LONG_RUN, LogOutcome, LogRequest, LogSources, LogTask, RunningLog, SUBMITTER_CONTAINER, SubmitterLog,
};
pub use logs::log_in_ray;
pub use memory::Memory;
pub use modes::{Modes, Resolution};
pub use observe::{Observed, Sources, observe};
pub use ray::{Answer, RayTask, RayView, Subject, UNNAMED_SESSION};
pub use retry_patch::authored_cluster_hash;
pub use status::event_between;
