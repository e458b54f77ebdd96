//! Holding, ending and retrying attempts, and acting on a cluster.

use std::sync::Arc;

use rayprism_api::{JobStatus, Violation};
use serde_json::{Value, json};

use super::given::{Life, config_map};
use crate::policy::PolicyState;
use crate::testing::guests::ScriptedPolicy;
use crate::testing::with;

const IMAGE: &str = "/spec/headGroupSpec/template/spec/containers/0/image";

fn image(life: &Life) -> &Value {
    life.all("RayCluster")[0].pointer(IMAGE).unwrap()
}

/// Retries for free, each time with a plus added to the head's image.
fn grow(view: &Value) -> Value {
    let image = view["cluster"].pointer(IMAGE).unwrap().as_str().unwrap();
    json!({"retry": {"kind": "free", "patch": [{"op": "replace", "path": IMAGE, "value": format!("{image}+")}]}})
}

#[test]
fn a_hold_lasts_until_what_was_looked_up_changes() {
    let mut life = Life::of_job(json!({}));
    life.supervisor("data", |view| {
        let is_there = view["lookups"][0]["objects"][0].is_object();
        json!({"lookups": [with(config_map(), json!({"name": "ready"}))], "hold": (!is_there).then_some("no data yet")})
    });
    life.supervisor("other", |_| json!({}));
    life.settle();
    assert_eq!(life.message(), "Held by RayPolicy data: no data yet [HeldBySupervisor]");
    assert!(life.all("RayCluster").is_empty());

    life.put(with(config_map(), json!({"metadata": {"name": "ready"}})));
    assert_eq!(life.phase(), "Running");
    assert!(life.record().guests.is_empty());
}

#[test]
fn a_supervisor_that_saves_nothing_costs_no_record_and_is_not_called_for_the_same_view() {
    let mut life = Life::of_job(json!({}));
    let views = life.supervisor("quiet", |_| json!({}));
    life.settle();
    life.pass(600);
    life.edit(json!({"status": {"dashboardURL": ""}}));

    let phases: Vec<_> = views.lock().iter().map(|view| view["phase"].clone()).collect();
    assert_eq!(phases, ["Pending", "Initializing", "Running"]);
    assert!(life.workload()["metadata"]["annotations"]["rayprism.dev/supervision"].is_null());
}

#[test]
fn an_attempt_is_ended_at_the_time_asked_for_and_then_retried_as_any_other() {
    let mut life = Life::of_job(json!({"backoffLimit": 1}));
    let views = life.supervisor("watchdog", |view| {
        let Some(started) = view["attempt"]["startedAt"].as_i64() else {
            return json!({});
        };
        let due = started + 60_000;
        let end = (view["now"].as_i64().unwrap() >= due).then(|| json!({"cause": "Stalled", "message": "too slow"}));
        json!({"end": end, "wakeAt": due, "message": "Watching."})
    });
    life.settle();
    life.pass(59);
    assert_eq!(
        (life.phase(), life.message()),
        ("Running", "RayPolicy watchdog: Watching.")
    );
    life.pass(1);
    assert_eq!((life.phase(), &life.status()["failed"]), ("Running", &json!(1)));
    life.pass(60);
    assert_eq!(
        life.message(),
        "Ended by RayPolicy watchdog as Stalled: too slow [EndedBySupervisor]"
    );

    let last = views.lock().last().cloned().unwrap();
    assert_eq!(
        (&last["phase"], &last["result"]["cause"]),
        (&json!("Failed"), &json!("Stalled"))
    );
    assert_eq!(last["attempts"][0]["cause"], "Stalled");
}

#[test]
fn a_job_with_no_room_for_its_record_is_ended_all_the_same() {
    let mut life = Life::of_job(json!({}));
    life.settle();
    life.has_room_for_records = false;
    life.supervisor("budget", |_| json!({"end": {"cause": "OverBudget"}}));
    life.settle();
    assert_eq!(life.phase(), "Failed");
}

