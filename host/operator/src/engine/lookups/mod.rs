//! Guests' lookups: answering them from watches, and waking the workloads whose answers change.
//!
//! The cache answers for the workloads that it has. It drops other objects that are not ours, so every other lookup
//! gets a watch of exactly what it finds, which all who make that lookup share.

mod follow;
mod readers;
#[cfg(test)]
mod tests;
mod watched;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::supervision::Lookup;
use rayprism_api::{Kind, ObjectRef, text};
use rayprism_core::{LookUp, LookupResult};

use self::readers::Readers;
use self::watched::{Answer, Watched};
use super::latch::Latch;
use super::wakeups::Wakeups;
use crate::kube::cache::{CachedClient, Change, Item};

/// One lookup may find as much as all of a guest's together.
const MAX_OBJECTS: usize = 256;
const MAX_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 253;

/// Answers the lookups of all workloads. It makes no request until there is one.
pub(crate) struct Lookups {
    client: CachedClient,
    wakeups: Arc<Wakeups>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    readers: Readers,
    watched: Watched,
}

/// Whom lookups are made for.
#[derive(Clone, Copy)]
pub(crate) enum Reader<'a> {
    /// The decision of this workload, which is woken when an answer changes.
    Decision(&'a ObjectRef),
    /// The webhook's review of a write in this namespace.
    Review(&'a str),
}

impl Lookups {
    pub fn new(client: CachedClient, wakeups: Arc<Wakeups>) -> Arc<Self> {
        Arc::new(Self {
            client,
            wakeups,
            state: Mutex::default(),
        })
    }

    /// Runs `read` with a function that makes lookups. They replace those of the reader's last decision.
    ///
    /// If one has no answer yet, the result is dropped. The error then opens, within seconds, once it has one.
    pub fn read<T>(self: &Arc<Self>, reader: Reader, read: impl FnOnce(LookUp) -> T) -> Result<T, Latch> {
        let made = RefCell::new(BTreeSet::new());
        let awaited = RefCell::new(None);
        let value = read(&|lookup| {
            made.borrow_mut().insert(lookup.clone());
            self.answer(reader, lookup).unwrap_or_else(|first_answer| {
                awaited.borrow_mut().get_or_insert(first_answer);
                Err("it has yet to be listed".to_owned())
            })
        });
        if let Reader::Decision(workload) = reader {
            self.state.lock().readers.keep_only(workload, &made.into_inner());
        }
        match awaited.into_inner() {
            None => Ok(value),
            Some(first_answer) => Err(first_answer),
        }
    }

    /// Forgets the lookups of a workload that makes no more decisions.
    pub fn forget(&self, workload: &ObjectRef) {
        self.state.lock().readers.keep_only(workload, &BTreeSet::new());
    }

    /// Wakes the workloads that have looked up a workload which has changed in the cache.
    pub fn route(&self, change: &Change) {
        let Some(kind) = change.item().map(Item::kind).filter(Kind::is_workload) else {
            return;
        };
        let state = self.state.lock();
        // The old version counts too, since the workload may have lost a label.
        for item in change.old.iter().chain(&change.new) {
            for reader in state.readers.finding(&kind, item.metadata()) {
                self.wakeups.wake(reader.clone());
            }
        }
    }

    /// Returns the lookup's answer, or else what opens once it has one.
    fn answer(self: &Arc<Self>, reader: Reader, lookup: &Lookup) -> Result<LookupResult, Latch> {
        if !can_find_anything(lookup) {
            return Ok(Ok(Vec::new()));
        }
        let tenant = match reader {
            Reader::Decision(workload) => {
                // This comes before the read, so that no later change is missed.
                self.state.lock().readers.add(workload, lookup);
                &workload.namespace
            }
            Reader::Review(namespace) => namespace,
        };
        let kind = lookup.kind();
        if kind.is_workload() && self.client.watches.covers(&kind, &lookup.namespace) {
            return Ok(self.find_in_cache(&kind, lookup));
        }

        let State { readers, watched } = &mut *self.state.lock();
        if let Some(answer) = watched.answer(lookup) {
            return answer;
        }
        if let Err(cause) = watched.make_room(tenant, readers) {
            return Ok(Err(cause));
        }
        let follow = follow::run(Arc::downgrade(self), self.client.api.clone(), lookup.clone());
        Err(watched.start(lookup, tenant, follow))
    }

    fn find_in_cache(&self, kind: &Kind, lookup: &Lookup) -> LookupResult {
        let cache = &self.client.cache;
        let mut items = if lookup.name.is_empty() {
            cache.in_namespace(kind, &lookup.namespace)
        } else {
            Vec::from_iter(cache.get(&kind.named(&lookup.namespace, &lookup.name)))
        };
        items.retain(|item| lookup.finds(item.metadata()));
        if items.len() > MAX_OBJECTS {
            return Err(too_much());
        }
        Ok(items.into_iter().map(Item::into_object).collect())
    }

    /// Takes a watch's answer, and wakes its readers if that is news. Returns `false` if there is no room for it.
    fn publish(&self, lookup: &Lookup, answer: Answer) -> bool {
        let State { readers, watched } = &mut *self.state.lock();
        let room = watched.make_room_for_bytes(lookup, answer.bytes, readers);
        let has_room = room.is_ok();
        let answer = room.map_or_else(Answer::failure, |()| answer);
        if watched.set_answer(lookup, answer) {
            for reader in readers.of(lookup) {
                self.wakeups.wake(reader.clone());
            }
        }
        has_room
    }

    /// Gives a lookup that has no answer yet the answer that it has failed.
    fn give_up_waiting(&self, lookup: &Lookup, cause: String) {
        let watched = &mut self.state.lock().watched;
        if !watched.has_answer(lookup) {
            watched.set_answer(lookup, Answer::failure(cause));
        }
    }

    fn end_if_unused(&self, lookup: &Lookup) {
        let State { readers, watched } = &mut *self.state.lock();
        watched.end_if_unused(lookup, readers);
    }
}

/// Returns whether an object could have the lookup's name and labels. Some kinds, such as Role, allow any name that
/// fits into a path.
fn can_find_anything(lookup: &Lookup) -> bool {
    let name = lookup.name.as_str();
    let is_name = name.len() <= MAX_NAME_BYTES && !matches!(name, "." | "..") && !name.contains(['/', '%']);
    is_name && lookup.labels.iter().all(|(key, value)| text::is_label(key, value))
}

fn too_much() -> String {
    format!("it finds more than {MAX_OBJECTS} objects or {} MiB", MAX_BYTES >> 20)
}
