//! A decision about a RayCluster, while it is being made.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rayprism_api::policy::Mutation;
use rayprism_api::text::keep_start;
use rayprism_api::{Kind, Pod, RayClusterSpec};

use super::Observed;
use super::observe::{Accepted, Crashes};
use crate::actions::Actions;
use crate::decision::seconds_after;
use crate::policy::Memo;
use crate::{Effect, diagnosis};

/// A Pod that ran for longer was not in a crash loop.
const SHORT_LIFE_SECONDS: i64 = 60;
/// Longer than the longest backoff and a start, so that a loop is not forgotten while it lasts.
const CRASH_MEMORY_SECONDS: i64 = 600;

/// The reasons of a deletion's event, of its `ReplicaFailure` condition, and of its warning.
pub(super) type DeletionReasons = [&'static str; 3];
pub(super) const ALL_PODS: DeletionReasons = ["DeletedPod", "FailedDeleteAllPods", "FailedToDeletePodCollection"];

/// What the policies allow.
#[derive(Default)]
pub(super) struct Clearance {
    /// Why no Pod may be created.
    pub objection: Option<String>,
    /// Whether that is a refusal, and not just a wait.
    pub is_refused: bool,
    /// Whether the cluster has had Pods, and asks for no more than it did then.
    pub is_established: bool,
    /// What to build Pods from, if a mutation has changed that.
    pub spec: Option<RayClusterSpec>,
    /// For the head to carry, and `rayprism explain` to show.
    pub mutations: Vec<Mutation>,
}

pub(super) struct Outcome {
    now: Timestamp,
    pub actions: Actions,
    pub crashes: BTreeMap<String, Crashes>,
    /// What could not be done: a reason for `ReplicaFailure` if it concerns a Pod, and the cause.
    pub failure: Option<(Option<&'static str>, String)>,
    /// Whether the head is gone for good, if that has been looked into.
    pub is_head_lost: Option<bool>,
    pub clearance: Clearance,
    pub review: Memo,
    pub accepted: Option<Accepted>,
}

impl Outcome {
    pub fn new(&Observed { now, memory, .. }: &Observed) -> Self {
        let (actions, crashes) = (Actions::new(now, memory.pacing.clone()), memory.crashes.clone());
        let (clearance, review, accepted) = (Clearance::default(), memory.review.clone(), memory.accepted.clone());
        Self {
            now,
            actions,
            crashes,
            failure: None,
            is_head_lost: None,
            clearance,
            review,
            accepted,
        }
    }

    /// Whether the policies let a Pod be created. If not, that is a failure of this reason.
    pub fn is_cleared_or_fail(&mut self, replica_failure: &'static str) -> bool {
        let Some(objection) = &self.clearance.objection else {
            return true;
        };
        self.failure.get_or_insert((Some(replica_failure), objection.clone()));
        false
    }

    pub fn fail(&mut self, replica_failure: Option<&'static str>, warning: &str, cause: String) {
        self.actions.warn(warning, &cause);
        self.failure.get_or_insert((replica_failure, cause));
    }

    pub fn delete_pods<'p>(&mut self, pods: impl IntoIterator<Item = &'p Pod>, reasons: DeletionReasons, why: &str) {
        let ([done, failure, warning], mut names) = (reasons, Vec::new());
        for pod in pods.into_iter().filter(|pod| !pod.metadata.is_deleting()) {
            match self.actions.attempt(Effect::delete(&Kind::POD, &pod.metadata)) {
                Ok(()) => names.push(pod.metadata.name.as_str()),
                Err(refusal) => self.fail(Some(failure), warning, refusal.message),
            }
        }
        if !names.is_empty() {
            self.actions
                .report(done, format!("Deleted {}: {why}", keep_start(&names.join(", "), 500)));
        }
    }

    pub fn note_crashes<'p>(&mut self, group: &str, pods: impl IntoIterator<Item = &'p Pod>) {
        let died_young = |pod: &&Pod| {
            let life = pod
                .ray_exit()
                .and_then(|exit| exit.started_at.as_ref().zip(exit.finished_at.as_ref()));
            pod.is_dead() && life.is_none_or(|(start, end)| end.0 < seconds_after(start.0, SHORT_LIFE_SECONDS))
        };
        let Some(pod) = pods
            .into_iter()
            .filter(|pod| !pod.metadata.is_deleting())
            .find(died_young)
        else {
            return;
        };
        self.note_crash(group, diagnosis::obstacle(pod).unwrap_or_default());
    }

    pub fn note_crash(&mut self, group: &str, cause: String) {
        let crashes = self.crashes.entry(group.to_owned()).or_default();
        if seconds_after(crashes.last, CRASH_MEMORY_SECONDS) < self.now {
            *crashes = Crashes::default();
        }
        crashes.backoff.fail(self.now);
        crashes.last = self.now;
        crashes.cause = cause;
    }

    /// The first replacement comes at once; further ones back off.
    pub fn replacement_due_or_requeue(&mut self, group: &str) -> bool {
        let backoff = self
            .crashes
            .get(group)
            .map(|crashes| crashes.backoff)
            .unwrap_or_default();
        backoff.failures <= 1 || self.actions.elapsed_or_requeue(backoff.retry_at)
    }
}
