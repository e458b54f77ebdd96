//! The forms in which the cache keeps objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayprism_api::object::Resource;
use rayprism_api::pod::PodStatus;
use rayprism_api::{Json, Kind, Meta, Object, Pod, RayCluster, RayClusterPool, RayCronJob, RayJob, RayService, keys};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A cached object, in the smallest form that decisions need.
#[derive(Clone, Debug, strum_macros::EnumTryAs)]
pub enum Item {
    Job(Arc<RayJob>),
    Cluster(Arc<RayCluster>),
    Service(Arc<RayService>),
    CronJob(Arc<RayCronJob>),
    Pool(Arc<RayClusterPool>),
    Pod(Arc<Pod>),
    Other(Arc<Object>),
}

impl Item {
    /// Parses an object into the form for its kind. One that cannot be parsed is logged and gives `None`, so that it
    /// harms nothing but itself.
    pub fn new(mut object: Object) -> Option<Self> {
        // A parsed list has room for at least four items, and most have one.
        object.metadata.owner_references.shrink_to_fit();
        let parsed = match &object.kind {
            kind if *kind == Kind::RAY_JOB => take_resource(&mut object).map(Self::Job),
            kind if *kind == Kind::RAY_CLUSTER => take_resource(&mut object).map(Self::Cluster),
            kind if *kind == Kind::RAY_SERVICE => take_resource(&mut object).map(Self::Service),
            kind if *kind == Kind::RAY_CRON_JOB => take_resource(&mut object).map(Self::CronJob),
            kind if *kind == Kind::RAY_CLUSTER_POOL => take_resource(&mut object).map(Self::Pool),
            kind if *kind == Kind::POD => take_pod(&mut object).map(Self::Pod),
            _ => return Some(Self::Other(Arc::new(object.abridged()))),
        };
        match parsed {
            Ok(item) => Some(item),
            Err(error) => {
                let Object { kind, metadata, .. } = object;
                tracing::warn!(%kind, name = metadata.name, %error, "ignoring a malformed object");
                None
            }
        }
    }

    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Job(_) => Kind::RAY_JOB,
            Self::Cluster(_) => Kind::RAY_CLUSTER,
            Self::Service(_) => Kind::RAY_SERVICE,
            Self::CronJob(_) => Kind::RAY_CRON_JOB,
            Self::Pool(_) => Kind::RAY_CLUSTER_POOL,
            Self::Pod(_) => Kind::POD,
            Self::Other(object) => object.kind.clone(),
        }
    }

    /// Returns the item as an object of any kind. A Pod has no spec, since the cache keeps too little of that.
    pub(crate) fn into_object(self) -> Arc<Object> {
        let body = match &self {
            Self::Job(job) => body_of(job),
            Self::Cluster(cluster) => body_of(cluster),
            Self::Service(service) => body_of(service),
            Self::CronJob(cron_job) => body_of(cron_job),
            Self::Pool(pool) => body_of(pool),
            Self::Pod(pod) => BTreeMap::from([("status".to_owned(), Json::of(&pod.status))]),
            Self::Other(object) => return object.clone(),
        };
        Arc::new(Object {
            kind: self.kind(),
            metadata: self.metadata().clone(),
            body,
        })
    }

    pub fn metadata(&self) -> &Meta {
        match self {
            Self::Job(job) => &job.metadata,
            Self::Cluster(cluster) => &cluster.metadata,
            Self::Service(service) => &service.metadata,
            Self::CronJob(cron_job) => &cron_job.metadata,
            Self::Pool(pool) => &pool.metadata,
            Self::Pod(pod) => &pod.metadata,
            Self::Other(object) => &object.metadata,
        }
    }

    pub(super) fn metadata_mut(&mut self) -> &mut Meta {
        match self {
            Self::Job(job) => &mut Arc::make_mut(job).metadata,
            Self::Cluster(cluster) => &mut Arc::make_mut(cluster).metadata,
            Self::Service(service) => &mut Arc::make_mut(service).metadata,
            Self::CronJob(cron_job) => &mut Arc::make_mut(cron_job).metadata,
            Self::Pool(pool) => &mut Arc::make_mut(pool).metadata,
            Self::Pod(pod) => &mut Arc::make_mut(pod).metadata,
            Self::Other(object) => &mut Arc::make_mut(object).metadata,
        }
    }

    /// Returns the `resourceVersion`, or 0 if it is not a number. Within one kind, a later version is a larger number.
    pub(super) fn version(&self) -> u64 {
        self.metadata().resource_version.parse().unwrap_or(0)
    }

    pub(super) fn has_same_owners(&self, other: &Self) -> bool {
        self.metadata().owner_references == other.metadata().owner_references
    }

    /// Returns whether each change to the object is news to its owners. That of a workload is if a guest has asked for
    /// the workload. The controllers know which changes to the others matter.
    pub(super) fn concerns_owners(&self) -> bool {
        let metadata = self.metadata();
        let is_planned = || metadata.annotations.contains_key(keys::PLANNED);
        let is_jobs = || {
            metadata
                .controller()
                .is_some_and(|owner| owner.kind == Kind::RAY_JOB.kind)
        };
        match self {
            Self::Pod(_) | Self::Other(_) => true,
            Self::Cluster(_) => is_planned(),
            // Only a guest gives a job such a child, even if the annotation has been removed.
            Self::Job(_) | Self::Service(_) | Self::CronJob(_) | Self::Pool(_) => is_planned() || is_jobs(),
        }
    }

    /// Returns whether the object is worth keeping. Workloads, Pods, EndpointSlices and cluster-scoped objects are. Any
    /// other needs an owner in `ray.io`, since some kinds can only be watched whole, and most of their objects have
    /// nothing to do with Ray.
    pub(super) fn is_relevant(&self) -> bool {
        let Self::Other(object) = self else {
            return true;
        };
        let is_cluster_scoped = object.metadata.namespace.is_empty();
        if is_cluster_scoped || object.kind == Kind::ENDPOINT_SLICE {
            return true;
        }
        let owners = &object.metadata.owner_references;
        owners.iter().any(|owner| owner.api_version.starts_with("ray.io/"))
    }
}

fn body_of<Status: Default + PartialEq + Serialize>(resource: &Resource<Status>) -> BTreeMap<String, Json> {
    BTreeMap::from([
        ("spec".to_owned(), resource.spec.clone()),
        ("status".to_owned(), Json::of(&resource.status)),
    ])
}

/// Moves the object's contents into a resource. On failure the object keeps its metadata.
fn take_resource<Status>(object: &mut Object) -> serde_json::Result<Arc<Resource<Status>>>
where
    Status: DeserializeOwned + Default + PartialEq,
{
    let status = object.try_field("status")?;
    let Kind { api_version, kind } = object.kind.clone();
    Ok(Arc::new(Resource {
        api_version,
        kind,
        metadata: std::mem::take(&mut object.metadata),
        spec: object.body.remove("spec").unwrap_or_default(),
        status,
    }))
}

/// Moves the object's contents into a Pod. On failure the object keeps its metadata.
fn take_pod(object: &mut Object) -> serde_json::Result<Arc<Pod>> {
    let spec = object.try_field("spec")?;
    let mut status: PodStatus = object.try_field("status")?;
    status.conditions.shrink_to_fit();
    status.init_container_statuses.shrink_to_fit();
    status.container_statuses.shrink_to_fit();
    Ok(Arc::new(Pod {
        metadata: std::mem::take(&mut object.metadata),
        spec,
        status,
    }))
}
