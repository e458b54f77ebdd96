use std::sync::Arc;

use rayprism_api::guest::{Descriptor, Fault, Guest, Plan, Snapshot};
use rayprism_api::json::Json;
use rayprism_api::object::Kind;
use rayprism_api::validate::Violation;
use rayprism_runtime::{Call, Revision};
use tracing::Level;

use crate::metrics::Metrics;

/// A revision whose calls are counted, and whose log lines reach the operator's.
pub(super) struct Observed {
    pub mode: String,
    pub revision: Revision,
    pub metrics: Arc<Metrics>,
}

impl Observed {
    fn observe<T>(&self, Call { result, usage }: Call<T>) -> Result<T, Fault> {
        self.metrics.guest_call(
            &self.mode,
            self.revision(),
            result.as_ref().map_or_else(Fault::reason, |_| "ok"),
            &usage,
        );
        for (level, line) in &usage.log {
            match *level {
                Level::DEBUG => tracing::debug!(target: "guest", mode = self.mode, line),
                Level::INFO => tracing::info!(target: "guest", mode = self.mode, line),
                _ => tracing::warn!(target: "guest", mode = self.mode, line),
            }
        }
        result
    }
}

impl Guest for Observed {
    fn revision(&self) -> &str {
        self.revision.revision()
    }

    fn descriptor(&self) -> &Descriptor {
        self.revision.descriptor()
    }

    fn config(&self) -> &Json {
        self.revision.config()
    }

    fn kinds(&self) -> Vec<Kind> {
        self.revision.kinds()
    }

    fn grace_period(&self) -> jiff::SignedDuration {
        self.revision.grace_period()
    }

    fn validate(&self, job: &Json) -> Result<Vec<Violation>, Fault> {
        self.observe(self.revision.call_validate(job, self.config()))
    }

    fn reconcile(&self, snapshot: &Snapshot) -> Result<Plan, Fault> {
        self.observe(self.revision.call_reconcile(snapshot))
    }
}
