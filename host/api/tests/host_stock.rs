//! Our CRDs against KubeRay's, which are read from `../shared/kuberay-v1.7.0` beside the repository.
//! Without that folder, the comparisons count as ignored.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use rayprism_api::{crd, yaml};
use serde_json::Value;

fn main() -> ExitCode {
    let trial = |name, test: fn()| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    let comparison = |name, test| trial(name, test).with_ignored_flag(!stock_folder().is_dir());
    let trials = vec![
        comparison(
            "our_schemas_are_the_stock_ones_plus_outputs_and_a_jobs_conditions",
            our_schemas_are_the_stock_ones_plus_outputs_and_a_jobs_conditions,
        ),
        comparison(
            "no_field_of_kuberays_samples_is_pruned",
            no_field_of_kuberays_samples_is_pruned,
        ),
        trial(
            "each_crd_fits_in_the_annotation_of_kubectl_apply",
            each_crd_fits_in_the_annotation_of_kubectl_apply,
        ),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn stock_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/kuberay-v1.7.0")
}

fn documents_in(folder: &str) -> Vec<Value> {
    let mut documents = Vec::new();
    for file in std::fs::read_dir(stock_folder().join(folder)).unwrap() {
        let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
        documents.extend(yaml::documents(&text).unwrap());
    }
    assert!(!documents.is_empty(), "there is nothing to compare with in {folder}");
    documents
}

fn our_crd(kind: &Value) -> Option<Value> {
    crd::all().into_iter().find(|crd| crd["spec"]["names"]["kind"] == *kind)
}

fn v1(crd: &Value) -> &Value {
    let versions = crd["spec"]["versions"].as_array().unwrap();
    versions.iter().find(|version| version["name"] == "v1").unwrap()
}

fn schema(crd: &Value) -> &Value {
    &v1(crd)["schema"]["openAPIV3Schema"]
}

fn columns(crd: &Value) -> &[Value] {
    v1(crd)["additionalPrinterColumns"].as_array().unwrap()
}

/// Returns a keyword's value in a form that is the same for two spellings that mean the same.
fn meaning(schema: &Value, keyword: &str) -> Value {
    match (keyword, &schema[keyword]) {
        ("x-kubernetes-list-type", Value::Null) if schema["type"] == "array" => "atomic".into(),
        ("x-kubernetes-validations", Value::Array(rules)) => as_set(rules.iter().map(|rule| &rule["rule"])),
        ("required" | "enum", Value::Array(items)) => as_set(items.iter()),
        (_, Value::Number(number)) => number.as_f64().into(),
        (_, other) => other.clone(),
    }
}

fn as_set<'a>(items: impl Iterator<Item = &'a Value>) -> Value {
    let sorted: BTreeSet<_> = items.map(Value::to_string).collect();
    sorted.into_iter().collect()
}

fn keys_of_either<'a>(one: &'a Value, other: &'a Value) -> BTreeSet<&'a String> {
    let objects = [one, other].into_iter().filter_map(Value::as_object);
    objects.flat_map(|fields| fields.keys()).collect()
}

fn compare(path: &str, stock: &Value, ours: &Value, differences: &mut BTreeSet<String>) {
    for keyword in keys_of_either(stock, ours) {
        let in_stock = &stock[keyword];
        let in_ours = &ours[keyword];
        match keyword.as_str() {
            "description" => {}
            "items" | "additionalProperties" => compare(&format!("{path}[]"), in_stock, in_ours, differences),
            "properties" => compare_fields(path, in_stock, in_ours, differences),
            _ if meaning(stock, keyword) == meaning(ours, keyword) => {}
            _ => {
                differences.insert(format!("{path}: {keyword} is {in_ours}, not {in_stock}"));
            }
        }
    }
}

fn compare_fields(path: &str, stock: &Value, ours: &Value, differences: &mut BTreeSet<String>) {
    for field in keys_of_either(stock, ours) {
        let path = format!("{path}.{field}");
        match (stock.get(field), ours.get(field)) {
            (Some(stock), Some(ours)) => compare(&path, stock, ours, differences),
            (Some(_), None) => {
                differences.insert(format!("{path} is missing"));
            }
            (None, _) => {
                differences.insert(format!("{path} is ours alone"));
            }
        }
    }
}

fn our_schemas_are_the_stock_ones_plus_outputs_and_a_jobs_conditions() {
    let mut compared = BTreeSet::new();
    for stock in documents_in("crds") {
        let kind = &stock["spec"]["names"]["kind"];
        let Some(ours) = our_crd(kind) else { continue };
        let kind = kind.as_str().unwrap();
        assert_eq!(ours["spec"]["names"], stock["spec"]["names"]);

        let added_columns = columns(&ours).strip_prefix(columns(&stock)).unwrap();
        let added_names: Vec<_> = added_columns.iter().map(|column| &column["name"]).collect();
        let expected: &[&str] = match kind {
            "RayJob" => &["problem", "mode", "reason", "message"],
            "RayCluster" => &["reason"],
            "RayService" => &["upgrading", "age", "message"],
            _ => &[],
        };
        assert_eq!(added_names, expected);

        let mut differences = BTreeSet::new();
        compare("", schema(&stock), schema(&ours), &mut differences);
        let added_to_status: &[&str] = match kind {
            "RayJob" => &["conditions", "outputs", "rayClusterStatus.outputs"],
            "RayCluster" => &["outputs"],
            "RayService" => &[
                "outputs",
                "activeServiceStatus.rayClusterStatus.outputs",
                "pendingServiceStatus.rayClusterStatus.outputs",
            ],
            _ => &[],
        };
        let expected = added_to_status
            .iter()
            .map(|field| format!(".status.{field} is ours alone"));
        assert_eq!(differences, expected.collect(), "{kind}");
        compared.insert(kind.to_owned());
    }
    assert!(
        compared.contains("RayCluster") && compared.contains("RayJob"),
        "{compared:?}"
    );
}

fn assert_nothing_pruned(path: &str, value: &Value, schema: &Value) {
    assert!(schema.is_object(), "{path} would be pruned");
    for (field, child) in value.as_object().into_iter().flatten() {
        let child_schema = schema["properties"]
            .get(field)
            .unwrap_or(&schema["additionalProperties"]);
        assert_nothing_pruned(&format!("{path}.{field}"), child, child_schema);
    }
    for item in value.as_array().into_iter().flatten() {
        assert_nothing_pruned(path, item, &schema["items"]);
    }
}

fn no_field_of_kuberays_samples_is_pruned() {
    for sample in documents_in("samples") {
        let crd = our_crd(&sample["kind"]).unwrap();
        let path = format!("{}: spec", sample["metadata"]["name"]);
        assert_nothing_pruned(&path, &sample["spec"], &schema(&crd)["properties"]["spec"]);
    }
}

fn each_crd_fits_in_the_annotation_of_kubectl_apply() {
    // All of an object's annotations may have 256 KiB. This leaves 1 KiB for other tools.
    let limit = 262_144 - 1024;
    for crd in crd::all() {
        assert!(crd.to_string().len() < limit, "{}", crd["metadata"]);
    }
}
