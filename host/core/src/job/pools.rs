//! Taking a cluster from a pool, as an attempt starts.
//!
//! The cluster becomes the job's in one write, and only then does the job's status name it. So a job may own a cluster
//! that its status does not name. It goes on with that cluster if it can, and otherwise deletes it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use rayprism_api::guest::{ClusterPlan, Guest, Plan};
use rayprism_api::pool::{ColdCause, ColdStart, Taken};
use rayprism_api::text::keep_start;
use rayprism_api::{Json, Kind, Meta, Phase, RayCluster, StringMap, keys};
use serde_json::json;

use super::modes::Resolution;
use super::observe::{Observed, authored_hash};
use super::outcome::Outcome;
use super::pool_choice::{self, Choice, DETAIL_BYTES, Wanted};
use super::{mode_extensions, policies, snapshot};
use crate::cause::Cause;
use crate::cluster::written;
use crate::decision::{Effect, replacing};
use crate::names::content_hash;
use crate::pool::{Member, first_difference, groups_after_taking, kept_groups};

/// Hashes what a cluster is taken for. The cluster is of no use to the job once this has changed.
fn hash_of_attempt(seen: &Observed, guest: &dyn Guest) -> String {
    content_hash(&json!([authored_hash(seen.job), guest.revision()]))
}

/// Returns what is recorded on a cluster, if it was taken for the job as it is now written and for this revision, and
/// is not being deleted.
fn taken_for_this_attempt(seen: &Observed, guest: &dyn Guest, cluster: &RayCluster) -> Option<Taken> {
    let taken = Taken::of(&cluster.metadata)?;
    (taken.hash == hash_of_attempt(seen, guest) && !cluster.metadata.is_deleting()).then_some(taken)
}

/// Returns a taken cluster that the next attempt cannot use, because the job or its revision has changed or the cluster
/// is being deleted. No attempt starts until it has gone. Without a guest to compare with, returns `None`.
pub(super) fn outdated_cluster<'a>(seen: &'a Observed) -> Option<&'a Arc<RayCluster>> {
    let Some(Resolution::Ready { guest, .. }) = &seen.next_guest else {
        return None;
    };
    seen.unnamed_clusters
        .iter()
        .find(|cluster| taken_for_this_attempt(seen, &**guest, cluster).is_none())
}

pub(super) fn delete(out: &mut Outcome, cluster: &RayCluster) -> Result<(), Cause> {
    if cluster.metadata.is_deleting() {
        return Ok(());
    }
    out.actions
        .delete(Effect::delete(&Kind::RAY_CLUSTER, &cluster.metadata), "RayCluster")
}

/// Deletes the clusters that the job has taken from a pool, and that its new status does not name. A job that is New or
/// Retrying keeps them, since its next attempt may yet use one.
pub(super) fn delete_unnamed_clusters(seen: &Observed, out: &mut Outcome) {
    let may_still_name_one = matches!(out.status.phase, Phase::New | Phase::Retrying);
    if may_still_name_one {
        return;
    }
    for cluster in &seen.unnamed_clusters {
        let target = seen.named(&Kind::RAY_CLUSTER, &cluster.metadata.name);
        if target.name != out.status.ray_cluster_name && !out.actions.writes(&target) {
            // A failure gets a warning, and holds nothing up.
            _ = delete(out, cluster);
        }
    }
}

/// Gives a warm cluster to an attempt that has been admitted, or else records and reports why it starts cold. In a
/// namespace with no pool, nothing is said of a cold start.
pub(super) fn take_cluster(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) {
    // An earlier reconcile may have taken one, and stopped before its status.
    for cluster in &seen.unnamed_clusters {
        if let Some(taken) = taken_for_this_attempt(seen, guest, cluster) {
            out.record.pool = taken.pool;
            name_cluster(out, &cluster.metadata.name);
            return;
        }
    }
    if seen.pools.is_empty() {
        return;
    }
    let own_name = out.record.cluster.clone();
    if let Err(cold_start) = try_take(seen, out, guest) {
        // `try_take` may have failed after it gave the attempt the name of a pool's cluster.
        name_cluster(out, &own_name);
        out.actions.report("ColdStart", &cold_start.message);
        out.record.cold_start = Some(cold_start);
    }
}

/// Puts the cluster's name into the record, and begins the attempt's status again so that it has the name too.
fn name_cluster(out: &mut Outcome, name: &str) {
    name.clone_into(&mut out.record.cluster);
    out.status.begin(&out.record);
}

/// Chooses a pool's cluster, names it in the record and the status, and adds the write that takes it. The error is why
/// the attempt starts cold, and the caller must then restore the cluster's name.
fn try_take(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) -> Result<(), ColdStart> {
    let job = &seen.job.metadata;
    if job.annotation(keys::POOL) == Some("none") {
        return Err(ColdCause::OptedOut.because(format!("The job's annotation {} is none.", keys::POOL)));
    }
    if job.labels.contains_key(keys::KUEUE_QUEUE) || seen.config.batch_scheduler.is_some() {
        return Err(ColdCause::Queued.because("A job under Kueue or a batch scheduler takes no cluster from a pool."));
    }
    let wanted = wanted_cluster(seen, out, guest)?;
    let Choice { pool, member, versions } = pool_choice::choose(seen, &wanted)?;

    // A mode or a policy may put the cluster's name into its spec, so they are asked again under the chosen name.
    name_cluster(out, member.name());
    let wanted = wanted_cluster(seen, out, guest)?;
    if let Some(field) = wanted.difference_from(member) {
        return Err(pool_choice::no_match(pool, &field));
    }

    if !versions.is_empty() {
        out.actions.effects.push(Effect::ConfirmInputs {
            cluster: member.reference(),
            versions,
        });
    }
    let taken = Taken {
        pool: pool.name.clone(),
        hash: hash_of_attempt(seen, guest),
        ..Taken::default()
    };
    out.actions.effects.push(patch_that_takes(seen, member, &wanted, taken));
    let message = format!("Took RayCluster {} from RayClusterPool {}", member.name(), pool.name);
    out.actions.report("TookRayCluster", message);
    out.record.pool.clone_from(&pool.name);
    Ok(())
}

