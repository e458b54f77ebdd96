//! From what was observed of a RayClusterPool to what is to be done.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rayprism_api::condition::READY;
use rayprism_api::policy::PolicyRefusal;
use rayprism_api::text::{MESSAGE_BYTES, keep_start};
use rayprism_api::{Kind, RayClusterPoolStatus, keys};
use serde_json::json;

use super::desired::{Desired, Objection, desired};
use super::inputs::{self, Freshness};
use super::observe::authored_hash;
use super::room::{self, Room};
use super::{Inspection, InspectionTask, Member, Memory, Observed};
use crate::actions::{Actions, Change};
use crate::decision::seconds_after;
use crate::policy::{self, Admission, Ruling};
use crate::template::Blueprint;
use crate::{Decision, Effect};

/// In the place of a life of its head, on a cluster that no job may have, and that cannot be deleted yet.
const UNFIT: &str = "none";
const MAKING_ROOM: &str = "MakingRoom";
const UNREADY_SECONDS: u32 = 300;
/// Far less than that, since a job may take the cluster meanwhile.
const SILENT_SECONDS: u32 = 30;
/// As many may start at once as are ready, and at least this many. So a large pool fills in a few rounds, and one that
/// cannot work costs little.
const FIRST_BATCH: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct PoolDecision {
    pub kubernetes: Decision<RayClusterPoolStatus>,
    /// What to ask of each head from now on, by the key under which its answers are expected.
    pub inspections: BTreeMap<String, InspectionTask>,
}

struct Outcome {
    actions: Actions,
    memory: Memory,
    /// Why the API server refuses one of the pool's writes.
    refusal: Option<String>,
}

