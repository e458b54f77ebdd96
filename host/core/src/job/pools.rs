//! Taking a cluster from a pool, as an attempt starts.
//!
//! The cluster becomes the job's in one write, and only then does status name it. So a job may own a cluster that its
//! status does not name: it goes on with that one if it can, and otherwise deletes it.

use std::cmp::Reverse;
use std::sync::Arc;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rayprism_api::guest::{ClusterPlan, Guest, Snapshot};
use rayprism_api::pool::{ColdCause, ColdStart, Taken};
use rayprism_api::text::keep_start;
use rayprism_api::{Json, Kind, Meta, Phase, RayCluster, RayClusterSpec, StringMap, keys};
use serde_json::json;

use super::observe::{Pool, authored_hash};
use super::{Observed, Outcome, Resolution, policies, snapshot};
use crate::cluster::written;
use crate::decision::replacing;
use crate::names::{content_hash, suffix};
use crate::pool::{Member, Versions, first_difference, groups_after_taking, kept_groups, versions_to_confirm};
use crate::template::Blueprint;
use crate::{Effect, RefusalCause};

/// The cluster that an attempt would create.
struct Wanted {
    metadata: Meta,
    spec: RayClusterSpec,
}

/// The cluster that an attempt is about to take.
struct Choice<'a> {
    pool: &'a Meta,
    member: &'a Member,
    /// Those of the Secrets and ConfigMaps that its Pods have read.
    versions: Versions,
}

fn hash_of_attempt(seen: &Observed, guest: &dyn Guest) -> String {
    content_hash(&json!([authored_hash(seen.job), guest.revision()]))
}

/// What is recorded on a cluster that was taken for the very attempt that is about to start.
fn if_still_wanted(seen: &Observed, guest: &dyn Guest, cluster: &RayCluster) -> Option<Taken> {
    Taken::of(&cluster.metadata)
        .filter(|taken| taken.hash == hash_of_attempt(seen, guest) && !cluster.metadata.is_deleting())
}

/// A cluster that was taken for the job as it was earlier. No attempt starts until it has gone.
pub(super) fn outdated_cluster<'a>(seen: &'a Observed) -> Option<&'a Arc<RayCluster>> {
    let Some(Resolution::Ready { guest, .. }) = &seen.next_guest else {
        return None;
    };
    seen.unnamed_clusters
        .iter()
        .find(|cluster| if_still_wanted(seen, &**guest, cluster).is_none())
}

/// Returns why that was refused, if so.
pub(super) fn delete(out: &mut Outcome, RayCluster { metadata, .. }: &RayCluster) -> Option<String> {
    (!metadata.is_deleting()).then(|| {
        out.actions
            .delete(Effect::delete(&Kind::RAY_CLUSTER, metadata), "RayCluster")
    })?
}

/// For the end of any decision: deletes the clusters that no attempt is about to name.
pub(super) fn delete_unnamed_clusters(seen: &Observed, out: &mut Outcome) {
    let is_waiting = matches!(out.status.phase, Phase::New | Phase::Retrying);
    for cluster in seen.unnamed_clusters.iter().filter(|_| !is_waiting) {
        let target = Kind::RAY_CLUSTER.named(&cluster.metadata.namespace, &cluster.metadata.name);
        if target.name != out.status.ray_cluster_name && !out.actions.writes(&target) {
            delete(out, cluster);
        }
    }
}

/// For an attempt that has been admitted, and would create its own cluster.
pub(super) fn take_cluster(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) {
    let earlier = seen
        .unnamed_clusters
        .iter()
        .find_map(|it| Some((it, if_still_wanted(seen, guest, it)?)));
    if let Some((cluster, Taken { pool, .. })) = earlier {
        out.record.pool = pool;
        return name_cluster(out, &cluster.metadata.name);
    } else if seen.pools.is_empty() {
        return;
    }
    let own_name = out.record.cluster.clone();
    if let Err(cold_start) = try_take(seen, out, guest) {
        name_cluster(out, &own_name);
        out.actions.report("ColdStart", &cold_start.message);
        out.record.cold_start = Some(cold_start);
    }
}

fn name_cluster(out: &mut Outcome, name: &str) {
    name.clone_into(&mut out.record.cluster);
    out.status.begin(&out.record);
}

