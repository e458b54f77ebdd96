//! Turns a type's JSON Schema into the structural schema that a CRD needs.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::markers::{self, Schema};
use crate::condition::Condition;

/// The pattern that Kubernetes' own generator gives a quantity.
const QUANTITY: &str = concat!(
    r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))",
    r"(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$",
);

/// Returns the schema of `T`, with every reference replaced by what it refers to.
pub(super) fn structural<T: JsonSchema>() -> Value {
    let mut generator = SchemaSettings::draft2020_12().into_generator();
    // Our definition of a condition also stands in for Kubernetes' own, which lacks the constraints.
    generator.subschema_for::<Condition>();
    let root = generator.subschema_for::<T>().to_value();
    let inliner = Inliner {
        definitions: generator.definitions(),
    };
    inliner.expand(&root, "").into()
}

/// Replaces references with their definitions, since a CRD can have no references.
struct Inliner<'a> {
    definitions: &'a Schema,
}

impl Inliner<'_> {
    /// Expands a schema and all below it. `parent_type` is the full name of the type that the schema is part of.
    fn expand(&self, schema: &Value, parent_type: &str) -> Schema {
        let mut schema = schema.as_object().cloned().unwrap_or_default();
        let mut expanded = match (schema.remove("$ref"), schema.remove("anyOf")) {
            (Some(reference), _) => self.resolve(reference.as_str().unwrap_or_default()),
            // An optional field is spelled "this or null". A CRD just leaves it out of `required`.
            (None, Some(choices)) => self.expand(&choices[0], parent_type),
            (None, None) => Schema::new(),
        };
        // This comes first, since expanding would turn `additionalProperties: true` into an empty schema.
        simplify_keywords(&mut schema);
        self.expand_children(&mut schema, parent_type);
        if parent_type.starts_with("io.k8s") {
            // Kubernetes' own descriptions would make a CRD too large for `kubectl apply`.
            schema.remove("description");
        }
        // What a field says, such as its description, replaces what its type says.
        expanded.extend(schema);
        expanded
    }

    /// Expands the schemas of a list's items, a map's values and an object's fields. Each field also gets its markers,
    /// such as a list type or a default.
    fn expand_children(&self, schema: &mut Schema, parent_type: &str) {
        for keyword in ["items", "additionalProperties"] {
            if let Some(child) = schema.get_mut(keyword) {
                *child = self.expand(child, parent_type).into();
            }
        }
        let Some(Value::Object(properties)) = schema.get_mut("properties") else {
            return;
        };
        for (field, child) in properties {
            let mut expanded = self.expand(child, parent_type);
            markers::mark_field(short_name(parent_type), field, &mut expanded);
            *child = expanded.into();
        }
    }

    /// Returns the expanded schema of the type that a `$ref` names.
    fn resolve(&self, reference: &str) -> Schema {
        let mut name = reference.rsplit('/').next().unwrap_or_default();
        if let Some(Value::Object(schema)) = fixed_schema(short_name(name)) {
            return schema;
        }
        if short_name(name) == "Condition" {
            name = "Condition";
        }
        let definition = self.definitions.get(name).unwrap_or(&Value::Null);
        let mut schema = self.expand(definition, name);
        markers::mark_type(short_name(name), &mut schema);
        schema
    }
}

/// Removes what a structural schema may not have, or what KubeRay's CRDs do not have.
fn simplify_keywords(schema: &mut Schema) {
    // The type of an optional field is a list, with "null" as its second item.
    if let Some(Value::Array(types)) = schema.get("type") {
        schema.insert("type".into(), types[0].clone());
    }
    if schema.get("type").is_some_and(|r#type| r#type == "number") {
        schema.remove("format");
    }
    if schema.get("additionalProperties").is_some_and(Value::is_boolean) {
        schema.remove("additionalProperties");
    }
}

/// Returns the schema of a Kubernetes type that CRDs spell in a way of their own.
fn fixed_schema(type_name: &str) -> Option<Value> {
    let string = json!({"type": "string"});
    let string_map = json!({"type": "object", "additionalProperties": string});
    let int_or_string = json!([{"type": "integer"}, string]);
    match type_name {
        "Quantity" => Some(json!({"anyOf": int_or_string, "x-kubernetes-int-or-string": true, "pattern": QUANTITY})),
        "IntOrString" => Some(json!({"anyOf": int_or_string, "x-kubernetes-int-or-string": true})),
        "ObjectMeta" => Some(json!({"type": "object", "properties": {
            "name": string,
            "namespace": string,
            "labels": string_map,
            "annotations": string_map,
            "finalizers": {"type": "array", "items": string},
        }})),
        _ => None,
    }
}

/// Returns `PodSpec` for `io.k8s.api.core.v1.PodSpec`.
fn short_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}
