//! What the operator does for supervisors beyond Kubernetes: their calls, and their questions about Ray's activity.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use rayprism_api::keys;
use rayprism_api::object::{Kind, Meta, ObjectRef};
use rayprism_api::supervision::{Activity, CallState, SupervisionRecord};
use rayprism_runtime::Role;
use serde_json::{Value, json};

use crate::endpoint::Conduct;
use crate::policies::{named, template};
use crate::run::{OPERATOR_NAMESPACE, pass_time};
use crate::safeguard_stories::killed_at_each_write;
use crate::service_stories::serving;
use crate::services::the_service;
use crate::stories::{restart_operator, story, until_running, wait};
use crate::world::{NAMESPACE, Shared, World, is_deleting, is_final, text, uid};

const POLICY: &str = "notify";
const URL: &str = "https://hooks.test/s3cret";
/// An operator that is killed stays away for up to 20 s, and then loads its guests.
const RESTART_SECONDS: u64 = 25;

fn the_job() -> ObjectRef {
    Kind::RAY_JOB.named(NAMESPACE, "a")
}

/// Fails unless that holds within that many seconds.
async fn expect(world: &Shared, seconds: u64, what: &str, holds: impl Fn(&World) -> bool) {
    pass_time(world, seconds, |world| holds(world)).await;
    let world = world.lock();
    assert!(holds(&world), "expected that {what}\n{}", world.trace.join("\n"));
}

/// Installs the supervisor of that package, and grants it all that any supervisor of these stories needs.
async fn install(world: &Shared, guest: &str, config: Value) {
    {
        let world = &mut *world.lock();
        let source = world.upload_package(Role::Policy, guest);
        let data = json!({"url": ByteString(format!("{URL}\n").into()), "token": ByteString("t0ken\n".into())});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": data});
        let hook = Kind::SECRET.named(OPERATOR_NAMESPACE, "hook");
        world.create(&hook, secret).unwrap();

        let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap"});
        let spec = json!({
            "source": source,
            "config": config,
            "readableKinds": [config_map],
            "allowedKinds": [config_map, {"apiVersion": "batch/v1", "kind": "Job"}],
            "endpoints": [{"name": "hook", "secretName": "hook"}],
        });
        world.create(&named(POLICY), json!({"spec": spec})).unwrap();
    }
    let has_loaded = |world: &World| world.get(&named(POLICY)).unwrap()["status"]["revision"].is_string();
    expect(world, 20, "the policy loads", has_loaded).await;
}

/// Installs a supervisor that makes a call under each key, when a workload is in that phase.
async fn install_caller(world: &Shared, phase: &str, keys: &[&str]) {
    let call = |key: &&str| json!({"key": key, "endpoint": "hook", "path": format!("/{key}"), "body": {"is": key}});
    let calls = Vec::from_iter(keys.iter().map(call));
    let config = json!({"phase": phase, "actions": {"calls": calls}});
    install(world, "rogue-supervisor", config).await;
}

async fn run_job(world: &Shared, mut spec: Value) -> ObjectRef {
    spec["submissionMode"] = json!("HTTPMode");
    world.lock().add_job("a", json!({"spec": spec}));
    until_running(world, "a").await;
    the_job()
}

impl World {
    fn idempotency_key(&self, workload: &ObjectRef, key: &str) -> String {
        format!("{}/{POLICY}/{key}", uid(&self.get(workload).unwrap()))
    }

    fn has_saved_answer(&self, workload: &ObjectRef, key: &str) -> bool {
        let metadata: Meta = serde_json::from_value(self.get(workload).unwrap()["metadata"].clone()).unwrap();
        let record = SupervisionRecord::unverified(&metadata).unwrap_or_default();
        let state = record
            .guests
            .get(POLICY)
            .and_then(|guest| guest.call_states().remove(key));
        matches!(state, Some(CallState::Answered(answer)) if answer.status == 200 && answer.body == "thanks")
    }

    fn has_lost_its_clusters(&self) -> bool {
        let clusters = self.all(&Kind::RAY_CLUSTER);
        clusters.iter().all(|(_, cluster)| is_deleting(cluster))
    }

    /// Returns what the guest `activity-probe` was last told about the job.
    fn probed_activity(&self) -> Option<Activity> {
        serde_json::from_str(text(&self.job("a")["status"]["outputs"]["activity"])).ok()
    }
}

