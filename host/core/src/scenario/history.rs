//! What has happened so far: for expectations to count, and for a failure to show.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Display;

use jiff::Timestamp;
use rayprism_api::guest::Event;
use rayprism_api::supervision::Call;
use rayprism_api::text::keep_start;

use super::player::START;

const TIMELINE_LINES: usize = 20;
const LINE_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct History {
    /// The workload's events, with how often each was recorded.
    pub events: BTreeMap<Event, usize>,
    /// Each time that a call was sent.
    pub calls: Vec<Call>,
    /// The guests' faults that no step has expected yet.
    pub unexpected_faults: BTreeSet<String>,
    pub expected_faults: BTreeSet<String>,
    /// The latest happenings, oldest first.
    pub timeline: VecDeque<String>,
}

impl History {
    pub fn note(&mut self, now: Timestamp, happening: impl Display) {
        let elapsed = format!("{:#}", now.duration_since(START));
        let text = keep_start(&happening.to_string().replace('\n', " "), LINE_BYTES);
        self.timeline.push_back(format!("{elapsed:>10}  {}", text.trim_end()));
        if self.timeline.len() > TIMELINE_LINES {
            self.timeline.pop_front();
        }
    }

    /// Only a warning goes into the timeline, since most other events tell of objects that were made.
    pub fn record_event(&mut self, now: Timestamp, event: &Event) {
        *self.events.entry(event.clone()).or_default() += 1;
        if event.warning {
            self.note(now, format_args!("  warning {}: {}", event.reason, event.message));
        }
    }

    pub fn record_call(&mut self, now: Timestamp, call: &Call) {
        let Call { key, endpoint, .. } = call;
        self.note(now, format_args!("  call {key} sent to {endpoint}"));
        self.calls.push(call.clone());
    }

    pub fn record_fault(&mut self, fault: String) {
        if !self.expected_faults.contains(&fault) {
            self.unexpected_faults.insert(fault);
        }
    }
}
