//! A guest's objects: what has become of them, and making them as the plan asks.

use std::collections::BTreeMap;

use rayprism_api::guest::{Fault, ObjectPolicy, ObjectState, ObservedObject, Plan, PlannedObject, Submitter};
use rayprism_api::job::RecordedObject;
use rayprism_api::planned::PlannedBy;
use rayprism_api::{Json, Kind, Object, ObjectRef, text};
use serde_json::Value;

use super::observe::{Child, Observed, service_of};
use super::outcome::Outcome;
use super::planned::Planned;
use crate::cause::Cause;
use crate::decision::Draft;
use crate::gang::{Gang, SUBMITTER_GROUP};
use crate::guest_objects::{self, MAX_OBJECTS, Owner, object_at, pod_template};
use crate::names::fingerprint;
use crate::world::batch_job_has_ended;

/// A guest may fall back to another object when one is refused, but one that never stops would have us write for ever.
const MAX_REPLACEMENTS: u32 = 5;

/// Adds the objects that exist to the record, and returns what the guest is told of each object that it has planned or
/// had. An object that is recorded and not in the cache is gone, which a live read must confirm.
pub(super) fn track(seen: &Observed, out: &mut Outcome) -> Vec<ObservedObject> {
    // Each of these three loops overrules the one before.
    let mut states = BTreeMap::new();
    for target in &out.memory.planned {
        let state = match out.actions.refusal_of(target) {
            Some(error) => ObjectState::Refused(error),
            None => ObjectState::Pending,
        };
        states.insert(target.clone(), state);
    }
    for target in recorded(seen, out) {
        states.insert(target, ObjectState::Gone);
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

    let mut observed = Vec::new();
    for (target, state) in states {
        if state == ObjectState::Gone {
            out.actions.confirm_absent(target.clone());
        }
        observed.push(ObservedObject {
            kind: target.kind,
            name: target.name,
            state,
        });
    }
    observed
}

/// Returns the objects that the record names. The job's author can edit it, so only those count that the guest could
/// have had made.
fn recorded(seen: &Observed, out: &Outcome) -> Vec<ObjectRef> {
    let kinds = seen.ready_guest().map(|guest| guest.kinds()).unwrap_or_default();
    let of_allowed_kinds = out.record.objects.iter().filter(|object| kinds.contains(&object.kind));
    let valid = of_allowed_kinds
        .take(MAX_OBJECTS)
        .filter(|object| text::is_dns_subdomain(&object.name));
    valid.map(|object| seen.named(&object.kind, &object.name)).collect()
}

/// Hashes each thing about the objects that an attempt's result could rest on. Of a batch Job, that is only what has
/// ended: its progress is many changes, and no reason to ask Ray again.
pub(super) fn milestones(seen: &Observed, tracked: &[ObservedObject]) -> Vec<u64> {
    let mut milestones = Vec::new();
    for object in tracked {
        let counts = match object.state {
            ObjectState::Pending => false,
            ObjectState::Live { .. } => object.kind != Kind::JOB,
            ObjectState::Gone | ObjectState::Refused(_) => true,
        };
        if counts {
            milestones.push(fingerprint(object));
        }
    }
    for Child { object: job, pods } in seen.batch_jobs() {
        let ending = pods
            .iter()
            .filter(|pod| pod.metadata.is_deleting() || pod.has_ended_container());
        milestones.extend(ending.map(|pod| fingerprint(&Json::of(&pod.status))));
        if job.metadata.is_deleting() || batch_job_has_ended(job) {
            milestones.push(fingerprint(&job.metadata.resource_version));
        }
    }
    milestones
}

/// Returns each of the plan's objects, with where it goes.
fn targets<'p>(seen: &Observed, plan: &'p Plan) -> Vec<(ObjectRef, &'p PlannedObject)> {
    let with_target = |planned: &'p PlannedObject| Some((owner(seen).target_of(&planned.object)?, planned));
    plan.objects.iter().filter_map(with_target).collect()
}

fn owner<'a>(seen: &Observed<'a>) -> Owner<'a> {
    static KIND: Kind = Kind::RAY_JOB;
    Owner {
        kind: &KIND,
        metadata: &seen.job.metadata,
    }
}

fn has_existed(out: &Outcome, target: &ObjectRef) -> bool {
    out.record.objects.iter().any(|object| object.is(target))
}

fn live<'a>(seen: &'a Observed, target: &ObjectRef) -> Option<&'a Object> {
    seen.objects
        .iter()
        .map(|child| &*child.object)
        .find(|live| live.reference() == *target)
}

/// Makes the checks of a plan that the runtime cannot, since they need the attempt's history. A plan is refused if it
/// claims someone else's object, takes the attempt past `MAX_OBJECTS`, or keeps replacing objects that are turned down.
pub(super) fn check(seen: &Observed, out: &mut Outcome, plan: &Plan) -> Result<(), Fault> {
    let targets = targets(seen, plan);
    let mut total = out.record.objects.len();
    for (target, planned) in &targets {
        let failure = seen.memory.pacing.failed_writes.of_write(target);
        let is_taken = failure.is_some_and(|failure| failure.is_name_taken() && seen.now < failure.backoff.retry_at);
        // A name that is taken only holds up a creation, but `apply` is a claim to the object itself.
        if *target == service_of(seen.job) || (is_taken && planned.policy == ObjectPolicy::Apply) {
            return Err(Fault::Refused(format!("{target} belongs to someone else")));
        }
        if planned.policy != ObjectPolicy::Delete && !has_existed(out, target) {
            owner(seen).check_depth(target).map_err(Fault::Refused)?;
            total += 1;
        }
    }
    if total > MAX_OBJECTS {
        return Err(Fault::Refused(format!(
            "an attempt may have {MAX_OBJECTS} objects in all"
        )));
    }
    let targets: Vec<_> = targets.into_iter().map(|(target, _)| target).collect();
    count_replacements(seen, out, &targets)
}

