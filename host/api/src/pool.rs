//! The RayClusterPool resource, and what is recorded when a job takes a pool's cluster or gets none.
//!
//! The doc comments of the spec's and the status's fields are the CRD's descriptions.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::RayClusterSpec;
use crate::condition::Conditions;
use crate::keys;
use crate::object::{Meta, Resource};
use crate::policy::PolicyRefusal;

pub type RayClusterPool = Resource<RayClusterPoolStatus>;

/// Ray clusters that are started ahead of time. A RayJob that asks for such a cluster takes one, and keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RayClusterPoolSpec {
    /// How many unused clusters to keep, up to 1,000.
    #[serde(default = "one")]
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// An unused cluster is replaced after this many seconds. It must be at least 600.
    #[serde(default = "one_day")]
    pub max_age_seconds: i32,
    /// The spec of each cluster, as in a RayJob's `rayClusterSpec`.
    pub ray_cluster_spec: RayClusterSpec,
}

fn one() -> i32 {
    1
}

fn one_day() -> i32 {
    86_400
}

/// How many clusters a pool has, and what keeps it from having more.
#[apply(crate::schema!)]
pub struct RayClusterPoolStatus {
    /// The number of unused clusters, including those that are still starting.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub replicas: i32,
    /// The number of clusters that a job can take now.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub ready_replicas: i32,
    /// A label selector for the unused clusters and their Pods.
    pub selector: String,
    /// `Ready`: the spec is valid and admitted, and all of the clusters that it asks for can be taken.
    pub conditions: Conditions,
    /// The `metadata.generation` that the operator saw when it wrote this.
    pub observed_generation: i64,
    /// The policies that have denied the pool.
    pub policy_refusal: PolicyRefusal,
}

/// The annotation on a cluster that a job has taken from a pool. This is stored data: add only optional fields.
#[apply(crate::sparse!)]
pub struct Taken {
    pub pool: String,
    /// A hash of the job and of its mode's revision, as they were then.
    pub hash: String,
    /// The worker groups whose Pods are as the job would have made them.
    pub kept_groups: Vec<String>,
    /// The keys of the labels that the pool's templates had.
    pub pool_labels: Vec<String>,
    /// The keys of the annotations that the pool's templates had.
    pub pool_annotations: Vec<String>,
    /// The groups whose warm workers the autoscaler may not remove yet.
    pub held_workers: Vec<HeldWorkers>,
}

/// A worker group whose `minReplicas` is above the job's for a while. This is stored data too.
#[apply(crate::sparse!)]
pub struct HeldWorkers {
    pub group: String,
    /// The group's `minReplicas` while its workers are held.
    pub replicas: i32,
    /// The job's own `minReplicas`, which the group gets back at `until`.
    pub min_replicas: i32,
    pub until: Timestamp,
}

impl Taken {
    /// Reads a cluster's annotation.
    pub fn of(cluster: &Meta) -> Option<Self> {
        serde_json::from_str(cluster.annotation(keys::TAKEN)?).ok()
    }
}

/// Why an attempt has no cluster from any of its namespace's pools. It is part of the attempt record.
#[apply(crate::sparse!)]
pub struct ColdStart {
    /// A [`ColdCause`], or one that a later release has added.
    pub cause: String,
    /// The pool that came closest, if the cause lies in one.
    pub pool: String,
    pub message: String,
}

/// Why a job starts a cluster of its own.
#[derive(Clone, Copy, Debug, PartialEq, strum_macros::Display)]
pub enum ColdCause {
    /// The job's annotation says that it takes from no pool.
    OptedOut,
    /// Kueue or a gang scheduler decides when the job's Pods may exist.
    Queued,
    /// The job chooses the prefix of its keys in Redis, which a running head cannot change.
    FixedStorageNamespace,
    /// The job's mode changes the head, or does not ask for the cluster at once.
    Mode,
    /// No pool has the cluster that the job asks for.
    NoMatch,
    /// A pool matches, but none of its clusters can be taken at the moment.
    NoneReady,
}

impl ColdCause {
    pub fn because(self, message: impl Into<String>) -> ColdStart {
        ColdStart {
            cause: self.to_string(),
            pool: String::new(),
            message: message.into(),
        }
    }
}
