//! Explains what a workload's guests have chosen, saved and called.
//!
//! All of it comes from annotations that the workload's author can edit, so each text is cleaned and cut to size.

use std::fmt::{self, Display, Formatter};

use jiff::Timestamp;
use rayprism_api::job::{Failure, REMEMBERED_FAILURES};
use rayprism_api::supervision::{ClusterPatch, RecordedRetry, RetryKind, SupervisionRecord, guest_label};
use rayprism_api::{AttemptRecord, Meta, Phase, RayJob, StringMap};
use rayprism_core::job::authored_cluster_hash;
use serde::Serialize;
use serde_json::Value;

use super::diagnosis::write_section;
use crate::output::one_line;

/// A record that the operator has written seldom has more rows for one section, and an edited one can have thousands.
const MAX_ROWS: usize = 256;

/// The names of its fields are those of the JSON output, which leaves out the empty ones.
#[derive(Default, Serialize)]
pub struct Supervision {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    supervisors: Vec<Choice>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    calls: Vec<UnansweredCall>,
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    outputs: StringMap,
}

/// One thing that a guest has chosen or said.
#[derive(Serialize)]
struct Choice {
    guest: String,
    action: Action,
    /// What the guest did, as a phrase of which it is the subject.
    what: String,
    /// The guest's own words, or its patch.
    message: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Action {
    End,
    Retry,
    RefuseRetry,
    Patch,
    Delay,
    Hold,
    Message,
}

#[derive(Serialize)]
struct UnansweredCall {
    guest: String,
    key: String,
    /// This is `pending` or `abandoned`.
    state: &'static str,
    /// The record keeps this only while the call is pending.
    endpoint: Option<String>,
    since: Timestamp,
}

impl Supervision {
    /// Explains a cluster or a service, which has no attempts.
    pub fn of(workload: &Meta) -> Self {
        let record = SupervisionRecord::unverified(workload).unwrap_or_default();
        Self::new(&record, Vec::new())
    }

    pub fn of_job(job: &RayJob, attempt: &AttemptRecord) -> Self {
        let record = SupervisionRecord::unverified(&job.metadata).unwrap_or_default();
        let mut choices = Vec::new();
        let failures = attempt.failures.iter().take(REMEMBERED_FAILURES);
        choices.extend(failures.filter_map(earlier_retry));
        if let Some(end) = &record.end {
            let what = format!("ended attempt {} as {}", end.attempt, end.cause);
            choices.push(Choice::new(&end.policy, Action::End, &what, &end.message));
        }
        if let Some(retry) = &record.retry {
            choices.extend(latest_retry(retry, job.status.phase));
        }
        if let Some(patch) = patch_in_force(job, &record) {
            let what = format!("patches the cluster from attempt {}", patch.from_attempt);
            choices.push(Choice::new(&patch.policy, Action::Patch, &what, &describe_patch(patch)));
        }
        // A hold counts only while an attempt is about to start.
        if job.status.phase == Phase::New {
            for (guest, entry) in &record.guests {
                if let Some(message) = &entry.hold {
                    choices.push(Choice::new(guest, Action::Hold, "holds the job", message));
                }
            }
        }
        Self::new(&record, choices)
    }

    /// Adds to `choices` what the guests of any workload can have: messages, calls and outputs.
    fn new(record: &SupervisionRecord, mut choices: Vec<Choice>) -> Self {
        for (guest, entry) in &record.guests {
            if !entry.message.is_empty() {
                choices.push(Choice::new(guest, Action::Message, "says", &entry.message));
            }
        }
        choices.truncate(MAX_ROWS);
        Self {
            supervisors: choices,
            calls: unanswered_calls(record),
            outputs: record.outputs().into_iter().take(MAX_ROWS).collect(),
        }
    }

    /// Names the first call that is under way, such as `the call done of RayPolicy notify`.
    pub fn pending_call(&self) -> Option<String> {
        let call = self.calls.iter().find(|call| call.endpoint.is_some())?;
        Some(format!("the call {} of {}", call.key, call.guest))
    }

    /// Names the guest that has refused to retry the job, if one has.
    pub fn refuser_of_retry(&self) -> Option<&str> {
        let mut choices = self.supervisors.iter();
        let refusal = choices.find(|choice| choice.action == Action::RefuseRetry)?;
        Some(&refusal.guest)
    }
}

impl Choice {
    /// `guest` is a key of the record's guests, which for a RayPolicy is its name.
    fn new(guest: &str, action: Action, what: &str, message: &str) -> Self {
        Self {
            guest: one_line(&guest_label(guest)),
            action,
            what: one_line(what),
            message: one_line(message),
        }
    }

