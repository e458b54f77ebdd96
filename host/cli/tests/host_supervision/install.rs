//! What `install` grants and refuses, and what `inspect` shows of a guest's needs.

use serde_json::json;

use crate::api_server::{Cluster, Ran};
use crate::objects::{component, guest_resource};

fn install(cluster: &Cluster, role: &str, package: &str, flags: &[&str]) -> Ran {
    cluster.run(&[&[role, "install", &component(package)], flags].concat())
}

#[test]
fn a_guest_that_would_lack_a_grant_is_refused_before_anything_is_written() {
    let cluster = Cluster::with(Vec::new());
    install(&cluster, "mode", "sweep-mode", &[]).expect(1, &["add --allow-kind ray.io/v1/RayJob"]);
    install(&cluster, "policy", "allow-list-policy", &[]).expect(1, &["add --allow-lookup v1/ConfigMap"]);
    install(&cluster, "policy", "checkpoint-volume-policy", &[])
        .expect(1, &["add --allow-kind v1/PersistentVolumeClaim"]);
    let remedies = [
        "--allow-kind batch/v1/Job",
        "--allow-lookup v1/ConfigMap",
        "--endpoint hook=URL",
    ];
    let refused = install(&cluster, "policy", "rogue-supervisor", &["--allow-kind=v1/ConfigMap"]).expect(1, &remedies);
    assert!(!refused.said.contains("--allow-kind v1/ConfigMap"), "{}", refused.said);
    assert_eq!(cluster.writes(), 0);
}

#[test]
fn a_modes_kind_is_added_to_the_default_ones() {
    let cluster = Cluster::with(Vec::new());
    let flags = [
        "--allow-kind=v1/Secret",
        "--allow-kind=rbac.authorization.k8s.io/v1/RoleBinding",
    ];
    install(&cluster, "mode", "rogue-mode", &flags).expect(0, &["serves RogueMode"]);

    let spec = cluster.spec_of("SubmissionMode");
    let kinds: Vec<_> = spec["allowedKinds"]
        .as_array()
        .unwrap()
        .iter()
        .map(|kind| &kind["kind"])
        .collect();
    assert_eq!(kinds, ["Job", "ConfigMap", "Service", "Secret", "RoleBinding"]);
}

#[test]
fn a_mode_that_needs_nothing_leaves_the_grants_unset() {
    let cluster = Cluster::with(Vec::new());
    install(&cluster, "mode", "staged-mode", &[]).expect(0, &[]);
    assert_eq!(cluster.spec_of("SubmissionMode").get("allowedKinds"), None);
}

#[test]
fn flags_add_to_what_a_policy_already_grants() {
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    let spec = json!({
        "source": {"builtin": "Limits"},
        "allowedKinds": [config_map],
        "readableKinds": [config_map],
        "endpoints": [{"name": "hook", "url": "https://hook.example.com/?a=b"}],
    });
    let cluster = Cluster::with(vec![guest_resource("RayPolicy", "roguesupervisor", spec)]);
    let flags = [
        "--allow-kind=batch/v1/Job",
        "--allow-lookup=v1/ConfigMap@*",
        "--endpoint-secret=hook=login",
    ];
    install(&cluster, "policy", "rogue-supervisor", &flags).expect(0, &[]);

    let spec = cluster.spec_of("RayPolicy");
    assert_eq!(
        spec["allowedKinds"],
        json!([config_map, {"apiVersion": "batch/v1", "kind": "Job"}])
    );
    assert_eq!(spec["readableKinds"][0], config_map);
    assert_eq!(spec["readableKinds"][1]["namespaces"], json!(["*"]));
    let endpoint = json!({"name": "hook", "url": "https://hook.example.com/?a=b", "secretName": "login"});
    assert_eq!(spec["endpoints"], json!([endpoint]));

    install(&cluster, "policy", "rogue-supervisor", &[]).expect(0, &[]);
    assert_eq!(cluster.spec_of("RayPolicy"), spec);
}

#[test]
fn a_malformed_grant_says_how_to_write_it() {
    let cluster = Cluster::with(Vec::new());
    for (flag, remedy) in [
        ("--allow-kind=Secret", "such as v1/ConfigMap"),
        ("--allow-kind=v1/secrets", "such as v1/ConfigMap"),
        ("--allow-kind=a/b/c/Job", "such as v1/ConfigMap"),
        ("--allow-lookup=v1/Secret@", "a namespace's name"),
        ("--endpoint=hook", "the endpoint's name, an ="),
        ("--endpoint=hook=ftp://example.com", "must begin with http://"),
        ("--endpoint-secret=hook=a/b", "the name of a Secret"),
    ] {
        let ran = cluster.run(&["policy", "install", "Limits", flag]);
        assert!(ran.code != Some(0) && ran.said.contains(remedy), "{flag}: {}", ran.said);
    }
    assert_eq!(cluster.writes(), 0);
}

#[test]
fn inspect_shows_what_a_supervisor_declares() {
    let rows = [
        "Supervises  RayJob, RayCluster, RayService",
        "Reads       pods",
        "Looks up    v1 ConfigMap",
        "Creates     v1 ConfigMap, batch/v1 Job",
        "Calls       hook",
    ];
    Cluster::with(Vec::new())
        .run(&["policy", "inspect", &component("rogue-supervisor")])
        .expect(0, &rows);
}
