//! A job from a pool gets what a cold one would, and no job is worse off for a pool.

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};

use crate::mishaps::FORBIDDEN;
use crate::pool_inputs::{read_input, the_config_map, the_secret};
use crate::pool_room::{Limit, NODES_ARE_FULL};
use crate::pool_stories::{fill_pool, spec, template};
use crate::pools::the_pool;
use crate::run::pass_time;
use crate::stories::{expect_phase, restart_operator, story, until_running, wait};
use crate::world::{NAMESPACE, Shared, World, label, text};

fn group(name: &str, replicas: u8) -> Value {
    json!({"groupName": name, "replicas": replicas, "template": template("ray")})
}

fn reading(input: &ObjectRef) -> Value {
    let mut cluster = spec(json!([]));
    read_input(&mut cluster["headGroupSpec"]["template"], input);
    cluster
}

/// A pool of heads.
async fn fill_heads(world: &Shared, replicas: u8) -> Vec<String> {
    fill_pool(world, json!({"replicas": replicas, "rayClusterSpec": spec(json!([]))})).await
}

impl World {
    fn add_job_with(&mut self, name: &str, mode: &str, cluster: Value) {
        let spec = json!({"submissionMode": mode, "rayClusterSpec": cluster, "shutdownAfterJobFinishes": true});
        self.add_job(name, json!({"spec": spec}));
    }
}

#[test]
fn a_job_that_comes_just_after_a_change_starts_cold_and_the_next_has_a_new_cluster() {
    for input in [the_secret(), the_config_map()] {
        story(async |world| {
            world.lock().change_input(&input);
            let old = fill_pool(world, json!({"replicas": 3, "rayClusterSpec": reading(&input)})).await;
            world.lock().change_input(&input);
            world.lock().add_job_with("a", "HTTPMode", reading(&input));
            expect_phase(world, 60, "a", "Complete").await;
            let cause = format!("RayClusterPool pool matches. {input} has changed since its clusters started.");
            assert_eq!(world.lock().notes("ColdStart"), [&cause]);

            wait(world, 60).await;
            let new = world.lock().pooled();
            assert!(new.len() == 3 && new.iter().all(|name| !old.contains(name)), "{new:?}");
            world.lock().add_job_with("b", "HTTPMode", reading(&input));
            expect_phase(world, 60, "b", "Complete").await;
            let world = world.lock();
            assert!(new.contains(&world.cluster_of("b")));
            let value = text(&world.get(&input).unwrap()["data"]["value"]).to_owned();
            assert_eq!(
                world
                    .objects
                    .values()
                    .filter(|object| object.to_string().contains(&value))
                    .count(),
                1
            );
        });
    }
}

#[test]
fn a_cluster_is_replaced_when_an_input_comes_or_goes() {
    story(async |world| {
        let without = fill_pool(world, json!({"replicas": 1, "rayClusterSpec": reading(&the_secret())})).await;
        world.lock().change_input(&the_secret());
        wait(world, 60).await;
        let with = world.lock().pooled();
        world.lock().delete(&the_secret(), "", false).unwrap();
        wait(world, 60).await;
        assert!(with != without && world.lock().pooled() != with && world.lock().is_pool_full());
    });
}

#[test]
fn no_job_takes_a_cluster_whose_inputs_cannot_be_read() {
    story(async |world| {
        world.lock().change_input(&the_config_map());
        let pooled = fill_pool(
            world,
            json!({"replicas": 2, "rayClusterSpec": reading(&the_config_map())}),
        )
        .await;
        world.lock().refuse("get", Kind::CONFIG_MAP, FORBIDDEN, 1000);
        world.lock().add_job_with("a", "HTTPMode", reading(&the_config_map()));
        expect_phase(world, 60, "a", "Complete").await;
        let world = world.lock();
        assert_eq!(world.pooled(), pooled);
        assert!(
            world
                .pool_says()
                .starts_with("Blocked: Cannot tell whether ConfigMap code has changed")
        );
    });
}

