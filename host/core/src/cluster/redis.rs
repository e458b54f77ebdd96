//! Removing a fault-tolerant cluster's keys from Redis once the cluster is deleted.

use rayprism_api::cluster::first_container;
use rayprism_api::keys;
use rayprism_api::object::Kind;
use serde_json::json;

use super::pod::{env, fixed_resources};
use super::{Blueprint, Pass};
use crate::effect::{Draft, Effect, seconds_after};
use crate::names::short_label;
use crate::world::batch_job_has_ended;

const DEFAULT_TIMEOUT_SECONDS: u32 = 300;
const PROGRAM: &str = include_str!("redis_cleanup.py");

impl Pass<'_> {
    /// Adds the finalizer, before anything exists that could write to Redis.
    pub(super) fn hold_for_redis(&mut self) {
        let Blueprint { config, metadata, spec } = self.blueprint;
        if config.redis_cleanup && spec.is_fault_tolerant(metadata) && !metadata.has_finalizer(keys::REDIS_FINALIZER) {
            let finalizers = [metadata.finalizers.as_slice(), &[keys::REDIS_FINALIZER.to_owned()]].concat();
            self.decision.push(Effect::patch(
                &Kind::RAY_CLUSTER,
                metadata,
                json!({"metadata": {"finalizers": finalizers}}),
            ));
        }
    }

    pub(super) fn clean_up_redis(&mut self) {
        let Blueprint { config, metadata, spec } = self.blueprint;
        let Some(deleted) = &metadata.deletion_timestamp else { return };
        if !metadata.has_finalizer(keys::REDIS_FINALIZER) {
            return;
        }
        if !config.redis_cleanup || first_container(&spec.head_group_spec.template).is_none() {
            return self.release();
        }
        self.delete_all_pods("the cluster is being deleted");
        // A head that still runs would write its keys again.
        if !self.heads().is_empty() {
            return;
        }
        let job = self.blueprint.redis_cleanup_job();
        let live = self.world.find_owned(&job.target, metadata);
        let timeout = metadata.annotation(keys::FT_DELETION_TIMEOUT).and_then(|seconds| seconds.parse().ok());
        let timeout: u32 = timeout.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        if live.as_deref().is_some_and(batch_job_has_ended) {
            self.release();
        } else if self.decision.is_due(seconds_after(deleted.0, timeout), self.now) {
            self.warn(
                "ForceDeletedStuckCluster",
                format!("Gave up on cleaning Redis after {timeout} s; keys may remain"),
            );
            self.release();
        } else if live.is_none() {
            let created = format!("Created {}", job.target);
            match self.memory.refusals.attempt(Effect::Create(job), &mut self.decision, self.now) {
                Ok(()) => self.decision.report("CreatedRedisCleanupJob", created),
                Err(refusal) => self.warn("FailedToCreateRedisCleanupJob", refusal.message),
            }
        }
    }

    fn release(&mut self) {
        let metadata = &self.cluster.metadata;
        let others: Vec<_> = metadata.finalizers.iter().filter(|held| *held != keys::REDIS_FINALIZER).collect();
        self.decision.push(Effect::patch(&Kind::RAY_CLUSTER, metadata, json!({"metadata": {"finalizers": others}})));
    }
}

impl Blueprint<'_> {
    /// The head's own Pod, which has the image and the credentials, with another command.
    fn redis_cleanup_job(&self) -> Draft {
        let mut template = self.pod_template(&self.head_node());
        let metadata = template.metadata.get_or_insert_default();
        let labels = metadata.labels.get_or_insert_default();
        labels.insert(keys::NODE_TYPE.to_owned(), "redis-cleanup".to_owned());
        let labels = labels.clone();

        let pod = template.spec.get_or_insert_default();
        pod.restart_policy = Some("Never".to_owned());
        pod.containers.truncate(1);
        for container in &mut pod.containers {
            container.command = Some(self.config.shell());
            container.args = Some(vec![r#"python -c "$RAYPRISM_PROGRAM""#.to_owned()]);
            (container.liveness_probe, container.readiness_probe, container.startup_probe) = (None, None, None);
            container.resources = Some(fixed_resources("200m", "256Mi"));
            container.env.get_or_insert_default().extend([
                env::value("RAY_redis_db_connect_retries", "120"),
                env::value("RAY_redis_db_connect_wait_milliseconds", "500"),
                env::value("RAYPRISM_PROGRAM", PROGRAM),
            ]);
        }
        let body = json!({
            "metadata": {"labels": labels},
            "spec": {"backoffLimit": 0, "activeDeadlineSeconds": DEFAULT_TIMEOUT_SECONDS, "template": template},
        });
        self.child(&Kind::JOB, &short_label(&format!("{}-redis-cleanup", self.name())), body)
    }
}
