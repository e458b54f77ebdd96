//! What keeps a RayService up through a bad edit, wherever the operator is killed.

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};
use tokio::time::{Duration, Instant};

use crate::run::pass_time;
use crate::service_stories::{create, expect, expect_condition, serving};
use crate::services::{incremental, serve_config, service_spec, the_service};
use crate::stories::{restart_operator, story, wait};
use crate::world::{NAMESPACE, Shared, World};

const HEALTH: &str = "ApplicationsHealthy";

/// Tells the story once for each write that the operator makes after `set_up`, to Kubernetes or to Ray, and kills the
/// operator just after that write. The last telling has no kill.
pub fn killed_at_each_write(set_up: impl AsyncFn(&Shared) -> ObjectRef, rest: impl AsyncFn(&Shared, ObjectRef)) {
    for write in 1.. {
        let mut was_killed = false;
        story(async |world| {
            let first_cluster = set_up(world).await;
            world.lock().writes_until_crash = Some(write);
            rest(world, first_cluster).await;
            was_killed = world.lock().writes_until_crash.is_none();
        });
        if !was_killed {
            assert!(write > 4, "the story has only {write} writes");
            return;
        }
    }
}

async fn serving_with(world: &Shared, key: &str, value: &str) -> ObjectRef {
    let cluster = serving(world, json!({})).await;
    world.lock().annotate_service(key, value);
    cluster
}

/// Fails unless that comes to hold within that many seconds, with no request failing on the way.
async fn expect_without_loss(world: &Shared, seconds: u64, holds: impl Fn(&World) -> bool) {
    pass_time(world, seconds, |world| {
        let failure = world.request_failure();
        world.require(failure.is_none(), failure.unwrap_or_default());
        holds(world)
    })
    .await;
    expect(world, 0, holds).await;
}

fn edit_config(world: &Shared, edition: &str, how: &str) {
    world
        .lock()
        .edit_service(json!({"serveConfigV2": serve_config(edition, how)}));
}

impl World {
    fn annotate_service(&mut self, key: &str, value: &str) {
        self.edit(&the_service(), json!({"metadata": {"annotations": {key: value}}}));
    }

    fn times_sent(&self, part: &str) -> usize {
        let sendings = self.trace.iter().filter(|line| line.contains(" is sent "));
        sendings.filter(|line| line.contains(part)).count()
    }

    fn sends_requests_to(&self, cluster: &ObjectRef) -> bool {
        self.destinations() == [cluster.name.as_str()]
    }

    fn config_on(&self, cluster: &ObjectRef) -> &Value {
        &self.head_of(&cluster.name).unwrap().serve.as_ref().unwrap().config
    }
}

#[test]
fn a_config_that_fails_is_taken_back_once_and_stays_so() {
    for strategy in ["NewCluster", "None"] {
        killed_at_each_write(
            async |world| serving(world, json!({"upgradeStrategy": {"type": strategy}})).await,
            async |world, cluster| {
                edit_config(world, "0", "broken");
                expect_condition(world, HEALTH, "False ConfigTakenBack").await;
                restart_operator(world).await;
                wait(world, 120).await;
                {
                    let world = world.lock();
                    assert!(world.condition(HEALTH).contains("RuntimeError: no model"));
                    assert_eq!(world.deployed_on(&cluster), "0:first");
                    assert_eq!(world.request_failure(), None);
                    assert_eq!(world.times_sent("0:broken"), 1);
                    assert!(!world.notes("ConfigTakenBack").is_empty());
                }

                edit_config(world, "0", "mended");
                expect_condition(world, HEALTH, "True").await;
                assert_eq!(world.lock().service_shortfall(), None);
            },
        );
    }
}

