//! Whether a resource that is accepted will also run as its author wrote it.

use rayprism_api::json::parse_strict;
use rayprism_api::{Json, Kind, RayCluster, RayClusterSpec, RayJobSpec};
use rayprism_core::cluster::{AUTOSCALER_WILL_FAIL, autoscaler_failures};
use rayprism_core::render::Rendering;
use serde::de::DeserializeOwned;

use super::schemas::Schemas;

/// Returns what would go wrong with the clusters and jobs that the operator creates. It takes the warnings that it
/// repeats out of the rendering.
pub fn of_children(rendering: &mut Rendering, schemas: &Schemas) -> Vec<String> {
    let mut findings = Vec::new();
    for kind in [Kind::RAY_JOB.kind, Kind::RAY_CLUSTER.kind] {
        let children = rendering.objects.iter().filter(|object| object["kind"] == *kind);
        findings.extend(children.filter_map(|child| schemas.loss(&kind, &child["spec"])));
    }
    let crashes = rendering
        .warnings
        .extract_if(.., |warning| warning.reason == AUTOSCALER_WILL_FAIL);
    findings.extend(crashes.map(|warning| warning.message));
    findings
}

pub fn of_cluster(cluster: &RayCluster, spec: &RayClusterSpec) -> Vec<String> {
    let mut findings = autoscaler_failures(spec, &cluster.spec.value());
    findings.extend(ignored_field::<RayClusterSpec>(&cluster.spec));
    findings
}

pub fn of_job(spec: &Json) -> Option<String> {
    ignored_field::<RayJobSpec>(spec)
}

/// An older CRD may keep a field that KubeRay has since removed, such as `deletionPolicy`.
fn ignored_field<Spec: DeserializeOwned>(spec: &Json) -> Option<String> {
    let violation = parse_strict::<Spec>(spec.value(), "spec").err()?;
    Some(format!(
        "{} has no effect, since Rayprism has no such field",
        violation.field
    ))
}
