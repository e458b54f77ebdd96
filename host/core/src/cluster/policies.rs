//! A cluster under its policies. Every Ray Pod is made here, so this is the check that nothing gets round.

use std::convert::Infallible;
use std::sync::Arc;

use rayprism_api::guest::Fault;
use rayprism_api::policy::Mutation;
use rayprism_api::{AttemptRecord, Json, Kind, RayJob, RayJobSpec};

use super::observe::{Accepted, authored_hash, shape};
use super::outcome::Clearance;
use super::{Observed, Outcome};
use crate::admission::authored_tags;
use crate::names::fingerprint;
use crate::policy::{Finding, Memo, Problem, Review, Ruling, Workload, review, save_refusal, stored_refusal};

pub(super) fn clear(seen: &Observed, out: &mut Outcome) {
    let (cluster, earlier) = (seen.cluster, stored_refusal(&seen.cluster.metadata));
    let present = || Accepted {
        spec: cluster.spec.clone(),
        labels: seen.authored().labels.clone(),
    };
    // What is first seen has not been edited, as far as anyone can tell.
    if earlier.policies.is_empty() {
        out.accepted.get_or_insert_with(present);
    }
    let reviewed = review_once(seen, out);
    let is_established = || {
        let is_same = |Accepted { spec, labels }: &Accepted| {
            let is_same_shape = || spec.parse("spec").is_ok_and(|it| shape(&it) == shape(&seen.spec));
            // A service holds a refused edit back itself, and its cluster must go on serving.
            let has_same_labels = seen.service.is_some() || *labels == seen.authored().labels;
            has_same_labels && (spec.text() == cluster.spec.text() || is_same_shape())
        };
        (!seen.pods.is_empty() || !cluster.status.head.pod_name.is_empty())
            && out.accepted.as_ref().is_some_and(is_same)
    };
    let ruling = match (seen.policies.loading(), &reviewed) {
        (Some(cause), _) => Ruling::loading(&cause),
        (None, Some(review)) => review.ruling(|_| true),
        (None, None) => Ruling::Admitted,
    };
    let ruling = ruling.upholding(&seen.deleted_refusers);
    let is_established = ruling != Ruling::Admitted && is_established();
    let ruling = match &reviewed {
        Some(review) if is_established => rule_on_established(seen, review).upholding(&seen.deleted_refusers),
        _ => ruling,
    };
    if ruling == Ruling::Admitted {
        out.accepted = Some(present());
    }
    // Deleting a new policy does release a cluster that was running before it came.
    if !is_established || ruling == Ruling::Admitted {
        let refusal = ruling.refusal(&earlier, || authored_hash(cluster, &seen.spec));
        save_refusal(&mut out.actions, &Kind::RAY_CLUSTER, &cluster.metadata, &refusal);
    }

    let mutated = reviewed.filter(|review| !review.mutations.is_empty());
    let is_refused = matches!(ruling, Ruling::Refused { .. });
    out.clearance = Clearance {
        objection: match ruling {
            Ruling::Waits { message, .. } if is_established => Some(message),
            ruling => ruling.objection(&mut out.actions),
        },
        is_refused,
        is_established,
        spec: mutated
            .as_ref()
            .and_then(|review| review.workload.cluster.as_ref()?.spec.parse("spec").ok()),
        mutations: mutated
            .iter()
            .flat_map(|review| &review.mutations)
            .take(Mutation::RECORDED)
            .cloned()
            .collect(),
    };
}

/// Neither a new rule about labels or deadlines, nor a policy that is broken, is a reason to let a running cluster lose
/// its workers one by one.
fn rule_on_established(seen: &Observed, review: &Review) -> Ruling {
    let is_of_pods = |finding: &Finding| match &finding.problem {
        Problem::Violation { of_pods, .. } => *of_pods,
        // Its Pods are mutated one by one, and would lack what this guest gave the others.
        Problem::Fault(fault) => finding.is_deleted || (seen.job.is_none() && !matches!(fault, Fault::Unavailable(_))),
    };
    match review
        .findings
        .iter()
        .any(|finding| finding.blocks && is_of_pods(finding))
    {
        true => review.ruling(|finding| is_of_pods(finding) || finding.violation().is_none()),
        false => Ruling::Admitted,
    }
}

fn review_once(seen: &Observed, out: &mut Outcome) -> Option<Arc<Review>> {
    if !seen.needs_review() {
        out.review = Memo::default();
    }
    if !seen.needs_review() || seen.policies.loading().is_some() {
        return None;
    }
    let job = seen.job.as_deref();
    let lifecycle = job
        .and_then(AttemptRecord::stored)
        .and_then(|record| record.admitted)
        .map(|it| Json::of(&it));
    let tags = seen
        .owner()
        .into_iter()
        .chain([&seen.cluster.metadata])
        .map(authored_tags);
    let key = (
        seen.policies.fingerprint(),
        &seen.cluster.spec,
        job.map(|job| &job.spec)
            .or(seen.service.as_ref().map(|service| &service.spec)),
        Vec::from_iter(tags),
        lifecycle,
        Json::of(&seen.reserved.quantities()),
    );
    let run = || Ok::<_, Infallible>(review(workload(seen, job), &seen.policies, seen.config, job.is_none()));
    let Ok(review) = out.review.get_or_run(fingerprint(&key), seen.now, run);
    out.review
        .retry_at()
        .into_iter()
        .chain(seen.policies.expires())
        .for_each(|time| out.actions.wake_by(time));
    // An owner has its own warnings, and its cluster those of an edit.
    if seen.owner().is_none() || seen.cluster.metadata.generation > 1 {
        review.warn(&mut out.actions);
    }
    Some(review)
}

/// A job's cluster was mutated when it was created, and keeps that.
fn workload(seen: &Observed, job: Option<&RayJob>) -> Workload {
    let Some(job) = job else {
        return match (Workload::of_cluster(seen.cluster), &seen.pool, &seen.service) {
            (cluster, Some(pool), _) => cluster.in_pool(&pool.metadata),
            (cluster, _, Some(service)) => cluster.in_service(service),
            (cluster, None, None) => cluster,
        };
    };
    let spec: RayJobSpec = job.spec.parse("spec").unwrap_or_default();
    let lifecycle = AttemptRecord::stored(job).unwrap_or_default().lifecycle(&spec);
    let of_job = Workload::of_owner(&job.metadata, lifecycle.applied_to(&spec));
    Workload {
        cluster_field: "spec",
        reserved: seen.reserved.clone(),
        ..of_job.with_live(seen.cluster)
    }
}
