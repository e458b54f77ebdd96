//! What schedules and saved logs leave behind in the long run.

use std::collections::BTreeMap;

use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};

use crate::cron::the_cron_job;
use crate::mishaps::{FORBIDDEN, OVER_QUOTA};
use crate::policies::template;
use crate::run::{SAVED_POLICIES, pass_time};
use crate::stories::{expect_phase, restart_operator, story, wait};
use crate::world::{NAMESPACE, Shared, World, is_deleting, label, phase, uid};

const SIZE: &str = "rayprism.dev/log-size";
const RESOURCE_QUOTA: Kind = Kind::known("v1", "ResourceQuota");

impl World {
    /// It fires each minute, and its jobs do not delete themselves.
    fn add_lasting_cron_job(&mut self, annotations: Value, mut job: Value) {
        self.add_cron_job("* * * * *");
        job["deletionStrategy"] = Value::Null;
        self.edit(
            &the_cron_job(),
            json!({"metadata": {"annotations": annotations}, "spec": {"jobTemplate": job}}),
        );
    }

    fn names_of(&self, kind: &Kind, namespace: &str) -> Vec<String> {
        let targets = self.all(kind).into_iter().map(|(target, _)| target);
        targets
            .filter(|target| target.namespace == namespace)
            .map(|target| target.name)
            .collect()
    }

    /// How many objects there are of each kind, and how many tasks the operator has.
    fn census(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for target in self.objects.keys() {
            *counts.entry(target.kind.kind.to_string()).or_default() += 1;
        }
        counts.insert(
            "tasks".to_owned(),
            tokio::runtime::Handle::current().metrics().num_alive_tasks(),
        );
        counts
    }

    /// A job that ended in that phase, and its log, whose label says that it has 1 MiB.
    fn add_old_log(&mut self, namespace: &str, name: &str, phase: &str) -> ObjectRef {
        let status = json!({"jobDeploymentStatus": phase, "endTime": self.timestamp()});
        let job = json!({"metadata": {}, "spec": {"backoffLimit": 0}, "status": status});
        let job = self.create(&Kind::RAY_JOB.named(namespace, name), job).unwrap();
        let owner =
            json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "name": name, "uid": uid(&job), "controller": true});
        let labels = json!({"rayprism.dev/log-of": name, SIZE: (1 << 20).to_string()});
        let log = Kind::CONFIG_MAP.named(namespace, name);
        self.create(
            &log,
            json!({"metadata": {"labels": labels, "ownerReferences": [owner]}}),
        )
        .unwrap();
        log
    }

    /// The same as release 523d305 saved it.
    fn add_released_log(&mut self, name: &str) {
        let log = self.add_old_log(NAMESPACE, name, "Complete");
        self.edit(&log, json!({"metadata": {"labels": {SIZE: null}}}));
    }

    fn set_config_map_quota(&mut self, hard: usize, used: usize) {
        let quota = RESOURCE_QUOTA.named(NAMESPACE, "objects");
        let hard = json!({"count/configmaps": hard.to_string()});
        _ = self.create(&quota, json!({"metadata": {}, "spec": {"hard": hard}}));
        self.edit(
            &quota,
            json!({"status": {"hard": hard, "used": {"count/configmaps": used.to_string()}}}),
        );
    }
}

#[test]
fn nothing_grows_with_the_number_of_ticks() {
    let limits = json!({"rayprism.dev/successfulJobsHistoryLimit": "2", "rayprism.dev/failedJobsHistoryLimit": "1"});
    // A job leaves either its cluster or its saved log.
    for (shuts_down, left) in [(false, "RayCluster"), (true, "ConfigMap")] {
        story(async |world| {
            let before = world.lock().census().get(left).copied().unwrap_or(0);
            world
                .lock()
                .add_lasting_cron_job(limits.clone(), json!({"shutdownAfterJobFinishes": shuts_down}));
            wait(world, 50).await;
            let mut censuses = Vec::new();
            for _ in 0..8 {
                for entrypoint in ["succeed 1", "fail 1"] {
                    world.lock().edit(
                        &the_cron_job(),
                        json!({"spec": {"jobTemplate": {"entrypoint": entrypoint}}}),
                    );
                    wait_for_ticks(world, 4).await;
                }
                censuses.push(world.lock().census());
            }
            assert_eq!(world.lock().ticks_run.len(), 64);
            assert_eq!((censuses[0]["RayJob"], censuses[0][left]), (3, before + 3));
            assert_eq!(censuses, vec![censuses[0].clone(); 8]);
        });
    }
}

/// Ends half a minute or more after the last of them, when its job is over.
async fn wait_for_ticks(world: &Shared, ticks: i64) {
    let now = |world: &World| world.clock().now().as_second();
    let end = (now(&world.lock()) / 60 + ticks) * 60 + 45;
    pass_time(world, 3600, |world| now(world) >= end).await;
}

#[test]
fn ticks_that_a_quota_held_back_do_not_all_run_once_it_is_lifted() {
    for (kind, mode) in [
        (Kind::RAY_CLUSTER, "HTTPMode"),
        (Kind::POD, "HTTPMode"),
        (Kind::JOB, "K8sJobMode"),
    ] {
        story(async |world| {
            world
                .lock()
                .add_lasting_cron_job(json!({}), json!({"submissionMode": mode}));
            world.lock().refuse("create", kind, OVER_QUOTA, 3600);
            wait_for_ticks(world, 6).await;
            assert_eq!(world.lock().names_of(&Kind::RAY_JOB, NAMESPACE), ["tick-29453766"]);
            let notes = world.lock().notes("MissedSchedule").join("\n");
            assert_eq!(notes.matches(OVER_QUOTA.1).count(), 5, "{notes}");

            world.lock().edit(&the_cron_job(), json!({"spec": {"suspend": true}}));
            world.lock().refusals.clear();
            expect_phase(world, 120, "tick-29453766", "Complete").await;
            assert_eq!(world.lock().ticks_run.len(), 1);
        });
    }
}

