//! A guest's objects: what became of them, and making them so.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayprism_api::guest::{Fault, Guest, Identity, ObjectPolicy, ObjectState, ObservedObject, Plan, PlannedObject};
use rayprism_api::job::RecordedObject;
use rayprism_api::json::Json;
use rayprism_api::keys;
use rayprism_api::object::{Kind, Object, ObjectRef};
use rayprism_api::pod::Pod;
use serde_json::{Value, json};

use super::Pass;
use crate::cluster::obstacle;
use crate::effect::{Draft, Effect};
use crate::gang::{Gang, SUBMITTER_GROUP};
use crate::memory::fingerprint;
use crate::names;
use crate::world::batch_job_has_ended;

/// Over a whole attempt. The record names each, and must stay small.
const MAX_OBJECTS: usize = 256;

impl Pass<'_> {
    /// The job's live objects, other than the host's own.
    ///
    /// The record cannot add a kind, or its author could make the operator watch any.
    pub(super) fn live_objects(&self, guest: Option<&dyn Guest>) -> Vec<Arc<Object>> {
        let recorded = self.record.objects.iter().map(|object| object.kind.clone());
        let harmless = recorded.filter(|kind| [Kind::CONFIG_MAP, Kind::SERVICE].contains(kind));
        let kinds: BTreeSet<_> = guest.into_iter().flat_map(Guest::kinds).chain(harmless).chain([Kind::JOB]).collect();
        let (job, hosts) = (&self.seen.job.metadata, self.service_ref());
        let owned = kinds.iter().flat_map(|kind| self.seen.world.owned(kind, job));
        owned.filter(|object| object.metadata.is_controlled_by(job) && object.reference() != hosts).collect()
    }

    pub(super) fn observe_objects(&mut self, guest: Option<&dyn Guest>) -> Vec<ObservedObject> {
        let mut states = BTreeMap::new();
        for target in &self.memory.planned {
            let refusal = self.memory.refusals.get(target);
            states.insert(
                target.clone(),
                refusal.map_or(ObjectState::Pending, |it| ObjectState::Refused(it.message.clone())),
            );
        }
        let kinds = guest.map(Guest::kinds).unwrap_or_default();
        for RecordedObject { kind, name } in
            self.record.objects.iter().filter(|it| kinds.contains(&it.kind)).take(MAX_OBJECTS)
        {
            if rayprism_api::text::is_dns_subdomain(name) {
                states.insert(kind.named(&self.seen.job.metadata.namespace, name), ObjectState::Gone);
            }
        }
        for object in self.live_objects(guest) {
            let recorded = RecordedObject { kind: object.kind.clone(), name: object.metadata.name.clone() };
            if !self.record.objects.contains(&recorded) {
                self.record.objects.push(recorded);
            }
            let pods = self.pods_of(&object).iter().map(Json::of).collect();
            states.insert(object.reference(), ObjectState::Live { object: Json::of(&object), pods });
        }
        let gone = states.iter().filter(|(_, state)| **state == ObjectState::Gone);
        self.decision.effects.extend(gone.map(|(target, _)| Effect::ConfirmAbsent(target.clone())));
        states.into_iter().map(|(ObjectRef { kind, name, .. }, state)| ObservedObject { kind, name, state }).collect()
    }

    /// What there is in `observed` that a verdict could rest on. Of a Job that is only what has ended: its progress
    /// is many changes, and no reason to ask Ray again.
    pub(super) fn outcomes(&self, observed: &[ObservedObject]) -> Vec<u64> {
        let others = observed.iter().filter(|object| match object.state {
            ObjectState::Pending => false,
            ObjectState::Live { .. } => object.kind != Kind::JOB,
            ObjectState::Gone | ObjectState::Refused(_) => true,
        });
        let mut outcomes: Vec<_> = others.map(fingerprint).collect();
        for job in self.live_objects(None).iter().filter(|object| object.kind == Kind::JOB) {
            let pods = self.pods_of(job);
            let ending = pods.iter().filter(|pod| pod.metadata.is_deleting() || pod.is_partly_over());
            outcomes.extend(ending.map(|pod| fingerprint(&Json::of(&pod.status))));
            if job.metadata.is_deleting() || batch_job_has_ended(job) {
                outcomes.push(fingerprint(&job.metadata.resource_version));
            }
        }
        outcomes
    }

    fn pods_of(&self, object: &Object) -> Vec<Arc<Pod>> {
        let mut pods = self.seen.world.pods(&object.metadata);
        pods.sort_by_key(|pod| pod.metadata.creation_timestamp.clone());
        pods
    }

    /// What holds up the newest Pod of one of the job's Jobs.
    pub(super) fn pod_obstacle(&self) -> Option<String> {
        self.live_objects(None).iter().find_map(|object| obstacle(self.pods_of(object).last()?))
    }

    fn target_of(&self, planned: &PlannedObject) -> Option<ObjectRef> {
        let identity: Identity = planned.object.parse("").ok()?;
        Some(identity.kind().named(&self.seen.job.metadata.namespace, &identity.metadata.name))
    }

    /// The part of the plan check that needs to know whose an object is.
    pub(super) fn check_ownership(&mut self, plan: Plan) -> Result<Plan, Fault> {
        let mut total = self.record.objects.len();
        for planned in &plan.objects {
            let Some(target) = self.target_of(planned) else { continue };
            // A name that is taken only holds up a creation, but `apply` is a claim to the object itself.
            let clash = self.memory.refusals.get(&target).filter(|refusal| refusal.held_by.is_some());
            let is_foreign = clash.is_some_and(|clash| self.seen.now < clash.backoff.retry_at);
            if target == self.service_ref() || (is_foreign && planned.policy == ObjectPolicy::Apply) {
                return Err(Fault::Refused(format!("{target} belongs to someone else")));
            }
            total += usize::from(planned.policy != ObjectPolicy::Delete && !self.has_existed(&target));
        }
        match total > MAX_OBJECTS {
            true => Err(Fault::Refused(format!("an attempt may have {MAX_OBJECTS} objects in all"))),
            false => Ok(plan),
        }
    }

    fn has_existed(&self, target: &ObjectRef) -> bool {
        self.record.objects.iter().any(|seen| seen.kind == target.kind && seen.name == target.name)
    }

    /// Does all of the plan that concerns neither the cluster, Ray nor the phase. Returns the first refusal.
    pub(super) fn apply_objects(&mut self, plan: &Plan) -> Option<String> {
        self.record.state.clone_from(&plan.state);
        self.honour_wake_request(plan);
        plan.events.iter().for_each(|event| self.memory.notices.raise(event.clone(), &mut self.decision));
        self.memory.planned.clear();
        let refusals: Vec<_> = plan.objects.iter().filter_map(|planned| self.apply_object(planned)).collect();
        refusals.into_iter().next()
    }

    fn apply_object(&mut self, planned: &PlannedObject) -> Option<String> {
        let target = self.target_of(planned)?;
        let job = &self.seen.job.metadata;
        let live = self.seen.world.find_owned(&target, job).filter(|live| live.metadata.is_controlled_by(job));
        if planned.policy != ObjectPolicy::Delete {
            self.memory.planned.push(target.clone());
        }
        let noun = noun(&target.kind);
        match (planned.policy, live) {
            (_, Some(live)) if live.metadata.is_deleting() => None,
            (ObjectPolicy::Delete, Some(live)) => {
                self.delete_object(&live);
                None
            }
            (ObjectPolicy::Delete, None) | (ObjectPolicy::CreateOnce, Some(_)) => None,
            (ObjectPolicy::CreateOnce, None) if self.has_existed(&target) => None,
            // The plan was made from a stand-in for a request that the spec no longer gives.
            _ if self.request.is_none() => None,
            (_, None) => self.create(self.draft(planned, &target), &noun),
            (ObjectPolicy::Apply, Some(live)) => {
                let mut draft = self.draft(planned, &target);
                // Against the hash of what was applied, since the server adds to the object itself.
                if draft.body["metadata"]["annotations"][keys::APPLIED].as_str()
                    == live.metadata.annotation(keys::APPLIED)
                {
                    return None;
                }
                draft.body["metadata"]["uid"] = json!(live.metadata.uid);
                self.update(Effect::Apply(draft), &noun)
            }
        }
    }

    pub(super) fn delete_object(&mut self, object: &Object) {
        if !object.metadata.is_deleting() {
            let (target, uid) = (object.reference(), object.metadata.uid.clone());
            self.delete(Effect::Delete { target, uid, foreground: object.kind == Kind::JOB }, &noun(&object.kind));
        }
    }

    fn draft(&self, planned: &PlannedObject, target: &ObjectRef) -> Draft {
        let mut body = planned.object.value();
        self.stamp(&mut body);
        if planned.policy == ObjectPolicy::Apply {
            let hash = names::content_hash(&body);
            object_at(&mut body["metadata"], "annotations")[keys::APPLIED] = json!(hash);
        }
        // The labels are also how the operator comes to see the Pods.
        if let Some(template) = body.pointer_mut("/spec/template").filter(|template| template["spec"].is_object()) {
            self.stamp(template);
            self.enrol(template);
        }
        self.child(&target.kind, &target.name, body)
    }

    fn stamp(&self, object: &mut Value) {
        let labels = object_at(object_at(object, "metadata"), "labels");
        labels[keys::ORIGIN_NAME] = json!(self.seen.job.metadata.name);
        labels[keys::ORIGIN_KIND] = json!("RayJob");
        labels[keys::CREATED_BY] = json!(keys::CREATED_BY_VALUE);
    }

    /// Only Pods that start beside a cluster join its gang. One that runs before it would wait for it for ever.
    fn enrol(&self, template: &mut Value) -> Option<()> {
        let (scheduler, cluster) = (self.seen.config.batch_scheduler?, self.own_cluster()?);
        object_at(&mut template["metadata"], "annotations");
        let gang = Gang { parent: &cluster.metadata, cluster: &*self.cluster_spec()?, later_pods: &[] };
        gang.enrol(scheduler, template, SUBMITTER_GROUP);
        Some(())
    }
}

/// KubeRay's event reasons call the Job a submitter.
fn noun(kind: &Kind) -> String {
    if *kind == Kind::JOB { "RayJobSubmitter".to_owned() } else { kind.kind.to_string() }
}

/// `parent[field]`, made an object if the guest put anything else there.
fn object_at<'v>(parent: &'v mut Value, field: &str) -> &'v mut Value {
    if !parent[field].is_object() {
        parent[field] = json!({});
    }
    &mut parent[field]
}
