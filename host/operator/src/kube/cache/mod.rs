//! What the operator knows of Kubernetes: watches, plus the answers to its own writes.
//!
//! Because of the latter, a reconcile never repeats what the one before it did, however far a watch lags.

mod access;
mod change;
mod client;
mod item;
mod table;
mod watches;

use std::collections::HashMap;
use std::sync::Arc;

pub use change::Change;
pub use client::CachedClient;
pub use item::Item;
use jiff::Timestamp;
use parking_lot::Mutex;
use rayprism_api::{Json, Kind, Object, ObjectRef, RayJob};
use table::Table;

type Listener = Box<dyn Fn(&Change) + Send + Sync>;

pub struct Cache {
    tables: Mutex<HashMap<Kind, Table>>,
    listener: Listener,
}

impl Cache {
    /// `listener` is called after each change, outside the cache's lock.
    pub fn new(listener: impl Fn(&Change) + Send + Sync + 'static) -> Self {
        Self {
            tables: Mutex::default(),
            listener: Box::new(listener),
        }
    }

    fn table<T>(&self, kind: &Kind, with: impl FnOnce(&mut Table) -> T) -> T {
        let mut tables = self.tables.lock();
        match tables.get_mut(kind) {
            Some(table) => with(table),
            None => with(tables.entry(kind.clone()).or_default()),
        }
    }

    /// Returns whether anything changed.
    fn edit<C: IntoIterator<Item = Change>>(&self, kind: &Kind, edit: impl FnOnce(&mut Table) -> C) -> bool {
        self.table(kind, edit)
            .into_iter()
            .inspect(|change| (self.listener)(change))
            .count()
            > 0
    }

    pub fn get(&self, target: &ObjectRef) -> Option<Item> {
        self.table(&target.kind, |table| {
            table.get(&target.namespace, &target.name).cloned()
        })
    }

    pub fn all(&self, kind: &Kind) -> Vec<Item> {
        self.table(kind, |table| table.items().cloned().collect())
    }

    pub fn jobs(&self) -> Vec<Arc<RayJob>> {
        self.all(&Kind::RAY_JOB)
            .into_iter()
            .filter_map(Item::try_as_job)
            .collect()
    }

    /// Takes in what a write or a live read returned. Returns the object, and whether the cache lacked that version.
    pub(crate) fn learn(&self, kind: &Kind, json: &Json) -> Option<(Item, bool)> {
        let item = Item::new(Object::parse(kind.clone(), json.text()).ok()?)?;
        Some((item.clone(), self.edit(kind, |table| table.learn(item))))
    }

    /// Runs `request`, and says whether a list of that kind ran meanwhile. If so, the answer may hold an object that
    /// has gone, and whose deletion no watch will ever show.
    pub(crate) async fn overlapping_lists<T>(&self, kind: &Kind, request: impl Future<Output = T>) -> (T, bool) {
        let lists = || self.table(kind, |table| table.lists());
        let ((started, unfinished), answer) = (lists(), request.await);
        (answer, unfinished > 0 || lists().0 != started)
    }

    /// Notes that a deletion was accepted.
    pub(crate) fn mark_deleting(&self, target: &ObjectRef, uid: &str, now: Timestamp) {
        self.edit(&target.kind, |table| table.mark_deleting(target, uid, now));
    }

    /// Notes that the server does not have the object.
    pub(crate) fn forget(&self, target: &ObjectRef, uid: &str) {
        self.edit(&target.kind, |table| table.tombstone(target, uid));
    }
}
