//! Keeping exactly one head, of the current spec.

use std::sync::Arc;

use rayprism_api::cluster::{RayClusterSpec, UpgradeType};
use rayprism_api::object::Kind;
use rayprism_api::pod::Pod;
use rayprism_api::{condition, keys};
use serde_json::json;

use super::Pass;
use crate::effect::Effect;
use crate::names;

/// Says how a head's spec hash was made. A head with any other value gets a new hash, and is not recreated for it.
pub(super) const HASH_VERSION: &str = "rayprism-1";
const DELETION: [&str; 3] = ["DeletedHeadPod", "FailedDeleteHeadPod", "FailedToDeleteHeadPod"];

/// Leaves out what autoscalers and queues change on a running cluster.
pub(super) fn spec_hash(spec: &RayClusterSpec) -> String {
    let mut spec = RayClusterSpec { upgrade_strategy: None, suspend: None, ..spec.clone() };
    for group in &mut spec.worker_group_specs {
        (group.replicas, group.min_replicas, group.max_replicas) = (0, 0, 0);
        (group.scale_strategy, group.suspend) = (None, None);
    }
    let workers = spec.worker_group_specs.iter_mut().map(|group| &mut group.template);
    for pod in workers.chain([&mut spec.head_group_spec.template]).flat_map(|template| &mut template.spec) {
        (pod.tolerations, pod.scheduling_gates) = (None, None);
    }
    names::content_hash(&json!(spec))
}

impl Pass<'_> {
    pub(super) fn heads(&self) -> Vec<Arc<Pod>> {
        self.pods.iter().filter(|pod| pod.is_head()).cloned().collect()
    }

    /// Whether the Pods are being replaced, under `upgradeStrategy: Recreate`.
    pub(super) fn recreate_if_outdated(&mut self) -> bool {
        let spec = self.blueprint.spec;
        let recreates = spec.upgrade_strategy.as_ref().is_some_and(|it| it.r#type == Some(UpgradeType::Recreate));
        let Some(head) = self.heads().pop().filter(|_| recreates) else { return false };
        let hash = spec_hash(spec);
        if head.metadata.annotation(keys::OPERATOR_VERSION) != Some(HASH_VERSION) {
            let annotations =
                json!({"metadata": {"annotations": {keys::OPERATOR_VERSION: HASH_VERSION, keys::SPEC_HASH: hash}}});
            self.decision.push(Effect::patch(&Kind::POD, &head.metadata, annotations));
            return false;
        }
        let outdated = head.metadata.annotation(keys::SPEC_HASH).is_some_and(|made_from| made_from != hash);
        if outdated {
            // The head goes last: its hash is what says that the workers must go.
            self.pods.sort_by_key(|pod| pod.is_head());
            self.delete_all_pods("the spec has changed, and upgradeStrategy is Recreate");
        }
        outdated
    }

    /// Whether the workers should be looked after too.
    pub(super) fn ensure_head(&mut self) -> bool {
        match self.heads().as_slice() {
            [] => self.create_head(),
            [head] => {
                // The status must name a head before it goes, or nothing would show that it ever ran.
                let is_recorded = self.cluster.status.head.pod_name == head.metadata.name;
                if head.is_dead() && (is_recorded || !self.head_runs_once()) {
                    self.note_crashes(keys::HEAD_GROUP, [&**head]);
                    self.delete_pods([&**head], DELETION, "Ray has stopped in it");
                }
                true
            }
            several => {
                let names: Vec<_> = several.iter().map(|head| head.metadata.name.as_str()).collect();
                let cause = format!("there are several heads ({}); delete all but one", names.join(", "));
                self.fail(None, "FailedToCreateHeadPod", cause);
                false
            }
        }
    }

    fn head_runs_once(&self) -> bool {
        self.cluster.metadata.flag(keys::HEAD_RUNS_ONCE)
    }

    fn is_head_irreplaceable(&self) -> bool {
        let status = &self.cluster.status;
        let last = &status.head.pod_name;
        let may_have_run = !last.is_empty() && self.memory.unstarted_head.as_ref() != Some(last);
        let only_until_provisioned =
            self.cluster.metadata.annotation(keys::NO_PROVISIONED_HEAD_RESTART) == Some("true");
        (self.head_runs_once() && (may_have_run || status.conditions.is_true(condition::HEAD_POD_LOST)))
            || (only_until_provisioned && status.conditions.is_true(condition::PROVISIONED))
    }

    fn create_head(&mut self) -> bool {
        let last = &self.cluster.status.head.pod_name;
        if !last.is_empty() {
            self.decision.push(Effect::ConfirmAbsent(Kind::POD.named(&self.cluster.metadata.namespace, last)));
        }
        if self.is_head_irreplaceable() {
            let message = "The head is gone, and this cluster does not replace it.";
            self.status.conditions.set(condition::HEAD_POD_LOST, true, "HeadPodNotFound", message, self.now);
            return false;
        }
        self.status.conditions.remove(condition::HEAD_POD_LOST);
        if !self.may_replace(keys::HEAD_GROUP) {
            return true;
        }
        let head = self.blueprint.head_pod();
        let name = head.target.name.clone();
        match self.memory.refusals.attempt(Effect::Create(head), &mut self.decision, self.now) {
            Ok(()) => self.decision.report("CreatedHeadPod", format!("Created {name}")),
            Err(refusal) => {
                let lacks_account = self.blueprint.spec.is_autoscaling() && refusal.message.contains("service account");
                let warning = if lacks_account { "AutoscalerServiceAccountNotFound" } else { "FailedToCreateHeadPod" };
                self.fail(Some("FailedCreateHeadPod"), warning, refusal.message);
            }
        }
        self.failure.is_none()
    }
}
