//! The player, with scripted guests. `host/runtime/tests/host_scenarios.rs` plays the built-in modes.

use std::sync::Arc;

use rayprism_api::guest::{Fault, JobView, Phase, Plan, Retry, Snapshot};
use rayprism_api::{JobStatus, Json, Kind, RayPolicySpec, Reason, yaml};
use serde_json::{Value, json};

use super::matching::{differences, fits};
use super::{Guests, Scenario, UnderTest, play};
use crate::policy::{Policy, PolicyState};
use crate::testing::guests::{ScriptedMode, ScriptedPolicy};

/// Has the host submit once the cluster is ready, and follows the job, as HTTPMode does.
fn submit_and_follow(snapshot: &Snapshot) -> Result<Plan, Fault> {
    let mut plan: Plan = Json::of(&json!({"cluster": {"create": []}})).parse("plan").unwrap();
    let status = &mut plan.status;
    status.phase = snapshot.attempt.phase;
    status.job_status = snapshot.ray.job.record().map(|record| record.status);
    match &snapshot.ray.job {
        _ if status.phase.is_final() => {}
        JobView::Found(record) if record.status == JobStatus::Succeeded => status.phase = Phase::Complete,
        JobView::Found(record) if !record.status.is_final() => status.phase = Phase::Running,
        JobView::Found(_) | JobView::Lost => {
            status.phase = Phase::Failed;
            status.reason = Some(Reason::AppFailed);
            status.message = snapshot.ray.job.record().map(|record| record.message.clone());
            status.retry = Retry::NewCluster;
        }
        JobView::NotFound if snapshot.cluster.ready => plan.submit = Some(snapshot.request.clone()),
        _ => {}
    }
    Ok(plan)
}

fn parse(text: &str) -> Result<Scenario, String> {
    let document = yaml::documents(text).unwrap().pop().unwrap_or_default();
    Scenario::parse(document).map_err(|violation| violation.to_string())
}

/// Plays a scenario under one supervisor, which is granted what it declares. A job has the scripted mode.
fn played(extensions: Value, supervisor: fn(&Value) -> Result<Value, Fault>, text: &str) -> Result<(), String> {
    let mut scenario = parse(text)?;
    if !scenario.workload.contains_key("kind") {
        let spec = scenario.workload.entry("spec").or_insert(json!({}));
        spec["submissionMode"] = json!("Mode");
    }
    let guest = ScriptedPolicy::supervising(extensions, supervisor);
    let mut spec = RayPolicySpec::default();
    super::grant(&guest.descriptor.extensions.needs, &mut spec);
    let policy = Policy::new("p", spec, PolicyState::Ready(Arc::new(guest)));
    let guests = Guests {
        modes: &ScriptedMode::new(submit_and_follow),
        policies: vec![Arc::new(policy)],
        under_test: UnderTest::Policy("p"),
    };
    play(&scenario, &guests).map_err(|failure| failure.to_string())
}

#[track_caller]
fn passes(extensions: Value, supervisor: fn(&Value) -> Result<Value, Fault>, text: &str) {
    if let Err(failure) = played(extensions, supervisor, text) {
        panic!("{failure}");
    }
}

fn of_jobs() -> Value {
    json!({"supervises": ["RayJob"]})
}

fn idle(_view: &Value) -> Result<Value, Fault> {
    Ok(json!({}))
}

#[test]
fn a_job_runs_fails_is_retried_and_is_cleaned_up() {
    let text = "
workload: {spec: {backoffLimit: 1, shutdownAfterJobFinishes: true, ttlSecondsAfterFinished: 60}}
steps:
- expect: {phase: Initializing, attempt: 1, cluster: present}
- clusterReady
- expect: {phase: Running, workload: {status: {jobStatus: PENDING}}}
- driverFails: {exitCode: 3, message: boom}
- expect: {phase: Initializing, attempt: 2, failed: 1}
- restartOperator
- clusterReady
- driverSucceeds
- wait: 59
- expect: {phase: Complete, cause: '', cluster: {spec: {workerGroupSpecs: [{groupName: workers}]}}}
- wait: 2s
- expect: {cluster: absent, objects: [{kind: Pod, name: '*', absent: true}]}
- deleteWorkload
- expect: {gone: true, calls: []}";
    passes(of_jobs(), idle, text);
}