#[test]
fn an_attempt_keeps_its_number_when_its_record_is_wiped() {
    let mut life = Life::of_job(json!({}));
    let views = life.supervisor("once", |view| {
        let end = (view["phase"] == "Running" && view["attempt"]["number"] == 1).then(|| json!({"cause": "Stalled"}));
        json!({"end": end, "retry": {"kind": "free"}})
    });
    life.settle();
    let cluster = life.status()["rayClusterName"].clone();
    life.edit(json!({"metadata": {"annotations": {"rayprism.dev/attempt": null}}}));
    life.restart_operator();
    assert_eq!((life.phase(), &life.status()["rayClusterName"]), ("Running", &cluster));
    assert_eq!(views.lock().last().unwrap()["attempt"]["number"], 2);
}

#[test]
fn an_end_before_the_start_fails_the_job_whatever_its_backoff_limit() {
    let mut life = Life::of_job(json!({"backoffLimit": 3}));
    life.supervisor(
        "after",
        |_| json!({"end": {"cause": "UpstreamFailed", "message": "a has failed"}}),
    );
    life.settle();
    assert_eq!(
        (life.phase(), &life.status()["reason"]),
        ("Failed", &json!("SubmissionFailed"))
    );
    assert!(life.all("RayCluster").is_empty());
}

#[test]
fn the_last_answer_decides_a_retry() {
    for (backoff_limit, answers, phase, failed) in [
        (0, vec!["free"], "Running", 0),
        (0, vec!["counted"], "Failed", 1),
        (1, vec!["counted"], "Running", 1),
        (1, vec!["none"], "Failed", 1),
        (1, vec!["none", "free"], "Running", 0),
        (1, vec!["free", "none"], "Failed", 1),
    ] {
        let mut life = Life::of_job(json!({"backoffLimit": backoff_limit}));
        for kind in answers.clone() {
            life.supervisor(kind, move |_| json!({"retry": {"kind": kind}}));
        }
        let views = life.supervisor("last", |_| json!({}));
        life.settle();
        life.fail();
        assert_eq!(
            (life.phase(), &life.status()["failed"]),
            (phase, &json!(failed)),
            "{answers:?}"
        );

        let views = views.lock();
        let asked = views.iter().find(|view| view["failure"].is_object()).unwrap();
        let failure = &asked["failure"];
        assert_eq!(failure["retry"]["kind"], *answers.last().unwrap());
        assert_eq!(
            (&failure["cause"], &failure["exitCode"]),
            (&json!("Application"), &json!(3))
        );
        assert_eq!(asked["earlier"].as_array().unwrap().len(), answers.len());
    }
}

#[test]
fn no_supervisor_undoes_a_deadline_or_retries_for_free_for_ever() {
    let mut life = Life::of_job(json!({"activeDeadlineSeconds": 10}));
    life.supervisor("eager", |_| json!({"retry": {"kind": "free"}}));
    life.settle();
    life.pass(10);
    assert_eq!(life.status()["reason"], "DeadlineExceeded");

    life = Life::of_job(json!({}));
    life.supervisor("eager", |_| json!({"retry": {"kind": "free"}}));
    life.settle();
    for _ in 0..100 {
        life.fail();
    }
    assert_eq!(life.phase(), "Running");
    life.fail();
    assert_eq!(life.phase(), "Failed");
}

#[test]
fn a_retrys_delay_outlasts_a_restart() {
    let mut life = Life::of_job(json!({}));
    life.supervisor("slow", |_| json!({"retry": {"kind": "free", "delaySeconds": 30}}));
    life.settle();
    life.fail();
    life.pass(29);
    life.restart_operator();
    assert!(life.message().ends_with("as RayPolicy slow has chosen. [RetryDelayed]"));
    assert!(life.all("RayCluster").is_empty());
    life.pass(1);
    assert_eq!(life.phase(), "Running");
}

#[test]
fn patches_add_up_until_a_policy_denies_one_or_the_author_edits_the_cluster() {
    let mut life = Life::of_job(json!({}));
    life.supervisor("grow", grow);
    let cap = ScriptedPolicy::new(|subject| {
        let is_over = subject
            .cluster
            .as_ref()
            .is_some_and(|cluster| cluster.contains("ray+++"));
        Ok(Vec::from_iter(
            is_over.then(|| Violation::new("cluster.spec", "too large")),
        ))
    });
    life.policy("cap", json!({}), cap);
    life.settle();
    for expected in ["ray+", "ray++", "ray++"] {
        life.fail();
        assert_eq!((life.phase(), image(&life)), ("Running", &json!(expected)));
    }
    assert_eq!(
        life.said("RetryPatchDropped"),
        ["The next attempt runs without the patch of RayPolicy grow. RayPolicy cap: spec.rayClusterSpec: too large"]
    );

    let head = json!({"template": {"spec": {"containers": [{"name": "ray", "image": "new"}]}}});
    life.edit(json!({"spec": {"rayClusterSpec": {"headGroupSpec": head}}}));
    life.fail();
    assert_eq!(image(&life), "new+");
}

