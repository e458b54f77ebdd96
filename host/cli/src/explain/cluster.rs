//! Explains a RayCluster. The explanations of jobs and services build on its survey.

use std::fmt;

use rayprism_api::cluster::SUSPENDED;
use rayprism_api::policy::Mutation;
use rayprism_api::{AttemptRecord, Kind, Meta, RayCluster, RayClusterSpec, keys};
use rayprism_core::diagnosis::pod_cause;
use rayprism_core::{Cause, CauseKind, World};
use serde::Serialize;

use super::advice::Names;
use super::diagnosis::{Diagnosis, Part, Situation, being_deleted};
use super::supervision::Supervision;

#[derive(Serialize)]
pub struct Explanation {
    cluster: String,
    state: String,
    #[serde(flatten)]
    diagnosis: Diagnosis,
}

/// A cluster and its Pods, and what is wrong with them.
pub struct Survey {
    pub cluster: Part,
    pods: Vec<Part>,
    are_all_pods_ready: bool,
    /// This is the cause in the cluster's status, or else that of the first Pod that has one.
    pub cause: Option<Cause>,
}

impl Survey {
    pub fn of(cluster: &RayCluster, world: &dyn World) -> Self {
        let RayCluster { metadata, status, .. } = cluster;
        let pods = world.pods(metadata);
        let reported = Cause::from_optional_status(&status.reason);
        Self {
            cluster: Part::new(&Kind::RAY_CLUSTER, metadata, describe_workers(cluster)),
            pods: pods.iter().map(|pod| Part::of_pod(pod)).collect(),
            are_all_pods_ready: pods.iter().all(|pod| pod.is_ready() && !pod.metadata.is_deleting()),
            cause: reported.or_else(|| pods.iter().find_map(|pod| pod_cause(pod))),
        }
    }

    /// Returns the cluster, and then its Pods.
    pub fn into_parts(self) -> Vec<Part> {
        let mut parts = vec![self.cluster];
        parts.extend(self.pods);
        parts
    }
}

pub fn explain(cluster: &RayCluster, world: &dyn World) -> Explanation {
    let RayCluster { metadata, status, .. } = cluster;
    let survey = Survey::of(cluster, world);
    let situation = situation(cluster, &survey);
    let names = Names::new(metadata, &metadata.name);
    Explanation {
        cluster: format!("{}/{}", metadata.namespace, metadata.name),
        state: status.state.clone(),
        diagnosis: Diagnosis {
            objects: survey.into_parts(),
            mutations: mutations(metadata, world),
            violation: None,
            supervision: Supervision::of(metadata),
            situation: situation.message,
            advice: situation.advice.map(|advice| names.fill_in(advice)),
        },
    }
}

/// Says where a cluster stands. Its deletion comes first, then the survey's cause, and then the state of its Pods.
fn situation(cluster: &RayCluster, survey: &Survey) -> Situation {
    let RayCluster { metadata, status, .. } = cluster;
    if metadata.is_deleting() {
        return Situation::caused_by(being_deleted(metadata));
    }
    if let Some(cause) = &survey.cause {
        let usual_advice = match cause.kind {
            CauseKind::InvalidSpec => "Correct the spec, and the cluster goes on.",
            _ => "See the events: kubectl describe -n {namespace} raycluster {cluster}",
        };
        return Situation::caused_by(cause.clone()).or_advise(usual_advice);
    }
    let has_pods = !survey.pods.is_empty();
    if !has_pods && status.state == SUSPENDED {
        Situation::plain("It has suspend: true.")
    } else if !has_pods && status.last_update_time.is_none() {
        Situation::not_started("Check that one runs, leads, and watches this namespace.")
    } else if has_pods && survey.are_all_pods_ready {
        Situation::plain("Its Pods are ready.")
    } else {
        Situation::plain("It waits for its Pods to become ready.")
    }
}

/// Returns what policies have changed in a cluster.
pub fn mutations(cluster: &Meta, world: &dyn World) -> Vec<Mutation> {
    mutations_recorded_by_job(cluster, world)
        .or_else(|| mutations_recorded_on_head(cluster, world))
        .unwrap_or_default()
}

/// Reads the mutations in the attempt record of the job that owns the cluster. A job's cluster is mutated whole when it
/// is created.
fn mutations_recorded_by_job(cluster: &Meta, world: &dyn World) -> Option<Vec<Mutation>> {
    let owner = cluster.controller()?;
    let job = world.job(&cluster.namespace, &owner.name)?;
    let admitted = AttemptRecord::stored(&job)?.admitted?;
    Some(admitted.mutations())
}

/// Reads the mutations in the annotation that only a head has. The Pods of a cluster that no job owns are mutated one
/// by one.
fn mutations_recorded_on_head(cluster: &Meta, world: &dyn World) -> Option<Vec<Mutation>> {
    world.pods(cluster).iter().find_map(|pod| {
        let annotation = pod.metadata.annotation(keys::MUTATIONS)?;
        serde_json::from_str(annotation).ok()
    })
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let state = match self.state.as_str() {
            "" => "not ready",
            state => state,
        };
        writeln!(f, "RayCluster {} is {state}.", self.cluster)?;
        self.diagnosis.fmt(f)
    }
}

/// Says how many workers are ready. The total is the spec's, since a new cluster has no status for some seconds.
fn describe_workers(cluster: &RayCluster) -> String {
    let ready = cluster.status.ready_worker_replicas;
    match cluster.spec.parse::<RayClusterSpec>("spec") {
        Ok(spec) => format!("{ready} of {} workers ready", spec.desired_workers()),
        Err(_invalid) => format!("{ready} workers ready"),
    }
}

#[cfg(test)]
mod tests {
    use rayprism_api::Json;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cluster_without_a_status_shows_how_many_workers_it_will_have() {
        let template = json!({"spec": {"containers": [{"name": "ray"}]}});
        let group = json!({"groupName": "g", "replicas": 3, "template": template});
        let cluster = RayCluster {
            spec: Json::of(&json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": [group]})),
            ..RayCluster::default()
        };
        assert_eq!(describe_workers(&cluster), "0 of 3 workers ready");
    }
}
