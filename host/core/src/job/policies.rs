//! A job under its policies. It brings three workloads to the gate.
//!
//! | Workload | When | A denial |
//! |---|---|---|
//! | The job, as its mode's first plan shows it | Before and during an attempt | Refuses it, or withholds new work |
//! | New work: what a plan creates or submits | While the plan has any | Withholds that work |
//! | An edit to the job's deadlines or clean-up | Until it is admitted | Lets the edit only tighten them |

use std::sync::Arc;

use rayprism_api::guest::{ClusterPlan, Fault, Guest, JobView, Plan, Ray, SubmitOutcome};
use rayprism_api::policy::{Admitted, Lifecycle, Mutation};
use rayprism_api::quantity::Resources;
use rayprism_api::{Json, RayCluster, cluster};
use serde_json::json;

use super::binding::ClusterBinding;
use super::memory::Reviews;
use super::observe::Observed;
use super::outcome::Outcome;
use super::planned::{Planned, withheld_for};
use super::{mode_extensions, objects, snapshot};
use crate::decision::Draft;
use crate::guest_objects;
use crate::policy::{
    Checked, Hold, LastReview, PolicyFailure, Reach, Review, Template, Workload, held_by, templates_in,
};

/// What a plan is about to create or submit, besides its objects.
struct NewWork {
    creates_cluster: bool,
    request: Option<Json>,
}

/// Says whether the attempt in `out.record` may start, and records there what the policies have set for it.
pub(super) fn admit(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) -> Result<Result<(), Hold>, Fault> {
    let checked = check_job(seen, out, guest)?;
    if let Some(review) = &checked.review
        && seen.gate.selection.enforces()
    {
        out.record.admitted = Some(Admitted {
            authored: Lifecycle::of(seen.spec()),
            effective: lifecycle_after(review),
            request_patch: request_patch(seen, review),
            changes: Mutation::abridge(&review.mutations).into(),
        });
    }
    Ok(checked.permission)
}

fn lifecycle_after(review: &Review) -> Lifecycle {
    serde_json::from_value(review.workload.owner.value()["spec"].take()).unwrap_or_default()
}

/// Returns the JSON Patch that leads from the job's request to the mutated one, if they differ.
fn request_patch(seen: &Observed, review: &Review) -> Option<Json> {
    let before = seen.checked.request.as_ref()?;
    let after = review.workload.request.as_ref()?;
    (before != after).then(|| Json::of(&json_patch::diff(&before.value(), &after.value())))
}

fn check_job(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) -> Result<Checked, Fault> {
    if let Some(checked) = seen.gate.check_without_review(&mut out.memory.reviews.job) {
        return Ok(checked);
    }
    let plan = first_plan(seen, out, guest)?;
    check_first_plan(seen, out, &plan)
}

/// Returns what the mode plans at the start of this attempt, for the job as it stands now.
fn first_plan(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) -> Result<Arc<Plan>, Fault> {
    let mut first = snapshot::first(seen, out, guest);
    let Reviews {
        first_plan: last_plan,
        first_lookups,
        ..
    } = &mut out.memory.reviews;
    mode_extensions::plan_with_lookups(seen, guest, first_lookups, &mut first, |first| {
        let inputs_hash = snapshot::fingerprint_without_time(guest, first);
        if let Some(known) = last_plan.get(inputs_hash) {
            return Ok(known.clone());
        }
        let plan = Arc::new(guest.reconcile(first)?);
        last_plan.remember(inputs_hash, plan.clone());
        Ok(plan)
    })
}

fn check_first_plan(seen: &Observed, out: &mut Outcome, plan: &Plan) -> Result<Checked, Fault> {
    let workload = Workload {
        cluster: planned_cluster(seen, out, plan)?,
        templates: templates(plan, &objects::drafts(seen, plan)),
        request: seen.checked.request.clone(),
        reach: Reach::ALL,
        ..Workload::of_job_alone(&seen.job.metadata, seen.spec().clone())
    };
    Ok(seen
        .gate
        .check(&mut out.memory.reviews.job, &mut out.actions, || workload))
}

/// Returns the cluster of a first plan after the policies' mutations, unless the policies hold it.
pub(super) fn mutated_cluster(seen: &Observed, out: &mut Outcome, plan: &Plan) -> Option<RayCluster> {
    let checked = check_first_plan(seen, out, plan).ok()?;
    checked.permission.ok()?;
    checked.review?.workload.cluster.clone()
}

