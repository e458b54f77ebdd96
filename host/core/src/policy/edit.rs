//! Applying a patch, and telling which fields it has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use json_patch::jsonptr::Pointer;
use json_patch::{PatchError, PatchOperation};
use serde_json::{Map, Value};

use super::workload::{Workload, path_below};

/// One value that a patch has set or removed.
pub(super) struct Edit {
    /// A path into the subject. The items of a list go by their names, if they have any.
    pub field: String,
    /// The new value, which is `null` after a removal.
    pub value: Value,
    /// Whether the field had a value before.
    pub replaces: bool,
}

impl Edit {
    fn new(field: &str, before: &Value, after: &Value) -> Self {
        Self {
            field: field.to_owned(),
            value: after.clone(),
            replaces: !before.is_null(),
        }
    }

    /// Returns whether one of the two fields is the other, or lies within it.
    pub fn overlaps(&self, other: &Self) -> bool {
        path_below(&self.field, &other.field).is_some() || path_below(&other.field, &self.field).is_some()
    }
}

/// Returns each value of `after` that differs from `before`, by the path that the workload's author knows. A value that
/// has been removed is `null`.
pub fn changes(before: &Workload, after: &Workload) -> BTreeMap<String, Value> {
    let mut edits = Vec::new();
    diff("", &before.document(), &after.document(), &mut edits);
    edits
        .into_iter()
        .map(|edit| (before.authored_path(&edit.field).path, edit.value))
        .collect()
}

/// Applies `patch`, and returns its edits. After an error, `document` may be partly patched.
///
/// Only the places that the patch writes to are compared, since they are a small part of `document`.
pub(super) fn apply(document: &mut Value, patch: &[PatchOperation]) -> Result<Vec<Edit>, PatchError> {
    let mut written = Vec::new();
    for place in written_places(document, patch) {
        written.push((place, field_at(document, place), place.resolve(document).ok().cloned()));
    }
    json_patch::patch_unsafe(document, patch)?;

    let mut edits = Vec::new();
    for (place, field, before) in written {
        let after = place.resolve(document).ok();
        if before.as_ref() == after {
            continue;
        }
        let before = before.unwrap_or_default();
        let after = after.unwrap_or(&Value::Null);
        let earlier_edits = edits.len();
        diff(&field, &before, after, &mut edits);
        // `diff` overlooks a null and a repeated name, but a change that is no edit would be neither checked nor made.
        if edits.len() == earlier_edits {
            edits.push(Edit::new(&field, &before, after));
        }
    }
    Ok(edits)
}

/// Returns where `patch` writes. A list counts as a whole, since its items may shift. No place lies within another.
fn written_places<'p>(document: &Value, patch: &'p [PatchOperation]) -> Vec<&'p Pointer> {
    let mut places = BTreeSet::new();
    for operation in patch {
        if let PatchOperation::Move(moved) = operation {
            places.insert(list_or_itself(document, &moved.from));
        }
        places.insert(list_or_itself(document, operation.path()));
    }
    let is_within_another = |place: &Pointer| {
        let mut ancestors = successors(place.parent(), |ancestor| ancestor.parent());
        ancestors.any(|ancestor| places.contains(ancestor))
    };
    places
        .iter()
        .copied()
        .filter(|place| !is_within_another(place))
        .collect()
}

/// Returns the list that `path` names an item of, or else `path`.
fn list_or_itself<'p>(document: &Value, path: &'p Pointer) -> &'p Pointer {
    match path.split_back() {
        Some((parent, last)) if last.to_index().is_ok() && parent.resolve(document).is_ok_and(Value::is_array) => {
            parent
        }
        _ => path,
    }
}

/// Spells a JSON Pointer as an edit's field.
fn field_at(document: &Value, place: &Pointer) -> String {
    let mut field = String::new();
    let mut value = document;
    for step in place.tokens() {
        let step = step.decoded();
        if let Value::Array(items) = value
            && let Ok(index) = step.parse::<usize>()
            && let Some(item) = items.get(index)
        {
            // A workload's templates are told apart by their order alone.
            let key = if field == "templates" {
                step.into_owned()
            } else {
                item_keys(items).swap_remove(index)
            };
            field += &format!("[{key}]");
            value = item;
        } else {
            field = child_field(&field, &step);
            value = &value[&*step];
        }
    }
    field
}

fn child_field(field: &str, key: &str) -> String {
    if field.is_empty() {
        key.to_owned()
    } else {
        format!("{field}.{key}")
    }
}

/// Adds an edit for each value that differs. An empty object or list that is new is one edit.
fn diff(field: &str, before: &Value, after: &Value, edits: &mut Vec<Edit>) {
    if before == after {
        return;
    }
    match (before, after) {
        (Value::Object(old), Value::Object(new)) => diff_objects(field, old, new, edits),
        (Value::Null, Value::Object(new)) if !new.is_empty() => diff_objects(field, &Map::new(), new, edits),
        (Value::Array(old), Value::Array(new)) if !new.is_empty() => diff_lists(field, old, new, edits),
        (Value::Null, Value::Array(new)) if !new.is_empty() => diff_lists(field, &[], new, edits),
        _ => edits.push(Edit::new(field, before, after)),
    }
}