/// Also returns what the next observation needs to know of this decision.
pub fn decide(seen: &Observed) -> (PoolDecision, Memory) {
    let mut out = Outcome::new(seen);
    let (mut status, mut inspections) = (None, BTreeMap::new());
    // The garbage collector deletes the clusters that are still the pool's.
    if !seen.pool.metadata.is_deleting() {
        let desired = desired(seen, &mut out.actions, &mut out.memory);
        if let Ok(desired) = &desired {
            out.memory.inputs.follow(&desired.inputs, &mut out.actions, seen.now);
        }
        let room = room::decide(seen, &mut out.actions, &mut out.memory.room);
        let mut kept = remove_unwanted(seen, &mut out, desired.as_ref().ok());
        give_up_clusters(&mut out, &room, &mut kept);
        for member in &kept {
            mark_if_warm(seen, &mut out, member);
        }
        if let Ok(desired) = &desired {
            for member in &kept {
                record_inputs(&mut out, member);
            }
            refill(seen, &mut out, desired, &room, &kept);
        }
        inspections = kept.iter().filter_map(|member| inspection_task(seen, member)).collect();
        // Another reconcile follows any write or first reading at once, and will have more to tell.
        let has_written = out.actions.effects.iter().any(|effect| effect.written().is_some());
        if !has_written && !out.memory.inputs.are_unread() {
            status = Some(derive_status(seen, &out, &room, desired.err()));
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

/// Only the part of a decision that says whether the pool may have clusters.
pub(crate) fn admit(seen: &Observed) -> Admission {
    let Outcome {
        mut actions,
        mut memory,
        ..
    } = Outcome::new(seen);
    let refusal = desired(seen, &mut actions, &mut memory)
        .err()
        .filter(|it| it.reason != policy::UNAVAILABLE);
    Admission::new(refusal.map(|it| it.message), &actions.effects, memory.findings())
}

impl Outcome {
    fn new(seen: &Observed) -> Self {
        let memory = Memory {
            unready_since: BTreeMap::new(),
            ..seen.memory.clone()
        };
        Self {
            actions: Actions::new(seen.now, memory.pacing.clone()),
            memory,
            refusal: None,
        }
    }

    /// A job may be taking it at this moment, so only the version that was judged is deleted. False if that is refused.
    fn delete(&mut self, member: &Member, why: &str) -> bool {
        let delete = Effect::delete_unchanged(&Kind::RAY_CLUSTER, member.metadata());
        let message = format!("Deleted RayCluster {}: {why}", member.metadata().name);
        let refusal = self
            .actions
            .write(delete, ["DeletedRayCluster", "FailedToDeleteRayCluster"], message);
        refusal.map(|refusal| self.refusal.get_or_insert(refusal)).is_none()
    }

    /// A job takes the cluster only while its head is in that life.
    fn set_warmed_head(&mut self, member: &Member, life: Option<String>) {
        self.annotate(member, keys::WARMED_HEAD, life);
    }

    fn annotate(&mut self, member: &Member, key: &str, value: Option<String>) {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        let refusal = self
            .actions
            .attempt(Effect::patch(&Kind::RAY_CLUSTER, member.metadata(), patch))
            .err();
        self.refusal = self.refusal.take().or(refusal.map(|it| it.message));
    }
}

/// Returns the clusters that stay.
fn remove_unwanted<'a>(seen: &'a Observed, out: &mut Outcome, desired: Option<&Desired>) -> Vec<&'a Member> {
    let mut kept = Vec::new();
    for member in &seen.members {
        if desired.is_some_and(|desired| !desired.matches(member)) {
            out.memory.failing = None;
            out.delete(member, "the pool or its policies have changed");
        } else if let Some(change) = changed_input(out, member).filter(|_| member.warmed_head().is_some()) {
            out.delete(member, &change);
        } else if let Some(cause) = failure(seen, out, member) {
            if !out.delete(member, &cause) && member.warmed_head() != Some(UNFIT) {
                out.set_warmed_head(member, Some(UNFIT.to_owned()));
            }
            let (mut backoff, _) = out.memory.failing.take().unwrap_or_default();
            if seen.now >= backoff.retry_at {
                backoff.fail(seen.now);
            }
            out.memory.failing = Some((
                backoff,
                format!("RayCluster {} was replaced: {cause}", member.metadata().name),
            ));
        } else {
            kept.push(member);
        }
    }
    let Some(spec) = &seen.spec else { return kept };
    // Clusters that started together are replaced a tenth at a time, so that the pool is never empty for their age.
    let max_age = i64::from(spec.max_age_seconds);
    let wanted = usize::try_from(spec.replicas).unwrap_or(usize::MAX);
    let patience = if kept.iter().filter(|member| member.is_ready()).count() >= wanted - wanted / 10 {
        0
    } else {
        UNREADY_SECONDS.into()
    };
    let is_too_old = |oldest: &&Member| {
        out.actions
            .elapsed_or_requeue(seconds_after(created(oldest), max_age + patience))
    };
    if kept
        .first()
        .copied()
        .filter(|_| desired.is_some())
        .filter(is_too_old)
        .is_some()
    {
        out.delete(kept.remove(0), "it is older than maxAgeSeconds");
    }
    kept.sort_by_key(|member| !member.is_ready());
    kept.drain(wanted.min(kept.len())..)
        .for_each(|member| _ = out.delete(member, "the pool has more than it asks for"));
    kept
}

fn changed_input(out: &Outcome, member: &Member) -> Option<String> {
    match out.memory.inputs.freshness(member.metadata()) {
        Freshness::Changed(input) => Some(format!("{input} has changed")),
        Freshness::Current | Freshness::Unrecorded(_) => None,
    }
}

/// No job takes a cluster that lacks the versions of its inputs, as one that an earlier release made does.
fn record_inputs(out: &mut Outcome, member: &Member) {
    let target = Kind::RAY_CLUSTER.named(&member.metadata().namespace, &member.metadata().name);
    if let Freshness::Unrecorded(versions) = out.memory.inputs.freshness(member.metadata())
        && !out.actions.writes(&target)
    {
        out.annotate(member, keys::POOL_INPUTS, Some(inputs::annotation(&versions)));
    }
}

/// The clusters that are not ready go first, and then the oldest.
fn give_up_clusters(out: &mut Outcome, room: &Room, kept: &mut Vec<&Member>) {
    let (Some(cause), Some(count)) = (&room.cause, room.give_up) else {
        return;
    };
    let (mut ready, unready): (Vec<&Member>, Vec<&Member>) = kept.iter().copied().partition(|it| it.is_ready());
    *kept = ready.split_off(count.min(ready.len()));
    for member in unready.into_iter().chain(ready) {
        if !out.delete(member, cause) {
            kept.push(member);
        }
    }
}

fn created(member: &Member) -> Timestamp {
    member
        .metadata()
        .creation_timestamp
        .as_ref()
        .map_or(Timestamp::MAX, |time| time.0)
}

fn inspection<'a>(seen: &Observed<'a>, member: &Member) -> Option<&'a Inspection> {
    seen.inspections.get(&member.head_life()?)
}