    fn row(&self) -> [String; 2] {
        let sentence = match self.message.as_str() {
            "" => self.what.clone(),
            message => format!("{}: {message}", self.what),
        };
        [self.guest.clone(), sentence]
    }
}

impl UnansweredCall {
    fn row(&self) -> [String; 3] {
        let state = match &self.endpoint {
            Some(endpoint) => format!("pending since {}, to the endpoint {endpoint}", self.since),
            None => format!("abandoned; it was made at {}", self.since),
        };
        [self.guest.clone(), self.key.clone(), state]
    }
}

/// Describes how a supervisor has retried a failure. Returns `None` if none had a say.
fn earlier_retry(failure: &Failure) -> Option<Choice> {
    if failure.retried_by.is_empty() {
        return None;
    }
    let cost = if failure.is_free { ", for free" } else { "" };
    let what = format!("retried attempt {} after {}{cost}", failure.attempt, failure.cause);
    let reason = &failure.retried_because;
    Some(Choice::new(&failure.retried_by, Action::Retry, &what, reason))
}

/// Describes what the job's failures do not say of the last answer: that no retry has followed, or that it is put off.
fn latest_retry(retry: &RecordedRetry, phase: Phase) -> Option<Choice> {
    let RecordedRetry { attempt, cause, .. } = retry;
    if retry.kind == RetryKind::None {
        let what = format!("refused to retry attempt {attempt} after {cause}");
        return Some(Choice::new(&retry.policy, Action::RefuseRetry, &what, &retry.message));
    }
    let is_between_attempts = matches!(phase, Phase::New | Phase::Retrying);
    let not_before = retry.not_before?;
    if !is_between_attempts || not_before <= Timestamp::now() {
        return None;
    }
    let what = format!("delays the next attempt until {not_before}");
    Some(Choice::new(&retry.policy, Action::Delay, &what, ""))
}

/// Returns the patch of the latest attempt, or of the next. An edit to `rayClusterSpec` voids it.
fn patch_in_force<'a>(job: &RayJob, record: &'a SupervisionRecord) -> Option<&'a ClusterPatch> {
    let latest = AttemptRecord::stored(job).map_or(0, |attempt| attempt.number);
    let may_retry = !job.status.phase.is_final();
    let mut patches = record.patches.iter();
    let patch = patches.rfind(|patch| may_retry || patch.from_attempt <= latest)?;
    (patch.spec_hash == authored_cluster_hash(job)).then_some(patch)
}

/// Words each operation of a JSON Patch, such as `replace /workerGroupSpecs/0/replicas 4`.
fn describe_patch(recorded: &ClusterPatch) -> String {
    let patch = recorded.patch.value();
    let mut operations = Vec::new();
    for operation in patch.as_array().into_iter().flatten() {
        let word = |key: &str| operation[key].as_str().unwrap_or_default();
        let value = operation.get("value").map(Value::to_string).unwrap_or_default();
        let words = format!("{} {} {value}", word("op"), word("path"));
        operations.push(words.trim_end().to_owned());
    }
    operations.join("; ")
}

fn unanswered_calls(record: &SupervisionRecord) -> Vec<UnansweredCall> {
    let mut calls = Vec::new();
    for (guest, entry) in &record.guests {
        for call in entry.calls.iter().filter(|call| call.answer.is_none()) {
            calls.push(UnansweredCall {
                guest: one_line(&guest_label(guest)),
                key: one_line(&call.key),
                state: if call.is_pending() { "pending" } else { "abandoned" },
                endpoint: call.request.as_ref().map(|request| one_line(&request.endpoint)),
                since: call.since,
            });
        }
    }
    calls.truncate(MAX_ROWS);
    calls
}

impl Display for Supervision {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_section(f, "Supervisors", self.supervisors.iter().map(Choice::row))?;
        write_section(f, "Calls", self.calls.iter().map(UnansweredCall::row))?;
        let outputs = self.outputs.iter().map(|(key, value)| [one_line(key), one_line(value)]);
        write_section(f, "Outputs", outputs)
    }
}
