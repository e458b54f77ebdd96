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
            "our_schemas_are_the_stock_ones_plus_a_jobs_conditions",
            our_schemas_are_the_stock_ones_plus_a_jobs_conditions,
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
    let files = std::fs::read_dir(stock_folder().join(folder)).unwrap();
    let texts = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    let documents: Vec<_> = texts.flat_map(|text| yaml::documents(&text).unwrap()).collect();
    assert!(!documents.is_empty(), "there is nothing to compare with in {folder}");
    documents
}

fn ours(kind: &Value) -> Option<Value> {
    crd::all().into_iter().find(|crd| crd["spec"]["names"]["kind"] == *kind)
}

fn v1(crd: &Value) -> &Value {
    crd["spec"]["versions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|version| version["name"] == "v1")
        .unwrap()
}

/// What a keyword means, where two spellings mean the same.
fn meaning(schema: &Value, keyword: &str) -> Value {
    match (keyword, &schema[keyword]) {
        ("x-kubernetes-list-type", Value::Null) if schema["type"] == "array" => "atomic".into(),
        ("x-kubernetes-validations", Value::Array(rules)) => rules
            .iter()
            .map(|it| it["rule"].as_str().unwrap())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect(),
        ("required" | "enum", Value::Array(items)) => items
            .iter()
            .map(Value::to_string)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect(),
        (_, Value::Number(number)) => number.as_f64().into(),
        (_, other) => other.clone(),
    }
}

fn compare(path: &str, stock: &Value, ours: &Value, differences: &mut BTreeSet<String>) {
    let keys = |of: &Value| {
        of.as_object()
            .into_iter()
            .flat_map(|fields| fields.keys().cloned())
            .collect::<BTreeSet<_>>()
    };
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
            _ => {
                _ = differences.insert(format!(
                    "{path}: {keyword} is {}, not {}",
                    ours[keyword], stock[keyword]
                ))
            }
        }
    }
}

fn our_schemas_are_the_stock_ones_plus_a_jobs_conditions() {
    let mut compared = BTreeSet::new();
    for stock in documents_in("crds") {
        let kind = &stock["spec"]["names"]["kind"];
        let Some(ours) = ours(kind) else { continue };
        assert_eq!(ours["spec"]["names"], stock["spec"]["names"]);
        let (stock, ours, mut differences) = (v1(&stock), v1(&ours), BTreeSet::new());
        let [our_columns, stock_columns] = [&ours, &stock].map(|it| it["additionalPrinterColumns"].as_array().unwrap());
        let added: Vec<_> = our_columns
            .strip_prefix(&stock_columns[..])
            .unwrap()
            .iter()
            .map(|it| &it["name"])
            .collect();
        let expected: &[&str] = match kind.as_str().unwrap() {
            "RayJob" => &["problem", "mode", "reason", "message"],
            "RayCluster" => &["reason"],
            "RayService" => &["upgrading", "age", "message"],
            _ => &[],
        };
        assert_eq!(added, expected);
        compare(
            "",
            &stock["schema"]["openAPIV3Schema"],
            &ours["schema"]["openAPIV3Schema"],
            &mut differences,
        );
        assert_eq!(differences.remove(".status.conditions is ours alone"), kind == "RayJob");
        assert!(differences.is_empty(), "{kind}: {differences:#?}");
        compared.insert(kind.as_str().unwrap().to_owned());
    }
    assert!(
        compared.contains("RayCluster") && compared.contains("RayJob"),
        "{compared:?}"
    );
}

fn assert_nothing_pruned(path: &str, value: &Value, schema: &Value) {
    assert!(schema.is_object(), "{path} would be pruned");
    for (field, child) in value.as_object().into_iter().flatten() {
        assert_nothing_pruned(
            &format!("{path}.{field}"),
            child,
            schema["properties"]
                .get(field)
                .unwrap_or(&schema["additionalProperties"]),
        );
    }
    value
        .as_array()
        .into_iter()
        .flatten()
        .for_each(|item| assert_nothing_pruned(path, item, &schema["items"]));
}

fn no_field_of_kuberays_samples_is_pruned() {
    for sample in documents_in("samples") {
        let schema = v1(&ours(&sample["kind"]).unwrap())["schema"]["openAPIV3Schema"]["properties"]["spec"].clone();
        assert_nothing_pruned(
            &format!("{}: spec", sample["metadata"]["name"]),
            &sample["spec"],
            &schema,
        );
    }
}

fn each_crd_fits_in_the_annotation_of_kubectl_apply() {
    crd::all()
        .iter()
        .for_each(|crd| assert!(crd.to_string().len() < 262_144 - 1024, "{}", crd["metadata"]));
}
