//! What policies do over time: restarts, replacements, edits, and changes under running work.

use std::sync::Arc;

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};

use crate::policies::{BAD_IMAGE, named, template};
use crate::run::pass_time;
use crate::stories::{expect_message, expect_phase, restart_operator, story, until_running, wait};
use crate::world::{NAMESPACE, Shared, World, label, phase, text, uid};

impl World {
    pub fn add_policy(&mut self, name: &str, guest: &str, config: Value) {
        self.create(
            &named(name),
            json!({"spec": {"source": {"builtin": guest}, "config": config}}),
        )
        .unwrap();
    }

    fn add_bad_job(&mut self, name: &str) {
        self.add_job(
            name,
            json!({"spec": {"rayClusterSpec": {"headGroupSpec": {"template": template(1)}}}}),
        );
    }

    /// It runs for days, with one worker.
    pub fn add_long_job(&mut self, name: &str, mut spec: Value) {
        let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray"}]}});
        spec["rayClusterSpec"] =
            json!({"workerGroupSpecs": [{"groupName": "of-1", "replicas": 1, "template": template}]});
        spec["entrypoint"] = json!("succeed 1000000");
        self.add_job(name, json!({"spec": spec}));
    }

    fn worker(&self) -> Option<(ObjectRef, Arc<Value>)> {
        self.all(&Kind::POD)
            .into_iter()
            .find(|(_, pod)| label(pod, keys::NODE_TYPE) == "worker")
    }

    fn lose_worker(&mut self) {
        let (target, pod) = self.worker().unwrap();
        self.remove_pod(&target, &pod);
    }

    pub fn pod_uids(&self) -> Vec<String> {
        self.all(&Kind::POD)
            .iter()
            .map(|(_, pod)| uid(pod).to_owned())
            .collect()
    }

    fn policy_status(&self, name: &str) -> Value {
        self.get(&named(name)).unwrap()["status"].clone()
    }
}

async fn with_policies(world: &Shared) {
    world.lock().install_policies();
    wait(world, 5).await;
}

#[test]
fn deleting_a_policy_releases_nothing_that_it_refused_until_that_is_edited() {
    story(async |world| {
        with_policies(world).await;
        let (cluster, spec) = (
            Kind::RAY_CLUSTER.named(NAMESPACE, "bare"),
            json!({"headGroupSpec": {"template": template(1)}}),
        );
        world.lock().create(&cluster, json!({"spec": spec})).unwrap();
        world.lock().add_bad_job("a");
        expect_message(
            world,
            5,
            "a",
            "RayPolicy images: spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].image",
        )
        .await;
        world.lock().delete(&named("images"), "", false).unwrap();
        wait(world, 100).await;
        restart_operator(world).await;
        expect_message(world, 0, "a", "RayPolicy images refused this, and has been deleted").await;
        assert!(text(&world.lock().get(&cluster).unwrap()["status"]["reason"]).contains("has been deleted"));
        assert_eq!(world.lock().all(&Kind::POD), []);

        world.lock().has_policies = false;
        for target in [cluster.clone(), Kind::RAY_JOB.named(NAMESPACE, "a")] {
            world
                .lock()
                .edit(&target, json!({"metadata": {"labels": {"edited": "yes"}}}));
        }
        expect_phase(world, 40, "a", "Complete").await;
        assert_eq!(world.lock().get(&cluster).unwrap()["status"]["state"], "ready");
    });
}

#[test]
fn a_job_that_comes_while_a_policy_is_replaced_waits_for_it_even_through_a_restart() {
    for restarts in [false, true] {
        story(async |world| {
            with_policies(world).await;
            if restarts {
                world.lock().stop_signals["first"].notify_one();
            }
            world.lock().delete(&named("images"), "", false).unwrap();
            wait(world, 1).await;
            world.lock().add_bad_job("a");
            expect_message(world, 25, "a", "a deleted policy stays in force").await;
            world.lock().install_policies();
            expect_phase(world, 5, "a", "ValidationFailed").await;
        });
    }
}

#[test]
fn a_policy_that_stays_deleted_lets_new_work_start_after_half_a_minute() {
    story(async |world| {
        with_policies(world).await;
        world.lock().delete(&named("images"), "", false).unwrap();
        world.lock().has_policies = false;
        wait(world, 1).await;
        world.lock().add_bad_job("waits");
        world.lock().add_job("harmless", json!({}));
        expect_phase(world, 25, "harmless", "Complete").await;
        expect_phase(world, 0, "waits", "").await;
        expect_phase(world, 60, "waits", "Complete").await;
    });
}

