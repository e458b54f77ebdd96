//! A guest's objects: what became of them, and making them so.

use std::collections::BTreeMap;

use rayprism_api::guest::{Fault, Identity, ObjectPolicy, ObjectState, ObservedObject, Plan, PlannedObject, Submitter};
use rayprism_api::job::RecordedObject;
use rayprism_api::{Json, Kind, Object, ObjectRef, keys, text};
use serde_json::{Value, json};

use super::observe::{Child, service_of};
use super::planned::Planned;
use super::{Observed, Outcome};
use crate::gang::{Gang, SUBMITTER_GROUP};
use crate::names::{content_hash, fingerprint};
use crate::{Draft, Effect, RefusalCause, batch_job_has_ended};

/// Over a whole attempt. The record names each, and must stay small.
const MAX_OBJECTS: usize = 256;
/// A guest may fall back to another object when one is refused, but one that never stops would have us write for ever.
const MAX_REPLACEMENTS: u32 = 5;

/// Records the objects that exist, and returns what the guest is told of all that it has planned.
pub(super) fn track(seen: &Observed, out: &mut Outcome) -> Vec<ObservedObject> {
    let mut states = BTreeMap::new();
    for target in &out.memory.planned {
        // A guest may give up on an object that is refused, and must not for a server that is restarting.
        let refusal = seen
            .memory
            .pacing
            .refusals
            .get(target)
            .filter(|it| it.cause != RefusalCause::Unavailable);
        let state = refusal.map_or(ObjectState::Pending, |it| ObjectState::Refused(it.message.clone()));
        states.insert(target.clone(), state);
    }
    let kinds = seen.ready_guest().map(|guest| guest.kinds()).unwrap_or_default();
    let recorded = out
        .record
        .objects
        .iter()
        .filter(|it| kinds.contains(&it.kind))
        .take(MAX_OBJECTS);
    for RecordedObject { kind, name } in recorded.filter(|it| text::is_dns_subdomain(&it.name)) {
        states.insert(kind.named(&seen.job.metadata.namespace, name), ObjectState::Gone);
    }
    for Child { object, pods } in &seen.objects {
        if !has_existed(out, &object.reference()) {
            out.record.objects.push(RecordedObject {
                kind: object.kind.clone(),
                name: object.metadata.name.clone(),
            });
        }
        let live = ObjectState::Live {
            object: Json::of(object),
            pods: pods.iter().map(Json::of).collect(),
        };
        states.insert(object.reference(), live);
    }
    let gone = states.iter().filter(|(_, state)| **state == ObjectState::Gone);
    gone.for_each(|(target, _)| out.actions.confirm_absent(target.clone()));
    states
        .into_iter()
        .map(|(ObjectRef { kind, name, .. }, state)| ObservedObject { kind, name, state })
        .collect()
}

/// What there is in `tracked` that a verdict could rest on. Of a Job that is only what has ended: its progress is many
/// changes, and no reason to ask Ray again.
pub(super) fn milestones(seen: &Observed, tracked: &[ObservedObject]) -> Vec<u64> {
    let others = tracked.iter().filter(|object| match object.state {
        ObjectState::Pending => false,
        ObjectState::Live { .. } => object.kind != Kind::JOB,
        ObjectState::Gone | ObjectState::Refused(_) => true,
    });
    let mut milestones: Vec<_> = others.map(fingerprint).collect();
    for Child { object: job, pods } in seen.batch_jobs() {
        let ending = pods
            .iter()
            .filter(|pod| pod.metadata.is_deleting() || pod.is_partly_over());
        milestones.extend(ending.map(|pod| fingerprint(&Json::of(&pod.status))));
        if job.metadata.is_deleting() || batch_job_has_ended(job) {
            milestones.push(fingerprint(&job.metadata.resource_version));
        }
    }
    milestones
}

