//! What a workload remembers of its policies. This is stored data: add only optional fields.

use std::fmt;
use std::sync::Arc;

use crate::job::RayJobSpec;
use crate::json::Json;

/// What an attempt keeps from the policies that it started under. Its cluster has the rest.
#[apply(crate::sparse!)]
pub struct Admitted {
    /// The job's own, when they were last admitted.
    pub authored: Lifecycle,
    /// What the policies made of them.
    pub effective: Lifecycle,
    /// A JSON Patch to the job's request.
    pub request_patch: Option<Json>,
    /// The first few mutations, for people. See [`Mutation::abridge`].
    pub changes: Arc<str>,
}

/// The fields of a RayJob's spec that a policy may change.
#[apply(crate::sparse!)]
#[derive(Copy)]
pub struct Lifecycle {
    pub active_deadline_seconds: Option<i32>,
    pub pre_running_deadline_seconds: Option<i32>,
    pub shutdown_after_job_finishes: bool,
    pub ttl_seconds_after_finished: i32,
}

/// One field that a policy has changed.
#[apply(crate::sparse!)]
pub struct Mutation {
    pub policy: String,
    pub field: String,
    /// A policy that wanted another value there.
    pub wins_over: String,
}

/// The policies that have refused a workload. Deleting one of them does not lift its refusal.
#[apply(crate::schema!)]
pub struct PolicyRefusal {
    /// Their names.
    pub policies: Vec<String>,
    /// A hash of all that the workload's author had written.
    pub hash: String,
}

impl Admitted {
    pub fn mutations(&self) -> Vec<Mutation> {
        let mut last = String::new();
        let read = |entry: &str| {
            let (shared, rest) = entry.split_once(' ')?;
            last = format!("{}{rest}", last.get(..shared.parse().ok()?)?);
            let (policies, field) = last.split_once(' ')?;
            let (policy, wins_over) = policies.split_once('/').unwrap_or((policies, ""));
            Some(Mutation {
                policy: policy.to_owned(),
                field: field.to_owned(),
                wins_over: wins_over.to_owned(),
            })
        };
        self.changes
            .split(';')
            .take(Mutation::RECORDED)
            .map_while(read)
            .collect()
    }

    /// What holds for a job whose spec now says `present`. Until an edit has been admitted, it can only tighten.
    pub fn lifecycle(&self, present: Lifecycle) -> Lifecycle {
        if present == self.authored {
            self.effective
        } else {
            self.effective.tightened_by(present)
        }
    }
}

impl Lifecycle {
    pub const FIELDS: [&str; 4] = [
        "activeDeadlineSeconds",
        "preRunningDeadlineSeconds",
        "shutdownAfterJobFinishes",
        "ttlSecondsAfterFinished",
    ];

    pub fn of(spec: &RayJobSpec) -> Self {
        Self {
            active_deadline_seconds: spec.active_deadline_seconds,
            pre_running_deadline_seconds: spec.pre_running_deadline_seconds,
            shutdown_after_job_finishes: spec.shutdown_after_job_finishes,
            ttl_seconds_after_finished: spec.ttl_seconds_after_finished,
        }
    }

    pub fn applied_to(self, spec: &RayJobSpec) -> RayJobSpec {
        RayJobSpec {
            active_deadline_seconds: self.active_deadline_seconds,
            pre_running_deadline_seconds: self.pre_running_deadline_seconds,
            shutdown_after_job_finishes: self.shutdown_after_job_finishes,
            ttl_seconds_after_finished: self.ttl_seconds_after_finished,
            ..spec.clone()
        }
    }

    fn tightened_by(self, other: Self) -> Self {
        let sooner = |field: fn(Self) -> Option<i32>| [self, other].into_iter().filter_map(field).min();
        let deadline = |field| sooner(field).filter(|seconds| *seconds > 0).or(field(self));
        let ttl = sooner(|it| it.shutdown_after_job_finishes.then_some(it.ttl_seconds_after_finished));
        Self {
            active_deadline_seconds: deadline(|it| it.active_deadline_seconds),
            pre_running_deadline_seconds: deadline(|it| it.pre_running_deadline_seconds),
            shutdown_after_job_finishes: ttl.is_some(),
            ttl_seconds_after_finished: ttl.unwrap_or(0),
        }
    }
}

impl Mutation {
    /// How many a workload remembers.
    pub const RECORDED: usize = 16;

    /// The record travels with every write of a job and is read at each reconcile, so it must be small, and fields have
    /// long beginnings in common. Each is `policy field` or `policy/loser field`, with a count in place of the bytes that
    /// it shares with the one before. Semicolons stand between them, and conflicts come first.
    pub fn abridge(all: &[Self]) -> String {
        let (conflicts, others): (Vec<_>, Vec<_>) = all.iter().partition(|it| !it.wins_over.is_empty());
        let mut last = String::new();
        let abridge = |Self {
                           policy,
                           field,
                           wins_over,
                       }: &Self| {
            let slash = if wins_over.is_empty() { "" } else { "/" };
            let entry = format!("{policy}{slash}{wins_over} {}", field.replace(';', " "));
            let shared = entry.chars().zip(last.chars()).take_while(|(new, old)| new == old);
            let shared: usize = shared.map(|(it, _)| it.len_utf8()).sum();
            last = entry;
            format!("{shared} {}", &last[shared..])
        };
        Vec::from_iter(conflicts.into_iter().chain(others).take(Self::RECORDED).map(abridge)).join(";")
    }
}

impl fmt::Display for Mutation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RayPolicy {} changed {}", self.policy, self.field)?;
        match self.wins_over.as_str() {
            "" => Ok(()),
            other => write!(f, ", where it conflicts with RayPolicy {other} and wins by their order"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(changes: &str) -> Vec<Mutation> {
        Admitted {
            changes: changes.into(),
            ..Admitted::default()
        }
        .mutations()
    }

    fn mutation(policy: &str, field: &str, wins_over: &str) -> Mutation {
        Mutation {
            policy: policy.to_owned(),
            field: field.to_owned(),
            wins_over: wins_over.to_owned(),
        }
    }

    #[test]
    fn a_conflict_comes_first_and_a_field_leaves_out_what_it_shares() {
        let [one, two, conflict] = [("a", "spec.one", ""), ("a", "spec.two", ""), ("b", "spec.x", "a")]
            .map(|(policy, field, wins_over)| mutation(policy, field, wins_over));
        let stored = "0 b/a spec.x;0 a spec.one;7 two";
        assert_eq!(Mutation::abridge(&[one.clone(), two.clone(), conflict.clone()]), stored);
        assert_eq!(read(stored), [conflict, one, two]);
    }

    proptest! {
        #[test]
        fn the_first_few_are_read_as_they_were(all in prop::collection::vec(("[ab]{1,2}", "[ /1éè]{0,6}"), 0..20)) {
            let all = Vec::from_iter(all.iter().map(|(policy, field)| mutation(policy, field, "")));
            prop_assert_eq!(read(&Mutation::abridge(&all)), &all[..all.len().min(Mutation::RECORDED)]);
        }

        #[test]
        fn what_an_author_writes_there_is_read_in_part_at_worst(changes in "[0-9 /é;]{0,99}") {
            prop_assert!(read(&changes).len() <= changes.split(';').count());
        }
    }
}