/// Counts a plan that drops an object whose write has failed, and brings a new one. Past `MAX_REPLACEMENTS`, such a
/// plan is refused. The count starts again when none of the last plan's objects has a failed write.
fn count_replacements(seen: &Observed, out: &mut Outcome, targets: &[ObjectRef]) -> Result<(), Fault> {
    let memory = &mut out.memory;
    let failed_writes = &seen.memory.pacing.failed_writes;
    let failed: Vec<_> = memory
        .planned
        .iter()
        .filter_map(|old| Some((old, failed_writes.of_write(old)?)))
        .collect();
    if failed.is_empty() {
        memory.replaced_objects = 0;
        return Ok(());
    }
    let has_new_object = targets.iter().any(|target| !memory.planned.contains(target));
    if has_new_object && let Some((_, failure)) = failed.iter().find(|(old, _)| !targets.contains(old)) {
        if memory.replaced_objects >= MAX_REPLACEMENTS {
            return Err(Fault::Refused(format!(
                "it keeps planning new objects, and each is refused. {}",
                failure.cause
            )));
        }
        memory.replaced_objects += 1;
    }
    Ok(())
}

/// Returns each object that the plan wants to exist.
pub(super) fn drafts(seen: &Observed, plan: &Plan) -> Vec<Draft> {
    let wanted = targets(seen, plan)
        .into_iter()
        .filter(|(_, planned)| planned.policy != ObjectPolicy::Delete);
    wanted
        .map(|(target, planned)| draft(seen, plan, planned, &target))
        .collect()
}

/// Returns the plan's objects that need a write.
pub(super) fn to_be_written(seen: &Observed, out: &Outcome, plan: &Plan) -> Vec<Draft> {
    let mut due = Vec::new();
    for (target, planned) in targets(seen, plan) {
        let live = live(seen, &target);
        let has_existed = has_existed(out, &target);
        let draft = || draft(seen, plan, planned, &target);
        due.extend(guest_objects::draft_if_due(
            &out.actions,
            planned.policy,
            live,
            has_existed,
            draft,
        ));
    }
    due
}

/// Writes and deletes the plan's objects, and remembers which it wants to exist. A plan that is withheld only deletes.
/// Returns the error of the first write that has failed.
pub(super) fn apply(seen: &Observed, out: &mut Outcome, planned: &Planned) -> Result<(), Cause> {
    out.memory.planned.clear();
    let mut result = Ok(());
    for (target, object) in targets(seen, &planned.plan) {
        let live = live(seen, &target);
        if object.policy == ObjectPolicy::Delete {
            if let Some(live) = live {
                delete(seen, out, live);
            }
            continue;
        }
        if planned.withheld.is_none()
            && let Some(draft) = planned.objects.iter().find(|draft| draft.target == target)
        {
            let written = guest_objects::write(&mut out.actions, draft.clone(), live, noun(seen, &target.kind));
            result = result.and(written);
        }
        out.memory.planned.push(target);
    }
    result
}

/// Deletes the object, unless it is already going. A failure gets a warning, and is not returned.
pub(super) fn delete(seen: &Observed, out: &mut Outcome, object: &Object) {
    guest_objects::delete(&mut out.actions, object, noun(seen, &object.kind));
}

/// Completes one of the plan's objects as a child of the job. A Pod template in `spec.template` joins the cluster's gang.
fn draft(seen: &Observed, plan: &Plan, planned: &PlannedObject, target: &ObjectRef) -> Draft {
    let planned_by = PlannedBy {
        is_lasting: plan.extensions.lasting_objects.iter().any(|object| object.is(target)),
        ..PlannedBy::default()
    };
    let mut draft = owner(seen).draft(target, planned.policy, &planned.object, planned_by);
    if let Some(template) = pod_template(&mut draft.body) {
        add_to_gang(seen, template);
    }
    draft
}

/// Adds the template's Pods to the gang of the job's own cluster, if there is a batch scheduler and that cluster
/// exists. A Pod that runs before the cluster must stay out, or it would wait for the cluster for ever.
fn add_to_gang(seen: &Observed, template: &mut Value) {
    if let Some(scheduler) = seen.config.batch_scheduler
        && let Some(own) = seen.cluster.owned()
        && let Some(spec) = own.readable_spec()
    {
        // This is called only to make sure that the annotations are an object.
        object_at(&mut template["metadata"], "annotations");
        let gang = Gang {
            parent: own.metadata(),
            cluster: spec,
            later_pods: &[],
        };
        gang.add_member(scheduler, template, SUBMITTER_GROUP);
    }
}

/// Returns what an event's reason calls an object of that kind. KubeRay has its own word for the submitter.
pub(super) fn noun<'k>(seen: &Observed, kind: &'k Kind) -> &'k str {
    if *kind == Kind::JOB && seen.may_submit_by(Submitter::Job) {
        "RayJobSubmitter"
    } else {
        &kind.kind
    }
}
