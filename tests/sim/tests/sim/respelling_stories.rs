//! A Go client, such as `kubectl ray scale`, respells every spec that it writes back. That must replace nothing.

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};

use crate::pool_stories::fill_pool;
use crate::pools::the_pool;
use crate::services::{serve_config, the_service};
use crate::stories::{restart_operator, story, until_running, wait};
use crate::world::{NAMESPACE, Shared};

// The release 523d305 stored these hashes for `cluster_spec(as_authored())`.
const RELEASED_HEAD_HASH: &str = "AMIQ0IL22H11N8S9DL5GB145O3ISNH6H";
const RELEASED_SERVICE_HASH: &str = "QRCVUETMFA5A8SJ2SLQ7PQEENPJ9D3EJ";
const RELEASED_POOL_HASH: &str = "SGGD82A0BSGR196AVP8B385FMA1V8T4I";

/// A Pod template as a person writes it.
fn as_authored() -> Value {
    let ray = json!({
        "name": "ray",
        "image": "ray",
        "env": [{"name": "EMPTY", "value": ""}],
        "resources": {"requests": {"cpu": "0.5", "memory": "1024Mi"}},
        "workingDir": "",
        "ports": [{"name": "serve", "containerPort": 8000, "hostPort": 0}],
    });
    json!({"spec": {"containers": [ray], "hostNetwork": false}})
}

/// The same template after a Go client has read and written it.
fn as_respelled() -> Value {
    let ray = json!({
        "name": "ray",
        "image": "ray",
        "env": [{"name": "EMPTY"}],
        "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}},
        "ports": [{"name": "serve", "containerPort": 8000, "protocol": "TCP"}],
    });
    json!({"metadata": {}, "spec": {"containers": [ray], "hostNetwork": null}})
}

