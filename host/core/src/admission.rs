//! The host's own rules for each kind of workload, which come before those of modes and policies.

use rayprism_api::{
    Json, Meta, RayClusterPoolSpec, RayClusterSpec, RayJob, RayJobSpec, RayServiceSpec, Violation, keys, validate,
};
use serde_json::json;

use crate::config::Config;
use crate::template::Blueprint;

/// A job's spec, and what the host's own rules make of it in any mode.
pub struct Checked {
    pub spec: RayJobSpec,
    /// What Ray is sent. `None` if the spec does not make a request.
    pub request: Option<Json>,
    pub violations: Vec<Violation>,
}

pub fn check_job(job: &RayJob, config: &Config) -> Checked {
    let spec = match job.spec.parse::<RayJobSpec>("spec") {
        Ok(spec) => spec,
        Err(violation) => {
            let managed_by = job.spec.value()["managedBy"].as_str().map(String::from);
            let spec = RayJobSpec {
                managed_by,
                ..RayJobSpec::default()
            };
            return Checked {
                spec,
                request: None,
                violations: vec![violation],
            };
        }
    };
    let mut violations = validate::job(&job.metadata, &spec);
    if spec.deletion_strategy.is_some() && !config.gates.deletion_policy {
        violations.push(Violation::new(
            "spec.deletionStrategy",
            "needs the feature gate RayJobDeletionPolicy",
        ));
    }
    let request = spec
        .request()
        .map_err(|violation| violations.push(violation))
        .ok()
        .map(|mut request| {
            request["metadata"][keys::RAYJOB_UID] = json!(job.metadata.uid);
            Json::of(&request)
        });
    Checked {
        spec,
        request,
        violations,
    }
}

pub fn check_cluster(metadata: &Meta, spec: &RayClusterSpec, config: &Config) -> Vec<Violation> {
    let mut violations = validate::cluster(metadata, spec);
    if !config.gates.deletion_policy && spec.active_groups().count() < spec.worker_group_specs.len() {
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
    let has_port = !Blueprint {
        config,
        metadata,
        spec: &spec.ray_cluster_config,
    }
    .serve_ports()
    .is_empty();
    if !has_port && spec.serve_service.is_none() {
        let field = "spec.rayClusterConfig.headGroupSpec.template.spec.containers[0].ports";
        violations.push(Violation::new(
            field,
            "needs a port named serve, since it declares others",
        ));
    }
    violations
}

/// The labels and annotations that a resource's author writes.
pub(crate) fn authored_tags(
    Meta {
        labels, annotations, ..
    }: &Meta,
) -> [Vec<(&str, &str)>; 2] {
    let ours = [
        keys::ATTEMPT,
        keys::AUTH,
        keys::REFUSED_BY,
        keys::SERVE_CONFIG,
        keys::SIZES,
        keys::DELETE_AT,
    ];
    [
        labels.iter().collect(),
        annotations.iter().filter(|(key, _)| !ours.contains(key)).collect(),
    ]
}
