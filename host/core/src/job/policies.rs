//! A job under its policies: a review before each attempt, and another before its mode creates or submits anything.

use std::convert::Infallible;
use std::sync::Arc;

use rayprism_api::guest::{ClusterPlan, Fault, Guest, JobView, Plan, Ray, SubmitOutcome};
use rayprism_api::policy::{Admitted, Lifecycle, Mutation};
use rayprism_api::quantity::Resources;
use rayprism_api::{Json, RayCluster, cluster, keys};
use serde_json::{Value, json};

use super::binding::ClusterBinding;
use super::observe::authored_hash;
use super::planned::{Planned, WITHHELD};
use super::{Observed, Outcome, objects, snapshot};
use crate::Draft;
use crate::admission::authored_tags;
use crate::names::fingerprint;
use crate::policy::{Finding, Memo, Problem, Reach, Review, Ruling, Template, Workload, held_by, review, templates_in};

/// Whether the job may start, and if so what its attempt keeps. `out` has that attempt's record.
pub(super) fn admit(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) -> Result<Ruling, Fault> {
    let (ruling, review) = review_job(seen, out, guest)?;
    let ruling = ruling.upholding(&seen.deleted_refusers);
    out.record.admitted = review.filter(|_| seen.policies.enforces()).map(|review| {
        let requests = seen.checked.request.as_ref().zip(review.workload.request.as_ref());
        let request_patch = requests
            .filter(|(before, after)| before != after)
            .map(|(before, after)| json_patch::diff(&before.value(), &after.value()));
        Admitted {
            authored: Lifecycle::of(seen.spec()),
            effective: lifecycle_after(&review),
            request_patch: request_patch.map(|patch| Json::of(&patch)),
            changes: Mutation::abridge(&review.mutations).into(),
        }
    });
    Ok(ruling)
}

fn lifecycle_after(review: &Review) -> Lifecycle {
    serde_json::from_value(review.workload.owner.value()["spec"].take()).unwrap_or_default()
}

fn review_job(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) -> Result<(Ruling, Option<Arc<Review>>), Fault> {
    if let Some(cause) = seen.policies.loading() {
        return Ok((Ruling::loading(&cause), None));
    } else if seen.policies.is_empty() {
        return Ok((Ruling::Admitted, None));
    }
    // A mode may build its Pods from a selected cluster, as the submitter has the head's image.
    let selected = seen.cluster.live().filter(|_| seen.cluster.is_selected()).map(|live| {
        let head = seen.cluster.head().map(|head| &head.metadata.uid);
        (&live.resource.spec, authored_tags(&live.resource.metadata), head)
    });
    let key = fingerprint(&(
        seen.policies.fingerprint(),
        guest.revision(),
        seen.authored_fingerprint(),
        selected,
    ));
    let (mut memo, mut cluster) = (out.memory.reviews.job.clone(), out.memory.reviews.cluster);
    let reviewed = memo.get_or_run(key, seen.now, || {
        let plan = guest.reconcile(&snapshot::first(seen, out, guest))?;
        cluster = cluster_fingerprint(out, &plan);
        let mut review = review(first_workload(seen, out, &plan)?, &seen.policies, seen.config, true);
        // It is kept for as long as the job runs, and these are reviewed again before they are created.
        review.workload.templates.clear();
        Ok(review)
    });
    let review = reviewed?;
    (out.memory.reviews.job, out.memory.reviews.cluster) = (memo, cluster);
    review.warn(&mut out.actions);
    Ok((review.ruling(|_| true), Some(review)))
}

/// Of all that goes into [`planned_cluster`], but for the job.
fn cluster_fingerprint(out: &Outcome, plan: &Plan) -> u64 {
    let patch = if let ClusterPlan::Create(patch) = &plan.cluster {
        patch.text()
    } else {
        "[]"
    };
    fingerprint(&(
        &out.status.ray_cluster_name,
        &out.record.mode,
        out.record.selected,
        patch,
    ))
}

/// What the mode's first plan shows of a new attempt.
fn first_workload(seen: &Observed, out: &Outcome, plan: &Plan) -> Result<Workload, Fault> {
    Ok(Workload {
        cluster: planned_cluster(seen, out, plan)?,
        templates: templates(plan, &objects::drafts(seen, plan)),
        request: seen.checked.request.clone(),
        reach: Reach::ALL,
        ..Workload::of_owner(&seen.job.metadata, seen.spec().clone())
    })
}

