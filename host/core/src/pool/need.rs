//! Workloads that wait for room, under a quota or on the nodes, and whether a pool's clusters hold any of it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::JobStatus;
use rayprism_api::quantity::Amount;
use rayprism_api::{Kind, Meta, Object, ObjectRef, Pod, RayCluster, RayJob, keys};

use crate::cause::{Cause, CauseKind};
use crate::world::{World, batch_job_has_ended, batch_job_lacks_pod};

/// What a quota can count, and a pool's clusters have none of.
const NEVER_HELD: [&str; 4] = [
    "configmaps",
    "count/configmaps",
    "count/jobs.batch",
    "count/rayjobs.ray.io",
];
/// The scheduler's reasons, other than a resource, that another Pod on the node can be the cause of.
const CONFLICTS: [&str; 3] = ["free ports", "anti-affinity rules", "topology spread constraints"];

/// Something that is not a pool's, and that waits for room.
#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    pub(super) subject: ObjectRef,
    pub(super) created_at: Option<Timestamp>,
    pub(super) shortage: Shortage,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Shortage {
    /// With the API server's message.
    Quota(String),
    /// With the scheduler's message.
    Nodes(String),
    /// A batch Job has no Pod that runs, and no status says why. A quota is one possible cause.
    Unexplained {
        /// Whether a Pod has failed, after which the Job's controller waits a while.
        after_failure: bool,
    },
}

impl Need {
    fn new(kind: &Kind, subject: &Meta, shortage: Shortage) -> Option<Self> {
        let created_at = subject.creation_timestamp.as_ref().map(|time| time.0);
        let need = Self {
            subject: kind.named(&subject.namespace, &subject.name),
            created_at,
            shortage,
        };
        (!subject.is_deleting()).then_some(need)
    }

    /// A job's status tells of its cluster, its Service and its submitter.
    pub fn of_job(RayJob { metadata, status, .. }: &RayJob) -> Option<Self> {
        // After its end, the message quotes the job's own log.
        let is_under_way = status.phase.is_active() && !status.job_status.is_some_and(|it| it.is_final());
        let cause = Cause::from_status(&status.message);
        if !is_under_way || cause.kind != CauseKind::QuotaExceeded {
            return None;
        }
        Self::new(&Kind::RAY_JOB, metadata, Shortage::Quota(cause.message))
    }

    pub fn of_cluster(RayCluster { metadata, status, .. }: &RayCluster) -> Option<Self> {
        let cause = Cause::from_status(&status.reason);
        // A replica of several Pods is deleted when a quota has room for only some, and the status then says only that.
        let is_refused = matches!(cause.kind, CauseKind::QuotaExceeded | CauseKind::PartialReplica);
        if !is_refused
            || metadata
                .controller()
                .is_some_and(|owner| owner.kind == Kind::RAY_CLUSTER_POOL.kind)
        {
            return None;
        }
        Self::new(&Kind::RAY_CLUSTER, metadata, Shortage::Quota(cause.message))
    }

    pub fn of_pod(pod: &Pod) -> Option<Self> {
        let unscheduled = pod
            .condition("PodScheduled")
            .filter(|it| it.reason == "Unschedulable")?;
        if pod.metadata.labels.contains_key(keys::POOL) {
            return None;
        }
        Self::new(&Kind::POD, &pod.metadata, Shortage::Nodes(unscheduled.message.clone()))
    }

    pub fn of_batch_job(job: &Object) -> Option<Self> {
        let status: JobStatus = job.field("status");
        let has_pod = [status.active, status.succeeded]
            .into_iter()
            .flatten()
            .any(|count| count > 0);
        if status.start_time.is_none() || has_pod || batch_job_has_ended(job) {
            return None;
        }
        let is_suspended = job.field::<serde_json::Value>("spec")["suspend"] == true;
        let after_failure = status.failed.is_some_and(|count| count > 0);
        Self::new(&Kind::JOB, &job.metadata, Shortage::Unexplained { after_failure }).filter(|_| !is_suspended)
    }

    /// Whether clusters that request these resources could be what is in the way.
    pub(super) fn competes_with(&self, requested: &BTreeSet<String>) -> bool {
        let is_held = |resource: &str| is_held(resource, requested);
        match &self.shortage {
            Shortage::Quota(message) => could_free_quota(message, is_held),
            Shortage::Nodes(message) => could_free_a_node(message, is_held),
            Shortage::Unexplained { .. } => true,
        }
    }

