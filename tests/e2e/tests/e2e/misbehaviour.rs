//! A guest that misbehaves harms only its own job, and does not trap even that.

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of, record};
use crate::manifests::*;

fn rogue_job(name: &str, deed: &str) -> Value {
    job(name, "RogueMode", "true", unschedulable(head_only()))
        .with(json!({"shutdownAfterJobFinishes": true}))
        .annotated("rogue/do", deed)
}

fn object(api_version: &str, kind: &str, metadata: Value) -> String {
    format!(
        "object {}",
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
    )
}

pub fn each_misdeed_is_stopped_with_its_cause_and_nothing_is_applied(lab: &Lab) {
    // `mode install` would insist on the kinds that two of the misdeeds must lack.
    lab.apply_mode("RogueMode", json!({"source": {"file": component("rogue")}}));
    lab.kubectl(&["create", "configmap", "precious", "--from-literal=owner=someone"]);
    lab.apply(&job_on_shared("warm-up", "HTTPMode", "true"));
    lab.job_succeeds("warm-up");
    let objects = || [Kind::CONFIG_MAP, Kind::SECRET, Kind::ROLE_BINDING].map(|kind| lab.list(&kind));
    let before = objects();

    let misdeeds = [
        ("loop", "loop".to_owned(), "the guest was stopped"),
        ("memory", "allocate".to_owned(), "limits.memory"),
        ("stack", "recurse".to_owned(), "overflowed its stack"),
        ("panic", "panic out of cheese".to_owned(), "out of cheese"),
        ("huge", "bytes 9000000".to_owned(), "limits.planSize"),
        ("flood", "log".to_owned(), "logged more than"),
        ("json", "object {".to_owned(), "not valid JSON"),
        (
            "elsewhere",
            object("v1", "ConfigMap", json!({"name": "x", "namespace": "default"})),
            "not the job's",
        ),
        ("secret", object("v1", "Secret", json!({"name": "x"})), "allowedKinds"),
        (
            "binding",
            object("rbac.authorization.k8s.io/v1", "RoleBinding", json!({"name": "x"})),
            "allowedKinds",
        ),
        (
            "theft",
            object("v1", "ConfigMap", json!({"name": "precious"})),
            "belongs to someone else",
        ),
    ];
    lab.apply(&list(misdeeds.iter().map(|(name, deed, _)| rogue_job(name, deed))));
    lab.apply(&job_on_shared("bystander", "HTTPMode", "true"));
    lab.job_succeeds("bystander");

    for (name, _, cause) in &misdeeds {
        assert_eq!(
            condition(&lab.job_saying(name, cause)["status"], "ModeHealthy")["status"],
            "False"
        );
    }
    assert_eq!(objects(), before);
    assert_eq!(
        lab.list(&Kind::RAY_CLUSTER).iter().map(name_of).collect::<Vec<_>>(),
        [SHARED]
    );
    assert_contains(lab.rayprism(&["explain", "panic"]), "rayprism mode capture panic");

    lab.patch("rayjob", "loop", json!({"spec": {"suspend": true}}));
    lab.patch("rayjob", "panic", json!({"spec": {"activeDeadlineSeconds": 1}}));
    lab.job_in("loop", "Suspended");
    lab.job_fails("panic", "DeadlineExceeded");
    lab.kubectl(&["delete", "rayjobs", "--all", "--wait=false"]);
    lab.until_true("the jobs to go", || lab.list(&Kind::RAY_JOB).is_empty());
}

#[test]
fn another_modes_job_overtakes_those_of_a_slow_guest() {
    // The guest takes both cores.
    let mut lab = Lab::alone("spinning");
    lab.start_operator(&[]);
    let limits = json!({"fuel": 15_000_000_000_u64, "timeoutMilliseconds": 60_000});
    lab.apply_mode(
        "RogueMode",
        json!({"source": {"file": component("rogue")}, "limits": limits}),
    );
    // More than the 16 passes that run at once. They are pinned first, so that all are then due together.
    let names: Vec<_> = (0..40).map(|index| format!("spinning-{index}")).collect();
    lab.apply(&list(names.iter().map(|name| job_on_shared(name, "RogueMode", "true"))));
    for name in &names {
        lab.job_saying(name, "rogue-version-1");
    }
    lab.kubectl(&["annotate", "rayjobs", "--all", "rogue/do=loop"]);

    lab.apply(&job("bystander", "HTTPMode", "true", unschedulable(head_only())));
    lab.head();
    let is_stopped = |job: &&Value| condition(&job["status"], "ModeHealthy")["status"] == "False";
    // Had it waited in line, all but the last 15 calls would have been stopped before its first reconcile.
    let stopped = lab.list(&Kind::RAY_JOB).iter().filter(is_stopped).count();
    assert!(stopped < names.len() / 2, "{stopped} calls came before the bystander");
    lab.until_true("a call to be stopped", || {
        lab.list(&Kind::RAY_JOB).iter().any(|job| is_stopped(&job))
    });
    // The remaining calls would hold up the clean-up.
    lab.kubectl(&["annotate", "rayjobs", "--all", "rogue/do-"]);
    lab.start_operator(&[]);
}

#[test]
fn a_pin_that_the_job_was_not_given_does_not_count() {
    let lab = Lab::new("forged");
    lab.apply(&job_on_shared("early", "HTTPMode", "true"));
    let early = record(&lab.job_in("early", "Initializing"));
    lab.install_rogue(&component("rogue"), &["--as", "HTTPMode"]);
    lab.apply(&job_on_shared("late", "HTTPMode", "true"));
    let mut forged = record(&lab.job_saying("late", "rogue-version-1"));
    forged["revision"] = early["revision"].clone();
    forged["seal"] = early["seal"].clone();
    lab.kubectl(&[
        "annotate",
        "--overwrite",
        "rayjob",
        "late",
        &format!("rayprism.dev/attempt={forged}"),
    ]);

    lab.job_saying("late", "which the operator did not give it");
    assert_eq!(condition(&lab.job("early")["status"], "ModeHealthy")["status"], "True");
    lab.rayprism(&["mode", "repin", "late"]);
    lab.job_saying("late", "rogue-version-1");
}
