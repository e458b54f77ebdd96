//! What a workload remembers of its policies. This is stored data: add only optional fields.

use std::fmt;
use std::sync::Arc;

use crate::job::RayJobSpec;
use crate::json::Json;

/// What an attempt keeps from the policies that it started under. Its cluster has the rest.
#[apply(crate::sparse!)]
pub struct Admitted {
    /// The fields as the job's author had written them when they were last admitted.
    pub authored: Lifecycle,
    /// What the policies made of those fields.
    pub effective: Lifecycle,
    /// A JSON Patch to the job's request.
    pub request_patch: Option<Json>,
    /// The first few mutations, kept only to be shown. [`Mutation::abridge`] describes the format.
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
    /// The policy that wanted another value there. This is empty if there was no conflict.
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
    /// Reads `changes` back. A job's author can edit the text, so this stops at the first entry that is malformed.
    pub fn mutations(&self) -> Vec<Mutation> {
        let mut mutations = Vec::new();
        let mut previous = String::new();
        for abridged in self.changes.split(';').take(Mutation::RECORDED) {
            let Some(entry) = expand_entry(abridged, &previous) else {
                break;
            };
            let Some(mutation) = Mutation::from_entry(&entry) else {
                break;
            };
            mutations.push(mutation);
            previous = entry;
        }
        mutations
    }

    /// Returns the deadlines and clean-up in force for a job whose spec now says `present`. They are what the policies
    /// made of the spec. An edit that the policies have yet to admit can only bring them forward.
    pub fn lifecycle(&self, present: Lifecycle) -> Lifecycle {
        if present == self.authored {
            self.effective
        } else {
            self.effective.tightened_by(present)
        }
    }
}

impl Lifecycle {
    /// The names of these fields in a manifest.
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

    /// Returns a copy of `spec` with these values.
    pub fn applied_to(self, spec: &RayJobSpec) -> RayJobSpec {
        RayJobSpec {
            active_deadline_seconds: self.active_deadline_seconds,
            pre_running_deadline_seconds: self.pre_running_deadline_seconds,
            shutdown_after_job_finishes: self.shutdown_after_job_finishes,
            ttl_seconds_after_finished: self.ttl_seconds_after_finished,
            ..spec.clone()
        }
    }

    /// Takes for each deadline, and for the cluster's shutdown, whichever of the two comes sooner.
    fn tightened_by(self, edited: Self) -> Self {
        let shutdown_delays = [self.shutdown_delay(), edited.shutdown_delay()];
        let shutdown_delay = shutdown_delays.into_iter().flatten().min();
        Self {
            active_deadline_seconds: tighter_deadline(self.active_deadline_seconds, edited.active_deadline_seconds),
            pre_running_deadline_seconds: tighter_deadline(
                self.pre_running_deadline_seconds,
                edited.pre_running_deadline_seconds,
            ),
            shutdown_after_job_finishes: shutdown_delay.is_some(),
            ttl_seconds_after_finished: shutdown_delay.unwrap_or(0),
        }
    }

    /// Returns how many seconds the cluster outlives the job, or `None` if it is never shut down.
    fn shutdown_delay(self) -> Option<i32> {
        if self.shutdown_after_job_finishes {
            Some(self.ttl_seconds_after_finished)
        } else {
            None
        }
    }
}

/// Returns the sooner of two deadlines, where `None` is no deadline. One that is not positive is invalid, and leaves
/// the admitted one in force.
fn tighter_deadline(admitted: Option<i32>, edited: Option<i32>) -> Option<i32> {
    match [admitted, edited].into_iter().flatten().min() {
        Some(sooner) if sooner > 0 => Some(sooner),
        _ => admitted,
    }
}

impl Mutation {
    /// How many mutations a workload remembers.
    pub const RECORDED: usize = 16;

    /// Writes the first few mutations as one short text, with conflicts first.
    ///
    /// The record travels with every write of a job and is read at each reconcile, so it must be small, and fields have
    /// long beginnings in common. Each entry is `policy field` or `policy/loser field`, with a count in place of the
    /// bytes that it shares with the entry before. Semicolons stand between the entries. For example, `a spec.one` and
    /// `a spec.two` become `0 a spec.one;7 two`.
    pub fn abridge(all: &[Self]) -> String {
        let conflicts = all.iter().filter(|mutation| mutation.is_conflict());
        let others = all.iter().filter(|mutation| !mutation.is_conflict());

        let mut abridged = Vec::new();
        let mut previous = String::new();
        for mutation in conflicts.chain(others).take(Self::RECORDED) {
            let entry = mutation.to_entry();
            abridged.push(abridge_entry(&entry, &previous));
            previous = entry;
        }
        abridged.join(";")
    }

    fn is_conflict(&self) -> bool {
        !self.wins_over.is_empty()
    }

    fn to_entry(&self) -> String {
        // A semicolon would end the entry.
        let field = self.field.replace(';', " ");
        if self.is_conflict() {
            format!("{}/{} {field}", self.policy, self.wins_over)
        } else {
            format!("{} {field}", self.policy)
        }
    }

    fn from_entry(entry: &str) -> Option<Self> {
        let (policies, field) = entry.split_once(' ')?;
        let (policy, wins_over) = policies.split_once('/').unwrap_or((policies, ""));
        Some(Self {
            policy: policy.to_owned(),
            field: field.to_owned(),
            wins_over: wins_over.to_owned(),
        })
    }
}

/// Replaces the beginning that `entry` shares with `previous` by its length in bytes.
fn abridge_entry(entry: &str, previous: &str) -> String {
    let pairs = entry.chars().zip(previous.chars());
    let shared_bytes: usize = pairs
        .take_while(|(new, old)| new == old)
        .map(|(shared, _)| shared.len_utf8())
        .sum();
    format!("{shared_bytes} {}", &entry[shared_bytes..])
}

/// Undoes [`abridge_entry`].
fn expand_entry(abridged: &str, previous: &str) -> Option<String> {
    let (count, rest) = abridged.split_once(' ')?;
    let shared_bytes: usize = count.parse().ok()?;
    let shared = previous.get(..shared_bytes)?;
    Some(format!("{shared}{rest}"))
}

impl fmt::Display for Mutation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RayPolicy {} changed {}", self.policy, self.field)?;
        if self.is_conflict() {
            let loser = &self.wins_over;
            write!(f, ", where it conflicts with RayPolicy {loser} and wins by their order")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(changes: &str) -> Vec<Mutation> {
        let admitted = Admitted {
            changes: changes.into(),
            ..Admitted::default()
        };
        admitted.mutations()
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
        let one = mutation("a", "spec.one", "");
        let two = mutation("a", "spec.two", "");
        let conflict = mutation("b", "spec.x", "a");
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
