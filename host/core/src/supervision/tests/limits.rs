//! Each limit from both sides, and what a broken supervisor can and cannot do.

use rayprism_api::guest::Fault;
use serde_json::{Value, json};

use super::given::{Life, config_map};
use crate::testing::with;

/// Returns the fault that these actions lead to for a running job, if any.
fn fault_of(actions: Value) -> Option<String> {
    let mut life = Life::of_job(json!({}));
    life.settle();
    life.supervisor("guest", move |_| actions.clone());
    life.settle();
    assert_eq!(life.phase(), "Running");
    let fault = life.policy_failures().pop();
    if fault.is_some() {
        assert_eq!(life.record(), Default::default());
    }
    fault
}

fn many(count: usize, item: impl Fn(usize) -> Value) -> Value {
    (0..count).map(item).collect()
}

#[test]
fn each_limit_holds_from_both_sides() {
    type Actions = fn(usize) -> Value;
    let rows: [(usize, Actions, &str); 9] = [
        (
            2040,
            |n| json!({"state": {"a": "x".repeat(n)}}),
            "state: it would have 2049 bytes",
        ),
        (
            32,
            |n| json!({"state": {"a": (1..n).fold(json!(1), |inner, _| json!([inner]))}}),
            "may nest 32 deep",
        ),
        (4095, |n| json!({"outputs": {"a": "x".repeat(n)}}), "with 4097 bytes"),
        (
            32,
            |n| json!({"outputs": Value::from_iter((0..n).map(|i| (i.to_string(), "x")))}),
            "there would be 33",
        ),
        (
            63,
            |n| json!({"outputs": {"k".repeat(n): "x"}}),
            "outputs: a key must be",
        ),
        (
            8,
            |n| json!({"calls": many(n, |i| json!({"key": i.to_string(), "endpoint": "hook"}))}),
            "calls: there are 9",
        ),
        (
            8153,
            |n| json!({"calls": [{"key": "a", "endpoint": "hook", "body": "x".repeat(n)}]}),
            "has 8193 bytes",
        ),
        (
            16,
            |n| json!({"lookups": many(n, |i| with(config_map(), json!({"name": i.to_string()})))}),
            "there are 17",
        ),
        (3600, |n| json!({"activitySeconds": n}), "activitySeconds: must be"),
    ];
    for (limit, actions, message) in rows {
        assert_eq!(fault_of(actions(limit)), None, "{message}");
        let fault = fault_of(actions(limit + 1)).unwrap_or_default();
        assert!(fault.contains(message), "{fault:?} lacks {message:?}");
    }
}

#[test]
fn nonsense_and_what_is_not_granted_are_refused_by_name() {
    let call = |fields: Value| json!({"calls": [with(json!({"key": "a", "endpoint": "hook"}), fields)]});
    let lookup = |fields: Value| json!({"lookups": [with(config_map(), fields)]});
    let object = |object: Value| json!({"objects": [{"policy": "apply", "object": object}]});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}});
    let marked = json!({"metadata": {"name": "a", "annotations": {"rayprism.dev/planned": "{}"}}});
    for (actions, message) in [
        (json!({"restart": true}), "unknown field `restart`"),
        (json!({"end": {"cause": "two words"}}), "end.cause: must be one word"),
        (json!({"retry": {"delaySeconds": 5}}), "missing field `kind`"),
        (call(json!({"endpoint": "other"})), "the endpoint other is not among"),
        (call(json!({"path": "/a/../../admin"})), "may not have the segment"),
        (call(json!({"path": ".evil.test/"})), "must begin with a slash"),
        (call(json!({"key": "a\r\nHost: b"})), "its key must be"),
        (call(json!({"headers": {}})), "unknown field `headers`"),
        (lookup(json!({})), "either a name or labels"),
        (lookup(json!({"kind": "Secret", "name": "a"})), "v1 Secret is not among"),
        (
            lookup(json!({"name": "a", "namespace": "other"})),
            "in the namespace other, which spec.readableKinds",
        ),
        (object(secret), "not among the policy's allowedKinds"),
        (object(with(config_map(), marked)), "is the host's to set"),
    ] {
        let fault = fault_of(with(actions, json!({"state": {"saved": true}}))).unwrap_or_default();
        assert!(fault.contains(message), "{fault:?} lacks {message:?}");
    }
}

#[test]
fn a_guest_that_never_settles_is_stopped() {
    type Answer = fn(&Value) -> Value;
    let counts: Answer = |view| json!({"state": {"n": view["state"]["n"].as_u64().unwrap_or(0) + 1}});
    let wanders: Answer = |view| {
        let next = view["lookups"].as_array().map_or(0, Vec::len);
        json!({"lookups": [with(config_map(), json!({"name": next.to_string()}))]})
    };
    let stamps: Answer = |view| {
        let data = json!({"seen": view["objects"][0]["object"]["metadata"]["resourceVersion"]});
        let object = with(config_map(), json!({"metadata": {"name": "a"}, "data": data}));
        json!({"objects": [{"policy": "apply", "object": object}]})
    };
    for (answer, message) in [
        (stamps, "keep changing while nothing else does"),
        (counts, "keep changing while nothing else does"),
        (wanders, "after 4 rounds"),
    ] {
        let mut life = Life::of_job(json!({}));
        life.settle();
        life.supervisor("guest", answer);
        life.settle();
        let writes = life.record().serial;
        life.pass(600);
        assert!(life.said("SupervisorFailed")[0].contains(message));
        assert_eq!((life.phase(), life.record().serial), ("Running", writes));
    }
}

#[test]
fn a_broken_supervisor_stops_nothing_and_holds_only_a_new_attempt() {
    for (failure_policy, phase) in [("Fail", ""), ("Ignore", "Running")] {
        let mut life = Life::of_job(json!({"backoffLimit": 1}));
        life.settle();
        let crash = |_: &Value| Err(Fault::Crashed("trap".to_owned()));
        life.supervisor_with("broken", json!({"failurePolicy": failure_policy}), crash);
        life.pass(3600);
        assert_eq!(life.phase(), "Running");
        life.fail();
        assert_eq!((life.phase(), &life.status()["failed"]), (phase, &json!(1)));
        assert_eq!(life.message().ends_with("[PolicyFault]"), failure_policy == "Fail");
    }
}

#[test]
fn a_patch_that_breaks_the_cluster_is_a_fault_and_decides_nothing() {
    for path in ["/spec/headGroupSpec/template", "/metadata/name", "/spec/none"] {
        let mut life = Life::of_job(json!({}));
        life.supervisor(
            "guest",
            move |_| json!({"retry": {"kind": "free", "patch": [{"op": "remove", "path": path}]}}),
        );
        life.settle();
        life.fail();
        assert_eq!(life.phase(), "Failed");
        assert!(life.said("SupervisorFailed")[0].contains("retry.patch"), "{path}");
    }
}

#[test]
fn only_the_last_answers_are_remembered() {
    let mut life = Life::of_job(json!({}));
    life.supervisor("chatty", |view| {
        let key = &view["resource"]["metadata"]["annotations"]["say"];
        json!({"calls": [{"key": "always", "endpoint": "hook"}, {"key": key, "endpoint": "hook"}]})
    });
    for number in 0..40 {
        life.edit(json!({"metadata": {"annotations": {"say": number.to_string()}}}));
        while !life.due_calls().is_empty() {
            life.answer(200, "");
        }
    }
    let calls = &life.record().guests["chatty"].calls;
    assert_eq!((calls.len(), &*calls[0].key, &*calls[1].key), (32, "always", "9"));
}
