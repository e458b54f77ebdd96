//! Each limit and each rule of the plan check, from both sides, with a compiled guest.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rayprism_api::guest::{Fault, Guest, Phase, Plan, Snapshot, Submitter};
use rayprism_api::json::Json;
use rayprism_api::object::Kind;
use rayprism_runtime::{Compiler, Digest, Limits, LoadError, Module, Permissions, Revision, Runtime, harness};
use serde_json::{Value, json};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static COMPONENT: LazyLock<Vec<u8>> =
    LazyLock::new(|| std::fs::read(harness::workspace_component("rogue-mode")).unwrap());
static ROGUE: LazyLock<Arc<Module>> = LazyLock::new(|| Arc::new(load(&COMPONENT, Limits::default()).unwrap()));

fn load(bytes: &[u8], limits: Limits) -> Result<Module, LoadError> {
    RUNTIME.load(bytes, &limits, &Compiler::InProcess)
}

/// Makes a snapshot whose job gives the rogue mode this order.
fn snapshot(order: &str) -> Snapshot {
    let job = json!({"metadata": {"name": "j", "namespace": "here", "annotations": {"rogue/do": order}}});
    let head = json!({"template": {"spec": {"containers": [{"name": "ray"}]}}});
    let metadata = json!({"name": "c", "labels": {"ray.io/originated-from-crd": "RayJob"}, "annotations": {}});
    let cluster = json!({"metadata": metadata, "spec": {"headGroupSpec": head}});
    let mut snapshot = Snapshot {
        job: Json::of(&job),
        ..Snapshot::default()
    };
    snapshot.cluster.desired = Some(Json::of(&cluster));
    snapshot
}

fn rogue(permissions: Permissions) -> Revision {
    Revision::new(ROGUE.clone(), &Json::default(), permissions)
}

fn call(snapshot: &Snapshot) -> Result<Plan, Fault> {
    rogue(Permissions::default()).reconcile(snapshot)
}

#[track_caller]
fn assert_fault(result: Result<Plan, Fault>, cause: &str) {
    let fault = result.unwrap_err().to_string();
    assert!(fault.contains(cause), "{fault}");
}

/// Asserts that the order `allowed` leads to a plan, and the order `refused` to a fault that names `cause`.
#[track_caller]
fn assert_edge_under(limits: Limits, allowed: &str, refused: &str, cause: &str) {
    let guest = rogue(Permissions {
        limits,
        ..Permissions::default()
    });
    guest.reconcile(&snapshot(allowed)).unwrap();
    assert_fault(guest.reconcile(&snapshot(refused)), cause);
}

#[track_caller]
fn assert_edge(allowed: &str, refused: &str, cause: &str) {
    assert_edge_under(Limits::default(), allowed, refused, cause);
}

/// Makes the order to plan an object of the core API group.
fn object(kind: &str, metadata: Value) -> String {
    let object = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
    format!("object {object}")
}

fn config_map(metadata: Value) -> String {
    object("ConfigMap", metadata)
}

/// Makes the order to add a value to the cluster.
fn patch(path: &str, value: Value) -> String {
    format!("patch {}", json!([{"op": "add", "path": path, "value": value}]))
}

#[test]
fn fuel_stops_a_loop_at_the_same_point_each_time() {
    let first = rogue(Permissions::default()).call_reconcile(&snapshot("loop 1000"));
    let limits = Limits {
        fuel: first.usage.fuel + 1,
        ..Limits::default()
    };
    assert_edge_under(limits, "loop 1000", "loop 9000", "limits.fuel");
}

#[test]
fn time_stops_what_fuel_does_not() {
    let limits = Limits {
        fuel: u64::MAX,
        timeout: Duration::from_millis(500),
        ..Limits::default()
    };
    assert_edge_under(limits, "loop 1000", "loop", "limits.timeoutMilliseconds");
}

#[test]
fn memory_stack_and_log_are_bounded() {
    assert_edge("allocate 55", "allocate 64", "limits.memory");
    assert_edge("recurse 1000", "recurse", "overflowed its stack");
    assert_edge("log 1000", "log 1001", "logged more than 1000 lines");
}

#[test]
fn a_plan_is_bounded() {
    assert_edge("bytes 4194000", "bytes 4194304", "limits.planSize");
    assert_edge("bytes 1", "bytes 9000000", "limits.planSize");
    assert_edge("objects 64", "objects 65", "limits.planObjects");
    assert_edge("state 1024", "state 1025", "its state has 1025 bytes");
}

#[test]
fn a_panic_and_an_error_keep_their_message() {
    let panicked = call(&snapshot("panic no cheese"));
    assert!(matches!(panicked, Err(Fault::Crashed(cause)) if cause.contains("no cheese")));
    let failed = call(&snapshot("fail no cheese"));
    assert_eq!(failed, Err(Fault::Reported("no cheese".into())));
}

#[test]
fn objects_stay_in_the_jobs_namespace_and_leave_the_hosts_fields_alone() {
    let fine = config_map(json!({"name": "a", "namespace": "here", "labels": {"team": "a"}}));
    assert_edge(&fine, "object {", "not valid JSON");
    assert_edge(&fine, "object []", "not a Kubernetes object");
    let elsewhere = config_map(json!({"name": "a", "namespace": "there"}));
    assert_edge(&fine, &elsewhere, "not the job's");
    assert_edge(&fine, &config_map(json!({"name": "../secrets/a"})), "not a valid name");
    let with_owners = config_map(json!({"name": "a", "ownerReferences": []}));
    assert_edge(&fine, &with_owners, "metadata.ownerReferences is the host's");
    let with_hosts_annotation = config_map(json!({"name": "a", "annotations": {"rayprism.dev/applied": "x"}}));
    assert_edge(&fine, &with_hosts_annotation, "is the host's");
}

