//! The specs on which Ray's autoscaler crashes, although Kubernetes and the operator accept them.

use rayprism_api::RayClusterSpec;
use rayprism_api::cluster::RayVersion;
use serde_json::Value;

/// The reason of the warning about such a spec.
pub const AUTOSCALER_WILL_FAIL: &str = "AutoscalerWillFail";
/// From this version on, the autoscaler takes a CPU request where there is no limit.
const READS_CPU_REQUESTS: RayVersion = (2, 41);
/// From this version on, the autoscaler does without `rayStartParams`.
const DEFAULTS_START_PARAMS: RayVersion = (2, 45);

/// Returns a message for each thing that will make the autoscaler crash.
///
/// The autoscaler reads the spec as it is `stored`, where an absent field is not the same as an empty one.
pub fn autoscaler_failures(spec: &RayClusterSpec, stored: &Value) -> Vec<String> {
    if !spec.is_autoscaling() {
        return Vec::new();
    }
    let mut needs = Vec::new();
    if stored["workerGroupSpecs"].is_null() {
        needs.push("the cluster has workerGroupSpecs, which may be []".to_owned());
    }
    needs.extend(unmet_needs(spec, "the head", &stored["headGroupSpec"]));
    for (index, group) in spec.worker_group_specs.iter().enumerate() {
        let name = format!("group {}", group.group_name);
        needs.extend(unmet_needs(spec, &name, &stored["workerGroupSpecs"][index]));
    }
    needs
        .iter()
        .map(|need| format!("Ray's autoscaler will crash unless {need}"))
        .collect()
}

/// Returns what the autoscaler needs of one stored group, and does not find there.
fn unmet_needs(spec: &RayClusterSpec, name: &str, group: &Value) -> Vec<String> {
    let mut needs = Vec::new();
    if group["rayStartParams"].is_null() && is_older_than(spec, DEFAULTS_START_PARAMS) {
        needs.push(format!("{name} has rayStartParams, which may be {{}}"));
    }
    if !states_cpus(spec, group) {
        needs.push(format!("{name} has a CPU limit, or num-cpus in its rayStartParams"));
    }
    needs
}

/// Returns whether the autoscaler can tell how many CPUs a Pod of the group has.
fn states_cpus(spec: &RayClusterSpec, group: &Value) -> bool {
    let resources = &group["template"]["spec"]["containers"][0]["resources"];
    let always_read = [
        &group["rayStartParams"]["num-cpus"],
        &group["resources"]["CPU"],
        &resources["limits"]["cpu"],
    ];
    let has_usable_request = !resources["requests"]["cpu"].is_null() && !is_older_than(spec, READS_CPU_REQUESTS);
    has_usable_request || always_read.iter().any(|field| !field.is_null())
}

/// Returns whether the spec's Ray is known to be older than `version`. An unknown version counts as a recent one.
fn is_older_than(spec: &RayClusterSpec, version: RayVersion) -> bool {
    spec.version().is_some_and(|own| own < version)
}
