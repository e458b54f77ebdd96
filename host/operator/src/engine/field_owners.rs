//! Letting a server-side apply remove the fields that an object was created with.
//!
//! An apply removes a field only if an earlier apply set it, and no other entry of `managedFields` has it. What a
//! create sets is in an entry of its own, with the operation `Update`, even under the same manager. So that entry's
//! fields must be moved to the one with the operation `Apply`.

use rayprism_api::{Kind, keys};
use serde_json::{Value, json};

use crate::kube::FIELD_MANAGER;

/// Takes the answer to an apply. If the object has fields that we created and did not apply, this returns the merge
/// patch after which the same apply removes them.
pub(super) fn handover(kind: &Kind, applied: &Value) -> Option<Value> {
    let metadata = &applied["metadata"];
    let mut entries = metadata["managedFields"].as_array()?.clone();
    let position = |operation: &str| entries.iter().position(|entry| is_ours(entry, operation));
    let update = position("Update")?;
    let apply = position("Apply")?;

    let mut moved = entries[update]["fieldsV1"].take();
    let kept = if kind.is_workload() {
        take_controllers_fields(&mut moved)
    } else {
        None
    };
    if !has_fields_beyond(&moved, &entries[apply]["fieldsV1"]) {
        return None;
    }
    // A set of fields is a tree of objects, so a merge is their union.
    json_patch::merge(&mut entries[apply]["fieldsV1"], &moved);
    match kept {
        Some(kept) => entries[update]["fieldsV1"] = kept,
        None => _ = entries.remove(update),
    }
    Some(json!({"metadata": {
        "resourceVersion": metadata["resourceVersion"],
        "managedFields": entries,
        // If the second apply is never made, the next decision finds this missing and asks for it.
        "annotations": {keys::APPLIED: null},
    }}))
}

fn is_ours(entry: &Value, operation: &str) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["operation"] == operation && entry["subresource"].is_null()
}

/// Takes out of a workload's fields its finalizers and records, and returns them if there are any. Its own controller
/// has written those under the same manager, and an apply must leave them alone.
fn take_controllers_fields(fields: &mut Value) -> Option<Value> {
    let metadata = fields.get_mut("f:metadata")?.as_object_mut()?;
    let mut taken = Value::Null;
    if let Some(finalizers) = metadata.remove("f:finalizers") {
        taken["f:metadata"]["f:finalizers"] = finalizers;
    }
    if let Some(annotations) = metadata.get_mut("f:annotations").and_then(Value::as_object_mut) {
        annotations.retain(|field, _| {
            let key = field.strip_prefix("f:").unwrap_or_default();
            let is_record = key.starts_with(keys::HOST_PREFIX) && !keys::is_setting(key);
            if is_record {
                taken["f:metadata"]["f:annotations"][field] = json!({});
            }
            !is_record
        });
    }
    taken.is_object().then_some(taken)
}

/// Returns whether the set `fields` has any that `others` lacks. The key `.` only stands for its parent.
fn has_fields_beyond(fields: &Value, others: &Value) -> bool {
    let mut children = fields.as_object().into_iter().flatten().filter(|(key, _)| *key != ".");
    children.any(|(key, child)| others.get(key).is_none_or(|other| has_fields_beyond(child, other)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: &Value) -> Value {
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    }

    fn answer(entries: &[Value]) -> Value {
        json!({"metadata": {"resourceVersion": "7", "managedFields": entries}})
    }

    #[test]
    fn what_was_created_and_not_applied_goes_to_the_apply_entry() {
        let created = json!({"f:data": {".": {}, "f:dropped": {}}});
        let applied = json!({"f:data": {"f:kept": {}}});
        let users = entry("kubectl", "Update", &json!({"f:data": {"f:theirs": {}}}));
        let ours = |operation, fields| entry(FIELD_MANAGER, operation, fields);
        let answer = answer(&[ours("Update", &created), users.clone(), ours("Apply", &applied)]);

        let patch = handover(&Kind::CONFIG_MAP, &answer).unwrap();

        let united = json!({"f:data": {".": {}, "f:dropped": {}, "f:kept": {}}});
        assert_eq!(
            patch["metadata"]["managedFields"],
            json!([users, ours("Apply", &united)])
        );
        assert_eq!(patch["metadata"]["resourceVersion"], "7");
    }

    #[test]
    fn nothing_is_written_while_the_apply_has_all_that_was_created() {
        let created = json!({"f:data": {".": {}, "f:kept": {}}});
        let applied = entry(FIELD_MANAGER, "Apply", &json!({"f:data": {"f:kept": {}}}));
        let mut status = entry(FIELD_MANAGER, "Update", &json!({"f:status": {}}));
        status["subresource"] = json!("status");
        for other in [entry(FIELD_MANAGER, "Update", &created), status] {
            assert_eq!(handover(&Kind::CONFIG_MAP, &answer(&[other, applied.clone()])), None);
        }
    }

    #[test]
    fn a_workload_keeps_what_its_own_controller_has_written() {
        let record = format!("f:{}", keys::ATTEMPT);
        let controllers = json!({"f:metadata": {"f:annotations": {record: {}}, "f:finalizers": {".": {}}}});
        let applied = json!({"f:metadata": {"f:annotations": {"f:team": {}}}, "f:spec": {"f:entrypoint": {}}});
        let answer_with = |updated| {
            let ours = |operation, fields| entry(FIELD_MANAGER, operation, fields);
            answer(&[ours("Update", updated), ours("Apply", &applied)])
        };
        assert_eq!(handover(&Kind::RAY_JOB, &answer_with(&controllers)), None);

        let mut with_dropped_field = controllers.clone();
        with_dropped_field["f:spec"] = json!({"f:backoffLimit": {}});
        let patch = handover(&Kind::RAY_JOB, &answer_with(&with_dropped_field)).unwrap();
        let entries = &patch["metadata"]["managedFields"];
        assert_eq!(entries[0]["fieldsV1"], controllers);
        assert_eq!(entries[1]["fieldsV1"]["f:spec"]["f:backoffLimit"], json!({}));
    }
}
