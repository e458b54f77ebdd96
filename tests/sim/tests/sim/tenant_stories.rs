//! Lost rights, missing namespaces, a busy compiler, and changes to the namespaces that are watched.

use std::collections::BTreeSet;
use std::time::Duration;

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::policies::{named, template};
use crate::pools::the_pool;
use crate::run::pass_time;
use crate::stories::{expect_message, expect_phase, restart_operator, story, until_running, wait};
use crate::tenants::{NEIGHBOUR, delete_the_jobs_namespace};
use crate::world::{NAMESPACE, Shared, World, label, phase, text};

const MINUTE: Duration = Duration::from_secs(60);

impl World {
    /// Returns the scope and the name of each saved revision.
    fn saved_revisions(&self) -> BTreeSet<(String, String)> {
        let config_maps = self.all(&Kind::CONFIG_MAP);
        let descriptions = config_maps
            .iter()
            .filter(|(_, it)| !label(it, "rayprism.dev/revision").is_empty());
        let saved =
            descriptions.map(|(_, it)| serde_json::from_str::<Value>(text(&it["data"]["revision.json"])).unwrap());
        saved
            .map(|it| (text(&it["keeper"]).to_owned(), text(&it["revision"]).to_owned()))
            .collect()
    }

    fn saved_scopes(&self) -> usize {
        BTreeSet::from_iter(self.saved_revisions().into_iter().map(|(scope, _)| scope)).len()
    }

    fn set_http_mode(&mut self, config: Value) {
        let target = Kind::SUBMISSION_MODE.named("", "http");
        let mode = json!({"spec": {"mode": "HTTPMode", "source": {"builtin": "HTTPMode"}, "config": config}});
        if self.create(&target, mode.clone()).is_err() {
            self.edit(&target, mode);
        }
    }

    fn add_http_job(&mut self, name: &str, seconds: u64) {
        self.add_job(
            name,
            json!({"spec": {"submissionMode": "HTTPMode", "entrypoint": format!("succeed {seconds}")}}),
        );
    }

    fn add_job_with_bad_image(&mut self, name: &str) {
        self.add_job(
            name,
            json!({"spec": {"rayClusterSpec": {"headGroupSpec": {"template": template(1)}}}}),
        );
    }
}

/// Leaves a job that is pinned to a revision which only its pin keeps.
async fn pin_to_an_old_revision(world: &Shared, job: &str, seconds: u64) {
    world.lock().set_http_mode(json!({"edition": 1}));
    wait(world, 5).await;
    world.lock().add_http_job(job, seconds);
    until_running(world, job).await;
    for edition in [2, 3] {
        world.lock().set_http_mode(json!({"edition": edition}));
        wait(world, 5).await;
    }
}

#[test]
fn no_job_starts_after_a_right_to_list_is_lost_until_it_returns() {
    for (kind, cause) in [
        (Kind::RAY_POLICY, "RayPolicies"),
        (Kind::SUBMISSION_MODE, "SubmissionModes"),
    ] {
        story(async |world| {
            world.lock().add_http_job("running", 20);
            until_running(world, "running").await;
            world.lock().lose_right_to_list(kind, MINUTE);
            wait(world, 2).await;
            world.lock().install_policies();
            world.lock().add_job("good", json!({}));
            world.lock().add_job_with_bad_image("bad");
            expect_message(world, 10, "good", &format!("the operator cannot list {cause}")).await;
            expect_phase(world, 40, "running", "Complete").await;
            expect_phase(world, 0, "good", "").await;
            expect_phase(world, 90, "good", "Complete").await;
            expect_phase(world, 0, "bad", "ValidationFailed").await;
        });
    }
}

#[test]
fn a_pool_that_cannot_be_listed_makes_no_cluster_until_it_can() {
    story(async |world| {
        let spec = json!({"replicas": 1, "rayClusterSpec": world.lock().cluster_spec()});
        world.lock().create(&the_pool(), json!({"spec": spec})).unwrap();
        pass_time(world, 60, |world| world.is_pool_full()).await;
        world.lock().lose_right_to_list(Kind::RAY_CLUSTER_POOL, 2 * MINUTE);
        wait(world, 2).await;
        let (cluster, _) = world.lock().all(&Kind::RAY_CLUSTER).remove(0);
        world.lock().delete(&cluster, "", false).unwrap();
        wait(world, 100).await;
        assert_eq!(world.lock().all(&Kind::RAY_CLUSTER).len(), 0);
        wait(world, 90).await;
        assert!(world.lock().is_pool_full());
    });
}

#[test]
fn a_policy_that_is_being_replaced_when_the_right_to_list_returns_still_counts() {
    story(async |world| {
        world.lock().install_policies();
        wait(world, 5).await;
        world.lock().lose_right_to_list(Kind::RAY_POLICY, 2 * MINUTE);
        restart_operator(world).await;
        world.lock().add_job_with_bad_image("bad");
        wait(world, 90).await;
        world.lock().delete(&named("images"), "", false).unwrap();
        expect_message(world, 20, "bad", "a deleted policy stays in force").await;
        world.lock().install_policies();
        expect_phase(world, 5, "bad", "ValidationFailed").await;
    });
}

