//! What guests read and make in Kubernetes: lookups, the key for their records, their objects, and their grants.

use std::sync::Arc;
use std::time::Duration;

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use rayprism_runtime::Role;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::policies::named;
use crate::run::{OPERATOR_NAMESPACE, pass_time};
use crate::server::Refusal;
use crate::stories::{expect_message, expect_phase, restart_operator, story, until_running, wait};
use crate::world::{NAMESPACE, Shared, World, label, text, uid};

fn the_allow_list() -> ObjectRef {
    Kind::CONFIG_MAP.named(OPERATOR_NAMESPACE, "allowed")
}

fn the_key() -> ObjectRef {
    Kind::CONFIG_MAP.named(OPERATOR_NAMESPACE, "rayprism-supervision-key")
}

fn the_notes() -> ObjectRef {
    Kind::CONFIG_MAP.named(NAMESPACE, "notes")
}

/// The actions that ask for the ConfigMap `notes`.
fn wanting_notes(policy: &str, data: Value) -> Value {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "notes"}, "data": data});
    json!({"objects": [{"policy": policy, "object": object}]})
}

impl World {
    fn add_allow_list(&mut self, images: &str) {
        let list = the_allow_list();
        self.create(&list, json!({"data": {"images": images}})).unwrap();
        let spec = json!({
            "source": self.upload_package(Role::Policy, "allow-list-policy"),
            "config": {"namespace": list.namespace, "name": list.name},
            "readableKinds": [{"apiVersion": "v1", "kind": "ConfigMap", "namespaces": [list.namespace]}],
        });
        self.create(&named("allow-list"), json!({"spec": spec})).unwrap();
    }

    fn add_granted_rogue(&mut self, name: &str, actions: Value) {
        let spec = json!({
            "source": self.upload_package(Role::Policy, "rogue-supervisor"),
            "config": {"actions": actions},
            "readableKinds": [Kind::CONFIG_MAP],
            "allowedKinds": [Kind::CONFIG_MAP, Kind::JOB],
            "endpoints": [{"name": "hook", "url": "http://hook.test"}],
        });
        self.create(&named(name), json!({"spec": spec})).unwrap();
    }

    fn add_lone_cluster(&mut self) {
        let cluster = json!({"spec": self.cluster_spec()});
        self.create(&Kind::RAY_CLUSTER.named(NAMESPACE, "lone"), cluster)
            .unwrap();
    }

    fn ready_condition_of(&self, policy: &str) -> Value {
        let conditions = self.get(&named(policy)).unwrap()["status"]["conditions"].clone();
        let mut conditions = conditions.as_array().unwrap().iter();
        conditions.find(|it| it["type"] == "Ready").unwrap().clone()
    }

    /// Counts the operator's requests to create an object, whether or not they succeeded.
    fn creates_of(&self, target: &ObjectRef) -> usize {
        let request = format!("operator: create {target}");
        self.trace.iter().filter(|line| line.contains(&request)).count()
    }
}

async fn notes_after(world: &Shared, seconds: u64) -> Arc<Value> {
    wait(world, seconds).await;
    let world = world.lock();
    let notes = world.get(&the_notes());
    notes.unwrap_or_else(|_| panic!("there are no notes\n{}", world.trace.join("\n")))
}

#[test]
fn a_change_to_what_a_policy_looked_up_lets_a_denied_job_run() {
    story(async |world| {
        world.lock().add_allow_list("registry.example/");
        wait(world, 5).await;
        world.lock().add_job("a", json!({}));
        expect_message(world, 10, "a", "allow-list").await;
        wait(world, 300).await;
        assert!(world.lock().all(&Kind::RAY_CLUSTER).is_empty());

        world.lock().edit(&the_allow_list(), json!({"data": {"images": "ray"}}));
        expect_phase(world, 60, "a", "Complete").await;
    });
}

