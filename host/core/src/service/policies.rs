//! A service under its policies.
//!
//! A hold keeps the service's spec from being acted on. Its clusters check and mutate their own Pods, as any cluster
//! does.

use rayprism_api::service::spelled_like;
use rayprism_api::{Json, Kind, RayCluster, keys};
use serde_json::{Value, json};

use super::member::{Member, inherited_metadata};
use super::observe::Observed;
use super::outcome::Outcome;
use crate::policy::{Hold, PolicyFailure, Reach, Workload};

/// Puts the service's spec through the policy gate, and fails with the hold if it may not be acted on. It also warns of
/// the hold, and stores or clears the denial in the service's annotation.
pub(super) fn check(seen: &Observed, out: &mut Outcome) -> Result<(), Hold> {
    let checked = seen.gate.check(&mut out.memory.review, &mut out.actions, || {
        workload(seen, seen.service.spec.value())
    });
    seen.gate.store_denial(
        &checked.permission,
        &Kind::RAY_SERVICE,
        &seen.service.metadata,
        &mut out.actions,
    );
    if let Err(hold) = &checked.permission {
        hold.warn(&mut out.actions);
    }
    checked.permission
}

/// Builds what policies are shown: the service with `spec` as its spec, and the cluster that it asks for. Each real
/// cluster has another name, so this one's is a placeholder.
pub(super) fn workload(seen: &Observed, spec: Value) -> Workload {
    let service = &seen.service.metadata;
    let cluster = RayCluster {
        metadata: inherited_metadata(service, &format!("{}-xxxxx", service.name)),
        spec: Json::of(&seen.spec.ray_cluster_config),
        ..RayCluster::default()
    };
    Workload {
        cluster: Some(cluster),
        cluster_field: "spec.rayClusterConfig",
        reach: Reach::CLUSTER_TEMPLATES,
        ..Workload::of_service_alone(service, spec)
    }
}

/// Returns the cluster's own Serve config, as far as the policies let it be deployed.
///
/// That config is kept in an annotation, which anyone who may edit the RayCluster can write. So the policies see it as
/// if it were the service's `serveConfigV2`. If they hold it, this returns the last config that they allowed, if it
/// remembers one. Unless they are only loading, it then also warns, and makes the hold the service's cause.
///
/// With no annotation, this returns the config that Serve reports, and asks no policy.
pub(super) fn own_config(seen: &Observed, out: &mut Outcome, member: &Member) -> Option<Json> {
    let Some(stored) = member.stored_config() else {
        // Ray runs this already, so it needs no review.
        let deployed = member.serve()?.deployed.as_ref()?;
        // A number that KubeRay has respelled must not look like an edit of the author's.
        return Some(spelled_like(deployed, seen.spec_config().unwrap_or(deployed), None));
    };
    let memory = out.memory.stored_configs.entry(member.name().to_owned()).or_default();
    if memory.allowed.as_ref() == Some(&stored) {
        return Some(stored);
    }
    let checked = seen.gate.check(&mut memory.review, &mut out.actions, || {
        let mut spec = seen.service.spec.value();
        json_patch::merge(&mut spec, &json!({"serveConfigV2": stored.text()}));
        Workload {
            should_warn_author: false,
            ..workload(seen, spec)
        }
    });
    let permission = match (&checked.review, checked.permission) {
        // A rule about anything else is no reason to stop serving what has been served.
        (Some(review), _) => review.permission_considering(concerns_serve_config),
        // With no policies, a hold can only be an earlier denial of the service's spec, and is not about this config.
        (None, _) if seen.gate.selection.is_empty() => Ok(()),
        (None, permission) => permission,
    };
    let Err(hold) = permission else {
        memory.allowed = Some(stored.clone());
        return Some(stored);
    };

    let allowed = memory.allowed.clone();
    if !hold.is_loading() {
        let context = format!(
            "The annotation {} of RayCluster {} is not deployed: ",
            keys::SERVE_CONFIG,
            member.name()
        );
        let cause = hold.cause().in_context(context);
        out.actions.warn(hold.reason(), &cause.message);
        out.note(Err(cause));
    }
    allowed
}

/// Returns whether a policy's failure is a violation in `serveConfigV2`, or a call that has failed. The second counts
/// since a config could be written to make the call fail.
fn concerns_serve_config(failure: &PolicyFailure) -> bool {
    let is_in_config = failure
        .violation()
        .is_some_and(|violation| violation.field.starts_with("spec.serveConfigV2"));
    is_in_config || failure.is_failed_call()
}
