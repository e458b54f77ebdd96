//! Cases that are too rare, or take too long, for a seed to come upon.

use std::sync::Arc;
use std::time::Duration;

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::run::{pass_time, tell};
use crate::world::{NAMESPACE, Shared, World, is_deleting, is_final, label, phase, text, uid};

pub fn story(story: impl AsyncFnOnce(&Shared)) {
    let outcome = tell(0, story);
    assert_eq!(outcome.violation, None, "{}", outcome.trace.join("\n"));
}

pub async fn wait(world: &Shared, seconds: u64) {
    pass_time(world, seconds, |_| false).await;
}

/// Fails unless the job's message has `part` within that many seconds.
pub async fn expect_message(world: &Shared, seconds: u64, job: &str, part: &str) {
    let says = |world: &World| text(&world.job(job)["status"]["message"]).contains(part);
    pass_time(world, seconds, |world| says(world)).await;
    let world = world.lock();
    assert!(
        says(&world),
        "expected {part:?} in {}\n{}",
        world.job(job)["status"],
        world.trace.join("\n")
    );
}

/// Fails unless the job is in that phase within that many seconds.
pub async fn expect_phase(world: &Shared, seconds: u64, job: &str, wanted: &str) {
    pass_time(world, seconds, |world| phase(&world.job(job)) == wanted).await;
    let world = world.lock();
    assert_eq!(phase(&world.job(job)), wanted, "{}", world.trace.join("\n"));
}

pub async fn until_running(world: &Shared, job: &str) {
    pass_time(world, 60, |world| world.job(job)["status"]["jobStatus"] == "RUNNING").await;
    assert_eq!(world.lock().job(job)["status"]["jobStatus"], "RUNNING");
}

pub async fn restart_operator(world: &Shared) {
    world.lock().stop_signals["first"].notify_one();
    wait(world, 25).await;
}

impl World {
    pub fn edit_named(&mut self, job: &str, patch: Value) {
        self.edit(&Kind::RAY_JOB.named(NAMESPACE, job), patch);
    }

    pub fn head_pod(&self) -> (ObjectRef, Arc<Value>) {
        self.all(&Kind::POD)
            .into_iter()
            .find(|(_, pod)| label(pod, keys::NODE_TYPE) == "head")
            .unwrap()
    }

    /// The notes of the events with that reason.
    pub fn notes(&self, reason: &str) -> Vec<&str> {
        self.events
            .iter()
            .filter(|event| event["reason"] == reason)
            .map(|event| text(&event["note"]))
            .collect()
    }

    /// A job that succeeds in a second, with `changes` merged in.
    pub fn add_job(&mut self, name: &str, changes: Value) {
        let spec = json!({"entrypoint": "succeed 1", "backoffLimit": 0, "rayClusterSpec": self.cluster_spec()});
        let mut job = json!({"metadata": {}, "spec": spec});
        json_patch::merge(&mut job, &changes);
        self.create(&Kind::RAY_JOB.named(NAMESPACE, name), job).unwrap();
    }

    pub fn job(&self, name: &str) -> Arc<Value> {
        self.get(&Kind::RAY_JOB.named(NAMESPACE, name)).unwrap()
    }
}

#[test]
fn a_panic_harms_only_its_own_job_and_only_while_it_recurs() {
    story(async |world| {
        world.lock().cursed = Some("cursed");
        // More of them than there are workers, none of which may stay occupied.
        (0..5).for_each(|index| world.lock().add_job(&format!("cursed{index}"), json!({})));
        world.lock().add_job("bystander", json!({}));
        wait(world, 40).await;
        assert_eq!(phase(&world.lock().job("bystander")), "Complete");
        assert_eq!(phase(&world.lock().job("cursed0")), "Initializing");

        world.lock().cursed = None;
        wait(world, 90).await;
        assert_eq!(phase(&world.lock().job("cursed0")), "Complete");
    });
}

