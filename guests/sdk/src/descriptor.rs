//! What a mode says of itself.

pub use crate::bindings::rayprism::mode::types::Descriptor;
use crate::bindings::rayprism::mode::types::{JobIdSource, Kind};

impl Descriptor {
    /// Describes a mode that creates no objects, and whose job ids come from the host.
    pub fn new(name: &str, version: &str) -> Self {
        Self {
            name: name.to_owned(),
            version: version.to_owned(),
            kinds: Vec::new(),
            job_id: JobIdSource::Host,
            extensions: "{}".to_owned(),
        }
    }

    /// Declares a kind that the mode's plans may hold.
    pub fn creates(mut self, api_version: &str, kind: &str) -> Self {
        self.kinds.push(Kind {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
        });
        self
    }

    /// Says who names the job in Ray.
    pub fn job_id_from(self, job_id: JobIdSource) -> Self {
        Self { job_id, ..self }
    }
}
