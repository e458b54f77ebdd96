//! Keeping a head that runs once from starting until it is on record.
//!
//! A head that ran and went while no operator was looking would leave no trace, and its successor would run the job
//! again. So the head is made with a scheduling gate, which stays until the statuses of its cluster and its job both
//! name it.

use rayprism_api::{Kind, Pod, keys};
use serde_json::{Value, json};

use super::observe::Observed;
use super::outcome::Outcome;
use crate::decision::Effect;

/// Adds the scheduling gate to the spec of a head that is about to be created.
pub(super) fn hold(spec: &mut Value) {
    push(&mut spec["schedulingGates"], json!({"name": keys::UNRECORDED_HEAD}));
    // Kubernetes allows no gate on a Pod that has a node, so the node is chosen another way.
    if let Some(fields) = spec.as_object_mut()
        && let Some(node) = fields.remove("nodeName")
        && node != ""
    {
        require_node(spec, &node);
    }
}

/// Leaves the scheduler no choice but that node. As with `nodeName`, the node's `NoSchedule` taints do not count.
fn require_node(spec: &mut Value, node: &Value) {
    let required = &mut spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let terms = &mut required["nodeSelectorTerms"];
    if terms[0].is_null() {
        *terms = json!([{}]);
    }
    // The terms are alternatives, so each must name the node.
    let is_that_node = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    for term in terms.as_array_mut().into_iter().flatten() {
        push(&mut term["matchFields"], is_that_node.clone());
    }
    push(
        &mut spec["tolerations"],
        json!({"operator": "Exists", "effect": "NoSchedule"}),
    );
}

/// Returns whether the head may lose its gate: it is not being deleted, and the cluster's job, if that is active, names
/// it in its status. The caller checks that the cluster's own status names it.
pub(super) fn may_release(seen: &Observed, head: &Pod) -> bool {
    if head.metadata.is_deleting() {
        return false;
    }
    match seen.job() {
        // A job that has not seen the head would make its cluster again, were that deleted.
        Some(job) if job.status.phase.is_active() => job.status.ray_cluster_status.head.pod_name == head.metadata.name,
        _ => true,
    }
}

/// Removes our gate from the head, and leaves any others.
pub(super) fn release(out: &mut Outcome, head: &Pod) {
    let other_gates: Vec<_> = head
        .spec
        .scheduling_gates
        .iter()
        .filter(|gate| gate.name != keys::UNRECORDED_HEAD)
        .map(|gate| json!({"name": gate.name}))
        .collect();
    let patch = json!({"spec": {"schedulingGates": other_gates}});
    if let Err(failure) = out.actions.attempt(Effect::patch(&Kind::POD, &head.metadata, patch)) {
        out.fail("FailedToUpdatePod", failure.cause);
    }
}

/// Appends to a list that may be absent.
fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn affinity(term: Value) -> Value {
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}})
    }

    #[test]
    fn a_head_that_names_its_node_can_go_to_no_other() {
        let in_zone = json!({"matchExpressions": [{"key": "zone", "operator": "Exists"}]});
        let on_node = json!([{"key": "metadata.name", "operator": "In", "values": ["n1"]}]);
        for (given, mut expected_term) in [(Value::Null, json!({})), (affinity(in_zone.clone()), in_zone)] {
            let mut spec = json!({"nodeName": "n1", "affinity": given, "schedulingGates": [{"name": "queue"}]});
            hold(&mut spec);
            expected_term["matchFields"] = on_node.clone();
            assert_eq!(spec["nodeName"], Value::Null);
            assert_eq!(spec["affinity"], affinity(expected_term));
            assert_eq!(
                spec["schedulingGates"],
                json!([{"name": "queue"}, {"name": keys::UNRECORDED_HEAD}])
            );
        }
    }
}