fn targets<'p>(seen: &Observed, plan: &'p Plan) -> Vec<(ObjectRef, &'p PlannedObject)> {
    let with_target = |planned: &'p PlannedObject| {
        let identity: Identity = planned.object.parse("").ok()?;
        Some((
            identity
                .kind()
                .named(&seen.job.metadata.namespace, &identity.metadata.name),
            planned,
        ))
    };
    plan.objects.iter().filter_map(with_target).collect()
}

fn has_existed(out: &Outcome, target: &ObjectRef) -> bool {
    out.record
        .objects
        .iter()
        .any(|object| object.kind == target.kind && object.name == target.name)
}

/// The part of the plan check that needs to know whose an object is, and what the last plan was.
pub(super) fn check(seen: &Observed, out: &mut Outcome, plan: &Plan) -> Result<(), Fault> {
    let (targets, refusals, mut total) = (
        targets(seen, plan),
        &seen.memory.pacing.refusals,
        out.record.objects.len(),
    );
    for (target, planned) in &targets {
        // A name that is taken only holds up a creation, but `apply` is a claim to the object itself.
        let is_foreign = refusals
            .get(target)
            .is_some_and(|it| it.is_name_taken() && seen.now < it.backoff.retry_at);
        if *target == service_of(seen.job) || (is_foreign && planned.policy == ObjectPolicy::Apply) {
            return Err(Fault::Refused(format!("{target} belongs to someone else")));
        }
        total += usize::from(planned.policy != ObjectPolicy::Delete && !has_existed(out, target));
    }
    if total > MAX_OBJECTS {
        return Err(Fault::Refused(format!(
            "an attempt may have {MAX_OBJECTS} objects in all"
        )));
    }
    let memory = &mut out.memory;
    let refused: Vec<_> = memory
        .planned
        .iter()
        .filter_map(|it| Some((it, refusals.get(it)?)))
        .collect();
    let has_new = targets.iter().any(|(target, _)| !memory.planned.contains(target));
    match refused
        .iter()
        .find(|(old, _)| has_new && targets.iter().all(|(target, _)| target != *old))
    {
        Some((_, last)) if memory.replaced_objects >= MAX_REPLACEMENTS => {
            let cause = &last.message;
            return Err(Fault::Refused(format!(
                "it keeps planning new objects, and each is refused. {cause}"
            )));
        }
        Some(_) => memory.replaced_objects += 1,
        None if refused.is_empty() => memory.replaced_objects = 0,
        None => {}
    }
    Ok(())
}

fn live<'a>(seen: &'a Observed, target: &ObjectRef) -> Option<&'a Object> {
    seen.objects
        .iter()
        .map(|child| &*child.object)
        .find(|live| live.reference() == *target)
}

/// Each object that the plan wants to exist.
pub(super) fn drafts(seen: &Observed, plan: &Plan) -> Vec<Draft> {
    let wanted = targets(seen, plan)
        .into_iter()
        .filter(|(_, planned)| planned.policy != ObjectPolicy::Delete);
    wanted.map(|(target, planned)| draft(seen, planned, &target)).collect()
}

/// Those of them that are missing, or not as the plan has them.
pub(super) fn to_be_written(seen: &Observed, out: &Outcome, plan: &Plan) -> Vec<Draft> {
    let if_due = |(target, planned): (ObjectRef, &PlannedObject)| match (planned.policy, live(seen, &target)) {
        (ObjectPolicy::Delete, _) => None,
        (ObjectPolicy::CreateOnce, live) if live.is_some() || has_existed(out, &target) => None,
        (_, None) => Some(draft(seen, planned, &target)),
        (_, Some(live)) if live.metadata.is_deleting() => None,
        // Against the hash of what was planned, since the server and policies add to the object itself.
        (_, Some(live)) => Some(draft(seen, planned, &target)).filter(|draft| {
            draft.body["metadata"]["annotations"][keys::APPLIED].as_str() != live.metadata.annotation(keys::APPLIED)
        }),
    };
    targets(seen, plan).into_iter().filter_map(if_due).collect()
}