#[test]
fn a_malformed_object_harms_only_itself() {
    story(async |world| {
        world
            .lock()
            .add_job("bad-status", json!({"status": {"startTime": "yesterday"}}));
        world
            .lock()
            .add_job("bad-spec", json!({"spec": {"rayClusterSpec": {"workerGroupSpecs": 7}}}));
        world.lock().add_job(
            "bad-record",
            json!({"metadata": {"annotations": {keys::ATTEMPT: "{\"number\": -"}}}),
        );
        world.lock().add_job("bystander", json!({}));
        wait(world, 40).await;

        let world = world.lock();
        let phases = ["bad-status", "bad-spec", "bad-record", "bystander"].map(|name| world.job(name));
        assert_eq!(
            phases.each_ref().map(|job| phase(job)),
            ["", "ValidationFailed", "Complete", "Complete"]
        );
        assert!(text(&phases[1]["status"]["message"]).starts_with("spec.rayClusterSpec.workerGroupSpecs: "));
    });
}

#[test]
fn a_job_whose_mode_stays_broken_is_given_up_after_ten_minutes() {
    story(async |world| {
        let mode = json!({"spec": {"mode": "Broken", "source": {"configMap": {"name": "missing"}}}});
        world
            .lock()
            .create(&Kind::SUBMISSION_MODE.named("", "broken"), mode)
            .unwrap();
        world.lock().add_job("a", json!({"spec": {"submissionMode": "Broken"}}));
        wait(world, 590).await;
        assert!(!is_final(&world.lock().job("a")));
        wait(world, 30).await;
        assert_eq!(world.lock().job("a")["status"]["reason"], "SubmissionFailed");
    });
}

#[test]
fn a_sidecar_that_submits_long_after_the_deadline_is_stopped_though_its_neighbour_has_exited() {
    story(async |world| {
        let containers = json!([{"name": "ray", "image": "ray"}, {"name": "neighbour", "image": "ray"}]);
        let spec = json!({
            "submissionMode": "SidecarMode",
            "entrypoint": "succeed 100000",
            "activeDeadlineSeconds": 30,
            "rayClusterSpec": {"headGroupSpec": {"template": {"spec": {"containers": containers}}}},
        });
        world.lock().add_job("a", json!({"spec": spec}));
        pass_time(world, 30, |world| !world.heads.is_empty()).await;
        {
            let world = &mut *world.lock();
            let (target, head) = world.head_pod();
            let mut statuses = head["status"]["containerStatuses"].clone();
            statuses[1]["state"] = json!({"terminated": {"exitCode": 0}});
            world.edit(&target, json!({"status": {"containerStatuses": statuses}}));
            world.progress.get_mut(uid(&head)).unwrap().next_step = Instant::now() + Duration::from_secs(200);
        }
        wait(world, 260).await;
        let results: Vec<_> = world.lock().heads[0].jobs.values().map(|run| run.result).collect();
        assert_eq!(results, ["STOPPED"]);
    });
}

#[test]
fn a_secret_that_the_user_provides_causes_no_writes_and_is_replaced_once_it_goes() {
    story(async |world| {
        let (secret, mut spec) = (Kind::SECRET.named(NAMESPACE, "c"), world.lock().cluster_spec());
        json_patch::merge(
            &mut spec,
            &json!({"rayVersion": "2.55.0", "authOptions": {"mode": "token"}}),
        );
        world.lock().create(&secret, json!({})).unwrap();
        world
            .lock()
            .create(&Kind::RAY_CLUSTER.named(NAMESPACE, "c"), json!({"spec": spec}))
            .unwrap();
        wait(world, 60).await;
        let writes = world.lock().operator_writes;
        wait(world, 600).await;
        assert_eq!(world.lock().operator_writes, writes);

        world.lock().delete(&secret, "", false).unwrap();
        wait(world, 90).await;
        assert!(world.lock().get(&secret).is_ok());
    });
}

#[test]
fn a_dashboard_that_denies_a_job_for_a_moment_does_not_fail_it() {
    story(async |world| {
        world.lock().add_job(
            "a",
            json!({"spec": {"submissionMode": "HTTPMode", "entrypoint": "succeed 30"}}),
        );
        pass_time(world, 30, |world| world.job("a")["status"]["jobStatus"] == "RUNNING").await;
        world.lock().heads[0].lies_until = Instant::now() + Duration::from_secs(4);
        wait(world, 60).await;
        assert_eq!(phase(&world.lock().job("a")), "Complete");
    });
}

