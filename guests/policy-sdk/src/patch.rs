use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::json::items;
use crate::{Document, Subject, reads};

/// Changes to a [`Subject`], each at a JSON Pointer such as `/cluster/spec/rayVersion`. A [`PodSet`](crate::PodSet)
/// and a [`Container`](crate::Container) have theirs at hand. Each change sees those before it. A change to a
/// cluster that exists already is left out.
pub struct Patch<'a> {
    subject: &'a Subject,
    /// The JSON Pointers of what exists already. The host would skip a change to that.
    fixed: Value,
    /// The parts that have been looked at, as they are by now.
    document: Value,
    /// Each as JSON.
    operations: Vec<String>,
}

#[derive(Serialize)]
struct Operation<'a> {
    op: &'static str,
    path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<&'a Value>,
}

/// A key, such as a label's, as one step of a JSON Pointer.
pub fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

fn unescape(step: &str) -> Cow<'_, str> {
    if step.bytes().any(|byte| byte == b'~') {
        step.replace("~1", "/").replace("~0", "~").into()
    } else {
        step.into()
    }
}

/// A pointer's first step, and the pointer that leads on from there.
fn split_first(pointer: &str) -> Option<(Cow<'_, str>, &str)> {
    let steps = pointer.strip_prefix('/')?;
    let (step, rest) = steps.split_at(steps.bytes().position(|byte| byte == b'/').unwrap_or(steps.len()));
    Some((unescape(step), rest))
}

/// The last value on the way to `pointer`, and the part of the pointer that leads to nothing.
fn descend<'v, 'p>(value: &'v mut Value, pointer: &'p str) -> (&'v mut Value, &'p str) {
    let Some((step, rest)) = split_first(pointer) else {
        return (value, pointer);
    };
    match step.parse::<usize>() {
        Ok(index) if !value[index].is_null() => descend(&mut value[index], rest),
        _ if !value[&*step].is_null() => descend(&mut value[&*step], rest),
        _ => (value, pointer),
    }
}

/// `value`, in the objects that `pointer` leads through.
fn nested(pointer: &str, value: Value) -> Value {
    let Some((step, rest)) = split_first(pointer) else {
        return value;
    };
    let mut object = Map::new();
    object.insert(step.into_owned(), nested(rest, value));
    object.into()
}

impl<'a> Patch<'a> {
    pub(crate) fn new(subject: &'a Subject) -> Self {
        Self {
            subject,
            fixed: subject.extensions.at("/fixed"),
            document: Map::new().into(),
            operations: Vec::new(),
        }
    }

    /// The value there, or `null` if there is none.
    pub fn get(&mut self, pointer: &str) -> &Value {
        reads::note(pointer);
        match self.descend(pointer) {
            (value, "") => value,
            _ => &Value::Null,
        }
    }

    /// Sets the value there, and adds the objects that lead to it.
    pub fn set(&mut self, pointer: &str, value: impl Into<Value>) {
        if !self.is_fixed(pointer) {
            reads::note(pointer);
            self.write(pointer, value.into());
        }
    }

    /// Sets the value there, unless there is one.
    pub fn set_default(&mut self, pointer: &str, value: impl Into<Value>) {
        if !self.is_fixed(pointer) && self.get(pointer).is_null() {
            self.write(pointer, value.into());
        }
    }

    /// Appends `item` to the array there, unless an item has the same values for `keys`.
    pub fn push_default(&mut self, pointer: &str, keys: &[&str], item: Value) {
        if self.is_fixed(pointer) {
            return;
        }
        // Not all of each item, since a variable's value may differ from job to job where its name does not.
        keys.iter()
            .for_each(|key| reads::note(&[pointer, "/*/", &escape(key)].concat()));
        keys.is_empty().then(|| reads::note(pointer));
        let is_same = |other: &Value| keys.iter().all(|key| other[key] == item[key]);
        match self.descend(pointer) {
            (present, "") if items(present).iter().any(is_same) => {}
            (_, "") => self.write(&[pointer, "/-"].concat(), item),
            _ => self.write(pointer, vec![item].into()),
        }
    }

