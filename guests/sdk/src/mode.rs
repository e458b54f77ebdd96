//! What a mode's author implements.

use crate::descriptor::Descriptor;
use crate::document::Document;
use crate::extensions::PlanExtensions;
use crate::plan::Plan;
use crate::snapshot::Snapshot;
use crate::violation::Violation;

/// Any error will do: the host shows its text in the RayJob's status, applies nothing, and calls again later.
pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// A submission mode.
pub trait Mode {
    /// Returns the mode's name, its version, and what it needs from the host.
    fn describe() -> Descriptor;

    /// Checks a RayJob against the mode's own rules. A job that breaks one gets no cluster.
    fn validate(_job: &Document, _config: &Document) -> Result<Vec<Violation>> {
        Ok(Vec::new())
    }

    /// Says what should exist now, and where the attempt stands.
    fn reconcile(snapshot: &Snapshot) -> Result<Plan>;

    /// Adds to the plan for this snapshot what only newer hosts know.
    fn extend_plan(_snapshot: &Snapshot, _extensions: &mut PlanExtensions) {}
}
