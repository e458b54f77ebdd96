//! Keeping a head that runs once from starting until it is on record.
//!
//! One that ran and went while no operator was looking would leave no trace, and its successor would run the job again.
//! So it is made with a scheduling gate, which stays until the statuses of its cluster and its job both name it.

use rayprism_api::{Kind, Pod, keys};
use serde_json::{Value, json};

use super::observe::Observed;
use super::outcome::Outcome;
use crate::decision::Effect;

/// For the spec of a head that is about to be created.
pub(super) fn hold(spec: &mut Value) {
    push(&mut spec["schedulingGates"], json!({"name": keys::UNRECORDED_HEAD}));
    // A Pod that has a node can have no gate, so the scheduler is left no other choice.
    let node = spec.as_object_mut().and_then(|fields| fields.remove("nodeName"));
    if let Some(node) = node.filter(|node| node != "") {
        let terms = &mut spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
        if terms[0].is_null() {
            *terms = json!([{}]);
        }
        for term in terms.as_array_mut().into_iter().flatten() {
            push(
                &mut term["matchFields"],
                json!({"key": "metadata.name", "operator": "In", "values": [node]}),
            );
        }
        push(
            &mut spec["tolerations"],
            json!({"operator": "Exists", "effect": "NoSchedule"}),
        );
    }
}

/// For a head that its cluster's status names. Returns whether its gate is being removed.
pub(super) fn release(seen: &Observed, out: &mut Outcome, head: &Pod) -> bool {
    // A job that has not seen the head would make its cluster again, were that deleted.
    let active_job = seen
        .job()
        .map(|job| &job.status)
        .filter(|status| status.phase.is_active());
    if head.metadata.is_deleting()
        || active_job.is_some_and(|it| it.ray_cluster_status.head.pod_name != head.metadata.name)
    {
        return false;
    }
    let others = head
        .spec
        .scheduling_gates
        .iter()
        .filter(|gate| gate.name != keys::UNRECORDED_HEAD);
    let patch = json!({"spec": {"schedulingGates": Vec::from_iter(others.map(|gate| json!({"name": gate.name})))}});
    if let Err(failure) = out.actions.attempt(Effect::patch(&Kind::POD, &head.metadata, patch)) {
        out.fail("FailedToUpdatePod", failure.cause);
    }
    out.failure.is_none()
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}

#[test]
fn a_head_that_names_its_node_can_go_to_no_other() {
    let in_zone = json!({"matchExpressions": [{"key": "zone", "operator": "Exists"}]});
    let affinity = |term| json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let on_node = json!([{"key": "metadata.name", "operator": "In", "values": ["n1"]}]);
    for (given, mut expected) in [(Value::Null, json!({})), (affinity(in_zone.clone()), in_zone)] {
        let mut spec = json!({"nodeName": "n1", "affinity": given, "schedulingGates": [{"name": "queue"}]});
        hold(&mut spec);
        expected["matchFields"] = on_node.clone();
        assert_eq!(
            (&spec["nodeName"], &spec["affinity"]),
            (&Value::Null, &affinity(expected))
        );
        assert_eq!(
            spec["schedulingGates"],
            json!([{"name": "queue"}, {"name": keys::UNRECORDED_HEAD}])
        );
    }
}
