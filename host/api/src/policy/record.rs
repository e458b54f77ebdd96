//! What a workload remembers of its policies. This is stored data: add only optional fields.

use std::fmt;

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
    /// The first few, for people.
    /// As text, since the record is read at each reconcile, and these only by people.
    pub mutations: Option<Json>,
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
        self.mutations.as_ref().and_then(|list| list.parse("").ok()).unwrap_or_default()
    }

    /// What holds for a job whose spec now says `present`. Until an edit has been admitted, it can only tighten.
    pub fn lifecycle(&self, present: Lifecycle) -> Lifecycle {
        if present == self.authored { self.effective } else { self.effective.tightened_by(present) }
    }
}

impl Lifecycle {
    pub const FIELDS: [&str; 4] =
        ["activeDeadlineSeconds", "preRunningDeadlineSeconds", "shutdownAfterJobFinishes", "ttlSecondsAfterFinished"];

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

impl fmt::Display for Mutation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RayPolicy {} changed {}", self.policy, self.field)?;
        match self.wins_over.as_str() {
            "" => Ok(()),
            other => write!(f, ", where it conflicts with RayPolicy {other} and wins by their order"),
        }
    }
}
