//! Specs in the form in which they are written to the API server.
//!
//! Our types leave out an empty field, and the stored hashes are of that form. But the CRDs of KubeRay 1.2 and 1.3
//! require `rayStartParams`, and Ray's autoscaler looks it and `workerGroupSpecs` up without a default. So the fields
//! are put back here, last of all. A spec parses to the same value with and without them.

use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::json::restore_empty_fields;
use rayprism_api::{RayClusterSpec, RayJobSpec};
use serde::Deserialize;
use serde_json::{Value, json};

/// Puts back into a new RayCluster's `spec` the empty fields that its author wrote, and adds the required ones.
/// `authored` is that spec as it stands in the cluster's owner.
pub(crate) fn complete_cluster(spec: &mut Value, authored: &Value) {
    if let Ok(parsed) = RayClusterSpec::deserialize(authored) {
        restore_empty_fields(spec, authored, &json!(parsed));
    }
    add_required_fields(spec);
}

/// Does for a new RayJob's `spec` what `complete_cluster` does for a cluster's. `authored` is that spec as it stands in
/// the job's owner.
pub(crate) fn complete_job(spec: &mut Value, authored: &Value) {
    if let Ok(parsed) = RayJobSpec::deserialize(authored) {
        restore_empty_fields(spec, authored, &json!(parsed));
    }
    if let Some(cluster) = spec.get_mut("rayClusterSpec") {
        add_required_fields(cluster);
    }
}

/// Returns the list that replaces a cluster's `workerGroupSpecs`. `authored` is the cluster's spec in its owner.
pub(crate) fn groups_with_empty_fields(groups: &[WorkerGroupSpec], authored: &Value) -> Value {
    let mut spec = json!({"workerGroupSpecs": groups});
    complete_cluster(&mut spec, authored);
    spec["workerGroupSpecs"].take()
}

/// Gives a cluster's spec an empty `workerGroupSpecs`, and each group empty `rayStartParams`, where they are absent.
fn add_required_fields(spec: &mut Value) {
    let Some(spec) = spec.as_object_mut() else { return };
    if let Some(head) = spec.get_mut("headGroupSpec") {
        add_start_params(head);
    }
    if let Value::Array(groups) = spec.entry("workerGroupSpecs").or_insert_with(|| json!([])) {
        for group in groups {
            add_start_params(group);
        }
    }
}

fn add_start_params(group: &mut Value) {
    if let Some(fields) = group.as_object_mut() {
        fields.entry("rayStartParams").or_insert_with(|| json!({}));
    }
}

#[cfg(test)]
mod tests {
    use rayprism_api::Json;

    use super::*;
    use crate::testing::{template, with};

    fn parse(spec: &Value) -> RayClusterSpec {
        Json::of(spec).parse("").unwrap()
    }

    #[test]
    fn empty_fields_come_back_and_change_nothing_that_is_hashed() {
        let head = json!({"template": template(), "rayStartParams": {}, "labels": {}, "serviceType": ""});
        let authored = json!({"headGroupSpec": head, "workerGroupSpecs": [], "autoscalerOptions": {"env": []}});
        let mut written = json!(parse(&authored));
        complete_cluster(&mut written, &authored);
        assert_eq!(written, authored);
    }

    #[test]
    fn what_a_policy_has_removed_or_never_saw_is_not_written() {
        let head = json!({"template": {"spec": {"containers": [], "volumes": [{"name": "v", "emptyDir": {}}]}}});
        let authored = json!({"headGroupSpec": head, "suspend": false, "unknown": "value"});
        let volumes = json!({"template": {"spec": {"volumes": [{"name": "v", "secret": {}}]}}});
        let mutated = with(
            json!(parse(&authored)),
            json!({"headGroupSpec": volumes, "suspend": null}),
        );
        let mut written = mutated.clone();
        complete_cluster(&mut written, &authored);
        let required = json!({"headGroupSpec": {"rayStartParams": {}}, "workerGroupSpecs": []});
        assert_eq!(written, with(mutated, required));
    }
}