#[test]
fn a_missing_namespace_keeps_no_other_from_being_served_and_is_served_once_it_is_back() {
    story(async |world| {
        world.lock().watch_two_namespaces();
        world.lock().delete_namespace(NEIGHBOUR);
        wait(world, 5).await;
        restart_operator(world).await;
        world.lock().add_job("a", json!({}));
        expect_phase(world, 40, "a", "Complete").await;

        world.lock().create_namespace(NEIGHBOUR);
        let job = Kind::RAY_JOB.named(NEIGHBOUR, "b");
        let mut spec = world.lock().job("a")["spec"].clone();
        json_patch::merge(&mut spec, &json!({"suspend": true, "shutdownAfterJobFinishes": true}));
        world.lock().create(&job, json!({"spec": spec})).unwrap();
        wait(world, 15).await;
        assert_eq!(phase(&world.lock().get(&job).unwrap()), "Suspended");
    });
}

#[test]
fn a_watched_namespace_goes_when_it_is_deleted_under_a_running_job() {
    story(async |world| {
        world.lock().watch_two_namespaces();
        world.lock().add_http_job("a", 100_000);
        until_running(world, "a").await;
        world.lock().stop_signals["first"].notify_one();
        delete_the_jobs_namespace(world).await;
        assert!(!world.lock().has_namespace(NAMESPACE));
    });
}

#[test]
fn a_job_in_a_namespace_that_cannot_be_listed_keeps_its_revision() {
    story(async |world| {
        world.lock().watch_two_namespaces();
        pin_to_an_old_revision(world, "a", 300).await;
        let saved = world.lock().saved_revisions();
        world.lock().unbind(NAMESPACE);
        restart_operator(world).await;
        wait(world, 200).await;
        assert_eq!(world.lock().saved_revisions(), saved);
        world.lock().unbound_namespaces.clear();
        expect_phase(world, 120, "a", "Complete").await;
    });
}

#[test]
fn the_revision_of_a_deleted_mode_lasts_for_the_grace_period_of_its_last_job() {
    story(async |world| {
        wait(world, 5).await;
        let built_in = world.lock().saved_revisions();
        let mode = Kind::SUBMISSION_MODE.named("", "http");
        let spec = json!({
            "mode": "HTTPMode",
            "source": {"builtin": "HTTPMode"},
            "config": {"edition": 1},
            "gracePeriodSeconds": 200,
        });
        world.lock().create(&mode, json!({"spec": spec})).unwrap();
        wait(world, 5).await;
        world.lock().add_http_job("a", 30);
        until_running(world, "a").await;
        let with_the_modes = world.lock().saved_revisions();
        assert_ne!(with_the_modes, built_in);

        world.lock().delete(&mode, "", false).unwrap();
        expect_phase(world, 60, "a", "Complete").await;
        wait(world, 190).await;
        assert_eq!(world.lock().saved_revisions(), with_the_modes);
        wait(world, 70).await;
        assert_eq!(world.lock().saved_revisions(), built_in);
    });
}

#[test]
fn a_change_of_namespaces_leaves_no_revision_behind_and_takes_none_from_a_job() {
    story(async |world| {
        world.lock().watched = vec![NAMESPACE.to_owned()];
        pin_to_an_old_revision(world, "a", 4000).await;
        world.lock().watch_two_namespaces();
        restart_operator(world).await;
        wait(world, 3700).await;
        // Those of the operator for all namespaces have gone.
        assert_eq!(world.lock().saved_scopes(), 2);
        restart_operator(world).await;
        expect_phase(world, 400, "a", "Complete").await;
        for edition in [4, 5] {
            world.lock().set_http_mode(json!({"edition": edition}));
            wait(world, 60).await;
        }
        assert_eq!(world.lock().saved_scopes(), 1);
    });
}

#[test]
fn a_guest_whose_compilation_times_out_is_tried_again() {
    let installs: [fn(&mut World); 2] = [|world| world.set_http_mode(json!({})), World::install_policies];
    for install in installs {
        story(async |world| {
            world.lock().is_compiler_starved = true;
            install(&mut world.lock());
            world.lock().add_http_job("a", 1);
            expect_message(world, 20, "a", "took longer to compile").await;
            world.lock().is_compiler_starved = false;
            expect_phase(world, 120, "a", "Complete").await;
        });
    }
}

#[test]
fn a_last_good_revision_outlasts_a_restart_on_a_busy_node() {
    story(async |world| {
        world.lock().install_policies();
        world.lock().set_http_mode(json!({}));
        wait(world, 5).await;
        world
            .lock()
            .edit(&named("images"), json!({"spec": {"config": {"forbiddenTags": "bad"}}}));
        world.lock().set_http_mode(json!({"retryOn": 2}));
        wait(world, 5).await;
        world.lock().is_compiler_starved = true;
        for _ in 0..2 {
            restart_operator(world).await;
            wait(world, 60).await;
        }
        world.lock().is_compiler_starved = false;
        world.lock().add_http_job("good", 1);
        world.lock().add_job_with_bad_image("bad");
        pass_time(world, 200, |world| phase(&world.job("good")) == "Complete").await;
        expect_phase(world, 0, "good", "Complete").await;
        expect_phase(world, 0, "bad", "ValidationFailed").await;
    });
}
