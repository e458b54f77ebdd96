//! What an attempt leaves behind: its log, and the fact that it has run.

use std::time::Duration;

use k8s_openapi::ByteString;
use rayprism_api::keys;
use rayprism_api::object::Kind;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::mishaps::FORBIDDEN;
use crate::run::pass_time;
use crate::stories::{expect_message, expect_phase, story, until_running, wait};
use crate::world::{NAMESPACE, Shared, World, text};

impl World {
    /// The last word of each saved log.
    fn saved_logs(&self) -> Vec<String> {
        let in_namespace = self
            .all(&Kind::CONFIG_MAP)
            .into_iter()
            .filter(|(target, _)| target.namespace == NAMESPACE);
        let last_word = |map: &Value| {
            let log: ByteString = serde_json::from_value(map["binaryData"]["driver.log"].clone()).unwrap();
            String::from_utf8(log.0)
                .unwrap()
                .split_whitespace()
                .last()
                .unwrap()
                .to_owned()
        };
        in_namespace.map(|(_, map)| last_word(&map)).collect()
    }
}

fn short_lived(mode: &str, entrypoint: &str) -> Value {
    json!({"spec": {"submissionMode": mode, "entrypoint": entrypoint, "shutdownAfterJobFinishes": true}})
}

/// Returns how many seconds that took.
async fn until_no_cluster(world: &Shared) -> u64 {
    let started = Instant::now();
    pass_time(world, 300, |world| world.all(&Kind::RAY_CLUSTER).is_empty()).await;
    started.elapsed().as_secs()
}

#[test]
fn a_log_is_saved_unless_a_submitter_that_stays_has_it_or_the_job_says_no() {
    for (mode, saves, expected) in [
        ("HTTPMode", "true", 1),
        ("SidecarMode", "true", 1),
        ("K8sJobMode", "true", 0),
        ("HTTPMode", "false", 0),
    ] {
        story(async |world| {
            let mut job = short_lived(mode, "succeed 5");
            job["metadata"] = json!({"annotations": {keys::SAVE_LOGS: saves}});
            world.lock().add_job("a", job);
            expect_phase(world, 60, "a", "Complete").await;
            assert!(until_no_cluster(world).await < 2);
            assert_eq!(world.lock().saved_logs(), vec!["SUCCEEDED"; expected], "{mode}");
        });
    }
}

#[test]
fn a_suspension_stops_the_driver_before_its_log_is_saved() {
    story(async |world| {
        world.lock().has_old_ray = true;
        world.lock().add_job("a", short_lived("HTTPMode", "succeed 1000"));
        until_running(world, "a").await;
        world.lock().edit_named("a", json!({"spec": {"suspend": true}}));
        expect_phase(world, 10, "a", "Suspended").await;
        assert_eq!(world.lock().saved_logs(), ["STOPPED"]);
    });
}

#[test]
fn a_job_on_a_selected_cluster_is_suspended_only_once_ray_has_stopped_it() {
    story(async |world| {
        world
            .lock()
            .add_job_on_shared("a", json!({"submissionMode": "HTTPMode", "entrypoint": "succeed 1000"}));
        until_running(world, "a").await;
        world.lock().heads[0].hangs_until = Instant::now() + Duration::from_secs(120);
        world.lock().edit_named("a", json!({"spec": {"suspend": true}}));
        expect_message(world, 100, "a", "Waiting for Ray to stop the job").await;
        expect_phase(world, 120, "a", "Suspended").await;
        assert!(world.lock().heads[0].jobs.values().all(|run| run.result == "STOPPED"));
    });
}

#[test]
fn only_the_last_ten_attempts_keep_their_logs() {
    story(async |world| {
        let mut job = short_lived("HTTPMode", "fail 1");
        job["spec"]["backoffLimit"] = json!(11);
        world.lock().add_job("a", job);
        expect_phase(world, 600, "a", "Failed").await;
        until_no_cluster(world).await;
        assert_eq!(world.lock().saved_logs(), ["FAILED"; 10]);
    });
}

#[test]
fn a_log_that_cannot_be_saved_costs_a_warning_and_a_few_seconds() {
    story(async |world| {
        world.lock().refuse("create", Kind::CONFIG_MAP, FORBIDDEN, 1000);
        world.lock().add_job("a", short_lived("HTTPMode", "succeed 5"));
        expect_phase(world, 60, "a", "Complete").await;
        assert!(until_no_cluster(world).await < 6);
        wait(world, 1).await;
        assert_eq!(
            world.lock().notes("FailedToSaveLog"),
            [format!(
                "The log of attempt 1: cannot write its ConfigMap: {}",
                FORBIDDEN.1
            )]
        );
    });
}

#[test]
fn restarts_add_nothing_to_the_time_that_saving_may_take() {
    story(async |world| {
        world.lock().add_job("a", short_lived("HTTPMode", "succeed 1000"));
        until_running(world, "a").await;
        world.lock().heads[0].hangs_until = Instant::now() + Duration::from_secs(1000);
        world.lock().edit_named("a", json!({"spec": {"suspend": true}}));
        expect_phase(world, 20, "a", "Suspending").await;
        let ended = Instant::now();
        // Sooner than its three tries would be over.
        while !world.lock().all(&Kind::RAY_CLUSTER).is_empty() && ended.elapsed().as_secs() < 300 {
            world.lock().stop_signals["first"].notify_one();
            pass_time(world, 15, |world| world.all(&Kind::RAY_CLUSTER).is_empty()).await;
        }
        // The last 10 s are for a copy, not for Ray. The last operator may be away for 20 s, and then has 5 s of its own.
        assert!((48..=85).contains(&ended.elapsed().as_secs()), "{:?}", ended.elapsed());
    });
}

#[test]
fn a_sidecars_head_starts_only_once_both_statuses_name_it() {
    for kind in [Kind::RAY_CLUSTER, Kind::RAY_JOB] {
        story(async |world| {
            world
                .lock()
                .add_job("a", json!({"spec": {"submissionMode": "SidecarMode"}}));
            world.lock().refuse("create", Kind::POD, FORBIDDEN, 5);
            expect_phase(world, 4, "a", "Initializing").await;
            world.lock().refuse("status", kind, FORBIDDEN, 60);
            wait(world, 55).await;
            let (_, head) = world.lock().head_pod();
            let recorded = world.lock().job("a")["status"]["rayClusterStatus"]["head"]["podName"].clone();
            assert_eq!(
                (text(&head["status"]["phase"]), recorded, world.lock().runs.len()),
                ("Pending", Value::Null, 0)
            );
            expect_phase(world, 120, "a", "Complete").await;
        });
    }
}
