//! Whether a pool's cluster is the one that a job asks for.

use std::collections::BTreeSet;

use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::quantity::Amount;
use rayprism_api::{Meta, RayClusterSpec, keys};
use serde_json::{Value, json};

use super::tags::keep_only_tags_that_act_at_creation;

/// A cluster's annotations that change how Ray is started.
pub(super) const STARTING_FLAGS: [&str; 2] = [keys::FT_ENABLED, keys::OVERWRITE_COMMAND];

/// The first field of the head or of the cluster-wide options in which two clusters differ, as a RayJob spells it.
pub(crate) fn first_difference(one: (&Meta, &RayClusterSpec), other: (&Meta, &RayClusterSpec)) -> Option<String> {
    let without_workers = |spec: &RayClusterSpec| {
        let suspend = spec.suspend.filter(|suspends| *suspends);
        let mut spec = RayClusterSpec {
            worker_group_specs: Vec::new(),
            suspend,
            ..spec.clone()
        };
        keep_only_tags_that_act_at_creation(&mut spec.head_group_spec.template);
        json!(spec)
    };
    let flag = STARTING_FLAGS
        .into_iter()
        .find(|key| one.0.flag(key) != other.0.flag(key));
    flag.map(|key| format!("metadata.annotations.{key}")).or_else(|| {
        difference(
            "spec.rayClusterSpec",
            &without_workers(one.1),
            &without_workers(other.1),
        )
    })
}

/// The worker groups that both have, and that are equal but for their counts.
pub(crate) fn kept_groups(one: &RayClusterSpec, other: &RayClusterSpec) -> Vec<String> {
    let pods_of = |group: &WorkerGroupSpec| {
        let mut template = group.template.clone();
        keep_only_tags_that_act_at_creation(&mut template);
        let WorkerGroupSpec {
            group_name,
            ray_start_params,
            resources,
            labels,
            ..
        } = group;
        json!([group_name, template, group.hosts(), ray_start_params, resources, labels])
    };
    let others: Vec<_> = other.worker_group_specs.iter().map(pods_of).collect();
    let is_kept = |group: &&WorkerGroupSpec| {
        let pods = pods_of(group);
        others.iter().any(|other| difference("", &pods, other).is_none())
    };
    one.worker_group_specs
        .iter()
        .filter(is_kept)
        .map(|group| group.group_name.clone())
        .collect()
}

/// The path of the first difference that would make a Pod differ.
fn difference(path: &str, one: &Value, other: &Value) -> Option<String> {
    // A cluster that has been stored has the CRD's defaults, and Go clients write empty structs.
    let is_default = |value: &Value| {
        value.is_null()
            || *value == json!([])
            || (path.ends_with(".protocol") && value == "TCP")
            || (path.ends_with(".resources") && *value == json!({}))
    };
    let amount = |value: &Value| value.as_str()?.parse::<Amount>().ok();
    let is_quantity = path.contains(".resources.requests.") || path.contains(".resources.limits.");
    let is_same_amount = || {
        amount(one)
            .zip(amount(other))
            .is_some_and(|(a, b)| !a.exceeds(b) && !b.exceeds(a))
    };
    match (one, other) {
        _ if one == other || (is_default(one) && is_default(other)) || (is_quantity && is_same_amount()) => None,
        (Value::Object(fields), Value::Object(others)) => {
            let names: BTreeSet<_> = fields.keys().chain(others.keys()).collect();
            names
                .into_iter()
                .find_map(|name| difference(&format!("{path}.{name}"), &one[name], &other[name]))
        }
        (Value::Array(items), Value::Array(others)) => (0..items.len().max(others.len()))
            .find_map(|index| difference(&format!("{path}[{index}]"), &one[index], &other[index])),
        _ => Some(path.to_owned()),
    }
}