#[test]
fn workloads_share_the_watch_of_a_lookup_and_it_ends_after_them() {
    story(async |world| {
        world.lock().add_allow_list("registry.example/");
        wait(world, 5).await;
        let before = world.lock().watches_showing(&the_allow_list());
        for name in ["a", "b"] {
            world.lock().add_job(name, json!({}));
        }
        wait(world, 400).await;
        assert_eq!(world.lock().watches_showing(&the_allow_list()), before + 1);

        world.lock().delete_everything();
        wait(world, 300).await;
        assert_eq!(world.lock().watches_showing(&the_allow_list()), before);
    });
}

#[test]
fn a_job_waits_for_the_right_to_make_a_lookup_and_says_how_to_grant_it() {
    story(async |world| {
        world.lock().add_allow_list("ray");
        wait(world, 5).await;
        let outage = Duration::from_secs(60);
        world.lock().lose_right_to_list(Kind::CONFIG_MAP, outage);
        world.lock().add_job("a", json!({}));
        expect_message(world, 10, "a", "the chart's value readableKinds").await;
        assert!(world.lock().all(&Kind::RAY_CLUSTER).is_empty());
        expect_phase(world, 120, "a", "Complete").await;
    });
}

#[test]
fn the_key_is_made_when_it_is_first_needed_and_outlasts_a_restart() {
    story(async |world| {
        world.lock().add_long_job("a", json!({}));
        until_running(world, "a").await;
        assert!(world.lock().get(&the_key()).is_err());

        world
            .lock()
            .add_granted_rogue("rogue", json!({"state": {"seen": true}}));
        wait(world, 10).await;
        let record = || world.lock().job("a")["metadata"]["annotations"][keys::SUPERVISION].clone();
        let sealed = record();
        assert!(text(&sealed).contains("seen"), "{sealed}");

        restart_operator(world).await;
        wait(world, 120).await;
        assert_eq!(record(), sealed);
        assert_eq!(world.lock().creates_of(&the_key()), 1);
        assert!(world.lock().notes("SupervisionRecordEdited").is_empty());

        let forged = text(&sealed).replace("seen", "mine");
        let edit = json!({"metadata": {"annotations": {keys::SUPERVISION: forged}}});
        world.lock().edit_named("a", edit);
        wait(world, 5).await;
        assert!(!text(&record()).contains("mine"));
    });
}

#[test]
fn a_supervised_job_waits_until_the_key_can_be_made() {
    story(async |world| {
        world
            .lock()
            .add_granted_rogue("rogue", json!({"state": {"seen": true}}));
        wait(world, 5).await;
        world.lock().refusals.push(Refusal {
            verb: "create",
            kind: Kind::CONFIG_MAP,
            code: 403,
            words: "exceeded quota",
            until: Instant::now() + Duration::from_secs(60),
        });
        world.lock().add_job("a", json!({}));
        expect_message(world, 10, "a", "rayprism-supervision-key").await;
        assert!(world.lock().all(&Kind::RAY_CLUSTER).is_empty());
        expect_phase(world, 150, "a", "Complete").await;
    });
}

