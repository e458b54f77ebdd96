//! The cache itself: a table for each kind, and a listener that hears of every change.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use rayprism_api::{Json, Kind, Meta, Object, ObjectRef, Pod, RayJob};

use super::change::Change;
use super::departed::Departed;
use super::item::Item;
use super::table::Table;

type Listener = Box<dyn Fn(&Change) + Send + Sync>;

pub struct Cache {
    tables: Mutex<HashMap<Kind, Table>>,
    /// This changes only while `tables` is locked, so that a Pod is never missing from both.
    departed: Mutex<Departed>,
    listener: Listener,
}

impl Cache {
    /// `listener` is called after each change, outside the cache's lock.
    pub fn new(listener: impl Fn(&Change) + Send + Sync + 'static) -> Self {
        Self {
            tables: Mutex::default(),
            departed: Mutex::default(),
            listener: Box::new(listener),
        }
    }

    /// Runs `action` on the kind's table, under the cache's lock.
    pub(super) fn with_table<T>(&self, kind: &Kind, action: impl FnOnce(&mut Table) -> T) -> T {
        on_table(&mut self.tables.lock(), kind, action)
    }

    /// Runs `edit` on the kind's table, and tells the listener of the changes. Returns whether there were any.
    pub(super) fn edit<Changes>(&self, kind: &Kind, edit: impl FnOnce(&mut Table) -> Changes) -> bool
    where
        Changes: IntoIterator<Item = Change>,
    {
        let mut tables = self.tables.lock();
        let changes = Vec::from_iter(on_table(&mut tables, kind, edit));
        for change in &changes {
            self.departed.lock().note(change, tables.get(&Kind::RAY_CLUSTER));
        }
        drop(tables);
        for change in &changes {
            (self.listener)(change);
        }
        !changes.is_empty()
    }

    /// Returns the latest Pods that the cluster has had and that have gone, oldest first.
    pub(super) fn departed_pods(&self, cluster: &Meta) -> Vec<Arc<Pod>> {
        self.departed.lock().of(cluster)
    }

    pub fn get(&self, target: &ObjectRef) -> Option<Item> {
        self.get_by_name(&target.kind, &target.namespace, &target.name)
    }

    pub(super) fn get_by_name(&self, kind: &Kind, namespace: &str, name: &str) -> Option<Item> {
        self.with_table(kind, |table| table.get(namespace, name).cloned())
    }

    pub fn all(&self, kind: &Kind) -> Vec<Item> {
        self.with_table(kind, |table| table.items().cloned().collect())
    }

    pub(crate) fn in_namespace(&self, kind: &Kind, namespace: &str) -> Vec<Item> {
        self.with_table(kind, |table| table.in_namespace(namespace).cloned().collect())
    }

    pub fn jobs(&self) -> Vec<Arc<RayJob>> {
        let items = self.all(&Kind::RAY_JOB);
        items.into_iter().filter_map(Item::try_as_job).collect()
    }

    /// Offers the table what a write or a live read returned. Returns the parsed object, whether or not the table kept
    /// it, and whether the table has changed. Returns `None` if the object cannot be parsed.
    pub(crate) fn learn(&self, kind: &Kind, json: &Json) -> Option<(Item, bool)> {
        let object = Object::parse(kind.clone(), json.text()).ok()?;
        let item = Item::new(object)?;
        let is_new = self.edit(kind, |table| table.learn(item.clone()));
        Some((item, is_new))
    }

    /// Runs `request`, and also returns whether a list of that kind ran meanwhile.
    ///
    /// If one did, the answer may hold an object that has gone, and whose deletion no watch will ever show.
    pub(crate) async fn run_noting_lists<T>(&self, kind: &Kind, request: impl Future<Output = T>) -> (T, bool) {
        let before = self.with_table(kind, |table| table.list_activity());
        let answer = request.await;
        let after = self.with_table(kind, |table| table.list_activity());
        let has_overlapped = before.is_listing || after.lists_started != before.lists_started;
        (answer, has_overlapped)
    }

    /// Notes that the server has accepted a deletion.
    pub(crate) fn mark_deleting(&self, target: &ObjectRef, uid: &str, now: Timestamp) {
        self.edit(&target.kind, |table| table.mark_deleting(target, uid, now));
    }

    /// Notes that the server does not have the object.
    pub(crate) fn forget(&self, target: &ObjectRef, uid: &str) {
        self.edit(&target.kind, |table| table.tombstone(target, uid));
    }
}

fn on_table<T>(tables: &mut HashMap<Kind, Table>, kind: &Kind, action: impl FnOnce(&mut Table) -> T) -> T {
    // The first arm spares nearly every call the copy of its key.
    match tables.get_mut(kind) {
        Some(table) => action(table),
        None => action(tables.entry(kind.clone()).or_default()),
    }
}