#[test]
fn a_cluster_that_records_no_versions_stays_unless_an_input_is_newer() {
    for is_changed in [false, true] {
        story(async |world| {
            world.lock().change_input(&the_secret());
            let pooled = fill_pool(world, json!({"replicas": 1, "rayClusterSpec": reading(&the_secret())})).await;
            let cluster = Kind::RAY_CLUSTER.named(NAMESPACE, &pooled[0]);
            wait(world, 5).await;
            if is_changed {
                world.lock().change_input(&the_secret());
            }
            world.lock().edit(
                &cluster,
                json!({"metadata": {"annotations": {keys::POOL_INPUTS: null}}}),
            );
            restart_operator(world).await;
            wait(world, 30).await;
            world.lock().add_job_with("a", "HTTPMode", reading(&the_secret()));
            expect_phase(world, 60, "a", "Complete").await;
            assert_eq!(world.lock().cluster_of("a") == pooled[0], !is_changed);
            assert_eq!(world.lock().notes("TookRayCluster").len(), 1);
        });
    }
}

#[test]
fn a_refill_waits_until_the_job_has_its_worker_and_its_submitter() {
    for limit in [Limit::Quota, Limit::Nodes] {
        story(async |world| {
            world.lock().limit_pods(limit, 3);
            let pooled = fill_heads(world, 1).await;
            world
                .lock()
                .add_job_with("a", "K8sJobMode", spec(json!([group("of-1", 1)])));
            expect_phase(world, 40, "a", "Complete").await;
            assert_eq!(world.lock().cluster_of("a"), pooled[0]);
            assert!(!world.lock().room.has_been_short);
            wait(world, 90).await;
            assert!(world.lock().is_pool_full());
        });
    }
}

#[test]
fn a_pool_gives_up_idle_clusters_to_a_job_whether_or_not_it_matches() {
    for (limit, image) in [Limit::Quota, Limit::Nodes]
        .into_iter()
        .flat_map(|it| [(it, "ray"), (it, "other")])
    {
        story(async |world| {
            world.lock().limit_pods(limit, 3);
            fill_heads(world, 3).await;
            let mut cluster = spec(json!([group("of-1", 1)]));
            cluster["headGroupSpec"]["template"] = template(image);
            world.lock().add_job_with("a", "K8sJobMode", cluster);
            wait(world, 15).await;
            let said = world.lock().pool_says();
            assert!(said.starts_with("MakingRoom: "), "{said}");
            expect_phase(world, 180, "a", "Complete").await;
            wait(world, 120).await;
            assert_eq!(world.lock().pool_says(), "Ready: ");
        });
    }
}

#[test]
fn a_pool_keeps_the_clusters_that_are_in_nobodys_way() {
    story(async |world| {
        world.lock().limit_pods(Limit::Quota, 3);
        fill_heads(world, 3).await;
        let cluster = json!({"headGroupSpec": {"template": template("other")}, "workerGroupSpecs": []});
        world.lock().add_job_with("a", "HTTPMode", cluster);
        expect_phase(world, 60, "a", "Complete").await;
        assert_eq!(world.lock().pooled().len(), 2);
    });
}

#[test]
fn a_pool_makes_room_for_a_replica_of_several_hosts() {
    story(async |world| {
        world.lock().limit_pods(Limit::Quota, 3);
        fill_heads(world, 2).await;
        let mut hosts = group("of-2", 1);
        hosts["numOfHosts"] = json!(2);
        world.lock().add_job_with("a", "HTTPMode", spec(json!([hosts])));
        expect_phase(world, 180, "a", "Complete").await;
    });
}

#[test]
fn a_pool_makes_room_for_a_submitter_that_replaces_one_that_failed() {
    story(async |world| {
        world.lock().limit_pods(Limit::Quota, 3);
        fill_heads(world, 1).await;
        let cluster = json!({"headGroupSpec": {"template": template("other")}, "workerGroupSpecs": []});
        world.lock().add_job_with("a", "K8sJobMode", cluster);
        let submitter = |world: &World| {
            world
                .all(&Kind::POD)
                .into_iter()
                .find(|(_, pod)| pod["metadata"]["ownerReferences"][0]["kind"] == "Job")
        };
        pass_time(world, 60, |world| submitter(world).is_some()).await;
        {
            let world = &mut *world.lock();
            let (target, pod) = submitter(world).unwrap();
            world.fail_pod(&target, &pod);
            world.limit_pods(Limit::Quota, 2);
        }
        expect_phase(world, 120, "a", "Complete").await;
        assert!(
            world
                .lock()
                .notes("DeletedRayCluster")
                .iter()
                .any(|note| note.ends_with("Job a waits for its Pod"))
        );
    });
}

