//! Which [`AuthChoice`] a cluster should carry.

use std::sync::Arc;

use rayprism_api::{Kind, Meta, Pod, RayCluster, RayClusterSpec};
use serde_json::json;

use super::memory::Memory;
use crate::auth::{self, AuthChoice};
use crate::config::Config;
use crate::failed_writes::WriteError;
use crate::names::short_name;
use crate::pool::inputs_named_in;
use crate::template::TOKEN_KEY;
use crate::world::World;

/// Returns the choice that the cluster should carry, if its annotation does not say so yet.
pub(super) fn unrecorded_choice(
    cluster: &RayCluster,
    spec: &RayClusterSpec,
    pods: &[Arc<Pod>],
    memory: &Memory,
    config: &Config,
    world: &dyn World,
) -> Option<AuthChoice> {
    let metadata = &cluster.metadata;
    let is_new = pods.is_empty() && !has_been_set_up(cluster);
    // A job's mode has built the job's submitter to fit the choice that the job made.
    let is_of_job = metadata
        .controller()
        .is_some_and(|owner| owner.kind == Kind::RAY_JOB.kind);
    let may_choose = is_new && !is_of_job;
    match AuthChoice::of(metadata) {
        Some(choice) if choice.is_declined_by(spec) => pods
            .iter()
            .all(|pod| pod.metadata.is_deleting())
            .then_some(AuthChoice::Disabled),
        // Where the spec alone implies a token, a Secret of the cluster's name is how a user provides it.
        Some(AuthChoice::Token) if may_choose && !spec.uses_token_auth() => {
            is_secret_name_taken(metadata, memory).then_some(AuthChoice::TokenInOtherSecret)
        }
        Some(_) => None,
        None if may_choose => match AuthChoice::for_new_cluster(config, spec) {
            Some(AuthChoice::Token) if !spec.uses_token_auth() && reads_own_namesake(metadata, spec) => {
                Some(AuthChoice::TokenInOtherSecret)
            }
            choice => choice,
        },
        None if auth::is_left_to_default(spec) && auth::may_be_at_least(spec, auth::CHECKS_TOKENS) => {
            lost_choice(cluster, pods, world)
        }
        None => None,
    }
}

/// Whether any operator has worked on the cluster. The status says so even while it has no Pods.
fn has_been_set_up(cluster: &RayCluster) -> bool {
    let head = &cluster.status.head;
    !head.service_name.is_empty() || !head.pod_name.is_empty()
}

/// A Secret that another RayCluster holds does not count: it is a deleted namesake's, and is about to go.
fn is_secret_name_taken(cluster: &Meta, memory: &Memory) -> bool {
    let secret = Kind::SECRET.named(&cluster.namespace, &short_name(&cluster.name));
    let error = memory
        .pacing
        .failed_writes
        .of_write(&secret)
        .map(|failure| &failure.error);
    matches!(error, Some(WriteError::NameTaken(holder)) if holder != "RayCluster")
}

/// Whether the spec reads a Secret with the cluster's name for something other than the token. That Secret is the
/// user's, even if it has yet to arrive.
fn reads_own_namesake(cluster: &Meta, spec: &RayClusterSpec) -> bool {
    let secret = Kind::SECRET.named(&cluster.namespace, &short_name(&cluster.name));
    let spec = json!(spec);
    inputs_named_in(&spec, &cluster.namespace).contains(&secret) && !spec.to_string().contains(TOKEN_KEY)
}

/// `kubectl replace` drops the cluster's annotation, but its Pods and its Secret have a copy.
fn lost_choice(cluster: &RayCluster, pods: &[Arc<Pod>], world: &dyn World) -> Option<AuthChoice> {
    if pods.is_empty() {
        return world
            .owned(&Kind::SECRET, &cluster.metadata)
            .iter()
            .find_map(|secret| AuthChoice::of(&secret.metadata));
    }
    pods.iter().find_map(|pod| AuthChoice::of(&pod.metadata))
}
