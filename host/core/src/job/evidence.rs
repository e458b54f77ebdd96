//! The causes that Kubernetes tells only in events, which the cache does not hold.
//!
//! A decision asks for one with an [`EventQuery`]. The controller reads the events, and the next decision finds the
//! answer in its memory.

use jiff::Timestamp;
use rayprism_api::ObjectRef;

use crate::backoff::Backoff;
use crate::cause::Cause;

/// A job asks about a few objects at a time, but those can be replaced without end.
const MAX_ANSWERS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum EventQuery {
    /// Why can this batch Job's controller not create its Pod?
    PodCreation { job: ObjectRef, uid: String },
    /// Does this Pod wait for a volume whose Secret or ConfigMap does not exist?
    MissingVolume { pod: ObjectRef, uid: String },
}

/// The latest answers, newest first.
#[derive(Clone, Debug, Default)]
pub struct Evidence(Vec<EventAnswer>);

#[derive(Clone, Debug)]
pub(super) struct EventAnswer {
    query: EventQuery,
    pub cause: Option<Cause>,
    /// Says when to read the events again, since no watch tells of a change to them.
    pub refresh: Backoff,
}

impl Evidence {
    /// Takes in what the events have said.
    pub fn record(&mut self, query: EventQuery, cause: Option<Cause>, now: Timestamp) {
        let mut refresh = self
            .answer_to(&query)
            .map(|earlier| earlier.refresh)
            .unwrap_or_default();
        // Nothing has failed. The backoff only makes each further read of the same query wait longer.
        refresh.fail(now);
        self.0.retain(|earlier| earlier.query != query);
        self.0.insert(0, EventAnswer { query, cause, refresh });
        self.0.truncate(MAX_ANSWERS);
    }

    pub(super) fn answer_to(&self, query: &EventQuery) -> Option<&EventAnswer> {
        self.0.iter().find(|answer| answer.query == *query)
    }
}
