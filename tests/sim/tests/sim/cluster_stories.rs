//! Clusters on an older KubeRay's CRDs, workers that never go, and keys in Redis.

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};

use crate::cron::the_cron_job;
use crate::policies::template;
use crate::run::pass_time;
use crate::services::{service_spec, the_service};
use crate::stories::{expect_phase, restart_operator, story, until_running, wait};
use crate::world::{NAMESPACE, Shared, World, is_deleting, label, text, uid};

/// Fails unless that holds within that many seconds.
async fn expect(world: &Shared, seconds: u64, what: &str, holds: impl Fn(&World) -> bool) {
    pass_time(world, seconds, |world| holds(world)).await;
    let world = world.lock();
    assert!(holds(&world), "expected that {what}\n{}", world.trace.join("\n"));
}

async fn expect_no_writes(world: &Shared) {
    wait(world, 60).await;
    let writes = world.lock().operator_writes;
    wait(world, 400).await;
    let world = world.lock();
    assert_eq!(world.operator_writes, writes, "{}", world.trace.join("\n"));
}

fn cluster(name: &str) -> ObjectRef {
    Kind::RAY_CLUSTER.named(NAMESPACE, name)
}

fn two_workers() -> Value {
    let group = json!({"groupName": "of-2", "replicas": 2, "template": template(0)});
    json!({"headGroupSpec": {"template": template(0)}, "workerGroupSpecs": [group]})
}

fn with_keys(address: &str, prefix: &str) -> Value {
    let options = json!({"redisAddress": address, "externalStorageNamespace": prefix});
    json!({"headGroupSpec": {"template": template(0)}, "gcsFaultToleranceOptions": options})
}

impl World {
    fn status_of(&self, target: &ObjectRef) -> Value {
        self.get(target)
            .map(|object| object["status"].clone())
            .unwrap_or_default()
    }

    fn workers(&self) -> Vec<(ObjectRef, std::sync::Arc<Value>)> {
        self.all(&Kind::POD)
            .into_iter()
            .filter(|(_, pod)| label(pod, keys::NODE_TYPE) == "worker")
            .collect()
    }

    /// The prefix in Redis of each Pod of that type.
    fn prefixes(&self, node_type: &str) -> Vec<String> {
        let pods = self.all(&Kind::POD);
        let pods = pods.iter().filter(|(_, pod)| label(pod, keys::NODE_TYPE) == node_type);
        let variables = pods.flat_map(|(_, pod)| pod["spec"]["containers"][0]["env"].as_array().unwrap());
        let prefixes = variables.filter(|variable| variable["name"] == "RAY_external_storage_namespace");
        prefixes.map(|variable| text(&variable["value"]).to_owned()).collect()
    }

    /// Whether this is a worker whose grace period is over, and which may therefore be replaced.
    pub fn is_stuck_worker(&self, pod: &Value) -> bool {
        let end = text(&pod["metadata"]["deletionTimestamp"]).parse::<jiff::Timestamp>();
        label(pod, keys::NODE_TYPE) == "worker" && end.is_ok_and(|end| end <= self.clock().now())
    }

    /// When a cluster is written: what KubeRay 1.2's CRD and Ray's autoscaler need of it.
    pub fn check_cluster_is_complete(&mut self, target: &ObjectRef, cluster: &Value) {
        let groups = cluster["spec"]["workerGroupSpecs"].as_array();
        let mut nodes = groups.into_iter().flatten().chain([&cluster["spec"]["headGroupSpec"]]);
        let is_complete = groups.is_some() && nodes.all(|node| node["rayStartParams"].is_object());
        self.require(
            is_complete,
            format_args!("{target} lacks rayStartParams or workerGroupSpecs"),
        );
    }
}

async fn start_cluster(world: &Shared, target: &ObjectRef, spec: Value) {
    world.lock().create(target, json!({"spec": spec})).unwrap();
    expect(world, 60, "the cluster is ready", |world| {
        world.status_of(target)["state"] == "ready"
    })
    .await;
}

#[test]
fn a_service_rests_and_upgrades_whatever_its_crd_prunes() {
    story(async |world| {
        world.lock().pruned = vec![(Kind::RAY_SERVICE, "conditions"), (Kind::RAY_CLUSTER, "conditions")];
        world
            .lock()
            .create(&the_service(), json!({"spec": service_spec("0", "first", 0)}))
            .unwrap();
        expect(world, 60, "it serves", |world| world.service_shortfall().is_none()).await;
        expect_no_writes(world).await;
        restart_operator(world).await;
        expect_no_writes(world).await;
        world
            .lock()
            .edit(&the_service(), json!({"spec": service_spec("1", "second", 0)}));
        expect(world, 90, "it is upgraded", |world| world.service_shortfall().is_none()).await;
        expect_no_writes(world).await;
    });
}

