//! A cluster keeps the choice about its token that it started with, whatever happens to it.

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};

use crate::pools::the_pool;
use crate::run::pass_time;
use crate::stories::{expect_phase, restart_operator, story, until_running, wait};
use crate::world::{NAMESPACE, Shared, World, label, owner_uid, text, uid};

const WORKERS: &str = "of-3-workers";

fn the_cluster() -> ObjectRef {
    Kind::RAY_CLUSTER.named(NAMESPACE, "c")
}

fn spec(workers: u32) -> Value {
    let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray"}]}});
    let group = json!({"groupName": WORKERS, "replicas": workers, "template": template});
    json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": [group]})
}

/// The Secret that a Pod's or a template's first container takes its token from, or the empty string.
fn token_secret(pod: &Value) -> String {
    let mut variables = pod["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
    let token = variables.find(|variable| variable["name"] == "RAY_AUTH_TOKEN");
    token
        .map_or("", |token| text(&token["valueFrom"]["secretKeyRef"]["name"]))
        .to_owned()
}

/// Whether a patch sets the annotation with the choice, and nothing else.
pub fn only_records_choice(patch: &Value) -> bool {
    let annotations = json!({keys::AUTH: "token"});
    *patch == json!({"metadata": {"annotations": annotations, "resourceVersion": patch["metadata"]["resourceVersion"]}})
}

impl World {
    /// When a head or a worker is created.
    pub fn check_token_fits_its_cluster(&mut self, target: &ObjectRef, pod: &Value) {
        let pods = self.all(&Kind::POD);
        let mut others = pods.iter().filter(|(_, other)| owner_uid(other) == owner_uid(pod));
        let fits = others.all(|(_, other)| token_secret(other) == token_secret(pod));
        self.require(
            fits,
            format_args!("{target} has another token than the rest of its cluster"),
        );
    }

    fn nodes_of(&self, cluster: &str) -> Vec<(ObjectRef, Value)> {
        let pods = self
            .all(&Kind::POD)
            .into_iter()
            .filter(|(_, pod)| label(pod, keys::CLUSTER) == cluster);
        pods.map(|(target, pod)| (target, Value::clone(&pod))).collect()
    }

    fn token_secrets(&self, cluster: &str) -> Vec<String> {
        self.nodes_of(cluster)
            .iter()
            .map(|(_, pod)| token_secret(pod))
            .collect()
    }

    fn token_secret_of_submitter(&self, job: &str) -> String {
        token_secret(&self.get(&Kind::JOB.named(NAMESPACE, job)).unwrap()["spec"]["template"])
    }

    /// Leaves the cluster as an operator without the default would have made it. Returns its Pods' UIDs.
    fn make_open(&mut self, cluster: &str) -> Vec<String> {
        let no_choice = json!({"metadata": {"annotations": {keys::AUTH: null}}});
        let nodes = self.nodes_of(cluster);
        for (target, pod) in &nodes {
            let mut containers = pod["spec"]["containers"].clone();
            containers[0]["env"]
                .as_array_mut()
                .unwrap()
                .retain(|it| !text(&it["name"]).starts_with("RAY_AUTH_"));
            self.edit(target, json!({"spec": {"containers": containers}}));
            self.edit(target, no_choice.clone());
        }
        self.delete(&Kind::SECRET.named(NAMESPACE, cluster), "", false).unwrap();
        self.edit(&Kind::RAY_CLUSTER.named(NAMESPACE, cluster), no_choice);
        nodes.iter().map(|(_, pod)| uid(pod).to_owned()).collect()
    }
}

/// No operator runs meanwhile, as in an upgrade.
async fn make_open(world: &Shared, cluster: &str) -> Vec<String> {
    world.lock().stop_signals["first"].notify_one();
    let stops = |world: &World| world.trace.iter().filter(|line| line.contains("has stopped")).count();
    let before = stops(&world.lock());
    while stops(&world.lock()) == before {
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
    let pods = world.lock().make_open(cluster);
    wait(world, 60).await;
    pods
}

async fn start_cluster(world: &Shared) {
    world.lock().create(&the_cluster(), json!({"spec": spec(1)})).unwrap();
    wait(world, 60).await;
}

/// Adds a worker, replaces the head and runs a job, and checks that all of them use that Secret, or none.
async fn assert_later_pods_use(world: &Shared, secret: &str) {
    world.lock().edit(&the_cluster(), json!({"spec": spec(2)}));
    wait(world, 30).await;
    let (head, _) = world.lock().head_pod();
    world.lock().delete(&head, "", false).unwrap();
    restart_operator(world).await;
    wait(world, 60).await;
    assert_eq!(world.lock().token_secrets("c"), [secret; 3]);

    let selecting =
        json!({"rayClusterSpec": null, "clusterSelector": {keys::CLUSTER: "c"}, "entrypoint": "succeed 30"});
    world.lock().add_job("a", json!({"spec": selecting}));
    until_running(world, "a").await;
    assert_eq!(world.lock().token_secret_of_submitter("a"), secret);
}

#[test]
fn a_new_cluster_keeps_its_token_even_if_its_annotation_is_dropped() {
    story(async |world| {
        start_cluster(world).await;
        assert_eq!(world.lock().token_secrets("c"), ["c"; 2]);
        let no_choice = json!({"metadata": {"annotations": {keys::AUTH: null}}});
        world.lock().edit(&the_cluster(), no_choice.clone());
        assert_later_pods_use(world, "c").await;

        expect_phase(world, 90, "a", "Complete").await;
        world.lock().edit(&the_cluster(), json!({"spec": {"suspend": true}}));
        wait(world, 60).await;
        assert!(world.lock().nodes_of("c").is_empty());
        world.lock().edit(&the_cluster(), no_choice);
        world.lock().edit(&the_cluster(), json!({"spec": {"suspend": false}}));
        wait(world, 60).await;
        assert_eq!(world.lock().token_secrets("c"), ["c"; 3]);
    });
}

#[test]
fn a_token_that_is_turned_off_lasts_as_long_as_the_pods_that_ask_for_it() {
    story(async |world| {
        start_cluster(world).await;
        world
            .lock()
            .edit(&the_cluster(), json!({"spec": {"authOptions": {"mode": "disabled"}}}));
        assert_later_pods_use(world, "c").await;
        assert!(!world.lock().notes("TokenStillInUse").is_empty());

        expect_phase(world, 90, "a", "Complete").await;
        for suspend in [true, false] {
            world.lock().edit(&the_cluster(), json!({"spec": {"suspend": suspend}}));
            wait(world, 60).await;
        }
        assert_eq!(world.lock().token_secrets("c"), [""; 3]);
    });
}

#[test]
fn a_cluster_from_before_the_default_keeps_its_pods_and_gets_no_token() {
    story(async |world| {
        start_cluster(world).await;
        let before = make_open(world, "c").await;
        let after = world.lock().nodes_of("c");
        assert_eq!(Vec::from_iter(after.iter().map(|(_, pod)| uid(pod))), before);
        assert_later_pods_use(world, "").await;

        expect_phase(world, 90, "a", "Complete").await;
        for suspend in [true, false] {
            world.lock().edit(&the_cluster(), json!({"spec": {"suspend": suspend}}));
            wait(world, 60).await;
        }
        assert_eq!(world.lock().token_secrets("c"), [""; 3]);
    });
}

#[test]
fn a_users_secret_with_the_clusters_name_is_not_taken_for_its_token() {
    story(async |world| {
        world
            .lock()
            .create(&Kind::SECRET.named(NAMESPACE, "c"), json!({}))
            .unwrap();
        start_cluster(world).await;
        let cluster = world.lock().get(&the_cluster()).unwrap();
        let (secret, _) = world.lock().owned_by(&Kind::SECRET, &cluster).remove(0);
        assert_later_pods_use(world, &secret.name).await;
    });
}

#[test]
fn a_job_fits_the_pools_cluster_that_it_takes_and_leaves_its_network_policy() {
    for is_open in [false, true] {
        story(async |world| {
            world
                .lock()
                .create(&the_pool(), json!({"spec": {"replicas": 1, "rayClusterSpec": spec(1)}}))
                .unwrap();
            pass_time(world, 60, |world| world.is_pool_full()).await;
            let (cluster, _) = world.lock().all(&Kind::RAY_CLUSTER).remove(0);
            if is_open {
                make_open(world, &cluster.name).await;
            }
            let (_, policy) = world.lock().all(&Kind::NETWORK_POLICY).remove(0);
            let selector = policy["spec"]["podSelector"]["matchLabels"].as_object().unwrap();
            let isolated = || {
                let pods = world.lock().nodes_of(&cluster.name);
                pods.iter()
                    .filter(|(_, pod)| selector.iter().all(|(key, value)| label(pod, key) == value))
                    .count()
            };
            assert_eq!(isolated(), 2);

            world.lock().add_job(
                "a",
                json!({"spec": {"entrypoint": "succeed 100", "rayClusterSpec": spec(2)}}),
            );
            until_running(world, "a").await;
            let secret = if is_open { "" } else { &cluster.name };
            assert_eq!(world.lock().job("a")["status"]["rayClusterName"], cluster.name);
            assert_eq!(world.lock().token_secrets(&cluster.name), [secret; 3]);
            assert_eq!(world.lock().token_secret_of_submitter("a"), secret);
            assert_eq!(isolated(), 0);
        });
    }
}
