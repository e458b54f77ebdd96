//! What the cache tells its listener.

use super::item::Item;

/// An object before and after a change. At least one of `old` and `new` is set.
pub struct Change {
    pub old: Option<Item>,
    pub new: Option<Item>,
    /// A deleted object as the server last had it, if a watch has shown the deletion.
    pub last: Option<Item>,
}

impl Change {
    pub(super) fn stored(old: Option<Item>, new: Item) -> Self {
        Self {
            old,
            new: Some(new),
            last: None,
        }
    }

    pub(super) fn removed(old: Item) -> Self {
        Self {
            old: Some(old),
            new: None,
            last: None,
        }
    }

    /// Returns the object as it is, or as it was before it was removed.
    pub fn item(&self) -> Option<&Item> {
        self.new.as_ref().or(self.old.as_ref())
    }

    /// Returns the versions of the object whose owners the change concerns. A workload has none, unless a guest has
    /// asked for it.
    ///
    /// If the owners have changed, the old version comes first, since its owners have lost the object.
    pub(crate) fn owned_versions(&self) -> impl Iterator<Item = &Item> {
        let concerns_owners = self.old.iter().chain(&self.new).any(Item::concerns_owners);
        let current = if concerns_owners { self.item() } else { None };
        let with_former_owners = match (&self.old, current) {
            (Some(old), Some(current)) if !old.has_same_owners(current) => Some(old),
            _ => None,
        };
        with_former_owners.into_iter().chain(current)
    }
}
