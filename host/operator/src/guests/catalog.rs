//! What the resources of one kind have loaded. Modes and policies each have a catalog, and build on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::Object;
use rayprism_core::guests::{GuestSpec, Serving};
use rayprism_core::{Cause, CauseKind};

use super::loadable::Loadable;
use crate::kube::cache::{CachedClient, Item};

/// The loaded guests of type `G`. It does no I/O: the leader's controller fills it, or a standby's mirror.
pub(crate) struct GuestCatalog<G> {
    client: CachedClient,
    /// The key is the resource's name.
    serving: Mutex<BTreeMap<String, Arc<Serving<G>>>>,
}

impl<G: Loadable> GuestCatalog<G> {
    pub fn new(client: CachedClient) -> Self {
        Self {
            client,
            serving: Mutex::default(),
        }
    }

    /// Returns what the resource of that name serves.
    pub fn get(&self, name: &str) -> Option<Arc<Serving<G>>> {
        self.serving.lock().get(name).cloned()
    }

    pub fn insert(&self, name: &str, serving: Serving<G>) {
        self.serving.lock().insert(name.to_owned(), Arc::new(serving));
    }

    pub fn remove(&self, name: &str) {
        self.serving.lock().remove(name);
    }

    /// Forgets what was loaded for resources that no longer exist, even if another has taken the name.
    pub fn remove_deleted(&self) {
        let resources = self.resources();
        let uids: BTreeSet<_> = resources.iter().map(|resource| &resource.metadata.uid).collect();
        self.serving.lock().retain(|_, serving| uids.contains(&serving.uid));
    }

    pub fn clear(&self) {
        self.serving.lock().clear();
    }

    /// Returns the name of each resource that has an entry here, and whether that entry is free of a load error.
    pub fn readiness(&self) -> Vec<(String, bool)> {
        let all = self.serving.lock();
        all.iter()
            .map(|(name, serving)| (name.clone(), serving.error.is_none()))
            .collect()
    }

    /// Returns every resource of this kind, whether it has loaded or not.
    pub fn resources(&self) -> Vec<Arc<Object>> {
        let items = self.client.cache.all(&G::Spec::KIND);
        items.into_iter().filter_map(Item::try_as_other).collect()
    }

    /// Fails with the cause if the kind cannot be listed, so that [`Self::resources`] may miss some. A 404 is no
    /// failure: the CRD is not installed, so there are no such resources.
    pub fn check_listed(&self) -> Result<(), Cause> {
        match self.client.watches.list_error(&G::Spec::KIND) {
            Some(error) if error.code != 404 => {
                let message = format!("the operator cannot list {}: {error}", G::Spec::PLURAL);
                Err(CauseKind::OperatorForbidden.because(message))
            }
            _ => Ok(()),
        }
    }

    /// Returns the names of the revisions that must stay saved for these resources.
    pub fn revisions_in_use(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        // After a restart, a status names the last good revision before that has loaded.
        for resource in self.resources() {
            names.extend(G::Spec::revisions_named_in(resource.field("status")));
        }
        for serving in self.serving.lock().values() {
            names.extend(serving.revisions().map(|revision| revision.info.name.clone()));
        }
        names
    }
}

#[cfg(test)]
mod tests {
    use rayprism_api::{Json, Kind};
    use rayprism_runtime::Revision;
    use serde_json::json;

    use super::*;
    use crate::kube::cache::Cache;
    use crate::kube::tests::unused_client;

    #[tokio::test]
    async fn only_what_a_deleted_resource_served_is_removed() {
        let cache = Arc::new(Cache::new(|_change| {}));
        for (name, uid) in [("kept", "1"), ("recreated", "4")] {
            let mode = json!({"metadata": {"name": name, "uid": uid, "resourceVersion": uid}});
            cache.learn(&Kind::SUBMISSION_MODE, &Json::of(&mode));
        }
        let client = CachedClient::new(Arc::new(unused_client()), cache, Vec::new());
        let catalog = GuestCatalog::<Revision>::new(client);
        for (name, uid) in [("kept", "1"), ("deleted", "2"), ("recreated", "3")] {
            let serving = Serving {
                uid: uid.to_owned(),
                ..Serving::default()
            };
            catalog.insert(name, serving);
        }

        catalog.remove_deleted();

        assert_eq!(catalog.readiness(), [("kept".to_owned(), true)]);
    }
}
