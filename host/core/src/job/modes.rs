use std::sync::Arc;

use rayprism_api::guest::Guest;
use rayprism_api::{AttemptRecord, RayJob};

/// Finds the guest for a job.
pub trait Modes {
    /// The revision that a new attempt gets.
    fn current(&self, job: &RayJob, mode: &str) -> Resolution;

    /// The revision that an attempt is pinned to. The job's author can write a pin, so it counts only if it is what
    /// the job would get anyway, or its seal shows that the job once did.
    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution;
}

#[derive(Clone)]
pub enum Resolution {
    Ready {
        guest: Arc<dyn Guest>,
        seal: String,
    },
    /// With what the job waits for. It is woken when that is done.
    Loading(String),
    Unknown {
        known: Vec<String>,
    },
    /// The SubmissionMode of this name forbids the mode here.
    Disabled {
        by: String,
    },
    /// The mode exists, and this is why it has no guest.
    Broken(String),
}

pub(super) fn disabled(by: &str, mode: &str) -> String {
    format!("SubmissionMode {by} disables {mode} in this namespace")
}