    pub(super) fn describe(&self, from_namespace: &str) -> String {
        let subject = &self.subject;
        match self.shortage {
            // Its name is not for this namespace's users to see.
            _ if subject.namespace != from_namespace => "A Pod in another namespace waits for a node".to_owned(),
            Shortage::Quota(_) => format!("{subject} waits for quota"),
            Shortage::Nodes(_) => format!("{subject} waits for a node"),
            Shortage::Unexplained { .. } => format!("{subject} waits for its Pod"),
        }
    }
}

/// The needs in a namespace, and those for nodes in every namespace.
pub(super) fn needs(namespace: &str, world: &dyn World) -> Vec<Need> {
    let jobs = world.active_jobs(namespace);
    let mut needs: Vec<_> = jobs.iter().filter_map(|job| Need::of_job(job)).collect();
    needs.extend(
        world
            .clusters_in(namespace)
            .iter()
            .filter_map(|cluster| Need::of_cluster(cluster)),
    );
    needs.extend(world.pending_pods().iter().filter_map(|pod| Need::of_pod(pod)));
    // A job's own status says why a batch Job has never had a Pod, unless it has something else to say.
    let is_explained = |batch: &Object| {
        let owner = jobs.iter().find(|job| batch.metadata.is_controlled_by(&job.metadata));
        let cause = owner
            .map(|job| Cause::from_status(&job.status.message))
            .unwrap_or_default();
        batch_job_lacks_pod(batch)
            && cause.kind.is_api_error()
            && cause.message.contains(&batch.reference().to_string())
    };
    let batch_jobs = world.batch_jobs_in(namespace);
    needs.extend(
        batch_jobs
            .iter()
            .filter_map(|batch| Need::of_batch_job(batch).filter(|_| !is_explained(batch))),
    );
    needs
}

/// `resource` is spelled as by a quota or by the scheduler.
fn is_held(resource: &str, requested: &BTreeSet<String>) -> bool {
    let name = resource.trim_start_matches("requests.").trim_start_matches("limits.");
    let is_special = (name.contains('/') && !name.starts_with("count/")) || name.starts_with("hugepages-");
    // A LimitRange can give a Pod the common resources without its asking.
    if is_special {
        requested.contains(name)
    } else {
        !NEVER_HELD.contains(&name)
    }
}

/// The message ends as in `requested: cpu=2,pods=1, used: cpu=3,pods=4, limited: cpu=4,pods=4`.
fn could_free_quota(message: &str, is_held: impl Fn(&str) -> bool) -> bool {
    let amounts = |heading: &str| {
        let list = message
            .split_once(heading)
            .and_then(|(_, rest)| rest.split(' ').next())
            .unwrap_or_default();
        let entries = list.split(',').filter_map(|entry| entry.split_once('='));
        Vec::from_iter(entries.filter_map(|(name, amount)| Some((name, amount.parse::<Amount>().ok()?))))
    };
    let requested = amounts("requested: ");
    let limited = amounts("limited: ");
    let never_fits = requested.iter().any(|(name, amount)| {
        limited
            .iter()
            .any(|(limited, limit)| limited == name && amount.exceeds(*limit))
    });
    !never_fits && (requested.is_empty() || requested.iter().any(|(name, _)| is_held(name)))
}

/// The message begins as in `0/5 nodes are available: 2 Insufficient cpu, 3 node(s) had untolerated taint(s). `. A
/// node is counted under each resource that it lacks, or else under one other reason.
fn could_free_a_node(message: &str, is_held: impl Fn(&str) -> bool) -> bool {
    let Some((nodes, reasons)) = message.split_once(" nodes are available: ") else {
        return false;
    };
    let reasons = reasons.split(". ").next().unwrap_or_default().trim_end_matches('.');
    let mut candidates: usize = nodes.trim_start_matches("0/").parse().unwrap_or_default();
    let mut lacks_held = false;
    // The most nodes that lack one resource of which the pool has none.
    let mut beyond_help = 0;
    for (count, reason) in reasons.split(", ").filter_map(|entry| entry.split_once(' ')) {
        let count: usize = count.parse().unwrap_or_default();
        let resource = if reason == "Too many pods" {
            Some("pods")
        } else {
            reason.strip_prefix("Insufficient ")
        };
        match resource {
            Some(resource) if is_held(resource) => lacks_held = true,
            Some(_) => beyond_help = beyond_help.max(count),
            None if CONFLICTS.iter().any(|conflict| reason.contains(conflict)) => return true,
            None => candidates = candidates.saturating_sub(count),
        }
    }
    lacks_held && beyond_help < candidates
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
