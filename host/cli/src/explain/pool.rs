//! Explaining a RayClusterPool.

use std::fmt;

use rayprism_api::condition::READY;
use rayprism_api::{Kind, RayCluster, RayClusterPool, keys};
use rayprism_core::{Cause, World};
use serde::Serialize;

use super::advice::Names;
use super::{Diagnosis, Part, being_deleted, plain};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pool: String,
    ready_replicas: i32,
    #[serde(flatten)]
    diagnosis: Diagnosis,
}

pub fn explain(RayClusterPool { metadata, status, .. }: &RayClusterPool, world: &dyn World) -> Explanation {
    let clusters = world.clusters(metadata);
    let is_warm = |cluster: &RayCluster| cluster.metadata.annotations.contains_key(keys::WARMED_HEAD);
    let state = |cluster: &RayCluster| match cluster.status.reason.as_str() {
        "" => if is_warm(cluster) { "Warm" } else { "Starting" }.to_owned(),
        reason => Cause::from_status(reason).message,
    };
    let objects = clusters
        .iter()
        .map(|it| Part::new(&Kind::RAY_CLUSTER, &it.metadata, state(it)))
        .collect();
    let (situation, usual_advice) = match status
        .conditions
        .get(READY)
        .map(|it| (it.reason.as_str(), Cause::from_status(&it.message)))
    {
        _ if metadata.is_deleting() => (being_deleted(metadata), None),
        None => (
            plain("No operator has started it."),
            Some("Check that one runs, leads, and may list RayClusterPools."),
        ),
        Some((READY, _)) => (plain("It is full."), None),
        Some(("Starting", message)) => (message, None),
        Some(("MakingRoom", message)) => (
            message,
            Some("It refills by itself. To keep it full, add quota or nodes, or lower its replicas."),
        ),
        Some(("InvalidSpec", message)) => (message, Some("Correct the spec, and the pool goes on.")),
        Some((_, message)) => (
            message,
            Some("See the events: kubectl describe -n {namespace} rayclusterpool {job}"),
        ),
    };
    let starting = clusters
        .iter()
        .find(|it| !is_warm(it))
        .map(|it| it.metadata.name.clone())
        .unwrap_or_default();
    let names = Names {
        job: &metadata.name,
        namespace: &metadata.namespace,
        cluster: &starting,
        submitter: "",
    };
    let advice = situation
        .kind
        .advice()
        .or(usual_advice)
        .map(|advice| names.fill_in(advice));
    Explanation {
        pool: format!("{}/{}", metadata.namespace, metadata.name),
        ready_replicas: status.ready_replicas,
        diagnosis: Diagnosis {
            objects,
            mutations: Vec::new(),
            violation: None,
            situation: situation.message,
            advice,
        },
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "RayClusterPool {} has {} cluster(s) ready.\n{}",
            self.pool, self.ready_replicas, self.diagnosis
        )
    }
}
