//! The patches that supervisors give to the clusters of a job's later attempts.

use std::sync::Arc;

use rayprism_api::cluster::{self, bounded_patch};
use rayprism_api::supervision::{ClusterPatch, SupervisionRecord};
use rayprism_api::text::keep_start;
use rayprism_api::{Json, RayClusterSpec, RayJob, RayJobSpec, Violation, keys};
use serde_json::{Value, json};

use super::observe::Observed;
use super::outcome::Outcome;
use crate::names::content_hash;
use crate::policy::Hold;

const MAX_PATCH_BYTES: usize = 16 << 10;

/// Adds a patch for the next attempt, which leads there from the spec as the job's author has written it.
pub(super) fn record(seen: &Observed, out: &mut Outcome, policy: &str, patch: &Json) {
    if let Some(reason) = why_unpatchable(seen) {
        let message = format!("The patch of RayPolicy {policy} is left out, since {reason}");
        out.actions.warn("RetryPatchDropped", message);
        return;
    }
    // The round has checked the patch.
    let Ok(from_authored) = patched_spec(seen, patch) else {
        return;
    };
    let patches = &mut out.supervision.record.patches;
    // The last one stays for the present attempt, and for the next if the policies deny the new one.
    patches.drain(..patches.len().saturating_sub(1));
    patches.push(ClusterPatch {
        from_attempt: out.record.number.saturating_add(1),
        policy: policy.to_owned(),
        spec_hash: authored_cluster_hash(seen.job),
        patch: from_authored,
    });
}

fn why_unpatchable(seen: &Observed) -> Option<&'static str> {
    if seen.cluster.is_selected() {
        Some("the job selects a cluster that is not its own")
    } else if seen.job.metadata.labels.contains_key(keys::KUEUE_QUEUE) {
        Some("Kueue's quota is for the manifest")
    } else {
        None
    }
}

/// Fails if a retry's patch is at fault. That a job takes no patch is not the supervisor's fault.
pub(super) fn check(seen: &Observed, patch: &Json) -> Result<(), Violation> {
    if why_unpatchable(seen).is_none() {
        patched_spec(seen, patch)?;
    }
    Ok(())
}

/// Returns the `cluster` of a supervisor's view: the spec that the job asks for, or that of the cluster it selects.
pub(super) fn cluster_document(seen: &Observed) -> Option<Json> {
    let spec = match &seen.spec().ray_cluster_spec {
        Some(own) if seen.spec().selected_cluster().is_none() => Json::of(own),
        _ => seen.cluster.live()?.resource.spec.clone(),
    };
    Some(Json::of(&json!({"spec": spec})))
}

/// Applies a supervisor's patch to the job's cluster, and returns the JSON Patch that leads to the result from the spec
/// that the job's author has written. Fails if the patch is out of bounds, or the result is no valid cluster.
fn patched_spec(seen: &Observed, patch: &Json) -> Result<Json, Violation> {
    let invalid = |message: &str| Violation::new("retry.patch", message);
    let spec = &seen.spec().ray_cluster_spec;
    let in_field = |violation: Violation| invalid(&keep_start(&violation.to_string(), 500));
    bounded_patch(patch, &["/spec"], "the spec").map_err(in_field)?;
    let metadata = json!({"name": seen.job.status.ray_cluster_name, "annotations": authored_annotations(seen.job)});
    let desired = Json::of(&json!({"metadata": metadata, "spec": spec}));
    let patched = cluster::patched(&desired, patch).map_err(in_field)?;

    let authored = authored_cluster(seen.job).ok_or_else(|| invalid("the job's spec cannot be read"))?;
    let from_authored = Json::of(&json_patch::diff(&json!(authored), &patched.spec.value()));
    if from_authored.text().len() > MAX_PATCH_BYTES {
        return Err(invalid("with the patches of earlier retries, it may have 16 KiB"));
    }
    Ok(from_authored)
}

/// A cluster's annotations have a say in whether its spec is valid.
fn authored_annotations(job: &RayJob) -> Value {
    let mut annotations = job.metadata.annotations.to_map();
    annotations.retain(|key, _| !keys::RECORDS.contains(&key.as_str()));
    json!(annotations)
}

fn authored_cluster(job: &RayJob) -> Option<Arc<RayClusterSpec>> {
    job.spec.parse::<RayJobSpec>("spec").ok()?.ray_cluster_spec
}

pub fn authored_cluster_hash(job: &RayJob) -> String {
    content_hash(&json!(authored_cluster(job)))
}

/// Gives `spec` the cluster that retries have patched it to for that attempt. An edit of `rayClusterSpec` voids their
/// patches.
pub(super) fn apply(job: &RayJob, spec: &mut RayJobSpec, record: &SupervisionRecord, attempt: u32) {
    let Some(recorded) = record.patches.iter().rfind(|patch| patch.from_attempt <= attempt) else {
        return;
    };
    if recorded.spec_hash != authored_cluster_hash(job) {
        return;
    }
    let mut cluster = json!(spec.ray_cluster_spec);
    if let Ok(patch) = cluster::parse_patch(&recorded.patch)
        && json_patch::patch(&mut cluster, &patch).is_ok()
        && let Ok(patched) = serde_json::from_str(&cluster.to_string())
    {
        spec.ray_cluster_spec = patched;
    }
}

/// Drops the latest patch of a job that its policies deny, and warns. Returns whether there was one, so that the job
/// may be admitted without it.
pub(super) fn drop_denied(seen: &Observed, out: &mut Outcome, hold: &Hold) -> bool {
    let is_in_force = |patch: &mut ClusterPatch| patch.spec_hash == authored_cluster_hash(seen.job);
    if hold.is_denial()
        && let Some(patch) = out.supervision.record.patches.pop_if(is_in_force)
    {
        let message = format!(
            "The next attempt runs without the patch of RayPolicy {}. {}",
            patch.policy,
            hold.cause()
        );
        out.actions.warn("RetryPatchDropped", message);
        return true;
    }
    false
}