#[test]
fn a_pod_of_another_namespace_gets_room_once_no_node_has_come_and_not_for_ever() {
    story(async |world| {
        let pooled = fill_heads(world, 1).await;
        // The stand-in for the scheduler leaves a Pod alone that has a message of someone else's.
        let message = format!("{NODES_ARE_FULL} preemption: not eligible.");
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        let status = json!({"phase": "Pending", "conditions": [condition]});
        let pod = json!({"metadata": {"labels": {keys::CLUSTER: "theirs"}}, "spec": {}, "status": status});
        world
            .lock()
            .create(&Kind::POD.named("other", "private-name"), pod)
            .unwrap();
        wait(world, 160).await;
        assert_eq!(world.lock().pooled(), pooled);
        wait(world, 60).await;
        assert!(world.lock().pooled().is_empty());
        assert!(
            world
                .lock()
                .pool_says()
                .starts_with("MakingRoom: A Pod in another namespace waits for a node")
        );
        wait(world, 700).await;
        assert_eq!(world.lock().get(&the_pool()).unwrap()["status"]["readyReplicas"], 1);
    });
}

#[test]
fn the_autoscaler_keeps_every_group_that_it_knows_and_gives_warm_workers_a_whole_timeout() {
    story(async |world| {
        let autoscaled = |groups: Value| {
            let mut cluster = spec(groups);
            cluster["enableInTreeAutoscaling"] = json!(true);
            cluster["autoscalerOptions"] = json!({"idleTimeoutSeconds": 90});
            cluster
        };
        let warm = autoscaled(json!([group("of-1-old", 1), group("of-3-kept", 2)]));
        let pooled = fill_pool(world, json!({"replicas": 1, "rayClusterSpec": warm})).await;
        let wanted = autoscaled(json!([group("of-3-kept", 3), group("of-1-new", 1)]));
        world.lock().add_job(
            "a",
            json!({"spec": {"entrypoint": "succeed 200", "rayClusterSpec": wanted}}),
        );
        let groups = |world: &World| -> Vec<String> {
            let cluster = world.get(&Kind::RAY_CLUSTER.named(NAMESPACE, &pooled[0])).unwrap();
            let describe = |it: &Value| {
                let is_empty = if it["maxReplicas"] == 0 { ", and never more" } else { "" };
                format!(
                    "{}: {} of {}{is_empty}",
                    text(&it["groupName"]),
                    it["minReplicas"],
                    it["replicas"]
                )
            };
            cluster["spec"]["workerGroupSpecs"]
                .as_array()
                .unwrap()
                .iter()
                .map(describe)
                .collect()
        };
        until_running(world, "a").await;
        restart_operator(world).await;
        assert_eq!(
            groups(&world.lock()),
            [
                "of-3-kept: 2 of 3",
                "of-1-new: 0 of 1",
                "of-1-old: 0 of 0, and never more"
            ]
        );
        let has_old_worker = |(_, pod): &(ObjectRef, std::sync::Arc<Value>)| {
            label(pod, keys::CLUSTER) == pooled[0] && label(pod, keys::GROUP) == "of-1-old"
        };
        assert!(!world.lock().all(&Kind::POD).iter().any(has_old_worker));

        pass_time(world, 90, |world| groups(world)[0] == "of-3-kept: 0 of 3").await;
        assert_eq!(
            groups(&world.lock()),
            [
                "of-3-kept: 0 of 3",
                "of-1-new: 0 of 1",
                "of-1-old: 0 of 0, and never more"
            ]
        );
    });
}
