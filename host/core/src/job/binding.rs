//! How an attempt is tied to its cluster, which answers every "may I change or delete it?".

use rayprism_api::{Pod, RayJob};

use crate::live_cluster::LiveCluster;
use crate::world::World;

/// Each variant holds the cluster, if it exists.
pub(super) enum ClusterBinding {
    /// The cluster is the job's own, to create, change and delete.
    Owned(Option<LiveCluster>),
    /// The cluster is someone else's, reached through `clusterSelector`.
    Selected(Option<LiveCluster>),
}

impl ClusterBinding {
    /// Finds the cluster that the job's status names. Anyone who can write that status can name any cluster, so it
    /// counts only if the job owns it or `is_selected`.
    pub fn find(job: &RayJob, is_selected: bool, world: &dyn World) -> Self {
        let named = world.cluster(&job.metadata.namespace, &job.status.ray_cluster_name);
        match named.map(|cluster| LiveCluster::new(cluster, world)) {
            Some(live) if live.metadata().is_controlled_by(&job.metadata) => Self::Owned(Some(live)),
            live if is_selected => Self::Selected(live),
            _ => Self::Owned(None),
        }
    }

    pub fn is_selected(&self) -> bool {
        matches!(self, Self::Selected(_))
    }

    /// Returns the cluster, whoever owns it.
    pub fn live(&self) -> Option<&LiveCluster> {
        let (Self::Owned(live) | Self::Selected(live)) = self;
        live.as_ref()
    }

    /// Returns the cluster, unless it is being deleted.
    pub fn staying(&self) -> Option<&LiveCluster> {
        self.live().filter(|live| !live.is_deleting())
    }

    /// Returns the cluster if it is the job's to change and delete.
    pub fn owned(&self) -> Option<&LiveCluster> {
        match self {
            Self::Owned(live) => live.as_ref(),
            Self::Selected(_) => None,
        }
    }

    pub fn owned_and_staying(&self) -> Option<&LiveCluster> {
        self.owned().filter(|own| !own.is_deleting())
    }

    pub fn head(&self) -> Option<&Pod> {
        self.live()?.head()
    }
}
