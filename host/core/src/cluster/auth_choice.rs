//! Which [`AuthChoice`] a cluster should carry.

use std::sync::Arc;

use rayprism_api::{Kind, Meta, ObjectRef, Pod, RayCluster, RayClusterSpec};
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
///
/// That is a new cluster's first choice, or one whose annotation was lost. A recorded token is also replaced if the
/// spec has turned it off, or if the name of its Secret turns out to be taken.
pub(super) fn unrecorded_choice(
    cluster: &RayCluster,
    spec: &RayClusterSpec,
    pods: &[Arc<Pod>],
    memory: &Memory,
    config: &Config,
    world: &dyn World,
) -> Option<AuthChoice> {
    let metadata = &cluster.metadata;
    let Some(recorded) = AuthChoice::of(metadata) else {
        if may_choose(cluster, pods) {
            return first_choice(metadata, spec, config);
        }
        return lost_choice(cluster, spec, pods, world);
    };
    if recorded.is_declined_by(spec) {
        // Pods that run go on asking for their token, so the choice changes only when none is left.
        let are_pods_gone = pods.iter().all(|pod| pod.metadata.is_deleting());
        return are_pods_gone.then_some(AuthChoice::Disabled);
    }
    let needs_other_secret =
        is_token_by_default(recorded, spec) && may_choose(cluster, pods) && is_secret_name_taken(metadata, memory);
    needs_other_secret.then_some(AuthChoice::TokenInOtherSecret)
}

/// Returns whether the cluster is new and is not a job's. A job's mode has built its submitter to fit the job's own
/// choice, so that cluster may not make another.
fn may_choose(cluster: &RayCluster, pods: &[Arc<Pod>]) -> bool {
    let is_new = pods.is_empty() && !has_been_set_up(cluster);
    let is_of_job = cluster
        .metadata
        .controller()
        .is_some_and(|owner| owner.kind == Kind::RAY_JOB.kind);
    is_new && !is_of_job
}

/// Returns the operator's default for a new cluster, if there is anything to choose. The token goes to another Secret
/// if the spec already reads one with the cluster's name.
fn first_choice(cluster: &Meta, spec: &RayClusterSpec, config: &Config) -> Option<AuthChoice> {
    let choice = AuthChoice::for_new_cluster(config, spec)?;
    if is_token_by_default(choice, spec) && reads_namesake_secret(cluster, spec) {
        return Some(AuthChoice::TokenInOtherSecret);
    }
    Some(choice)
}

/// Returns whether the choice is `Token`, and only because of the operator's default. Only such a token may move to
/// another Secret. Where the spec alone implies a token, a Secret with the cluster's name is how a user provides it.
fn is_token_by_default(choice: AuthChoice, spec: &RayClusterSpec) -> bool {
    matches!(choice, AuthChoice::Token) && !spec.uses_token_auth()
}

/// Returns whether any operator has worked on the cluster. The status says so even while it has no Pods.
fn has_been_set_up(cluster: &RayCluster) -> bool {
    let head = &cluster.status.head;
    !head.service_name.is_empty() || !head.pod_name.is_empty()
}

/// Returns the Secret that has the cluster's name, where its token goes by default.
fn namesake_secret(cluster: &Meta) -> ObjectRef {
    Kind::SECRET.named(&cluster.namespace, &short_name(&cluster.name))
}

/// Returns whether the last try to create the Secret with the cluster's name found that name taken. A Secret that
/// another RayCluster controls does not count: it is a deleted namesake's, and is about to go.
fn is_secret_name_taken(cluster: &Meta, memory: &Memory) -> bool {
    let Some(failure) = memory.pacing.failed_writes.of_write(&namesake_secret(cluster)) else {
        return false;
    };
    matches!(&failure.error, WriteError::NameTaken(holder) if holder != "RayCluster")
}

/// Returns whether the spec reads a Secret with the cluster's name for something other than the token. That Secret is
/// the user's, even if it has yet to arrive.
fn reads_namesake_secret(cluster: &Meta, spec: &RayClusterSpec) -> bool {
    let spec = json!(spec);
    let inputs = inputs_named_in(&spec, &cluster.namespace);
    inputs.contains(&namesake_secret(cluster)) && !spec.to_string().contains(TOKEN_KEY)
}

/// Finds the choice again after `kubectl replace` has dropped the annotation. The Pods and the Secret have a copy.
fn lost_choice(
    cluster: &RayCluster,
    spec: &RayClusterSpec,
    pods: &[Arc<Pod>],
    world: &dyn World,
) -> Option<AuthChoice> {
    let may_have_chosen = auth::is_left_to_default(spec) && auth::may_be_at_least(spec, auth::CHECKS_TOKENS);
    if !may_have_chosen {
        return None;
    }
    if pods.is_empty() {
        let secrets = world.owned(&Kind::SECRET, &cluster.metadata);
        return secrets.iter().find_map(|secret| AuthChoice::of(&secret.metadata));
    }
    pods.iter().find_map(|pod| AuthChoice::of(&pod.metadata))
}