/// The cluster of a first plan as the policies would have it, unless they object.
pub(super) fn mutated_cluster(seen: &Observed, out: &Outcome, plan: &Plan) -> Option<RayCluster> {
    let review = review(
        first_workload(seen, out, plan).ok()?,
        &seen.policies,
        seen.config,
        false,
    );
    (review.ruling(|_| true) == Ruling::Admitted).then_some(review.workload.cluster)?
}

pub(super) fn planned_cluster(seen: &Observed, out: &Outcome, plan: &Plan) -> Result<Option<RayCluster>, Fault> {
    let Some(spec) = seen.spec().ray_cluster_spec.as_deref().filter(|_| !out.record.selected) else {
        return Ok(None);
    };
    let desired = snapshot::desired_cluster(&snapshot::cluster_metadata(seen, out), spec);
    let patch = if let ClusterPlan::Create(patch) = &plan.cluster {
        patch.clone()
    } else {
        Json::of(&json!([]))
    };
    cluster::patched(&desired, &patch)
        .map(Some)
        .map_err(|cause| Fault::Refused(cause.to_string()))
}

/// Those of the objects, in their order, and then the later Pods.
fn templates(plan: &Plan, objects: &[Draft]) -> Vec<Template> {
    let of_object = |Draft { target, body }: &Draft| {
        let template = |(pointer, count): (String, u64)| Template {
            name: format!("{}/{}{}", target.kind.kind, target.name, pointer.replace('/', ".")),
            template: body.pointer(&pointer).cloned().unwrap_or_default().into(),
            count,
        };
        Vec::from_iter(templates_in(body).into_iter().map(template))
    };
    let later = plan.later_pods.iter().map(|it| Template {
        name: "submitter".to_owned(),
        template: it.value().into(),
        count: 1,
    });
    objects.iter().flat_map(of_object).chain(later).collect()
}

/// Mutates what the plan is about to create, or objects to it. What exists already is reported, and left alone.
pub(super) fn enforce(
    seen: &Observed,
    out: &mut Outcome,
    guest: &dyn Guest,
    planned: &mut Planned,
    ray: &Ray,
) -> Result<(), Fault> {
    let is_active = out.status.phase.is_active() && !seen.job.metadata.is_deleting();
    let (ruling, of_job) = if is_active {
        review_job(seen, out, guest)?
    } else {
        (Ruling::Admitted, None)
    };
    if is_active {
        out.status.set_policy_health(&ruling);
    }
    let Planned { plan, objects, .. } = &*planned;
    let wants_cluster = is_active
        && matches!(
            (&plan.cluster, &seen.cluster),
            (ClusterPlan::Create(_), ClusterBinding::Owned(None))
        );
    let is_unsubmitted =
        ray.job.record().is_none() && ray.job != JobView::Lost && ray.submit != SubmitOutcome::Accepted;
    let request = plan.submit.clone().filter(|_| is_active && is_unsubmitted);
    let is_covered = !seen.policies.is_empty() || !seen.deleted_refusers.is_empty();
    let has_pods = is_covered && objects.iter().any(|draft| !templates_in(&draft.body).is_empty());
    if !is_covered || !(wants_cluster || has_pods || request.is_some()) {
        out.memory.reviews.plan = Memo::default();
        // A running attempt goes on, but says what its successor would be refused for.
        matches!(ruling, Ruling::Refused { .. }).then(|| ruling.objection(&mut out.actions));
        return Ok(());
    }

    let request = request.or_else(|| snapshot::request(seen, out));
    let is_same_cluster = !wants_cluster || out.memory.reviews.cluster == cluster_fingerprint(out, plan);
    let known = of_job.filter(|review| !has_pods && is_same_cluster && review.workload.request == request);
    let cluster = if wants_cluster && known.is_none() {
        planned_cluster(seen, out, plan)?
    } else {
        None
    };
    let ruling = match (ruling, seen.policies.loading()) {
        (Ruling::Admitted, Some(cause)) => Ruling::loading(&cause),
        (Ruling::Admitted, None) if !seen.policies.is_empty() => {
            let review = known.unwrap_or_else(|| review_plan(seen, out, planned, cluster, request));
            planned.cluster = review.workload.cluster.clone().filter(|_| wants_cluster);
            if let Some(RayCluster { metadata, spec, .. }) =
                planned.cluster.as_ref().filter(|_| review.findings.is_empty())
            {
                // Its text comes from a parsed spec, so this is its `spec_fingerprint`.
                out.memory.reviews.approval = Some(seen.policies.approval(seen.job, metadata, fingerprint(spec)));
            }
            if seen.policies.enforces() {
                put_back(&review, &mut planned.objects);
            }
            review.ruling(|_| true)
        }
        (ruling, _) => ruling,
    };
    let ruling = ruling.upholding(&seen.deleted_refusers);
    out.record.policy_refusal = ruling.refusal(&out.record.policy_refusal, || authored_hash(seen.job));
    out.status.set_policy_health(&ruling);
    planned.objection = ruling.objection(&mut out.actions).map(|objection| match ruling {
        Ruling::Refused { .. } => format!("{}: {objection}", WITHHELD),
        _ => objection,
    });
    Ok(())
}