#[test]
fn a_service_that_has_served_is_not_timed_out_for_lack_of_conditions() {
    story(async |world| {
        world.lock().pruned = vec![(Kind::RAY_SERVICE, "conditions")];
        let metadata = json!({"annotations": {keys::INITIALIZING_TIMEOUT: "60"}});
        let service = json!({"metadata": metadata, "spec": service_spec("0", "first", 0)});
        world.lock().create(&the_service(), service).unwrap();
        expect(world, 60, "it serves", |world| world.service_shortfall().is_none()).await;
        let (only, _) = world.lock().all(&Kind::RAY_CLUSTER).remove(0);
        world.lock().edit(&only, json!({"spec": {"suspend": true}}));
        wait(world, 30).await;
        restart_operator(world).await;
        wait(world, 200).await;
        assert!(world.lock().get(&only).is_ok());
    });
}

#[test]
fn a_running_job_rests_whatever_its_crd_prunes() {
    story(async |world| {
        world.lock().pruned = ["conditions", "rayJobInfo", "dashboardURL"]
            .map(|field| (Kind::RAY_JOB, field))
            .into();
        let spec = json!({"submissionMode": "HTTPMode", "entrypoint": "succeed 600"});
        world.lock().add_job("a", json!({"spec": spec}));
        until_running(world, "a").await;
        expect_no_writes(world).await;
        expect_phase(world, 300, "a", "Complete").await;
        expect_no_writes(world).await;
    });
}

#[test]
fn a_worker_that_stays_in_terminating_is_named_at_once_and_replaced_after_its_grace_period() {
    story(async |world| {
        let target = cluster("c");
        start_cluster(world, &target, two_workers()).await;
        let (lost, pod) = world.lock().workers().remove(0);
        world.lock().stuck_pods.push(uid(&pod).to_owned());
        world.lock().delete(&lost, "", false).unwrap();
        wait(world, 5).await;
        let status = world.lock().status_of(&target);
        assert_eq!(
            status["reason"],
            format!("{lost} is still Terminating [PodTerminating]")
        );
        assert_eq!(
            (&status["readyWorkerReplicas"], &status["availableWorkerReplicas"]),
            (&json!(1), &json!(1))
        );
        wait(world, 20).await;
        assert_eq!(world.lock().workers().len(), 2);

        expect(world, 30, "it is replaced", |world| {
            world.status_of(&target)["readyWorkerReplicas"] == 2
        })
        .await;
        expect_no_writes(world).await;
        let world = world.lock();
        assert_eq!(
            (world.workers().len(), &world.status_of(&target)["reason"]),
            (3, &Value::Null)
        );
        assert!(world.notes("WorkerPodStuck")[0].contains(&lost.name));
    });
}

#[test]
fn stuck_workers_do_not_pile_up() {
    story(async |world| {
        start_cluster(world, &cluster("c"), two_workers()).await;
        pass_time(world, 900, |world| {
            for (target, pod) in world.workers().into_iter().filter(|(_, pod)| !is_deleting(pod)) {
                world.stuck_pods.push(uid(&pod).to_owned());
                world.delete(&target, "", false).unwrap();
            }
            false
        })
        .await;
        assert_eq!(world.lock().workers().len(), 12);
    });
}

#[test]
fn a_services_clusters_have_keys_of_their_own_and_only_the_old_ones_are_deleted() {
    story(async |world| {
        let mut spec = service_spec("0", "first", 0);
        spec["rayClusterConfig"]["gcsFaultToleranceOptions"] =
            json!({"redisAddress": "redis:6379", "externalStorageNamespace": "shop"});
        world.lock().create(&the_service(), json!({"spec": spec})).unwrap();
        expect(world, 60, "it serves", |world| world.service_shortfall().is_none()).await;
        assert_eq!(world.lock().prefixes("head"), ["shop"]);

        world
            .lock()
            .edit(&the_service(), json!({"spec": service_spec("1", "second", 0)}));
        expect(world, 120, "Redis is cleaned", |world| {
            world.prefixes("redis-cleanup") == ["shop"]
        })
        .await;
        expect(world, 60, "it is upgraded", |world| world.service_shortfall().is_none()).await;
        let (new, _) = world.lock().all(&Kind::RAY_CLUSTER).remove(0);
        assert_eq!(world.lock().prefixes("head"), [format!("shop-{}", new.name)]);
        expect_no_writes(world).await;
    });
}