#[test]
fn a_corrected_policy_lets_a_refused_job_go_on() {
    story(async |world| {
        world
            .lock()
            .add_policy("images", "Images", json!({"forbiddenTags": ["bad"]}));
        world.lock().add_bad_job("a");
        expect_phase(world, 5, "a", "ValidationFailed").await;
        wait(world, 5).await;
        assert_eq!(world.lock().policy_status("images")["violators"][0]["name"], "a");
        world.lock().edit(
            &named("images"),
            json!({"spec": {"config": {"forbiddenTags": ["worse"]}}}),
        );
        expect_phase(world, 40, "a", "Complete").await;
        assert_eq!(world.lock().policy_status("images")["violations"], 0);
        assert!(world.lock().head_pod().1.to_string().contains(BAD_IMAGE));
    });
}

#[test]
fn a_corrected_cluster_lets_a_job_that_selects_it_go_on() {
    story(async |world| {
        let cluster = Kind::RAY_CLUSTER.named(NAMESPACE, "bare");
        world
            .lock()
            .create(&cluster, json!({"spec": {"headGroupSpec": {"template": template(1)}}}))
            .unwrap();
        wait(world, 20).await;
        world
            .lock()
            .add_policy("images", "Images", json!({"forbiddenTags": ["bad"]}));
        wait(world, 5).await;
        let spec = json!({"clusterSelector": {keys::CLUSTER: "bare"}, "rayClusterSpec": null});
        world.lock().add_job("a", json!({"spec": spec}));
        expect_message(world, 10, "a", "has the forbidden tag bad").await;
        // The next review then sees the cluster as it is, and its verdict must not outlast that.
        restart_operator(world).await;
        world.lock().set_template(&cluster, 0);
        expect_phase(world, 60, "a", "Complete").await;
    });
}

#[test]
fn the_last_good_revision_stays_in_force_through_a_wrong_config_and_a_restart() {
    story(async |world| {
        with_policies(world).await;
        world
            .lock()
            .edit(&named("images"), json!({"spec": {"config": {"forbiddenTags": "bad"}}}));
        wait(world, 100).await;
        world
            .lock()
            .refuse("get", Kind::CONFIG_MAP, crate::mishaps::WEBHOOK_DOWN, 23);
        restart_operator(world).await;
        world.lock().add_bad_job("a");
        world.lock().add_job("b", json!({}));
        expect_phase(world, 30, "b", "Complete").await;
        expect_phase(world, 0, "a", "ValidationFailed").await;
        assert!(
            world
                .lock()
                .policy_status("images")
                .to_string()
                .contains("config.forbiddenTags: invalid type")
        );
    });
}

#[test]
fn a_policy_that_has_never_loaded_holds_new_work_unless_it_may_be_ignored() {
    story(async |world| {
        world.lock().add_policy("typo", "Limits", json!({"maxWorker": 1}));
        world.lock().add_job("a", json!({}));
        expect_message(
            world,
            10,
            "a",
            "RayPolicy typo: the guest is unavailable: it has not loaded: config.maxWorker: unknown field",
        )
        .await;
        world
            .lock()
            .edit(&named("typo"), json!({"spec": {"failurePolicy": "Ignore"}}));
        expect_phase(world, 40, "a", "Complete").await;
    });
}

#[test]
fn an_attempt_keeps_its_mutations_and_the_next_gets_new_ones() {
    story(async |world| {
        let defaults =
            |team, seconds| json!({"env": [{"name": "TEAM", "value": team}], "activeDeadlineSeconds": seconds});
        world.lock().add_policy("team", "Defaults", defaults("first", 300));
        world.lock().add_long_job("a", json!({}));
        until_running(world, "a").await;
        world
            .lock()
            .edit(&named("team"), json!({"spec": {"config": defaults("second", 10)}}));
        restart_operator(world).await;
        world.lock().lose_worker();
        wait(world, 200).await;
        assert!(world.lock().worker().unwrap().1.to_string().contains("first"));
        expect_phase(world, 0, "a", "Running").await;
        expect_message(world, 100, "a", "activeDeadlineSeconds (300)").await;
        assert!(world.lock().job("a")["spec"]["activeDeadlineSeconds"].is_null());

        world.lock().add_long_job("b", json!({}));
        expect_message(world, 20, "b", "activeDeadlineSeconds (10)").await;
    });
}