fn diff_objects(field: &str, old: &Map<String, Value>, new: &Map<String, Value>, edits: &mut Vec<Edit>) {
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    for key in new.keys().chain(removed) {
        let before = old.get(key).unwrap_or(&Value::Null);
        let after = new.get(key).unwrap_or(&Value::Null);
        diff(&child_field(field, key), before, after, edits);
    }
}

/// Adds an edit for each item that is new, changed or removed, matching the items by `item_keys`. A list that has the
/// same items in another order gets an edit as a whole.
fn diff_lists(field: &str, old: &[Value], new: &[Value], edits: &mut Vec<Edit>) {
    let old_keys = item_keys(old);
    let new_keys = item_keys(new);
    for (key, item) in new_keys.iter().zip(new) {
        let item_field = format!("{field}[{key}]");
        match old_keys.iter().position(|old_key| old_key == key) {
            Some(index) => diff(&item_field, &old[index], item, edits),
            None => edits.push(Edit::new(&item_field, &Value::Null, item)),
        }
    }
    for removed in old_keys.iter().filter(|key| !new_keys.contains(key)) {
        edits.push(Edit {
            field: format!("{field}[{removed}]"),
            value: Value::Null,
            replaces: true,
        });
    }
    let has_same_items = old.len() == new.len() && old_keys.iter().all(|key| new_keys.contains(key));
    if has_same_items && old_keys != new_keys {
        edits.push(Edit {
            field: field.to_owned(),
            value: new.into(),
            replaces: true,
        });
    }
}

/// Returns each item's name, or its index if it has no name or an earlier item has the same.
fn item_keys(items: &[Value]) -> Vec<String> {
    let mut names = BTreeSet::new();
    let mut keys = Vec::new();
    for (index, item) in items.iter().enumerate() {
        match item["name"].as_str() {
            Some(name) if names.insert(name) => keys.push(name.to_owned()),
            _ => keys.push(index.to_string()),
        }
    }
    keys
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn edits(patch: Value) -> Vec<String> {
        let containers = json!([{"name": "a", "env": [{"name": "X", "value": "1"}]}, {"name": "a", "args": ["-v"]}]);
        let mut document = json!({"pod": {"labels": {"a/b": "1"}, "containers": containers}});
        let edits = apply(
            &mut document,
            &serde_json::from_value::<json_patch::Patch>(patch).unwrap(),
        )
        .unwrap();
        let verb = |edit: &Edit| if edit.replaces { "becomes" } else { "is" };
        edits
            .iter()
            .map(|edit| format!("{} {} {}", edit.field, verb(edit), edit.value))
            .collect()
    }

    #[test]
    fn an_item_goes_by_its_name_unless_an_earlier_one_has_that() {
        let patch = json!([
            {"op": "replace", "path": "/pod/containers/0/env/0/value", "value": "2"},
            {"op": "add", "path": "/pod/containers/1/args/-", "value": "-q"},
        ]);
        assert_eq!(
            edits(patch),
            [
                r#"pod.containers[a].env[X].value becomes "2""#,
                r#"pod.containers[1].args[1] is "-q""#
            ]
        );
    }

    #[test]
    fn an_insertion_does_not_make_later_operations_count_for_other_items() {
        let patch = json!([
            {"op": "add", "path": "/pod/containers/0/env/0", "value": {"name": "W"}},
            {"op": "replace", "path": "/pod/containers/0/env/1/value", "value": "2"},
        ]);
        let env = "pod.containers[a].env";
        assert_eq!(
            edits(patch),
            [
                format!(r#"{env}[W] is {{"name":"W"}}"#),
                format!(r#"{env}[X].value becomes "2""#)
            ]
        );
    }

    #[test]
    fn a_move_changes_both_of_its_ends() {
        let patch = json!([{"op": "move", "from": "/pod/labels/a~1b", "path": "/pod/labels/c"}]);
        assert_eq!(edits(patch), ["pod.labels.a/b becomes null", r#"pod.labels.c is "1""#]);
    }

    #[test]
    fn a_change_that_has_no_field_of_its_own_is_one_to_its_place() {
        let null = json!([{"op": "add", "path": "/pod/security", "value": {"user": null}}]);
        assert_eq!(edits(null), [r#"pod.security is {"user":null}"#]);

        let mut document = json!({"mounts": [{"name": "2"}, {"name": "host"}, {"name": "host"}]});
        let patch: json_patch::Patch = serde_json::from_value(json!([{"op": "remove", "path": "/mounts/2"}])).unwrap();
        assert_eq!(
            Vec::from_iter(apply(&mut document, &patch).unwrap().into_iter().map(|it| it.field)),
            ["mounts"]
        );
    }

    #[test]
    fn what_is_undone_or_only_tested_is_no_edit() {
        let patch = json!([
            {"op": "test", "path": "/pod/labels/a~1b", "value": "1"},
            {"op": "add", "path": "/pod/volumes", "value": []},
            {"op": "add", "path": "/pod/volumes/-", "value": {"name": "v"}},
            {"op": "remove", "path": "/pod/volumes"},
        ]);
        assert_eq!(edits(patch), [""; 0]);
    }
}
