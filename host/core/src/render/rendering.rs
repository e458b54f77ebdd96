//! What rendering a manifest gives.

use std::sync::Arc;

use rayprism_api::guest::Event;
use rayprism_api::policy::Mutation;
use rayprism_api::pool::ColdStart;
use rayprism_api::{Json, RayCluster, RayClusterPool};
use serde_json::Value;

use crate::policy::PolicyFailure;

/// All that the operator would do for one workload.
#[derive(Debug, Default)]
pub struct Rendering {
    /// The objects that it would create, in order.
    pub objects: Vec<Value>,
    /// What the operator itself would post to Ray.
    pub submission: Option<Json>,
    pub warnings: Vec<Event>,
    /// What policies have changed.
    pub mutations: Vec<Mutation>,
    /// What the operator would report only in a policy's status: an audit, or a fault that is ignored.
    pub audited: Vec<PolicyFailure>,
    /// For a job beside pools: the pool whose cluster it would take, or why it would take none.
    pub pool: Option<Result<String, ColdStart>>,
}

/// A pool and one of its clusters, which a job can be compared with.
#[derive(Clone)]
pub struct RenderedPool {
    pub(super) pool: Arc<RayClusterPool>,
    pub(super) cluster: Arc<RayCluster>,
}

/// Why the operator would refuse a manifest.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);