fn with_more_cpu() -> Value {
    let mut template = as_respelled();
    template["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("600m");
    template
}

fn cluster_spec(template: Value) -> Value {
    let workers = json!({"groupName": "of-2", "replicas": 1, "maxReplicas": 2, "template": template});
    // The simulator tells by this annotation which Serve config is meant for a cluster.
    let mut head = template;
    head["metadata"] = json!({"annotations": {"edition": "0"}});
    json!({"headGroupSpec": {"template": head}, "workerGroupSpecs": [workers]})
}

/// Edits a resource's spec, and gives the operator time to act on it.
async fn edit_spec(world: &Shared, target: &ObjectRef, spec: Value) {
    world.lock().edit(target, json!({"spec": spec}));
    wait(world, 90).await;
}

/// Gives an object the annotations that an earlier operator left on it, and lets today's operator find them.
async fn annotate_and_restart(world: &Shared, target: &ObjectRef, annotations: Value) {
    world
        .lock()
        .edit(target, json!({"metadata": {"annotations": annotations}}));
    restart_operator(world).await;
    wait(world, 60).await;
}

/// Counts those of these Pods that still exist.
fn surviving(world: &Shared, pods: &[String]) -> usize {
    let present = world.lock().pod_uids();
    pods.iter().filter(|pod| present.contains(pod)).count()
}

/// Starts a cluster with `upgradeStrategy: Recreate`, and returns it with the UIDs of its two Pods.
async fn start_recreating_cluster(world: &Shared) -> (ObjectRef, Vec<String>) {
    let cluster = Kind::RAY_CLUSTER.named(NAMESPACE, "ray");
    let mut spec = cluster_spec(as_authored());
    spec["upgradeStrategy"] = json!({"type": "Recreate"});
    world.lock().create(&cluster, json!({"spec": spec})).unwrap();
    wait(world, 60).await;
    let pods = world.lock().pod_uids();
    assert_eq!(pods.len(), 2);
    (cluster, pods)
}

#[test]
fn scaling_with_a_go_client_recreates_no_pod_whichever_operator_made_the_head() {
    let released = json!({keys::OPERATOR_VERSION: "rayprism-1", keys::SPEC_HASH: RELEASED_HEAD_HASH});
    let kuberay = json!({keys::OPERATOR_VERSION: "v1.7.0", keys::SPEC_HASH: "ANOTHER"});
    for annotations in [json!({}), released, kuberay] {
        story(async |world| {
            let (cluster, pods) = start_recreating_cluster(world).await;
            let (head, _) = world.lock().head_pod();
            annotate_and_restart(world, &head, annotations.clone()).await;
            assert_eq!(surviving(world, &pods), 2, "at the restart, with {annotations}");

            let mut scaled = cluster_spec(as_respelled());
            scaled["workerGroupSpecs"][0]["replicas"] = json!(2);
            edit_spec(world, &cluster, scaled).await;
            assert_eq!(surviving(world, &pods), 2, "after scaling, with {annotations}");
            assert_eq!(world.lock().pod_uids().len(), 3);

            edit_spec(world, &cluster, cluster_spec(with_more_cpu())).await;
            assert_eq!(surviving(world, &pods), 0, "after an edit, with {annotations}");
        });
    }
}

#[test]
fn an_edit_that_the_released_operator_missed_still_recreates_the_pods() {
    story(async |world| {
        let (_, pods) = start_recreating_cluster(world).await;
        let (head, _) = world.lock().head_pod();
        let of_another_spec = json!({keys::OPERATOR_VERSION: "rayprism-1", keys::SPEC_HASH: "ANOTHER"});
        annotate_and_restart(world, &head, of_another_spec).await;
        assert_eq!(surviving(world, &pods), 0);
    });
}

#[test]
fn respelling_a_service_starts_no_upgrade_whichever_release_made_its_cluster() {
    let released = json!({keys::OPERATOR_VERSION: "rayprism-1", keys::SERVICE_CLUSTER_HASH: RELEASED_SERVICE_HASH});
    for annotations in [json!({}), released] {
        story(async |world| {
            let spec = json!({
                "serveConfigV2": serve_config("0", "first"),
                "rayClusterConfig": cluster_spec(as_authored()),
                "rayClusterDeletionDelaySeconds": 10,
            });
            world.lock().create(&the_service(), json!({"spec": spec})).unwrap();
            wait(world, 60).await;
            let pods = world.lock().pod_uids();
            let (cluster, _) = world.lock().all(&Kind::RAY_CLUSTER).remove(0);
            annotate_and_restart(world, &cluster, annotations.clone()).await;
            assert_eq!(world.lock().pod_uids(), pods, "at the restart, with {annotations}");

            let respelled = json!({"rayClusterConfig": cluster_spec(as_respelled())});
            edit_spec(world, &the_service(), respelled).await;
            assert_eq!(world.lock().pod_uids(), pods, "after respelling, with {annotations}");

            let edited = json!({"rayClusterConfig": cluster_spec(with_more_cpu())});
            edit_spec(world, &the_service(), edited).await;
            assert!(world.lock().get(&cluster).is_err(), "after an edit, with {annotations}");
        });
    }
}

#[test]
fn respelling_a_pool_replaces_no_cluster_whichever_release_made_it() {
    for annotations in [json!({}), json!({keys::POOL_HASH: RELEASED_POOL_HASH})] {
        story(async |world| {
            let pooled = fill_pool(
                world,
                json!({"rayClusterSpec": cluster_spec(as_authored()), "replicas": 1}),
            )
            .await;
            let cluster = Kind::RAY_CLUSTER.named(NAMESPACE, &pooled[0]);
            annotate_and_restart(world, &cluster, annotations.clone()).await;
            assert_eq!(world.lock().pooled(), pooled, "at the restart, with {annotations}");

            let respelled = json!({"rayClusterSpec": cluster_spec(as_respelled())});
            edit_spec(world, &the_pool(), respelled).await;
            assert_eq!(world.lock().pooled(), pooled, "after respelling, with {annotations}");

            let edited = json!({"rayClusterSpec": cluster_spec(with_more_cpu())});
            edit_spec(world, &the_pool(), edited).await;
            assert!(world.lock().get(&cluster).is_err(), "after an edit, with {annotations}");
        });
    }
}

#[test]
fn a_job_that_is_spelled_differently_takes_the_pools_head_and_workers() {
    story(async |world| {
        let pooled = fill_pool(
            world,
            json!({"rayClusterSpec": cluster_spec(as_authored()), "replicas": 1}),
        )
        .await;
        let warm_pods = world.lock().pod_uids();
        let spec = json!({"entrypoint": "succeed 100", "rayClusterSpec": cluster_spec(as_respelled())});
        world.lock().add_job("a", json!({"spec": spec}));
        until_running(world, "a").await;
        wait(world, 40).await;
        assert_eq!(world.lock().cluster_of("a"), pooled[0]);
        assert_eq!(surviving(world, &warm_pods), 2);
    });
}
