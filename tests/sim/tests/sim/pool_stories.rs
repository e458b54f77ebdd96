//! What a pool does over times that a seed does not reach, and at moments that a seed rarely meets.

use std::sync::Arc;

use rayprism_api::keys;
use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::mishaps::{FORBIDDEN, INVALID, OVER_QUOTA};
use crate::pools::{is_pooled, the_pool};
use crate::run::pass_time;
use crate::stories::{expect_phase, restart_operator, story, until_running, wait};
use crate::world::{Shared, World, label, text, uid};

pub fn spec(workers: Value) -> Value {
    json!({"headGroupSpec": {"template": template("ray")}, "workerGroupSpecs": workers})
}

pub fn template(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "ray", "image": image}]}})
}

impl World {
    pub fn pooled(&self) -> Vec<String> {
        self.all(&Kind::RAY_CLUSTER)
            .into_iter()
            .filter(|(_, it)| is_pooled(it))
            .map(|(it, _)| it.name)
            .collect()
    }

    pub fn pool_says(&self) -> String {
        let ready = &self.get(&the_pool()).unwrap()["status"]["conditions"][0];
        format!("{}: {}", text(&ready["reason"]), text(&ready["message"]))
    }

    pub fn cluster_of(&self, job: &str) -> String {
        text(&self.job(job)["status"]["rayClusterName"]).to_owned()
    }
}

/// Returns its clusters once they are ready.
pub async fn fill_pool(world: &Shared, pool: Value) -> Vec<String> {
    world.lock().create(&the_pool(), json!({"spec": pool})).unwrap();
    pass_time(world, 60, |world| world.is_pool_full()).await;
    assert_eq!(world.lock().pool_says(), "Ready: ");
    world.lock().pooled()
}

#[test]
fn equal_groups_keep_their_pods_and_the_others_are_replaced() {
    story(async |world| {
        let group =
            |name, replicas, image| json!({"groupName": name, "replicas": replicas, "template": template(image)});
        let warm = json!([
            group("of-3-fewer", 3, "ray"),
            group("of-3-more", 1, "ray"),
            group("of-1-other", 1, "ray"),
            group("of-1-gone", 1, "ray")
        ]);
        let wanted = json!([
            group("of-3-fewer", 1, "ray"),
            group("of-3-more", 3, "ray"),
            group("of-1-other", 1, "ray:gpu")
        ]);
        let autoscaled = |mut spec: Value| {
            spec["enableInTreeAutoscaling"] = json!(true);
            spec
        };
        let pooled = fill_pool(world, json!({"replicas": 1, "rayClusterSpec": autoscaled(spec(warm))})).await;
        let pods = |world: &World| -> Vec<Arc<Value>> {
            world
                .all(&Kind::POD)
                .into_iter()
                .map(|(_, pod)| pod)
                .filter(|pod| label(pod, keys::CLUSTER) == pooled[0])
                .collect()
        };
        let before = pods(&world.lock());
        world.lock().add_job(
            "a",
            json!({"spec": {"entrypoint": "succeed 100", "rayClusterSpec": autoscaled(spec(wanted))}}),
        );
        until_running(world, "a").await;

        let is_warm = |pod: &Value| before.iter().any(|it| uid(it) == uid(pod));
        let mut after = Vec::from_iter(
            pods(&world.lock())
                .iter()
                .map(|pod| format!("{} {}", label(pod, keys::GROUP), is_warm(pod))),
        );
        after.sort();
        let expected = [
            "headgroup true",
            "of-1-other false",
            "of-3-fewer true",
            "of-3-more false",
            "of-3-more false",
            "of-3-more true",
        ];
        assert_eq!(after, expected);
    });
}

#[test]
fn a_job_finds_the_cluster_that_it_took_or_else_gives_it_up() {
    for is_suspended_meanwhile in [false, true] {
        story(async |world| {
            let pooled = fill_pool(world, json!({"replicas": 1, "rayClusterSpec": spec(json!([]))})).await;
            world.lock().refuse("status", Kind::RAY_JOB, FORBIDDEN, 30);
            world
                .lock()
                .add_job("a", json!({"spec": {"shutdownAfterJobFinishes": true}}));
            wait(world, 2).await;
            assert!(!world.lock().pooled().contains(&pooled[0]) && world.lock().cluster_of("a").is_empty());
            world.lock().edit_named(
                "a",
                json!({"spec": {"suspend": is_suspended_meanwhile.then_some(true)}}),
            );
            restart_operator(world).await;

            expect_phase(
                world,
                90,
                "a",
                if is_suspended_meanwhile {
                    "Suspended"
                } else {
                    "Complete"
                },
            )
            .await;
            assert_eq!(
                world.lock().cluster_of("a"),
                if is_suspended_meanwhile { "" } else { &pooled[0] }
            );
            wait(world, 30).await;
            assert_eq!(
                world.lock().all(&Kind::RAY_CLUSTER).len(),
                1,
                "only the pool's new one is left"
            );
        });
    }
}

