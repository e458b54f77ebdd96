use std::sync::Arc;

use k8s_openapi::api::batch::v1::JobStatus;
use rayprism_api::cluster::RayCluster;
use rayprism_api::object::{Kind, Meta, Object, ObjectRef};
use rayprism_api::pod::Pod;

/// What is known of Kubernetes. It reflects our own writes, but may lag behind anyone else's.
pub trait World {
    fn cluster(&self, namespace: &str, name: &str) -> Option<Arc<RayCluster>>;

    /// The objects of that kind that `owner` owns, by name.
    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>>;

    /// The Pods that `owner` controls, by name.
    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>>;

    fn find_owned(&self, target: &ObjectRef, owner: &Meta) -> Option<Arc<Object>> {
        self.owned(&target.kind, owner).into_iter().find(|object| object.metadata.name == target.name)
    }
}

/// One that is bound to fail counts too: its controller is already stopping its Pods.
pub fn batch_job_has_ended(job: &Object) -> bool {
    let mut conditions = job.field::<JobStatus>("status").conditions.into_iter().flatten();
    conditions.any(|it| it.status == "True" && ["Complete", "Failed", "FailureTarget"].contains(&it.type_.as_str()))
}
