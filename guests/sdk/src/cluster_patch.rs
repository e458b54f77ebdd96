//! Changes to a RayCluster that build on each other. The SDKs of modes and of policies share this file.

use serde_json::Value;

use crate::edit;
use crate::json::items;
use crate::pointer::{descend, unescape};

/// Changes to a RayCluster, each at a JSON Pointer such as `/spec/rayVersion`.
///
/// Each change sees those before it, and adds the lists and maps that are missing. So two helpers can each add a volume
/// to a Pod that had none, and neither drops the other's.
#[derive(Clone, Debug)]
pub struct ClusterPatch {
    /// The cluster, with the changes so far.
    cluster: Value,
    /// The JSON Patch so far.
    pub(crate) operations: Vec<Value>,
}

impl ClusterPatch {
    /// Goes on from the `operations` that others have made to `cluster`.
    pub(crate) fn after(mut cluster: Value, operations: Vec<Value>) -> Self {
        for operation in &operations {
            replay(&mut cluster, operation);
        }
        Self { cluster, operations }
    }

    /// Returns the value at `pointer` as the changes so far have left it, or `null` if there is none.
    pub fn get(&self, pointer: &str) -> &Value {
        self.cluster.pointer(pointer).unwrap_or(&Value::Null)
    }

    /// Sets the value at `pointer`, and adds the objects that lead to it.
    pub fn set(&mut self, pointer: &str, value: impl Into<Value>) {
        let operation = edit::write(descend(&mut self.cluster, pointer), pointer, value.into());
        self.record(&operation);
    }

    /// Appends `item` to the list at `pointer`, and adds the list if there is none.
    pub fn push(&mut self, pointer: &str, item: impl Into<Value>) {
        self.set(&format!("{pointer}/-"), item);
    }

    /// Removes the value at `pointer`, if there is one.
    pub fn remove(&mut self, pointer: &str) {
        if !self.get(pointer).is_null() {
            let operation = edit::remove(&mut self.cluster, pointer);
            self.record(&operation);
        }
    }

    /// Returns the pointer of the head's Pod spec, and of each worker group's. Ray's container is the first in each.
    pub fn pod_specs(&self) -> Vec<String> {
        let mut pointers = vec!["/spec/headGroupSpec/template/spec".to_owned()];
        for index in 0..items(self.get("/spec/workerGroupSpecs")).len() {
            pointers.push(format!("/spec/workerGroupSpecs/{index}/template/spec"));
        }
        pointers
    }

    fn record(&mut self, operation: &str) {
        self.operations.push(operation.parse().unwrap_or_default());
    }
}

/// Applies one operation of a JSON Patch. One that does not fit is skipped, since the host will refuse it.
fn replay(cluster: &mut Value, operation: &Value) {
    let path = operation["path"].as_str().unwrap_or_default();
    let from = operation["from"].as_str().unwrap_or_default();
    match operation["op"].as_str() {
        Some("add") => add(cluster, path, operation["value"].clone()),
        Some("replace") => {
            edit::remove(cluster, path);
            add(cluster, path, operation["value"].clone());
        }
        Some("remove") => _ = edit::remove(cluster, path),
        Some(verb @ ("copy" | "move")) => {
            let value = cluster.pointer(from).cloned().unwrap_or_default();
            if verb == "move" {
                edit::remove(cluster, from);
            }
            add(cluster, path, value);
        }
        _ => {}
    }
}

fn add(cluster: &mut Value, path: &str, value: Value) {
    if let Some((parent, step)) = path.rsplit_once('/')
        && let Some(parent) = cluster.pointer_mut(parent)
    {
        edit::insert(parent, &unescape(step), value);
    }
}

#[test]
fn two_additions_to_a_missing_list_or_map_both_stay() {
    use serde_json::json;
    let earlier = json!({"op": "add", "path": "/spec/volumes", "value": ["a"]});
    let mut patch = ClusterPatch::after(json!({"spec": {}}), vec![earlier.clone()]);
    patch.push("/spec/volumes", "b");
    patch.push("/spec/pod/env", "c");
    patch.push("/spec/pod/env", "d");
    patch.set("/spec/labels/x", "1");
    patch.set("/spec/labels/y", "2");
    patch.remove("/spec/absent");
    let expected = json!({"volumes": ["a", "b"], "pod": {"env": ["c", "d"]}, "labels": {"x": "1", "y": "2"}});
    assert_eq!(*patch.get("/spec"), expected);
    assert_eq!(
        json!(patch.operations),
        json!([
            earlier,
            {"op": "add", "path": "/spec/volumes/-", "value": "b"},
            {"op": "add", "path": "/spec/pod", "value": {"env": ["c"]}},
            {"op": "add", "path": "/spec/pod/env/-", "value": "d"},
            {"op": "add", "path": "/spec/labels", "value": {"x": "1"}},
            {"op": "add", "path": "/spec/labels/y", "value": "2"},
        ])
    );
}
