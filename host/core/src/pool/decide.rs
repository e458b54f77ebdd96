//! From what was observed of a RayClusterPool to what is to be done.

use std::collections::BTreeMap;

use rayprism_api::{RayClusterPoolStatus, keys, validate};

use super::desired::Desired;
use super::health::{self, UNFIT, UNREADY_SECONDS};
use super::inputs::{self, Freshness};
use super::inspection::{Inspection, InspectionTask};
use super::member::Member;
use super::memory::Memory;
use super::observe::Observed;
use super::outcome::{INVALID, Outcome, SpecError};
use super::room::{self, Room};
use super::{policies, status};
use crate::cause::{Cause, CauseKind};
use crate::decision::Decision;
use crate::policy::{Admission, LastReview};
use crate::time::seconds_after;

/// As many clusters may start at once as are ready, and at least this many. So a large pool fills in a few rounds, and
/// one that cannot work costs little.
const FIRST_BATCH: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct PoolDecision {
    pub kubernetes: Decision<RayClusterPoolStatus>,
    /// What to ask of each head from now on, by the key under which its answers are expected.
    pub inspections: BTreeMap<String, InspectionTask>,
}

/// Returns the decision, and what the next observation needs to know of it.
pub fn decide(seen: &Observed) -> (PoolDecision, Memory) {
    let mut out = Outcome::new(seen);
    let mut status = None;
    let mut inspections = BTreeMap::new();
    // The garbage collector deletes the clusters that still belong to a deleted pool.
    if !seen.pool.metadata.is_deleting() {
        let desired = desired(seen, &mut out);
        if let Ok(desired) = &desired {
            out.memory
                .inputs
                .keep_reading(&desired.inputs, &mut out.actions, seen.now);
        }
        let room = room::decide(seen, &mut out.actions, &mut out.memory.room);
        let kept = converge(seen, &mut out, desired.as_ref().ok(), &room);
        inspections = kept.iter().filter_map(|member| inspection_task(seen, member)).collect();
        // Another reconcile follows any write or first reading at once, and will have more to tell.
        if !out.actions.writes_objects() && !out.memory.inputs.are_unread() {
            status = Some(status::derive(seen, &out, &room, desired.err()));
        }
    }
    let (kubernetes, pacing) = out.actions.finish(status);
    (
        PoolDecision {
            kubernetes,
            inspections,
        },
        Memory { pacing, ..out.memory },
    )
}

/// Makes only the part of a decision that says whether the pool may have clusters.
pub(crate) fn admit(seen: &Observed) -> Admission {
    let mut out = Outcome::new(seen);
    let refusal = match desired(seen, &mut out) {
        Err(SpecError::Invalid(cause)) => Some(cause.message),
        Err(SpecError::HeldByPolicy(hold)) if hold.is_denial() => Some(hold.cause().message.clone()),
        Err(SpecError::HeldByPolicy(_)) | Ok(_) => None,
    };
    Admission::new(refusal, &out.actions.effects, out.memory.policy_failures())
}

/// Returns the cluster that the pool asks for, after its policies.
fn desired(seen: &Observed, out: &mut Outcome) -> Result<Desired, SpecError> {
    let spec = match &seen.spec {
        Some(spec) if seen.violations.is_empty() => spec,
        _ => {
            out.memory.review = LastReview::default();
            let message = validate::describe(&seen.violations);
            out.actions.warn(INVALID, &message);
            return Err(SpecError::Invalid(CauseKind::InvalidSpec.because(message)));
        }
    };
    match policies::check(seen, spec, &mut out.memory.review, &mut out.actions) {
        Ok(cluster) => Ok(Desired::of(seen, cluster)),
        Err(hold) => Err(SpecError::HeldByPolicy(hold)),
    }
}

/// Deletes, marks and creates clusters, and returns those that stay. Without `desired`, it only looks after those that
/// exist.
fn converge<'a>(seen: &'a Observed, out: &mut Outcome, desired: Option<&Desired>, room: &Room) -> Vec<&'a Member> {
    let mut kept = remove_unusable(seen, out, desired);
    if let Some(spec) = &seen.spec {
        let wanted = usize::try_from(spec.replicas).unwrap_or(usize::MAX);
        if desired.is_some() {
            remove_too_old(out, &mut kept, wanted, spec.max_age_seconds.into());
        }
        remove_surplus(out, &mut kept, wanted);
    }
    give_up_clusters(out, room, &mut kept);
    for member in &kept {
        mark_if_warm(seen, out, member);
    }
    if let Some(desired) = desired {
        for member in &kept {
            record_inputs(out, member);
        }
        refill(seen, out, desired, room, &kept);
    }
    kept
}

/// Deletes the clusters that are outdated or have failed, and returns the others, oldest first.
fn remove_unusable<'a>(seen: &'a Observed, out: &mut Outcome, desired: Option<&Desired>) -> Vec<&'a Member> {
    let mut kept = Vec::new();
    for member in &seen.members {
        if desired.is_some_and(|desired| !desired.matches(member)) {
            // The new spec may well work, so it does not wait out the failures of the old one.
            out.memory.failing = None;
            out.delete(member, "the pool or its policies have changed");
        } else if member.warmed_head().is_some()
            && let Some(change) = health::changed_input(out, member)
        {
            out.delete(member, &change);
        } else if let Err(cause) = health::check(seen, out, member) {
            remove_failed(seen, out, member, &cause);
        } else {
            kept.push(member);
        }
    }
    kept
}

