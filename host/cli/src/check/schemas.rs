//! What the installed CRDs drop. Those of an older KubeRay lack fields, and the API server removes these silently.

use std::collections::BTreeMap;

use anyhow::Result;
use rayprism_api::Kind;
use rayprism_api::json::is_empty;
use rayprism_operator::kube::Api;
use serde_json::Value;

const CRD: Kind = Kind::known("apiextensions.k8s.io/v1", "CustomResourceDefinition");
/// Fields of a status that some KubeRay from 1.2 on lacks, and what is lost with each.
const STATUS_FIELDS: [(&str, &str, &str); 3] = [
    (
        "RayJob",
        "rayJobInfo",
        "a job does not show when Ray started and ended it",
    ),
    (
        "RayJob",
        "jobStatusCheckFailureStartTime",
        "the time for which Ray has not answered counts anew when the operator restarts",
    ),
    (
        "RayService",
        "conditions",
        "`kubectl wait --for=condition=Ready` does not work, and an initializing timeout counts anew when the operator restarts",
    ),
];

/// The schemas of `ray.io/v1`, by kind.
#[derive(Default)]
pub struct Schemas {
    by_kind: BTreeMap<&'static str, Value>,
    /// Why some could not be read.
    pub errors: Vec<String>,
}

impl Schemas {
    pub async fn read(api: &dyn Api) -> Result<Self> {
        let mut schemas = Self::default();
        for kind in ["RayCluster", "RayJob", "RayService"] {
            let name = format!("{}s.ray.io", kind.to_lowercase());
            let crd = match api.get(&CRD.named("", &name)).await {
                Err(error) if error.code == 404 => continue,
                Err(error) if error.is_refusal() => {
                    schemas
                        .errors
                        .push(format!("CRD {name}: whether it drops fields: {error}"));
                    continue;
                }
                found => found?.value(),
            };
            let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
            if let Some(version) = versions.find(|version| version["name"] == "v1") {
                schemas
                    .by_kind
                    .insert(kind, version["schema"]["openAPIV3Schema"].clone());
            }
        }
        Ok(schemas)
    }

    /// Says what a new object of that kind would lose of `spec`, if anything.
    pub fn loss(&self, kind: &str, spec: &Value) -> Option<String> {
        let mut paths = Vec::new();
        find_dropped("spec", spec, &self.by_kind.get(kind)?["properties"]["spec"], &mut paths);
        let paths = paths.join(", ");
        (!paths.is_empty()).then(|| format!("the installed CRD would drop {paths} from its {kind}; upgrade the CRDs"))
    }

    /// Says what each kind's status cannot hold.
    pub fn missing_status_fields(&self) -> Vec<String> {
        let lacks = |kind: &str, field: &str| {
            self.by_kind
                .get(kind)
                .is_some_and(|schema| schema["properties"]["status"]["properties"][field].is_null())
        };
        let missing = STATUS_FIELDS.into_iter().filter(|(kind, field, _)| lacks(kind, field));
        missing
            .map(|(kind, field, loss)| format!("{kind} has no status.{field}, so {loss}"))
            .collect()
    }
}

/// Collects the paths of the fields that have a value and no schema.
fn find_dropped(path: &str, value: &Value, schema: &Value, paths: &mut Vec<String>) {
    if schema["x-kubernetes-preserve-unknown-fields"] == true {
        return;
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        match schema["properties"].get(name).or(schema.get("additionalProperties")) {
            Some(schema) => find_dropped(&path, field, schema, paths),
            None if field.is_null() || is_empty(field) => {}
            None => paths.push(path),
        }
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        find_dropped(&format!("{path}[{index}]"), item, &schema["items"], paths);
    }
}

#[cfg(test)]
mod tests {
    use rayprism_api::crd;
    use serde_json::json;

    use super::*;

    /// Our own schema of that kind, less some fields.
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
        assert_eq!(without("RayCluster", "spec", &[]).loss("RayCluster", &spec), None);
        let loss = without("RayCluster", "spec", &["authOptions", "upgradeStrategy"]).loss("RayCluster", &spec);
        assert_eq!(
            loss.unwrap(),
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
