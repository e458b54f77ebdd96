//! The view of Kubernetes that every observation reads, and what a batch Job's status there means.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::JobStatus;
use rayprism_api::supervision::Lookup;
use rayprism_api::{Kind, Meta, Object, ObjectRef, Pod, RayCluster, RayClusterPool, RayCronJob, RayJob, RayService};

use crate::lookups::{LookupResult, no_lookups};

/// What is known of Kubernetes. It reflects our own writes, but may lag behind anyone else's.
///
/// A method has a default if most stand-ins, such as the world of a test, have no objects for it.
pub trait World {
    fn job(&self, namespace: &str, name: &str) -> Option<Arc<RayJob>>;

    fn cluster(&self, namespace: &str, name: &str) -> Option<Arc<RayCluster>>;

    /// Returns the RayClusters that `owner` controls, by name.
    fn clusters(&self, owner: &Meta) -> Vec<Arc<RayCluster>>;

    /// Returns the RayClusters of every namespace.
    fn all_clusters(&self) -> Vec<Arc<RayCluster>> {
        Vec::new()
    }

    /// Returns the namespace's pools, by name. There are none while their CRD is absent.
    fn pools(&self, namespace: &str) -> Vec<Arc<RayClusterPool>>;

    fn service(&self, _namespace: &str, _name: &str) -> Option<Arc<RayService>> {
        None
    }

    fn cron_job(&self, _namespace: &str, _name: &str) -> Option<Arc<RayCronJob>> {
        None
    }

    /// Returns the RayJobs that `owner` owns, by name.
    fn jobs(&self, _owner: &Meta) -> Vec<Arc<RayJob>> {
        Vec::new()
    }

    // Only a pool reads the next four, to leave room for others.

    /// Returns the namespace's RayJobs that have an attempt under way, by name.
    fn active_jobs(&self, _namespace: &str) -> Vec<Arc<RayJob>> {
        Vec::new()
    }

    /// Returns the namespace's RayClusters, by name.
    fn clusters_in(&self, _namespace: &str) -> Vec<Arc<RayCluster>> {
        Vec::new()
    }

    /// Returns the batch Jobs that were made for Ray's resources, by name.
    fn batch_jobs_in(&self, _namespace: &str) -> Vec<Arc<Object>> {
        Vec::new()
    }

    /// Returns the Pods of clusters and jobs, in every namespace, that have yet to start.
    fn pending_pods(&self) -> Vec<Arc<Pod>> {
        Vec::new()
    }

    /// Returns the objects of that kind that `owner` owns, by name. The kind may be any, even Pod or RayJob.
    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>>;

    /// Returns the Pods that `owner` controls, by name.
    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>>;

    /// Returns the latest Pods that `cluster` has had and that have gone, oldest first, as each was last seen.
    fn departed_pods(&self, _cluster: &Meta) -> Vec<Arc<Pod>> {
        Vec::new()
    }

    /// Makes a guest's lookup, which its admin allows. A change in the result leads to another decision.
    fn look_up(&self, lookup: &Lookup) -> LookupResult {
        no_lookups(lookup)
    }

    /// Returns proof that the operator wrote this text, or why that cannot be had for now. It is `None` where there is
    /// no key, as outside the operator, and any supervision record is then trusted.
    fn seal(&self, _text: &str) -> Result<Option<String>, String> {
        Ok(None)
    }

    /// Returns `target`, if it exists and `owner` owns it.
    fn find_owned(&self, target: &ObjectRef, owner: &Meta) -> Option<Arc<Object>> {
        self.owned(&target.kind, owner)
            .into_iter()
            .find(|object| object.metadata.name == target.name)
    }
}

/// Returns whether the Job has ended or is bound to fail, in which case its controller is already stopping its Pods.
pub fn batch_job_has_ended(job: &Object) -> bool {
    let status: JobStatus = job.field("status");
    status.conditions.unwrap_or_default().iter().any(|condition| {
        condition.status == "True" && matches!(condition.type_.as_str(), "Complete" | "Failed" | "FailureTarget")
    })
}

pub(crate) fn batch_job_is_suspended(job: &Object) -> bool {
    job.field::<serde_json::Value>("spec")["suspend"] == true
}

/// Returns whether the Job has been started, is neither suspended nor ended, and counts no Pod in any state.
pub(crate) fn batch_job_lacks_pod(job: &Object) -> bool {
    let status: JobStatus = job.field("status");
    let pod_counts = [status.active, status.succeeded, status.failed];
    let has_pods = pod_counts.into_iter().flatten().any(|count| count > 0);
    status.start_time.is_some() && !has_pods && !batch_job_is_suspended(job) && !batch_job_has_ended(job)
}