/// Why no job may have the cluster, now or later.
fn failure(seen: &Observed, out: &mut Outcome, member: &Member) -> Option<String> {
    let (uid, was_warm) = (&member.metadata().uid, member.warmed_head().is_some());
    match inspection(seen, member) {
        _ if member.warmed_head() == Some(UNFIT) => Some("it was found unfit for use".to_owned()),
        // As a failure, so that an input which changes all the time does not have clusters started without pause.
        _ if let Some(change) = changed_input(out, member) => Some(format!("{change} while it started")),
        _ if member.is_edited() => Some("someone has edited it".to_owned()),
        _ if was_warm && member.warmed_head() != member.head_life().as_deref() => {
            Some("its head has restarted".to_owned())
        }
        Some(Inspection::Used(id)) => Some(format!("someone has run the job {id} on it")),
        Some(Inspection::WarmUpFailed(message)) => Some(format!("Ray cannot run a job: {message}")),
        Some(Inspection::Empty) if was_warm => Some("Ray has restarted".to_owned()),
        Some(Inspection::Silent { since, cause })
            if was_warm && out.actions.elapsed_or_requeue(seconds_after(*since, SILENT_SECONDS)) =>
        {
            Some(format!("Ray does not answer: {cause}"))
        }
        _ if member.is_ready() => None,
        _ => {
            let since = if was_warm {
                *seen.memory.unready_since.get(uid).unwrap_or(&seen.now)
            } else {
                created(member)
            };
            out.memory.unready_since.extend(was_warm.then(|| (uid.clone(), since)));
            let cause = || {
                format!(
                    "it has not been ready for {UNREADY_SECONDS} s. {}",
                    obstacle(seen, member).unwrap_or_default()
                )
            };
            out.actions
                .elapsed_or_requeue(seconds_after(since, UNREADY_SECONDS))
                .then(|| cause().trim_end().to_owned())
        }
    }
}

/// What keeps a cluster from being ready, beyond the time that it takes.
fn obstacle(seen: &Observed, member: &Member) -> Option<String> {
    match inspection(seen, member) {
        _ if !member.cluster.status.reason.is_empty() => Some(member.cluster.status.reason.clone()),
        Some(Inspection::Silent { cause, .. }) if member.are_pods_ready() => {
            Some(format!("Ray does not answer: {cause}"))
        }
        _ => None,
    }
}

fn mark_if_warm(seen: &Observed, out: &mut Outcome, member: &Member) {
    if member.warmed_head().is_none() && member.are_pods_ready() && inspection(seen, member) == Some(&Inspection::Warm)
    {
        out.set_warmed_head(member, member.head_life());
        out.memory.failing = None;
    }
}

