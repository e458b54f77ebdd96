//! A cluster under its policies. This controller makes every Ray Pod, so nothing gets round this check.
//!
//! A hold keeps the cluster from getting Pods, and never takes one away. A cluster that has run, and has not been
//! edited since, is *established*. Only a rule about its Pods can hold an established cluster.

use rayprism_api::cluster::Canonical;
use rayprism_api::policy::Mutation;
use rayprism_api::{AttemptRecord, Kind, RayJob, RayJobSpec};

use super::memory::Accepted;
use super::observe::{Observed, Owner, shape};
use super::outcome::{Outcome, PoliciesAnswer};
use crate::policy::{Checked, Hold, PolicyFailure, Reach, Review, Workload};

/// Brings the cluster to the gate, and puts the answer into `out.policies`.
pub(super) fn check(seen: &Observed, out: &mut Outcome) {
    // A cluster that is seen for the first time has not been edited, as far as anyone can tell.
    if !seen.gate.has_stored_denial() {
        out.accepted.get_or_insert_with(|| as_it_stands(seen));
    }
    let Checked { mut permission, review } = seen.gate.check(&mut out.review, &mut out.actions, || workload(seen));

    let is_established = permission.is_err() && is_established(seen, out);
    if is_established && let Some(review) = &review {
        permission = seen
            .gate
            .with_denials_of_deleted_policies(permission_once_established(seen, review));
    }
    if permission.is_ok() {
        out.accepted = Some(as_it_stands(seen));
    }
    // The denial of an established cluster is not stored, so that deleting the new policy does release the cluster.
    if permission.is_ok() || !is_established {
        seen.gate.store_denial(
            &permission,
            &Kind::RAY_CLUSTER,
            &seen.cluster.metadata,
            &mut out.actions,
        );
    }
    // An established cluster that only waits loses nothing until it needs a Pod.
    if let Err(hold) = &permission
        && (hold.is_denial() || !is_established)
    {
        hold.warn(&mut out.actions);
    }

    out.policies = PoliciesAnswer {
        hold: permission.err(),
        is_established,
        ..PoliciesAnswer::default()
    };
    if let Some(review) = review
        && !review.mutations.is_empty()
    {
        out.policies.mutated_spec = review
            .workload
            .cluster
            .as_ref()
            .and_then(|cluster| cluster.spec.parse("spec").ok());
        out.policies.mutations = review.mutations.iter().take(Mutation::RECORDED).cloned().collect();
    }
}

fn workload(seen: &Observed) -> Workload {
    let (owner, reach) = match &seen.owner {
        None => return Workload::of_cluster(seen.cluster),
        // A job's cluster was mutated when it was created, and stays so.
        Some(Owner::Job(job)) => (job_alone(job), Reach::NOTHING),
        Some(Owner::Pool(pool)) => (
            Workload::of_owner(Kind::RAY_CLUSTER_POOL, &pool.metadata, None),
            Reach::CLUSTER_TEMPLATES,
        ),
        Some(Owner::Service(service)) => (
            Workload::of_service_alone(&service.metadata, service.spec.value()),
            Reach::CLUSTER_TEMPLATES,
        ),
    };
    Workload {
        cluster_field: "spec",
        reach,
        reserved: seen.reserved.clone(),
        // The owner has had its own warnings, so its cluster gets only those that follow an edit.
        should_warn_author: seen.cluster.metadata.generation > 1,
        ..owner.with_cluster(seen.cluster)
    }
}

/// Shows the job with the deadlines and the clean-up that its policies have given it.
fn job_alone(job: &RayJob) -> Workload {
    let spec: RayJobSpec = job.spec.parse("spec").unwrap_or_default();
    let lifecycle = AttemptRecord::stored(job).unwrap_or_default().lifecycle(&spec);
    Workload::of_job_alone(&job.metadata, lifecycle.applied_to(&spec))
}

fn as_it_stands(seen: &Observed) -> Accepted {
    Accepted {
        spec: seen.cluster.spec.clone(),
        labels: seen.authored().labels.clone(),
    }
}

fn is_established(seen: &Observed, out: &Outcome) -> bool {
    let Some(accepted) = &out.accepted else { return false };
    let has_had_pods = !seen.pods.is_empty() || !seen.cluster.status.head.pod_name.is_empty();
    // A service holds a denied edit back itself, and its cluster must go on serving.
    let has_same_labels = matches!(seen.owner, Some(Owner::Service(_))) || accepted.labels == seen.authored().labels;
    let has_same_shape = || {
        accepted.spec == seen.cluster.spec
            || accepted
                .spec
                .parse("spec")
                .is_ok_and(|spec| Canonical::of(&shape(&spec)) == Canonical::of(&shape(&seen.spec)))
    };
    has_had_pods && has_same_labels && has_same_shape()
}

/// Neither a new rule about labels or deadlines, nor a policy that is broken, is a reason to let a running cluster lose
/// its workers one by one.
fn permission_once_established(seen: &Observed, review: &Review) -> Result<(), Hold> {
    let concerns_pods = |failure: &PolicyFailure| {
        // Unless the cluster is a job's, its Pods are mutated one by one. A new one would lack what the others got.
        let lacks_mutation = failure.is_failed_call() && seen.job().is_none();
        let is_being_replaced = failure.is_fault() && failure.is_deleted;
        failure.is_violation_of_pods() || lacks_mutation || is_being_replaced
    };
    if !review
        .policy_failures
        .iter()
        .any(|failure| failure.blocks && concerns_pods(failure))
    {
        return Ok(());
    }
    review.permission_considering(|failure| concerns_pods(failure) || failure.is_fault())
}
