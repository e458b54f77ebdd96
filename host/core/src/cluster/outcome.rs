//! A decision about a RayCluster, while it is being made.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rayprism_api::policy::Mutation;
use rayprism_api::text::keep_start;
use rayprism_api::{Kind, Pod, RayClusterSpec};

use super::memory::{Accepted, Crashes};
use super::observe::Observed;
use crate::actions::Actions;
use crate::cause::Cause;
use crate::decision::Effect;
use crate::diagnosis;
use crate::policy::{Hold, LastReview};
use crate::time::seconds_after;

/// A Pod that ran for longer than this was not in a crash loop.
const SHORT_LIFE_SECONDS: i64 = 60;
/// This is longer than the longest backoff and a start, so that a loop is not forgotten while it lasts.
const CRASH_MEMORY_SECONDS: i64 = 600;
/// An event names only so many of the Pods that were deleted together.
const NAMES_BYTES: usize = 500;

/// KubeRay's reasons for a deletion of Pods.
#[derive(Clone, Copy)]
pub(super) struct DeletionReasons {
    pub event: &'static str,
    /// The reason of the condition `ReplicaFailure`, if the deletion fails.
    pub condition: &'static str,
    pub warning: &'static str,
}

pub(super) const ALL_PODS: DeletionReasons = DeletionReasons {
    event: "DeletedPod",
    condition: "FailedDeleteAllPods",
    warning: "FailedToDeletePodCollection",
};

/// What the policies say of the cluster's Pods.
#[derive(Default)]
pub(super) struct PoliciesAnswer {
    /// Why no Pod may be created, if so.
    pub hold: Option<Hold>,
    /// Whether a cluster that is held has had Pods, and asks for no more than it did then.
    pub is_established: bool,
    /// The spec to build Pods from, if a mutation has changed it.
    pub mutated_spec: Option<RayClusterSpec>,
    /// The head carries these, for `rayprism explain` to show.
    pub mutations: Vec<Mutation>,
}

impl PoliciesAnswer {
    pub fn denial(&self) -> Option<&Cause> {
        self.hold.as_ref().filter(|hold| hold.is_denial()).map(Hold::cause)
    }
}

/// Something that the cluster needs, and that could not be done.
pub(super) struct Failure {
    /// The reason of the condition `ReplicaFailure`, if a Pod could not be created or deleted.
    pub replica_failure: Option<&'static str>,
    pub cause: Cause,
}

pub(super) struct Outcome {
    now: Timestamp,
    pub actions: Actions,
    pub crashes: BTreeMap<String, Crashes>,
    /// The first failure of this decision.
    pub failure: Option<Failure>,
    /// Whether the head is gone for good, if that has been looked into.
    pub is_head_lost: Option<bool>,
    pub policies: PoliciesAnswer,
    pub review: LastReview,
    pub accepted: Option<Accepted>,
}

impl Outcome {
    pub fn new(seen: &Observed) -> Self {
        let memory = seen.memory;
        Self {
            now: seen.now,
            actions: Actions::new(seen.now, memory.pacing.clone()),
            crashes: memory.crashes.clone(),
            failure: None,
            is_head_lost: None,
            policies: PoliciesAnswer::default(),
            review: memory.review.clone(),
            accepted: memory.accepted.clone(),
        }
    }

    /// Returns whether the policies let a Pod be created. If they do not, this records their hold as a failure, with
    /// `replica_failure` as the reason of the condition `ReplicaFailure`.
    pub fn may_create_pod(&mut self, replica_failure: &'static str) -> bool {
        let Some(hold) = &self.policies.hold else { return true };
        self.failure.get_or_insert(Failure {
            replica_failure: Some(replica_failure),
            cause: hold.cause().clone(),
        });
        false
    }

    /// Warns of `cause` under the event reason `warning`, and makes it the decision's failure unless there is one.
    pub fn fail(&mut self, warning: &str, cause: Cause) {
        self.actions.warn(warning, &cause.message);
        self.failure.get_or_insert(Failure {
            replica_failure: None,
            cause,
        });
    }

    /// Records a failure to create or delete a Pod, which also shows in the condition `ReplicaFailure`.
    pub fn fail_pod(&mut self, replica_failure: &'static str, warning: &str, cause: Cause) {
        self.actions.warn(warning, &cause.message);
        self.failure.get_or_insert(Failure {
            replica_failure: Some(replica_failure),
            cause,
        });
    }

    /// Deletes those of `pods` that are not already going, with one event for all of them. A deletion that has failed
    /// and must wait for its retry is recorded as a failure instead.
    pub fn delete_pods<'p>(&mut self, pods: impl IntoIterator<Item = &'p Pod>, reasons: DeletionReasons, why: &str) {
        let mut names = Vec::new();
        for pod in pods.into_iter().filter(|pod| !pod.metadata.is_deleting()) {
            match self.actions.attempt(Effect::delete(&Kind::POD, &pod.metadata)) {
                Ok(()) => names.push(pod.metadata.name.as_str()),
                Err(failure) => self.fail_pod(reasons.condition, reasons.warning, failure.cause),
            }
        }
        if !names.is_empty() {
            let names = keep_start(&names.join(", "), NAMES_BYTES);
            self.actions.report(reasons.event, format!("Deleted {names}: {why}"));
        }
    }

    /// Counts one crash for the group if any of these Pods has died soon after it started.
    pub fn note_crashes<'p>(&mut self, group: &str, pods: impl IntoIterator<Item = &'p Pod>) {
        if let Some(pod) = pods
            .into_iter()
            .find(|pod| !pod.metadata.is_deleting() && has_died_young(pod))
        {
            self.note_crash(group, diagnosis::pod_cause(pod).unwrap_or_default());
        }
    }

    /// Counts one crash for the group, which lengthens its backoff. The count starts again if the last crash is older
    /// than `CRASH_MEMORY_SECONDS`.
    pub fn note_crash(&mut self, group: &str, cause: Cause) {
        let crashes = self.crashes.entry(group.to_owned()).or_default();
        if seconds_after(crashes.last, CRASH_MEMORY_SECONDS) < self.now {
            *crashes = Crashes::default();
        }
        crashes.backoff.fail(self.now);
        crashes.last = self.now;
        crashes.cause = cause;
    }

    /// Returns whether the group may get a new Pod now. After one crash it may at once. After more it must wait for its
    /// backoff, and this asks for a reconcile at the end of that.
    pub fn replacement_due_or_requeue(&mut self, group: &str) -> bool {
        let backoff = self
            .crashes
            .get(group)
            .map(|crashes| crashes.backoff)
            .unwrap_or_default();
        backoff.failures <= 1 || self.actions.elapsed_or_requeue(backoff.retry_at)
    }
}

/// Returns whether the Pod is dead, and Ray ran in it for less than `SHORT_LIFE_SECONDS` or for an unknown time.
fn has_died_young(pod: &Pod) -> bool {
    let life = pod
        .ray_exit()
        .and_then(|exit| exit.started_at.as_ref().zip(exit.finished_at.as_ref()));
    pod.is_dead() && life.is_none_or(|(start, end)| end.0 < seconds_after(start.0, SHORT_LIFE_SECONDS))
}
