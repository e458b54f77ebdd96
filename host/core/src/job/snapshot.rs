//! What a guest is shown.

use rayprism_api::cluster::RayClusterSpec;
use rayprism_api::guest::{self, Attempt, Cluster, Ending, Guest, ObservedObject, Ray, Snapshot};
use rayprism_api::job::Phase;
use rayprism_api::json::Json;
use rayprism_api::object::{Kind, Meta};
use serde_json::json;

use super::Pass;
use crate::cluster::Blueprint;

impl Pass<'_> {
    pub(super) fn snapshot(
        &self,
        guest: &dyn Guest,
        objects: Vec<ObservedObject>,
        ray: Ray,
        ending: Option<Ending>,
    ) -> Snapshot {
        let desired = self.cluster_metadata();
        let live_spec = self.cluster_spec();
        let blueprint = match (&self.cluster, &live_spec, self.desired_spec()) {
            (Some(live), Some(spec), _) => Some(Blueprint { config: self.seen.config, metadata: &live.metadata, spec }),
            (_, _, spec) => spec.map(|spec| Blueprint { config: self.seen.config, metadata: &desired, spec }),
        };
        let workers =
            |count: fn(&RayClusterSpec) -> u64| blueprint.map_or(0, |it| count(it.spec)).try_into().unwrap_or(u32::MAX);
        Snapshot {
            now: self.seen.now,
            config: guest.config().clone(),
            state: self.record.state.clone(),
            job: Json::of(self.seen.job),
            request: self.request.clone().unwrap_or_else(|| Json::of(&json!({"entrypoint": self.spec.entrypoint}))),
            attempt: Attempt {
                number: self.record.number,
                job_id: Some(self.status.job_id.clone()).filter(|id| !id.is_empty()),
                cluster_name: self.status.ray_cluster_name.clone(),
                started_at: self.status.start_time.as_ref().map_or(self.seen.now, |time| time.0),
                phase: match self.status.phase {
                    Phase::Waiting => guest::Phase::Waiting,
                    Phase::Running | Phase::Suspending => guest::Phase::Running,
                    Phase::Complete => guest::Phase::Complete,
                    Phase::Failed | Phase::Retrying => guest::Phase::Failed,
                    _ => guest::Phase::Initializing,
                },
                ending,
            },
            cluster: Cluster {
                desired: self.desired_cluster(),
                live: self.cluster.as_ref().map(Json::of),
                ready: self.cluster.as_ref().is_some_and(|cluster| cluster.status.is_ready()),
                desired_workers: workers(RayClusterSpec::desired_workers),
                min_workers: workers(RayClusterSpec::min_workers),
                head_pod: self.head.as_ref().map(Json::of),
            },
            access: blueprint.map(|blueprint| blueprint.access()).unwrap_or_default(),
            objects,
            ray,
            extensions: Json::default(),
        }
    }

    pub(super) fn desired_spec(&self) -> Option<&RayClusterSpec> {
        self.spec.ray_cluster_spec.as_ref().filter(|_| !self.is_selected())
    }

    /// The cluster that the job asks for, before the guest's patch.
    pub(super) fn desired_cluster(&self) -> Option<Json> {
        #[derive(serde::Serialize)]
        struct Desired<'a> {
            #[serde(flatten)]
            kind: Kind,
            metadata: serde_json::Value,
            spec: &'a RayClusterSpec,
        }
        // The two maps are there even when empty, so that a patch can add to them.
        let Meta { name, namespace, labels, annotations, .. } = self.cluster_metadata();
        let metadata = json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations});
        Some(Json::of(&Desired { kind: Kind::RAY_CLUSTER, metadata, spec: self.desired_spec()? }))
    }
}
