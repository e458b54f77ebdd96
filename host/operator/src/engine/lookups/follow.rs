//! The task that keeps one lookup's answer current.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use rayprism_api::supervision::Lookup;
use rayprism_api::{Json, Object};
use tokio::time::sleep;

use super::watched::{Answer, IDLE_TIME};
use super::{Lookups, MAX_BYTES, MAX_OBJECTS, too_much};
use crate::kube::{Api, ApiError, Filter, Scope, WatchEvent};

/// A decision waits this long for a first list. The lookup then fails, until the list ends.
const FIRST_LIST_WAIT: Duration = Duration::from_secs(3);
/// What is too large to keep is listed again after this long, in case it has shrunk.
const PAUSE_AFTER_EXCESS: Duration = Duration::from_secs(30);

/// Follows the lookup until it is dropped, which happens once the lookup has been unused for long enough.
pub(super) async fn run(lookups: Weak<Lookups>, api: Arc<dyn Api>, lookup: Lookup) {
    let follower = Follower {
        lookups,
        api,
        lookup,
        last_error: Mutex::default(),
    };
    tokio::join!(biased; follower.follow(), follower.limit_first_wait(), follower.end_when_unused());
}

struct Follower {
    /// The lookups own this task, so it must not own them.
    lookups: Weak<Lookups>,
    api: Arc<dyn Api>,
    lookup: Lookup,
    /// The last error that may pass by itself.
    last_error: Mutex<Option<ApiError>>,
}

impl Follower {
    async fn follow(&self) {
        loop {
            self.follow_while_it_fits().await;
            sleep(PAUSE_AFTER_EXCESS).await;
        }
    }

    /// Publishes each change, and returns once there is more than may be kept.
    async fn follow_while_it_fits(&self) {
        let mut events = self.api.watch(&scope_of(&self.lookup));
        let mut found = Found::default();
        // The last answer stands until a list has ended.
        let mut is_listing = true;
        while let Some(event) = events.next().await {
            match event {
                Ok(WatchEvent::ListStart) => {
                    found = Found::default();
                    is_listing = true;
                }
                Ok(WatchEvent::ListEnd) => is_listing = false,
                Ok(WatchEvent::Present(object)) => found.insert(object),
                Ok(WatchEvent::Deleted(object)) => found.remove(&object.metadata.name),
                Err(error) => {
                    self.note_error(error);
                    continue;
                }
            }
            if found.objects.len() > MAX_OBJECTS || found.bytes > MAX_BYTES {
                self.publish(Answer::failure(too_much()));
                return;
            }
            if !is_listing && !self.publish(found.answer()) {
                return;
            }
        }
    }

    /// A permanent error becomes the answer. A list always follows one, and replaces that answer if it succeeds.
    fn note_error(&self, error: ApiError) {
        if !error.is_permanent() {
            *self.last_error.lock() = Some(error);
            return;
        }
        let cause = if error.code == 403 {
            format!("the operator needs the rights that the chart's value readableKinds gives: {error}")
        } else {
            error.message
        };
        self.publish(Answer::failure(cause));
    }

    fn publish(&self, answer: Answer) -> bool {
        let lookups = self.lookups.upgrade();
        lookups.is_some_and(|lookups| lookups.publish(&self.lookup, answer))
    }

    async fn limit_first_wait(&self) {
        sleep(FIRST_LIST_WAIT).await;
        let cause = match self.last_error.lock().take() {
            Some(error) => error.message,
            None => format!("the API server has not listed it in {} s", FIRST_LIST_WAIT.as_secs()),
        };
        if let Some(lookups) = self.lookups.upgrade() {
            lookups.give_up_waiting(&self.lookup, cause);
        }
    }

    async fn end_when_unused(&self) {
        loop {
            sleep(IDLE_TIME / 2).await;
            if let Some(lookups) = self.lookups.upgrade() {
                lookups.end_if_unused(&self.lookup);
            }
        }
    }
}

fn scope_of(lookup: &Lookup) -> Scope {
    let filter = if lookup.name.is_empty() {
        Filter::Labels(lookup.labels.clone())
    } else {
        Filter::Named(lookup.name.clone())
    };
    Scope {
        kind: lookup.kind(),
        namespace: Some(lookup.namespace.clone()),
        filter,
    }
}

/// The objects that a watch has shown.
#[derive(Default)]
struct Found {
    /// Each object with its size, by name.
    objects: BTreeMap<String, (Arc<Object>, usize)>,
    bytes: usize,
}

impl Found {
    fn insert(&mut self, object: Object) {
        // A Secret's data goes no further than this.
        let object = object.abridged();
        let name = object.metadata.name.clone();
        let bytes = Json::of(&object).text().len();
        self.remove(&name);
        self.objects.insert(name, (Arc::new(object), bytes));
        self.bytes += bytes;
    }

    fn remove(&mut self, name: &str) {
        if let Some((_, bytes)) = self.objects.remove(name) {
            self.bytes -= bytes;
        }
    }

    fn answer(&self) -> Answer {
        Answer {
            result: Ok(self.objects.values().map(|(object, _)| object.clone()).collect()),
            bytes: self.bytes,
        }
    }
}
