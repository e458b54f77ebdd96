//! What a guest is shown.

use rayprism_api::guest::{self, Attempt, Cluster, Guest, Snapshot};
use rayprism_api::{Json, Kind, Meta, Phase, Pod, RayClusterSpec, RayJob, RayJobStatus, cluster, keys};
use serde::Serialize;
use serde_json::{Value, json};

use super::binding::ClusterBinding;
use super::mode_extensions::{self, Shared};
use super::observe::Observed;
use super::outcome::Outcome;
use crate::auth::{AuthChoice, with_choice};
use crate::live_cluster::LiveCluster;
use crate::names::{fingerprint, string_map};
use crate::template::Blueprint;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Extensions {
    capabilities: &'static [&'static str],
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster_progress: Option<ClusterProgress>,
    #[serde(flatten)]
    shared: Shared,
}

/// How far a cluster has got whose head is ready, and which is not yet ready itself.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ClusterProgress {
    has_min_workers: bool,
}

/// Returns the snapshot of an attempt on `cluster`, without the guest's objects and without Ray's answers.
pub(super) fn bare(seen: &Observed, out: &Outcome, cluster: &ClusterBinding, guest: &dyn Guest) -> Snapshot {
    let metadata = cluster_metadata(seen, out);
    let own_spec = if cluster.is_selected() {
        None
    } else {
        seen.spec().ray_cluster_spec.as_deref()
    };
    let live = cluster.live();

    // The cluster is described as it is, or else as it will be created.
    let metadata_once_created = with_choice(&metadata, auth_choice(seen));
    let blueprint = match live {
        Some(live) if live.readable_spec().is_some() => Some(live.blueprint(seen.config)),
        _ => own_spec.map(|spec| Blueprint {
            config: seen.config,
            metadata: &metadata_once_created,
            spec,
        }),
    };
    let workers = |count: fn(&RayClusterSpec) -> u64| {
        let count = blueprint.map_or(0, |blueprint| count(blueprint.spec));
        u32::try_from(count).unwrap_or(u32::MAX)
    };
    let extensions = Extensions {
        capabilities: &guest::CAPABILITIES,
        cluster_progress: live.and_then(cluster_progress),
        shared: mode_extensions::shared(seen, out, cluster, guest),
    };
    Snapshot {
        now: seen.now,
        config: guest.config().clone(),
        state: out.record.state.clone(),
        job: Json::of(seen.job),
        request: request(seen, out).unwrap_or_else(|| Json::of(&json!({"entrypoint": seen.spec().entrypoint}))),
        attempt: attempt(seen, out),
        cluster: Cluster {
            desired: own_spec.map(|spec| desired_cluster(&metadata, spec)),
            live: live.map(|live| Json::of(&live.resource)),
            ready: live.is_some_and(|live| live.resource.status.is_ready()),
            desired_workers: workers(RayClusterSpec::desired_workers),
            min_workers: workers(RayClusterSpec::min_workers),
            head_pod: cluster.head().map(Json::of),
        },
        access: blueprint.map(|blueprint| blueprint.access()).unwrap_or_default(),
        extensions: Json::of(&extensions),
        ..Snapshot::default()
    }
}

fn attempt(seen: &Observed, out: &Outcome) -> Attempt {
    let status = &out.status;
    Attempt {
        number: out.record.number,
        job_id: Some(status.job_id.clone()).filter(|id| !id.is_empty()),
        cluster_name: status.ray_cluster_name.clone(),
        started_at: status.start_time.as_ref().map_or(seen.now, |time| time.0),
        phase: match status.phase {
            Phase::Waiting => guest::Phase::Waiting,
            Phase::Running | Phase::Suspending => guest::Phase::Running,
            Phase::Complete => guest::Phase::Complete,
            Phase::Failed | Phase::Retrying => guest::Phase::Failed,
            _ => guest::Phase::Initializing,
        },
        ending: None,
    }
}

/// Says whether each active worker group has its minimum of ready Pods. Returns `None` unless the head is ready, the
/// cluster is not, and no Pod is still labelled as a pool's.
fn cluster_progress(cluster: &LiveCluster) -> Option<ClusterProgress> {
    if cluster.resource.status.is_ready() || cluster.ready_head().is_none() {
        return None;
    }
    // A Pod that still has its pool's label is not as the job asks, and Ray would give it work.
    if cluster
        .pods
        .iter()
        .any(|pod| pod.metadata.labels.contains_key(keys::POOL))
    {
        return None;
    }
    let is_ready_worker = |pod: &Pod| pod.is_worker() && pod.is_ready() && !pod.metadata.is_deleting();
    let has_min_workers = cluster.readable_spec()?.active_groups().all(|group| {
        let in_group = cluster
            .pods
            .iter()
            .filter(|pod| pod.metadata.label(keys::GROUP) == Some(&group.group_name));
        in_group.filter(|pod| is_ready_worker(pod)).count() as u64 >= group.pods(group.min_replicas)
    });
    Some(ClusterProgress { has_min_workers })
}

