//! Where the commands make a guest's lookups, and what they grant a guest from a file.

use serde_json::{Value, json};

use crate::api_server::{Cluster, Ran};
use crate::objects::{component, guest_resource, job};

const DENIAL: &str = "RayPolicy images";

fn allowed_images(namespace: Option<&str>, prefix: &str) -> Value {
    let metadata = json!({"name": "allowed", "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"images": prefix}})
}

/// Returns a policy that looks in `namespace`, and is granted nothing.
fn ungranted_policy(namespace: &str) -> Value {
    let source = json!({"file": component("allow-list-policy")});
    let config = json!({"namespace": namespace, "name": "allowed"});
    guest_resource("RayPolicy", "images", json!({"source": source, "config": config}))
}

fn policy(namespace: &str) -> Value {
    let mut policy = ungranted_policy(namespace);
    policy["spec"]["readableKinds"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "namespaces": [namespace]}]);
    policy
}

/// Renders a job under a `--policy` file with these documents.
fn render(documents: &[Value], flags: &[&str]) -> Ran {
    let machine = Cluster::with(Vec::new());
    machine.write_file("job.yaml", &job(json!({})));
    machine.write_file("policy.yaml", &json!({"kind": "List", "items": documents}));
    machine.run(&[&["render", "job.yaml", "--policy", "policy.yaml"], flags].concat())
}

#[test]
fn render_looks_among_its_files() {
    let allowed = |prefix| allowed_images(Some("platform"), prefix);
    render(&[policy("platform"), allowed("rayproject/")], &[]).expect(0, &[]);
    render(&[policy("platform"), allowed("registry.example.com/")], &[]).expect(1, &[DENIAL]);
}

#[test]
fn a_document_without_a_namespace_is_in_the_default_one_alone() {
    let anywhere = allowed_images(None, "rayproject/");
    render(&[policy("default"), anywhere.clone()], &[]).expect(0, &[]);
    render(&[policy("platform"), anywhere], &[]).expect(1, &[DENIAL]);
}

#[test]
fn a_manifest_that_grants_too_little_is_refused_unless_its_module_is_on_trial() {
    let documents = [
        ungranted_policy("platform"),
        allowed_images(Some("platform"), "rayproject/"),
    ];
    render(&documents, &[]).expect(1, &[DENIAL, "spec.readableKinds: the guest looks up v1 ConfigMap"]);

    let module = format!("--policy-module=images={}", component("allow-list-policy"));
    render(&documents, &[&module]).expect(0, &[]);
}

#[test]
fn only_the_last_module_for_a_policy_is_loaded() {
    let documents = [policy("platform"), allowed_images(Some("platform"), "rayproject/")];
    let module = format!("--policy-module=images={}", component("allow-list-policy"));
    render(&documents, &["--policy-module=images=missing.wasm", &module]).expect(0, &[]);
}

#[test]
fn audit_looks_in_the_cluster() {
    for (prefix, code, summary) in [
        ("rayproject/", 0, "0 violation(s)"),
        ("registry.example.com/", 2, "images"),
    ] {
        let cluster = Cluster::with(vec![job(json!({})), allowed_images(Some("platform"), prefix)]);
        cluster.write_file("policy.yaml", &policy("platform"));
        cluster
            .run(&["policy", "audit", "--policy", "policy.yaml"])
            .expect(code, &["Checked 1 workload(s)", summary]);
    }
}
