//! Finds the fields that the installed CRDs lack. Those of an older KubeRay have fewer, and the API server silently
//! drops a field that its CRD does not list.

use std::collections::BTreeMap;

use anyhow::Result;
use rayprism_api::Kind;
use rayprism_api::json::is_empty;
use rayprism_operator::kube::Api;
use serde_json::Value;

pub const CRD: Kind = Kind::known("apiextensions.k8s.io/v1", "CustomResourceDefinition");

/// A field of a status that the CRDs of some KubeRay from 1.2 on lack.
struct NewerStatusField {
    kind: &'static str,
    name: &'static str,
    /// What the user loses without the field.
    consequence: &'static str,
}

const NEWER_STATUS_FIELDS: [NewerStatusField; 3] = [
    NewerStatusField {
        kind: "RayJob",
        name: "rayJobInfo",
        consequence: "a job does not show when Ray started and ended it",
    },
    NewerStatusField {
        kind: "RayJob",
        name: "jobStatusCheckFailureStartTime",
        consequence: "the time for which Ray has not answered counts anew when the operator restarts",
    },
    NewerStatusField {
        kind: "RayService",
        name: "conditions",
        consequence: "`kubectl wait --for=condition=Ready` does not work, and an initializing timeout counts anew when \
                      the operator restarts",
    },
];

/// The schemas of `ray.io/v1` in the installed CRDs.
#[derive(Default)]
pub struct Schemas {
    by_kind: BTreeMap<&'static str, Value>,
    /// A message for each CRD that could not be read.
    pub errors: Vec<String>,
}

impl Schemas {
    /// Reads the CRDs of RayClusters, RayJobs and RayServices. One that is missing is skipped, and one that cannot be
    /// read for a lasting reason gets a message in `errors`. Any other failure is returned.
    pub async fn read(api: &dyn Api) -> Result<Self> {
        let mut schemas = Self::default();
        for kind in ["RayCluster", "RayJob", "RayService"] {
            let name = format!("{}s.ray.io", kind.to_lowercase());
            match api.get(&CRD.named("", &name)).await {
                Ok(crd) => {
                    if let Some(schema) = v1_schema(&crd.value()) {
                        schemas.by_kind.insert(kind, schema.clone());
                    }
                }
                Err(error) if error.code == 404 => {}
                Err(error) if error.is_permanent() => {
                    let message = format!("CRD {name}: whether it drops fields: {error}");
                    schemas.errors.push(message);
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(schemas)
    }

    /// Says which fields of `spec` a new object of that kind would lose, if any.
    pub fn describe_dropped_fields(&self, kind: &str, spec: &Value) -> Option<String> {
        let schema = self.by_kind.get(kind)?;
        let mut dropped = Vec::new();
        collect_dropped("spec", spec, &schema["properties"]["spec"], &mut dropped);
        if dropped.is_empty() {
            return None;
        }
        let fields = dropped.join(", ");
        Some(format!(
            "the installed CRD would drop {fields} from its {kind}; upgrade the CRDs"
        ))
    }

    /// Returns a message for each field that a kind's status cannot hold.
    pub fn missing_status_fields(&self) -> Vec<String> {
        let mut messages = Vec::new();
        for NewerStatusField {
            kind,
            name,
            consequence,
        } in NEWER_STATUS_FIELDS
        {
            if let Some(schema) = self.by_kind.get(kind)
                && schema["properties"]["status"]["properties"][name].is_null()
            {
                messages.push(format!("{kind} has no status.{name}, so {consequence}"));
            }
        }
        messages
    }
}

fn v1_schema(crd: &Value) -> Option<&Value> {
    let versions = crd["spec"]["versions"].as_array()?;
    let v1 = versions.iter().find(|version| version["name"] == "v1")?;
    Some(&v1["schema"]["openAPIV3Schema"])
}

/// Collects the paths of the fields below `value` that are not empty, and that `schema` does not list.
fn collect_dropped(path: &str, value: &Value, schema: &Value, dropped: &mut Vec<String>) {
    if schema["x-kubernetes-preserve-unknown-fields"] == true {
        return;
    }
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                let field_path = format!("{path}.{name}");
                match schema["properties"].get(name).or(schema.get("additionalProperties")) {
                    Some(field_schema) => collect_dropped(&field_path, field, field_schema, dropped),
                    None if field.is_null() || is_empty(field) => {}
                    None => dropped.push(field_path),
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect_dropped(&format!("{path}[{index}]"), item, &schema["items"], dropped);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use rayprism_api::crd;
    use serde_json::json;

    use super::*;

    /// Returns our own schema of that kind, less some fields of its spec or its status.
    fn without(kind: &'static str, parent: &str, fields: &[&str]) -> Schemas {
        let mut crd = crd::all()
            .into_iter()
            .find(|crd| crd["spec"]["names"]["kind"] == kind)
            .unwrap();
        let mut schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
        let properties = schema["properties"][parent]["properties"].as_object_mut().unwrap();
        properties.retain(|name, _| !fields.contains(&name.as_str()));
        Schemas {
            by_kind: [(kind, schema)].into(),
            errors: Vec::new(),
        }
    }

    #[test]
    fn a_field_that_an_old_crd_lacks_is_named_unless_it_is_empty() {
        let head = json!({"rayStartParams": {"num-cpus": "0"}, "template": {"spec": {"containers": [{"name": "a"}]}}});
        let spec = json!({"headGroupSpec": head, "authOptions": {"mode": "token"}, "upgradeStrategy": {}});
        let current = without("RayCluster", "spec", &[]);
        assert_eq!(current.describe_dropped_fields("RayCluster", &spec), None);
        let old = without("RayCluster", "spec", &["authOptions", "upgradeStrategy"]);
        assert_eq!(
            old.describe_dropped_fields("RayCluster", &spec).unwrap(),
            "the installed CRD would drop spec.authOptions from its RayCluster; upgrade the CRDs"
        );
    }

    #[test]
    fn a_status_without_conditions_is_reported() {
        assert!(without("RayService", "status", &[]).missing_status_fields().is_empty());
        let missing = without("RayService", "status", &["conditions"]).missing_status_fields();
        assert!(
            missing.len() == 1 && missing[0].starts_with("RayService has no status.conditions"),
            "{missing:?}"
        );
    }
}
