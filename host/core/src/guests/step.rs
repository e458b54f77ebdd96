//! What a decision about a SubmissionMode or a RayPolicy asks to have done.

use jiff::Timestamp;

use super::canary::CanaryFailure;
use super::spec::LimitsFrom;

/// The next thing to do. `StartOver` and `Report` end the reconcile.
#[derive(Debug, PartialEq)]
pub enum Step<Status> {
    Restore(Restore),
    Load(Load),
    StopCanary(CanaryFailure),
    /// The resource has changed while it was loading, which can take minutes.
    StartOver,
    Report(Report<Status>),
}

/// Loads the revisions that the status names from their saved copies. After a restart, these serve until the spec has
/// loaded again.
#[derive(Debug, PartialEq)]
pub struct Restore {
    /// Each name is empty if the status has none.
    pub revision: String,
    pub canary_revision: String,
    pub limits: LimitsFrom,
}

/// Fetches, compiles and saves what the spec names.
#[derive(Debug, PartialEq)]
pub struct Load {
    /// A new spec may name other sources, which must then be watched.
    pub is_new_spec: bool,
    /// The saved revision to load if the spec fails.
    pub fallback: Option<String>,
}

/// Brings the status up to date, and waits.
#[derive(Debug, PartialEq)]
pub struct Report<Status> {
    pub status: Status,
    pub needs_write: bool,
    /// Until then, the status keeps the usage that it has.
    pub quiet_until: Option<Timestamp>,
    /// When to look again even if nothing has changed.
    pub wake_at: Option<Timestamp>,
}
