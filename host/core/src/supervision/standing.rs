//! Supervising the workloads that have no attempts: a RayCluster that nothing owns, and a RayService.

use jiff::Timestamp;
use rayprism_api::supervision::{ClusterAction, Supervised, View};
use rayprism_api::{Json, Meta, StringMap, keys};
use serde_json::{Map, json};

use super::memory::Memory;
use super::round::{Choices, ObjectScope, Round};
use super::scene::Scene;
use super::session::Supervision;
use super::stored::Stored;
use crate::actions::{Actions, EventReasons};
use crate::config::Config;
use crate::decision::{Draft, Effect};
use crate::failed_writes::WriteError;
use crate::live_cluster::LiveCluster;
use crate::policy::{Gate, Workload};
use crate::world::World;

/// A cluster or a service, at the end of its own controller's decision.
pub(crate) struct Standing<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub world: &'a dyn World,
    pub gate: &'a Gate<'a>,
    pub kind: Supervised,
    pub metadata: &'a Meta,
    pub spec: &'a Json,
    pub is_ready: bool,
    /// Whether the spec asks for a suspension.
    pub is_suspended: bool,
    /// Whether the host's rules and the policies accept the workload. One that they do not gets no objects.
    pub is_accepted: bool,
    /// The name of the cluster that serves, which may be empty.
    pub cluster_name: &'a str,
    pub status: &'a dyn Fn() -> Json,
    pub cluster_spec: &'a dyn Fn() -> Json,
    /// Returns the workload as its policies see it.
    pub workload: &'a dyn Fn() -> Workload,
}

impl Standing<'_> {
    /// Holds a round and saves the record, and returns the outputs. `memory` becomes that for the next decision.
    ///
    /// The round is left out if the decision writes any object so far. Another decision follows such a one at once,
    /// and the names of new Pods depend on the version that saving the record would change.
    pub fn supervise(&self, memory: &mut Memory, actions: &mut Actions) -> StringMap {
        let metadata = self.metadata;
        let has_traces = metadata.annotations.contains_key(keys::SUPERVISION)
            || metadata.has_finalizer(keys::CALLS_FINALIZER)
            || memory.trusted.latest().is_some();
        if !self.gate.selection.may_supervise(self.kind) && !has_traces {
            memory.supervisors.clear();
            memory.tasks = Default::default();
            return StringMap::new();
        }

        let cluster = self.world.cluster(&metadata.namespace, self.cluster_name);
        let cluster = cluster.map(|cluster| LiveCluster::new(cluster, self.world));
        let scene = self.scene(cluster.as_ref());
        let stored = Stored::read(metadata, memory, self.world);
        let mut supervision = Supervision::open(&scene, &stored, std::mem::take(memory), actions);
        // Without the finalizer, a workload that is being deleted may go before any write.
        let may_stay = !metadata.is_deleting() || metadata.has_finalizer(keys::CALLS_FINALIZER);
        if may_stay && !actions.writes_objects() {
            let choices = self.hold_round(&scene, &mut supervision, actions);
            let saved = self.save(&scene, &mut supervision, actions);
            // An author must not keep a cluster running by leaving no room for the record.
            let may_act = !matches!(saved, Err(WriteError::Unavailable));
            if may_act && let Some((policy, action)) = choices.cluster {
                act_on(self.kind, metadata, action, &policy, actions);
            }
        }
        *memory = supervision.finish(&scene, false);
        stored.record.outputs()
    }

    fn scene<'s>(&'s self, cluster: Option<&'s LiveCluster>) -> Scene<'s> {
        Scene {
            now: self.now,
            config: self.config,
            world: self.world,
            gate: self.gate,
            kind: self.kind,
            metadata: self.metadata,
            spec: self.spec,
            cluster,
            activity_of: Some(""),
            calling_modes: None,
        }
    }

    fn hold_round(&self, scene: &Scene, supervision: &mut Supervision, actions: &mut Actions) -> Choices {
        if !supervision.needs_round(scene) {
            return Choices::default();
        }
        let is_deleting = self.metadata.is_deleting();
        let can_do_to_cluster = |action| match action {
            ClusterAction::Suspend => !is_deleting && !self.is_suspended,
            ClusterAction::Delete => !is_deleting && self.kind == Supervised::RayCluster,
        };
        let round = Round {
            view: View {
                phase: self.phase().to_owned(),
                ..View::default()
            },
            status: self.status,
            cluster: &|| Some(Json::of(&json!({"spec": (self.cluster_spec)()}))),
            can_hold: false,
            can_end: false,
            can_do_to_cluster: &can_do_to_cluster,
            // There is no failure to retry, so no patch gets this far.
            check_patch: &|_| Ok(()),
            objects: ObjectScope {
                may_write: self.is_accepted && !is_deleting,
                attempt: None,
                workload: self.workload,
            },
        };
        supervision.hold_round(scene, round, actions)
    }

    fn phase(&self) -> &'static str {
        if self.is_suspended {
            "Suspended"
        } else if self.is_ready {
            "Ready"
        } else {
            "Pending"
        }
    }

    /// Puts the write of the record and of the finalizer before the round's other effects. If that write has to wait,
    /// so do they.
    fn save(&self, scene: &Scene, supervision: &mut Supervision, actions: &mut Actions) -> Result<(), WriteError> {
        let needs_finalizer = if self.metadata.is_deleting() {
            supervision.delays_deletion(scene, actions)
        } else {
            supervision.needs_finalizer(scene)
        };
        let mut metadata = Map::new();
        if let Some(annotation) = supervision.changed_annotation(scene) {
            metadata.insert("annotations".to_owned(), json!({keys::SUPERVISION: annotation}));
        }
        if let Some(finalizers) = self.metadata.finalizers_with(keys::CALLS_FINALIZER, needs_finalizer) {
            metadata.insert("finalizers".to_owned(), json!(finalizers));
        }
        if metadata.is_empty() {
            return Ok(());
        }
        let patch = Effect::patch(&self.kind.kind(), self.metadata, json!({"metadata": metadata}));
        if let Err(failure) = actions.attempt_first(patch) {
            actions.retain(|effect| effect.written().is_none());
            actions.warn(&format!("FailedToUpdate{}", self.kind), failure.cause.message);
            return Err(failure.error);
        }
        Ok(())
    }
}

/// Suspends or deletes a cluster or a service, as that policy has chosen. A failure gets a warning.
pub(crate) fn act_on(kind: Supervised, workload: &Meta, action: ClusterAction, policy: &str, actions: &mut Actions) {
    let target = kind.kind().named(&workload.namespace, &workload.name);
    let message = format!("RayPolicy {policy} chose to {action} {target}");
    let (effect, reasons) = match action {
        ClusterAction::Suspend => {
            // The write of the record may come first, and change the version.
            let body = json!({"metadata": {"uid": workload.uid}, "spec": {"suspend": true}});
            let reasons = EventReasons {
                done: "SuspendedByPolicy",
                failed: "FailedToSuspend",
            };
            (Effect::Patch(Draft { target, body }), reasons)
        }
        ClusterAction::Delete => {
            let reasons = EventReasons {
                done: "DeletedByPolicy",
                failed: "FailedToDelete",
            };
            (Effect::delete(&kind.kind(), workload), reasons)
        }
    };
    _ = actions.write(effect, reasons, message);
}
