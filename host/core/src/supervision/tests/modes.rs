//! What a mode can do through its extensions.

use rayprism_api::JobStatus;
use rayprism_api::guest::Fault;
use serde_json::{Value, json};

use super::given::{Life, config_map, mode, plain_plan};
use crate::testing::guests::ScriptedMode;
use crate::testing::{template, with};

fn declare(life: &mut Life, extensions: Value) {
    life.mode.descriptor.extensions = serde_json::from_value(extensions).unwrap();
}

#[test]
fn lasting_state_and_lasting_objects_outlive_a_retry() {
    let mut life = Life::of_job(json!({"backoffLimit": 1}));
    life.mode = mode(|snapshot| {
        let shown = snapshot.extensions.value();
        let first = shown["lastingState"]["first"]
            .as_u64()
            .unwrap_or(snapshot.attempt.number.into());
        let kept = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "kept"});
        let object = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "kept"}, "spec": {"template": template()}});
        let extensions = json!({
            "lastingState": {"first": first},
            "lastingObjects": [kept],
            "lookups": [with(config_map(), json!({"name": "data"}))],
            "outputs": {
                "first": first.to_string(),
                "cause": shown["attempts"][0]["cause"],
                "data": shown["lookups"][0]["objects"][0]["data"]["a"],
            },
        });
        let objects = json!([{"policy": "createOnce", "object": object}]);
        with(
            plain_plan(snapshot),
            json!({"extensions": extensions, "objects": objects}),
        )
    });
    life.put(with(
        config_map(),
        json!({"metadata": {"name": "data"}, "data": {"a": "b"}}),
    ));
    life.fail();
    assert_eq!(
        life.status()["outputs"],
        json!({"first": "1", "cause": "Application", "data": "b"})
    );
    assert_eq!(
        (life.phase(), life.said("CreatedRayJobSubmitter").len()),
        ("Running", 1)
    );
}

#[test]
fn a_guest_that_asks_is_called_at_the_end_of_an_attempt_that_has_no_cluster() {
    for (asks, calls) in [(json!({"gracePeriodSeconds": 0}), 1), (json!({}), 0)] {
        for end in [json!({"suspend": true}), json!({"activeDeadlineSeconds": 1})] {
            let mut life = Life::of_job(json!({"shutdownAfterJobFinishes": true}));
            life.mode = mode(|snapshot| {
                let calls = Vec::from_iter(
                    snapshot
                        .attempt
                        .ending
                        .map(|_| json!({"key": "end", "endpoint": "hook"})),
                );
                let status = json!({"phase": snapshot.attempt.phase});
                json!({"cluster": "hold", "status": status, "extensions": {"calls": calls}})
            });
            declare(&mut life, asks.clone());
            life.pass(0);
            life.pass(5);
            life.edit(json!({"spec": end}));
            assert_eq!(life.due_calls().len(), calls, "{asks} {end}");
        }
    }
}

#[test]
fn a_mode_that_owns_the_result_has_the_time_after_rays_job() {
    let owning_life = |owns_result: bool, spec: Value| {
        let mut life = Life::of_job(spec);
        life.mode = mode(|snapshot| with(plain_plan(snapshot), json!({"status": {"phase": "Running"}})));
        declare(&mut life, json!({"ownsResult": owns_result}));
        life.settle();
        life.end_in_ray(JobStatus::Succeeded, "");
        life.pass(3600);
        life
    };
    assert_eq!(owning_life(false, json!({})).phase(), "Complete");
    let cut_short = owning_life(true, json!({"activeDeadlineSeconds": 600}));
    assert_eq!(cut_short.status()["reason"], "DeadlineExceeded");

    let mut life = owning_life(true, json!({}));
    assert_eq!(life.phase(), "Running");
    let descriptor = life.mode.descriptor.clone();
    life.mode = ScriptedMode::new(|_| Err(Fault::Crashed("trap".to_owned())));
    life.mode.descriptor = descriptor;
    life.restart_operator();
    life.pass(600);
    assert_eq!(life.phase(), "Failed");
}

#[test]
fn a_mode_says_how_long_its_cluster_must_outlast_the_job() {
    let mut life = Life::of_job(json!({"shutdownAfterJobFinishes": true}));
    declare(&mut life, json!({"minTtlSeconds": 7}));
    life.settle();
    life.end_in_ray(JobStatus::Succeeded, "");
    life.pass(6);
    assert_eq!(life.all("RayCluster").len(), 1);
    life.pass(1);
    assert!(life.all("RayCluster").is_empty());
}