#[test]
fn a_kind_must_be_both_allowed_and_declared() {
    let secret = snapshot(&object("Secret", json!({"name": "a"})));
    assert_fault(call(&secret), "allowedKinds");
    let with_secrets = Permissions {
        allowed_kinds: vec![Kind::SECRET],
        ..Permissions::default()
    };
    rogue(with_secrets).reconcile(&secret).unwrap();

    let service = snapshot(&object("Service", json!({"name": "a"})));
    assert_fault(call(&service), "`describe`");
}

#[test]
fn a_cluster_patch_must_stay_in_bounds_and_leave_a_valid_cluster() {
    let fine = patch("/spec/rayVersion", json!("2.55.0"));
    assert_edge(&fine, &patch("/metadata/name", json!("other")), "outside the spec");
    assert_edge(&fine, &patch("/metadata/labels", json!({})), "is the host's to set");
    let no_containers = patch("/spec/headGroupSpec/template/spec/containers", json!([]));
    assert_edge(&fine, &no_containers, "needs a container");
    let misspelt = patch("/spec/rayVersoin", json!("2"));
    assert_edge(&fine, &misspelt, "spec.rayVersoin: unknown field");

    let mut selected = snapshot(&fine);
    selected.cluster.desired = None;
    assert_fault(call(&selected), "selected cluster");
}

#[test]
fn the_status_and_the_request_follow_the_contract() {
    assert_edge("reason AppFailed", "reason MyOwn", "not a reason");
    assert_edge("run", "wait", "may be Waiting");
    assert_edge("extend { }", r#"extend {"later": 1}"#, "extensions");
    let with_id = r#"submit {"entrypoint": "", "submission_id": "x"}"#;
    assert_edge(r#"submit {"entrypoint": ""}"#, with_id, "has an id");

    let mut complete = snapshot("run");
    complete.attempt.phase = Phase::Complete;
    assert_fault(call(&complete), "from Complete to Running");
}

#[test]
fn what_is_not_a_mode_is_refused_with_its_cause() {
    let error_of = |bytes: &[u8]| load(bytes, Limits::default()).err().unwrap();
    let error_of_text = |source| error_of(&wat::parse_str(source).unwrap());
    assert!(matches!(error_of(b"hello"), LoadError::NotWasm));
    let first_half = &COMPONENT[..COMPONENT.len() / 2];
    assert!(matches!(error_of(first_half), LoadError::Invalid(_)));
    assert!(matches!(error_of_text("(module)"), LoadError::CoreModule));
    assert!(matches!(error_of_text("(component)"), LoadError::WrongWorld(_, _)));
    let of_later_world = r#"(component (import "rayprism:mode/log@2.0.0" (instance)))"#;
    assert!(matches!(error_of_text(of_later_world), LoadError::WrongWorld(_, _)));

    let wasi = error_of_text(r#"(component (import "wasi:clocks/wall-clock@0.2.0" (instance)))"#).to_string();
    assert!(wasi.contains("wasi:clocks/wall-clock"), "{wasi}");
    assert!(wasi.contains("--stub-wasi"), "{wasi}");
}

#[test]
fn a_component_is_bounded() {
    let load_under = |module_bytes| {
        let limits = Limits {
            module_bytes,
            ..Limits::default()
        };
        load(&COMPONENT, limits)
    };
    assert!(load_under(COMPONENT.len()).is_ok());
    assert!(matches!(load_under(COMPONENT.len() - 1), Err(LoadError::TooLarge(_))));
}

/// Jobs in flight hold these names.
#[test]
fn a_revisions_name_never_changes() {
    let name = |config: &str| Revision::name_for(&Digest::of(b""), &Json::from_text(config.into()).unwrap());
    assert_eq!(name(r#"{"b": 1, "a": 2}"#), "4d5c333dca6dfa30");
    assert_eq!(name(r#"{"a":2,"b":1}"#), "4d5c333dca6dfa30");
}

#[test]
fn a_guest_that_names_no_submitter_may_use_either() {
    assert_eq!(ROGUE.descriptor.submitters, [Submitter::Job, Submitter::Sidecar]);
}

#[test]
fn a_guest_that_requires_an_unknown_capability_does_not_load() {
    let mut later = COMPONENT.clone();
    while let Some(place) = later.windows(10).position(|bytes| bytes == b"submitters") {
        later[place..][..10].copy_from_slice(b"timeTravel");
    }
    let error = load(&later, Limits::default()).err().unwrap().to_string();
    let cause = r#"it requires "timeTravel", and so a later Rayprism"#;
    assert!(error.contains(cause), "{error}");
}

#[test]
fn a_plan_may_have_the_extensions_that_its_snapshot_lists() {
    let head_runs_once = |extensions: Value| {
        let mut snapshot = snapshot("run-head-once");
        snapshot.extensions = Json::of(&extensions);
        call(&snapshot).unwrap().extensions.head_runs_once
    };
    assert!(head_runs_once(json!({"capabilities": ["headRunsOnce"]})));
    assert!(!head_runs_once(json!({})));
}
