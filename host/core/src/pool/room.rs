//! Leaving room for jobs: when a pool holds its refill back, and when it gives up idle clusters.

use std::collections::BTreeSet;

use rayprism_api::ObjectRef;
use rayprism_api::quantity::Resources;

use super::memory::{OngoingShortage, RoomMemory};
use super::need::{Need, Shortage};
use super::observe::Observed;
use crate::actions::Actions;
use crate::time::seconds_after;

/// How long the place of a cluster that was taken stays empty, at most, while its job starts.
const RESERVED_SECONDS: u32 = 60;
/// The time between two rounds of giving up clusters, in which Pods can end and a refused one can be tried again.
const ROUND_SECONDS: u32 = 20;
/// How long nothing must have waited before the pool refills. A job that has just got its head needs more room soon.
const CALM_SECONDS: u32 = 60;
/// Longer than a Job's controller waits before it replaces a Pod that has failed once or twice.
const AFTER_FAILURE_SECONDS: u32 = 30;
/// How long a job may take to say in its status why its batch Job has no Pod.
const EXPLANATION_SECONDS: u32 = 10;
/// A batch Job that still has no Pod after this long is not waiting for anything that the pool held.
const UNEXPLAINED_SECONDS: u32 = 600;
/// The ages between which a Pod of another namespace counts. Before, a node may be on its way. After, the pool has long
/// been empty in vain, and one tenant's impossible Pod must not keep it so.
const FOREIGN_SECONDS: [u32; 2] = [180, 780];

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

pub(super) fn decide(seen: &Observed, actions: &mut Actions, memory: &mut RoomMemory) -> Room {
    let is_unexplained = |need: &&Need| matches!(need.shortage, Shortage::Unexplained { .. });
    let unexplained = seen.needs.iter().filter(is_unexplained).map(|need| &need.subject);
    let with_time = |subject: &ObjectRef| (subject.clone(), *memory.first_seen.get(subject).unwrap_or(&seen.now));
    memory.first_seen = unexplained.chain(&seen.newly_taken).map(with_time).collect();

    let is_reserved = |cluster: &&ObjectRef| {
        !actions.elapsed_or_requeue(seconds_after(memory.first_seen[*cluster], RESERVED_SECONDS))
    };
    let reserved = seen.newly_taken.iter().filter(is_reserved).count();
    let give_up = match pressing_need(seen, actions, memory) {
        Some(need) => Some(next_round(seen, actions, memory, need)),
        None => {
            memory.shortage.take_if(|shortage| {
                let calm_since = *shortage.calm_since.get_or_insert(seen.now);
                actions.elapsed_or_requeue(seconds_after(calm_since, CALM_SECONDS))
            });
            None
        }
    };
    Room {
        cause: memory.shortage.as_ref().map(|shortage| shortage.cause.clone()),
        give_up,
        reserved,
    }
}

/// The first need that the pool must make room for now.
fn pressing_need<'a>(seen: &'a Observed, actions: &mut Actions, memory: &RoomMemory) -> Option<&'a Need> {
    let requested = requested_resources(seen);
    seen.needs
        .iter()
        .filter(|need| need.competes_with(&requested))
        .find(|need| {
            let (since, [from, until]) = match need.shortage {
                Shortage::Unexplained { after_failure } => {
                    let patience = if after_failure {
                        AFTER_FAILURE_SECONDS
                    } else {
                        EXPLANATION_SECONDS
                    };
                    (memory.first_seen[&need.subject], [patience, UNEXPLAINED_SECONDS])
                }
                _ if need.subject.namespace == seen.pool.metadata.namespace => return true,
                _ => (need.created_at.unwrap_or(seen.now), FOREIGN_SECONDS),
            };
            actions.elapsed_or_requeue(seconds_after(since, from))
                && !actions.elapsed_or_requeue(seconds_after(since, until))
        })
}

/// The names of the resources that the pool's Pods ask for. A cluster's own spec has what policies have added.
fn requested_resources(seen: &Observed) -> BTreeSet<String> {
    let authored = seen.spec.as_ref().map(|spec| &spec.ray_cluster_spec);
    let mut names = BTreeSet::new();
    for spec in authored
        .into_iter()
        .chain(seen.members.first().map(|member| member.spec()))
    {
        let workers = spec
            .worker_group_specs
            .iter()
            .filter(|group| group.desired_replicas() > 0);
        for template in workers
            .map(|group| &group.template)
            .chain([&spec.head_group_spec.template])
        {
            let amounts = Resources::of_pod(template).0.into_iter();
            names.extend(amounts.filter(|(_, amount)| !amount.is_zero()).map(|(name, _)| name));
        }
    }
    names
}

/// Returns how many ready clusters to give up now.
fn next_round(seen: &Observed, actions: &mut Actions, memory: &mut RoomMemory, need: &Need) -> usize {
    let first = OngoingShortage {
        cause: String::new(),
        next_round: seen.now,
        batch: 1,
        calm_since: None,
    };
    memory.shortage.take_if(|earlier| earlier.calm_since.is_some());
    let shortage = memory.shortage.get_or_insert(first);
    shortage.cause = need.describe(&seen.pool.metadata.namespace);
    if seen.members.is_empty() || !actions.elapsed_or_requeue(shortage.next_round) {
        return 0;
    }
    shortage.next_round = seconds_after(seen.now, ROUND_SECONDS);
    actions.wake_by(shortage.next_round);
    // The clusters that are not ready go first, and may be enough.
    if seen
        .members
        .iter()
        .any(|member| !member.is_ready() && member.staying_head().is_some())
    {
        return 0;
    }
    let batch = shortage.batch;
    shortage.batch = batch.saturating_mul(2);
    batch
}
