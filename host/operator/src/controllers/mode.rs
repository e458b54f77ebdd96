//! What the controller of guests does differently for SubmissionModes.

use rayprism_api::SubmissionModeSpec;
use rayprism_core::guests::{LoadOutcome, ModeUsage, Serving};
use rayprism_runtime::Revision;

use super::guest::Publisher;
use crate::guests::ModeCatalog;

impl Publisher for ModeCatalog {
    type Spec = SubmissionModeSpec;
    type Guest = Revision;

    /// Namespaces are needed only for a `namespaceSelector`, and only once the catalog is open, since no mode is
    /// selected before that.
    fn needs_namespaces(&self, spec: &SubmissionModeSpec) -> bool {
        spec.namespace_selector.is_some() && self.is_open()
    }

    fn offer(&self, name: &str, serving: &Serving<Revision>) {
        self.publish(name, serving);
    }

    fn forget(&self, name: &str) {
        self.withdraw(name);
    }

    fn observe_usage(&self, name: &str, serving: &Serving<Revision>) -> ModeUsage {
        self.usage(name, serving)
    }

    fn log_load(name: &str, outcome: &LoadOutcome<Revision>) {
        match outcome {
            LoadOutcome::Loaded(revisions) => {
                let revision = revisions.main.as_ref().map(|main| &main.info.name);
                tracing::info!(submission_mode = name, revision, "loaded a mode");
            }
            LoadOutcome::Failed { failure, .. } => {
                let reason: &str = failure.reason.into();
                tracing::warn!(submission_mode = name, reason, cause = %failure.message, "cannot load a mode");
            }
        }
    }
}