#[test]
fn a_submitter_that_comes_and_goes_between_two_polls_is_judged_by_a_new_answer() {
    story(async |world| {
        world.lock().add_job("a", json!({}));
        pass_time(world, 30, |world| phase(&world.job("a")) == "Running").await;
        {
            let world = &mut *world.lock();
            let job = world.job("a");
            let (cluster, id) = (text(&job["status"]["rayClusterName"]), text(&job["status"]["jobId"]));
            world.submit(cluster, id, &json!({"entrypoint": "succeed 0"}), uid(&job));
            let conditions = json!([{"type": "Complete", "status": "True"}]);
            world.edit(
                &Kind::JOB.named(NAMESPACE, "a"),
                json!({"status": {"conditions": conditions}}),
            );
        }
        wait(world, 10).await;
        assert_eq!(phase(&world.lock().job("a")), "Complete");
    });
}

#[test]
fn a_deletion_that_falls_due_spares_a_namesake_that_the_watch_has_yet_to_show() {
    story(async |world| {
        let rule = json!({"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": 10}});
        world
            .lock()
            .add_job("a", json!({"spec": {"deletionStrategy": {"deletionRules": [rule]}}}));
        pass_time(world, 60, |world| is_final(&world.job("a"))).await;
        {
            let (world, target) = (&mut *world.lock(), Kind::RAY_JOB.named(NAMESPACE, "a"));
            world.lag.insert(Kind::RAY_JOB, Duration::from_secs(1_000_000));
            world.edit(&target, json!({"metadata": {"finalizers": null}}));
            world.delete(&target, "", false).unwrap();
            world.add_job("a", json!({}));
        }
        wait(world, 30).await;
        let world = world.lock();
        assert!(world.trace.iter().any(|line| line.ends_with("delete RayJob a -> 409")));
        assert!(!is_deleting(&world.job("a")));
    });
}

#[test]
fn a_cluster_that_goes_while_an_answer_about_it_is_on_its_way_is_not_kept_alive() {
    story(async |world| {
        let (cluster, spec) = (Kind::RAY_CLUSTER.named(NAMESPACE, "c"), world.lock().cluster_spec());
        world.lock().create(&cluster, json!({"spec": spec})).unwrap();
        pass_time(world, 9, |world| !world.all(&Kind::POD).is_empty()).await;
        world.lock().is_congested = true;
        // Sooner than the watch can show the status, so that the new list has no trace of the cluster.
        while world.lock().get(&cluster).unwrap()["status"].is_null() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        world.lock().delete(&cluster, "", false).unwrap();
        wait(world, 60).await;
        let writes = world.lock().operator_writes;
        wait(world, 60).await;
        let is_quiet = world.lock().operator_writes == writes;
        world.lock().require(is_quiet, "the operator still writes");
    });
}

#[test]
fn a_submitter_that_has_succeeded_is_not_suspended_while_its_controller_lags() {
    story(async |world| {
        let submitter = |name| Kind::JOB.named(NAMESPACE, name);
        for (name, keeps_its_pod) in [("finished", true), ("unstarted", false)] {
            world
                .lock()
                .add_job(name, json!({"spec": {"activeDeadlineSeconds": 60}}));
            pass_time(world, 40, |world| world.get(&submitter(name)).is_ok()).await;
            let world = &mut *world.lock();
            // The model's controller passes over a Job that has conditions.
            world.edit(&submitter(name), json!({"status": {"conditions": []}}));
            if !keeps_its_pod {
                let pods = world.owned_by(&Kind::POD, &world.get(&submitter(name)).unwrap());
                world.delete(&pods[0].0, "", false).unwrap();
            }
        }
        wait(world, 180).await;

        let world = world.lock();
        let is_suspended = |name| world.get(&submitter(name)).unwrap()["spec"]["suspend"] == true;
        assert_eq!(
            (phase(&world.job("finished")), is_suspended("finished")),
            ("Complete", false)
        );
        assert_eq!(
            (phase(&world.job("unstarted")), is_suspended("unstarted")),
            ("Failed", true)
        );
    });
}

#[test]
fn the_head_of_an_interactive_job_stays_for_its_users_client_to_finish() {
    story(async |world| {
        let spec = json!({"submissionMode": "InteractiveMode", "shutdownAfterJobFinishes": true});
        world.lock().add_job("a", json!({"spec": spec}));
        expect_phase(world, 90, "a", "Complete").await;
        wait(world, 7).await;
        assert!(world.lock().notes("DeletedRayCluster").is_empty());
        wait(world, 20).await;
        assert!(world.lock().all(&Kind::RAY_CLUSTER).is_empty());
    });
}