fn try_take(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) -> Result<(), ColdStart> {
    let job = &seen.job.metadata;
    if job.annotation(keys::POOL) == Some("none") {
        return Err(ColdCause::OptedOut.because(format!("The job's annotation {} is none.", keys::POOL)));
    } else if job.labels.contains_key(keys::KUEUE_QUEUE) || seen.config.batch_scheduler.is_some() {
        return Err(ColdCause::Queued.because("A job under Kueue or a batch scheduler takes no cluster from a pool."));
    }
    let Choice { pool, member, versions } = choose(seen, &wanted_cluster(seen, out, guest)?)?;
    // A mode or a policy may put the cluster's name in it.
    name_cluster(out, &member.metadata().name);
    let wanted = wanted_cluster(seen, out, guest)?;
    difference(&wanted, member).map_or(Ok(()), |field| Err(no_match(pool, &field)))?;

    if !versions.is_empty() {
        let cluster = Kind::RAY_CLUSTER.named(&job.namespace, &member.metadata().name);
        out.actions.effects.push(Effect::ConfirmInputs { cluster, versions });
    }
    let taking = taking(
        seen,
        member,
        wanted,
        Taken {
            pool: pool.name.clone(),
            hash: hash_of_attempt(seen, guest),
            ..Taken::default()
        },
    );
    out.actions.effects.push(taking);
    out.actions.report(
        "TookRayCluster",
        format!(
            "Took RayCluster {} from RayClusterPool {}",
            out.record.cluster, pool.name
        ),
    );
    out.record.pool.clone_from(&pool.name);
    Ok(())
}

fn wanted_cluster(seen: &Observed, out: &Outcome, guest: &dyn Guest) -> Result<Wanted, ColdStart> {
    let of_mode = |what: &str| ColdCause::Mode.because(format!("The job's mode {what}."));
    let mut first = snapshot::first(seen, out, guest);
    first = Snapshot {
        request: snapshot::request(seen, out).unwrap_or(first.request),
        ..first
    };
    // Naming the cluster later would change what the guest has been told.
    let plan = guest
        .reconcile(&first)
        .ok()
        .filter(|plan| plan.cluster != ClusterPlan::Hold && !plan.status.phase.is_final());
    let plan = plan.ok_or_else(|| of_mode("does not ask for a cluster at once"))?;
    let read = |cluster: Option<RayCluster>| {
        let parsed = cluster.and_then(|it| {
            Some(Wanted {
                spec: it.spec.parse("spec").ok()?,
                metadata: it.metadata,
            })
        });
        parsed.ok_or_else(|| of_mode("asks for a cluster that is not allowed"))
    };
    let patched = read(policies::planned_cluster(seen, out, &plan).ok().flatten())?;
    let authored = seen.spec().ray_cluster_spec.as_deref().unwrap_or(&patched.spec);
    if let Some(field) = first_difference((&seen.job.metadata, authored), (&patched.metadata, &patched.spec)) {
        return Err(of_mode(&format!("changes {}", keep_start(&field, 250))));
    }
    let mut wanted = if seen.policies.enforces() {
        read(policies::mutated_cluster(seen, out, &plan))?
    } else {
        patched
    };
    if wanted.spec.has_fixed_storage_namespace(&wanted.metadata) {
        return Err(ColdCause::FixedStorageNamespace.because("The job names its own externalStorageNamespace."));
    } else if plan.extensions.head_runs_once {
        wanted
            .metadata
            .annotations
            .edit(|all| all.insert(keys::HEAD_RUNS_ONCE.to_owned(), true.to_string()));
    }
    Ok(wanted)
}

fn difference(wanted: &Wanted, member: &Member) -> Option<String> {
    first_difference((&wanted.metadata, &wanted.spec), (member.metadata(), &member.spec))
}

fn no_match(pool: &Meta, field: &str) -> ColdStart {
    let message = format!("RayClusterPool {} differs in {}.", pool.name, keep_start(field, 250));
    ColdStart {
        pool: pool.name.clone(),
        ..ColdCause::NoMatch.because(message)
    }
}

