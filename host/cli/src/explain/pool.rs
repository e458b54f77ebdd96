//! Explains a RayClusterPool.

use std::fmt;

use rayprism_api::condition::READY;
use rayprism_api::{Kind, RayCluster, RayClusterPool, keys};
use rayprism_core::{Cause, World};
use serde::Serialize;

use super::advice::Names;
use super::diagnosis::{Diagnosis, Part, Situation, being_deleted};
use super::supervision::Supervision;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pool: String,
    ready_replicas: i32,
    #[serde(flatten)]
    diagnosis: Diagnosis,
}

pub fn explain(pool: &RayClusterPool, world: &dyn World) -> Explanation {
    let RayClusterPool { metadata, status, .. } = pool;
    let clusters = world.clusters(metadata);
    let situation = situation(pool);
    // Advice about a cluster is about the first that is still starting.
    let starting = clusters.iter().find(|cluster| !is_warm(cluster));
    let starting_name = starting.map_or("", |cluster| &cluster.metadata.name);
    let names = Names::new(metadata, starting_name);
    Explanation {
        pool: format!("{}/{}", metadata.namespace, metadata.name),
        ready_replicas: status.ready_replicas,
        diagnosis: Diagnosis {
            objects: clusters.iter().map(|cluster| describe_member(cluster)).collect(),
            mutations: Vec::new(),
            violation: None,
            supervision: Supervision::default(),
            situation: situation.message,
            advice: situation.advice.map(|advice| names.fill_in(advice)),
        },
    }
}

/// Says where a pool stands, from its Ready condition, unless it is being deleted.
fn situation(pool: &RayClusterPool) -> Situation {
    if pool.metadata.is_deleting() {
        return Situation::caused_by(being_deleted(&pool.metadata));
    }
    let Some(ready) = pool.status.conditions.get(READY) else {
        return Situation::not_started("Check that one runs, leads, and may list RayClusterPools.");
    };
    let reported = Situation::caused_by(Cause::from_status(&ready.message));
    match ready.reason.as_str() {
        READY => Situation::plain("It is full."),
        "Starting" => reported,
        "MakingRoom" => {
            reported.or_advise("It refills by itself. To keep it full, add quota or nodes, or lower its replicas.")
        }
        "InvalidSpec" => reported.or_advise("Correct the spec, and the pool goes on."),
        _ => reported.or_advise("See the events: kubectl describe -n {namespace} rayclusterpool {job}"),
    }
}

fn describe_member(cluster: &RayCluster) -> Part {
    let state = if !cluster.status.reason.is_empty() {
        Cause::from_status(&cluster.status.reason).message
    } else if is_warm(cluster) {
        "Warm".to_owned()
    } else {
        "Starting".to_owned()
    };
    Part::new(&Kind::RAY_CLUSTER, &cluster.metadata, state)
}

fn is_warm(cluster: &RayCluster) -> bool {
    cluster.metadata.annotations.contains_key(keys::WARMED_HEAD)
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "RayClusterPool {} has {} cluster(s) ready.",
            self.pool, self.ready_replicas
        )?;
        self.diagnosis.fmt(f)
    }
}
