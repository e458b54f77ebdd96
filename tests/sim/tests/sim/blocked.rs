//! Whatever blocks a job is in its message within 10 s, and deadlines and suspension do not wait for it.

use std::time::Duration;

use rayprism_api::keys;
use rayprism_api::object::Kind;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::mishaps::{FORBIDDEN, INVALID, OVER_QUOTA, WEBHOOK_DOWN};
use crate::run::pass_time;
use crate::stories::{expect_message, expect_phase, story, until_running, wait};
use crate::world::{NAMESPACE, Shared, phase, text, uid};

const FOR_GOOD: u64 = 100_000;

fn long_job(mode: &str) -> Value {
    json!({"spec": {"submissionMode": mode, "entrypoint": "succeed 100000", "shutdownAfterJobFinishes": true}})
}

async fn until_traced(world: &Shared, end: &str) {
    pass_time(world, 60, |world| world.trace.iter().any(|line| line.ends_with(end))).await;
}

#[test]
fn each_refused_write_shows_in_the_servers_words_and_the_job_goes_on_afterwards() {
    let creations = [Kind::RAY_CLUSTER, Kind::SERVICE, Kind::POD, Kind::JOB].map(|kind| ("create", kind));
    for (verb, kind) in creations.into_iter().chain([("patch", Kind::RAY_JOB)]) {
        for cause in [FORBIDDEN, INVALID, WEBHOOK_DOWN] {
            story(async |world| {
                world.lock().refuse(verb, kind.clone(), cause, FOR_GOOD);
                world.lock().add_job("a", json!({}));
                until_traced(world, &format!("-> {}", cause.0)).await;
                expect_message(world, 10, "a", cause.1).await;
                assert!(
                    world
                        .lock()
                        .events
                        .iter()
                        .any(|it| it["type"] == "Warning" && text(&it["note"]).contains(cause.1))
                );
                world.lock().refusals.clear();
                expect_phase(world, 120, "a", "Complete").await;
            });
        }
    }
}

#[test]
fn a_job_with_no_room_for_its_record_is_refused() {
    story(async |world| {
        world.lock().refuse(
            "patch",
            Kind::RAY_JOB,
            (422, "metadata.annotations: Too long"),
            FOR_GOOD,
        );
        world.lock().add_job("a", json!({}));
        expect_phase(world, 10, "a", "ValidationFailed").await;
        expect_message(world, 0, "a", "Too long").await;
        assert!(world.lock().all(&Kind::RAY_CLUSTER).is_empty());
    });
}

#[test]
fn a_running_job_with_no_room_for_its_record_can_still_be_suspended() {
    story(async |world| {
        world.lock().add_job("a", long_job("HTTPMode"));
        until_running(world, "a").await;
        world.lock().refuse("patch", Kind::RAY_JOB, INVALID, FOR_GOOD);
        world.lock().edit_named("a", json!({"spec": {"suspend": true}}));
        expect_phase(world, 10, "a", "Suspended").await;
    });
}

#[test]
fn a_submitter_pod_that_a_quota_refuses_shows_in_the_quotas_words() {
    story(async |world| {
        world.lock().add_job("a", json!({}));
        pass_time(world, 60, |world| !world.heads.is_empty()).await;
        world.lock().refuse("create", Kind::POD, OVER_QUOTA, FOR_GOOD);
        pass_time(world, 60, |world| !world.all(&Kind::JOB).is_empty()).await;
        expect_message(world, 10, "a", "Job a has no Pod: exceeded quota: team").await;
    });
}

#[test]
fn a_pod_that_stays_in_terminating_is_named() {
    story(async |world| {
        world.lock().add_job("a", long_job("K8sJobMode"));
        until_running(world, "a").await;
        let (target, pod) = {
            let world = &*world.lock();
            world
                .owned_by(&Kind::POD, &world.get(&Kind::JOB.named(NAMESPACE, "a")).unwrap())
                .remove(0)
        };
        world.lock().stuck_pods.push(uid(&pod).to_owned());
        world.lock().edit_named("a", json!({"spec": {"suspend": true}}));
        expect_message(world, 10, "a", &format!("{target} is still Terminating")).await;
        world.lock().stuck_pods.clear();
        expect_phase(world, 10, "a", "Suspended").await;
    });
}