fn remove_failed(seen: &Observed, out: &mut Outcome, member: &Member, cause: &Cause) {
    let is_going = out.delete(member, &cause.message);
    if !is_going && member.warmed_head() != Some(UNFIT) {
        out.annotate(member, keys::WARMED_HEAD, Some(UNFIT));
    }
    let failing = out.memory.failing.get_or_insert_default();
    // Clusters that fail together count as one failure.
    if seen.now >= failing.backoff.retry_at {
        failing.backoff.fail(seen.now);
    }
    failing.cause = cause.in_context(format_args!("RayCluster {} was replaced: ", member.name()));
}

/// Deletes the oldest cluster, which must be the first in `kept`, once it is past `maxAgeSeconds`.
///
/// Clusters that started together expire together, so this waits while more than a tenth of the pool is not ready.
fn remove_too_old(out: &mut Outcome, kept: &mut Vec<&Member>, wanted: usize, max_age_seconds: i64) {
    let Some(oldest) = kept.first() else { return };
    let ready = kept.iter().filter(|member| member.is_ready()).count();
    let can_spare_one = ready >= wanted - wanted / 10;
    // A replacement that never becomes ready must not keep the others for ever.
    let extra_seconds = if can_spare_one { 0 } else { i64::from(UNREADY_SECONDS) };
    if out
        .actions
        .elapsed_or_requeue(seconds_after(oldest.created_at(), max_age_seconds + extra_seconds))
    {
        // It is of no more use even if the deletion fails, which a later reconcile tries again.
        out.delete(kept.remove(0), "it is older than maxAgeSeconds");
    }
}

/// The clusters that are not ready go first.
fn remove_surplus(out: &mut Outcome, kept: &mut Vec<&Member>, wanted: usize) {
    kept.sort_by_key(|member| !member.is_ready());
    for member in kept.split_off(wanted.min(kept.len())) {
        out.delete(member, "the pool has more than it asks for");
    }
}

/// Makes room for others. The clusters that are not ready go first, and then the oldest.
fn give_up_clusters(out: &mut Outcome, room: &Room, kept: &mut Vec<&Member>) {
    let (Some(cause), Some(count)) = (&room.cause, room.give_up) else {
        return;
    };
    let (mut ready, unready): (Vec<&Member>, Vec<&Member>) = kept.iter().copied().partition(|member| member.is_ready());
    *kept = ready.split_off(count.min(ready.len()));
    for member in unready.into_iter().chain(ready) {
        let is_going = out.delete(member, cause);
        if !is_going {
            kept.push(member);
        }
    }
}

/// A job takes the cluster only while its head is in the life that is recorded here.
fn mark_if_warm(seen: &Observed, out: &mut Outcome, member: &Member) {
    let has_warmed_up = member.are_pods_ready() && seen.inspection(member) == Some(&Inspection::Warm);
    if has_warmed_up && member.warmed_head().is_none() {
        out.annotate(member, keys::WARMED_HEAD, member.head_life().as_deref());
        out.memory.failing = None;
    }
}

/// No job takes a cluster that lacks the versions of its inputs, and clusters of format version 2 lack them.
fn record_inputs(out: &mut Outcome, member: &Member) {
    if let Freshness::Unrecorded(versions) = out.memory.inputs.freshness(member.metadata())
        && !out.actions.writes(&member.reference())
    {
        out.annotate(member, keys::POOL_INPUTS, Some(&inputs::annotation(&versions)));
    }
}

fn refill(seen: &Observed, out: &mut Outcome, desired: &Desired, room: &Room, kept: &[&Member]) {
    let Some(versions) = out.memory.inputs.versions() else {
        if let Some(failure) = &out.memory.inputs.failure {
            out.api_error.get_or_insert_with(|| CauseKind::Unknown.because(failure));
        }
        return;
    };
    if room.cause.is_some() {
        return;
    }
    // A cluster holds its place until its deletion has been accepted.
    let occupied = seen.members.len() + room.reserved;
    let missing = seen
        .spec
        .as_ref()
        .map_or(0, |spec| spec.replicas as usize)
        .saturating_sub(occupied);
    let ready = kept.iter().filter(|member| member.is_ready()).count();
    let starting = kept.len() - ready;
    let may_start = most_starting(out, ready).saturating_sub(starting);
    for index in 0..missing.min(may_start) {
        if let Err(cause) = out.actions.create(desired.draft(seen, &versions, index), "RayCluster") {
            out.api_error = Some(cause);
            return;
        }
    }
}

/// Returns how many clusters may be starting at once.
fn most_starting(out: &mut Outcome, ready: usize) -> usize {
    let backoff = out
        .memory
        .failing
        .as_ref()
        .map(|failing| failing.backoff)
        .unwrap_or_default();
    // One failure may be chance. After more, one cluster at a time is tried.
    if backoff.failures <= 1 {
        ready.max(FIRST_BATCH)
    } else if out.actions.elapsed_or_requeue(backoff.retry_at) {
        1
    } else {
        0
    }
}

/// Returns what to ask of the cluster's head, with the key of its answers.
fn inspection_task(seen: &Observed, member: &Member) -> Option<(String, InspectionTask)> {
    let is_warm = member.warmed_head().is_some();
    let head = member.staying_head().filter(|head| is_warm || head.is_ready())?;
    let task = InspectionTask {
        dashboard: member.blueprint(seen.config).dashboard(head)?,
        // With the UID in it, no job's own id can be the same.
        job_id: format!("rayprism-warm-up-{}", member.metadata().uid),
        warms_up: !is_warm,
    };
    Some((member.head_life()?, task))
}