#[test]
fn a_job_in_a_queue_is_retried_without_the_patch() {
    let mut life = Life::of_job(json!({}));
    life.supervisor("grow", grow);
    life.edit(json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "q"}}}));
    life.fail();
    assert_eq!((life.phase(), image(&life)), ("Running", &json!("ray")));
    assert_eq!(life.said("RetryPatchDropped").len(), 1);
}

#[test]
fn a_failure_waits_a_minute_for_a_policy_that_is_loading() {
    for (loads_in_time, phase) in [(true, "Running"), (false, "Failed")] {
        let mut life = Life::of_job(json!({}));
        life.supervisor("recovery", |_| json!({"retry": {"kind": "free"}}));
        life.settle();
        let loaded = life.policies.0[0].clone();
        Arc::make_mut(&mut life.policies.0[0]).state = PolicyState::Loading;
        life.fail();
        life.pass(59);
        assert_eq!(life.status()["failed"], 0);
        if loads_in_time {
            life.policies.0[0] = loaded;
        }
        life.pass(1);
        assert_eq!(life.phase(), phase);
    }
}

#[test]
fn a_policy_that_is_not_enforced_says_what_it_would_do_and_does_nothing() {
    for (action, warns) in [("Warn", true), ("Audit", false)] {
        let mut life = Life::of_job(json!({}));
        life.supervisor_with("trial", json!({"action": action}), |_| {
            let object = with(config_map(), json!({"metadata": {"name": "made"}}));
            Ok(json!({
                "hold": "not yet",
                "end": {"cause": "Stalled"},
                "retry": {"kind": "free"},
                "calls": [{"key": "a", "endpoint": "hook"}],
                "objects": [{"policy": "apply", "object": object}],
                "outputs": {"a": "b"},
            }))
        });
        life.settle();
        assert_eq!(life.phase(), "Running");
        life.fail();
        assert_eq!(life.phase(), "Failed");
        assert_eq!(life.record(), Default::default());
        assert!(life.all("ConfigMap").is_empty() && life.due_calls().is_empty());

        let would = "RayPolicy trial: it would retry for free, and write 1 object(s), and send the call a";
        assert_eq!(life.policy_failures(), [would]);
        let has_warned_of_hold = life.said("PolicyWarning").concat().contains("hold the job (not yet)");
        assert_eq!(has_warned_of_hold, warns);
    }
}

#[test]
fn only_a_finished_jobs_cluster_is_deleted() {
    let mut life = Life::of_job(json!({}));
    life.supervisor("idle", |_| json!({"cluster": "delete"}));
    life.settle();
    assert_eq!(life.all("RayCluster").len(), 1);
    life.end_in_ray(JobStatus::Succeeded, "");
    assert_eq!((life.phase(), life.all("RayCluster").len()), ("Complete", 0));
}

#[test]
fn a_cluster_is_suspended_or_deleted_and_gets_its_outputs() {
    let mut life = Life::of_cluster();
    life.supervisor("idle", |view| {
        let action = &view["resource"]["metadata"]["annotations"]["do"];
        json!({"cluster": action, "outputs": {"phase": view["phase"]}})
    });
    life.edit(json!({"metadata": {"annotations": {"do": "suspend"}}}));
    life.pass(5);
    assert_eq!(
        life.said("SuspendedByPolicy"),
        ["RayPolicy idle chose to suspend RayCluster work"]
    );
    assert_eq!(life.status()["outputs"], json!({"phase": "Suspended"}));
    assert!(life.all("Pod").is_empty());

    life.edit(json!({"metadata": {"annotations": {"do": "delete"}}}));
    assert!(!life.exists());
}