#[test]
fn a_deadline_and_a_suspension_take_effect_while_the_dashboard_hangs_and_the_head_keeps_changing() {
    for (edit, end) in [
        (json!({"activeDeadlineSeconds": 1}), "Failed"),
        (json!({"suspend": true}), "Suspending"),
    ] {
        story(async |world| {
            world.lock().add_job("a", long_job("HTTPMode"));
            until_running(world, "a").await;
            world.lock().heads[0].hangs_until = Instant::now() + Duration::from_secs(FOR_GOOD);
            world.lock().edit_named("a", json!({"spec": edit}));
            pass_time(world, 10, |world| {
                let has_ended = phase(&world.job("a")) != "Running";
                let restarted = json!([{"name": "ray", "state": {"running": {}}, "restartCount": world.version}]);
                if !has_ended {
                    world.edit(&world.head_pod().0, json!({"status": {"containerStatuses": restarted}}));
                }
                has_ended
            })
            .await;
            assert!([end, "Suspended"].contains(&phase(&world.lock().job("a"))));
        });
    }
}

#[test]
fn rays_silence_shows_in_the_message_a_condition_and_an_event() {
    story(async |world| {
        world.lock().add_job("a", long_job("HTTPMode"));
        until_running(world, "a").await;
        wait(world, 120).await;
        world.lock().heads[0].hangs_until = Instant::now() + Duration::from_secs(30);
        expect_message(world, 10, "a", "Ray does not answer: no answer within 5 s").await;
        let is_flagged = || {
            world.lock().job("a")["status"]["conditions"]
                .to_string()
                .contains("RayUnreachable")
        };
        assert!(is_flagged());
        wait(world, 40).await;
        assert!(!is_flagged());
        assert_eq!(
            ["RayUnreachable", "RayReachable"].map(|reason| world.lock().notes(reason).len()),
            [1, 1]
        );
    });
}

#[test]
fn an_error_of_rays_job_agent_shows_at_once() {
    for (exception, end) in [
        ("RuntimeError: the GCS is busy", "Running"),
        ("ValueError: a label is wrong", "Failed"),
    ] {
        story(async |world| {
            world.lock().add_job("a", long_job("HTTPMode"));
            pass_time(world, 60, |world| {
                world
                    .heads
                    .first_mut()
                    .map(|it| it.agent_exception = Some(exception))
                    .is_some()
            })
            .await;
            pass_time(world, 60, |world| {
                world.trace.iter().any(|line| line.contains("POST /api/jobs/"))
            })
            .await;
            expect_message(world, 3, "a", exception).await;
            expect_phase(world, 0, "a", end).await;
        });
    }
}

#[test]
fn a_mistyped_job_id_is_pointed_out_and_its_correction_is_taken() {
    story(async |world| {
        // Under another name, since the simulator's own users look after the jobs of InteractiveMode.
        let mode = json!({"spec": {"mode": "ByHand", "source": {"builtin": "InteractiveMode"}}});
        world
            .lock()
            .create(&Kind::SUBMISSION_MODE.named("", "by-hand"), mode)
            .unwrap();
        world.lock().add_job("a", json!({"spec": {"submissionMode": "ByHand"}}));
        expect_phase(world, 60, "a", "Waiting").await;
        let job = world.lock().job("a");
        world
            .lock()
            .submit(text(&job["status"]["rayClusterName"]), "mine", &job["spec"], uid(&job));
        world.lock().edit_named("a", json!({"spec": {"jobId": "mien"}}));
        expect_message(world, 10, "a", "Ray has no job with the id mien").await;
        world.lock().edit_named("a", json!({"spec": {"jobId": "mine"}}));
        expect_phase(world, 10, "a", "Complete").await;
    });
}

#[test]
fn a_cluster_that_is_suspended_in_the_jobs_own_spec_is_given_as_the_cause() {
    story(async |world| {
        world
            .lock()
            .add_job("a", json!({"spec": {"rayClusterSpec": {"suspend": true}}}));
        expect_message(world, 10, "a", "has suspend: true").await;
    });
}

#[test]
fn each_failed_attempt_and_the_end_have_a_warning() {
    story(async |world| {
        world
            .lock()
            .add_job("a", json!({"spec": {"entrypoint": "fail 1", "backoffLimit": 2}}));
        expect_phase(world, 200, "a", "Failed").await;
        wait(world, 1).await;
        assert_eq!(
            ["AttemptFailed", "JobFailed"].map(|reason| world.lock().notes(reason).len()),
            [2, 1]
        );
    });
}

#[test]
fn every_mode_runs_on_a_ray_that_does_not_name_its_session() {
    for mode in crate::scenario::MODES {
        story(async |world| {
            world.lock().has_old_ray = true;
            world.lock().is_calm = true;
            world.lock().add_job("a", json!({"spec": {"submissionMode": mode}}));
            expect_phase(world, 60, "a", "Complete").await;
        });
    }
}

