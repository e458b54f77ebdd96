//! A quota, or nodes, with room for only so many Pods, and the promise that a pool never costs a job its place.

use std::collections::BTreeMap;
use std::time::Duration;

use rayprism_api::object::{Kind, ObjectRef};
use rayprism_operator::kube::{ApiError, Result};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::pools::is_pooled;
use crate::scenario::SHARED;
use crate::world::{NAMESPACE, World, is_deleting, is_final, owner_uid, text};

pub const NODES_ARE_FULL: &str = "0/1 nodes are available: 1 Too many pods.";
/// Enough for a refusal's longest backoff, an operator's restart, and each round in which a pool gives clusters up.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// Further Pods are refused.
    Quota,
    /// Further Pods are not scheduled.
    Nodes,
}

#[derive(Default)]
pub struct Room {
    pub limit: Option<Limit>,
    /// How many Pods fit. In a seed it is `None`: there is room for what the jobs need, and for nothing else.
    pub pods: Option<usize>,
    /// Whether any Pod that was not a pool's has found no room.
    pub has_been_short: bool,
    /// By the UID of its owner: since when a Pod has found no room beside an idle one, with no fault to blame.
    waiting_since: BTreeMap<String, Instant>,
}

fn holds_quota(pod: &Value) -> bool {
    !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

fn holds_node(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running"
}

/// The Pods of a cluster with that spec.
fn size(cluster: &Value) -> usize {
    let groups = cluster["workerGroupSpecs"].as_array().into_iter().flatten();
    usize::from(!cluster.is_null())
        + groups
            .map(|group| group["replicas"].as_u64().unwrap() as usize)
            .sum::<usize>()
}

impl World {
    pub fn draw_room(&mut self) {
        self.room.limit = self
            .random
            .choice([None, None, Some(Limit::Quota), Some(Limit::Quota), Some(Limit::Nodes)])
            .unwrap();
        self.note(format!("the limit on Pods is {:?}", self.room.limit));
    }

    pub fn limit_pods(&mut self, limit: Limit, pods: usize) {
        self.room.limit = Some(limit);
        self.room.pods = Some(pods);
    }

    /// In a seed, every job would run without the pool. The limit ends with the last job, so that the pool can fill.
    fn capacity(&self) -> Option<usize> {
        if self.room.pods.is_some() {
            return self.room.pods;
        }
        let jobs = self.all(&Kind::RAY_JOB);
        if self.is_calm && jobs.iter().all(|(_, job)| is_final(job)) {
            return None;
        }
        // A job's cluster keeps its size when the job is edited.
        let need = |job: &Value| {
            let own = self
                .owned_by(&Kind::RAY_CLUSTER, job)
                .iter()
                .map(|(_, it)| size(&it["spec"]))
                .max();
            let has_batch_job = !matches!(
                text(&job["spec"]["submissionMode"]),
                "HTTPMode" | "SidecarMode" | "InteractiveMode"
            );
            size(&job["spec"]["rayClusterSpec"]).max(own.unwrap_or(0)) + usize::from(has_batch_job)
        };
        let shared = self
            .get(&Kind::RAY_CLUSTER.named(NAMESPACE, SHARED))
            .map_or(0, |it| size(&it["spec"]));
        // Before the first job comes, the pool fills what a few small ones would have.
        Some(
            shared
                + if jobs.is_empty() {
                    5
                } else {
                    jobs.iter().map(|(_, job)| need(job)).sum()
                },
        )
    }

    /// As the API server's admission does.
    pub fn check_quota(&mut self, target: &ObjectRef, pod: &Value) -> Result<()> {
        if target.kind != Kind::POD || self.has_room(Limit::Quota, pod) {
            return Ok(());
        }
        let pods = self.capacity().unwrap();
        let message = format!("exceeded quota: q, requested: pods=1, used: pods={pods}, limited: pods={pods}");
        Err(ApiError { code: 403, message })
    }

    /// As the scheduler does. Returns whether the Pod has a node.
    pub fn schedule(&mut self, target: &ObjectRef, pod: &Value) -> bool {
        let fits = self.has_room(Limit::Nodes, pod);
        if !fits {
            let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": NODES_ARE_FULL});
            self.edit(
                target,
                json!({"status": {"phase": "Pending", "conditions": [condition]}}),
            );
        }
        fits
    }

    fn has_room(&mut self, limit: Limit, pod: &Value) -> bool {
        if self.room.limit != Some(limit) {
            return true;
        }
        let holds = if limit == Limit::Quota { holds_quota } else { holds_node };
        let mut present = self.all(&Kind::POD);
        present.retain(|(target, it)| target.namespace == NAMESPACE && holds(it));
        let fits = self.capacity().is_none_or(|capacity| present.len() < capacity);
        let owner = owner_uid(pod).unwrap_or_default();
        if fits {
            self.room.waiting_since.remove(owner);
        } else if !self.is_pools(pod) {
            self.room.has_been_short = true;
            let is_beside_pool = present.iter().any(|(_, it)| !is_deleting(it) && self.is_pools(it));
            if self.is_calm && is_beside_pool {
                let since = *self
                    .room
                    .waiting_since
                    .entry(owner.to_owned())
                    .or_insert_with(Instant::now);
                let name = &pod["metadata"]["ownerReferences"][0]["name"];
                self.require(
                    since.elapsed() < LONGEST_WAIT,
                    format_args!("the pool keeps a Pod of {name} from its place"),
                );
            }
        }
        fits
    }

    fn is_pools(&self, pod: &Value) -> bool {
        let owner = text(&pod["metadata"]["ownerReferences"][0]["name"]);
        self.get(&Kind::RAY_CLUSTER.named(NAMESPACE, owner))
            .is_ok_and(|cluster| is_pooled(&cluster))
    }
}
