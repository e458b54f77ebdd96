//! What a job's author is told in its events and its message.

use std::time::Duration;

use rayprism_api::object::Kind;
use serde_json::json;

use crate::stories::{expect_phase, story, until_running, wait};

const NO_EFFECT: &str = "EditHasNoEffect";

#[test]
fn a_warning_outlasts_a_conflict_on_the_patch_before_it() {
    story(async |world| {
        wait(world, 5).await;
        world.lock().lag.insert(Kind::RAY_JOB, Duration::from_secs(5));
        let names = ["a", "b", "c", "d", "e", "f"];
        for name in names {
            world
                .lock()
                .add_job(name, json!({"spec": {"activeDeadlineSeconds": -1}}));
            world
                .lock()
                .edit_named(name, json!({"metadata": {"labels": {"team": "vision"}}}));
        }
        wait(world, 60).await;

        let world = world.lock();
        assert!(
            world
                .trace
                .iter()
                .any(|line| line.contains("patch RayJob") && line.ends_with("-> 409"))
        );
        for name in names {
            let of_job = world.events.iter().filter(|event| event["regarding"]["name"] == name);
            assert!(
                of_job.clone().any(|event| event["reason"] == "InvalidRayJobSpec"),
                "{name} has no warning"
            );
        }
    });
}

#[test]
fn each_edit_that_has_no_effect_gets_one_warning_and_others_get_none() {
    story(async |world| {
        world
            .lock()
            .add_job("a", json!({"spec": {"entrypoint": "succeed 100000"}}));
        until_running(world, "a").await;
        world
            .lock()
            .edit_named("a", json!({"spec": {"activeDeadlineSeconds": 100}}));
        wait(world, 10).await;
        assert_eq!(world.lock().notes(NO_EFFECT), [""; 0]);

        world
            .lock()
            .edit_named("a", json!({"spec": {"entrypoint": "succeed 2"}}));
        expect_phase(world, 120, "a", "Failed").await;
        world
            .lock()
            .edit_named("a", json!({"spec": {"entrypoint": "succeed 3"}}));
        wait(world, 10).await;
        world
            .lock()
            .edit_named("a", json!({"spec": {"shutdownAfterJobFinishes": true}}));
        wait(world, 90).await;

        let world = world.lock();
        let [running, failed] = world.notes(NO_EFFECT)[..] else {
            panic!("{}", world.trace.join("\n"))
        };
        assert!(
            running.contains("spec.entrypoint has no effect on the attempt"),
            "{running}"
        );
        assert!(
            failed.contains("spec.entrypoint has no effect, since the job is Failed"),
            "{failed}"
        );
        assert!(world.all(&Kind::RAY_CLUSTER).is_empty());
    });
}
