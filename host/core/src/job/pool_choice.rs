//! Choosing which warm cluster a job takes, or saying why there is none for it.

use std::cmp::Reverse;

use rayprism_api::pool::{ColdCause, ColdStart};
use rayprism_api::text::keep_start;
use rayprism_api::{Meta, RayCluster, RayClusterSpec, keys};

use super::observe::{Observed, Pool};
use crate::failed_writes::{FailedWrite, WriteError};
use crate::names::suffix;
use crate::pool::{Member, Versions, first_difference, kept_groups, versions_to_confirm};

/// A cold start's message is in the attempt record, which must stay small.
pub(super) const DETAIL_BYTES: usize = 250;

/// The cluster that an attempt would create.
pub(super) struct Wanted {
    pub metadata: Meta,
    pub spec: RayClusterSpec,
}

/// The cluster that an attempt is about to take.
pub(super) struct Choice<'a> {
    pub pool: &'a Meta,
    pub member: &'a Member,
    /// The versions of the Secrets and ConfigMaps that its Pods have read.
    pub versions: Versions,
}

/// One cluster of a pool.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    pool: &'a Meta,
    member: &'a Member,
}

impl Wanted {
    pub fn parse(cluster: RayCluster) -> Option<Self> {
        Some(Self {
            spec: cluster.spec.parse("spec").ok()?,
            metadata: cluster.metadata,
        })
    }

    /// Returns the first field in which a pool's cluster is not as wanted.
    pub fn difference_from(&self, member: &Member) -> Option<String> {
        first_difference((&self.metadata, &self.spec), (member.metadata(), member.spec()))
    }
}

/// Returns the best cluster that matches `wanted`, is usable, and has the versions of its inputs on record. The error
/// says why there is none.
pub(super) fn choose<'a>(seen: &'a Observed, wanted: &Wanted) -> Result<Choice<'a>, ColdStart> {
    let mut matching = candidates(seen);
    matching.retain(|candidate| wanted.difference_from(candidate.member).is_none());

    let mut usable = usable(seen, &matching);
    // The cluster that can keep the most worker groups comes first. Among equals each job has an order of its own, so
    // that few jobs race for one cluster.
    usable.sort_by_cached_key(|Candidate { member, .. }| {
        let warm_groups = kept_groups(&wanted.spec, member.spec()).len();
        Reverse((warm_groups, suffix(&[&seen.job.metadata.uid, &member.metadata().uid])))
    });
    for Candidate { pool, member } in usable {
        if let Some(versions) = versions_to_confirm(member.blueprint(seen.config)) {
            return Ok(Choice { pool, member, versions });
        }
    }
    Err(if matching.is_empty() {
        none_matches(seen, wanted)
    } else {
        none_is_ready(seen, &matching)
    })
}

/// Returns the pools that the job may take from: all, unless its annotation names one.
fn allowed_pools<'a>(seen: &'a Observed) -> impl Iterator<Item = &'a Pool> {
    let only = seen.job.metadata.annotation(keys::POOL);
    seen.pools
        .iter()
        .filter(move |pool| only.is_none_or(|name| name == pool.resource.metadata.name))
}

fn candidates<'a>(seen: &'a Observed) -> Vec<Candidate<'a>> {
    let mut all = Vec::new();
    for Pool { resource, members } in allowed_pools(seen) {
        all.extend(members.iter().map(|member| Candidate {
            pool: &resource.metadata,
            member,
        }));
    }
    all
}

/// Returns how this job has failed to take the cluster, if it has.
fn failed_take<'a>(seen: &'a Observed, member: &Member) -> Option<&'a FailedWrite> {
    seen.memory.pacing.failed_writes.of_write(&member.reference())
}

/// Returns the candidates that are ready, and that this job has not failed to take. Unless the server was only
/// unavailable, such a failure also rules out the clusters that have read the same Secrets and ConfigMaps.
fn usable<'a>(seen: &Observed, candidates: &[Candidate<'a>]) -> Vec<Candidate<'a>> {
    let inputs_of = |candidate: &Candidate<'a>| candidate.member.metadata().annotation(keys::POOL_INPUTS);
    let is_outdated = |candidate: &&Candidate| {
        failed_take(seen, candidate.member).is_some_and(|failure| failure.error != WriteError::Unavailable)
    };
    // Clusters that have read the same inputs are outdated together, so one failure stands for all of them.
    let outdated_inputs: Vec<_> = candidates.iter().filter(is_outdated).filter_map(inputs_of).collect();

    let mut usable = candidates.to_vec();
    usable.retain(|candidate| {
        let has_outdated_inputs = inputs_of(candidate).is_some_and(|inputs| outdated_inputs.contains(&inputs));
        candidate.member.is_ready() && failed_take(seen, candidate.member).is_none() && !has_outdated_inputs
    });
    usable
}

/// Explains a cold start where clusters match and none can be taken, by a failed take if there was one. `matching` must
/// not be empty.
fn none_is_ready(seen: &Observed, matching: &[Candidate]) -> ColdStart {
    for Candidate { pool, member } in matching {
        if let Some(failure) = failed_take(seen, member) {
            let detail = keep_start(&failure.cause.message, DETAIL_BYTES);
            return because_pool(pool, ColdCause::NoneReady, &format!("matches. {detail}"));
        }
    }
    because_pool(
        matching[0].pool,
        ColdCause::NoneReady,
        "matches, but has no cluster that is ready.",
    )
}

/// Explains a cold start where no cluster matches: by the difference from the closest one, or else by a pool that is
/// empty, or else by an annotation that names no pool.
fn none_matches(seen: &Observed, wanted: &Wanted) -> ColdStart {
    let with_difference =
        |candidate: Candidate<'_>| Some((candidate.pool.clone(), wanted.difference_from(candidate.member)?));
    // A longer path is a later or a deeper difference, and so most likely that of the pool that was meant.
    let closest = candidates(seen)
        .into_iter()
        .filter_map(with_difference)
        .max_by_key(|(_, field)| field.len());
    if let Some((pool, field)) = closest {
        return no_match(&pool, &field);
    }
    if let Some(empty) = allowed_pools(seen).next() {
        let name = &empty.resource.metadata.name;
        return ColdCause::NoneReady.because(format!("RayClusterPool {name} has no clusters."));
    }
    let name = keep_start(seen.job.metadata.annotation(keys::POOL).unwrap_or_default(), 63);
    ColdCause::NoMatch.because(format!(
        "The job's annotation {} names {name:?}, which is no pool.",
        keys::POOL
    ))
}

pub(super) fn no_match(pool: &Meta, field: &str) -> ColdStart {
    because_pool(
        pool,
        ColdCause::NoMatch,
        &format!("differs in {}.", keep_start(field, DETAIL_BYTES)),
    )
}

fn because_pool(pool: &Meta, cause: ColdCause, what: &str) -> ColdStart {
    ColdStart {
        pool: pool.name.clone(),
        ..cause.because(format!("RayClusterPool {} {what}", pool.name))
    }
}
