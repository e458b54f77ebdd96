//! The objects of one kind, and the rules by which an answer and a watch event overtake each other.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rayprism_api::condition::whole_seconds;
use rayprism_api::{Meta, ObjectRef};

use super::{Change, Item};
use crate::kube::Scope;

#[derive(Default)]
pub(super) struct Table {
    /// By namespace, then by name.
    objects: BTreeMap<String, BTreeMap<String, Entry>>,
    /// An owner's UID, and the name of something that it owns.
    owned: BTreeSet<(Box<str>, Box<str>)>,
    watches: Vec<Watch>,
    /// Counts the lists that have started.
    round: u64,
}

struct Entry {
    item: Item,
    /// The round in which it was last heard of.
    round: u64,
    /// The server has said that it is gone. It stays, unseen, or a watch that lags would bring it back.
    is_tombstone: bool,
}

impl Entry {
    fn visible(&self) -> Option<&Item> {
        Some(&self.item).filter(|_| !self.is_tombstone)
    }
}

/// One watch.
struct Watch {
    scope: Scope,
    /// The watch has told us of everything up to this version.
    caught_up_to: u64,
    /// While it lists: the round of that list, and the latest version in it.
    listing: Option<(u64, u64)>,
}

impl Table {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&Item> {
        self.objects.get(namespace)?.get(name)?.visible()
    }

    pub fn at_version(&self, wanted: &Meta) -> Option<&Item> {
        self.get(&wanted.namespace, &wanted.name)
            .filter(|it| it.metadata().resource_version == wanted.resource_version)
    }