    /// Gives each container of each Pod template an `EnvVar`, unless it has one of that name. Init containers get none.
    pub fn default_env(&mut self, variable: Value) {
        let subject = self.subject;
        for container in subject
            .containers()
            .filter(|it| !it.init)
            .filter_map(|it| it.pointer.as_ref())
        {
            self.push_default(&format!("{container}/env"), &["name"], variable.clone());
        }
        // A selected cluster has its Pods already, so only the request reaches the driver.
        if let (None, Some(_), Some(name), Some(value)) = (
            &subject.cluster,
            &subject.request,
            variable["name"].as_str(),
            variable["value"].as_str(),
        ) {
            self.set_default(&format!("/request/runtime_env/env_vars/{}", escape(name)), value);
        }
    }

    /// Removes the value there, if there is one.
    pub fn remove(&mut self, pointer: &str) {
        let (parent, step) = pointer.rsplit_once('/').unwrap_or_default();
        if self.is_fixed(pointer) || self.get(pointer).is_null() {
            return;
        }
        self.operations.push(
            Operation {
                op: "remove",
                path: pointer,
                value: None,
            }
            .to_json(),
        );
        match (self.descend(parent).0, step.parse()) {
            (Value::Object(fields), _) => _ = fields.remove(&*unescape(step)),
            (Value::Array(items), Ok(index)) => _ = items.remove(index),
            _ => {}
        }
    }

    fn write(&mut self, pointer: &str, value: Value) {
        let (last, missing) = self.descend(pointer);
        let Some((step, below)) = split_first(missing) else {
            let operation = Operation {
                op: "replace",
                path: pointer,
                value: Some(&value),
            }
            .to_json();
            *last = value;
            return self.operations.push(operation);
        };
        let (path, value) = (&pointer[..pointer.len() - below.len()], nested(below, value));
        let operation = Operation {
            op: "add",
            path,
            value: Some(&value),
        }
        .to_json();
        match last {
            Value::Object(fields) => _ = fields.insert(step.into_owned(), value),
            Value::Array(items) => items.push(value),
            _ => {}
        }
        self.operations.push(operation);
    }

    /// The caller must note what it reads.
    fn descend<'p>(&mut self, pointer: &'p str) -> (&mut Value, &'p str) {
        if let Some((part, _)) = split_first(pointer).filter(|(part, _)| self.document.get(&**part).is_none()) {
            self.document[&*part] = self
                .subject
                .part(&part)
                .map(Document::parse_unnoted)
                .unwrap_or_default();
        }
        descend(&mut self.document, pointer)
    }

    fn is_fixed(&self, pointer: &str) -> bool {
        let mut below = items(&self.fixed)
            .iter()
            .filter_map(|root| pointer.strip_prefix(root.as_str()?));
        below.any(|rest| rest.starts_with('/'))
    }

    pub(crate) fn into_json(self) -> String {
        // The instance ends with this call, and to free a document costs half as much as to parse it.
        std::mem::forget(self.document);
        ["[", &self.operations.join(","), "]"].concat()
    }
}

impl Operation<'_> {
    fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

#[test]
fn each_change_sees_those_before_it() {
    use serde_json::json;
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
    assert_eq!(
        *patch.get("/cluster/spec"),
        json!({"list": [3], "old": true, "named": [{"name": "x"}, {"name": "y"}]})
    );
    assert_eq!(
        patch.into_json().parse::<Value>().unwrap(),
        json!([
            {"op": "add", "path": "/cluster/metadata", "value": {"labels": {"a/b": "first"}}},
            {"op": "replace", "path": "/cluster/spec/list/1", "value": 3},
            {"op": "remove", "path": "/cluster/spec/list/0"},
            {"op": "add", "path": "/cluster/spec/named", "value": [{"name": "x"}]},
            {"op": "add", "path": "/cluster/spec/named/-", "value": {"name": "y"}},
        ])
    );
}
