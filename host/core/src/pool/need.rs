//! Workloads that wait for room, under a quota or on the nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::JobStatus;
use rayprism_api::{Kind, Meta, Object, ObjectRef, Pod, RayCluster, RayJob, keys};

use super::contention::{could_free_a_node, could_free_quota};
use crate::cause::{Cause, CauseKind};
use crate::world::{World, batch_job_has_ended, batch_job_is_suspended, batch_job_lacks_pod};

/// A workload or a Pod that waits for room, and that is not a pool's own.
#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    pub(super) subject: ObjectRef,
    pub(super) created_at: Option<Timestamp>,
    pub(super) shortage: Shortage,
}

/// What a [`Need`] waits for.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Shortage {
    /// A quota is full, as this message from the API server says.
    Quota(String),
    /// No node fits, as this message from the scheduler says.
    Nodes(String),
    /// A batch Job has no Pod that runs, and no status says why. A quota is one possible cause.
    Unexplained {
        /// Whether a Pod has failed, after which the Job's controller waits a while.
        after_failure: bool,
    },
}

impl Need {
    /// Returns `None` for a subject that is being deleted, since that needs nothing.
    fn new(kind: &Kind, subject: &Meta, shortage: Shortage) -> Option<Self> {
        if subject.is_deleting() {
            return None;
        }
        Some(Self {
            subject: kind.named(&subject.namespace, &subject.name),
            created_at: subject.creation_timestamp.as_ref().map(|time| time.0),
            shortage,
        })
    }

    /// Returns a need if an active job's status says that a quota is exceeded. That status covers the job's cluster,
    /// its Service and its submitter.
    pub fn of_job(job: &RayJob) -> Option<Self> {
        let status = &job.status;
        // Once the job has ended in Ray, the message quotes the job's own log, which could say anything.
        let has_ended_in_ray = status.job_status.is_some_and(|in_ray| in_ray.is_final());
        if !status.phase.is_active() || has_ended_in_ray {
            return None;
        }
        let cause = Cause::from_status(&status.message);
        if cause.kind != CauseKind::QuotaExceeded {
            return None;
        }
        Self::new(&Kind::RAY_JOB, &job.metadata, Shortage::Quota(cause.message))
    }

    /// Returns a need if the cluster's status says that it lacks quota, unless it is in a pool.
    pub fn of_cluster(cluster: &RayCluster) -> Option<Self> {
        let cause = Cause::from_status(&cluster.status.reason);
        // A replica of several Pods is deleted when a quota has room for only some, and the status then says only that.
        let lacks_quota = matches!(cause.kind, CauseKind::QuotaExceeded | CauseKind::PartialReplica);
        let is_of_pool = cluster
            .metadata
            .controller()
            .is_some_and(|owner| owner.kind == Kind::RAY_CLUSTER_POOL.kind);
        if !lacks_quota || is_of_pool {
            return None;
        }
        Self::new(&Kind::RAY_CLUSTER, &cluster.metadata, Shortage::Quota(cause.message))
    }

    /// Returns a need if the scheduler finds no node for the Pod, unless it is a pool's.
    pub fn of_pod(pod: &Pod) -> Option<Self> {
        let scheduled = pod.condition("PodScheduled")?;
        if scheduled.reason != "Unschedulable" || pod.metadata.labels.contains_key(keys::POOL) {
            return None;
        }
        Self::new(&Kind::POD, &pod.metadata, Shortage::Nodes(scheduled.message.clone()))
    }

    /// Returns a need if the Job has started, is neither ended nor suspended, and has no active or succeeded Pod.
    pub fn of_batch_job(job: &Object) -> Option<Self> {
        let status: JobStatus = job.field("status");
        let has_pod = status.active.unwrap_or(0) > 0 || status.succeeded.unwrap_or(0) > 0;
        if status.start_time.is_none() || has_pod || batch_job_has_ended(job) || batch_job_is_suspended(job) {
            return None;
        }
        let after_failure = status.failed.unwrap_or(0) > 0;
        Self::new(&Kind::JOB, &job.metadata, Shortage::Unexplained { after_failure })
    }

    /// Returns whether clusters that request these resources could be what is in the way.
    pub(super) fn competes_with(&self, requested: &BTreeSet<String>) -> bool {
        match &self.shortage {
            Shortage::Quota(message) => could_free_quota(message, requested),
            Shortage::Nodes(message) => could_free_a_node(message, requested),
            Shortage::Unexplained { .. } => true,
        }
    }

