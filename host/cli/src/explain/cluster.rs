//! Explaining a RayCluster.

use std::fmt;

use rayprism_api::cluster::SUSPENDED;
use rayprism_api::policy::Mutation;
use rayprism_api::{AttemptRecord, Kind, RayCluster, keys};
use rayprism_core::diagnosis::pod_cause;
use rayprism_core::{Cause, CauseKind, World};
use serde::Serialize;

use super::advice::Names;
use super::{Diagnosis, Part, being_deleted, plain};

#[derive(Serialize)]
pub struct Explanation {
    cluster: String,
    state: String,
    #[serde(flatten)]
    diagnosis: Diagnosis,
}

/// The cluster and its Pods, and what is wrong with them.
pub fn survey(cluster: &RayCluster, world: &dyn World) -> (Vec<Part>, Option<Cause>) {
    let (status, pods) = (&cluster.status, world.pods(&cluster.metadata));
    let workers = format!(
        "{} of {} workers ready",
        status.ready_worker_replicas, status.desired_worker_replicas
    );
    let parts = [Part::new(&Kind::RAY_CLUSTER, &cluster.metadata, workers)].into_iter();
    let reported = Cause::from_optional_status(&status.reason);
    let parts = parts.chain(pods.iter().map(|pod| Part::of_pod(pod))).collect();
    (parts, reported.or_else(|| pods.iter().find_map(|pod| pod_cause(pod))))
}

pub fn explain(cluster: &RayCluster, world: &dyn World) -> Explanation {
    let (metadata, status, (objects, cause)) = (&cluster.metadata, &cluster.status, survey(cluster, world));
    let pods = &objects[1..];
    let (situation, usual_advice) = match cause {
        _ if metadata.is_deleting() => (being_deleted(metadata), None),
        Some(cause) if cause.kind == CauseKind::InvalidSpec => {
            (cause, Some("Correct the spec, and the cluster goes on."))
        }
        Some(cause) => (
            cause,
            Some("See the events: kubectl describe -n {namespace} raycluster {cluster}"),
        ),
        None if status.state == SUSPENDED && pods.is_empty() => (plain("It has suspend: true."), None),
        None if status.last_update_time.is_none() && pods.is_empty() => (
            plain("No operator has started it."),
            Some("Check that one runs, leads, and watches this namespace."),
        ),
        None if !pods.is_empty() && pods.iter().all(|pod| pod.state == "Ready") => (plain("Its Pods are ready."), None),
        None => (plain("It waits for its Pods to become ready."), None),
    };
    let names = Names {
        job: &metadata.name,
        namespace: &metadata.namespace,
        cluster: &metadata.name,
        submitter: "",
    };
    let advice = situation
        .kind
        .advice()
        .or(usual_advice)
        .map(|advice| names.fill_in(advice));
    Explanation {
        cluster: format!("{}/{}", metadata.namespace, metadata.name),
        state: status.state.clone(),
        diagnosis: Diagnosis {
            objects,
            mutations: mutations(cluster, world),
            violation: None,
            situation: situation.message,
            advice,
        },
    }
}

/// A job's cluster was mutated whole when it was created. Any other's Pods are, one by one, and its head says how.
pub fn mutations(RayCluster { metadata, .. }: &RayCluster, world: &dyn World) -> Vec<Mutation> {
    let of_job = || AttemptRecord::stored(&*world.job(&metadata.namespace, &metadata.controller()?.name)?)?.admitted;
    let of_head = || {
        world
            .pods(metadata)
            .iter()
            .find_map(|pod| serde_json::from_str(pod.metadata.annotation(keys::MUTATIONS)?).ok())
    };
    of_job()
        .map(|admitted| admitted.mutations())
        .or_else(of_head)
        .unwrap_or_default()
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let state = if self.state.is_empty() {
            "not ready"
        } else {
            &self.state
        };
        write!(f, "RayCluster {} is {state}.\n{}", self.cluster, self.diagnosis)
    }
}
