//! Our CRDs against KubeRay's, which are read from `../shared/kuberay-v1.7.0` beside the repository.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use rayprism_api::{crd, yaml};
use serde_json::Value;

fn documents_in(folder: &str) -> Vec<Value> {
    let folder: PathBuf = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/kuberay-v1.7.0").join(folder);
    let Ok(files) = std::fs::read_dir(&folder) else {
        // Not `eprintln!`, which the test harness would swallow.
        _ = writeln!(std::io::stderr(), "NOT COMPARED with KubeRay: {} is absent", folder.display());
        return Vec::new();
    };
    files.flat_map(|file| yaml::documents(&std::fs::read_to_string(file.unwrap().path()).unwrap()).unwrap()).collect()
}

fn ours(kind: &Value) -> Option<Value> {
    crd::all().into_iter().find(|crd| crd["spec"]["names"]["kind"] == *kind)
}

fn v1(crd: &Value) -> &Value {
    crd["spec"]["versions"].as_array().unwrap().iter().find(|version| version["name"] == "v1").unwrap()
}

/// What a keyword means, where two spellings mean the same.
fn meaning(schema: &Value, keyword: &str) -> Value {
    match (keyword, &schema[keyword]) {
        ("x-kubernetes-list-type", Value::Null) if schema["type"] == "array" => "atomic".into(),
        ("x-kubernetes-validations", Value::Array(rules)) => {
            rules.iter().map(|it| it["rule"].as_str().unwrap()).collect::<BTreeSet<_>>().into_iter().collect()
        }
        ("required" | "enum", Value::Array(items)) => {
            items.iter().map(Value::to_string).collect::<BTreeSet<_>>().into_iter().collect()
        }
        (_, Value::Number(number)) => number.as_f64().into(),
        (_, other) => other.clone(),
    }
}

fn compare(path: &str, stock: &Value, ours: &Value, differences: &mut BTreeSet<String>) {
    let keys =
        |of: &Value| of.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect::<BTreeSet<_>>();
    for keyword in keys(stock).union(&keys(ours)) {
        match keyword.as_str() {
            "description" => {}
            "items" | "additionalProperties" => {
                compare(&format!("{path}[]"), &stock[keyword], &ours[keyword], differences)
            }
            "properties" => {
                for field in keys(&stock[keyword]).union(&keys(&ours[keyword])) {
                    match (stock[keyword].get(field), ours[keyword].get(field)) {
                        (Some(stock), Some(ours)) => compare(&format!("{path}.{field}"), stock, ours, differences),
                        (Some(_), None) => _ = differences.insert(format!("{path}.{field} is missing")),
                        (None, _) => _ = differences.insert(format!("{path}.{field} is ours alone")),
                    }
                }
            }
            _ if meaning(stock, keyword) == meaning(ours, keyword) => {}
            _ => _ = differences.insert(format!("{path}: {keyword} is {}, not {}", ours[keyword], stock[keyword])),
        }
    }
}

#[test]
fn our_schemas_are_the_stock_ones_plus_a_jobs_conditions() {
    for stock in documents_in("crds") {
        let kind = &stock["spec"]["names"]["kind"];
        let Some(ours) = ours(kind) else { continue };
        assert_eq!(ours["spec"]["names"], stock["spec"]["names"]);
        let (stock, ours, mut differences) = (v1(&stock), v1(&ours), BTreeSet::new());
        assert_eq!(ours["additionalPrinterColumns"], stock["additionalPrinterColumns"]);
        compare("", &stock["schema"]["openAPIV3Schema"], &ours["schema"]["openAPIV3Schema"], &mut differences);
        assert_eq!(differences.remove(".status.conditions is ours alone"), kind == "RayJob");
        assert!(differences.is_empty(), "{kind}: {differences:#?}");
    }
}

fn assert_nothing_pruned(path: &str, value: &Value, schema: &Value) {
    assert!(schema.is_object(), "{path} would be pruned");
    for (field, child) in value.as_object().into_iter().flatten() {
        assert_nothing_pruned(
            &format!("{path}.{field}"),
            child,
            schema["properties"].get(field).unwrap_or(&schema["additionalProperties"]),
        );
    }
    value.as_array().into_iter().flatten().for_each(|item| assert_nothing_pruned(path, item, &schema["items"]));
}

#[test]
fn no_field_of_kuberays_samples_is_pruned() {
    for sample in documents_in("samples") {
        let schema = v1(&ours(&sample["kind"]).unwrap())["schema"]["openAPIV3Schema"]["properties"]["spec"].clone();
        assert_nothing_pruned(&format!("{}: spec", sample["metadata"]["name"]), &sample["spec"], &schema);
    }
}

#[test]
fn each_crd_fits_in_the_annotation_of_kubectl_apply() {
    crd::all().iter().for_each(|crd| assert!(crd.to_string().len() < 262_144 - 1024, "{}", crd["metadata"]));
}
