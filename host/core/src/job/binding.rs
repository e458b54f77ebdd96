//! How an attempt is tied to its cluster, which answers every "may I change or delete it?".

use std::cell::OnceCell;
use std::sync::Arc;

use rayprism_api::{Pod, RayCluster, RayClusterSpec, RayJob};

use crate::template::Blueprint;
use crate::{Config, World, recent};

/// Each holds the cluster, if it exists.
pub(super) enum ClusterBinding {
    /// The job's own, to create, change and delete.
    Owned(Option<LiveCluster>),
    /// Someone else's, reached through `clusterSelector`.
    Selected(Option<LiveCluster>),
}

pub(super) struct LiveCluster {
    pub resource: Arc<RayCluster>,
    pub pods: Vec<Arc<Pod>>,
    /// Parsed when it is first needed, which for most finished jobs is never.
    spec: OnceCell<Option<Arc<RayClusterSpec>>>,
}

impl ClusterBinding {
    /// Anyone who can write the job's status can name a cluster there, so it counts only if the job owns it or
    /// `is_selected`.
    pub fn find(job: &RayJob, is_selected: bool, world: &dyn World) -> Self {
        let load = |it: Arc<RayCluster>| LiveCluster {
            pods: world.pods(&it.metadata),
            resource: it,
            spec: OnceCell::new(),
        };
        let live = world
            .cluster(&job.metadata.namespace, &job.status.ray_cluster_name)
            .map(load);
        match live {
            Some(live) if live.resource.metadata.is_controlled_by(&job.metadata) => Self::Owned(Some(live)),
            live if is_selected => Self::Selected(live),
            _ => Self::Owned(None),
        }
    }

    pub fn is_selected(&self) -> bool {
        matches!(self, Self::Selected(_))
    }

    pub fn live(&self) -> Option<&LiveCluster> {
        let (Self::Owned(live) | Self::Selected(live)) = self;
        live.as_ref()
    }

    /// The cluster, if it is the job's to change and delete.
    pub fn owned(&self) -> Option<&LiveCluster> {
        self.live().filter(|_| !self.is_selected())
    }

    pub fn head(&self) -> Option<&Pod> {
        let pods = self.live()?.pods.iter().map(Arc::as_ref);
        pods.filter(|pod| pod.is_head())
            .min_by_key(|pod| pod.metadata.is_deleting())
    }
}

impl LiveCluster {
    /// `None` if it cannot be read.
    pub fn spec(&self) -> Option<&RayClusterSpec> {
        self.spec
            .get_or_init(|| recent::cluster_spec(&self.resource.spec, "spec").ok())
            .as_deref()
    }

    pub fn blueprint<'a>(&'a self, config: &'a Config) -> Option<Blueprint<'a>> {
        Some(Blueprint {
            config,
            metadata: &self.resource.metadata,
            spec: self.spec()?,
        })
    }

    pub fn is_staying(&self) -> bool {
        !self.resource.metadata.is_deleting()
    }
}