/// Calls the guest, and returns the cluster that the attempt would create, with the policies' mutations. The error is
/// why no pool can serve it, as when the mode delays the cluster or changes a field that pools compare.
fn wanted_cluster(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) -> Result<Wanted, ColdStart> {
    let because_mode = |what: &str| ColdCause::Mode.because(format!("The job's mode {what}."));
    let not_allowed = || because_mode("asks for a cluster that is not allowed");
    let plan = plan_with_cluster(seen, out, guest).ok_or_else(|| because_mode("does not ask for a cluster at once"))?;

    let planned = policies::planned_cluster(seen, out, &plan).ok().flatten();
    let mut wanted = planned.and_then(Wanted::parse).ok_or_else(not_allowed)?;
    if let Some(authored) = &seen.spec().ray_cluster_spec
        && let Some(field) = first_difference((&seen.job.metadata, authored), (&wanted.metadata, &wanted.spec))
    {
        return Err(because_mode(&format!("changes {}", keep_start(&field, DETAIL_BYTES))));
    }
    if seen.gate.selection.enforces() {
        wanted = policies::mutated_cluster(seen, out, &plan)
            .and_then(Wanted::parse)
            .ok_or_else(not_allowed)?;
    }

    if wanted.spec.has_fixed_storage_namespace(&wanted.metadata) {
        return Err(ColdCause::FixedStorageNamespace.because("The job names its own externalStorageNamespace."));
    }
    if plan.extensions.head_runs_once {
        let key = keys::HEAD_RUNS_ONCE.to_owned();
        wanted
            .metadata
            .annotations
            .edit(|annotations| annotations.insert(key, true.to_string()));
    }
    Ok(wanted)
}

/// Calls the guest for the attempt's first plan. Returns `None` if the call fails, or if the plan holds the cluster
/// back or ends the attempt. A cluster is taken now or never, since a later name would change what the guest has been
/// told.
fn plan_with_cluster(seen: &Observed, out: &Outcome, guest: &dyn Guest) -> Option<Arc<Plan>> {
    let mut first = snapshot::first(seen, out, guest);
    if let Some(mutated) = snapshot::request(seen, out) {
        first.request = mutated;
    }
    let plan = mode_extensions::plan_once(seen, guest, first).ok()?;
    (plan.cluster != ClusterPlan::Hold && !plan.status.phase.is_final()).then_some(plan)
}

/// Returns the one write that makes the cluster the job's. It changes the owner, puts in the job's labels, annotations
/// and worker groups, and stores `taken` once that is filled in. It fails if the cluster has changed since it was
/// chosen.
fn patch_that_takes(seen: &Observed, member: &Member, wanted: &Wanted, mut taken: Taken) -> Effect {
    let pool_spec = member.spec();
    taken.kept_groups = kept_groups(&wanted.spec, pool_spec);
    let (groups, held_workers) = groups_after_taking(&wanted.spec, pool_spec, &taken.kept_groups, seen.now);
    taken.held_workers = held_workers;

    // These are the keys of the pool's templates, which the cluster's controller removes from the Pods that run.
    let mut pool_labels = StringMap::new();
    let mut pool_annotations = StringMap::new();
    let worker_templates = pool_spec.worker_group_specs.iter().map(|group| &group.template);
    for template in worker_templates.chain([&pool_spec.head_group_spec.template]) {
        pool_labels.extend(labels_of(template));
        pool_annotations.extend(annotations_of(template));
    }
    taken.pool_labels = pool_labels.into_keys().collect();
    taken.pool_annotations = pool_annotations.into_keys().collect();

    let old: &Meta = member.metadata();
    let mut annotations = wanted.metadata.annotations.to_map();
    annotations.insert(keys::TAKEN.to_owned(), Json::of(&taken).text().to_owned());
    // The Pods that run were made under the pool's choice of a token, and those that follow must fit them.
    if let Some(choice) = old.annotation(keys::AUTH) {
        annotations.insert(keys::AUTH.to_owned(), choice.to_owned());
    }
    let head = &wanted.spec.head_group_spec.template;
    let patch = json!({
        "metadata": {
            "ownerReferences": [seen.job.metadata.as_controller(&Kind::RAY_JOB)],
            "labels": replacing(old.labels.iter().map(|(key, _)| key), &wanted.metadata.labels.to_map()),
            "annotations": replacing(old.annotations.iter().map(|(key, _)| key), &annotations),
        },
        "spec": {
            "headGroupSpec": {"template": {"metadata": {
                "labels": replacing(taken.pool_labels.iter().map(String::as_str), &labels_of(head)),
                "annotations": replacing(taken.pool_annotations.iter().map(String::as_str), &annotations_of(head)),
            }}},
            "workerGroupSpecs": written::groups_with_empty_fields(&groups, &seen.job.spec.value()["rayClusterSpec"]),
        },
    });
    Effect::patch(&Kind::RAY_CLUSTER, old, patch)
}

fn labels_of(template: &PodTemplateSpec) -> StringMap {
    template
        .metadata
        .as_ref()
        .and_then(|metadata| metadata.labels.clone())
        .unwrap_or_default()
}

fn annotations_of(template: &PodTemplateSpec) -> StringMap {
    template
        .metadata
        .as_ref()
        .and_then(|metadata| metadata.annotations.clone())
        .unwrap_or_default()
}