#[test]
fn each_call_arrives_in_order_and_under_one_key_whatever_fails() {
    killed_at_each_write(
        async |world| {
            install_caller(world, "Complete", &["first", "second"]).await;
            let conduct = [Conduct::Fail, Conduct::LoseAnswer, Conduct::Hang, Conduct::Accept];
            world.lock().endpoint.next = conduct.into_iter().chain([Conduct::LoseAnswer]).collect();
            run_job(world, json!({"entrypoint": "succeed 5"})).await
        },
        async |world, job| {
            let are_saved = |world: &World| ["first", "second"].iter().all(|key| world.has_saved_answer(&job, key));
            expect(world, 120, "both answers are saved", are_saved).await;
            let sent = world.lock().endpoint.requests.len();
            wait(world, 120).await;

            let world = world.lock();
            let requests = &world.endpoint.requests;
            assert_eq!(requests.len(), sent, "{requests:#?}");
            for request in requests {
                let key = request.url.strip_prefix(&format!("{URL}/")).unwrap();
                assert_eq!(request.key, world.idempotency_key(&job, key));
                assert_eq!(request.body, Some(json!({"is": key}).to_string()));
                assert_eq!(request.authorization, "Bearer t0ken");
            }
            let first_accepted = world.endpoint.first_accepted(&world.idempotency_key(&job, "first"));
            let second_sent = requests.iter().position(|request| request.url.ends_with("second"));
            assert!(first_accepted.unwrap() < second_sent.unwrap(), "{requests:#?}");
        },
    );
}

#[test]
fn a_call_that_is_answered_is_sent_once_for_a_service_too() {
    story(async |world| {
        install_caller(world, "Ready", &["up"]).await;
        serving(world, json!({})).await;
        restart_operator(world).await;
        let world = world.lock();
        assert!(world.has_saved_answer(&the_service(), "up"));
        // The service's cluster has an owner, and so is not supervised.
        assert_eq!(world.endpoint.requests.len(), 1);
    });
}

#[test]
fn a_call_that_keeps_failing_gets_a_warning_without_its_url() {
    story(async |world| {
        install_caller(world, "Running", &["started"]).await;
        world.lock().endpoint.usual = Conduct::Hang;
        run_job(world, json!({"entrypoint": "succeed 1000"})).await;
        let warns = |world: &World| !world.notes("CallFailed").is_empty();
        expect(world, 60, "the job gets a warning", warns).await;
        let world = world.lock();
        assert!(world.notes("CallFailed")[0].contains("no answer within 10 s"));
        let everything = format!("{:?} {}", world.events, world.job("a"));
        assert!(!everything.contains("s3cret") && !everything.contains("t0ken"));
    });
}

#[test]
fn a_job_that_deletes_itself_loses_its_cluster_at_once_and_goes_after_its_call() {
    killed_at_each_write(
        async |world| {
            install_caller(world, "Complete", &["done"]).await;
            world.lock().endpoint.usual = Conduct::Fail;
            let rule = json!({"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": 0}});
            let strategy = json!({"deletionRules": [rule]});
            run_job(world, json!({"entrypoint": "succeed 5", "deletionStrategy": strategy})).await
        },
        async |world, job| {
            let key = world.lock().idempotency_key(&job, "done");
            let has_ended = |world: &World| is_final(&world.job("a"));
            expect(world, 10 + RESTART_SECONDS, "the job ends", has_ended).await;
            expect(world, RESTART_SECONDS, "its cluster goes", World::has_lost_its_clusters).await;
            // This is longer than any other deletion would wait.
            wait(world, 150).await;
            assert!(!is_deleting(&world.lock().job("a")));

            world.lock().endpoint.usual = Conduct::Accept;
            expect(world, 120, "the job goes", |world| world.get(&job).is_err()).await;
            assert!(world.lock().endpoint.first_accepted(&key).is_some());
        },
    );
}

/// Deletes a workload whose call fails. If the endpoint recovers the workload goes then, and otherwise after two
/// minutes.
async fn delete_with_a_failing_call(world: &Shared, workload: &ObjectRef, recovers: bool) {
    let has_called = |world: &World| !world.endpoint.requests.is_empty();
    expect(world, 60, "it makes its call", has_called).await;
    let key = world.lock().idempotency_key(workload, "up");
    world.lock().delete(workload, "", false).unwrap();
    wait(world, if recovers { 10 } else { 100 }).await;
    assert!(world.lock().get(workload).is_ok());
    assert!(world.lock().has_lost_its_clusters());

    if recovers {
        world.lock().endpoint.usual = Conduct::Accept;
    }
    expect(world, 30, "it goes", |world| world.get(workload).is_err()).await;
    wait(world, 5).await;
    let world = world.lock();
    assert_eq!(world.endpoint.first_accepted(&key).is_some(), recovers);
    assert_eq!(world.notes("CallAbandoned").is_empty(), recovers);
}

#[test]
fn a_deleted_job_waits_for_its_call_for_two_minutes_at_most() {
    for recovers in [false, true] {
        story(async |world| {
            install_caller(world, "Running", &["up"]).await;
            world.lock().endpoint.usual = Conduct::Fail;
            let job = run_job(world, json!({"entrypoint": "succeed 1000"})).await;
            delete_with_a_failing_call(world, &job, recovers).await;
        });
    }
}

#[test]
fn a_deleted_cluster_waits_for_its_call_for_two_minutes_at_most() {
    for recovers in [false, true] {
        story(async |world| {
            install_caller(world, "Ready", &["up"]).await;
            world.lock().endpoint.usual = Conduct::Fail;
            let cluster = Kind::RAY_CLUSTER.named(NAMESPACE, "c");
            let spec = json!({"headGroupSpec": {"template": template(0)}});
            world.lock().create(&cluster, json!({"spec": spec})).unwrap();
            delete_with_a_failing_call(world, &cluster, recovers).await;
        });
    }
}

