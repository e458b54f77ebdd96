//! Finds the reasons why a resource that is accepted would still not run as its author wrote it.

use rayprism_api::json::parse_strict;
use rayprism_api::{Json, Kind, RayCluster, RayClusterSpec, RayJob, RayJobSpec};
use rayprism_core::cluster::{AUTOSCALER_WILL_FAIL, autoscaler_failures};
use rayprism_core::render::Rendering;
use serde::de::DeserializeOwned;

use super::schemas::Schemas;

/// Says what would go wrong with the RayJobs and RayClusters that the operator creates for a workload.
pub fn of_children(rendering: &Rendering, schemas: &Schemas) -> Vec<String> {
    let mut messages = Vec::new();
    for kind in [Kind::RAY_JOB.kind, Kind::RAY_CLUSTER.kind] {
        for child in rendering.objects.iter().filter(|object| object["kind"] == *kind) {
            messages.extend(schemas.describe_dropped_fields(&kind, &child["spec"]));
        }
    }
    for warning in &rendering.warnings {
        if warning.reason == AUTOSCALER_WILL_FAIL {
            messages.push(warning.message.clone());
        }
    }
    messages
}

/// Says why the cluster's autoscaler would fail, and names the first field of its spec that Rayprism does not know.
pub fn of_cluster(cluster: &RayCluster, spec: &RayClusterSpec) -> Vec<String> {
    let mut messages = autoscaler_failures(spec, &cluster.spec.value());
    messages.extend(describe_unknown_field::<RayClusterSpec>(&cluster.spec));
    messages
}

pub fn of_job(job: &RayJob) -> Vec<String> {
    Vec::from_iter(describe_unknown_field::<RayJobSpec>(&job.spec))
}

/// Names the first field of a spec that Rayprism does not know. An older CRD may keep a field that KubeRay has since
/// removed, such as `deletionPolicy`.
fn describe_unknown_field<Spec: DeserializeOwned>(spec: &Json) -> Option<String> {
    let violation = parse_strict::<Spec>(spec.value(), "spec").err()?;
    Some(format!(
        "{} has no effect, since Rayprism has no such field",
        violation.field
    ))
}
