//! Telling what a patch has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use json_patch::PatchOperation;
use json_patch::jsonptr::Pointer;
use serde_json::{Map, Value};

use super::Workload;

/// One value that a patch has set or removed.
pub(super) struct Edit {
    /// A path into the subject. The items of a list go by their names, if they have any.
    pub field: String,
    pub value: Value,
    pub replaces: bool,
}

/// Applies `patch`. Only the places that it writes to are compared, since they are a small part of `document`.
pub(super) fn apply(document: &mut Value, patch: &[PatchOperation]) -> Result<Vec<Edit>, json_patch::PatchError> {
    let read = |place| (place, field_at(document, place), place.resolve(document).ok().cloned());
    let before = Vec::from_iter(places(document, patch).into_iter().map(read));
    json_patch::patch_unsafe(document, patch)?;
    let mut edits = Vec::new();
    for (place, field, before) in before {
        let (after, known) = (place.resolve(document).ok(), edits.len());
        let [old, new] = [before.as_ref(), after].map(|value| value.unwrap_or(&Value::Null));
        diff(&field, old, new, &mut edits);
        // What is not reported would be neither checked nor created, and `diff` overlooks a null or a repeated key.
        if edits.len() == known && before.as_ref() != after {
            edits.push(Edit {
                field,
                value: new.clone(),
                replaces: !old.is_null(),
            });
        }
    }
    Ok(edits)
}

/// Where `patch` writes. A list counts as a whole, since its items may shift, and no place lies within another.
fn places<'p>(document: &Value, patch: &'p [PatchOperation]) -> Vec<&'p Pointer> {
    let paths = patch.iter().flat_map(|operation| {
        let moved_from = if let PatchOperation::Move(moved) = operation {
            Some(&*moved.from)
        } else {
            None
        };
        moved_from.into_iter().chain([operation.path()])
    });
    let list_of = |path: &'p Pointer| {
        let (parent, last) = path.split_back()?;
        (last.to_index().is_ok() && parent.resolve(document).is_ok_and(Value::is_array)).then_some(parent)
    };
    let all = BTreeSet::from_iter(paths.map(|path| list_of(path).unwrap_or(path)));
    let is_within_another = |place: &Pointer| successors(place.parent(), |it| it.parent()).any(|it| all.contains(it));
    all.iter().copied().filter(|place| !is_within_another(place)).collect()
}

fn field_at(document: &Value, place: &Pointer) -> String {
    let (mut field, mut value) = (String::with_capacity(place.len() * 2), document);
    for step in place.tokens() {
        let step = step.decoded();
        value = match (value, step.parse::<usize>()) {
            (Value::Array(items), Ok(index)) if index < items.len() => {
                // A workload's templates are told apart by their order alone.
                let name = items[index]["name"].as_str().filter(|_| field != "templates");
                let name = name.filter(|name| items[..index].iter().all(|earlier| earlier["name"] != *name));
                field.extend(["[", name.unwrap_or(&step), "]"]);
                &items[index]
            }
            _ => {
                field.extend([if field.is_empty() { "" } else { "." }, &step]);
                &value[&*step]
            }
        };
    }
    field
}

fn diff(field: &str, before: &Value, after: &Value, edits: &mut Vec<Edit>) {
    let (no_fields, no_items) = (Map::new(), Vec::new());
    let edit = |field| Edit {
        field,
        value: after.clone(),
        replaces: !before.is_null(),
    };
    match (before, after) {
        _ if before == after => {}
        (Value::Object(_) | Value::Null, Value::Object(new)) if !new.is_empty() || !before.is_null() => {
            let removed = before
                .as_object()
                .unwrap_or(&no_fields)
                .keys()
                .filter(|key| !new.contains_key(*key));
            for key in new.keys().chain(removed) {
                diff(
                    format!("{field}.{key}").trim_start_matches('.'),
                    &before[key],
                    &after[key],
                    edits,
                );
            }
        }
        (Value::Array(_) | Value::Null, Value::Array(new)) if !new.is_empty() => {
            let old = before.as_array().unwrap_or(&no_items);
            let (old_keys, new_keys) = (item_keys(old), item_keys(new));
            let at = |key: &String| format!("{field}[{key}]");
            for (key, item) in new_keys.iter().zip(new) {
                match old_keys.iter().position(|other| other == key) {
                    Some(index) => diff(&at(key), &old[index], item, edits),
                    None => edits.push(Edit {
                        field: at(key),
                        value: item.clone(),
                        replaces: false,
                    }),
                }
            }
            let removed = old_keys.iter().filter(|key| !new_keys.contains(key));
            edits.extend(removed.map(|key| Edit {
                field: at(key),
                value: Value::Null,
                replaces: true,
            }));
            // The same items in another order.
            if old_keys != new_keys && old.len() == new.len() && old_keys.iter().all(|key| new_keys.contains(key)) {
                edits.push(edit(field.to_owned()));
            }
        }
        _ => edits.push(edit(field.to_owned())),
    }
}

/// Each item's name, or its index if it has none or an earlier item has the same.
fn item_keys(items: &[Value]) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let key = |(index, item): (usize, &Value)| {
        item["name"]
            .as_str()
            .map(String::from)
            .filter(|name| seen.insert(name.clone()))
            .unwrap_or(index.to_string())
    };
    items.iter().enumerate().map(key).collect()
}

impl Edit {
    /// False for the fields that policies change most, of which no [`Summary`](super::pods::Summary) tells.
    pub fn may_change_summary(&self) -> bool {
        let is_of_pods = self.field.starts_with("cluster") || self.field.starts_with("templates");
        let untold = [
            ".env[",
            ".metadata.",
            ".nodeSelector.",
            ".tolerations[",
            ".volumeMounts[",
        ];
        // A resource's name may have any of those in it.
        let is_untold = untold.iter().any(|it| self.field.contains(it)) && !self.field.contains(".resources.");
        self.field.starts_with("cluster.metadata") || (is_of_pods && !is_untold)
    }

    /// Whether one of the two fields is the other, or lies within it.
    pub fn overlaps(&self, other: &Self) -> bool {
        let holds = |outer: &str, inner: &str| {
            inner
                .strip_prefix(outer)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        holds(&self.field, &other.field) || holds(&other.field, &self.field)
    }
}

/// Each value that differs between the two, by its field.
pub fn changes(before: &Workload, after: &Workload) -> BTreeMap<String, Value> {
    let mut edits = Vec::new();
    diff("", &before.document(), &after.document(), &mut edits);
    edits
        .into_iter()
        .map(|edit| (before.spell(&edit.field).0, edit.value))
        .collect()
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
    fn only_an_edit_to_what_a_summary_tells_may_change_it() {
        let may_change = |field: &str| {
            Edit {
                field: format!("templates[0].{field}"),
                value: Value::Null,
                replaces: false,
            }
            .may_change_summary()
        };
        assert!(!may_change("metadata.labels.image") && !may_change("spec.containers[ray].env[A].value"));
        assert!(may_change("spec.containers[ray].image") && may_change("spec.initContainers[wait]"));
        assert!(may_change("spec.containers[ray].resources.requests.x.metadata.io/gpu"));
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
