//! Tests `rayprism policy drive`, with this process as the guest at the other end.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const CASE: &str = "
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: j, namespace: team}
  spec: {entrypoint: run, clusterSelector: {ray.io/cluster: c}}
objects:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: rules}, data: {verdict: too big}}
";

/// Drives a file with blessing, and answers each call but the first two with `answer`. Returns the last line out, and
/// the file as it is then.
fn drive(text: &str, extensions: Value, answer: impl Fn(&Value) -> Value) -> (Value, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.yaml");
    fs::write(&path, text).unwrap();
    let mut child = Command::new(env!("CARGO_BIN_EXE_rayprism"))
        .args(["policy", "drive", "--bless"])
        .arg(&path)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    let validates = extensions["validatesWithLookups"] == true;
    let mut last = Value::Null;
    for line in BufReader::new(child.stdout.take().unwrap()).lines() {
        last = serde_json::from_str(&line.unwrap()).unwrap();
        let reply = match last["call"].as_str() {
            Some("describe") => json!({"ok": {"name": "p", "validates": validates, "extensions": extensions}}),
            Some("checkConfig") => json!({"ok": []}),
            Some(_) => answer(&last),
            None => break,
        };
        writeln!(input, "{reply}").unwrap();
    }
    assert!(child.wait().unwrap().success());
    (last, fs::read_to_string(&path).unwrap())
}

fn looks_up() -> Value {
    let kinds = json!([{"apiVersion": "v1", "kind": "ConfigMap"}]);
    json!({"requires": ["validationLookups"], "validatesWithLookups": true, "looksUp": kinds})
}

fn supervises() -> Value {
    json!({"requires": ["supervise"], "supervises": ["RayCluster"]})
}

#[test]
fn a_case_finds_its_objects_and_says_what_blessing_has_rewritten() {
    let (report, file) = drive(CASE, looks_up(), |call| {
        if call["call"] == "validationLookups" {
            return json!({"ok": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "rules"}]});
        }
        let found = &call["subject"]["extensions"]["lookups"][0]["objects"][0];
        json!({"ok": [{"field": "spec", "message": found["data"]["verdict"]}]})
    });
    assert!(file.split_once("expect:").unwrap().1.contains("too big"), "{file}");
    let rewritten = &report["rewritten"][0];
    assert!(rewritten["path"].as_str().unwrap().ends_with("test.yaml"), "{report}");
    assert!(rewritten["diff"].as_str().unwrap().contains("too big"), "{report}");
}

#[test]
fn an_exception_is_not_blessed() {
    let (report, file) = drive(CASE, looks_up(), |_| json!({"error": "Traceback: no such attribute"}));
    let failure = report["findings"][0]["failure"].as_str().unwrap();
    assert!(
        failure.contains("no such attribute") && failure.contains("not blessed"),
        "{failure}"
    );
    assert_eq!((file.as_str(), &report["rewritten"]), (CASE, &json!([])));
}

#[test]
fn a_scenario_is_played_and_its_views_are_varied() {
    let scenario = "{workload: {kind: RayCluster}, steps: [clusterReady, expect: {outputs: {phase: Ready}}]}";
    let (report, file) = drive(scenario, supervises(), |call| {
        let view = &call["view"];
        if view.get("keyFromTheFuture").is_some() {
            return json!({"error": "unknown key"});
        }
        json!({"ok": {"outputs": {"phase": view["phase"]}}})
    });
    let findings = report["findings"].as_array().unwrap().iter();
    let verdicts: Vec<_> = findings
        .map(|it| (it["name"].as_str().unwrap(), it["failure"].is_null()))
        .collect();
    let expected = [
        ("scenario: test", true),
        ("conformance: tolerates unknown keys in a view", false),
        ("conformance: copes with empty state in any phase", true),
    ];
    assert_eq!(
        (verdicts.as_slice(), file.as_str()),
        (expected.as_slice(), scenario),
        "{report}"
    );
}
