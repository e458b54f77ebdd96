use std::cell::RefCell;
use std::sync::Arc;

use rayprism_api::cluster::RayCluster;
use rayprism_api::object::{Kind, Meta, Object};
use rayprism_api::pod::Pod;
use rayprism_core::World;

use super::{Cache, Item, Watches};

/// The cache, as one pass sees it.
///
/// Most kinds are watched only once a pass asks for them, so an operator whose clusters have no Ingress holds no
/// Ingresses. A decision that asked for such a kind was made blind, and must be made again.
pub struct View<'a> {
    cache: &'a Cache,
    watches: &'a Watches,
    missed: RefCell<Vec<Kind>>,
}

impl<'a> View<'a> {
    pub fn new(cache: &'a Cache, watches: &'a Watches) -> Self {
        Self { cache, watches, missed: RefCell::default() }
    }

    /// The kinds that were asked for before they were watched.
    pub fn missed(self) -> Vec<Kind> {
        self.missed.take()
    }

    fn owned_items(&self, kind: &Kind, owner: &Meta) -> impl Iterator<Item = Item> {
        if !self.watches.is_settled(kind) {
            self.missed.borrow_mut().push(kind.clone());
        }
        self.cache.table(kind, |table| table.owned_by(owner).cloned().collect::<Vec<_>>()).into_iter()
    }
}

impl World for View<'_> {
    fn cluster(&self, namespace: &str, name: &str) -> Option<Arc<RayCluster>> {
        self.cache.table(&Kind::RAY_CLUSTER, |table| table.get(namespace, name).cloned())?.into_cluster()
    }

    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>> {
        self.owned_items(kind, owner).filter_map(Item::into_object).collect()
    }

    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>> {
        self.owned_items(&Kind::POD, owner)
            .filter_map(Item::into_pod)
            .filter(|pod| pod.metadata.is_controlled_by(owner))
            .collect()
    }
}