#[test]
fn a_job_is_suspended_resumed_and_runs_out_of_time() {
    let text = "
workload: {spec: {shutdownAfterJobFinishes: true, activeDeadlineSeconds: 600}}
steps:
- clusterReady
- driverStarts
- suspend
- expect: {phase: Suspended, cluster: absent}
- resume
- clusterReady
- expect: {phase: Running, attempt: 2, failed: 0}
- wait: 11m
- expect: {phase: Failed, reason: DeadlineExceeded}";
    passes(of_jobs(), idle, text);
}

fn forgive_disruptions(view: &Value) -> Result<Value, Fault> {
    let pods = view["pods"].as_array().cloned().unwrap_or_default();
    if pods.iter().any(|pod| pod["ended"]["disrupted"] == true) {
        return Ok(json!({"retry": {"kind": "free", "delaySeconds": 300}}));
    }
    Ok(json!({}))
}

const EVICTION: &str = "
steps:
- clusterReady
- driverStarts
- evictPod: {role: head}
- expect: {phase: Pending, attempt: 2, failed: 0}
- wait: 5m
- expect: {phase: Initializing, attempt: 2}
- clusterReady
- driverStarts
- killPod: {role: head}
- expect: {phase: Failed, failed: 1}";

#[test]
fn an_eviction_is_told_from_a_kill() {
    let extensions = json!({"supervises": ["RayJob"], "reads": ["pods"]});
    passes(extensions, forgive_disruptions, EVICTION);
}

#[test]
fn a_wrong_retry_rule_fails_with_its_step_and_a_timeline() {
    let failure = played(of_jobs(), idle, EVICTION).unwrap_err();
    for part in [
        "step 4 (expect):",
        r#"phase: expected "Pending", got "Failed""#,
        "failed: expected 0, got 1",
        "step 3 (evictPod)",
        "Running, attempt 1",
    ] {
        assert!(failure.contains(part), "{part} is not in {failure}");
    }
}

#[test]
fn a_call_is_sent_again_until_it_is_answered() {
    let notify = |view: &Value| {
        let call = json!({"key": "ended", "endpoint": "hook", "path": "/jobs", "body": {"phase": view["phase"]}});
        Ok(match (view["result"].is_object(), &view["calls"]["ended"]["body"]) {
            (false, _) => json!({}),
            (true, body) => json!({"calls": [call], "outputs": {"answer": body}}),
        })
    };
    let text = r#"
steps:
- clusterReady
- driverSucceeds
- answerCall: {key: ended, status: 500}
- expect: {calls: [{key: ended, times: 1}]}
- wait: 1m
- dropCall
- wait: 1m
- restartOperator
- answerCall: {body: {id: 7}}
- wait: 1h
- expect:
    outputs: {answer: '{"id":7}'}
    calls: [{key: 'end*', endpoint: hook, method: POST, path: /jobs, body: {phase: Complete}, times: 4}]"#;
    passes(json!({"supervises": ["RayJob"], "calls": ["hook"]}), notify, text);
}

#[test]
fn a_job_is_held_by_a_lookup_and_by_a_child() {
    let gate = |view: &Value| {
        let lookups = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "gate"}]);
        if view["lookups"][0]["objects"][0]["data"]["open"] != "yes" {
            return Ok(json!({"lookups": lookups, "hold": "shut"}));
        }
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "prepare"},
            "spec": {"template": {"spec": pod}}});
        let hold = (view["objects"][0]["object"]["status"]["succeeded"] != 1).then_some("preparing");
        Ok(json!({"lookups": lookups, "hold": hold, "objects": [{"policy": "createOnce", "object": job}]}))
    };
    let extensions = json!({
        "supervises": ["RayJob"],
        "looksUp": [{"apiVersion": "v1", "kind": "ConfigMap"}],
        "creates": [{"apiVersion": "batch/v1", "kind": "Job"}],
    });
    let text = "
objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: gate}, data: {open: 'no'}}]
steps:
- expect: {phase: Pending, attempt: 1, cause: HeldBySupervisor, message: shut, cluster: absent}
- patch: {kind: ConfigMap, name: gate, merge: {data: {open: 'yes'}}}
- expect: {message: preparing, objects: [{kind: Job, name: prepare, has: {status: {active: 1}}}]}
- childSucceeds
- expect: {phase: Initializing, attempt: 1, objects: [{kind: Job, name: prepare}]}
- deleteWorkload
- expect: {gone: true, objects: [{kind: Job, name: '*', absent: true}, {kind: ConfigMap, name: gate}]}";
    passes(extensions, gate, text);
}

