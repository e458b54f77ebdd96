//! Finds a job's submitter, whose container prints the job's log as its own.

use std::sync::Arc;

use rayprism_api::{Kind, Pod, RayJob};
use rayprism_core::World;
use rayprism_core::job::SUBMITTER_CONTAINER;

pub struct Submitter {
    pub pod: Arc<Pod>,
    pub container: String,
}

/// How much of the log a submitter must have.
#[derive(Clone, Copy)]
pub enum Needs {
    /// It must have reported that it printed all of the log.
    WholeLog,
    AnyPart,
}

/// Returns the newest of the job's submitters that has started, and has what is needed.
pub fn newest(job: &RayJob, world: &dyn World, needs: Needs) -> Option<Submitter> {
    let mut submitters = in_batch_jobs(job, world);
    submitters.extend(in_head_pods(job, world));
    submitters.retain(|submitter| submitter.pod.status.phase != "Pending");
    if let Needs::WholeLog = needs {
        submitters.retain(|submitter| submitter.pod.has_printed_log());
    }
    submitters
        .into_iter()
        .max_by_key(|submitter| submitter.pod.metadata.creation_timestamp.clone())
}

fn in_batch_jobs(job: &RayJob, world: &dyn World) -> Vec<Submitter> {
    let mut submitters = Vec::new();
    for batch_job in world.owned(&Kind::JOB, &job.metadata) {
        // A mode may create batch Jobs for other work too. The Pod counts if its Job has the RayJob's name, or if it
        // has reported that it printed the log.
        let has_submitters_name = batch_job.metadata.name == job.metadata.name;
        for pod in world.pods(&batch_job.metadata) {
            let is_submitter = has_submitters_name || pod.has_printed_log();
            if is_submitter && let Some(first) = pod.spec.containers.first() {
                let container = first.name.clone();
                submitters.push(Submitter { pod, container });
            }
        }
    }
    submitters
}

/// Returns the submitters that run as sidecars in the job's own cluster. Those in a selected cluster are not this
/// job's.
fn in_head_pods(job: &RayJob, world: &dyn World) -> Vec<Submitter> {
    let Some(cluster) = world.cluster(&job.metadata.namespace, &job.status.ray_cluster_name) else {
        return Vec::new();
    };
    if !cluster.metadata.is_controlled_by(&job.metadata) {
        return Vec::new();
    }
    let mut submitters = Vec::new();
    for pod in world.pods(&cluster.metadata) {
        let containers = &pod.spec.containers;
        if containers.iter().any(|container| container.name == SUBMITTER_CONTAINER) {
            let container = SUBMITTER_CONTAINER.to_owned();
            submitters.push(Submitter { pod, container });
        }
    }
    submitters
}