/// Returns the job's own cluster after the plan's patch. A job that selects a cluster has none.
pub(super) fn planned_cluster(seen: &Observed, out: &Outcome, plan: &Plan) -> Result<Option<RayCluster>, Fault> {
    let Some(spec) = seen.spec().ray_cluster_spec.as_deref() else {
        return Ok(None);
    };
    if out.record.selected {
        return Ok(None);
    }
    let desired = snapshot::desired_cluster(&snapshot::cluster_metadata(seen, out), spec);
    let patch = match &plan.cluster {
        ClusterPlan::Create(patch) => patch.clone(),
        _ => Json::of(&json!([])),
    };
    let patched = cluster::patched(&desired, &patch).map_err(|violation| Fault::Refused(violation.to_string()))?;
    Ok(Some(patched))
}

/// Returns the Pod templates in `objects`, in their order, and then those that the plan announces for later.
fn templates(plan: &Plan, objects: &[Draft]) -> Vec<Template> {
    let mut templates = guest_objects::templates(objects);
    for later in &plan.later_pods {
        templates.push(Template {
            name: "submitter".to_owned(),
            template: later.value().into(),
            count: 1,
        });
    }
    templates
}

/// Mutates what the plan is about to create, or withholds it. What exists already is reported, and left alone.
pub(super) fn enforce(
    seen: &Observed,
    out: &mut Outcome,
    guest: &dyn Guest,
    planned: &mut Planned,
    ray: &Ray,
) -> Result<(), Fault> {
    let mut permission = Ok(());
    if is_active(seen, out) {
        permission = check_job(seen, out, guest)?.permission;
        out.status.set_policies_met(&permission);
    }
    let Some(work) = new_work(seen, out, planned, ray) else {
        out.memory.reviews.new_work = LastReview::default();
        // A running attempt goes on, but says what the next one would be denied for.
        if let Err(denial @ Hold::Denied { .. }) = &permission {
            denial.warn(&mut out.actions);
        }
        return Ok(());
    };
    if permission.is_ok() {
        permission = check_new_work(seen, out, planned, work)?;
    }
    out.record.policy_refusal = seen.gate.denial_to_store(&permission);
    out.status.set_policies_met(&permission);
    if let Err(hold) = permission {
        hold.warn(&mut out.actions);
        planned.withheld = Some(if hold.is_denial() {
            withheld_for(hold.cause())
        } else {
            hold.cause().clone()
        });
    }
    Ok(())
}

/// An attempt that is ending can still create objects, but it gets no cluster and submits nothing.
fn is_active(seen: &Observed, out: &Outcome) -> bool {
    out.status.phase.is_active() && !seen.job.metadata.is_deleting()
}

/// Returns `None` if the plan has nothing for the policies to see.
fn new_work(seen: &Observed, out: &Outcome, planned: &Planned, ray: &Ray) -> Option<NewWork> {
    if seen.gate.is_open() {
        return None;
    }
    let plan = &planned.plan;
    let is_active = is_active(seen, out);
    let lacks_cluster = matches!(seen.cluster, ClusterBinding::Owned(None));
    let is_unsubmitted =
        ray.job.record().is_none() && ray.job != JobView::Lost && ray.submit != SubmitOutcome::Accepted;
    let work = NewWork {
        creates_cluster: is_active && lacks_cluster && matches!(plan.cluster, ClusterPlan::Create(_)),
        request: if is_active && is_unsubmitted {
            plan.submit.clone()
        } else {
            None
        },
    };
    let creates_pods = planned
        .objects
        .iter()
        .any(|draft| !templates_in(&draft.body).is_empty());
    (work.creates_cluster || work.request.is_some() || creates_pods).then_some(work)
}

