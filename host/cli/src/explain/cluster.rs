//! Explaining a RayCluster.

use std::fmt;

use rayprism_api::cluster::SUSPENDED;
use rayprism_api::policy::Mutation;
use rayprism_api::{AttemptRecord, Kind, RayCluster, keys};
use rayprism_core::World;
use rayprism_core::diagnosis::obstacle;
use serde::Serialize;

use super::{Diagnosis, Part, advice, being_deleted, fill_in};

#[derive(Serialize)]
pub struct Explanation {
    cluster: String,
    state: String,
    #[serde(flatten)]
    diagnosis: Diagnosis,
}

/// The cluster and its Pods, and what is wrong with them.
pub fn survey(cluster: &RayCluster, world: &dyn World) -> (Vec<Part>, Option<String>) {
    let (status, pods) = (&cluster.status, world.pods(&cluster.metadata));
    let workers = format!(
        "{} of {} workers ready",
        status.ready_worker_replicas, status.desired_worker_replicas
    );
    let parts = [Part::new(&Kind::RAY_CLUSTER, &cluster.metadata, workers)].into_iter();
    let reported = Some(status.reason.clone()).filter(|reason| !reason.is_empty());
    let parts = parts.chain(pods.iter().map(|pod| Part::of_pod(pod))).collect();
    (parts, reported.or_else(|| pods.iter().find_map(|pod| obstacle(pod))))
}

pub fn explain(cluster: &RayCluster, world: &dyn World) -> Explanation {
    let (metadata, status, (objects, obstacle)) = (&cluster.metadata, &cluster.status, survey(cluster, world));
    let pods = &objects[1..];
    let (situation, usual_advice) = match obstacle {
        _ if metadata.is_deleting() => (being_deleted(metadata), None),
        Some(obstacle) if obstacle.starts_with("spec.") => {
            (obstacle, Some("Correct the spec, and the cluster goes on."))
        }
        Some(obstacle) => (
            obstacle,
            Some("See the events: kubectl describe -n {namespace} raycluster {cluster}"),
        ),
        None if status.state == SUSPENDED && pods.is_empty() => ("It has suspend: true.".to_owned(), None),
        None if status.last_update_time.is_none() && pods.is_empty() => (
            "No operator has started it.".to_owned(),
            Some("Check that one runs, leads, and watches this namespace."),
        ),
        None if !pods.is_empty() && pods.iter().all(|pod| pod.state == "Ready") => {
            ("Its Pods are ready.".to_owned(), None)
        }
        None => ("It waits for its Pods to become ready.".to_owned(), None),
    };
    let names = [&metadata.name, &metadata.namespace, &metadata.name, &String::new()];
    let advice = advice::by_phrase(&situation)
        .or(usual_advice)
        .map(|advice| fill_in(advice, names));
    Explanation {
        cluster: format!("{}/{}", metadata.namespace, metadata.name),
        state: status.state.clone(),
        diagnosis: Diagnosis {
            objects,
            mutations: mutations(cluster, world),
            violation: None,
            situation,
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