#[test]
fn a_config_that_fails_on_a_cluster_of_its_own_loses_no_request() {
    killed_at_each_write(
        async |world| serving_with(world, keys::CONFIG_UPGRADE, "NewCluster").await,
        async |world, first| {
            edit_config(world, "0", "broken");
            expect_without_loss(world, 120, |world| {
                world.condition("UpgradeInProgress").contains("DEPLOY_FAILED")
            })
            .await;
            assert!(world.lock().condition(HEALTH).starts_with("True"));
            assert_eq!(world.lock().deployed_on(&first), "0:first");

            edit_config(world, "0", "mended");
            expect_without_loss(world, 180, |world| world.service_shortfall().is_none()).await;
            assert!(world.lock().get(&first).is_err());
        },
    );
}

#[test]
fn a_version_that_answers_with_errors_never_passes_the_probe() {
    for strategy in [json!({}), incremental(50, 50)] {
        killed_at_each_write(
            async |world| {
                let cluster = serving(world, strategy.clone()).await;
                world.lock().annotate_service(keys::PROMOTION_PROBE, "path: /probe");
                cluster
            },
            async |world, first| {
                world.lock().edit_service(service_spec("1", "erring", 0));
                let says_why = |world: &World| {
                    world
                        .condition("UpgradeInProgress")
                        .contains("GET /probe is answered with HTTP 500")
                };
                expect_without_loss(world, 120, says_why).await;
                wait(world, 60).await;
                assert!(world.lock().sends_requests_to(&first));

                edit_config(world, "1", "mended");
                expect_without_loss(world, 240, |world| world.service_shortfall().is_none()).await;
            },
        );
    }
}

/// Upgrades to a version that answers with errors, and returns the old cluster once it has been retired for a while.
async fn badly_upgraded(world: &Shared) -> ObjectRef {
    let first = serving(world, json!({})).await;
    let mut spec = service_spec("1", "erring", 0);
    spec["rayClusterDeletionDelaySeconds"] = json!(60);
    world.lock().edit_service(spec);
    expect(world, 60, |world| !world.sends_requests_to(&first)).await;
    wait(world, 17).await;
    first
}

#[test]
fn an_undo_returns_the_requests_to_the_old_cluster_at_once() {
    story(async |world| {
        let first = badly_upgraded(world).await;
        world.lock().edit_service(service_spec("0", "first", 0));
        expect(world, 2, |world| world.sends_requests_to(&first)).await;
    });
}

#[test]
fn an_undo_makes_no_third_cluster_and_keeps_the_old_one() {
    killed_at_each_write(badly_upgraded, async |world, first| {
        world.lock().edit_service(service_spec("0", "first", 0));
        expect(world, 30, |world| world.sends_requests_to(&first)).await;
        expect_without_loss(world, 120, |world| world.service_shortfall().is_none()).await;
        wait(world, 120).await;
        let world = world.lock();
        assert!(world.sends_requests_to(&first));
        assert_eq!(world.notes("CreatedRayCluster").len(), 2);
        assert_eq!(world.times_sent("0:first"), 1);
    });
}

#[test]
fn an_old_cluster_outlasts_its_delay_until_its_last_answer_has_ended() {
    killed_at_each_write(
        async |world| {
            world.lock().longest_answer = Duration::from_secs(100);
            serving(world, json!({})).await
        },
        async |world, first| {
            world.lock().edit_service(service_spec("1", "fine", 0));
            expect_without_loss(world, 90, |world| !world.sends_requests_to(&first)).await;
            let moved = Instant::now();
            expect_without_loss(world, 150, |world| world.get(&first).is_err()).await;
            assert!(moved.elapsed() > Duration::from_secs(99));
            assert!(world.lock().notes("FailedToDrainRayCluster").is_empty());
        },
    );
}

#[test]
fn an_old_cluster_that_cannot_be_drained_goes_with_a_warning() {
    for (hangs, seconds, warning) in [(true, 90, "its dashboard is unavailable"), (false, 330, "300 s after")] {
        story(async |world| {
            world.lock().longest_answer = Duration::from_secs(3600);
            world.lock().may_cut_requests = true;
            let first = serving_with(world, keys::DRAIN_SECONDS, "300").await;
            if hangs {
                world.lock().heads[0].hangs_until = Instant::now() + Duration::from_secs(3600);
            }
            world.lock().edit_service(service_spec("1", "fine", 0));
            expect(world, 60, |world| !world.sends_requests_to(&first)).await;
            expect(world, seconds, |world| world.get(&first).is_err()).await;
            assert!(world.lock().notes("FailedToDrainRayCluster")[0].contains(warning));
        });
    }
}

