//! The RayCluster controller's decisions.

mod blueprint;
mod diagnosis;
mod head;
mod pod;
mod redis;
mod services;
mod status;
mod support;
mod workers;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use blueprint::Blueprint;
pub use diagnosis::obstacle;
use jiff::Timestamp;
use rayprism_api::cluster::{RayCluster, RayClusterSpec, RayClusterStatus, is_ours};
use rayprism_api::guest::Event;
use rayprism_api::object::Kind;
use rayprism_api::pod::Pod;
use rayprism_api::validate::{self, Violation};
use rayprism_api::{condition, text};

use crate::effect::{Decision, Effect, after};
use crate::memory::{Debounce, Notices};
use crate::{Config, Refusals, World};

pub struct Observation<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub cluster: &'a RayCluster,
    pub world: &'a dyn World,
    /// Draws a secret token.
    pub new_token: &'a dyn Fn() -> String,
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub refusals: Refusals,
    /// The name of a head that was deleted before any of its containers had started.
    pub unstarted_head: Option<String>,
    /// By group.
    crashes: BTreeMap<String, workers::Crashes>,
    notices: Notices,
    debounce: Debounce,
}

/// One pass over one cluster.
struct Pass<'a> {
    now: Timestamp,
    world: &'a dyn World,
    cluster: &'a RayCluster,
    blueprint: Blueprint<'a>,
    pods: Vec<Arc<Pod>>,
    memory: &'a mut Memory,
    decision: Decision<RayClusterStatus>,
    status: RayClusterStatus,
    /// What could not be done: a reason for `ReplicaFailure` if it concerns a Pod, and the cause.
    failure: Option<(Option<&'static str>, String)>,
}

pub fn reconcile(observation: &Observation, memory: &mut Memory) -> Decision<RayClusterStatus> {
    let &Observation { now, config, cluster, world, new_token } = observation;
    let parsed = cluster.spec.parse::<RayClusterSpec>("spec");
    let fallback = RayClusterSpec::default();
    let spec = parsed.as_ref().unwrap_or(&fallback);
    if !is_ours(spec.managed_by.as_deref()) {
        return Decision::default();
    }
    let mut pass = Pass {
        now,
        world,
        cluster,
        blueprint: Blueprint { config, metadata: &cluster.metadata, spec },
        pods: world.pods(&cluster.metadata),
        memory,
        decision: Decision::default(),
        status: cluster.status.clone(),
        failure: None,
    };
    // Before validation, so that an invalid cluster can still go.
    if cluster.metadata.is_deleting() {
        pass.clean_up_redis();
        return pass.decision;
    }
    let violations = parsed.as_ref().map_or_else(|error| vec![error.clone()], |spec| violations(cluster, spec, config));
    if violations.is_empty() {
        pass.converge(new_token);
    } else {
        pass.reject(&violations);
    }
    pass.finish()
}

/// Why the operator would refuse this cluster.
pub fn violations(cluster: &RayCluster, spec: &RayClusterSpec, config: &Config) -> Vec<Violation> {
    let mut violations = validate::cluster(&cluster.metadata, spec);
    if !config.gates.deletion_policy && spec.active_groups().count() < spec.worker_group_specs.len() {
        violations.push(Violation::new("spec.workerGroupSpecs", "suspend needs the feature gate RayJobDeletionPolicy"));
    }
    violations
}

impl Pass<'_> {
    fn reject(&mut self, violations: &[Violation]) {
        let in_metadata = violations.iter().any(|violation| violation.field.starts_with("metadata"));
        let reason = if in_metadata { "InvalidRayClusterMetadata" } else { "InvalidRayClusterSpec" };
        self.status.reason = validate::describe(violations);
        self.warn(reason, self.status.reason.clone());
    }

    fn converge(&mut self, new_token: &dyn Fn() -> String) {
        self.hold_for_redis();
        let supported = self.ensure_support(new_token);
        let suspending = self.cluster.status.conditions.is_true(condition::CLUSTER_SUSPENDING);
        let wants_suspension = self.blueprint.spec.suspend == Some(true);
        // With conditions, the intent is saved first, so that a suspension finishes once it has begun.
        if suspending || (wants_suspension && !self.blueprint.config.gates.status_conditions) {
            self.delete_all_pods("the cluster is suspended");
        } else if supported && !wants_suspension && !self.recreate_if_outdated() && self.ensure_head() {
            self.ensure_workers();
        }
        self.observe();
        self.decision.wake_by(after(self.now, self.blueprint.config.cluster_resync));
    }

    fn delete_all_pods(&mut self, why: &str) {
        let pods = self.pods.clone();
        self.delete_pods(
            pods.iter().map(Arc::as_ref),
            ["DeletedPod", "FailedDeleteAllPods", "FailedToDeletePodCollection"],
            why,
        );
    }

    /// `reasons` are those of the event, of the `ReplicaFailure` condition, and of the warning.
    fn delete_pods<'p>(&mut self, pods: impl IntoIterator<Item = &'p Pod>, reasons: [&'static str; 3], why: &str) {
        let [done, failure, warning] = reasons;
        let mut names = Vec::new();
        for pod in pods.into_iter().filter(|pod| !pod.metadata.is_deleting()) {
            match self.memory.refusals.attempt(Effect::delete(&Kind::POD, &pod.metadata), &mut self.decision, self.now)
            {
                Ok(()) => names.push(pod.metadata.name.as_str()),
                Err(refusal) => self.fail(Some(failure), warning, refusal.message),
            }
        }
        if !names.is_empty() {
            self.decision.report(done, format!("Deleted {}: {why}", text::keep_start(&names.join(", "), 500)));
        }
    }

    fn fail(&mut self, replica_failure: Option<&'static str>, warning: &str, cause: String) {
        self.warn(warning, cause.clone());
        self.failure.get_or_insert((replica_failure, cause));
    }

    fn warn(&mut self, reason: &str, message: String) {
        self.memory.notices.raise(Event::warning(reason, message), &mut self.decision);
    }

    fn finish(mut self) -> Decision<RayClusterStatus> {
        // Another pass follows any write at once, and will have more to tell.
        if !self.decision.writes_objects() {
            let change = status::change(self.cluster, &self.status);
            self.status.observed_generation = self.cluster.metadata.generation;
            self.status.last_update_time = Some(condition::whole_seconds(self.now));
            self.memory.debounce.offer(self.status, change, &mut self.decision, self.now);
        }
        self.decision
    }
}