#[test]
fn an_edit_extends_a_deadline_only_as_far_as_the_policies_allow() {
    for (asked, forges_record, granted) in [
        (150, false, 150),
        (5000, false, 100),
        (5000, true, 100),
        (50, false, 50),
    ] {
        story(async |world| {
            world
                .lock()
                .add_policy("short", "Limits", json!({"maxActiveDeadlineSeconds": 200}));
            world.lock().add_long_job("a", json!({"activeDeadlineSeconds": 100}));
            until_running(world, "a").await;
            world
                .lock()
                .edit_named("a", json!({"spec": {"activeDeadlineSeconds": asked}}));
            if forges_record {
                world.lock().edit_record("a", json!({"admitted": null}));
            }
            expect_message(world, 200, "a", &format!("activeDeadlineSeconds ({granted})")).await;
        });
    }
}

#[test]
fn a_new_rule_stops_no_pod_and_withholds_only_those_that_would_break_it() {
    for (guest, config, is_replaced) in [
        ("Require", json!({"labels": ["team"]}), true),
        ("Limits", json!({"maxWorkers": 0}), false),
    ] {
        story(async |world| {
            world.lock().add_long_job("a", json!({}));
            until_running(world, "a").await;
            // As an autoscaler does.
            let (cluster, live) = world.lock().all(&Kind::RAY_CLUSTER).remove(0);
            let mut groups = live["spec"]["workerGroupSpecs"].clone();
            groups[0]["scaleStrategy"] = json!({"workersToDelete": []});
            world
                .lock()
                .edit(&cluster, json!({"spec": {"workerGroupSpecs": groups}}));
            let before = world.lock().pod_uids();
            world.lock().add_policy("new", guest, config);
            wait(world, 10).await;
            restart_operator(world).await;
            assert_eq!(world.lock().pod_uids(), before);
            assert_eq!(world.lock().policy_status("new")["violations"], 1);

            world.lock().lose_worker();
            wait(world, 20).await;
            assert_eq!(world.lock().worker().is_some(), is_replaced);
            world.lock().delete(&named("new"), "", false).unwrap();
            wait(world, 40).await;
            assert!(world.lock().worker().is_some());
            assert_eq!(phase(&world.lock().job("a")), "Running");
        });
    }
}

#[test]
fn a_policy_that_does_not_load_keeps_no_pod_from_a_running_cluster() {
    story(async |world| {
        world.lock().add_long_job("a", json!({}));
        until_running(world, "a").await;
        world.lock().add_policy("typo", "Limits", json!({"maxWorker": 1}));
        wait(world, 10).await;
        world.lock().lose_worker();
        wait(world, 10).await;
        assert!(world.lock().worker().is_some());
    });
}

#[test]
fn removing_a_required_label_withholds_pods_until_it_is_back() {
    story(async |world| {
        world.lock().add_policy("named", "Require", json!({"labels": ["team"]}));
        world.lock().add_long_job("a", json!({}));
        let set_team = |team: Value| {
            world
                .lock()
                .edit_named("a", json!({"metadata": {"labels": {"team": team}}}))
        };
        set_team(json!("vision"));
        until_running(world, "a").await;
        set_team(Value::Null);
        wait(world, 5).await;
        restart_operator(world).await;
        world.lock().lose_worker();
        wait(world, 10).await;
        assert!(world.lock().worker().is_none());
        set_team(json!("speech"));
        wait(world, 10).await;
        assert!(world.lock().worker().is_some());
    });
}

#[test]
fn a_cap_on_an_edited_cluster_counts_its_jobs_submitter() {
    story(async |world| {
        // The submitter's limit is one CPU.
        world
            .lock()
            .add_policy("cap", "Limits", json!({"maxResources": {"cpu": 4}}));
        world.lock().add_long_job("a", json!({}));
        until_running(world, "a").await;
        let (cluster, live) = world.lock().all(&Kind::RAY_CLUSTER).remove(0);
        let mut groups = live["spec"]["workerGroupSpecs"].clone();
        groups[0]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "4"}});
        world
            .lock()
            .edit(&cluster, json!({"spec": {"workerGroupSpecs": groups}}));
        wait(world, 10).await;
        assert!(text(&world.lock().get(&cluster).unwrap()["status"]["reason"]).contains("can grow to 5 cpu"));
    });
}

