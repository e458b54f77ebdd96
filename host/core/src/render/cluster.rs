//! Rendering a RayCluster.

use rayprism_api::RayCluster;

use super::rendering::{Refused, Rendering};
use super::stand_in::{StandIn, stored};
use crate::config::Config;
use crate::lookups::LookUp;
use crate::policy::Policies;

/// Renders the objects that a cluster has once it is ready.
pub fn cluster(
    cluster: &RayCluster,
    config: &Config,
    policies: &dyn Policies,
    look_up: LookUp,
) -> Result<Rendering, Refused> {
    let mut cluster = cluster.clone();
    cluster.metadata = stored(&cluster.metadata);
    let mut stand_in = StandIn::new(config, policies, look_up);
    let memory = stand_in.run_cluster(cluster, policies)?;
    Ok(stand_in.finish(memory.mutations(), memory.policy_failures()))
}
