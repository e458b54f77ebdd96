use rayprism_api::RayCluster;
use rayprism_api::guest::Plan;

use crate::Draft;

/// How the message of an attempt begins whose job, as it stands now, is refused.
pub(super) const WITHHELD: &str =
    "The attempt goes on, but nothing more is created or submitted until this is corrected";

/// A plan that has passed every check.
pub(super) struct Planned {
    pub plan: Plan,
    /// Those of its objects that are to be created or updated, as they will be.
    pub objects: Vec<Draft>,
    /// The cluster that is to be created, if policies have had a say in it.
    pub cluster: Option<RayCluster>,
    /// Why the job, as it has been edited or as its policies now are, may not go on. Nothing is created or submitted.
    pub objection: Option<String>,
}