#[test]
fn ten_edits_leave_no_cluster_that_never_had_a_request() {
    story(async |world| {
        serving(world, json!({})).await;
        for edition in 1..=10 {
            let mut spec = service_spec(&edition.to_string(), "broken", 0);
            spec["rayClusterDeletionDelaySeconds"] = json!(3600);
            world.lock().edit_service(spec);
            wait(world, 10).await;
            assert_eq!(world.lock().all(&Kind::RAY_CLUSTER).len(), 2);
        }
    });
}

#[test]
fn a_cluster_that_is_alone_has_no_target_capacity() {
    story(async |world| {
        let first = serving(world, incremental(50, 50)).await;
        assert_eq!(world.lock().config_on(&first)["target_capacity"], Value::Null);
        world.lock().edit_service(service_spec("1", "fine", 0));
        expect(world, 200, |world| world.get(&first).is_err()).await;
        let world = world.lock();
        assert_eq!(
            world.config_on(&world.cluster("active").0)["target_capacity"],
            Value::Null
        );
    });
}

#[test]
fn a_number_stays_as_an_earlier_operator_has_spelled_it() {
    // KubeRay sends the first spelling, and earlier releases the second.
    for spelling in [json!(1), json!(1.0)] {
        story(async |world| {
            let config = |replicas| {
                let text = format!(
                    "applications: [{{name: app, import_path: '0:first', args: {{scale: 1.0}}, n: {replicas}}}]"
                );
                json!({"serveConfigV2": text})
            };
            create(world, json!({"spec": config(1)}));
            expect_condition(world, HEALTH, "True").await;
            let cluster = world.lock().cluster("active").0;
            let scale = "/applications/0/args/scale";
            *world.lock().heads[0]
                .serve
                .as_mut()
                .unwrap()
                .config
                .pointer_mut(scale)
                .unwrap() = spelling.clone();

            restart_operator(world).await;
            assert_eq!(world.lock().times_sent("0:first"), 1);
            world.lock().edit_service(config(2));
            expect(world, 30, |world| world.times_sent("0:first") == 2).await;
            assert_eq!(world.lock().config_on(&cluster).pointer(scale), Some(&spelling));
        });
    }
}

#[test]
fn services_and_probes_follow_the_port_in_the_config_and_the_listener_its_annotation() {
    story(async |world| {
        let first = serving(world, incremental(100, 100)).await;
        let mut spec = service_spec("0", "first", 0);
        spec["serveConfigV2"] = json!(format!("http_options: {{port: 9100}}\n{}", serve_config("0", "first")));
        world.lock().edit_service(spec);
        world.lock().annotate_service(keys::GATEWAY_PORT, "8443");
        expect_without_loss(world, 120, |world| world.get(&first).is_err()).await;

        let world = world.lock();
        let spec_of = |kind: Kind, name: &str| world.get(&kind.named(NAMESPACE, name)).unwrap()["spec"].clone();
        let service = spec_of(Kind::SERVICE, &format!("{}-serve-svc", world.cluster("active").0.name));
        assert_eq!(
            service["ports"],
            json!([{"name": "serve", "port": 9100, "targetPort": 9100}])
        );
        assert_eq!(
            spec_of(Kind::HTTP_ROUTE, "web-httproute")["rules"][0]["backendRefs"][0]["port"],
            9100
        );
        assert_eq!(spec_of(Kind::GATEWAY, "web-gateway")["listeners"][0]["port"], 8443);
        let pods = world.owned_by(&Kind::POD, &world.cluster("active").1);
        let (_, worker) = pods.iter().find(|(pod, _)| pod.name.contains("worker")).unwrap();
        assert!(
            worker["spec"]["containers"][0]["readinessProbe"]
                .to_string()
                .contains("localhost/9100")
        );
    });
}