#[test]
fn a_child_of_each_kind_ends_by_its_step() {
    let spawn = |_: &Value| {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]});
        let job = json!({"entrypoint": "run", "clusterSelector": {"ray.io/cluster": "other"}});
        let children = [
            ("v1", "Pod", pod.clone()),
            ("batch/v1", "Job", json!({"template": {"spec": pod}})),
            ("ray.io/v1", "RayJob", job),
        ];
        let wanted = children.map(|(version, kind, spec)| {
            let object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "c"}, "spec": spec});
            json!({"policy": "createOnce", "object": object})
        });
        Ok(json!({"objects": wanted}))
    };
    let kinds = json!([Kind::POD, Kind::JOB, Kind::RAY_JOB]);
    let text = "
steps:
- childFails: {kind: Job, exitCode: 3}
- childSucceeds: {kind: RayJob, outputs: {score: '9'}}
- childFails
- expect:
    objects:
    - {kind: Job, name: c, has: {status: {failed: 1, conditions: [{type: Failed}]}}}
    - {kind: RayJob, name: c, has: {status: {jobDeploymentStatus: Complete, outputs: {score: '9'}}}}
    - {kind: Pod, name: c, has: {status: {phase: Failed}}}";
    passes(json!({"supervises": ["RayJob"], "creates": kinds}), spawn, text);
}

#[test]
fn a_silent_log_ends_the_attempt() {
    let watchdog = |view: &Value| {
        let grew_at = view["activity"]["log"]["grewAt"].as_i64().unwrap_or(i64::MAX);
        let is_stalled = view["now"].as_i64().unwrap() - grew_at >= 600_000;
        Ok(json!({"end": is_stalled.then(|| json!({"cause": "Stalled", "message": "no output"}))}))
    };
    let text = "
steps:
- clusterReady
- driverStarts
- wait: 8m
- activity: {logBytes: 10}
- wait: 10m
- expect: {phase: Running}
- wait: 1m
- expect: {phase: Failed, cause: Stalled, message: no output}";
    passes(json!({"supervises": ["RayJob"], "reads": ["log"]}), watchdog, text);
}

#[test]
fn an_idle_cluster_is_suspended() {
    let reaper = |view: &Value| {
        let is_idle = view["activity"]["drivers"]["lastEndedAt"].is_i64();
        Ok(json!({"cluster": is_idle.then_some("suspend"), "state": {"seen": true}}))
    };
    let text = "
workload: {kind: RayCluster}
steps:
- expect: {phase: Pending, state: {seen: true}}
- clusterReady
- driverStarts
- wait: 1d
- expect: {phase: Ready}
- driverSucceeds
- wait: 1m
- expect: {phase: Suspended, objects: [{kind: Pod, name: '*', absent: true}]}";
    passes(
        json!({"supervises": ["RayCluster"], "reads": ["drivers"]}),
        reaper,
        text,
    );
}

#[test]
fn a_service_becomes_ready_is_upgraded_and_goes() {
    let report = |view: &Value| Ok(json!({"outputs": {"app": view["activity"]["applications"][0]}}));
    let text = "
workload: {kind: RayService}
steps:
- expect: {phase: Pending}
- clusterReady
- wait: 1m
- expect: {phase: Ready, outputs: {app: app}}
- edit: {spec: {rayClusterConfig: {rayVersion: 2.53.0}}}
- clusterReady
- wait: 10m
- expect: {phase: Ready, cluster: {spec: {rayVersion: 2.53.0}}}
- deleteWorkload
- expect: {gone: true, objects: [{kind: RayCluster, name: '*', absent: true}]}";
    passes(
        json!({"supervises": ["RayService"], "reads": ["applications"]}),
        report,
        text,
    );
}

#[test]
fn a_job_runs_on_a_selected_cluster() {
    let text = "
workload: {spec: {clusterSelector: {ray.io/cluster: shared}}}
objects:
- apiVersion: ray.io/v1
  kind: RayCluster
  metadata: {name: shared}
  spec: {headGroupSpec: {template: {spec: {containers: [{name: ray, image: ray}]}}}}
steps: [driverSucceeds, expect: {phase: Complete, cluster: {metadata: {name: shared}}}]";
    passes(of_jobs(), idle, text);
}

