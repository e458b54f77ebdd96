//! Ways round a policy that must not work, and reviews that must not outlast what they were about.

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use rayprism_operator::guests::blob;
use rayprism_runtime::Role;
use serde_json::{Value, json};

use crate::mishaps::FORBIDDEN;
use crate::policies::named;
use crate::run::OPERATOR_NAMESPACE;
use crate::run::{POLICIES, pass_time};
use crate::serve::import_path;
use crate::services::{serve_config, service_spec, the_service};
use crate::stories::{expect_message, expect_phase, story, until_running, wait};
use crate::world::{Shared, World};

/// Stops the operator, makes `edit` before its successor has started, and waits for that successor.
async fn edit_while_no_operator_runs(world: &Shared, edit: impl FnOnce(&mut World)) {
    world.lock().stop_signals["first"].notify_one();
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    edit(&mut world.lock());
    wait(world, 25).await;
}

#[test]
fn a_deadline_of_zero_does_not_lift_a_policys_deadline() {
    for (guest, config, authored) in [
        ("Limits", json!({"maxActiveDeadlineSeconds": 200}), json!(100)),
        ("Defaults", json!({"activeDeadlineSeconds": 100}), Value::Null),
    ] {
        story(async |world| {
            world.lock().add_policy("short", guest, config);
            world
                .lock()
                .add_long_job("a", json!({"activeDeadlineSeconds": authored}));
            until_running(world, "a").await;
            world
                .lock()
                .edit_named("a", json!({"spec": {"activeDeadlineSeconds": 0}}));
            expect_message(world, 200, "a", "activeDeadlineSeconds (100)").await;
        });
    }
}

#[test]
fn an_edit_to_the_record_while_no_operator_runs_does_not_lift_a_policys_deadline() {
    let forgeries: [fn(&mut World); 4] = [
        |world| world.edit_record("a", json!({"admitted": null})),
        |world| world.edit_record("a", json!({"admitted": {"effective": {"activeDeadlineSeconds": 9000}}})),
        |world| {
            world.edit_record(
                "a",
                json!({"admitted": null, "admissionSeal": null, "revision": null, "seal": null}),
            )
        },
        |world| world.edit_named("a", json!({"metadata": {"annotations": {keys::ATTEMPT: null}}})),
    ];
    for forge in forgeries {
        story(async |world| {
            world
                .lock()
                .add_policy("short", "Defaults", json!({"activeDeadlineSeconds": 100}));
            world.lock().add_long_job("a", json!({}));
            until_running(world, "a").await;
            edit_while_no_operator_runs(world, forge).await;
            expect_message(world, 200, "a", "activeDeadlineSeconds (100)").await;
        });
    }
}

#[test]
fn a_forged_record_does_not_admit_a_deadline_past_the_cap() {
    story(async |world| {
        world
            .lock()
            .add_policy("short", "Limits", json!({"maxActiveDeadlineSeconds": 200}));
        world.lock().add_long_job("a", json!({"activeDeadlineSeconds": 100}));
        until_running(world, "a").await;
        edit_while_no_operator_runs(world, |world| {
            let lifecycle = json!({"activeDeadlineSeconds": 9000});
            world.edit_named("a", json!({"spec": lifecycle}));
            world.edit_record(
                "a",
                json!({"admitted": {"authored": lifecycle, "effective": lifecycle}}),
            );
        })
        .await;
        expect_phase(world, 10, "a", "Failed").await;
        expect_message(world, 0, "a", "RayPolicy short: spec.activeDeadlineSeconds").await;
    });
}

#[test]
fn a_new_policy_gives_no_deadline_to_an_attempt_whose_record_is_genuine() {
    story(async |world| {
        world.lock().add_long_job("a", json!({}));
        until_running(world, "a").await;
        world
            .lock()
            .add_policy("short", "Defaults", json!({"activeDeadlineSeconds": 10}));
        edit_while_no_operator_runs(world, |_| {}).await;
        wait(world, 100).await;
        expect_phase(world, 0, "a", "Running").await;
    });
}

#[test]
fn a_retry_gets_a_cluster_of_its_own_name_after_attempts_that_never_had_one() {
    story(async |world| {
        world
            .lock()
            .add_policy("images", "Images", json!({"forbiddenTags": ["bad"]}));
        wait(world, 5).await;
        world.lock().refuse("create", Kind::RAY_CLUSTER, FORBIDDEN, 95);
        let spec = json!({"submissionMode": "SidecarMode", "backoffLimit": 2, "preRunningDeadlineSeconds": 45});
        world.lock().add_job("a", json!({"spec": spec}));
        world.lock().add_job(
            "b",
            json!({"spec": {"backoffLimit": 2, "preRunningDeadlineSeconds": 45}}),
        );
        for job in ["a", "b"] {
            expect_phase(world, 200, job, "Complete").await;
            assert_eq!(world.lock().job(job)["status"]["failed"], 2);
        }
    });
}

impl World {
    /// Adds a policy that denies a service whose Serve config has `word` in it.
    fn forbid_in_serve_config(&mut self, word: &str) {
        let (component, _) = POLICIES.last().unwrap();
        let upload = Kind::CONFIG_MAP.named(OPERATOR_NAMESPACE, "rogue");
        for (part, body) in blob::split(&upload, &Role::Policy.file_name(), component, None) {
            self.create(&part, body).unwrap();
        }
        let config = json!({"do": format!("forbid-in-serve-config {word}")});
        let spec = json!({"source": {"configMap": {"name": "rogue"}}, "config": config});
        self.create(&named("serve"), json!({"spec": spec})).unwrap();
    }

    fn only_cluster(&self) -> ObjectRef {
        self.all(&Kind::RAY_CLUSTER).remove(0).0
    }

    /// Returns the edition of the application that the only cluster runs, if it runs one.
    fn served_edition(&self) -> Option<String> {
        let serve = self.head_of(&self.only_cluster().name)?.serve.as_ref()?;
        Some(import_path(&serve.config).0.to_owned())
    }
}

#[test]
fn a_clusters_annotation_is_no_way_round_a_rule_on_serve_configs() {
    for restarts_operator in [false, true] {
        story(async |world| {
            world.lock().forbid_in_serve_config("666");
            world
                .lock()
                .create(&the_service(), json!({"spec": service_spec("0", "fine", 0)}))
                .unwrap();
            pass_time(world, 60, |world| world.service_shortfall().is_none()).await;
            // While the spec is held, a new head gets the config in the annotation.
            world.lock().edit(
                &the_service(),
                json!({"spec": {"serveConfigV2": serve_config("666", "fine")}}),
            );
            wait(world, 10).await;

            let forge = |world: &mut World| {
                let config = json!({"applications": [{"name": "app", "import_path": "666:fine"}]}).to_string();
                world.edit(
                    &world.only_cluster(),
                    json!({"metadata": {"annotations": {keys::SERVE_CONFIG: config}}}),
                );
                let (head, pod) = world.head_pod();
                world.remove_pod(&head, &pod);
            };
            if restarts_operator {
                edit_while_no_operator_runs(world, forge).await;
            } else {
                forge(&mut world.lock());
            }
            wait(world, 90).await;

            // An operator that has seen the last good config deploys that one.
            let world = world.lock();
            assert_eq!(
                world.served_edition().as_deref(),
                if restarts_operator { None } else { Some("0") }
            );
            let warnings = world.notes("RefusedByPolicy");
            assert!(
                warnings.iter().any(|note| note.contains(keys::SERVE_CONFIG)),
                "{warnings:?}"
            );
        });
    }
}
