//! A cluster under its policies. Every Ray Pod is made here, so this is the check that nothing gets round.

use std::convert::Infallible;
use std::sync::Arc;

use rayprism_api::guest::Fault;
use rayprism_api::policy::PolicyRefusal;
use rayprism_api::{AttemptRecord, Json, Kind, RayJob, RayJobSpec, keys};
use serde_json::{Value, json};

use super::observe::{Accepted, authored_hash, shape, stored_refusal};
use super::outcome::Clearance;
use super::{Observed, Outcome};
use crate::Effect;
use crate::admission::authored_tags;
use crate::names::fingerprint;
use crate::policy::{Finding, Memo, Problem, Review, Ruling, Workload, review};

/// On the head, for `rayprism explain`.
const RECORDED_MUTATIONS: usize = 16;

pub(super) fn clear(seen: &Observed, out: &mut Outcome) {
    let (cluster, earlier) = (seen.cluster, stored_refusal(seen.cluster));
    let present = || Accepted { spec: cluster.spec.clone(), labels: seen.authored().labels.clone() };
    // What is first seen has not been edited, as far as anyone can tell.
    if earlier.policies.is_empty() {
        out.accepted.get_or_insert_with(present);
    }
    let reviewed = review_once(seen, out);
    let is_established = || {
        let is_same = |Accepted { spec, labels }: &Accepted| {
            let is_same_shape = || spec.parse("spec").is_ok_and(|it| shape(&it) == shape(&seen.spec));
            *labels == seen.authored().labels && (spec.text() == cluster.spec.text() || is_same_shape())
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
        save(seen, out, &earlier, &ruling.refusal(&earlier, || authored_hash(cluster, &seen.spec)));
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
        spec: mutated.as_ref().and_then(|review| review.workload.cluster.as_ref()?.spec.parse("spec").ok()),
        mutations: mutated.iter().flat_map(|review| &review.mutations).take(RECORDED_MUTATIONS).cloned().collect(),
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
    match review.findings.iter().any(|finding| finding.blocks && is_of_pods(finding)) {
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
    let lifecycle = job.and_then(AttemptRecord::stored).and_then(|record| record.admitted).map(|it| Json::of(&it));
    let owners = job.iter().map(|job| &job.metadata).chain(seen.pool.as_ref().map(|pool| &pool.metadata));
    let tags = owners.chain([&seen.cluster.metadata]).map(authored_tags);
    let key = (
        seen.policies.fingerprint(),
        &seen.cluster.spec,
        job.map(|job| &job.spec),
        Vec::from_iter(tags),
        lifecycle,
        Json::of(&seen.reserved.quantities()),
    );
    let run = || Ok::<_, Infallible>(review(workload(seen, job), &seen.policies, seen.config, job.is_none()));
    let Ok(review) = out.review.get_or_run(fingerprint(&key), seen.now, run);
    out.review.retry_at().into_iter().chain(seen.policies.expires()).for_each(|time| out.actions.wake_by(time));
    // A job or a pool has its own warnings, and its cluster those of an edit.
    if (job.is_none() && seen.pool.is_none()) || seen.cluster.metadata.generation > 1 {
        review.warn(&mut out.actions);
    }
    Some(review)
}

/// A job's cluster was mutated when it was created, and keeps that.
fn workload(seen: &Observed, job: Option<&RayJob>) -> Workload {
    let Some(job) = job else {
        return seen.pool.iter().map(|pool| &pool.metadata).fold(Workload::of_cluster(seen.cluster), Workload::in_pool);
    };
    let spec: RayJobSpec = job.spec.parse("spec").unwrap_or_default();
    let lifecycle = AttemptRecord::stored(job).unwrap_or_default().lifecycle(&spec);
    let of_job = Workload::of_owner(&job.metadata, &lifecycle.applied_to(&spec));
    Workload { cluster_field: "spec", reserved: seen.reserved.clone(), ..of_job.with_live(seen.cluster) }
}

fn save(seen: &Observed, out: &mut Outcome, earlier: &PolicyRefusal, refusal: &PolicyRefusal) {
    if refusal != earlier && !seen.cluster.metadata.is_deleting() {
        let text = if refusal.policies.is_empty() { Value::Null } else { json!(Json::of(refusal).text()) };
        let patch = json!({"metadata": {"annotations": {keys::REFUSED_BY: text}}});
        _ = out.actions.attempt(Effect::patch(&Kind::RAY_CLUSTER, &seen.cluster.metadata, patch));
    }
}
