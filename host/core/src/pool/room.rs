//! Leaving room for jobs: when a pool holds its refill back, and when it gives up idle clusters.

use std::collections::BTreeSet;
use std::ops::Range;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use rayprism_api::RayClusterSpec;
use rayprism_api::quantity::Resources;

use super::memory::{OngoingShortage, RoomMemory};
use super::need::{Need, Shortage};
use super::observe::Observed;
use crate::actions::Actions;
use crate::time::seconds_after;

/// How long the place of a cluster that was taken stays empty, at most, while its job starts.
const RESERVED_SECONDS: u32 = 60;
/// The time between two rounds of giving up clusters, in which Pods can end and a failed creation can be tried again.
const ROUND_SECONDS: u32 = 20;
/// How long nothing must have waited before the pool refills. A job that has just got its head needs more room soon.
const CALM_SECONDS: u32 = 60;
/// How long a batch Job whose Pod has failed may lack another before that counts. This is longer than a Job's
/// controller waits before it replaces a Pod that has failed once or twice.
const AFTER_FAILURE_SECONDS: u32 = 30;
/// How long a job may take to say in its status why its batch Job has no Pod.
const EXPLANATION_SECONDS: u32 = 10;
/// A batch Job that still has no Pod after this long is not waiting for anything that the pool held.
const UNEXPLAINED_SECONDS: u32 = 600;
/// The ages between which a Pod of another namespace counts. Before, a node may be on its way. After, the pool has long
/// been empty in vain, and one tenant's impossible Pod must not keep it so.
const FOREIGN_SECONDS: Range<u32> = 180..780;

/// What the pool must leave to others.
#[derive(Default)]
pub(super) struct Room {
    /// Who waits for room, or did a moment ago. While this is set, the pool creates nothing.
    pub cause: Option<String>,
    /// If set, the pool gives up every cluster that is not ready, and this many that are.
    pub give_up: Option<usize>,
    /// How many places stay empty for the jobs that took their clusters.
    pub reserved: usize,
}

/// Works out what the pool must leave to others, and updates the timers in `memory`. It deletes nothing, and uses
/// `actions` only to ask for later reconciles.
pub(super) fn decide(seen: &Observed, actions: &mut Actions, memory: &mut RoomMemory) -> Room {
    // This comes first, since the steps below index `first_seen` by the subjects that it adds.
    note_first_sightings(seen, memory);
    let reserved = reserved_places(seen, actions, memory);
    let mut give_up = None;
    if let Some(need) = pressing_need(seen, actions, memory) {
        let shortage = note_shortage(seen, memory, need);
        give_up = Some(begin_round_if_due(seen, actions, shortage));
    } else {
        end_shortage_once_calm(seen, actions, memory);
    }
    let cause = memory.shortage.as_ref().map(|shortage| shortage.cause.clone());
    Room {
        cause,
        give_up,
        reserved,
    }
}

/// Records in `first_seen` when each batch Job was first seen with no Pod, and each cluster as newly taken. The entries
/// of all other subjects are dropped.
fn note_first_sightings(seen: &Observed, memory: &mut RoomMemory) {
    let earlier = std::mem::take(&mut memory.first_seen);
    let unexplained = seen
        .needs
        .iter()
        .filter(|need| matches!(need.shortage, Shortage::Unexplained { .. }));
    for subject in unexplained.map(|need| &need.subject).chain(&seen.newly_taken) {
        let since = earlier.get(subject).copied().unwrap_or(seen.now);
        memory.first_seen.insert(subject.clone(), since);
    }
}

/// Counts the newly taken clusters that were first seen less than `RESERVED_SECONDS` ago, and asks for a reconcile when
/// the first of those reservations ends.
fn reserved_places(seen: &Observed, actions: &mut Actions, memory: &RoomMemory) -> usize {
    let mut reserved = 0;
    for cluster in &seen.newly_taken {
        let until = seconds_after(memory.first_seen[cluster], RESERVED_SECONDS);
        if !actions.elapsed_or_requeue(until) {
            reserved += 1;
        }
    }
    reserved
}

/// Returns the first need that competes with the pool and that counts now. A reconcile is requested for when a need
/// that it has looked at begins or ceases to count.
fn pressing_need<'a>(seen: &'a Observed, actions: &mut Actions, memory: &RoomMemory) -> Option<&'a Need> {
    let requested = requested_resources(seen);
    for need in seen.needs.iter().filter(|need| need.competes_with(&requested)) {
        let Some(period) = period_that_counts(seen, memory, need) else {
            return Some(need);
        };
        if actions.elapsed_or_requeue(period.start) && !actions.elapsed_or_requeue(period.end) {
            return Some(need);
        }
    }
    None
}