#[test]
fn a_fault_fails_unless_it_is_expected() {
    let broken = |_: &Value| Err(Fault::Reported("oops".to_owned()));
    let failure = played(of_jobs(), broken, "steps: [expect: {phase: Pending}]").unwrap_err();
    assert!(failure.contains("unexpected fault of RayPolicy p: the guest reported an error: oops"));

    let text = "steps: [expect: {fault: oops}, wait: 1h, expect: {events: [{reason: SupervisorFailed, times: 1}]}]";
    passes(of_jobs(), broken, text);
    let failure = played(of_jobs(), idle, text).unwrap_err();
    assert!(failure.contains("fault: expected one that contains"), "{failure}");
}

#[test]
fn a_life_that_never_settles_is_an_error() {
    let churn = |view: &Value| {
        let is_live = view["objects"][0]["state"] == "live";
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}});
        Ok(json!({"objects": [{"policy": if is_live { "delete" } else { "apply" }, "object": object}]}))
    };
    let extensions = json!({"supervises": ["RayJob"], "creates": [{"apiVersion": "v1", "kind": "ConfigMap"}]});
    let failure = played(extensions, churn, "steps: [expect: {phase: Initializing}]").unwrap_err();
    assert!(failure.contains("never settles"), "{failure}");
}

#[test]
fn bad_scenarios_name_their_mistake() {
    for (steps, mistake) in [
        ("clusterRedy", "step 1: unknown variant `clusterRedy`"),
        ("driverFails: {code: 1}", "unknown field `code`"),
        ("expect: {fase: Running}", "fase: unknown field"),
        ("expect: {objects: [{kind: Job, name: a, haz: {}}]}", "haz"),
        ("expect: {cluster: gone}", "must be absent, present"),
        ("expect", "names nothing"),
        ("expect: {events: []}", "expect.events names nothing"),
        ("expect: {reason: null}", "expect.reason names nothing"),
        ("{suspend: {}, resume: {}}", "one key"),
        ("wait: soon", "must be a duration"),
        ("wait: -1", "must be a duration"),
        ("wait: 31d", "30 days in all"),
        ("driverStarts", "clusterReady must come first"),
        ("answerCall: {key: k}", "no call that is under way fits"),
        ("evictPod: {group: gpus}", "there is no such Pod"),
        ("killPod: {role: head}", "Ray does not run in Pod"),
        ("childFails", "no unfinished child fits"),
        ("delete: {kind: ConfigMap, name: c}", "there is no ConfigMap c"),
        ("apply: {kind: ConfigMap}", "needs apiVersion"),
        ("edit: {metadata: 3}", "metadata must be a map"),
    ] {
        let text = format!("steps:\n- {steps}\n- expect: {{gone: false}}");
        let failure = played(of_jobs(), idle, &text).unwrap_err();
        assert!(failure.contains(mistake), "{steps}: {failure}");
    }
    for (text, mistake) in [
        ("", "must be a map"),
        ("steps: [clusterReady]", "no expect step"),
        ("{step: [], steps: []}", "step: unknown field"),
    ] {
        let failure = parse(text).unwrap_err();
        assert!(failure.contains(mistake), "{text}: {failure}");
    }
}

#[test]
fn a_star_stands_for_any_run_of_characters() {
    for (pattern, is_fit) in [
        ("a-*-c", true),
        ("*", true),
        ("*b*", true),
        ("a-b-*-c", false),
        ("a-b", false),
    ] {
        assert_eq!(fits(pattern, "a-b-c"), is_fit, "{pattern}");
    }
}

#[test]
fn only_what_a_part_names_is_compared() {
    let actual = json!({"list": [{"name": "a", "size": 1}, {"name": "b", "size": 2}], "words": ["x", "y"]});
    for (part, expected) in [
        (
            json!({"list": [{"name": "b", "size": 2.0}], "other": null, "none": []}),
            None,
        ),
        (
            json!({"list": [{"name": "b", "size": 2, "x": 1}]}),
            Some("it.list[1].x: expected 1, got nothing"),
        ),
        (
            json!({"list": [{"name": "b"}, {"name": "a"}]}),
            Some(r#"it.list: expected another item, with {"name":"a"}"#),
        ),
        (
            json!({"words": ["x"]}),
            Some(r#"it.words: expected ["x"], got ["x","y"]"#),
        ),
    ] {
        assert_eq!(differences("it", &part, &actual), Vec::from_iter(expected));
    }
}