#[test]
fn a_change_of_policy_recreates_no_pod_of_a_ray_cluster() {
    story(async |world| {
        with_policies(world).await;
        let (cluster, mut spec) = (Kind::RAY_CLUSTER.named(NAMESPACE, "bare"), world.lock().cluster_spec());
        spec["upgradeStrategy"] = json!({"type": "Recreate"});
        world.lock().create(&cluster, json!({"spec": spec})).unwrap();
        wait(world, 20).await;
        let before = world.lock().pod_uids();
        assert!(world.lock().head_pod().1["spec"].to_string().contains("vision"));
        world.lock().edit(
            &named("team"),
            json!({"spec": {"config": {"labels": {"new": "label"}}}}),
        );
        wait(world, 20).await;
        // Nor does an edit that is refused, since its Pods could not be replaced.
        world.lock().set_template(&cluster, 1);
        wait(world, 20).await;
        assert_eq!(world.lock().pod_uids(), before);
    });
}

#[test]
fn cleaning_redis_is_no_way_to_run_a_refused_pod() {
    story(async |world| {
        with_policies(world).await;
        let (cluster, mut spec) = (Kind::RAY_CLUSTER.named(NAMESPACE, "bare"), world.lock().cluster_spec());
        spec["headGroupSpec"]["template"] = template(3);
        spec["gcsFaultToleranceOptions"] = json!({"redisAddress": "redis:6379"});
        world
            .lock()
            .create(
                &cluster,
                json!({"metadata": {"finalizers": [keys::REDIS_FINALIZER]}, "spec": spec}),
            )
            .unwrap();
        wait(world, 5).await;
        world.lock().delete(&cluster, "", false).unwrap();
        pass_time(world, 20, |world| world.get(&cluster).is_err()).await;
        assert!(world.lock().get(&cluster).is_err());
        assert_eq!(world.lock().notes("RedisCleanupFailed").len(), 1);
    });
}

#[test]
fn a_canary_whose_attempts_fail_stops_until_it_is_changed() {
    story(async |world| {
        let target = Kind::SUBMISSION_MODE.named("", "http");
        let source = json!({"builtin": "HTTPMode"});
        let canary =
            json!({"source": source, "config": {"edition": 2}, "selector": {"matchLabels": {"canary": "yes"}}});
        world
            .lock()
            .create(
                &target,
                json!({"spec": {"mode": "HTTPMode", "source": source, "canary": canary}}),
            )
            .unwrap();
        let add = |name: &str, canary: &str, entrypoint: &str| {
            let spec = json!({"submissionMode": "HTTPMode", "entrypoint": entrypoint});
            world
                .lock()
                .add_job(name, json!({"metadata": {"labels": {"canary": canary}}, "spec": spec}));
        };
        let status = || world.lock().get(&target).unwrap()["status"].clone();
        let gets = async |name: &str, revision: &str| {
            add(name, "yes", "succeed 1");
            expect_phase(world, 40, name, "Complete").await;
            let metadata = world.lock().job(name)["metadata"].to_string();
            assert!(metadata.contains(text(&status()[revision])), "{name}");
        };
        (0..10).for_each(|index| add(&format!("stable{index}"), "no", "succeed 1"));
        gets("first", "canaryRevision").await;
        (0..5).for_each(|index| add(&format!("fails{index}"), "yes", "fail 1"));
        wait(world, 40).await;
        assert!(
            status().to_string().contains("against 0 of the stable revision's 10"),
            "{}",
            status()
        );
        gets("second", "revision").await;
        // At first it cannot read its saved copy.
        world
            .lock()
            .refuse("get", Kind::CONFIG_MAP, crate::mishaps::FORBIDDEN, 23);
        restart_operator(world).await;
        gets("third", "revision").await;

        world
            .lock()
            .edit(&target, json!({"spec": {"canary": {"percent": 100}}}));
        wait(world, 5).await;
        gets("fourth", "canaryRevision").await;
        assert!(!status().to_string().contains("CanaryStopped"));
    });
}
