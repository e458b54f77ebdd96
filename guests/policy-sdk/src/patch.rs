use serde_json::{Map, Value, json};

use crate::Subject;
use crate::document::items;

/// Changes to a [`Subject`], each at a JSON Pointer such as `/cluster/spec/rayVersion`. A [`PodSet`](crate::PodSet)
/// and a [`Container`](crate::Container) have theirs at hand. Each change sees those before it.
pub struct Patch<'a> {
    subject: &'a Subject,
    /// The parts that have been looked at, as they are by now.
    document: Value,
    operations: Vec<Value>,
}

/// A key, such as a label's, as one step of a JSON Pointer.
pub fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

impl<'a> Patch<'a> {
    pub(crate) fn new(subject: &'a Subject) -> Self {
        Self { subject, document: Value::Object(Map::new()), operations: Vec::new() }
    }

    /// The value there, or `null` if there is none.
    pub fn get(&mut self, pointer: &str) -> &Value {
        let part = pointer.split('/').nth(1).unwrap_or_default();
        if self.document.get(part).is_none() {
            self.document[part] = self.subject.at(&format!("/{part}"));
        }
        self.document.pointer(pointer).unwrap_or(&Value::Null)
    }

    /// Sets the value there, and adds the objects that lead to it.
    pub fn set(&mut self, pointer: &str, value: impl Into<Value>) {
        let (value, (parent, step)) = (value.into(), pointer.rsplit_once('/').unwrap_or_default());
        let key = step.replace("~1", "/").replace("~0", "~");
        let is_new = self.get(pointer).is_null();
        if !parent.is_empty() && self.get(parent).is_null() {
            return self.set(parent, json!({key: value}));
        }
        self.operations.push(json!({"op": if is_new { "add" } else { "replace" }, "path": pointer, "value": value}));
        match self.document.pointer_mut(if is_new { parent } else { pointer }) {
            Some(old) if !is_new => *old = value,
            Some(Value::Object(fields)) => _ = fields.insert(key, value),
            Some(Value::Array(items)) => items.push(value),
            _ => {}
        }
    }

    /// Sets the value there, unless there is one.
    pub fn set_default(&mut self, pointer: &str, value: impl Into<Value>) {
        if self.get(pointer).is_null() {
            self.set(pointer, value);
        }
    }

    /// Appends `item` to the array there, unless an item has the same values for `keys`.
    pub fn push_default(&mut self, pointer: &str, keys: &[&str], item: Value) {
        match self.get(pointer) {
            Value::Null => self.set(pointer, json!([item])),
            present if items(present).iter().any(|other| keys.iter().all(|key| other[key] == item[key])) => {}
            _ => self.set(&format!("{pointer}/-"), item),
        }
    }

    /// Gives each container of each Pod template an `EnvVar`, unless it has one of that name. Init containers get none.
    pub fn default_env(&mut self, variable: Value) {
        let subject = self.subject;
        for container in subject.containers().filter(|it| !it.init).filter_map(|it| it.pointer.as_ref()) {
            self.push_default(&format!("{container}/env"), &["name"], variable.clone());
        }
        // A selected cluster has its Pods already, so only the request reaches the driver.
        if let (None, Some(_), Some(name), Some(value)) =
            (&subject.cluster, &subject.request, variable["name"].as_str(), variable["value"].as_str())
        {
            self.set_default(&format!("/request/runtime_env/env_vars/{}", escape(name)), value);
        }
    }

    /// Removes the value there, if there is one.
    pub fn remove(&mut self, pointer: &str) {
        let (parent, step) = pointer.rsplit_once('/').unwrap_or_default();
        if self.get(pointer).is_null() {
            return;
        }
        self.operations.push(json!({"op": "remove", "path": pointer}));
        match (self.document.pointer_mut(parent), step.parse()) {
            (Some(Value::Object(fields)), _) => _ = fields.remove(&step.replace("~1", "/").replace("~0", "~")),
            (Some(Value::Array(items)), Ok(index)) => _ = items.remove(index),
            _ => {}
        }
    }

    pub(crate) fn into_json(self) -> String {
        Value::from(self.operations).to_string()
    }
}

#[test]
fn each_change_sees_those_before_it() {
    let subject = crate::export::Subject {
        owner: "{}".into(),
        namespace: "{}".into(),
        cluster: Some(r#"{"spec": {"list": [1, 2], "old": true}}"#.into()),
        templates: "[]".into(),
        request: None,
        pods: "[]".into(),
        totals: r#"{"workers": 0, "resources": {}}"#.into(),
        extensions: "{}".into(),
    };
    let subject = subject.try_into().unwrap();
    let mut patch = Patch::new(&subject);
    patch.set_default("/cluster/metadata/labels/a~1b", "first");
    patch.set_default("/cluster/metadata/labels/a~1b", "second");
    patch.set("/cluster/spec/list/1", 3);
    patch.remove("/cluster/spec/list/0");
    patch.remove("/cluster/spec/absent");
    for name in ["x", "y", "x"] {
        patch.push_default("/cluster/spec/named", &["name"], json!({"name": name}));
    }
    assert_eq!(*patch.get("/cluster/spec"), json!({"list": [3], "old": true, "named": [{"name": "x"}, {"name": "y"}]}));
    assert_eq!(
        Value::from(patch.operations),
        json!([
            {"op": "add", "path": "/cluster/metadata", "value": {"labels": {"a/b": "first"}}},
            {"op": "replace", "path": "/cluster/spec/list/1", "value": 3},
            {"op": "remove", "path": "/cluster/spec/list/0"},
            {"op": "add", "path": "/cluster/spec/named", "value": [{"name": "x"}]},
            {"op": "add", "path": "/cluster/spec/named/-", "value": {"name": "y"}},
        ])
    );
}
