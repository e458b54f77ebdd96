//! Turns a type's JSON Schema into the structural schema that a CRD needs.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::markers;

const QUANTITY: &str = r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$";

type Schema = Map<String, Value>;

pub(super) fn structural<T: JsonSchema>() -> Value {
    let mut generator = SchemaSettings::draft2020_12().into_generator();
    // Kubernetes' conditions have the constraints that ours spell out.
    generator.subschema_for::<crate::condition::Condition>();
    let root = generator.subschema_for::<T>().to_value();
    Inliner {
        definitions: generator.definitions(),
    }
    .expand(&root, "")
    .into()
}

struct Inliner<'a> {
    definitions: &'a Schema,
}

impl Inliner<'_> {
    /// `owner` is the name of the type that `schema` is part of.
    fn expand(&self, schema: &Value, owner: &str) -> Schema {
        let mut schema = schema.as_object().cloned().unwrap_or_default();
        // An optional field is spelled "this or null"; a CRD just leaves it out of `required`.
        let inner = match (schema.remove("$ref"), schema.remove("anyOf")) {
            (Some(reference), _) => Some(self.named(reference.as_str().unwrap_or_default())),
            (None, Some(choices)) => Some(self.expand(&choices[0], owner)),
            (None, None) => None,
        };
        if let Some(Value::Array(types)) = schema.get("type") {
            schema.insert("type".into(), types[0].clone());
        }
        if schema.get("type").is_some_and(|r#type| r#type == "number") {
            schema.remove("format");
        }
        if schema.get("additionalProperties").is_some_and(Value::is_boolean) {
            schema.remove("additionalProperties");
        }
        for key in ["items", "additionalProperties"] {
            schema
                .entry(key)
                .and_modify(|child| *child = self.expand(child, owner).into());
        }
        for (field, child) in schema
            .get_mut("properties")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            let mut expanded = self.expand(child, owner);
            markers::mark_field(short_name(owner), field, &mut expanded);
            *child = expanded.into();
        }
        if owner.starts_with("io.k8s") {
            // Kubernetes' own descriptions would make a CRD too large for `kubectl apply`.
            schema.remove("description");
        }
        inner.into_iter().flatten().chain(schema).collect()
    }

    fn named(&self, reference: &str) -> Schema {
        let name = reference.rsplit('/').next().unwrap_or_default();
        let int_or_string = json!([{"type": "integer"}, {"type": "string"}]);
        let string = json!({"type": "string"});
        let string_map = json!({"type": "object", "additionalProperties": string});
        let special = match short_name(name) {
            "Quantity" => json!({"anyOf": int_or_string, "x-kubernetes-int-or-string": true, "pattern": QUANTITY}),
            "IntOrString" => json!({"anyOf": int_or_string, "x-kubernetes-int-or-string": true}),
            "ObjectMeta" => json!({"type": "object", "properties": {
                "name": string,
                "namespace": string,
                "labels": string_map,
                "annotations": string_map,
                "finalizers": {"type": "array", "items": string},
            }}),
            "Condition" if name != "Condition" => return self.named("Condition"),
            _ => {
                let mut schema = self.expand(self.definitions.get(name).unwrap_or(&Value::Null), name);
                markers::mark_type(short_name(name), &mut schema);
                return schema;
            }
        };
        special.as_object().cloned().unwrap_or_default()
    }
}

fn short_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}
