//! What a mode's author implements.

use crate::descriptor::Descriptor;
use crate::document::Document;
use crate::plan::Plan;
use crate::plan_extensions::PlanExtensions;
use crate::snapshot::Snapshot;
use crate::violation::Violation;

/// Any error will do: the host shows its text in the RayJob's status, applies nothing, and calls again later.
pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// A submission mode. It implements either [`reconcile`](Self::reconcile) or
/// [`reconcile_extended`](Self::reconcile_extended).
pub trait Mode {
    /// Returns the mode's name, its version, and what it needs from the host.
    fn describe() -> Descriptor;

    /// Checks a RayJob against the mode's own rules. A job that breaks one gets no cluster.
    fn validate(_job: &Document, _config: &Document) -> Result<Vec<Violation>> {
        Ok(Vec::new())
    }

    /// Says what should exist now, and where the attempt stands.
    fn reconcile(_snapshot: &Snapshot) -> Result<Plan> {
        Err("the mode implements neither reconcile nor reconcile_extended".into())
    }

    /// Takes the place of `reconcile` in a mode that also looks up, calls, saves or publishes. The mode can pass
    /// `extensions` on to its helpers, together with the plan.
    fn reconcile_extended(snapshot: &Snapshot, _extensions: &mut PlanExtensions) -> Result<Plan> {
        Self::reconcile(snapshot)
    }

    /// Adds extensions that depend on the snapshot alone, after the plan has been made.
    fn extend_plan(_snapshot: &Snapshot, _extensions: &mut PlanExtensions) {}
}
