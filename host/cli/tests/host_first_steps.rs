//! Tests `render` as someone meets it who tries a first manifest: on a shared login node, or with a local path.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod rendering;

use std::process::Command;

use rendering::render;
use serde_json::{Value, json};

#[test]
fn render_works_under_a_limit_on_data_or_on_address_space() {
    for limit in ["-d 2000000", "-v 4000000"] {
        // An empty cache makes the compiler run.
        let cache = tempfile::tempdir().unwrap();
        let mut shell = Command::new("sh");
        shell.args([
            "-c",
            &format!(r#"ulimit {limit} && exec "$0" render "$1""#),
            env!("CARGO_BIN_EXE_rayprism"),
        ]);
        shell.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/http.yaml"));
        let output = shell.env("RAYPRISM_CACHE", cache.path()).output().unwrap();
        assert!(
            output.status.success(),
            "ulimit {limit}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        assert!(String::from_utf8_lossy(&output.stdout).contains("kind: RayCluster"));
    }
}

fn job(mode: &str, runtime_env: &str) -> Value {
    let cluster = json!({"headGroupSpec": {"template": {"spec": {"containers": [{"name": "ray", "image": "ray"}]}}}});
    let spec =
        json!({"submissionMode": mode, "entrypoint": "true", "runtimeEnvYAML": runtime_env, "rayClusterSpec": cluster});
    json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "job"}, "spec": spec})
}

#[test]
fn a_local_path_gets_a_warning_that_says_whose_disk_is_meant() {
    let in_container = "which is read in the submitter's container, and not on the machine";
    for (mode, runtime_env, words) in [
        ("K8sJobMode", "working_dir: ./project", in_container),
        (
            "SidecarMode",
            "py_modules: [s3://code/a.zip, library]",
            "py_modules has the path library",
        ),
        ("HTTPMode", "working_dir: /code", "no submitter to upload it"),
    ] {
        assert!(!render(&[job(mode, runtime_env)]).expect(0, words).objects.is_empty());
    }
    for (mode, runtime_env) in [
        ("K8sJobMode", "working_dir: /code"),
        ("K8sJobMode", "env_vars: {working_dir: here}"),
        ("HTTPMode", "working_dir: s3://code/a.zip"),
    ] {
        let said = render(&[job(mode, runtime_env)]).expect(0, "").said;
        assert!(!said.contains("runtimeEnvYAML"), "{said}");
    }
}