#[test]
fn a_head_that_loses_its_label_and_is_then_deleted_is_replaced() {
    story(async |world| {
        let spec = world.lock().cluster_spec();
        world
            .lock()
            .create(&Kind::RAY_CLUSTER.named(NAMESPACE, "c"), json!({"spec": spec}))
            .unwrap();
        wait(world, 20).await;
        let (target, head) = world.lock().head_pod();
        world
            .lock()
            .edit(&target, json!({"metadata": {"labels": {keys::CLUSTER: null}}}));
        wait(world, 5).await;
        world.lock().delete(&target, "", false).unwrap();
        wait(world, 20).await;
        assert_ne!(uid(&world.lock().head_pod().1), uid(&head));
    });
}

#[test]
fn a_head_that_only_loses_its_label_keeps_its_job() {
    story(async |world| {
        world.lock().add_job("a", json!({"spec": {"entrypoint": "succeed 30"}}));
        until_running(world, "a").await;
        let (head, _) = world.lock().head_pod();
        world
            .lock()
            .edit(&head, json!({"metadata": {"labels": {keys::CLUSTER: null}}}));
        expect_phase(world, 60, "a", "Complete").await;
    });
}

#[test]
fn a_service_from_another_operator_gets_no_new_port_and_follows_later_edits() {
    story(async |world| {
        let (cluster, service) = (
            Kind::RAY_CLUSTER.named(NAMESPACE, "c"),
            Kind::SERVICE.named(NAMESPACE, "c-head-svc"),
        );
        let mut spec = world.lock().cluster_spec();
        spec["headGroupSpec"]["serviceType"] = json!("LoadBalancer");
        spec["headGroupSpec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": 8080}]);
        world.lock().create(&cluster, json!({"spec": spec})).unwrap();
        wait(world, 20).await;
        let ports = json!([{"name": "8080-port", "port": 8080}]);
        world.lock().edit(
            &service,
            json!({"metadata": {"annotations": null}, "spec": {"ports": ports}}),
        );
        wait(world, 5).await;
        assert_eq!(world.lock().get(&service).unwrap()["spec"]["ports"], ports);
        world.lock().edit(
            &cluster,
            json!({"spec": {"headGroupSpec": {"serviceType": "ClusterIP"}}}),
        );
        wait(world, 5).await;
        assert_eq!(world.lock().get(&service).unwrap()["spec"]["type"], "ClusterIP");
    });
}

#[test]
fn a_head_that_cannot_be_scheduled_has_the_schedulers_words() {
    story(async |world| {
        let (cluster, spec) = (Kind::RAY_CLUSTER.named(NAMESPACE, "c"), world.lock().cluster_spec());
        world.lock().create(&cluster, json!({"spec": spec})).unwrap();
        wait(world, 20).await;
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"});
        let (head, _) = world.lock().head_pod();
        world.lock().edit(
            &head,
            json!({"status": {"phase": "Pending", "conditions": [condition]}}),
        );
        wait(world, 10).await;
        let status = world.lock().get(&cluster).unwrap()["status"].clone();
        let ready = status["conditions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["type"] == "HeadPodReady")
            .unwrap();
        assert_eq!([&ready["reason"], &ready["message"]], ["Unschedulable", "no room"]);
        assert_eq!(
            status["reason"],
            "The head Pod cannot be scheduled: no room [Unschedulable]"
        );
    });
}

#[test]
fn a_redis_cleanup_that_fails_warns_of_the_keys() {
    for (outcome, warnings) in [("Failed", 1), ("Complete", 0)] {
        story(async |world| {
            let (cluster, mut spec) = (Kind::RAY_CLUSTER.named(NAMESPACE, "c"), world.lock().cluster_spec());
            spec["gcsFaultToleranceOptions"] = json!({"redisAddress": "redis:6379"});
            world.lock().create(&cluster, json!({"spec": spec})).unwrap();
            wait(world, 20).await;
            world.lock().delete(&cluster, "", false).unwrap();
            pass_time(world, 20, |world| !world.all(&Kind::JOB).is_empty()).await;
            let status = json!({"succeeded": 1 - warnings, "conditions": [{"type": outcome, "status": "True"}]});
            world.lock().edit(
                &Kind::JOB.named(NAMESPACE, "c-redis-cleanup"),
                json!({"status": status}),
            );
            wait(world, 5).await;
            assert!(world.lock().get(&cluster).is_err());
            assert_eq!(world.lock().notes("RedisCleanupFailed").len(), warnings);
        });
    }
}