/// Returns the snapshot that the attempt's first call would have, for the job as it stands and without policies.
///
/// It leaves out the attempt's progress: the job's own cluster, the guest's state and objects, and Ray's answers. A
/// selected cluster is shown as it is now.
pub(super) fn first(seen: &Observed, out: &Outcome, guest: &dyn Guest) -> Snapshot {
    let absent = if out.record.selected {
        ClusterBinding::Selected(None)
    } else {
        ClusterBinding::Owned(None)
    };
    // A mode may build its Pods from a selected cluster, as a submitter has the head's image.
    let cluster = if seen.cluster.is_selected() {
        &seen.cluster
    } else {
        &absent
    };
    let mut first = bare(seen, out, cluster, guest);
    first.state.clear();
    first.job = Json::of(&job_before_attempt(seen, out));
    first.attempt.phase = guest::Phase::Initializing;
    if let Some(unmutated) = &seen.checked.request {
        first.request = unmutated.clone();
    }
    first
}

/// Returns the job without its version, finalizers and records, and with only the count of failures in its status.
fn job_before_attempt(seen: &Observed, out: &Outcome) -> RayJob {
    let mut metadata = Meta {
        resource_version: String::new(),
        finalizers: Vec::new(),
        ..seen.job.metadata.clone()
    };
    metadata.annotations.edit(|annotations| {
        annotations.remove(keys::ATTEMPT);
        annotations.remove(keys::SUPERVISION);
    });
    RayJob {
        api_version: seen.job.api_version.clone(),
        kind: seen.job.kind.clone(),
        metadata,
        spec: seen.job.spec.clone(),
        status: RayJobStatus {
            failed: out.status.failed,
            ..RayJobStatus::default()
        },
    }
}

/// Hashes all that a guest's plan can depend on, except for the time. The snapshot is the same afterwards.
pub(super) fn fingerprint_without_time(guest: &dyn Guest, snapshot: &mut Snapshot) -> u64 {
    let now = std::mem::take(&mut snapshot.now);
    let hash = fingerprint(&(guest.revision(), &*snapshot));
    snapshot.now = now;
    hash
}

/// Returns the job's request, with the mutations that its attempt started with. If their patch no longer applies, the
/// request is returned without them.
pub(super) fn request(seen: &Observed, out: &Outcome) -> Option<Json> {
    let authored = seen.checked.request.as_ref()?;
    let patch = out
        .record
        .admitted
        .as_ref()
        .and_then(|admitted| admitted.request_patch.as_ref());
    Some(
        patch
            .and_then(|patch| patched(authored, patch))
            .unwrap_or_else(|| authored.clone()),
    )
}

/// Applies the record's patch to the request, or returns `None` if it cannot. The job's author can write the record, so
/// the patch is held to the same bounds as a guest's.
fn patched(request: &Json, patch: &Json) -> Option<Json> {
    let patch = cluster::bounded_patch(patch, &[""], "").ok()?;
    let mut request = request.value();
    json_patch::patch_unsafe(&mut request, &patch).ok()?;
    Some(Json::of(&request))
}

/// Returns the operator's choice of whether the job's new cluster gets a token. A mode builds its sidecar before the
/// cluster exists, so the choice is made for the job, and not left to the cluster.
pub(super) fn auth_choice(seen: &Observed) -> Option<AuthChoice> {
    AuthChoice::for_new_cluster(seen.config, seen.spec().ray_cluster_spec.as_deref()?)
}

/// Returns the metadata of the job's own cluster, which inherits the job's labels and annotations. The guest's patch,
/// the policies' mutations, the choice of auth and the owner reference come later.
pub(super) fn cluster_metadata(seen: &Observed, out: &Outcome) -> Meta {
    let job = &seen.job.metadata;
    let mut labels = job.labels.to_map();
    labels.extend(string_map([
        (keys::ORIGIN_NAME, &job.name),
        (keys::ORIGIN_KIND, "RayJob"),
        (keys::SUBMISSION_MODE, &out.record.mode),
    ]));
    let mut annotations = job.annotations.to_map();
    // The records are the job's alone, and change as it runs. The operator sets the other two on the cluster
    // itself, and must not take them from the job's author.
    for not_inherited in keys::RECORDS.into_iter().chain([keys::AUTH, keys::TAKEN]) {
        annotations.remove(not_inherited);
    }
    Meta {
        name: out.status.ray_cluster_name.clone(),
        namespace: job.namespace.clone(),
        labels: labels.into(),
        annotations: annotations.into(),
        ..Meta::default()
    }
}

/// Returns the cluster that the job asks for, before the guest's patch.
pub(super) fn desired_cluster(metadata: &Meta, spec: &RayClusterSpec) -> Json {
    #[derive(Serialize)]
    struct Desired<'a> {
        #[serde(flatten)]
        kind: Kind,
        metadata: Value,
        spec: &'a RayClusterSpec,
    }
    // The two maps are there even when they are empty, so that a patch can add to them.
    let metadata = json!({
        "name": metadata.name,
        "namespace": metadata.namespace,
        "labels": metadata.labels,
        "annotations": metadata.annotations,
    });
    Json::of(&Desired {
        kind: Kind::RAY_CLUSTER,
        metadata,
        spec,
    })
}
