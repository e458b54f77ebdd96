//! What a guest is shown.

use rayprism_api::guest::{self, Attempt, Cluster, Guest, Snapshot};
use rayprism_api::{Json, Kind, Meta, Phase, Pod, RayClusterSpec, cluster, keys};
use serde_json::json;

use super::binding::ClusterBinding;
use super::{Observed, Outcome};
use crate::auth::{AuthChoice, with_choice};
use crate::names::string_map;
use crate::template::Blueprint;

/// Of an attempt on `cluster` that has no objects, and of which Ray has not been asked.
pub(super) fn bare(seen: &Observed, out: &Outcome, cluster: &ClusterBinding, guest: &dyn Guest) -> Snapshot {
    let (metadata, status, live) = (cluster_metadata(seen, out), &out.status, cluster.live());
    let spec = seen
        .spec()
        .ray_cluster_spec
        .as_deref()
        .filter(|_| !cluster.is_selected());
    let as_created = with_choice(&metadata, auth_choice(seen));
    let desired = spec.map(|spec| Blueprint {
        config: seen.config,
        metadata: &as_created,
        spec,
    });
    let blueprint = live.and_then(|live| live.blueprint(seen.config)).or(desired);
    let workers =
        |count: fn(&RayClusterSpec) -> u64| blueprint.map_or(0, |it| count(it.spec)).try_into().unwrap_or(u32::MAX);
    let bare_request = || Json::of(&json!({"entrypoint": seen.spec().entrypoint}));
    Snapshot {
        now: seen.now,
        config: guest.config().clone(),
        state: out.record.state.clone(),
        job: Json::of(seen.job),
        request: request(seen, out).unwrap_or_else(bare_request),
        attempt: Attempt {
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
        },
        cluster: Cluster {
            desired: spec.map(|spec| desired_cluster(&metadata, spec)),
            live: live.map(|live| Json::of(&live.resource)),
            ready: live.is_some_and(|live| live.resource.status.is_ready()),
            desired_workers: workers(RayClusterSpec::desired_workers),
            min_workers: workers(RayClusterSpec::min_workers),
            head_pod: cluster.head().map(Json::of),
        },
        access: blueprint.map(|blueprint| blueprint.access()).unwrap_or_default(),
        extensions: Json::of(&Extensions {
            capabilities: &guest::CAPABILITIES,
            progress: progress(cluster),
        }),
        ..Snapshot::default()
    }
}

#[derive(serde::Serialize)]
struct Extensions {
    capabilities: &'static [&'static str],
    #[serde(rename = "clusterProgress", skip_serializing_if = "Option::is_none")]
    progress: Option<Progress>,
}

/// Of a cluster that is not yet ready, once its head is.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Progress {
    has_min_workers: bool,
}

fn progress(cluster: &ClusterBinding) -> Option<Progress> {
    let is_usable = |pod: &Pod| pod.is_ready() && !pod.metadata.is_deleting();
    let live = cluster
        .live()
        .filter(|live| !live.resource.status.is_ready() && cluster.head().is_some_and(is_usable))?;
    // A Pod that still has its pool's label is not as the job asks, and Ray would give it work.
    if live.pods.iter().any(|pod| pod.metadata.labels.contains_key(keys::POOL)) {
        return None;
    }
    let has_min_workers = live.spec()?.active_groups().all(|group| {
        let in_group = live
            .pods
            .iter()
            .filter(|pod| pod.metadata.label(keys::GROUP) == Some(&group.group_name));
        in_group.filter(|pod| pod.is_worker() && is_usable(pod)).count() as u64 >= group.pods(group.min_replicas)
    });
    Some(Progress { has_min_workers })
}

/// As the attempt's first call would be, were there no policies.
pub(super) fn first(seen: &Observed, out: &Outcome, guest: &dyn Guest) -> Snapshot {
    let cluster = if out.record.selected {
        ClusterBinding::Selected(None)
    } else {
        ClusterBinding::Owned(None)
    };
    let bare = bare(
        seen,
        out,
        if seen.cluster.is_selected() {
            &seen.cluster
        } else {
            &cluster
        },
        guest,
    );
    let attempt = Attempt {
        phase: guest::Phase::Initializing,
        ..bare.attempt
    };
    Snapshot {
        state: String::new(),
        request: seen.checked.request.clone().unwrap_or(bare.request),
        attempt,
        ..bare
    }
}

/// The job's request, with the mutations that its attempt started with.
pub(super) fn request(seen: &Observed, out: &Outcome) -> Option<Json> {
    let mutated = || {
        let patch = out.record.admitted.as_ref()?.request_patch.as_ref()?;
        // The job's author can write the record, so the patch is held to the same bounds as a guest's.
        let (patch, mut request) = (
            cluster::bounded_patch(patch, &[""], "").ok()?,
            seen.checked.request.as_ref()?.value(),
        );
        json_patch::patch_unsafe(&mut request, &patch)
            .ok()
            .map(|()| Json::of(&request))
    };
    mutated().or_else(|| seen.checked.request.clone())
}

/// A mode builds its sidecar before the cluster exists, so the job makes this choice for its cluster.
pub(super) fn auth_choice(seen: &Observed) -> Option<AuthChoice> {
    AuthChoice::for_new_cluster(seen.config, seen.spec().ray_cluster_spec.as_deref()?)
}

pub(super) fn cluster_metadata(seen: &Observed, out: &Outcome) -> Meta {
    let job = &seen.job.metadata;
    let (mut labels, mut annotations) = (job.labels.to_map(), job.annotations.to_map());
    annotations.retain(|key, _| ![keys::ATTEMPT, keys::AUTH, keys::TAKEN].contains(&key.as_str()));
    labels.extend(string_map([
        (keys::ORIGIN_NAME, &job.name),
        (keys::ORIGIN_KIND, "RayJob"),
        (keys::SUBMISSION_MODE, &out.record.mode),
    ]));
    let (name, namespace) = (out.status.ray_cluster_name.clone(), job.namespace.clone());
    Meta {
        name,
        namespace,
        labels: labels.into(),
        annotations: annotations.into(),
        ..Meta::default()
    }
}

/// The cluster that the job asks for, before the guest's patch.
pub(super) fn desired_cluster(
    Meta {
        name,
        namespace,
        labels,
        annotations,
        ..
    }: &Meta,
    spec: &RayClusterSpec,
) -> Json {
    #[derive(serde::Serialize)]
    struct Desired<'a> {
        #[serde(flatten)]
        kind: Kind,
        metadata: serde_json::Value,
        spec: &'a RayClusterSpec,
    }
    // The two maps are there even when empty, so that a patch can add to them.
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations});
    Json::of(&Desired {
        kind: Kind::RAY_CLUSTER,
        metadata,
        spec,
    })
}