/// Only deletes while there is an objection. Returns the first refusal.
pub(super) fn apply(
    seen: &Observed,
    out: &mut Outcome,
    Planned {
        plan,
        objects,
        objection,
        ..
    }: &Planned,
) -> Option<String> {
    out.memory.planned.clear();
    let mut first_refusal = None;
    for (target, planned) in targets(seen, plan) {
        let live = live(seen, &target);
        if planned.policy == ObjectPolicy::Delete {
            live.into_iter().for_each(|live| delete(seen, out, live));
            continue;
        }
        let due = objects
            .iter()
            .find(|draft| draft.target == target && objection.is_none())
            .cloned();
        let refusal = due.and_then(|mut draft| match live {
            None => out.actions.create(draft, noun(seen, &target.kind)),
            Some(live) => {
                draft.body["metadata"]["uid"] = json!(live.metadata.uid);
                out.actions.update(Effect::Apply(draft), noun(seen, &live.kind))
            }
        });
        out.memory.planned.push(target);
        first_refusal = first_refusal.or(refusal);
    }
    first_refusal
}

pub(super) fn delete(seen: &Observed, out: &mut Outcome, object: &Object) {
    if !object.metadata.is_deleting() {
        let (target, uid) = (object.reference(), object.metadata.uid.clone());
        let foreground = object.kind == Kind::JOB;
        out.actions.delete(
            Effect::Delete {
                target,
                uid,
                foreground,
            },
            noun(seen, &object.kind),
        );
    }
}

fn draft(seen: &Observed, planned: &PlannedObject, target: &ObjectRef) -> Draft {
    let mut body = planned.object.value();
    add_origin_labels(seen, &mut body);
    if planned.policy == ObjectPolicy::Apply {
        let hash = content_hash(&body);
        annotate(&mut body, keys::APPLIED, &hash);
    }
    // The labels are also how the operator comes to see the Pods.
    if let Some(template) = body
        .pointer_mut("/spec/template")
        .filter(|template| template["spec"].is_object())
    {
        add_origin_labels(seen, template);
        add_to_gang(seen, template);
    }
    Draft::child(&target.kind, &target.name, (&Kind::RAY_JOB, &seen.job.metadata), body)
}

pub(super) fn annotate(object: &mut Value, key: &str, value: &str) {
    object_at(object_at(object, "metadata"), "annotations")[key] = json!(value);
}

fn add_origin_labels(seen: &Observed, object: &mut Value) {
    let labels = object_at(object_at(object, "metadata"), "labels");
    labels[keys::ORIGIN_NAME] = json!(seen.job.metadata.name);
    labels[keys::ORIGIN_KIND] = json!("RayJob");
    labels[keys::CREATED_BY] = json!(keys::CREATED_BY_VALUE);
}

/// Only Pods that start beside a cluster join its gang. One that runs before it would wait for it for ever.
fn add_to_gang(seen: &Observed, template: &mut Value) -> Option<()> {
    let (scheduler, own) = (seen.config.batch_scheduler?, seen.cluster.owned()?);
    object_at(&mut template["metadata"], "annotations");
    let gang = Gang {
        parent: &own.resource.metadata,
        cluster: own.spec()?,
        later_pods: &[],
    };
    gang.enrol(scheduler, template, SUBMITTER_GROUP);
    Some(())
}

/// What an event's reason calls an object of that kind. KubeRay has a word for the submitter.
pub(super) fn noun<'k>(seen: &Observed, kind: &'k Kind) -> &'k str {
    if *kind == Kind::JOB && seen.may_submit_by(Submitter::Job) {
        "RayJobSubmitter"
    } else {
        &kind.kind
    }
}

/// `parent[field]`, made an object if the guest put anything else there.
fn object_at<'v>(parent: &'v mut Value, field: &str) -> &'v mut Value {
    if !parent[field].is_object() {
        parent[field] = json!({});
    }
    &mut parent[field]
}
