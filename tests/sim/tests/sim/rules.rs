//! The ways round a mode's rules, each of which fails closed.

use std::time::Duration;

use rayprism_api::keys;
use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::mishaps::{FORBIDDEN, INVALID_ENTRYPOINT, INVALID_SETTING};
use crate::run::{OPERATOR_NAMESPACE, UPLOADS, pass_time};
use crate::scenario::SHARED;
use crate::stories::{expect_message, expect_phase, restart_operator, story, until_running, wait};
use crate::world::{NAMESPACE, World, phase, text};

impl World {
    pub fn add_job_on_shared(&mut self, name: &str, mut spec: Value) {
        let cluster = json!({"spec": self.cluster_spec()});
        _ = self.create(&Kind::RAY_CLUSTER.named(NAMESPACE, SHARED), cluster);
        json_patch::merge(&mut spec, &json!({"clusterSelector": {keys::CLUSTER: SHARED}}));
        spec["rayClusterSpec"] = Value::Null;
        self.add_job(name, json!({"spec": spec}));
    }

    /// StagedMode's rules, which refuse a job that lacks its annotation, under a built-in's name.
    fn replace_http_mode(&mut self) {
        self.objects.extend(UPLOADS["StagedMode"].clone());
        let spec = json!({"mode": "HTTPMode", "source": {"configMap": {"name": "stagedmode"}}});
        self.create(&Kind::SUBMISSION_MODE.named("", "strict"), json!({"spec": spec}))
            .unwrap();
    }

    pub fn edit_record(&mut self, job: &str, patch: Value) {
        let mut record = serde_json::from_str(text(&self.job(job)["metadata"]["annotations"][keys::ATTEMPT])).unwrap();
        json_patch::merge(&mut record, &patch);
        self.edit_named(
            job,
            json!({"metadata": {"annotations": {keys::ATTEMPT: record.to_string()}}}),
        );
    }
}

#[test]
fn a_job_that_is_edited_after_validation_is_not_submitted_until_it_is_valid_again() {
    for mode in ["HTTPMode", "K8sJobMode"] {
        story(async |world| {
            world.lock().add_job("a", json!({"spec": {"submissionMode": mode}}));
            pass_time(world, 10, |world| !world.all(&Kind::RAY_CLUSTER).is_empty()).await;
            let edit = |setting: Value, entrypoint: &str| {
                let metadata = json!({"annotations": {INVALID_SETTING: setting}});
                world
                    .lock()
                    .edit_named("a", json!({"metadata": metadata, "spec": {"entrypoint": entrypoint}}));
            };
            edit(json!("Sometimes"), INVALID_ENTRYPOINT);
            wait(world, 60).await;
            expect_message(world, 0, "a", "must be AskRay or Fail").await;
            expect_phase(world, 0, "a", "Initializing").await;
            assert!(world.lock().runs.is_empty());
            assert_eq!(world.lock().notes("InvalidRayJobSpec").len(), 1);
            edit(Value::Null, "succeed 1");
            expect_phase(world, 30, "a", "Complete").await;
        });
    }
}

#[test]
fn a_refusal_outlasts_its_mode_until_the_job_changes() {
    story(async |world| {
        world.lock().replace_http_mode();
        world
            .lock()
            .add_job("a", json!({"spec": {"submissionMode": "HTTPMode"}}));
        expect_phase(world, 10, "a", "ValidationFailed").await;
        world
            .lock()
            .delete(&Kind::SUBMISSION_MODE.named("", "strict"), "", false)
            .unwrap();
        expect_message(world, 10, "a", "SubmissionMode strict refused this job").await;
        restart_operator(world).await;
        assert!(world.lock().all(&Kind::RAY_CLUSTER).is_empty());
        world
            .lock()
            .edit_named("a", json!({"spec": {"entrypoint": "succeed 2"}}));
        expect_phase(world, 60, "a", "Complete").await;
    });
}

#[test]
fn a_refusal_gives_way_to_another_installed_mode() {
    story(async |world| {
        world.lock().replace_http_mode();
        world
            .lock()
            .add_job("a", json!({"spec": {"submissionMode": "HTTPMode"}}));
        expect_phase(world, 10, "a", "ValidationFailed").await;
        let lenient = json!({"spec": {"mode": "HTTPMode", "priority": 1, "source": {"builtin": "HTTPMode"}}});
        world
            .lock()
            .create(&Kind::SUBMISSION_MODE.named("", "lenient"), lenient)
            .unwrap();
        expect_phase(world, 60, "a", "Complete").await;
    });
}

#[test]
fn no_job_starts_while_submission_modes_cannot_be_listed() {
    story(async |world| {
        world.lock().refuse("list", Kind::SUBMISSION_MODE, FORBIDDEN, 60);
        world.lock().add_job("a", json!({}));
        expect_message(world, 10, "a", "cannot list SubmissionModes").await;
        wait(world, 45).await;
        assert!(world.lock().all(&Kind::RAY_CLUSTER).is_empty());
        expect_phase(world, 60, "a", "Complete").await;
    });
}

