use std::sync::Arc;

use k8s_openapi::api::batch::v1::JobStatus;
use rayprism_api::{Kind, Meta, Object, ObjectRef, Pod, RayCluster, RayClusterPool, RayCronJob, RayJob, RayService};

/// What is known of Kubernetes. It reflects our own writes, but may lag behind anyone else's.
pub trait World {
    fn job(&self, namespace: &str, name: &str) -> Option<Arc<RayJob>>;

    fn cluster(&self, namespace: &str, name: &str) -> Option<Arc<RayCluster>>;

    /// The RayClusters that `owner` controls, by name.
    fn clusters(&self, owner: &Meta) -> Vec<Arc<RayCluster>>;

    /// The RayClusters of every namespace. Most stand-ins hold only one, and need not list it.
    fn all_clusters(&self) -> Vec<Arc<RayCluster>> {
        Vec::new()
    }

    /// By name. There are none while their CRD is absent.
    fn pools(&self, namespace: &str) -> Vec<Arc<RayClusterPool>>;

    // The next three have defaults, since most stand-ins hold neither kind.

    fn service(&self, _namespace: &str, _name: &str) -> Option<Arc<RayService>> {
        None
    }

    fn cron_job(&self, _namespace: &str, _name: &str) -> Option<Arc<RayCronJob>> {
        None
    }

    /// The RayJobs that `owner` owns, by name.
    fn jobs(&self, _owner: &Meta) -> Vec<Arc<RayJob>> {
        Vec::new()
    }

    // Only a pool reads the next four, to leave room for others.

    /// The namespace's RayJobs that have an attempt under way, by name.
    fn active_jobs(&self, _namespace: &str) -> Vec<Arc<RayJob>> {
        Vec::new()
    }

    /// By name.
    fn clusters_in(&self, _namespace: &str) -> Vec<Arc<RayCluster>> {
        Vec::new()
    }

    /// The batch Jobs that were made for Ray's resources, by name.
    fn batch_jobs_in(&self, _namespace: &str) -> Vec<Arc<Object>> {
        Vec::new()
    }

    /// The Pods of clusters and jobs, in every namespace, that have yet to start.
    fn pending_pods(&self) -> Vec<Arc<Pod>> {
        Vec::new()
    }

    /// The objects of that kind that `owner` owns, by name.
    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>>;

    /// The Pods that `owner` controls, by name.
    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>>;

    fn find_owned(&self, target: &ObjectRef, owner: &Meta) -> Option<Arc<Object>> {
        self.owned(&target.kind, owner)
            .into_iter()
            .find(|object| object.metadata.name == target.name)
    }
}

/// One that is bound to fail counts too: its controller is already stopping its Pods.
pub fn batch_job_has_ended(job: &Object) -> bool {
    let mut conditions = job.field::<JobStatus>("status").conditions.into_iter().flatten();
    conditions.any(|it| it.status == "True" && ["Complete", "Failed", "FailureTarget"].contains(&it.type_.as_str()))
}

/// Whether the Job's controller has tried to start it, and has no Pod to show for that.
pub(crate) fn batch_job_lacks_pod(job: &Object) -> bool {
    let status: JobStatus = job.field("status");
    let has_pods = [status.active, status.succeeded, status.failed]
        .into_iter()
        .flatten()
        .any(|count| count > 0);
    let is_suspended = job.field::<serde_json::Value>("spec")["suspend"] == true;
    status.start_time.is_some() && !has_pods && !is_suspended && !batch_job_has_ended(job)
}