    /// Says who waits for what, for the status of a pool. `namespace` is the pool's.
    pub(super) fn describe(&self, namespace: &str) -> String {
        let subject = &self.subject;
        // The subject's name is not for the users of another namespace to see.
        if subject.namespace != namespace {
            return "A Pod in another namespace waits for a node".to_owned();
        }
        match self.shortage {
            Shortage::Quota(_) => format!("{subject} waits for quota"),
            Shortage::Nodes(_) => format!("{subject} waits for a node"),
            Shortage::Unexplained { .. } => format!("{subject} waits for its Pod"),
        }
    }
}

/// Returns the needs in a namespace, and those for nodes in every namespace.
pub(super) fn needs(namespace: &str, world: &dyn World) -> Vec<Need> {
    let mut needs = Vec::new();
    let jobs = world.active_jobs(namespace);
    for job in &jobs {
        needs.extend(Need::of_job(job));
    }
    for cluster in world.clusters_in(namespace) {
        needs.extend(Need::of_cluster(&cluster));
    }
    for pod in world.pending_pods() {
        needs.extend(Need::of_pod(&pod));
    }
    for batch_job in world.batch_jobs_in(namespace) {
        if let Some(need) = Need::of_batch_job(&batch_job)
            && !is_explained_by_owner(&batch_job, &jobs)
        {
            needs.push(need);
        }
    }
    needs
}

/// Returns whether the batch Job has never had a Pod, and the status of its RayJob has an API error that names it. The
/// reason is known then, and `Need::of_job` finds the need if that reason is a quota.
fn is_explained_by_owner(batch_job: &Object, jobs: &[Arc<RayJob>]) -> bool {
    let Some(owner) = jobs
        .iter()
        .find(|job| batch_job.metadata.is_controlled_by(&job.metadata))
    else {
        return false;
    };
    let cause = Cause::from_status(&owner.status.message);
    batch_job_lacks_pod(batch_job)
        && cause.kind.is_api_error()
        && cause.message.contains(&batch_job.reference().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn competes(shortage: Shortage, requested: &[&str]) -> bool {
        let need = Need {
            subject: Kind::POD.named("n", "p"),
            created_at: None,
            shortage,
        };
        need.competes_with(&requested.iter().map(|name| (*name).to_owned()).collect())
    }

    #[test]
    fn a_pool_competes_only_for_quota_that_it_holds_and_that_could_be_enough() {
        const GPUS: &str = "requested: requests.nvidia.com/gpu=1, used: requests.nvidia.com/gpu=2, \
            limited: requests.nvidia.com/gpu=2";
        for (amounts, requested, expected) in [
            ("requested: pods=1, used: pods=2, limited: pods=2", &[][..], true),
            (
                "requested: limits.cpu=500m,pods=1, used: limits.cpu=1,pods=2, limited: limits.cpu=1,pods=2",
                &[],
                true,
            ),
            (
                "requested: requests.memory=8Gi, used: requests.memory=1Gi, limited: requests.memory=4Gi",
                &[],
                false,
            ),
            (
                "requested: count/jobs.batch=1, used: count/jobs.batch=1, limited: count/jobs.batch=1",
                &[],
                false,
            ),
            (
                "requested: count/rayclusters.ray.io=1, used: count/rayclusters.ray.io=1",
                &[],
                true,
            ),
            (GPUS, &["cpu"], false),
            (GPUS, &["nvidia.com/gpu"], true),
        ] {
            let message = format!("pods \"a\" is forbidden: exceeded quota: q, {amounts}");
            assert_eq!(competes(Shortage::Quota(message), requested), expected, "{amounts}");
        }
    }

    #[test]
    fn a_pool_competes_only_for_nodes_that_its_going_could_free() {
        for (reasons, requested, expected) in [
            ("3 Insufficient cpu", &[][..], true),
            ("1 Too many pods, 2 node(s) had untolerated taint {a: b}", &[], true),
            (
                "3 node(s) didn't have free ports for the requested pod ports",
                &[],
                true,
            ),
            ("3 node(s) didn't match Pod's node affinity/selector", &[], false),
            ("3 Insufficient nvidia.com/gpu", &["cpu"], false),
            ("3 Insufficient nvidia.com/gpu", &["nvidia.com/gpu"], true),
            ("1 Insufficient cpu, 2 Insufficient nvidia.com/gpu", &[], true),
            (
                "1 Insufficient cpu, 1 node(s) were unschedulable, 2 Insufficient nvidia.com/gpu",
                &[],
                false,
            ),
        ] {
            for ending in [".", ". preemption: 0/3 nodes are available: 3 Insufficient memory."] {
                let message = format!("0/3 nodes are available: {reasons}{ending}");
                assert_eq!(competes(Shortage::Nodes(message), requested), expected, "{reasons}");
            }
        }
    }
}