#[test]
fn the_clusters_of_one_schedule_have_keys_of_their_own() {
    story(async |world| {
        let job = json!({"submissionMode": "HTTPMode", "entrypoint": "succeed 300", "backoffLimit": 0, "rayClusterSpec": with_keys("r", "a")});
        world
            .lock()
            .create(
                &the_cron_job(),
                json!({"spec": {"schedule": "* * * * *", "jobTemplate": job}}),
            )
            .unwrap();
        expect(world, 200, "two heads run", |world| world.prefixes("head").len() == 2).await;
        let prefixes = world.lock().prefixes("head");
        assert_ne!(prefixes[0], prefixes[1]);
    });
}

#[test]
fn keys_are_left_for_as_long_as_another_cluster_has_them() {
    story(async |world| {
        let (first, second) = (cluster("first"), Kind::RAY_CLUSTER.named("other", "second"));
        start_cluster(world, &first, with_keys("redis", "shop")).await;
        start_cluster(world, &cluster("elsewhere"), with_keys("another-redis", "shop")).await;
        start_cluster(world, &second, with_keys("redis.jobs.svc:6379", "shop")).await;
        world.lock().delete(&first, "", false).unwrap();
        let is_gone_uncleaned = |world: &World| {
            assert!(
                world.all(&Kind::JOB).is_empty(),
                "a live cluster's keys are being deleted"
            );
            world.get(&first).is_err()
        };
        expect(world, 30, "the first goes", is_gone_uncleaned).await;

        world.lock().delete(&second, "", false).unwrap();
        expect(world, 30, "the last one cleans", |world| {
            world.prefixes("redis-cleanup") == ["shop"]
        })
        .await;
        assert_eq!(world.lock().notes("RedisKeysShared").len(), 1);
    });
}

#[test]
fn a_new_head_waits_for_a_cleanup_of_its_keys_that_has_begun() {
    story(async |world| {
        let (old, new) = (cluster("old"), cluster("new"));
        start_cluster(world, &old, with_keys("redis", "shop")).await;
        world.lock().delete(&old, "", false).unwrap();
        expect(world, 30, "Redis is cleaned", |world| !world.all(&Kind::JOB).is_empty()).await;
        let (job, _) = world.lock().all(&Kind::JOB).remove(0);
        world.lock().edit(&job, json!({"spec": {"suspend": true}}));
        world
            .lock()
            .create(&new, json!({"spec": with_keys("redis", "shop")}))
            .unwrap();
        wait(world, 30).await;
        assert!(world.lock().prefixes("head").is_empty());
        assert!(text(&world.lock().status_of(&new)["reason"]).contains("waits for RayCluster old"));
        world.lock().edit(&job, json!({"spec": {"suspend": false}}));
        expect(world, 40, "the new one starts", |world| {
            world.status_of(&new)["state"] == "ready"
        })
        .await;
    });
}

#[test]
fn a_cluster_does_not_wait_for_a_cleanup_that_cannot_start() {
    story(async |world| {
        let (in_namespace, with_lost_head) = (cluster("a"), cluster("b"));
        start_cluster(world, &in_namespace, with_keys("redis", "")).await;
        let words = "unable to create new content in namespace jobs because it is being terminated";
        world.lock().refuse("create", Kind::JOB, (403, words), 60);
        world.lock().delete(&in_namespace, "", false).unwrap();
        expect(world, 15, "it goes at once", |world| world.get(&in_namespace).is_err()).await;

        start_cluster(world, &with_lost_head, with_keys("redis", "")).await;
        let (_, head) = world.lock().head_pod();
        world.lock().stuck_pods.push(uid(&head).to_owned());
        world.lock().delete(&with_lost_head, "", false).unwrap();
        expect(world, 310, "it goes at its timeout", |world| {
            world.get(&with_lost_head).is_err()
        })
        .await;
    });
}

#[test]
fn an_undeclared_port_is_never_opened_to_the_outside_and_one_that_is_open_is_left_to_a_person() {
    story(async |world| {
        let (target, service) = (cluster("c"), Kind::SERVICE.named(NAMESPACE, "c-head-svc"));
        let mut spec = two_workers();
        spec["headGroupSpec"]["serviceType"] = json!("LoadBalancer");
        spec["headGroupSpec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": 8080}]);
        start_cluster(world, &target, spec).await;
        let ports = || {
            world.lock().get(&service).unwrap()["spec"]["ports"]
                .as_array()
                .unwrap()
                .clone()
        };
        assert_eq!(ports().len(), 1);
        assert!(world.lock().notes("PortExposed").is_empty());

        let open = [ports(), vec![json!({"name": "gcs-server", "port": 6379})]].concat();
        let metadata = json!({"annotations": {keys::APPLIED: "of an earlier release"}});
        world
            .lock()
            .edit(&service, json!({"metadata": metadata, "spec": {"ports": open}}));
        expect_no_writes(world).await;
        assert_eq!(ports(), open);
        assert_eq!(world.lock().notes("PortExposed").len(), 1);
    });
}