#[test]
fn a_retry_takes_another_cluster() {
    story(async |world| {
        let mut pooled = fill_pool(world, json!({"replicas": 2, "rayClusterSpec": spec(json!([]))})).await;
        world.lock().add_job(
            "a",
            json!({"spec": {"entrypoint": "fail 1", "backoffLimit": 1, "submissionMode": "HTTPMode"}}),
        );
        expect_phase(world, 90, "a", "Failed").await;
        let world = world.lock();
        let served: Vec<_> = world
            .runs
            .iter()
            .filter(|[_, _, job]| job == uid(&world.job("a")))
            .map(|[cluster, ..]| cluster)
            .collect();
        pooled.retain(|name| name == served[0]);
        assert_eq!(
            (served.len(), pooled.len(), world.notes("TookRayCluster").len()),
            (2, 1, 2)
        );
        assert_ne!(served[0], served[1]);
    });
}

#[test]
fn a_job_waits_for_the_cluster_that_it_gave_up_and_no_longer() {
    story(async |world| {
        let pooled = fill_pool(world, json!({"replicas": 1, "rayClusterSpec": spec(json!([]))})).await;
        let hold = |finalizers: Value| {
            let cluster = Kind::RAY_CLUSTER.named(crate::world::NAMESPACE, &pooled[0]);
            world
                .lock()
                .edit(&cluster, json!({"metadata": {"finalizers": finalizers}}));
        };
        hold(json!(["example.com/hold"]));
        world.lock().refuse("status", Kind::RAY_JOB, FORBIDDEN, 3);
        world.lock().add_job("a", json!({}));
        wait(world, 2).await;
        world
            .lock()
            .edit_named("a", json!({"metadata": {"labels": {"edited": "yes"}}}));
        crate::stories::expect_message(world, 10, "a", "which it took earlier").await;
        wait(world, 30).await;
        hold(Value::Null);
        expect_phase(world, 30, "a", "Complete").await;
    });
}

#[test]
fn a_pod_that_cannot_take_the_jobs_annotations_is_made_again() {
    story(async |world| {
        let pooled = fill_pool(world, json!({"replicas": 1, "rayClusterSpec": spec(json!([]))})).await;
        world.lock().refuse("patch", Kind::POD, INVALID, 1000);
        world.lock().add_job("a", json!({}));
        expect_phase(world, 60, "a", "Complete").await;
        assert_eq!(world.lock().cluster_of("a"), pooled[0]);
    });
}

#[test]
fn no_job_takes_a_used_cluster_that_cannot_be_deleted() {
    story(async |world| {
        let pooled = fill_pool(world, json!({"replicas": 1, "rayClusterSpec": spec(json!([]))})).await;
        world.lock().refuse("delete", Kind::RAY_CLUSTER, FORBIDDEN, 1000);
        world
            .lock()
            .submit(&pooled[0], "by-hand", &json!({"entrypoint": "true"}), "");
        wait(world, 10).await;
        world.lock().add_job("a", json!({}));
        expect_phase(world, 60, "a", "Complete").await;
        assert!(world.lock().cluster_of("a").starts_with("a-") && world.lock().pool_says().starts_with("Blocked"));
    });
}

#[test]
fn a_retry_whose_take_is_refused_keeps_its_number_and_its_history() {
    story(async |world| {
        fill_pool(world, json!({"replicas": 2, "rayClusterSpec": spec(json!([]))})).await;
        world
            .lock()
            .add_job("a", json!({"spec": {"entrypoint": "fail 10", "backoffLimit": 1}}));
        until_running(world, "a").await;
        world.lock().refuse("patch", Kind::RAY_CLUSTER, FORBIDDEN, 1000);
        expect_phase(world, 90, "a", "Failed").await;
        let record: Value =
            serde_json::from_str(text(&world.lock().job("a")["metadata"]["annotations"][keys::ATTEMPT])).unwrap();
        assert_eq!(
            [
                &record["number"],
                &record["failures"][0]["attempt"],
                &record["coldStart"]["cause"]
            ],
            [&json!(2), &json!(1), &json!("NoneReady")]
        );
    });
}

