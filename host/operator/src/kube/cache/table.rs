//! The objects of one kind, and the rules for when an answer and a watch event disagree.
//!
//! The table hears of objects in two ways: from its watches, and from the answers to our own requests. Either may be
//! ahead of the other. The later version wins, except that a new list overrules all that was heard before it began.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rayprism_api::condition::whole_seconds;
use rayprism_api::{Meta, ObjectRef};

use super::change::Change;
use super::item::Item;
use crate::kube::Scope;

#[derive(Default)]
pub(super) struct Table {
    /// The entries by namespace, and then by name.
    objects: BTreeMap<String, BTreeMap<String, Entry>>,
    owners: OwnerIndex,
    /// Callers name a watch by its index here.
    watches: Vec<Watch>,
    /// Counts the lists that have started. Each list begins a new round.
    round: u64,
}

struct Entry {
    item: Item,
    /// The round in which the object was last heard of.
    round: u64,
    /// The server has said that the object is gone. Its entry stays, hidden, or a watch that lags would bring it back.
    is_tombstone: bool,
}

impl Entry {
    fn visible(&self) -> Option<&Item> {
        if self.is_tombstone { None } else { Some(&self.item) }
    }

    /// Returns whether `item` tells us nothing that this entry does not.
    fn supersedes(&self, item: &Item) -> bool {
        let is_known_to_be_gone = self.is_tombstone && self.item.metadata().uid == item.metadata().uid;
        is_known_to_be_gone || self.item.version() >= item.version()
    }
}

/// How far one watch has got.
struct Watch {
    scope: Scope,
    /// The watch has told us of everything up to this version.
    caught_up_to: u64,
    listing: Option<Listing>,
}

/// A list that is under way.
#[derive(Clone, Copy)]
struct Listing {
    round: u64,
    latest_version: u64,
}

impl Watch {
    /// Notes a version that the watch has shown. During a list, it counts as caught up with only once the list ends.
    fn advance_to(&mut self, version: u64) {
        match &mut self.listing {
            Some(listing) => listing.latest_version = listing.latest_version.max(version),
            None => self.caught_up_to = self.caught_up_to.max(version),
        }
    }
}

pub(super) struct ListActivity {
    pub lists_started: u64,
    /// Whether any list has yet to end.
    pub is_listing: bool,
}

impl Table {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&Item> {
        self.objects.get(namespace)?.get(name)?.visible()
    }

