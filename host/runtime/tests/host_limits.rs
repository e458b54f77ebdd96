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

fn snapshot(deed: &str) -> Snapshot {
    let head = json!({"template": {"spec": {"containers": [{"name": "ray"}]}}});
    let metadata = json!({"name": "c", "labels": {"ray.io/originated-from-crd": "RayJob"}, "annotations": {}});
    let job = json!({"metadata": {"name": "j", "namespace": "here", "annotations": {"rogue/do": deed}}});
    let mut snapshot = Snapshot {
        job: Json::of(&job),
        ..Snapshot::default()
    };
    snapshot.cluster.desired = Some(Json::of(
        &json!({"metadata": metadata, "spec": {"headGroupSpec": head}}),
    ));
    snapshot
}

fn call(snapshot: &Snapshot, permissions: Permissions) -> Result<Plan, Fault> {
    Revision::new(ROGUE.clone(), &Json::default(), permissions).reconcile(snapshot)
}

#[track_caller]
fn assert_edge_under(limits: Limits, allowed: &str, refused: &str, cause: &str) {
    let permissions = Permissions {
        limits,
        ..Permissions::default()
    };
    call(&snapshot(allowed), permissions.clone()).unwrap();
    let fault = call(&snapshot(refused), permissions).unwrap_err().to_string();
    assert!(fault.contains(cause), "{fault}");
}

#[track_caller]
fn assert_edge(allowed: &str, refused: &str, cause: &str) {
    assert_edge_under(Limits::default(), allowed, refused, cause);
}

fn config_map(metadata: Value) -> String {
    format!(
        "object {}",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    )
}

fn patch(path: &str, value: Value) -> String {
    format!("patch {}", json!([{"op": "add", "path": path, "value": value}]))
}

#[test]
fn fuel_stops_a_loop_at_the_same_point_each_time() {
    let used = Revision::new(ROGUE.clone(), &Json::default(), Permissions::default())
        .call_reconcile(&snapshot("loop 1000"))
        .usage
        .fuel;
    assert_edge_under(
        Limits {
            fuel: used + 1,
            ..Limits::default()
        },
        "loop 1000",
        "loop 9000",
        "limits.fuel",
    );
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
    assert!(
        matches!(call(&snapshot("panic no cheese"), Permissions::default()), Err(Fault::Crashed(why)) if why.contains("no cheese"))
    );
    assert_eq!(
        call(&snapshot("fail no cheese"), Permissions::default()),
        Err(Fault::Reported("no cheese".into()))
    );
}

#[test]
fn objects_stay_in_the_jobs_namespace_and_leave_the_hosts_fields_alone() {
    let fine = config_map(json!({"name": "a", "namespace": "here", "labels": {"team": "a"}}));
    assert_edge(&fine, "object {", "not valid JSON");
    assert_edge(&fine, "object []", "not a Kubernetes object");
    assert_edge(
        &fine,
        &config_map(json!({"name": "a", "namespace": "there"})),
        "not the job's",
    );
    assert_edge(&fine, &config_map(json!({"name": "../secrets/a"})), "not a valid name");
    assert_edge(
        &fine,
        &config_map(json!({"name": "a", "ownerReferences": []})),
        "metadata.ownerReferences is the host's",
    );
    assert_edge(
        &fine,
        &config_map(json!({"name": "a", "annotations": {"rayprism.dev/applied": "x"}})),
        "is the host's",
    );
}

#[test]
fn a_kind_must_be_both_allowed_and_declared() {
    let of_kind = |kind| {
        snapshot(&format!(
            "object {}",
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}})
        ))
    };
    assert!(
        call(&of_kind("Secret"), Permissions::default())
            .unwrap_err()
            .to_string()
            .contains("allowedKinds")
    );
    call(
        &of_kind("Secret"),
        Permissions {
            allowed_kinds: vec![Kind::SECRET],
            ..Permissions::default()
        },
    )
    .unwrap();
    assert!(
        call(&of_kind("Service"), Permissions::default())
            .unwrap_err()
            .to_string()
            .contains("`describe`")
    );
}