#[test]
fn a_record_cannot_change_its_attempts_mode_before_or_after_a_restart() {
    for (on_shared, restarts) in [(false, false), (false, true), (true, false), (true, true)] {
        story(async |world| {
            let spec = json!({"submissionMode": "HTTPMode", "entrypoint": "succeed 1000"});
            match on_shared {
                true => world.lock().add_job_on_shared("a", spec),
                false => world.lock().add_job("a", json!({"spec": spec})),
            }
            until_running(world, "a").await;
            world
                .lock()
                .edit_record("a", json!({"mode": "K8sJobMode", "revision": null}));
            if restarts {
                restart_operator(world).await;
            }
            expect_message(world, 10, "a", "tampered with: the attempt's mode is HTTPMode").await;

            world
                .lock()
                .edit_named("a", json!({"metadata": {"annotations": {keys::ATTEMPT: null}}}));
            expect_phase(world, 1100, "a", "Complete").await;
        });
    }
}

#[test]
fn a_wrong_config_is_refused_with_its_field_and_the_last_good_revision_serves() {
    story(async |world| {
        let mode = Kind::SUBMISSION_MODE.named("", "http");
        world
            .lock()
            .create(
                &mode,
                json!({"spec": {"mode": "HTTPMode", "source": {"builtin": "HTTPMode"}}}),
            )
            .unwrap();
        wait(world, 5).await;
        world.lock().edit(&mode, json!({"spec": {"config": {"retryOn": 2}}}));
        wait(world, 5).await;
        let ready = world.lock().get(&mode).unwrap()["status"]["conditions"][0].clone();
        assert_eq!([&ready["status"], &ready["reason"]], ["False", "InvalidConfig"]);
        assert!(text(&ready["message"]).contains("config.retryOn"), "{ready}");
        world
            .lock()
            .add_job("a", json!({"spec": {"submissionMode": "HTTPMode"}}));
        expect_phase(world, 60, "a", "Complete").await;
    });
}

#[test]
fn a_second_job_with_the_same_id_fails_by_name_and_leaves_the_first_alone() {
    for mode in ["HTTPMode", "K8sJobMode"] {
        story(async |world| {
            let spec = json!({"submissionMode": mode, "jobId": "nightly", "entrypoint": "succeed 200"});
            world.lock().add_job_on_shared("first", spec.clone());
            until_running(world, "first").await;
            world.lock().add_job_on_shared("second", spec.clone());
            expect_phase(world, 10, "second", "Failed").await;
            expect_message(world, 0, "second", "already has a job with the id nightly").await;
            world
                .lock()
                .delete(&Kind::RAY_JOB.named(NAMESPACE, "second"), "", false)
                .unwrap();
            expect_phase(world, 220, "first", "Complete").await;
            assert_eq!(world.lock().job("first")["status"]["jobStatus"], "SUCCEEDED");

            world
                .lock()
                .delete(&Kind::RAY_JOB.named(NAMESPACE, "first"), "", false)
                .unwrap();
            wait(world, 5).await;
            world.lock().add_job_on_shared("first", spec);
            expect_phase(world, 10, "first", "Failed").await;
        });
    }
}

#[test]
fn an_earlier_job_that_does_not_say_whose_it_is_is_neither_followed_nor_stopped() {
    story(async |world| {
        world.lock().add_job_on_shared("other", json!({}));
        expect_phase(world, 60, "other", "Complete").await;
        world
            .lock()
            .submit(SHARED, "nightly", &json!({"entrypoint": "succeed 1000"}), "a person");
        wait(world, 2).await;
        world.lock().add_job_on_shared("a", json!({"jobId": "nightly"}));
        expect_message(world, 10, "a", "already has a job with the id nightly").await;
        wait(world, 200).await;
        assert_eq!(phase(&world.lock().job("a")), "Failed");
        assert!(!world.lock().head_of(SHARED).unwrap().jobs["nightly"].is_over());
    });
}

#[test]
fn kuberays_lease_is_live_while_it_changes_whatever_its_clock_says() {
    story(async |world| {
        let lease = Kind::LEASE.named("kuberay", rayprism_operator::LEASE_NAME);
        let spec = json!({"holderIdentity": "kuberay", "leaseDurationSeconds": 15, "renewTime": "2020-01-01T00:00:00.000000Z"});
        world.lock().has_standby = true;
        world.lock().create(&lease, json!({"spec": spec})).unwrap();
        for renewal in 0..30 {
            world
                .lock()
                .edit(&lease, json!({"spec": {"leaseTransitions": renewal}}));
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
        assert!(
            world
                .lock()
                .get(&Kind::LEASE.named(OPERATOR_NAMESPACE, rayprism_operator::LEASE_NAME))
                .is_err()
        );
        wait(world, 22).await;
        assert_eq!(world.lock().leader().as_deref(), Some("first"));
    });
}

#[test]
fn a_cluster_kept_for_a_retry_that_is_refused_goes_even_if_its_deletion_fails_at_first() {
    story(async |world| {
        let metadata = json!({"annotations": {"rayprism.dev/retryOn": "SameCluster"}});
        let spec = json!({"submissionMode": "HTTPMode", "entrypoint": "fail 10", "backoffLimit": 1});
        world.lock().add_job("a", json!({"metadata": metadata, "spec": spec}));
        expect_phase(world, 30, "a", "Running").await;
        wait(world, 2).await;
        world.lock().refuse("delete", Kind::RAY_CLUSTER, FORBIDDEN, 30);
        world.lock().edit_named(
            "a",
            json!({"metadata": {"annotations": {INVALID_SETTING: "Sometimes"}}}),
        );
        expect_phase(world, 20, "a", "ValidationFailed").await;
        expect_message(world, 5, "a", FORBIDDEN.1).await;
        wait(world, 120).await;
        assert!(world.lock().all(&Kind::RAY_CLUSTER).is_empty());
        expect_message(world, 0, "a", "must be AskRay or Fail").await;
    });
}