    /// Returns the object, if the table has exactly that version of it.
    pub fn at_version(&self, wanted: &Meta) -> Option<&Item> {
        let item = self.get(&wanted.namespace, &wanted.name);
        item.filter(|item| item.metadata().resource_version == wanted.resource_version)
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.entries().filter_map(Entry::visible)
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Item> {
        let entries = self.objects.get(namespace).into_iter().flat_map(BTreeMap::values);
        entries.filter_map(Entry::visible)
    }

    pub fn owned_by<'a>(&'a self, owner: &'a Meta) -> impl Iterator<Item = &'a Item> {
        let names = self.owners.names_owned_by(&owner.uid);
        names.filter_map(|name| self.get(&owner.namespace, name))
    }

    /// Adds a watch with that scope unless there is one, and returns its index. So a watch that starts again keeps its
    /// index.
    pub fn add_watch(&mut self, scope: Scope) -> usize {
        if let Some(index) = self.watches.iter().position(|watch| watch.scope == scope) {
            return index;
        }
        self.watches.push(Watch {
            scope,
            caught_up_to: 0,
            listing: None,
        });
        self.watches.len() - 1
    }

    pub fn list_activity(&self) -> ListActivity {
        ListActivity {
            lists_started: self.round,
            is_listing: self.watches.iter().any(|watch| watch.listing.is_some()),
        }
    }

    pub fn start_list(&mut self, watch: usize) {
        self.round += 1;
        self.watches[watch].listing = Some(Listing {
            round: self.round,
            latest_version: 0,
        });
    }

    /// Notes that the list has failed. Another will start from the beginning.
    pub fn abandon_list(&mut self, watch: usize) {
        self.watches[watch].listing = None;
    }

    /// Ends the watch's list, and removes the objects of its scope that it did not hold. Those that we have heard of
    /// since the list began stay.
    pub fn end_list(&mut self, watch: usize) -> Vec<Change> {
        let Some(listing) = self.watches[watch].listing.take() else {
            return Vec::new();
        };
        self.watches[watch].caught_up_to = listing.latest_version;
        let scope = &self.watches[watch].scope;
        let unlisted: Vec<Item> = self
            .entries()
            .filter(|entry| entry.round < listing.round && scope.contains(entry.item.metadata()))
            .map(|entry| entry.item.clone())
            .collect();
        let mut changes = Vec::new();
        for item in unlisted {
            if let Some(old) = self.remove(item.metadata()) {
                changes.push(Change::removed(old));
            }
        }
        changes
    }

    /// Takes in an object that a watch has listed, or shown as added or modified.
    pub fn watched(&mut self, watch: usize, item: Item) -> Option<Change> {
        self.watches[watch].advance_to(item.version());
        let overruled = match self.watches[watch].listing {
            Some(listing) => self.remove_if_overruled(&item, listing),
            None => None,
        };
        let mut change = self.put(item)?;
        // The listener is told of one change, from the overruled object to the listed one.
        change.old = change.old.or(overruled);
        Some(change)
    }

    /// Removes and returns an entry from before the list that contradicts the `listed` object and has its UID. Such an
    /// entry is a false tombstone, or a later version from an etcd that has since been restored.
    fn remove_if_overruled(&mut self, listed: &Item, listing: Listing) -> Option<Item> {
        let Meta { namespace, name, .. } = listed.metadata();
        let entry = self.entry_mut(namespace, name)?;
        let contradicts_list = entry.is_tombstone || entry.item.version() > listed.version();
        if entry.round >= listing.round || !contradicts_list {
            return None;
        }
        let overruled = entry.item.clone();
        self.remove(overruled.metadata())
    }

    /// Takes in an object that a watch has shown as deleted.
    pub fn watched_deletion(&mut self, watch: usize, item: Item) -> Option<Change> {
        self.watches[watch].advance_to(item.version());
        let old = self.remove(item.metadata())?;
        Some(Change {
            old: Some(old),
            new: None,
            last: Some(item),
        })
    }

    /// Takes in the answer to a write or a live read, unless a watch has already passed its version, or none of the
    /// watches covers the object. Returns the change, if there is one.
    pub fn learn(&mut self, item: Item) -> Option<Change> {
        let metadata = item.metadata();
        // The write that drops the last finalizer deletes the object, so its answer has no version of its own.
        if let Some(entry) = self.entry_mut(&metadata.namespace, &metadata.name)
            && entry.item.version() == item.version()
            && entry.item.metadata().finalizers != metadata.finalizers
        {
            let old = std::mem::replace(&mut entry.item, item.clone());
            return Some(Change::stored(Some(old), item));
        }
        // An answer can arrive after a watch has shown the object, and even its deletion. Then it must not come back.
        let is_late = self
            .watches_of(metadata)
            .any(|watch| watch.caught_up_to >= item.version());
        // No watch would show the deletion of an object that has lost its labels, so it would stay for ever.
        let is_unwatched = !self.watches.is_empty() && self.watches_of(metadata).next().is_none();
        if is_late || is_unwatched {
            return None;
        }
        self.put(item)
    }

    /// Hides an object that the server has said is gone.
    pub fn tombstone(&mut self, target: &ObjectRef, uid: &str) -> Option<Change> {
        let round = self.round;
        let entry = self.entry_mut(&target.namespace, &target.name)?;
        if entry.is_tombstone || entry.item.metadata().uid != uid {
            return None;
        }
        entry.is_tombstone = true;
        entry.round = round;
        Some(Change::removed(entry.item.clone()))
    }

    /// Gives an object its `deletionTimestamp` before the watch does.
    pub fn mark_deleting(&mut self, target: &ObjectRef, uid: &str, now: Timestamp) -> Option<Change> {
        let item = &mut self.entry_mut(&target.namespace, &target.name)?.item;
        if item.metadata().uid != uid || item.metadata().is_deleting() {
            return None;
        }
        let old = item.clone();
        item.metadata_mut().deletion_timestamp = Some(whole_seconds(now));
        Some(Change::stored(Some(old), item.clone()))
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.objects.values().flat_map(BTreeMap::values)
    }

    fn entry_mut(&mut self, namespace: &str, name: &str) -> Option<&mut Entry> {
        self.objects.get_mut(namespace)?.get_mut(name)
    }

    fn watches_of(&self, object: &Meta) -> impl Iterator<Item = &Watch> {
        self.watches.iter().filter(|watch| watch.scope.contains(object))
    }

    /// Stores the object and returns the change. If the entry already supersedes it, the entry only counts as heard of
    /// in this round. An object that is not relevant is removed instead.
    fn put(&mut self, item: Item) -> Option<Change> {
        let metadata = item.metadata();
        let round = self.round;
        if let Some(entry) = self.entry_mut(&metadata.namespace, &metadata.name)
            && entry.supersedes(&item)
        {
            entry.round = round;
            return None;
        }
        if !item.is_relevant() {
            return self.remove(metadata).map(Change::removed);
        }
        let entry = Entry {
            item: item.clone(),
            round,
            is_tombstone: false,
        };
        let by_name = self.objects.entry(metadata.namespace.clone()).or_default();
        let old = by_name.insert(metadata.name.clone(), entry).map(|old| old.item);
        match &old {
            Some(old) if old.has_same_owners(&item) => {}
            Some(old) => {
                self.owners.remove(old.metadata());
                self.owners.insert(metadata);
            }
            None => self.owners.insert(metadata),
        }
        Some(Change::stored(old, item))
    }

    /// Removes the entry that has the object's name and UID, and returns what it held.
    fn remove(&mut self, object: &Meta) -> Option<Item> {
        let by_name = self.objects.get_mut(&object.namespace)?;
        if by_name.get(&object.name)?.item.metadata().uid != object.uid {
            return None;
        }
        let old = by_name.remove(&object.name)?.item;
        if by_name.is_empty() {
            self.objects.remove(&object.namespace);
        }
        self.owners.remove(old.metadata());
        Some(old)
    }
}

/// Holds pairs of an owner's UID and the name of an object that it owns.
#[derive(Default)]
struct OwnerIndex(BTreeSet<(Box<str>, Box<str>)>);

impl OwnerIndex {
    fn insert(&mut self, object: &Meta) {
        self.0.extend(Self::pairs(object));
    }

