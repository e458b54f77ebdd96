//! Naming a log.

use rayprism_api::Meta;

/// Names the log of one attempt of one RayJob.
#[derive(Clone, Debug, PartialEq)]
pub struct LogId {
    pub namespace: String,
    /// The RayJob's name.
    pub job: String,
    /// The RayJob's UID.
    pub uid: String,
    pub attempt: u32,
}

impl LogId {
    pub fn new(job: &Meta, attempt: u32) -> Self {
        Self {
            namespace: job.namespace.clone(),
            job: job.name.clone(),
            uid: job.uid.clone(),
            attempt,
        }
    }
}
