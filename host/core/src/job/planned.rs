//! A guest's plan, once it has passed every check.

use std::sync::Arc;

use rayprism_api::RayCluster;
use rayprism_api::guest::Plan;
use rayprism_api::supervision::GuestRecord;

use crate::cause::Cause;
use crate::decision::Draft;

pub(super) struct Planned {
    pub plan: Arc<Plan>,
    /// The plan's objects that are to be created or updated, with the policies' mutations.
    pub objects: Vec<Draft>,
    /// The cluster that is to be created, if policies have reviewed it.
    pub cluster: Option<RayCluster>,
    /// The mode's entry in the supervision record, if the plan asks to have anything saved there.
    pub entry: Option<GuestRecord>,
    /// Why nothing may be created or submitted: the job has been edited, or its policies have changed.
    pub withheld: Option<Cause>,
}

/// Words a cause for an attempt whose job, as it stands now, would be refused.
pub(super) fn withheld_for(cause: &Cause) -> Cause {
    cause.in_context("The attempt goes on, but nothing more is created or submitted until this is corrected: ")
}