    fn remove(&mut self, object: &Meta) {
        for pair in Self::pairs(object) {
            self.0.remove(&pair);
        }
    }

    fn names_owned_by(&self, owner_uid: &str) -> impl Iterator<Item = &str> {
        let first_possible = (owner_uid.into(), Box::default());
        self.0
            .range(first_possible..)
            .take_while(move |(uid, _)| &**uid == owner_uid)
            .map(|(_, name)| &**name)
    }

    fn pairs(object: &Meta) -> impl Iterator<Item = (Box<str>, Box<str>)> {
        let owners = object.owner_references.iter();
        owners.map(|owner| (owner.uid.as_str().into(), object.name.as_str().into()))
    }
}

#[cfg(test)]
mod tests {
    use rayprism_api::object::{Kind, Object};
    use serde_json::json;

    use super::*;
    use crate::kube::Filter;

    fn pod(uid: &str, version: u64) -> Item {
        let metadata = json!({"namespace": "n", "name": "p", "uid": uid, "resourceVersion": version.to_string()});
        Item::new(Object::parse(Kind::POD, &json!({"metadata": metadata}).to_string()).unwrap()).unwrap()
    }

    fn watched_table() -> Table {
        let mut table = Table::default();
        table.add_watch(Scope {
            kind: Kind::POD,
            namespace: None,
            filter: Filter::All,
        });
        table
    }

    #[test]
    fn a_late_answer_does_not_bring_a_deleted_object_back() {
        let mut table = watched_table();
        table.watched(0, pod("a", 5));
        table.watched_deletion(0, pod("a", 6));
        assert!(table.learn(pod("a", 5)).is_none() && table.get("n", "p").is_none());
    }

    #[test]
    fn a_late_watch_does_not_bring_back_what_the_server_has_said_is_gone() {
        let mut table = watched_table();
        table.watched(0, pod("a", 5));
        table.tombstone(&Kind::POD.named("n", "p"), "a");
        assert!(table.watched(0, pod("a", 6)).is_none() && table.items().next().is_none());
        table.watched_deletion(0, pod("a", 7));
        assert!(table.objects.is_empty());
    }

    #[test]
    fn only_a_list_that_began_later_overrules_a_tombstone() {
        let mut table = watched_table();
        table.watched(0, pod("a", 5));
        table.start_list(0);
        table.tombstone(&Kind::POD.named("n", "p"), "a");
        assert!(table.watched(0, pod("a", 5)).is_none());
        table.start_list(0);
        assert!(table.watched(0, pod("a", 5)).is_some() && table.get("n", "p").is_some());
    }

    #[test]
    fn a_list_wins_after_etcd_has_been_restored() {
        let mut table = watched_table();
        table.watched(0, pod("a", 900));
        table.start_list(0);
        assert!(table.watched(0, pod("a", 5)).is_some());
        table.end_list(0);
        assert!(table.learn(pod("a", 6)).is_some());
        assert_eq!(table.get("n", "p").unwrap().version(), 6);
    }

    #[test]
    fn an_object_that_no_watch_covers_is_not_kept() {
        let mut table = Table::default();
        table.add_watch(Scope {
            kind: Kind::POD,
            namespace: None,
            filter: Filter::HasLabel("lost"),
        });
        assert!(table.learn(pod("a", 5)).is_none() && table.get("n", "p").is_none());
    }

    #[test]
    fn a_late_watch_does_not_undo_our_own_write() {
        let mut table = watched_table();
        table.learn(pod("new", 9));
        assert!(table.watched(0, pod("old", 5)).is_none() && table.watched_deletion(0, pod("old", 6)).is_none());
        assert_eq!(table.get("n", "p").unwrap().version(), 9);
    }

    #[test]
    fn dropping_the_last_finalizer_is_news_without_a_new_version() {
        let mut table = watched_table();
        let mut held = pod("a", 5);
        held.metadata_mut().finalizers.push("example.com/hold".to_owned());
        table.watched(0, held);
        assert!(table.learn(pod("a", 5)).is_some());
        assert!(table.get("n", "p").unwrap().metadata().finalizers.is_empty());
    }

    #[test]
    fn a_list_drops_what_it_lacks_unless_that_was_written_meanwhile() {
        let mut table = watched_table();
        table.start_list(0);
        table.learn(pod("a", 5));
        assert!(table.end_list(0).is_empty());
        table.start_list(0);
        assert_eq!(table.end_list(0).len(), 1);
    }
}
