//! The subject's parts, as the variables of an expression.

use std::collections::{BTreeMap, HashMap};

use cel::Value;
use rayprism_policy_sdk::{Container, Document, ImageVolume, PodSet, Quantity, Subject, Value as Json};

/// These resources count as 0 where no Pod asks for them, so that a cap on one needs no test for its key.
const ALWAYS_PRESENT: [&str; 2] = ["cpu", "memory"];

type Read = fn(&Subject) -> Value;

/// Each variable's name, and how to read it.
pub const ALL: [(&str, Read); 7] = [
    ("owner", |subject| document(&subject.owner)),
    ("cluster", |subject| subject.cluster.as_ref().map(document).into()),
    ("templates", |subject| document(&subject.templates)),
    ("request", |subject| subject.request.as_ref().map(document).into()),
    ("pods", |subject| list(&subject.pods, pod_set)),
    ("totals", totals),
    // CEL reserves the word `namespace`.
    ("namespaceObject", |subject| document(&subject.namespace)),
];

fn document(document: &Document) -> Value {
    from_json(&document.value())
}

/// Converts JSON. A whole number becomes an `int`, since CEL has no arithmetic between that and a `uint`.
fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::Int),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => list(items, from_json),
        Json::Object(fields) => map(fields.iter().map(|(key, value)| (key.as_str(), from_json(value)))),
    }
}

fn totals(subject: &Subject) -> Value {
    map([
        ("workers", count(subject.totals.workers)),
        ("resources", amounts(&subject.totals.resources)),
    ])
}

fn pod_set(pods: &PodSet) -> Value {
    map([
        ("role", pods.role.as_str().into()),
        ("name", pods.name.as_str().into()),
        ("maxCount", count(pods.max_count)),
        ("resources", amounts(&pods.resources)),
        ("containers", list(&pods.containers, container)),
        ("imageVolumes", list(&pods.image_volumes, image_volume)),
    ])
}

fn container(container: &Container) -> Value {
    map([
        ("name", container.name.as_str().into()),
        ("image", container.image.as_str().into()),
        ("init", container.init.into()),
    ])
}

fn image_volume(volume: &ImageVolume) -> Value {
    map([("image", volume.image.as_str().into())])
}

/// Converts quantities to numbers, so that a rule can compare them as they are.
fn amounts(resources: &BTreeMap<String, Quantity>) -> Value {
    let zeros = ALWAYS_PRESENT.map(|name| (name, Value::Float(0.0)));
    let given = resources
        .iter()
        .map(|(name, amount)| (name.as_str(), amount.value().into()));
    map(zeros.into_iter().chain(given))
}

fn count(number: u64) -> Value {
    Value::Int(number.try_into().unwrap_or(i64::MAX))
}

fn list<T>(items: &[T], convert: fn(&T) -> Value) -> Value {
    Vec::from_iter(items.iter().map(convert)).into()
}

fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    HashMap::<_, _>::from_iter(entries).into()
}