fn refill(seen: &Observed, out: &mut Outcome, desired: &Desired, room: &Room, kept: &[&Member]) {
    let Some(versions) = out.memory.inputs.versions() else {
        out.refusal = out.refusal.take().or(out.memory.inputs.failure.clone());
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
    let may_be_starting = match &out.memory.failing {
        // One failure may be chance.
        Some((backoff, _)) if backoff.failures > 1 => out.actions.elapsed_or_requeue(backoff.retry_at).into(),
        _ => ready.max(FIRST_BATCH),
    };
    for index in 0..missing.min(may_be_starting.saturating_sub(kept.len() - ready)) {
        if let Some(refusal) = out.actions.create(desired.draft(seen, &versions, index), "RayCluster") {
            return out.refusal = Some(refusal);
        }
    }
}

fn inspection_task(seen: &Observed, member: &Member) -> Option<(String, InspectionTask)> {
    let blueprint = Blueprint {
        config: seen.config,
        metadata: member.metadata(),
        spec: &member.spec,
    };
    let head = member
        .head
        .as_ref()
        .filter(|head| head.is_ready() || member.warmed_head().is_some())?;
    // With the UID, no job's own id can be the same.
    let (job_id, warms_up) = (
        format!("rayprism-warm-up-{}", member.metadata().uid),
        member.warmed_head().is_none(),
    );
    Some((
        member.head_life()?,
        InspectionTask {
            dashboard: blueprint.dashboard(head)?,
            job_id,
            warms_up,
        },
    ))
}

fn derive_status(
    seen: &Observed,
    out: &Outcome,
    room: &Room,
    objection: Option<Objection>,
) -> (RayClusterPoolStatus, Change) {
    let (old, count) = (&seen.pool.status, |count: usize| {
        i32::try_from(count).unwrap_or(i32::MAX)
    });
    let (ready, starting): (Vec<_>, Vec<_>) = seen.members.iter().partition(|member| member.is_ready());
    let blocked = starting
        .iter()
        .find_map(|it| Some(format!("RayCluster {}: {}", it.metadata().name, obstacle(seen, it)?)));
    let is_full = seen
        .spec
        .as_ref()
        .is_some_and(|spec| count(ready.len()) == spec.replicas);
    let (reason, message) = match (&objection, out.refusal.clone().or(blocked), &out.memory.failing) {
        (
            Some(Objection {
                ruling: Some(Ruling::Waits { is_loading: true, .. }),
                ..
            }),
            ..,
        ) if old.observed_generation > 0 => {
            return (old.clone(), Change::None);
        }
        (Some(Objection { reason, message, .. }), ..) => (*reason, message.clone()),
        (None, None, _) if is_full => (READY, String::new()),
        (None, ..) if let Some(cause) = room.cause.as_ref().filter(|_| out.refusal.is_none()) => (
            MAKING_ROOM,
            format!("{cause}, or did within the last minute, so the pool leaves room."),
        ),
        (None, Some(cause), _) => ("Blocked", cause),
        (None, None, Some((_, cause))) => ("ClustersFail", cause.clone()),
        (None, None, None) if starting.is_empty() && room.reserved > 0 => (
            "Starting",
            "It refills once the jobs that took its clusters have started.".to_owned(),
        ),
        (None, None, None) => ("Starting", format!("{} cluster(s) are starting.", starting.len())),
    };
    let mut status = RayClusterPoolStatus {
        replicas: count(seen.members.len()),
        ready_replicas: count(ready.len()),
        selector: format!("{}={}", keys::POOL, seen.pool.metadata.name),
        conditions: old.conditions.clone(),
        observed_generation: seen.pool.metadata.generation,
        policy_refusal: match objection.and_then(|it| it.ruling) {
            Some(ruling) => ruling.refusal(&old.policy_refusal, || authored_hash(seen.pool)),
            None => PolicyRefusal::default(),
        },
    };
    status.conditions.set(
        READY,
        reason == READY,
        reason,
        &keep_start(&message, MESSAGE_BYTES),
        seen.now,
    );
    let change = if status == *old { Change::None } else { Change::Major };
    (status, change)
}