#[test]
fn ticks_that_a_policy_held_back_do_not_all_run_once_it_is_lifted() {
    story(async |world| {
        world.lock().objects.extend(SAVED_POLICIES.clone());
        world.lock().install_policies();
        let forbidden = json!({"rayClusterSpec": {"headGroupSpec": {"template": template(1)}}});
        world.lock().add_lasting_cron_job(json!({}), forbidden);
        wait_for_ticks(world, 6).await;
        assert_eq!(world.lock().names_of(&Kind::RAY_JOB, NAMESPACE), ["tick-29453766"]);
        assert_eq!(phase(&world.lock().job("tick-29453766")), "ValidationFailed");
    });
}

#[test]
fn jobs_overlap_only_if_the_concurrency_policy_allows_it() {
    for (policy, most_at_once, started, completed) in [("Allow", 3, 6, 4), ("Forbid", 1, 3, 2), ("Replace", 1, 6, 0)] {
        story(async |world| {
            let annotations = json!({"rayprism.dev/concurrencyPolicy": policy});
            world
                .lock()
                .add_lasting_cron_job(annotations, json!({"entrypoint": "succeed 130"}));
            let mut most = 0;
            pass_time(world, 6 * 60 + 40, |world| {
                let runs = world.heads.iter().flat_map(|head| head.jobs.values());
                most = runs.filter(|run| !run.is_over()).count().max(most);
                false
            })
            .await;
            let world = world.lock();
            let complete = world
                .all(&Kind::RAY_JOB)
                .iter()
                .filter(|(_, job)| phase(job) == "Complete")
                .count();
            assert_eq!(
                (most, world.ticks_run.len(), complete),
                (most_at_once, started, completed),
                "{policy}"
            );
        });
    }
}

/// Runs a job whose cluster is then deleted. Returns whether its log has been saved, and is still there.
async fn saves_log(world: &Shared, job: &str) -> bool {
    world.lock().add_job(
        job,
        json!({"spec": {"submissionMode": "HTTPMode", "shutdownAfterJobFinishes": true}}),
    );
    expect_phase(world, 60, job, "Complete").await;
    wait(world, 10).await;
    let logs = world.lock().all(&Kind::CONFIG_MAP);
    logs.iter()
        .any(|(_, log)| label(log, "rayprism.dev/log-of") == job && !is_deleting(log))
}

#[test]
fn a_namespace_over_its_budget_loses_its_oldest_logs_of_successful_jobs() {
    story(async |world| {
        world.lock().add_released_log("released");
        // With its metadata each counts for a little over 1 MiB, so 31 fit.
        for index in 10..44 {
            world
                .lock()
                .add_old_log(NAMESPACE, &format!("old{index}"), ["Failed", "Complete"][index % 2]);
            wait(world, 1).await;
        }
        assert!(saves_log(world, "new").await);
        let world = world.lock();
        let names = world.names_of(&Kind::CONFIG_MAP, NAMESPACE);
        let gone: Vec<_> = (10..44)
            .filter(|index| !names.contains(&format!("old{index}")))
            .collect();
        assert_eq!(gone, [11, 13, 15]);
        assert!(names.contains(&"released".to_owned()));
        assert_eq!(world.notes("DeletedSavedLog").len(), 3);
    });
}

#[test]
fn the_budget_of_all_namespaces_is_met_after_a_restart_and_a_refusal() {
    story(async |world| {
        world.lock().refuse("delete", Kind::CONFIG_MAP, FORBIDDEN, 60);
        for index in 0..300 {
            world
                .lock()
                .add_old_log(&format!("team{}", index % 10), &format!("old{index}"), "Complete");
        }
        let logs = |world: &World| {
            world
                .all(&Kind::CONFIG_MAP)
                .iter()
                .filter(|(_, it)| !label(it, SIZE).is_empty())
                .count()
        };
        wait(world, 5).await;
        restart_operator(world).await;
        assert_eq!(logs(&world.lock()), 300);
        wait(world, 70).await;
        assert_eq!(logs(&world.lock()), 255);
    });
}

#[test]
fn logs_leave_room_under_a_quota_for_new_logs_and_for_the_users_own_config_maps() {
    story(async |world| {
        world.lock().add_released_log("released");
        for index in 1..=9 {
            world.lock().add_old_log(NAMESPACE, &format!("old{index}"), "Failed");
            wait(world, 1).await;
        }
        // The quota goes on saying that it is full, as one does whose controller lags.
        world.lock().set_config_map_quota(10, 10);
        wait(world, 5).await;
        assert_eq!(
            world.lock().names_of(&Kind::CONFIG_MAP, NAMESPACE),
            ["old6", "old7", "old8", "old9", "released"]
        );

        for index in 1..=4 {
            let own = Kind::CONFIG_MAP.named(NAMESPACE, &format!("users{index}"));
            world.lock().create(&own, json!({"metadata": {}})).unwrap();
        }
        world.lock().set_config_map_quota(10, 9);
        assert!(saves_log(world, "new").await);
        let names = world.lock().names_of(&Kind::CONFIG_MAP, NAMESPACE);
        assert_eq!(names[1..], ["old9", "released", "users1", "users2", "users3", "users4"]);
    });
}