    fn entry(&mut self, namespace: &str, name: &str) -> Option<&mut Entry> {
        self.objects.get_mut(namespace)?.get_mut(name)
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.objects
            .values()
            .flat_map(BTreeMap::values)
            .filter_map(Entry::visible)
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Item> {
        self.objects
            .get(namespace)
            .into_iter()
            .flat_map(BTreeMap::values)
            .filter_map(Entry::visible)
    }

    pub fn owned_by<'a>(&'a self, owner: &'a Meta) -> impl Iterator<Item = &'a Item> {
        let from_first = self.owned.range((owner.uid.as_str().into(), Box::default())..);
        from_first
            .take_while(|(uid, _)| **uid == owner.uid)
            .filter_map(|(_, name)| self.get(&owner.namespace, name))
    }

    /// A watch that starts again keeps its number.
    pub fn add_watch(&mut self, scope: Scope) -> usize {
        self.watches
            .iter()
            .position(|watch| watch.scope == scope)
            .unwrap_or_else(|| {
                self.watches.push(Watch {
                    scope,
                    caught_up_to: 0,
                    listing: None,
                });
                self.watches.len() - 1
            })
    }

    /// How many lists have started, and how many of them have yet to end.
    pub fn lists(&self) -> (u64, usize) {
        (
            self.round,
            self.watches.iter().filter(|watch| watch.listing.is_some()).count(),
        )
    }

    pub fn start_list(&mut self, watch: usize) {
        self.round += 1;
        self.watches[watch].listing = Some((self.round, 0));
    }

    /// Notes that the list has failed. Another will start from the beginning.
    pub fn abandon_list(&mut self, watch: usize) {
        self.watches[watch].listing = None;
    }

    /// Drops what the list did not hold, unless we have heard of it since the list began.
    pub fn end_list(&mut self, watch: usize) -> Vec<Change> {
        let watch = &mut self.watches[watch];
        let Some((round, latest)) = watch.listing.take() else {
            return Vec::new();
        };
        watch.caught_up_to = latest;
        let entries = self.objects.values().flat_map(BTreeMap::values);
        let unlisted = entries.filter(|entry| entry.round < round && watch.scope.contains(entry.item.metadata()));
        let unlisted: Vec<Item> = unlisted.map(|entry| entry.item.clone()).collect();
        unlisted
            .iter()
            .map(Item::metadata)
            .filter_map(|it| self.remove(&it.namespace, &it.name, &it.uid))
            .collect()
    }

    pub fn watched(&mut self, watch: usize, item: Item) -> Option<Change> {
        self.advance(watch, &item);
        // A list overrules all that we heard before it began: a denial that was false, and the later versions of an
        // etcd that has since been restored.
        let (Meta { namespace, name, .. }, listing) = (item.metadata(), self.watches[watch].listing);
        let overruled = self
            .entry(namespace, name)
            .zip(listing)
            .and_then(|(entry, (round, _))| {
                let is_wrong = entry.is_tombstone || entry.item.version() > item.version();
                (entry.round < round && is_wrong).then(|| entry.item.metadata().uid.clone())
            });
        let old = overruled.and_then(|uid| self.remove(namespace, name, &uid)?.old);
        self.put(item).map(|change| Change {
            old: change.old.or(old),
            ..change
        })
    }

    pub fn watched_deletion(&mut self, watch: usize, item: Item) -> Option<Change> {
        self.advance(watch, &item);
        let Meta {
            namespace, name, uid, ..
        } = item.metadata();
        Some(Change {
            last: Some(item.clone()),
            ..self.remove(namespace, name, uid)?
        })
    }

    fn advance(&mut self, watch: usize, item: &Item) {
        let Watch {
            caught_up_to, listing, ..
        } = &mut self.watches[watch];
        let latest = listing.as_mut().map_or(caught_up_to, |(_, latest)| latest);
        *latest = item.version().max(*latest);
    }

    /// An answer can arrive after the watch has shown the object, and even its deletion. Then it must not return.
    pub fn learn(&mut self, item: Item) -> Option<Change> {
        // The write that drops the last finalizer deletes the object, so its answer has no version of its own.
        let Meta {
            namespace,
            name,
            finalizers,
            ..
        } = item.metadata();
        if let Some(entry) = self.entry(namespace, name)
            && entry.item.version() == item.version()
            && entry.item.metadata().finalizers != *finalizers
        {
            let old = Some(std::mem::replace(&mut entry.item, item.clone()));
            return Some(Change {
                old,
                new: Some(item),
                last: None,
            });
        }
        // Nor would any watch show the deletion of an object that has lost its labels.
        let watching = || {
            self.watches
                .iter()
                .filter(|watch| watch.scope.contains(item.metadata()))
        };
        let is_unwatched = !self.watches.is_empty() && watching().next().is_none();
        if is_unwatched || watching().any(|watch| watch.caught_up_to >= item.version()) {
            None
        } else {
            self.put(item)
        }
    }

    fn put(&mut self, item: Item) -> Option<Change> {
        let (
            Meta {
                namespace, name, uid, ..
            },
            round,
        ) = (item.metadata(), self.round);
        if let Some(entry) = self.entry(namespace, name)
            && (entry.item.version() >= item.version() || (entry.is_tombstone && entry.item.metadata().uid == *uid))
        {
            entry.round = round;
            return None;
        }
        if !item.is_relevant() {
            return self.remove(namespace, name, uid);
        }
        let entry = Entry {
            item: item.clone(),
            round,
            is_tombstone: false,
        };
        let old = self
            .objects
            .entry(namespace.clone())
            .or_default()
            .insert(name.clone(), entry)
            .map(|old| old.item);
        if old
            .as_ref()
            .is_none_or(|old| old.metadata().owner_references != item.metadata().owner_references)
        {
            old.iter()
                .flat_map(owner_keys)
                .for_each(|key| _ = self.owned.remove(&key));
            self.owned.extend(owner_keys(&item));
        }
        Some(Change {
            old,
            new: Some(item),
            last: None,
        })
    }

    fn remove(&mut self, namespace: &str, name: &str, uid: &str) -> Option<Change> {
        let names = self.objects.get_mut(namespace)?;
        names.get(name).filter(|entry| entry.item.metadata().uid == uid)?;
        let old = names.remove(name)?.item;
        if names.is_empty() {
            self.objects.remove(namespace);
        }
        owner_keys(&old).for_each(|key| _ = self.owned.remove(&key));
        Some(Change {
            old: Some(old),
            new: None,
            last: None,
        })
    }

    pub fn tombstone(&mut self, target: &ObjectRef, uid: &str) -> Option<Change> {
        let (round, entry) = (self.round, self.entry(&target.namespace, &target.name)?);
        let old = entry.visible().filter(|item| item.metadata().uid == uid)?.clone();
        (entry.is_tombstone, entry.round) = (true, round);
        Some(Change {
            old: Some(old),
            new: None,
            last: None,
        })
    }

    pub fn mark_deleting(&mut self, target: &ObjectRef, uid: &str, now: Timestamp) -> Option<Change> {
        let item = &mut self.entry(&target.namespace, &target.name)?.item;
        let old = Some(item.clone()).filter(|old| old.metadata().uid == uid && !old.metadata().is_deleting())?;
        item.metadata_mut().deletion_timestamp = Some(whole_seconds(now));
        Some(Change {
            old: Some(old),
            new: Some(item.clone()),
            last: None,
        })
    }
}

fn owner_keys(item: &Item) -> impl Iterator<Item = (Box<str>, Box<str>)> {
    let metadata = item.metadata();
    metadata
        .owner_references
        .iter()
        .map(|owner| (owner.uid.as_str().into(), metadata.name.as_str().into()))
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
    fn a_late_watch_does_not_bring_back_what_the_server_has_denied() {
        let mut table = watched_table();
        table.watched(0, pod("a", 5));
        table.tombstone(&Kind::POD.named("n", "p"), "a");
        assert!(table.watched(0, pod("a", 6)).is_none() && table.items().next().is_none());
        table.watched_deletion(0, pod("a", 7));
        assert!(table.objects.is_empty());
    }

    #[test]
    fn only_a_list_that_began_later_overrules_a_denial() {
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
        let (mut table, mut held) = (watched_table(), pod("a", 5));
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
