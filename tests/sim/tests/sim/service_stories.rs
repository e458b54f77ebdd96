//! What a RayService and a RayCronJob do at moments that a seed rarely meets, and where they differ from KubeRay's.

use std::sync::Arc;

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};

use crate::cron::the_cron_job;
use crate::mishaps::WEBHOOK_DOWN;
use crate::policies::template;
use crate::run::{SAVED_POLICIES, pass_time};
use crate::serve::import_path;
use crate::services::{incremental, serve_config, service_spec, the_service};
use crate::stories::{restart_operator, story, wait};
use crate::world::{NAMESPACE, Shared, World, label, text};

impl World {
    pub fn edit_service(&mut self, spec: Value) {
        self.edit(&the_service(), json!({"spec": spec}));
    }

    fn service_status(&self) -> Value {
        self.get(&the_service()).unwrap()["status"].clone()
    }

    /// Its status, reason and message.
    pub fn condition(&self, name: &str) -> String {
        let status = self.service_status();
        let found = status["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["type"] == name);
        found
            .map(|it| ["status", "reason", "message"].map(|field| text(&it[field])).join(" "))
            .unwrap_or_default()
    }

    pub fn cluster(&self, role: &str) -> (ObjectRef, Arc<Value>) {
        let cluster = self
            .cluster_in(&self.get(&the_service()).unwrap(), &format!("{role}ServiceStatus"))
            .unwrap();
        (
            Kind::RAY_CLUSTER.named(NAMESPACE, text(&cluster["metadata"]["name"])),
            cluster,
        )
    }

    pub fn deployed_on(&self, cluster: &ObjectRef) -> String {
        let serve = self.head_of(&cluster.name).and_then(|head| head.serve.as_ref());
        serve
            .map(|serve| <[&str; 2]>::from(import_path(&serve.config)).join(":"))
            .unwrap_or_default()
    }
}

/// Fails unless that holds within that many seconds.
pub async fn expect(world: &Shared, seconds: u64, holds: impl Fn(&World) -> bool) {
    pass_time(world, seconds, |world| holds(world)).await;
    let world = world.lock();
    assert!(holds(&world), "{}\n{}", world.trace.join("\n"), world.service_status());
}

pub async fn expect_condition(world: &Shared, name: &str, part: &str) {
    expect(world, 90, |world| world.condition(name).contains(part)).await;
}

pub fn create(world: &Shared, changes: Value) {
    let mut service = json!({"metadata": {}, "spec": service_spec("0", "first", 0)});
    json_patch::merge(&mut service, &changes);
    world.lock().create(&the_service(), service).unwrap();
}

/// Returns its cluster.
pub async fn serving(world: &Shared, changes: Value) -> ObjectRef {
    create(world, json!({"spec": changes}));
    expect(world, 60, |world| world.service_shortfall().is_none()).await;
    wait(world, 10).await;
    world.lock().cluster("active").0
}

fn groups(changes: Value) -> Value {
    let mut group = service_spec("0", "", 0)["rayClusterConfig"]["workerGroupSpecs"][0].take();
    json_patch::merge(&mut group, &changes);
    json!([group])
}

#[test]
fn limits_and_new_groups_reach_the_running_cluster_and_the_autoscalers_fields_stay() {
    story(async |world| {
        let cluster = serving(world, json!({})).await;
        let scaled = json!({"replicas": 7, "scaleStrategy": {"workersToDelete": ["gone"]}});
        world
            .lock()
            .edit(&cluster, json!({"spec": {"workerGroupSpecs": groups(scaled)}}));
        let mut edited = groups(json!({"minReplicas": 0, "replicas": 0}));
        edited
            .as_array_mut()
            .unwrap()
            .push(json!({"groupName": "of-0", "template": template(0)}));
        world
            .lock()
            .edit_service(json!({"rayClusterConfig": {"workerGroupSpecs": edited}}));
        wait(world, 30).await;

        let (active, live) = world.lock().cluster("active");
        let [old, new] = &live["spec"]["workerGroupSpecs"].as_array().unwrap()[..] else {
            panic!("{live}")
        };
        assert_eq!(
            (&old["minReplicas"], &old["replicas"], &new["groupName"]),
            (&json!(0), &json!(7), &json!("of-0"))
        );
        assert_eq!(old["scaleStrategy"]["workersToDelete"][0], "gone");
        assert_eq!((active, world.lock().service_shortfall()), (cluster, None));
    });
}

#[test]
fn replicas_follow_without_an_autoscaler() {
    story(async |world| {
        let sized = |replicas| groups(json!({"groupName": "of-2", "replicas": replicas, "maxReplicas": 2}));
        let config = |replicas| json!({"rayClusterConfig": {"enableInTreeAutoscaling": false, "workerGroupSpecs": sized(replicas)}});
        let cluster = serving(world, config(1)).await;
        world.lock().edit_service(config(2));
        expect(world, 30, |world| world.service_status()["numServeEndpoints"] == 3).await;
        assert_eq!(world.lock().cluster("active").0, cluster);
    });
}

#[test]
fn a_cluster_that_is_created_suspended_says_so_and_is_released_by_an_edit() {
    story(async |world| {
        create(world, json!({"spec": {"rayClusterConfig": {"suspend": true}}}));
        expect_condition(world, "Ready", "It is suspended, and has no Pods").await;
        world
            .lock()
            .edit_service(json!({"rayClusterConfig": {"suspend": false}}));
        expect_condition(world, "Ready", "True").await;

        let pods = world.lock().pod_uids();
        world
            .lock()
            .edit_service(json!({"rayClusterConfig": {"suspend": true}}));
        wait(world, 30).await;
        assert_eq!(world.lock().pod_uids(), pods);
    });
}

#[test]
fn taking_over_changes_no_spec_and_starts_no_rollout_but_for_an_edit_between_operators() {
    for is_edited in [false, true] {
        story(async |world| {
            let cluster = serving(world, json!({})).await;
            let pods = world.lock().pod_uids();
            world.lock().refuse("list", Kind::RAY_JOB, WEBHOOK_DOWN, 40);
            restart_operator(world).await;
            let annotations = json!({
                keys::OPERATOR_VERSION: "v1.7.0",
                keys::SERVICE_CLUSTER_HASH: "ANOTHER",
                keys::SIZES: null,
                keys::SERVE_CONFIG: null,
            });
            let by_hand = json!({"workerGroupSpecs": groups(json!({"minReplicas": 0}))});
            world.lock().edit(
                &cluster,
                json!({"metadata": {"annotations": annotations}, "spec": by_hand}),
            );
            let before = world.lock().get(&cluster).unwrap();
            is_edited.then(|| world.lock().edit_service(service_spec("1", "broken", 0)));
            wait(world, 90).await;

            let world = world.lock();
            let after = world.get(&cluster).unwrap();
            assert_eq!(after["metadata"]["annotations"][keys::OPERATOR_VERSION], "rayprism-1");
            assert_eq!(
                (&after["spec"], world.deployed_on(&cluster)),
                (&before["spec"], "0:first".to_owned())
            );
            assert!(text(&after["metadata"]["annotations"][keys::SERVE_CONFIG]).contains("0:first"));
            assert!(pods.iter().all(|pod| world.pod_uids().contains(pod)));
            assert_eq!(world.all(&Kind::RAY_CLUSTER).len(), 1 + usize::from(is_edited));
        });
    }
}

#[test]
fn both_services_follow_the_spec_and_keep_what_others_have_added() {
    story(async |world| {
        let custom = json!({"metadata": {"annotations": {"old": "x"}}, "spec": {"sessionAffinity": "ClientIP"}});
        let head = json!({"headServiceAnnotations": {"team": "a"}});
        serving(world, json!({"serveService": custom, "rayClusterConfig": head})).await;
        let [head, serve] = ["web-head-svc", "web-serve-svc"].map(|name| Kind::SERVICE.named(NAMESPACE, name));
        assert_eq!(world.lock().get(&head).unwrap()["metadata"]["annotations"]["team"], "a");

        world.lock().edit(
            &serve,
            json!({"metadata": {"annotations": {"theirs": "y"}}, "spec": {"clusterIP": "192.0.2.9"}}),
        );
        let spec = json!({"type": "NodePort", "sessionAffinity": null});
        world.lock().edit_service(
            json!({"serveService": {"metadata": {"annotations": {"old": null, "new": "z"}}, "spec": spec}}),
        );
        wait(world, 10).await;
        let live = world.lock().get(&serve).unwrap();
        let fields = [
            "/metadata/annotations/old",
            "/metadata/annotations/new",
            "/metadata/annotations/theirs",
            "/spec/type",
            "/spec/sessionAffinity",
            "/spec/clusterIP",
        ];
        let values = fields.map(|field| live.pointer(field).map_or("", text));
        assert_eq!(values, ["", "z", "y", "NodePort", "", "192.0.2.9"]);

        world
            .lock()
            .edit_service(json!({"serveService": {"metadata": {"name": "front"}}}));
        wait(world, 10).await;
        assert!(world.lock().get(&serve).is_err());
        assert!(world.lock().get(&Kind::SERVICE.named(NAMESPACE, "front")).is_ok());
    });
}

#[test]
fn a_new_cluster_that_cannot_serve_says_why_and_a_revert_builds_no_third() {
    story(async |world| {
        let cluster = serving(world, json!({})).await;
        world.lock().edit_service(service_spec("1", "refused", 0));
        expect_condition(
            world,
            "UpgradeInProgress",
            "Ray refuses the Serve config: 1 validation error applications is wrong",
        )
        .await;
        wait(world, 300).await;
        let sent = world
            .lock()
            .trace
            .iter()
            .filter(|line| line.contains("is sent") && line.contains("1:refused"))
            .count();
        assert!((5..15).contains(&sent), "it was sent {sent} times");

        world.lock().edit_service(service_spec("1", "broken", 0));
        expect_condition(
            world,
            "UpgradeInProgress",
            "The application app is DEPLOY_FAILED: RuntimeError: no model",
        )
        .await;
        world.lock().edit_service(service_spec("0", "first", 0));
        expect(world, 60, |world| world.service_shortfall().is_none()).await;
        assert_eq!(world.lock().cluster("active").0, cluster);
        assert_eq!(world.lock().notes("CreatedRayCluster").len(), 2);
    });
}

#[test]
fn a_head_that_is_lost_gets_its_own_config_again_whatever_the_spec_has_become() {
    let unreadable = json!({"serveConfigV2": "applications: ["});
    let invalid = json!({"upgradeStrategy": {"type": "Sometimes"}});
    let with_upgrades = [
        service_spec("1", "broken", 0),
        service_spec("0", "refused", 0),
        unreadable.clone(),
        invalid,
    ];
    let without = [service_spec("0", "refused", 0), unreadable].map(|edit| ("None", edit));
    for (strategy, edit) in with_upgrades
        .map(|edit| ("NewCluster", edit))
        .into_iter()
        .chain(without)
    {
        story(async |world| {
            let cluster = serving(world, json!({"upgradeStrategy": {"type": strategy}})).await;
            world.lock().edit_service(edit);
            restart_operator(world).await;
            let pods = world.lock().all(&Kind::POD);
            let is_its_head =
                |pod: &Value| label(pod, keys::CLUSTER) == cluster.name && label(pod, keys::NODE_TYPE) == "head";
            let (head, pod) = pods.iter().find(|(_, pod)| is_its_head(pod)).unwrap();
            world.lock().remove_pod(head, pod);
            let application =
                |world: &World| world.service_status()["activeServiceStatus"]["applicationStatuses"]["app"].take();
            expect(world, 10, |world| application(world).is_null()).await;
            expect(world, 60, |world| application(world)["status"] == "RUNNING").await;
            assert_eq!(world.lock().deployed_on(&cluster), "0:first");
        });
    }
}

#[test]
fn a_restart_does_not_put_off_the_old_clusters_deletion() {
    story(async |world| {
        let old = serving(world, json!({})).await;
        let mut spec = service_spec("1", "fine", 0);
        spec["rayClusterDeletionDelaySeconds"] = json!(100);
        world.lock().edit_service(spec);
        expect(world, 60, |world| world.destinations() != [old.name.clone()]).await;
        wait(world, 60).await;
        restart_operator(world).await;
        wait(world, 5).await;
        assert!(world.lock().get(&old).is_ok());
        expect(world, 15, |world| world.get(&old).is_err()).await;
    });
}

/// Returns the old cluster, once the new one has that share of the requests.
async fn in_mid_upgrade(world: &Shared, percent: u8) -> ObjectRef {
    let mut slow = incremental(20, 10);
    slow["upgradeStrategy"]["clusterUpgradeOptions"]["intervalSeconds"] = json!(15);
    world.lock().edit_service(slow);
    wait(world, 10).await;
    world.lock().edit_service(service_spec("1", "fine", 0));
    expect(world, 400, |world| {
        world.service_status()["pendingServiceStatus"]["trafficRoutedPercent"] == percent
    })
    .await;
    world.lock().cluster("active").0
}

#[test]
fn requests_leave_a_new_cluster_that_has_died_once_the_edit_is_undone() {
    story(async |world| {
        serving(world, incremental(20, 10)).await;
        let old = in_mid_upgrade(world, 40).await;
        let (new, _) = world.lock().cluster("pending");
        world.lock().edit(&new, json!({"spec": {"suspend": true}}));
        wait(world, 30).await;
        world.lock().edit_service(service_spec("0", "first", 0));
        expect(world, 200, |world| world.service_shortfall().is_none()).await;
        assert_eq!(world.lock().destinations(), [old.name]);
    });
}

#[test]
fn a_change_of_strategy_sends_no_client_to_a_cluster_that_lacks_capacity() {
    story(async |world| {
        serving(world, json!({})).await;
        let old = in_mid_upgrade(world, 80).await;
        let plain = world
            .lock()
            .get(&Kind::SERVICE.named(NAMESPACE, "web-serve-svc"))
            .unwrap();
        assert_eq!(
            plain["spec"]["selector"][keys::CLUSTER],
            world.lock().cluster("pending").0.name
        );

        let mut edit = service_spec("2", "broken", 0);
        edit["upgradeStrategy"] = json!({"type": "NewCluster"});
        world.lock().edit_service(edit);
        expect(world, 60, |world| world.destinations() == [old.name.as_str()]).await;
        assert_eq!(
            world.lock().head_of(&old.name).unwrap().serve.as_ref().unwrap().config["target_capacity"],
            100
        );
    });
}

#[test]
fn a_third_spec_rolls_an_incremental_upgrade_back_across_a_restart() {
    story(async |world| {
        serving(world, incremental(20, 10)).await;
        let old = in_mid_upgrade(world, 40).await;
        restart_operator(world).await;
        world.lock().edit_service(service_spec("2", "fine", 0));
        expect_condition(world, "RollbackInProgress", "True DesiredClusterSpecChanged").await;
        expect(world, 200, |world| world.condition("RollbackInProgress").is_empty()).await;
        assert_eq!(world.lock().destinations(), [old.name.as_str()]);
        assert_eq!(world.lock().deployed_on(&old), "0:first");
        expect(world, 600, |world| world.service_shortfall().is_none()).await;
    });
}

#[test]
fn a_policy_holds_an_edit_back_and_what_serves_goes_on() {
    story(async |world| {
        world.lock().objects.extend(SAVED_POLICIES.clone());
        world.lock().install_policies();
        let cluster = serving(world, json!({})).await;
        world.lock().edit_service(service_spec("1", "fine", 1));
        expect_condition(world, "Ready", "RayPolicy images: spec.rayClusterConfig.headGroupSpec").await;
        _ = world.lock().delete(&crate::policies::named("images"), "", false);
        wait(world, 200).await;
        let world = world.lock();
        assert!(world.condition("Ready").starts_with("True") && world.condition("Ready").contains("has been deleted"));
        assert_eq!(
            (world.all(&Kind::RAY_CLUSTER).len(), world.deployed_on(&cluster)),
            (1, "0:first".to_owned())
        );
    });
}

#[test]
fn no_part_of_an_edit_that_is_held_back_takes_effect() {
    let exposed = json!({"upgradeStrategy": null, "serveService": {"spec": {"type": "LoadBalancer"}}});
    let without_head = json!({"excludeHeadPodFromServeSvc": true});
    for (first, mut edit) in [
        (json!({}), incremental(50, 50)),
        (incremental(50, 50), exposed),
        (json!({}), without_head),
    ] {
        story(async |world| {
            serving(world, first).await;
            let all =
                || [Kind::SERVICE, Kind::GATEWAY, Kind::HTTP_ROUTE, Kind::POD].map(|kind| world.lock().all(&kind));
            let before = all();
            edit["serveConfigV2"] = json!("applications: [");
            world.lock().edit_service(edit);
            expect_condition(world, "Ready", "The spec is not acted on").await;
            wait(world, 30).await;
            assert_eq!(all(), before);
        });
    }
}

#[test]
fn a_cluster_gets_its_pods_again_after_its_service_has_lost_a_required_label() {
    story(async |world| {
        let policy = json!({"source": {"builtin": "Require"}, "config": {"labels": ["team"]}});
        world
            .lock()
            .create(&crate::policies::named("labelled"), json!({"spec": policy}))
            .unwrap();
        create(world, json!({"metadata": {"labels": {"team": "a"}}}));
        expect(world, 90, |world| world.service_shortfall().is_none()).await;
        world
            .lock()
            .edit(&the_service(), json!({"metadata": {"labels": {"team": null}}}));
        expect_condition(world, "Ready", "RayPolicy labelled").await;
        let pods = world.lock().all(&Kind::POD);
        pods.iter()
            .for_each(|(target, pod)| world.lock().remove_pod(target, pod));
        expect(world, 90, |world| world.request_failure().is_none()).await;
    });
}

#[test]
fn a_serve_service_whose_successor_cannot_be_created_still_follows_an_upgrade() {
    story(async |world| {
        let old = serving(world, json!({})).await;
        world.lock().edit_service(service_spec("1", "fine", 0));
        expect(world, 30, |world| world.all(&Kind::SERVICE).len() == 4).await;
        world.lock().refuse("create", Kind::SERVICE, WEBHOOK_DOWN, 300);
        world
            .lock()
            .edit_service(json!({"serveService": {"metadata": {"name": "front"}}}));
        expect(world, 120, |world| world.get(&old).is_err()).await;
        assert_eq!(world.lock().request_failure(), None);
    });
}

#[test]
fn the_timeout_counts_from_a_corrected_spec_and_only_a_suspension_ends_it() {
    story(async |world| {
        let spec = json!({"serveConfigV2": serve_config("0", "broken"), "rayClusterDeletionDelaySeconds": -1});
        create(
            world,
            json!({"metadata": {"annotations": {keys::INITIALIZING_TIMEOUT: "1m"}}, "spec": spec}),
        );
        wait(world, 100).await;
        world.lock().edit_service(json!({"rayClusterDeletionDelaySeconds": 0}));
        wait(world, 45).await;
        assert!(world.lock().condition("Ready").starts_with("False Initializing "));
        expect_condition(world, "Ready", "InitializingTimeout It was not ready within 1m").await;
        assert!(
            world
                .lock()
                .condition("Ready")
                .ends_with("RuntimeError: no model [ServeDeployFailed]")
        );

        world.lock().edit_service(service_spec("0", "fine", 0));
        wait(world, 60).await;
        assert!(world.lock().all(&Kind::RAY_CLUSTER).is_empty());
        world.lock().edit_service(json!({"suspend": true}));
        expect_condition(world, "Suspended", "True").await;
        world.lock().edit_service(json!({"suspend": false}));
        expect_condition(world, "Ready", "True").await;
    });
}

#[test]
fn of_missed_ticks_only_the_latest_runs_and_an_event_counts_the_rest() {
    story(async |world| {
        world.lock().add_cron_job("* * * * *");
        world.lock().edit(&the_cron_job(), json!({"spec": {"suspend": true}}));
        wait(world, 250).await;
        world.lock().edit(&the_cron_job(), json!({"spec": {"suspend": false}}));
        wait(world, 40).await;
        let world = world.lock();
        assert_eq!(Vec::from_iter(&world.ticks_run), ["tick-29453764"]);
        let note =
            "3 tick(s) since 2026-01-01T00:01:00Z were missed. Only the latest, at 2026-01-01T00:04:00Z, gets a job";
        assert_eq!(world.notes("MissedSchedule"), [note]);
    });
}

#[test]
fn a_tick_that_cannot_be_saved_waits_and_then_runs_once() {
    story(async |world| {
        world.lock().add_cron_job("1 * * * *");
        world.lock().refuse("status", Kind::RAY_CRON_JOB, WEBHOOK_DOWN, 200);
        wait(world, 120).await;
        let (job, _) = world.lock().all(&Kind::RAY_JOB).remove(0);
        world.lock().delete(&job, "", false).unwrap();
        restart_operator(world).await;
        assert!(world.lock().ticks_run.is_empty());
        wait(world, 300).await;
        assert_eq!(Vec::from_iter(&world.lock().ticks_run), [&job.name]);
    });
}