#[test]
fn old_clusters_are_replaced_one_at_a_time() {
    story(async |world| {
        let first = fill_pool(
            world,
            json!({"replicas": 3, "maxAgeSeconds": 600, "rayClusterSpec": spec(json!([]))}),
        )
        .await;
        wait(world, 550).await;
        assert_eq!(world.lock().pooled(), first);
        pass_time(world, 200, |world| {
            assert!(world.get(&the_pool()).unwrap()["status"]["readyReplicas"].as_u64() >= Some(2));
            false
        })
        .await;
        assert!(world.lock().is_pool_full() && world.lock().pooled().iter().all(|name| !first.contains(name)));
    });
}

#[test]
fn a_cluster_that_was_used_restarted_or_fell_silent_is_replaced() {
    story(async |world| {
        let pooled = fill_pool(world, json!({"replicas": 3, "rayClusterSpec": spec(json!([]))})).await;
        {
            let world = &mut *world.lock();
            world.submit(&pooled[0], "by-hand", &json!({"entrypoint": "true"}), "");
            let (_, head) = world
                .all(&Kind::POD)
                .into_iter()
                .find(|(_, pod)| label(pod, keys::CLUSTER) == pooled[1])
                .unwrap();
            world.start_ray(&head);
            let in_an_hour = tokio::time::Instant::now() + std::time::Duration::from_secs(3600);
            world
                .heads
                .iter_mut()
                .filter(|head| head.cluster == pooled[2])
                .for_each(|head| head.hangs_until = in_an_hour);
        }
        wait(world, 80).await;
        let world = world.lock();
        let causes = [
            "someone has run the job by-hand on it",
            "Ray has restarted",
            "Ray does not answer: no answer within 5 s",
        ];
        for (name, cause) in pooled.iter().zip(causes) {
            assert!(
                world
                    .notes("DeletedRayCluster")
                    .contains(&&*format!("Deleted RayCluster {name}: {cause}")),
                "{cause}"
            );
        }
        assert!(world.is_pool_full());
    });
}

#[test]
fn a_pool_whose_clusters_cannot_start_says_why_and_tries_one_at_a_time() {
    story(async |world| {
        world.lock().refuse("create", Kind::POD, OVER_QUOTA, 800);
        world
            .lock()
            .create(
                &the_pool(),
                json!({"spec": {"replicas": 3, "rayClusterSpec": spec(json!([]))}}),
            )
            .unwrap();
        wait(world, 10).await;
        let said = world.lock().pool_says();
        assert!(
            said.starts_with("Blocked: RayCluster pool-") && said.contains("exceeded quota"),
            "{said}"
        );
        wait(world, 700).await;
        assert_eq!(world.lock().pooled().len(), 1);
        wait(world, 250).await;
        assert!(world.lock().is_pool_full());
    });
}

#[test]
fn a_policy_refuses_a_pool_and_its_deletion_lifts_nothing() {
    story(async |world| {
        world.lock().install_policies();
        let mut bad = spec(json!([]));
        bad["headGroupSpec"]["template"] = template(crate::policies::BAD_IMAGE);
        world
            .lock()
            .create(&the_pool(), json!({"spec": {"replicas": 1, "rayClusterSpec": bad}}))
            .unwrap();
        wait(world, 10).await;
        assert!(
            world
                .lock()
                .pool_says()
                .starts_with("RefusedByPolicy: RayPolicy images: spec.rayClusterSpec.headGroupSpec")
        );
        let images = crate::policies::named("images");
        assert_eq!(
            world.lock().get(&images).unwrap()["status"]["violators"][0]["kind"],
            "RayClusterPool"
        );
        world.lock().delete(&images, "", false).unwrap();
        wait(world, 60).await;
        assert!(world.lock().pool_says().contains("The refusal stands") && world.lock().pooled().is_empty());

        // Its clusters have the policies' mutations, as the job's own would.
        world
            .lock()
            .edit(&the_pool(), json!({"spec": {"rayClusterSpec": spec(json!([]))}}));
        wait(world, 30).await;
        let pooled = world.lock().pooled();
        world.lock().add_job("a", json!({}));
        expect_phase(world, 60, "a", "Complete").await;
        assert_eq!([world.lock().cluster_of("a")], pooled[..]);
    });
}
