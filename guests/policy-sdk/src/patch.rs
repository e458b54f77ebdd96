//! How a policy changes a workload: a builder for the JSON Patch that the host gets.

use serde_json::{Map, Value};

use crate::document::Document;
use crate::edit;
use crate::json::items;
use crate::pointer::{self, Descent, escape};
use crate::reads;
use crate::subject::Subject;

/// Changes to a [`Subject`], each at a JSON Pointer such as `/cluster/spec/rayVersion`.
///
/// A [`PodSet`](crate::PodSet) and a [`Container`](crate::Container) have their pointers at hand. Each change sees
/// those before it. A change to a cluster that exists already is left out.
pub struct Patch<'a> {
    subject: &'a Subject,
    /// An array with the JSON Pointers of what exists already. The host would skip a change below them.
    fixed: Value,
    /// The parts of the subject that have been looked at, with the changes so far.
    document: Value,
    /// The operations so far, each as JSON text.
    operations: Vec<String>,
}

impl<'a> Patch<'a> {
    pub(crate) fn new(subject: &'a Subject) -> Self {
        Self {
            subject,
            fixed: subject.extensions.at("/fixed"),
            document: Value::Object(Map::new()),
            operations: Vec::new(),
        }
    }

    /// Returns the value at `pointer` as the changes so far have left it, or `null` if there is none.
    pub fn get(&mut self, pointer: &str) -> &Value {
        reads::note(pointer);
        let Descent { deepest, missing } = self.descend(pointer);
        if missing.is_empty() { deepest } else { &Value::Null }
    }

    /// Sets the value at `pointer`, and adds the objects that lead to it.
    ///
    /// This replaces a whole list or map. To leave what others have put there, set one key of a map, and add to a list
    /// with [`push_default`](Self::push_default).
    pub fn set(&mut self, pointer: &str, value: impl Into<Value>) {
        if !self.is_fixed(pointer) {
            reads::note(pointer);
            self.write(pointer, value.into());
        }
    }

    /// Sets the value at `pointer`, unless there is one.
    pub fn set_default(&mut self, pointer: &str, value: impl Into<Value>) {
        if !self.is_fixed(pointer) && self.get(pointer).is_null() {
            self.write(pointer, value.into());
        }
    }

    /// Appends `item` to the array at `pointer`, unless an item there has the same values for `keys`.
    pub fn push_default(&mut self, pointer: &str, keys: &[&str], item: Value) {
        if self.is_fixed(pointer) {
            return;
        }
        // Only the keys count as read, since a variable's value may differ from job to job where its name does not.
        for key in keys {
            reads::note(&[pointer, "/*/", &escape(key)].concat());
        }
        if keys.is_empty() {
            reads::note(pointer);
        }

        let Descent { deepest, missing } = self.descend(pointer);
        if !missing.is_empty() {
            self.write(pointer, Value::Array(vec![item]));
            return;
        }
        let has_same_keys = |present: &Value| keys.iter().all(|key| present[key] == item[key]);
        if !items(deepest).iter().any(has_same_keys) {
            self.write(&[pointer, "/-"].concat(), item);
        }
    }

    /// Gives each container of each Pod template an `EnvVar`, unless it has one of that name. Init containers get none.
    ///
    /// A job on a selected cluster also gets the variable in its request's `env_vars`, if the variable has a plain
    /// `value`.
    pub fn default_env(&mut self, variable: Value) {
        let subject = self.subject;
        for container in subject.containers() {
            if !container.init
                && let Some(pointer) = &container.pointer
            {
                self.push_default(&format!("{pointer}/env"), &["name"], variable.clone());
            }
        }

        // A selected cluster has its Pods already, so only the request reaches the driver.
        let runs_on_selected_cluster = subject.cluster.is_none() && subject.request.is_some();
        if runs_on_selected_cluster
            && let Some(name) = variable["name"].as_str()
            && let Some(value) = variable["value"].as_str()
        {
            self.set_default(&format!("/request/runtime_env/env_vars/{}", escape(name)), value);
        }
    }

    /// Removes the value at `pointer`, if there is one.
    pub fn remove(&mut self, pointer: &str) {
        if self.is_fixed(pointer) || self.get(pointer).is_null() {
            return;
        }
        self.operations.push(edit::remove(&mut self.document, pointer));
    }

    /// Puts `value` at `pointer`, both in the document and as an operation.
    fn write(&mut self, pointer: &str, value: Value) {
        let operation = edit::write(self.descend(pointer), pointer, value);
        self.operations.push(operation);
    }

    /// Follows `pointer` into the document, and first parses the part of the subject that it names if that is new.
    ///
    /// The caller must note what it reads.
    fn descend<'pointer>(&mut self, pointer: &'pointer str) -> Descent<'_, 'pointer> {
        if let Some((name, _)) = pointer::split_first(pointer)
            && self.document.get(name.as_ref()).is_none()
        {
            let part = self.subject.part(&name).map(Document::parse_without_noting);
            self.document[name.as_ref()] = part.unwrap_or_default();
        }
        pointer::descend(&mut self.document, pointer)
    }

    /// Whether `pointer` lies below something that exists in Kubernetes already, where the host would skip any change.
    fn is_fixed(&self, pointer: &str) -> bool {
        let is_below = |root: &str| pointer.strip_prefix(root).is_some_and(|rest| rest.starts_with('/'));
        items(&self.fixed).iter().filter_map(Value::as_str).any(is_below)
    }

    pub(crate) fn into_json(self) -> String {
        // The instance ends with this call, and to free a document costs half as much as to parse it.
        std::mem::forget(self.document);
        format!("[{}]", self.operations.join(","))
    }
}

#[test]
fn each_change_sees_those_before_it() {
    use serde_json::json;
    let subject = crate::bindings::Subject {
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
    patch.set("/cluster/spec/appended/-", 1);
    patch.set("/cluster/spec/appended/-", 2);
    assert_eq!(
        *patch.get("/cluster/spec"),
        json!({"list": [3], "old": true, "named": [{"name": "x"}, {"name": "y"}], "appended": [1, 2]})
    );
    assert_eq!(
        patch.into_json().parse::<Value>().unwrap(),
        json!([
            {"op": "add", "path": "/cluster/metadata", "value": {"labels": {"a/b": "first"}}},
            {"op": "replace", "path": "/cluster/spec/list/1", "value": 3},
            {"op": "remove", "path": "/cluster/spec/list/0"},
            {"op": "add", "path": "/cluster/spec/named", "value": [{"name": "x"}]},
            {"op": "add", "path": "/cluster/spec/named/-", "value": {"name": "y"}},
            {"op": "add", "path": "/cluster/spec/appended", "value": [1]},
            {"op": "add", "path": "/cluster/spec/appended/-", "value": 2},
        ])
    );
}
