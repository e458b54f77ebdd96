//! The specs on which Ray's autoscaler crashes, although Kubernetes and the operator accept them.

use rayprism_api::RayClusterSpec;
use rayprism_api::cluster::RayVersion;
use serde_json::Value;

/// The reason of the warning about each of them.
pub const AUTOSCALER_WILL_FAIL: &str = "AutoscalerWillFail";
const READS_CPU_REQUESTS: RayVersion = (2, 41);
const DEFAULTS_START_PARAMS: RayVersion = (2, 45);

/// Says why the autoscaler will crash. It reads the cluster as that is `stored`, where an absent field is not the same
/// as an empty one. A Ray of unknown version counts as a recent one.
pub fn autoscaler_failures(spec: &RayClusterSpec, stored: &Value) -> Vec<String> {
    let mut failures = Vec::new();
    if !spec.is_autoscaling() {
        return failures;
    }
    let is_before = |version| spec.version().is_some_and(|own| own < version);
    let mut needs = |what: String| failures.push(format!("Ray's autoscaler will crash unless {what}"));
    if stored["workerGroupSpecs"].is_null() {
        needs("the cluster has workerGroupSpecs, which may be []".to_owned());
    }
    let head = ("the head".to_owned(), &stored["headGroupSpec"]);
    let workers = spec.worker_group_specs.iter().enumerate();
    let workers = workers.map(|(index, it)| (format!("group {}", it.group_name), &stored["workerGroupSpecs"][index]));
    for (name, group) in [head].into_iter().chain(workers) {
        if group["rayStartParams"].is_null() && is_before(DEFAULTS_START_PARAMS) {
            needs(format!("{name} has rayStartParams, which may be {{}}"));
        }
        let resources = &group["template"]["spec"]["containers"][0]["resources"];
        let sources = [
            &group["rayStartParams"]["num-cpus"],
            &group["resources"]["CPU"],
            &resources["limits"]["cpu"],
        ];
        let has_usable_request = !resources["requests"]["cpu"].is_null() && !is_before(READS_CPU_REQUESTS);
        if sources.iter().all(|source| source.is_null()) && !has_usable_request {
            needs(format!("{name} has a CPU limit, or num-cpus in its rayStartParams"));
        }
    }
    failures
}