#[test]
fn a_forged_record_sends_nothing() {
    for (seal, is_operator_away) in [("", false), ("00", false), ("00", true)] {
        story(async |world| {
            install_caller(world, "Complete", &["done"]).await;
            let job = run_job(world, json!({"entrypoint": "succeed 1000"})).await;
            let call =
                json!({"key": "k", "since": "2026-01-01T00:00:00Z", "request": {"key": "k", "endpoint": "hook"}});
            let record =
                json!({"uid": uid(&world.lock().job("a")), "serial": 9, "guests": {POLICY: {"calls": [call]}}});
            let parsed: SupervisionRecord = serde_json::from_value(record.clone()).unwrap();
            assert!(parsed.guests[POLICY].calls[0].is_pending());

            if is_operator_away {
                world.lock().stop_signals["first"].notify_one();
            }
            let annotation = json!({"record": record, "seal": seal}).to_string();
            let patch = json!({"metadata": {"annotations": {keys::SUPERVISION: annotation}}});
            world.lock().edit(&job, patch);
            wait(world, 60).await;
            let world = world.lock();
            assert!(world.endpoint.requests.is_empty());
            assert!(!world.notes("SupervisionRecordEdited").is_empty());
        });
    }
}

#[test]
fn ray_is_asked_for_activity_only_for_a_supervisor_and_only_after_an_interval() {
    story(async |world| {
        run_job(world, json!({"entrypoint": "succeed 10000"})).await;
        wait(world, 200).await;
        assert_eq!(world.lock().activity.requests, [""; 0]);

        install(world, "rogue-supervisor", json!({})).await;
        wait(world, 40).await;
        assert_eq!(world.lock().activity.requests, [""; 0]);
        // A new interval counts from when the first one began.
        let every = |seconds| json!({"spec": {"config": {"actions": {"activitySeconds": seconds}}}});
        world.lock().edit(&named(POLICY), every(70));
        wait(world, 45).await;
        assert_eq!(world.lock().activity.requests.len(), 5);

        world.lock().edit(&named(POLICY), every(0));
        wait(world, 200).await;
        assert_eq!(world.lock().activity.requests.len(), 5);
    });
}

#[test]
fn activity_reaches_a_supervisor_at_one_request_for_each_part() {
    for is_unusual in [false, true] {
        story(async |world| {
            {
                let activity = &mut world.lock().activity;
                activity.waiting_for_gpus = 3;
                activity.hides_agents = is_unusual;
                activity.has_autoscaler_v2 = is_unusual;
            }
            install(world, "activity-probe", json!({})).await;
            run_job(world, json!({"entrypoint": "count 1000"})).await;
            wait(world, 12).await;
            let earlier = world.lock().probed_activity().unwrap();
            world.lock().activity.requests.clear();
            wait(world, 20).await;

            let world = world.lock();
            let later = world.probed_activity().unwrap();
            assert_eq!(later.error, None);
            let log = later.log.unwrap();
            assert!(log.bytes > earlier.log.unwrap().bytes);
            assert_eq!(log.grew_at, later.asked_at);
            let tasks = later.tasks.unwrap();
            assert_eq!(json!(tasks.by_state), json!({"RUNNING": 1}));
            assert!(tasks.changed_at <= earlier.asked_at);
            assert_eq!(json!(later.cpu), json!({"usedCores": 1.0}));
            let unmet = json!([{"resources": {"GPU": 1.0}, "count": 3}]);
            assert_eq!(json!(later.demands), json!({"unmet": unmet, "nodes": [{"CPU": 4.0}]}));
            assert_eq!(json!(later.drivers), json!({"running": 1}));

            // The list of jobs is not counted here, nor is the end of a log, which the dashboard gives.
            let paths = BTreeSet::from_iter(&world.activity.requests);
            assert_eq!(paths.len(), if is_unusual { 3 } else { 4 }, "{paths:?}");
            assert!(world.activity.requests.len() <= 5 * paths.len());
        });
    }
}

#[test]
fn a_part_that_fails_is_left_out_and_keeps_its_history() {
    story(async |world| {
        install(world, "activity-probe", json!({})).await;
        run_job(world, json!({"entrypoint": "succeed 1000"})).await;
        wait(world, 12).await;
        let before = world.lock().probed_activity().unwrap();

        world.lock().activity.broken_path = Some("/api/v0/tasks");
        wait(world, 12).await;
        let during = world.lock().probed_activity().unwrap();
        assert_eq!(during.tasks, None);
        assert_eq!(during.error.unwrap(), "tasks: HTTP 500: RuntimeError: the GCS is busy");
        assert_eq!(during.log, before.log);

        world.lock().activity.broken_path = None;
        wait(world, 12).await;
        let after = world.lock().probed_activity().unwrap();
        assert!(after.asked_at > before.asked_at && after.tasks.is_some());
        assert_eq!((after.tasks, after.error), (before.tasks, None));
    });
}