/// Says whether the work may go ahead, and puts the policies' mutations into `planned`.
fn check_new_work(
    seen: &Observed,
    out: &mut Outcome,
    planned: &mut Planned,
    work: NewWork,
) -> Result<Result<(), Hold>, Fault> {
    // The deadlines and the request stay as they were when the attempt started.
    let spec = out.record.lifecycle(seen.spec()).applied_to(seen.spec());
    let mut workload = Workload {
        templates: templates(&planned.plan, &planned.objects),
        request: work.request.or_else(|| snapshot::request(seen, out)),
        reserved: held_by_other_objects(seen, &planned.objects),
        should_warn_author: false,
        ..Workload::of_job_alone(&seen.job.metadata, spec)
    };
    if work.creates_cluster {
        workload.cluster = planned_cluster(seen, out, &planned.plan)?;
        workload.reach = Reach::CLUSTER;
    } else if let Some(own) = seen.cluster.owned() {
        workload = workload.with_cluster(&own.resource);
    }

    let checked = seen
        .gate
        .check(&mut out.memory.reviews.new_work, &mut out.actions, || workload);
    if let Some(review) = &checked.review {
        if work.creates_cluster {
            planned.cluster.clone_from(&review.workload.cluster);
        }
        if seen.gate.selection.enforces() {
            guest_objects::put_back_templates(review, &mut planned.objects);
        }
    }
    Ok(checked.permission)
}

/// Returns the job as it runs with these deadlines, for a review of the Pods that a supervisor adds to it.
pub(super) fn as_it_runs(seen: &Observed, lifecycle: Lifecycle) -> Workload {
    let workload = Workload {
        reserved: held_by_other_objects(seen, &[]),
        ..Workload::of_job_alone(&seen.job.metadata, lifecycle.applied_to(seen.spec()))
    };
    match seen.cluster.owned() {
        Some(own) => workload.with_cluster(&own.resource),
        None => workload,
    }
}

/// A cap is on all of a job's objects together, however many plans they came in.
fn held_by_other_objects(seen: &Observed, drafts: &[Draft]) -> Resources {
    let objects = seen.objects.iter().map(|child| child.object.clone());
    held_by(objects.filter(|object| drafts.iter().all(|draft| draft.target != object.reference())))
}

/// Takes in an edit to the job's deadlines or clean-up, if its policies have nothing against the job's own fields.
pub(super) fn check_lifecycle_edit(seen: &Observed, out: &mut Outcome) {
    let authored = Lifecycle::of(seen.spec());
    let is_edited = out
        .record
        .admitted
        .as_ref()
        .is_some_and(|admitted| admitted.authored != authored);
    if !is_edited || has_invalid_lifecycle(seen) {
        return;
    }
    match review_lifecycle(seen, out, |failure| !failure.is_violation_of_pods()) {
        Ok(effective) => {
            let admitted = out.record.admitted.get_or_insert_default();
            admitted.authored = authored;
            admitted.effective = effective;
        }
        Err(hold) => hold.warn(&mut out.actions),
    }
}

/// Returns what the policies make of the deadlines and the clean-up that the job has now, going by the failures for
/// which `counts` is true.
pub(super) fn review_lifecycle(
    seen: &Observed,
    out: &mut Outcome,
    counts: impl Fn(&PolicyFailure) -> bool,
) -> Result<Lifecycle, Hold> {
    // The host takes a deadline that is not positive for none, and so must the policies.
    let mut spec = seen.spec().clone();
    spec.active_deadline_seconds.take_if(|seconds| *seconds <= 0);
    spec.pre_running_deadline_seconds.take_if(|seconds| *seconds <= 0);
    let mut workload = Workload {
        reach: Reach::LIFECYCLE,
        should_warn_author: false,
        ..Workload::of_job_alone(&seen.job.metadata, spec)
    };
    match seen.cluster.owned() {
        Some(own) => workload = workload.with_cluster(&own.resource),
        None => workload.cluster = planned_cluster(seen, out, &Plan::default()).ok().flatten(),
    }

    let checked = seen
        .gate
        .check(&mut out.memory.reviews.lifecycle, &mut out.actions, || workload);
    let Some(review) = &checked.review else {
        return checked.permission.map(|()| Lifecycle::of(seen.spec()));
    };
    review.permission_considering(counts)?;
    Ok(lifecycle_after(review))
}

/// An edit that the host's own rules refuse is never taken in, whatever the policies would say.
fn has_invalid_lifecycle(seen: &Observed) -> bool {
    seen.checked
        .violations
        .iter()
        .any(|violation| is_lifecycle_field(&violation.field))
}

pub(super) fn is_lifecycle_field(path: &str) -> bool {
    path.strip_prefix("spec.")
        .is_some_and(|field| Lifecycle::FIELDS.contains(&field))
}