fn choose<'a>(seen: &'a Observed, wanted: &Wanted) -> Result<Choice<'a>, ColdStart> {
    let only = seen.job.metadata.annotation(keys::POOL);
    let pools = || {
        seen.pools
            .iter()
            .filter(|pool| only.is_none_or(|name| name == pool.resource.metadata.name))
    };
    let all = || pools().flat_map(|Pool { resource, members }| members.iter().map(|it| (&resource.metadata, it)));
    let matching: Vec<_> = all()
        .filter(|(_, member)| difference(wanted, member).is_none())
        .collect();
    let refusal = |member: &Member| {
        seen.memory
            .pacing
            .refusals
            .get(&Kind::RAY_CLUSTER.named(&member.metadata().namespace, &member.metadata().name))
    };
    // The most warm workers first. Among equals each job has an order of its own, so that few jobs race for one cluster.
    let rank = |member: &Member| {
        (
            kept_groups(&wanted.spec, &member.spec).len(),
            suffix(&[&seen.job.metadata.uid, &member.metadata().uid]),
        )
    };
    // Clusters that have read the same inputs are outdated together, so one refusal stands for all of them.
    let outdated_inputs: Vec<_> = matching
        .iter()
        .filter(|(_, member)| refusal(member).is_some_and(|refusal| refusal.cause != RefusalCause::Unavailable))
        .filter_map(|(_, member)| member.metadata().annotation(keys::POOL_INPUTS))
        .collect();
    let is_outdated = |member: &Member| {
        member
            .metadata()
            .annotation(keys::POOL_INPUTS)
            .is_some_and(|it| outdated_inputs.contains(&it))
    };
    let mut ready = matching.clone();
    ready.retain(|(_, member)| member.is_ready() && refusal(member).is_none() && !is_outdated(member));
    ready.sort_by_cached_key(|(_, member)| Reverse(rank(member)));
    for (pool, member) in ready {
        let blueprint = Blueprint {
            config: seen.config,
            metadata: member.metadata(),
            spec: &member.spec,
        };
        if let Some(versions) = versions_to_confirm(blueprint) {
            return Ok(Choice { pool, member, versions });
        }
    }
    let of_pool = |pool: &Meta, cause: ColdCause, what: &str| ColdStart {
        pool: pool.name.clone(),
        ..cause.because(format!("RayClusterPool {} {what}", pool.name))
    };
    let refused = matching
        .iter()
        .find_map(|(pool, member)| Some((*pool, refusal(member)?)));
    // A longer path is a later or a deeper difference, and so most likely the pool that was meant.
    let closest = || {
        all()
            .filter_map(|(pool, it)| Some((pool, difference(wanted, it)?)))
            .max_by_key(|(_, it)| it.len())
    };
    Err(if let Some((pool, refusal)) = refused {
        of_pool(
            pool,
            ColdCause::NoneReady,
            &format!("matches. {}", keep_start(&refusal.message, 250)),
        )
    } else if let Some((pool, _)) = matching.first() {
        of_pool(pool, ColdCause::NoneReady, "matches, but has no cluster that is ready.")
    } else if let Some((pool, field)) = closest() {
        no_match(pool, &field)
    } else if let Some(empty) = pools().next() {
        ColdCause::NoneReady.because(format!(
            "RayClusterPool {} has no clusters.",
            empty.resource.metadata.name
        ))
    } else {
        let name = keep_start(only.unwrap_or_default(), 63);
        ColdCause::NoMatch.because(format!(
            "The job's annotation {} names {name:?}, which is no pool.",
            keys::POOL
        ))
    })
}

/// The one write that makes the cluster the job's. It fails if the cluster has changed since it was chosen.
fn taking(seen: &Observed, member: &Member, Wanted { metadata, spec }: Wanted, taken: Taken) -> Effect {
    let tags = |template: &PodTemplateSpec| {
        let ObjectMeta {
            labels, annotations, ..
        } = template.metadata.clone().unwrap_or_default();
        [labels, annotations].map(Option::unwrap_or_default)
    };
    let workers = member.spec.worker_group_specs.iter().map(|group| &group.template);
    let (mut pool_labels, mut pool_annotations) = (StringMap::new(), StringMap::new());
    for [labels, annotations] in workers.chain([&member.spec.head_group_spec.template]).map(tags) {
        pool_labels.extend(labels);
        pool_annotations.extend(annotations);
    }
    let kept_groups = kept_groups(&spec, &member.spec);
    let (groups, held_workers) = groups_after_taking(&spec, &member.spec, &kept_groups, seen.now);
    let taken = Taken {
        kept_groups,
        held_workers,
        pool_labels: pool_labels.into_keys().collect(),
        pool_annotations: pool_annotations.into_keys().collect(),
        ..taken
    };
    let (old, mut annotations) = (member.metadata(), metadata.annotations.to_map());
    annotations.insert(keys::TAKEN.to_owned(), Json::of(&taken).text().to_owned());
    // The Pods that run were made under the pool's choice, and those that follow must fit them.
    annotations.extend(
        old.annotation(keys::AUTH)
            .map(|choice| (keys::AUTH.to_owned(), choice.to_owned())),
    );
    let [head_labels, head_annotations] = tags(&spec.head_group_spec.template);
    let patch = json!({
        "metadata": {
            "ownerReferences": [seen.job.metadata.as_controller(&Kind::RAY_JOB)],
            "labels": replacing(old.labels.iter().map(|(key, _)| key), &metadata.labels.to_map()),
            "annotations": replacing(old.annotations.iter().map(|(key, _)| key), &annotations),
        },
        "spec": {
            "headGroupSpec": {"template": {"metadata": {
                "labels": replacing(taken.pool_labels.iter().map(String::as_str), &head_labels),
                "annotations": replacing(taken.pool_annotations.iter().map(String::as_str), &head_annotations),
            }}},
            "workerGroupSpecs": written::worker_groups(&groups, &seen.job.spec.value()["rayClusterSpec"]),
        },
    });
    Effect::patch(&Kind::RAY_CLUSTER, old, patch)
}
