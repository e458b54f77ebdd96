//! A cluster that is in a pool.

use std::ops::Deref;

use jiff::Timestamp;
use rayprism_api::cluster::POOLED;
use rayprism_api::{Meta, Pod, keys};

use crate::live_cluster::LiveCluster;
use crate::template::HeadHash;
use crate::world::World;

pub(crate) struct Member(LiveCluster);

/// Returns a pool's clusters, oldest first, and without those that are being deleted.
pub(crate) fn members(pool: &Meta, world: &dyn World) -> Vec<Member> {
    let mut clusters = world.clusters(pool);
    clusters.retain(|cluster| !cluster.metadata.is_deleting());
    clusters.sort_by_key(|cluster| cluster.metadata.creation_timestamp.clone());
    clusters
        .into_iter()
        .map(|cluster| Member(LiveCluster::new(cluster, world)))
        .collect()
}

impl Deref for Member {
    type Target = LiveCluster;

    fn deref(&self) -> &LiveCluster {
        &self.0
    }
}

impl Member {
    /// Returns when the cluster was created. One with no timestamp counts as the newest, and so never times out.
    pub(super) fn created_at(&self) -> Timestamp {
        self.metadata()
            .creation_timestamp
            .as_ref()
            .map_or(Timestamp::MAX, |time| time.0)
    }

    /// Returns the [`LiveCluster::head_life`] in which the cluster was warmed up, if it has been. For a cluster that
    /// was marked as unfit, this returns `health::UNFIT`, which matches no life.
    pub(super) fn warmed_head(&self) -> Option<&str> {
        self.metadata().annotation(keys::WARMED_HEAD)
    }

    /// Returns whether the spec has been edited, so that the cluster's Pods may not be what it says.
    ///
    /// The autoscaler edits the counts all the time. So under it, an edit counts only if it leaves the head outdated.
    pub(super) fn is_edited(&self) -> bool {
        if self.metadata().generation <= 1 {
            return false;
        }
        let is_outdated = |head: &Pod| HeadHash::compare(&head.metadata, self.spec()) == HeadHash::Outdated;
        !self.spec().is_autoscaling() || self.staying_head().is_some_and(is_outdated)
    }

    pub(super) fn are_pods_ready(&self) -> bool {
        self.resource.status.state == POOLED && self.ready_head().is_some()
    }

    /// Returns whether a job can take the cluster: its Pods are ready, it was warmed up in the present life of its
    /// head, and nobody has edited it.
    pub fn is_ready(&self) -> bool {
        self.are_pods_ready() && self.warmed_head() == self.head_life().as_deref() && !self.is_edited()
    }
}