/// Returns the period in which the pool makes room for a need, or `None` if it does so for as long as the need lasts.
///
/// Only two sorts have a period: a batch Job that lacks a Pod for no known reason, and a Pod of another namespace.
fn period_that_counts(seen: &Observed, memory: &RoomMemory, need: &Need) -> Option<Range<Timestamp>> {
    if let Shortage::Unexplained { after_failure } = need.shortage {
        let since = memory.first_seen[&need.subject];
        let patience = if after_failure {
            AFTER_FAILURE_SECONDS
        } else {
            EXPLANATION_SECONDS
        };
        return Some(seconds_after(since, patience)..seconds_after(since, UNEXPLAINED_SECONDS));
    }
    if need.subject.namespace == seen.pool.metadata.namespace {
        return None;
    }
    let since = need.created_at.unwrap_or(seen.now);
    Some(seconds_after(since, FOREIGN_SECONDS.start)..seconds_after(since, FOREIGN_SECONDS.end))
}

/// Returns the names of the resources that the pool's Pods ask for.
fn requested_resources(seen: &Observed) -> BTreeSet<String> {
    let mut templates = Vec::new();
    if let Some(spec) = &seen.spec {
        templates.extend(templates_in_use(&spec.ray_cluster_spec));
    }
    // A cluster's own spec also has what policies have added.
    if let Some(member) = seen.members.first() {
        templates.extend(templates_in_use(member.spec()));
    }
    let mut names = BTreeSet::new();
    for template in templates {
        for (name, amount) in Resources::of_pod(template).0 {
            if !amount.is_zero() {
                names.insert(name);
            }
        }
    }
    names
}

/// Returns the templates of the head, and of the groups that have workers.
fn templates_in_use(spec: &RayClusterSpec) -> impl Iterator<Item = &PodTemplateSpec> {
    let groups = spec
        .worker_group_specs
        .iter()
        .filter(|group| group.desired_replicas() > 0);
    groups
        .map(|group| &group.template)
        .chain([&spec.head_group_spec.template])
}

/// Records that `need` begins or prolongs a shortage, and returns that shortage. If there has been a moment in which
/// nobody waited, it is a new one, whose first round is due at once and gives up one cluster.
fn note_shortage<'a>(seen: &Observed, memory: &'a mut RoomMemory, need: &Need) -> &'a mut OngoingShortage {
    if memory
        .shortage
        .as_ref()
        .is_some_and(|earlier| earlier.calm_since.is_some())
    {
        memory.shortage = None;
    }
    let new = OngoingShortage {
        cause: String::new(),
        next_round: seen.now,
        batch: 1,
        calm_since: None,
    };
    let shortage = memory.shortage.get_or_insert(new);
    shortage.cause = need.describe(&seen.pool.metadata.namespace);
    shortage
}

/// Notes that nobody waits, and forgets the shortage once that has been so for `CALM_SECONDS`.
fn end_shortage_once_calm(seen: &Observed, actions: &mut Actions, memory: &mut RoomMemory) {
    let Some(shortage) = &mut memory.shortage else { return };
    let calm_since = *shortage.calm_since.get_or_insert(seen.now);
    if actions.elapsed_or_requeue(seconds_after(calm_since, CALM_SECONDS)) {
        memory.shortage = None;
    }
}

/// Begins a round of giving up clusters if one is due, and returns how many ready clusters to give up now.
///
/// That is 0 between rounds, and in a round that finds an unready cluster with a head. Any other round gives up the
/// shortage's `batch`, and doubles it for the next.
fn begin_round_if_due(seen: &Observed, actions: &mut Actions, shortage: &mut OngoingShortage) -> usize {
    if seen.members.is_empty() || !actions.elapsed_or_requeue(shortage.next_round) {
        return 0;
    }
    shortage.next_round = seconds_after(seen.now, ROUND_SECONDS);
    actions.wake_by(shortage.next_round);

    // The caller gives up every unready cluster anyway. One that has a head frees some room, which may be enough.
    let has_unready = seen
        .members
        .iter()
        .any(|member| !member.is_ready() && member.staying_head().is_some());
    if has_unready {
        return 0;
    }
    let batch = shortage.batch;
    shortage.batch = batch.saturating_mul(2);
    batch
}