#[test]
fn a_mode_sees_the_jobs_that_it_creates_and_does_not_run_a_deleted_one_again() {
    story(async |world| {
        let source = world.lock().upload_package(Role::Mode, "sweep-mode");
        let spec = json!({"mode": "SweepMode", "source": source, "allowedKinds": [Kind::RAY_JOB]});
        let mode = Kind::SUBMISSION_MODE.named("", "sweep");
        world.lock().create(&mode, json!({"spec": spec})).unwrap();
        let metadata = json!({"annotations": {"sweep.example/trials": r#"["1", "90"]"#}});
        let spec = json!({"submissionMode": "SweepMode", "entrypoint": "succeed"});
        world
            .lock()
            .add_job("sweep", json!({"metadata": metadata, "spec": spec}));

        let finished_trial = |world: &World| {
            let mut trials = world.owned_by(&Kind::RAY_JOB, &world.job("sweep")).into_iter();
            trials.find(|(_, trial)| trial["status"]["jobDeploymentStatus"] == "Complete")
        };
        pass_time(world, 80, |world| finished_trial(world).is_some()).await;
        wait(world, 5).await;
        let (first, _) = finished_trial(&world.lock()).expect("no trial has finished");
        world.lock().delete(&first, "", false).unwrap();

        let has_ended = |world: &World| world.job("sweep")["status"]["endTime"].is_string();
        pass_time(world, 150, |world| has_ended(world)).await;
        let world = world.lock();
        assert!(has_ended(&world), "{}", world.trace.join("\n"));
        assert_eq!(world.creates_of(&first), 1);
        assert_eq!(world.runs.len(), 2);
    });
}

#[test]
fn a_supervisors_object_that_loses_its_label_gets_that_back_and_no_other() {
    story(async |world| {
        let actions = wanting_notes("createOnce", json!({"a": "1"}));
        world.lock().add_granted_rogue("rogue", actions);
        world.lock().add_lone_cluster();
        let created = notes_after(world, 20).await;

        let edit = json!({"metadata": {"labels": {keys::ORIGIN_KIND: null}}});
        world.lock().edit(&the_notes(), edit);
        let notes = notes_after(world, 10).await;
        assert_eq!(uid(&notes), uid(&created));
        assert_eq!(label(&notes, keys::ORIGIN_KIND), "RayCluster");
        assert_eq!(label(&notes, keys::CLUSTER), "");
    });
}

#[test]
fn two_supervisors_that_want_one_name_do_not_keep_the_operator_busy() {
    story(async |world| {
        for name in ["first", "second"] {
            let actions = wanting_notes("createOnce", json!({"from": name}));
            world.lock().add_granted_rogue(name, actions);
        }
        wait(world, 5).await;
        world.lock().add_lone_cluster();
        assert_eq!(notes_after(world, 120).await["data"]["from"], "first");
        assert_eq!(world.lock().creates_of(&the_notes()), 2);
    });
}

#[test]
fn an_applied_object_is_kept_in_the_form_that_its_guest_asks_for() {
    story(async |world| {
        let actions = wanting_notes("apply", json!({"kept": "1", "dropped": "1"}));
        world.lock().add_granted_rogue("rogue", actions);
        world.lock().add_lone_cluster();
        notes_after(world, 20).await;

        let by_hand = json!({"data": {"kept": "edited", "theirs": "1"}});
        world.lock().edit(&the_notes(), by_hand);
        let undone = json!({"kept": "1", "dropped": "1", "theirs": "1"});
        assert_eq!(notes_after(world, 5).await["data"], undone);

        let config = json!({"actions": wanting_notes("apply", json!({"kept": "1"}))});
        world.lock().edit(&named("rogue"), json!({"spec": {"config": config}}));
        assert_eq!(
            notes_after(world, 10).await["data"],
            json!({"kept": "1", "theirs": "1"})
        );

        wait(world, 60).await;
        let writes = world.lock().operator_writes;
        wait(world, 300).await;
        assert_eq!(world.lock().operator_writes, writes);
    });
}

#[test]
fn a_policy_whose_grant_is_revoked_says_what_is_missing_until_it_is_given_back() {
    story(async |world| {
        world.lock().add_granted_rogue("rogue", json!({}));
        wait(world, 5).await;
        for (kinds, reason, message) in [
            (
                json!([Kind::CONFIG_MAP]),
                "NotGranted",
                "the guest creates batch/v1 Job",
            ),
            (json!([Kind::CONFIG_MAP, Kind::JOB]), "Loaded", ""),
        ] {
            world
                .lock()
                .edit(&named("rogue"), json!({"spec": {"allowedKinds": kinds}}));
            wait(world, 5).await;
            let ready = world.lock().ready_condition_of("rogue");
            assert_eq!(ready["reason"], reason);
            assert!(text(&ready["message"]).contains(message), "{ready}");
        }
    });
}
