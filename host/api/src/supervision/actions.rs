//! A supervisor's answer.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::Millis;
use super::call::Call;
use super::lookup::Lookup;
use super::needs::Needs;
use super::requests::{OutputChanges, Requests, State};
use crate::guest::{Event, ObjectPolicy};
use crate::json::Json;
use crate::planned::{ObjectRules, is_one_word, prepare_events};
use crate::text::{keep_start, without_escapes};
use crate::validate::Violation;

const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_DELAY_SECONDS: u32 = 24 * 3600;
const ACTIVITY_SECONDS: RangeInclusive<u32> = 5..=3600;

/// It is desired state, so returning the same actions again does nothing more.
#[apply(crate::sparse!)]
#[serde(deny_unknown_fields)]
pub struct Actions {
    pub hold: Option<String>,
    pub end: Option<End>,
    pub retry: Option<RetryChoice>,
    pub cluster: Option<ClusterAction>,
    pub lookups: Vec<Lookup>,
    pub objects: Vec<WantedObject>,
    pub calls: Vec<Call>,
    pub state: State,
    pub outputs: OutputChanges,
    pub message: Option<String>,
    pub events: Vec<Event>,
    pub wake_at: Option<Millis>,
    pub activity_seconds: Option<u32>,
}

#[apply(crate::sparse!)]
#[derive(Hash)]
#[serde(deny_unknown_fields)]
pub struct End {
    pub cause: String,
    pub message: String,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RetryChoice {
    #[serde_with(skip_apply)]
    pub kind: RetryKind,
    pub delay_seconds: u32,
    /// A JSON Patch to the view's `cluster`.
    pub patch: Option<Json>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RetryKind {
    /// The failure adds to `status.failed`, and is retried if `backoffLimit` allows.
    #[default]
    Counted,
    Free,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Hash, Serialize, Deserialize, strum_macros::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum ClusterAction {
    Suspend,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WantedObject {
    pub policy: ObjectPolicy,
    pub object: Json,
    #[serde(default)]
    pub lasts: Lifetime,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Lifetime {
    #[default]
    Attempt,
    /// As long as the workload.
    Job,
}

impl Actions {
    pub fn requests(&self) -> Requests<'_> {
        Requests {
            lookups: &self.lookups,
            calls: &self.calls,
            state: &self.state,
            outputs: &self.outputs,
        }
    }

    /// Returns the actions with their messages cut to size, if they pass every check that needs no history.
    pub fn checked(mut self, needs: &Needs, object_rules: &ObjectRules) -> Result<Self, Violation> {
        self.requests().check(needs)?;
        object_rules.check_all(self.objects.iter().map(|wanted| &wanted.object))?;
        prepare_events(&mut self.events)?;
        if self.end.as_ref().is_some_and(|end| !is_one_word(&end.cause)) {
            return Err(Violation::new("end.cause", "must be one word"));
        }
        if self
            .retry
            .as_ref()
            .is_some_and(|retry| retry.delay_seconds > MAX_DELAY_SECONDS)
        {
            return Err(Violation::new("retry.delaySeconds", "may be a day at most"));
        }
        if self
            .activity_seconds
            .is_some_and(|seconds| seconds != 0 && !ACTIVITY_SECONDS.contains(&seconds))
        {
            return Err(Violation::new("activitySeconds", "must be 0, or from 5 to 3600"));
        }

        let messages = [
            self.hold.as_mut(),
            self.message.as_mut(),
            self.end.as_mut().map(|end| &mut end.message),
            self.retry.as_mut().map(|retry| &mut retry.message),
        ];
        for message in messages.into_iter().flatten() {
            *message = keep_start(&without_escapes(message), MAX_MESSAGE_BYTES);
        }
        Ok(self)
    }
}
