//! The host's own rules for each kind of workload, which come before those of modes and policies.

use rayprism_api::service::ServiceUpgradeType;
use rayprism_api::{
    Json, Meta, RayClusterPoolSpec, RayClusterSpec, RayJob, RayJobSpec, RayServiceSpec, Violation, keys, validate,
};
use serde_json::json;

use crate::config::Config;
use crate::template::Blueprint;

/// The operator writes these to resources that users own.
const OUR_ANNOTATIONS: [&str; 10] = [
    keys::ATTEMPT,
    keys::SUPERVISION,
    keys::AUTH,
    keys::REFUSED_BY,
    keys::SERVE_CONFIG,
    keys::TAKEN_BACK,
    keys::PROXY_OPTIONS_HASH,
    keys::UNUSED,
    keys::SIZES,
    keys::DELETE_AT,
];

/// A job's spec, and what the host's own rules make of it in any mode.
pub struct CheckedJob {
    pub spec: RayJobSpec,
    /// What Ray is sent. This is `None` if the spec does not make a request.
    pub request: Option<Json>,
    pub violations: Vec<Violation>,
}

/// Parses and validates the job's spec, and builds its request to Ray, which is marked with the job's UID.
pub fn check_job(job: &RayJob, config: &Config) -> CheckedJob {
    let spec: RayJobSpec = match job.spec.parse("spec") {
        Ok(spec) => spec,
        Err(violation) => return unreadable_job(job, violation),
    };
    let mut violations = validate::job(&job.metadata, &spec);
    if spec.deletion_strategy.is_some() && !config.gates.deletion_policy {
        violations.push(Violation::new(
            "spec.deletionStrategy",
            "needs the feature gate RayJobDeletionPolicy",
        ));
    }
    let request = match spec.request() {
        Ok(mut request) => {
            // This tells the job in Ray from someone else's with the same id.
            request["metadata"][keys::RAYJOB_UID] = json!(job.metadata.uid);
            Some(Json::of(&request))
        }
        Err(violation) => {
            violations.push(violation);
            None
        }
    };
    CheckedJob {
        spec,
        request,
        violations,
    }
}

/// Returns the result for a spec that cannot be parsed. Its `spec` has only `managedBy`, so that another controller's
/// job is still left alone.
fn unreadable_job(job: &RayJob, violation: Violation) -> CheckedJob {
    let managed_by = job.spec.value()["managedBy"].as_str().map(String::from);
    CheckedJob {
        spec: RayJobSpec {
            managed_by,
            ..RayJobSpec::default()
        },
        request: None,
        violations: vec![violation],
    }
}

pub fn check_cluster(metadata: &Meta, spec: &RayClusterSpec, config: &Config) -> Vec<Violation> {
    let mut violations = validate::cluster(metadata, spec);
    let has_suspended_group = spec.active_groups().count() < spec.worker_group_specs.len();
    if has_suspended_group && !config.gates.deletion_policy {
        violations.push(Violation::new(
            "spec.workerGroupSpecs",
            "suspend needs the feature gate RayJobDeletionPolicy",
        ));
    }
    violations
}

pub fn check_pool(metadata: &Meta, spec: &RayClusterPoolSpec, config: &Config) -> Vec<Violation> {
    let mut violations = validate::pool(metadata, spec);
    if config.batch_scheduler.is_some() {
        violations.push(Violation::new(
            "spec",
            "the operator has a batch scheduler, under which no job takes a cluster",
        ));
    }
    violations
}

pub fn check_service(metadata: &Meta, spec: &RayServiceSpec, config: &Config) -> Vec<Violation> {
    let mut violations = validate::service(metadata, spec);
    if config.gates.incremental_upgrade {
        violations.extend(validate::incremental_upgrade(spec));
    }
    let blueprint = Blueprint {
        config,
        metadata,
        spec: &spec.ray_cluster_config,
    };
    let field = "spec.rayClusterConfig.headGroupSpec.template.spec.containers[0].ports";
    let is_incremental =
        config.gates.incremental_upgrade && spec.upgrade_type() == Some(ServiceUpgradeType::Incremental);
    if is_incremental && blueprint.http_service_port().is_none() {
        let message = "needs a port named serve, since an incremental upgrade routes HTTP requests, and not gRPC";
        violations.push(Violation::new(field, message));
    } else if blueprint.serve_ports().is_empty() && spec.serve_service.is_none() {
        let message = "needs a port named serve, since it declares others";
        violations.push(Violation::new(field, message));
    }
    violations
}

/// Returns all of a resource's labels, and then its annotations without those that the operator writes. Stored hashes
/// are of this form.
pub(crate) fn authored_tags(metadata: &Meta) -> [Vec<(&str, &str)>; 2] {
    let labels = metadata.labels.iter().collect();
    let annotations = metadata
        .annotations
        .iter()
        .filter(|(key, _)| !OUR_ANNOTATIONS.contains(key))
        .collect();
    [labels, annotations]
}
