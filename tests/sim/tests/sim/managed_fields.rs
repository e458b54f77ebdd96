//! Who owns which field of an object, which decides what a server-side apply removes.
//!
//! Lists count as single values. To save time, owners are tracked only for the objects that the operator applies.

use std::collections::{BTreeMap, BTreeSet};

use rayprism_api::keys;
use serde_json::{Value, json};

pub const OPERATOR: &str = "rayprism";
pub const USER: &str = "kubectl";
/// The fields of the metadata that a manager can own.
const OWNED_METADATA: [&str; 4] = ["labels", "annotations", "finalizers", "ownerReferences"];

/// The keys that lead to a field.
type Path = Vec<String>;

/// The fields of each manager and operation.
struct Owners(BTreeMap<(String, String), BTreeSet<Path>>);

/// Returns an object that the operator creates, with the entry that the create leaves.
pub fn created(mut object: Value) -> Value {
    if !object["metadata"]["annotations"][keys::APPLIED].is_null() {
        object["metadata"]["managedFields"] = json!([]);
        note_update(OPERATOR, &Value::Null, &mut object);
    }
    object
}

/// Gives the manager the fields that it has changed. If it has written `managedFields` too, that is the starting point.
pub fn note_update(manager: &str, old: &Value, new: &mut Value) {
    // The inputs of a pool have entries too, with only a time in them.
    let entries = new["metadata"]["managedFields"].as_array();
    if !entries.is_some_and(|entries| entries.iter().all(|entry| entry["manager"].is_string())) {
        return;
    }
    let mut owners = Owners::of(new);
    let changed = owners.take_changed(old, new);
    owners.fields(manager, "Update").extend(changed);
    owners.save(new);
}

/// Returns the object after the operator's forced apply. A field goes only if its last apply alone had it.
pub fn apply(old: &Value, wanted: &Value) -> Value {
    let mut new = old.clone();
    json_patch::merge(&mut new, wanted);
    let mut owners = Owners::of(old);
    owners.take_changed(old, &new);
    let applied = values_of(wanted).into_keys().collect();
    for path in std::mem::replace(owners.fields(OPERATOR, "Apply"), applied) {
        if !owners.0.values().any(|fields| fields.contains(&path)) {
            let removal = path.iter().rev().fold(Value::Null, |inner, key| json!({key: inner}));
            json_patch::merge(&mut new, &removal);
        }
    }
    owners.save(&mut new);
    new
}

impl Owners {
    fn of(object: &Value) -> Self {
        let mut owners = Self(BTreeMap::new());
        for entry in object["metadata"]["managedFields"].as_array().into_iter().flatten() {
            let [manager, operation] = ["manager", "operation"].map(|field| entry[field].as_str().unwrap());
            let without_prefixes = |path: Path| path.iter().map(|key| key["f:".len()..].to_owned()).collect();
            let paths = leaves(&entry["fieldsV1"]).into_keys().map(without_prefixes);
            owners.fields(manager, operation).extend(paths);
        }
        owners
    }

    fn fields(&mut self, manager: &str, operation: &str) -> &mut BTreeSet<Path> {
        self.0.entry((manager.to_owned(), operation.to_owned())).or_default()
    }

    /// Takes each field that has been changed or removed from its owners, and returns those that have a new value.
    fn take_changed(&mut self, old: &Value, new: &Value) -> Vec<Path> {
        let (old, new) = (values_of(old), values_of(new));
        for fields in self.0.values_mut() {
            fields.retain(|path| new.contains_key(path) && new.get(path) == old.get(path));
        }
        let changed = new.keys().filter(|path| new.get(*path) != old.get(*path));
        changed.cloned().collect()
    }

    fn save(&self, object: &mut Value) {
        let mut entries = Vec::new();
        for ((manager, operation), paths) in self.0.iter().filter(|(_, paths)| !paths.is_empty()) {
            let mut fields = json!({});
            for path in paths {
                let nest = |inner, key| json!({format!("f:{key}"): inner});
                json_patch::merge(&mut fields, &path.iter().rev().fold(json!({}), nest));
            }
            entries.push(json!({"manager": manager, "operation": operation, "fieldsV1": fields}));
        }
        object["metadata"]["managedFields"] = json!(entries);
    }
}

/// Returns the fields of an object that a manager can own.
fn values_of(object: &Value) -> BTreeMap<Path, &Value> {
    let mut values = leaves(object);
    values.retain(|path, _| match path[0].as_str() {
        "apiVersion" | "kind" | "status" => false,
        "metadata" => path.get(1).is_some_and(|key| OWNED_METADATA.contains(&key.as_str())),
        _ => true,
    });
    values
}

fn leaves(tree: &Value) -> BTreeMap<Path, &Value> {
    let mut found = BTreeMap::new();
    for (key, value) in tree.as_object().into_iter().flatten() {
        let below = leaves(value);
        if below.is_empty() && !value.is_null() {
            found.insert(vec![key.clone()], value);
        }
        for (mut path, leaf) in below {
            path.insert(0, key.clone());
            found.insert(path, leaf);
        }
    }
    found
}

#[test]
fn an_apply_removes_only_what_no_one_but_the_last_apply_has() {
    let with_data = |data| json!({"metadata": {"annotations": {keys::APPLIED: "1"}}, "data": data});
    let object = created(with_data(json!({"created": "1"})));
    let object = apply(&object, &with_data(json!({"created": "1", "applied": "1"})));
    let object = apply(&object, &with_data(json!({"last": "1"})));
    assert_eq!(object["data"], json!({"created": "1", "last": "1"}));
}
