use super::Item;

/// An object before and after: one of the two is there.
pub struct Change {
    pub old: Option<Item>,
    pub new: Option<Item>,
    /// A deleted object as the server last had it.
    pub last: Option<Item>,
}

impl Change {
    /// The object as it is, or last was.
    pub fn item(&self) -> Option<&Item> {
        self.new.as_ref().or(self.old.as_ref())
    }

    /// Unless it is a workload: the object, after its old version if that had other owners, whom it
    /// still concerns.
    pub(crate) fn owned_versions(&self) -> impl Iterator<Item = &Item> {
        let item = self.item().filter(|item| matches!(item, Item::Pod(_) | Item::Other(_)));
        let is_reowned =
            |old: &&Item| item.is_some_and(|it| it.metadata().owner_references != old.metadata().owner_references);
        self.old.as_ref().filter(is_reowned).into_iter().chain(item)
    }
}