#[test]
fn a_cluster_patch_must_stay_in_bounds_and_leave_a_valid_cluster() {
    let fine = patch("/spec/rayVersion", json!("2.55.0"));
    assert_edge(&fine, &patch("/metadata/name", json!("other")), "outside the spec");
    assert_edge(&fine, &patch("/metadata/labels", json!({})), "is the host's to set");
    assert_edge(
        &fine,
        &patch("/spec/headGroupSpec/template/spec/containers", json!([])),
        "needs a container",
    );
    assert_edge(
        &fine,
        &patch("/spec/rayVersoin", json!("2")),
        "spec.rayVersoin: unknown field",
    );
    let mut selected = snapshot(&fine);
    selected.cluster.desired = None;
    assert!(
        call(&selected, Permissions::default())
            .unwrap_err()
            .to_string()
            .contains("selected cluster")
    );
}

#[test]
fn the_status_and_the_request_follow_the_contract() {
    assert_edge("reason AppFailed", "reason MyOwn", "not a reason");
    assert_edge("run", "wait", "may be Waiting");
    assert_edge("extend { }", r#"extend {"later": 1}"#, "extensions");
    assert_edge(
        r#"submit {"entrypoint": ""}"#,
        r#"submit {"entrypoint": "", "submission_id": "x"}"#,
        "has an id",
    );
    let mut over = snapshot("run");
    over.attempt.phase = Phase::Complete;
    assert!(
        call(&over, Permissions::default())
            .unwrap_err()
            .to_string()
            .contains("from Complete to Running")
    );
}

#[test]
fn what_is_not_a_mode_is_refused_with_its_cause() {
    let refusal = |bytes: &[u8]| load(bytes, Limits::default()).err().unwrap();
    let text = |source| refusal(&wat::parse_str(source).unwrap());
    assert!(matches!(refusal(b"hello"), LoadError::NotWasm));
    assert!(matches!(
        refusal(&COMPONENT[..COMPONENT.len() / 2]),
        LoadError::Invalid(_)
    ));
    assert!(matches!(text("(module)"), LoadError::CoreModule));
    assert!(matches!(text("(component)"), LoadError::WrongWorld(_, _)));
    assert!(matches!(
        text(r#"(component (import "rayprism:mode/log@2.0.0" (instance)))"#),
        LoadError::WrongWorld(_, _)
    ));
    let wasi = text(r#"(component (import "wasi:clocks/wall-clock@0.2.0" (instance)))"#).to_string();
    assert!(
        wasi.contains("wasi:clocks/wall-clock") && wasi.contains("--stub-wasi"),
        "{wasi}"
    );

    let sized = |module_bytes| {
        load(
            &COMPONENT,
            Limits {
                module_bytes,
                ..Limits::default()
            },
        )
    };
    assert!(sized(COMPONENT.len()).is_ok() && matches!(sized(COMPONENT.len() - 1), Err(LoadError::TooLarge(_))));
}

/// Jobs in flight hold these names.
#[test]
fn a_revisions_name_never_changes() {
    let name = |config: &str| Revision::name_for(&Digest::of(b""), &Json::from_text(config.into()).unwrap());
    assert_eq!(
        [name(r#"{"b": 1, "a": 2}"#), name(r#"{"a":2,"b":1}"#)],
        ["4d5c333dca6dfa30"; 2]
    );
}

#[test]
fn a_guest_that_requires_an_unknown_capability_does_not_load_and_one_that_names_no_submitter_may_use_either() {
    assert_eq!(ROGUE.descriptor.submitters, [Submitter::Job, Submitter::Sidecar]);
    let mut later = COMPONENT.clone();
    while let Some(place) = later.windows(10).position(|bytes| bytes == b"submitters") {
        later[place..][..10].copy_from_slice(b"timeTravel");
    }
    let error = Runtime::new()
        .unwrap()
        .load(&later, &Limits::default(), &Compiler::InProcess)
        .err()
        .unwrap();
    assert!(
        error
            .to_string()
            .contains(r#"it requires "timeTravel", and so a later Rayprism"#),
        "{error}"
    );
}

#[test]
fn a_plan_may_have_the_extensions_that_its_snapshot_lists() {
    let runs_once = |extensions: &str| {
        let extensions = Json::from_text(extensions.to_owned()).unwrap();
        let plan = call(
            &Snapshot {
                extensions,
                ..snapshot("run-head-once")
            },
            Permissions::default(),
        );
        plan.unwrap().extensions.head_runs_once
    };
    assert_eq!(
        [r#"{"capabilities": ["headRunsOnce"]}"#, "{}"].map(runs_once),
        [true, false]
    );
}