/// `new_cluster` is the cluster that is about to be created, if one is.
fn review_plan(
    seen: &Observed,
    out: &mut Outcome,
    planned: &Planned,
    new_cluster: Option<RayCluster>,
    request: Option<Json>,
) -> Arc<Review> {
    let mut workload = Workload {
        reach: Reach {
            cluster: new_cluster.is_some(),
            cluster_templates: new_cluster.is_some(),
            ..Reach::default()
        },
        cluster: new_cluster,
        templates: templates(&planned.plan, &planned.objects),
        request,
        reserved: reserved(seen, &planned.objects),
        ..Workload::of_owner(
            &seen.job.metadata,
            out.record.lifecycle(seen.spec()).applied_to(seen.spec()),
        )
    };
    if let Some(own) = seen.cluster.owned() {
        workload = workload.with_live(&own.resource);
    }
    let templates = Vec::from_iter(workload.templates.iter().map(|it| (&it.name, &it.template, it.count)));
    let cluster = workload
        .cluster
        .as_ref()
        .map(|it| (&it.spec, &it.metadata.labels, &it.metadata.annotations));
    let reserved = Json::of(&workload.reserved.quantities());
    let key = fingerprint(&(
        seen.policies.fingerprint(),
        &workload.owner,
        cluster,
        templates,
        &workload.request,
        reserved,
    ));
    let run = || Ok::<_, Infallible>(review(workload, &seen.policies, seen.config, false));
    let Ok(review) = out.memory.reviews.plan.get_or_run(key, seen.now, run);
    review
}

/// A cap is on all of a job's objects together, however many plans they came in.
fn reserved(seen: &Observed, replaced: &[Draft]) -> Resources {
    let objects = seen.objects.iter().map(|child| child.object.clone());
    held_by(objects.filter(|it| replaced.iter().all(|draft| draft.target != it.reference())))
}

/// Puts the reviewed templates in the objects that they came from.
fn put_back(review: &Review, objects: &mut [Draft]) {
    let mut reviewed = review.workload.templates.iter().zip(&review.template_resources);
    for Draft { body, .. } in objects {
        let (places, mut held) = (templates_in(body), Resources::default());
        for ((pointer, _), (Template { template, .. }, resources)) in places.iter().zip(&mut reviewed) {
            body.pointer_mut(pointer)
                .into_iter()
                .for_each(|place: &mut Value| *place = Value::clone(template));
            held.add(resources, 1);
        }
        if !places.is_empty() {
            objects::annotate(body, keys::RESOURCES, Json::of(&held.quantities()).text());
        }
    }
}

/// Takes in an edit to the job's deadlines or clean-up, once its policies have no objection to the job's own fields.
pub(super) fn review_edit(seen: &Observed, out: &mut Outcome) {
    let authored = Lifecycle::of(seen.spec());
    if out
        .record
        .admitted
        .as_ref()
        .is_none_or(|admitted| admitted.authored == authored)
        || seen.policies.loading().is_some()
    {
        return;
    }
    let planned = || planned_cluster(seen, out, &Plan::default()).ok().flatten();
    let cluster = seen
        .cluster
        .owned()
        .map(|own| RayCluster::clone(&own.resource))
        .or_else(planned);
    let reach = Reach {
        lifecycle: true,
        ..Reach::default()
    };
    let workload = Workload {
        reach,
        ..Workload::of_owner(&seen.job.metadata, seen.spec().clone())
    };
    let workload = cluster.iter().fold(workload, Workload::with_live);
    let key = fingerprint(&(seen.policies.fingerprint(), &workload.owner));
    let run = || Ok::<_, Infallible>(review(workload, &seen.policies, seen.config, false));
    let Ok(review) = out.memory.reviews.edit.get_or_run(key, seen.now, run);
    let is_of_owner = |finding: &Finding| !matches!(finding.problem, Problem::Violation { of_pods: true, .. });
    match (review.ruling(is_of_owner), &mut out.record.admitted) {
        (Ruling::Admitted, Some(admitted)) => {
            (admitted.authored, admitted.effective) = (authored, lifecycle_after(&review))
        }
        (ruling, _) => _ = ruling.objection(&mut out.actions),
    }
}
