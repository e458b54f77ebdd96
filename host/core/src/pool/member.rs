//! A cluster that is in a pool.

use std::sync::Arc;

use rayprism_api::cluster::POOLED;
use rayprism_api::{Meta, Pod, RayCluster, RayClusterSpec, keys};

use crate::World;
use crate::template::HeadHash;

pub(crate) struct Member {
    pub cluster: Arc<RayCluster>,
    pub spec: RayClusterSpec,
    pub head: Option<Arc<Pod>>,
}

/// Oldest first, and without those that are being deleted.
pub(crate) fn members(pool: &Meta, world: &dyn World) -> Vec<Member> {
    let mut clusters = world.clusters(pool);
    clusters.retain(|cluster| !cluster.metadata.is_deleting());
    clusters.sort_by_key(|cluster| cluster.metadata.creation_timestamp.clone());
    let member = |cluster: Arc<RayCluster>| Member {
        head: world
            .pods(&cluster.metadata)
            .into_iter()
            .find(|pod| pod.is_head() && !pod.metadata.is_deleting()),
        spec: cluster.spec.parse("spec").unwrap_or_default(),
        cluster,
    };
    clusters.into_iter().map(member).collect()
}

impl Member {
    pub fn metadata(&self) -> &Meta {
        &self.cluster.metadata
    }

    /// Changes when the head is replaced, and when Ray restarts in it.
    pub(super) fn head_life(&self) -> Option<String> {
        let head = self.head.as_ref()?;
        Some(format!(
            "{}.{}",
            head.metadata.uid,
            head.ray_container().map_or(0, |ray| ray.restart_count)
        ))
    }

    pub(super) fn warmed_head(&self) -> Option<&str> {
        self.metadata().annotation(keys::WARMED_HEAD)
    }

    /// Whether its Pods may not be what its spec says. The autoscaler's edits change only counts.
    pub(super) fn is_edited(&self) -> bool {
        let is_outdated = |head: &Pod| HeadHash::compare(&head.metadata, &self.spec) == HeadHash::Outdated;
        self.metadata().generation > 1 && (!self.spec.is_autoscaling() || self.head.as_deref().is_some_and(is_outdated))
    }

    pub(super) fn are_pods_ready(&self) -> bool {
        self.cluster.status.state == POOLED && self.head.as_ref().is_some_and(|head| head.is_ready())
    }

    /// Whether a job can take it.
    pub fn is_ready(&self) -> bool {
        self.are_pods_ready() && self.warmed_head() == self.head_life().as_deref() && !self.is_edited()
    }
}
