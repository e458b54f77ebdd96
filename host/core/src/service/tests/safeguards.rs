//! What keeps a service up through a bad edit, and says so when it is not.

use rayprism_api::condition::{APPLICATIONS_HEALTHY, READY};
use rayprism_api::{Json, keys};
use serde_json::{Value, json};

use super::given::{Given, serve_config};
use super::situations::*;
use crate::service::{Drain, ServeReport, ServeState};
use crate::testing::{NOW, ago, with};
use crate::time::seconds_after;

fn annotation(key: &str, value: impl Into<Value>) -> Value {
    json!({"annotations": {key: value.into()}})
}

fn annotated(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": annotation(key, value)})
}

fn config_with(more: Value) -> Value {
    let config = with(serde_json::from_str(&serve_config("v1")).unwrap(), more);
    json!({"serveConfigV2": config.to_string()})
}

fn serve_of(report: &mut ServeReport) -> &mut ServeState {
    report.serve.as_mut().unwrap().as_mut().unwrap()
}

/// The config `v2` has been deployed in place, and has failed.
fn edit_failed(given: Given) -> Given {
    let accepted = given.spec(config("v2")).serve_catches_up();
    accepted
        .application("old", "DEPLOY_FAILED", "ImportError")
        .report("old", |report| {
            serve_of(report).deployed = Json::from_text(serve_config("v2")).ok();
        })
}

/// The new cluster of an upgrade is as the operator creates it, and its application runs.
fn unused_and_running(given: Given) -> Given {
    given.object("new", annotated(keys::UNUSED, "true")).serve_catches_up()
}

/// The upgrade is over, and the old cluster's deletion delay ends in that many seconds.
fn retired_for(seconds: i64) -> Given {
    promoted()
        .settled()
        .object("old", annotated(keys::DELETE_AT, ago(-seconds)))
}

#[test]
fn the_condition_says_when_an_application_is_down() {
    let unhealthy = || serving().application("old", "UNHEALTHY", "check_health raised");
    let deploying = || serving().application("old", "DEPLOYING", "");
    let silent = |given: Given, is_long_silent| {
        given.report("old", |report| {
            report.serve = Some(Err("no answer".to_owned()));
            report.is_long_silent = is_long_silent;
        })
    };
    assert_table([
        (
            "it is unhealthy",
            unhealthy(),
            &[
                "warning ApplicationDown",
                "status Ready [ServeUnhealthy], ApplicationDown, active old",
                "run v1 on old",
            ],
        ),
        ("it stays so", unhealthy().status_saved(), &["run v1 on old"]),
        (
            "it recovers",
            unhealthy().status_saved().serve_catches_up(),
            &["event ApplicationsRunning", "status Ready, active old", "run v1 on old"],
        ),
        (
            "it fails a second time",
            unhealthy()
                .status_saved()
                .serve_catches_up()
                .status_saved()
                .application("old", "UNHEALTHY", "check_health raised"),
            &[
                "warning ApplicationDown",
                "status Ready [ServeUnhealthy], ApplicationDown, active old",
                "run v1 on old",
            ],
        ),
        (
            "it is deploying, and has replicas",
            deploying(),
            &["status Ready, Deploying, active old", "run v1 on old"],
        ),
        (
            "it is deploying, and has none",
            deploying().report("old", |report| {
                serve_of(report).without_replicas = ["app".to_owned()].into()
            }),
            &[
                "warning ApplicationDown",
                "status Ready, ApplicationDown, active old",
                "run v1 on old",
            ],
        ),
        (
            "it has scaled to zero",
            serving().report("old", |report| {
                serve_of(report).without_replicas = ["app".to_owned()].into()
            }),
            &["run v1 on old"],
        ),
        (
            "Serve has lost it",
            serving().report("old", |report| serve_of(report).applications.clear()),
            &[
                "warning ApplicationDown",
                "status Ready, ApplicationDown, active old",
                "run v1 on old",
            ],
        ),
        (
            "it is down, and Serve misses a poll",
            silent(unhealthy().status_saved(), false),
            &["status Ready, ApplicationDown, active old", "run v1 on old"],
        ),
        (
            "the spec is edited, and Serve misses a poll",
            silent(serving().spec(config("v2")), false),
            &["status Ready, Deploying, active old", "run v2 on old"],
        ),
        (
            "Serve has long been silent",
            silent(serving(), true),
            &["status Ready, ServeUnreachable, active old", "run v1 on old"],
        ),
        (
            "it is down on a cluster that has a share of the requests",
            upgrade_at("100/75", "50/25").application("new", "UNHEALTHY", ""),
            &[
                "warning ApplicationDown",
                "status Ready [ServeUnhealthy], ApplicationDown, UpgradeInProgress, active old 100/75, pending new 50/25",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "it is down on a cluster that has none",
            upgrade_at("100/100", "50/0").application("new", "UNHEALTHY", ""),
            &[
                "status Ready [ServeUnhealthy], UpgradeInProgress, active old 100/100, pending new 50/0",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
    ]);
    assert_eq!(
        unhealthy().message_of(APPLICATIONS_HEALTHY),
        "RayCluster old: The application app is UNHEALTHY: check_health raised [ServeUnhealthy]"
    );
}

#[test]
fn an_edit_in_place_that_fails_is_taken_back() {
    let recorded = || edit_failed(serving()).reconciled();
    let restored = || recorded().serve_catches_up().reconciled();
    let no_upgrades = serving()
        .spec(json!({"upgradeStrategy": {"type": "None"}}))
        .object("old", annotated(keys::SERVE_CONFIG, Value::Null));
    let no_upgrades_stored = || {
        let given = serving().spec(json!({"upgradeStrategy": {"type": "None"}}));
        given
            .object("old", annotated(keys::SERVE_CONFIG, Value::Null))
            .reconciled()
    };
    let with_other_application = || json!({"applications": [{"name": "app", "import_path": "v1"}, {"name": "other"}]});
    let commented = json!({"serveConfigV2": format!("{} # Again.", serve_config("v2"))});
    assert_table([
        (
            "it is deploying, so the last config stays stored",
            serving()
                .spec(config("v2"))
                .serve_catches_up()
                .application("old", "DEPLOYING", ""),
            &[
                "event UpdatedServeApplications",
                "status Ready, Deploying, active old",
                "run v2 on old",
            ],
        ),
        (
            "it has failed",
            edit_failed(serving()),
            &[
                "event UpdatedServeApplications",
                "patch RayCluster old: annotations",
                "warning ApplicationDown",
                "status Ready [ServeDeployFailed], ApplicationDown, active old",
                "run v2 on old",
            ],
        ),
        (
            "that is on record",
            recorded(),
            &[
                "status Ready [ServeConfigTakenBack], ApplicationDown, active old",
                "run v1 on old",
            ],
        ),
        (
            "the last config runs again",
            recorded().serve_catches_up(),
            &[
                "warning ConfigTakenBack",
                "status Ready [ServeConfigTakenBack], ConfigTakenBack, active old",
                "run v1 on old",
            ],
        ),
        ("at rest", restored(), &["run v1 on old"]),
        (
            "another field is edited",
            restored().spec(json!({"rayClusterDeletionDelaySeconds": 1})),
            &[
                "status Ready [ServeConfigTakenBack], ConfigTakenBack, active old",
                "run v1 on old",
            ],
        ),
        (
            "the same config is to be tried again",
            restored().spec(commented),
            &[
                "patch RayCluster old: annotations",
                "status Ready, Deploying, active old",
                "run v2 on old",
            ],
        ),
        (
            "the edit is undone",
            restored().spec(config("v1")),
            &[
                "patch RayCluster old: annotations",
                "event ApplicationsRunning",
                "status Ready, active old",
                "run v1 on old",
            ],
        ),
        (
            "an upgrade has overtaken it",
            edit_failed(serving()).spec(ray_version("2.61.0")),
            &[
                "warning ApplicationDown",
                "status Ready [ServeDeployFailed], ApplicationDown, UpgradeInProgress, active old, pending svc-*",
                "run v1 on old",
            ],
        ),
        (
            "an application fails that the edit leaves alone",
            serving()
                .spec(config_with(with_other_application()))
                .serve_catches_up()
                .application("old", "DEPLOY_FAILED", "ImportError"),
            &[
                "event UpdatedServeApplications",
                "patch RayCluster old: annotations",
                "warning ApplicationDown",
                "status Ready [ServeDeployFailed], ApplicationDown, active old",
                "run v1 on old",
            ],
        ),
        (
            "the edit runs beside an application that does not",
            serving()
                .spec(config_with(with_other_application()))
                .serve_catches_up()
                .application("old", "UNHEALTHY", "")
                .status_saved(),
            &["patch RayCluster old: annotations", "run v1 on old"],
        ),
        (
            "upgrades are off, so the head keeps the config",
            no_upgrades,
            &[
                "patch Pod old-head: annotations",
                "status Ready, active old",
                "run v1 on old",
            ],
        ),
        (
            "upgrades are off, and an edit has been taken back",
            edit_failed(no_upgrades_stored())
                .reconciled()
                .without("old-head")
                .head("old"),
            &[
                "status Ready [ServeConfigTakenBack], ApplicationDown, active old",
                "run v1 on old",
            ],
        ),
    ]);
    assert!(
        restored()
            .spec(json!({"suspend": false}))
            .message_of(APPLICATIONS_HEALTHY)
            .ends_with("ImportError [ServeConfigTakenBack]")
    );
}

#[test]
fn a_config_that_kuberay_has_sent_is_stored_before_another() {
    let edited = || {
        serving()
            .object("old", json!({"metadata": {"annotations": null}}))
            .spec(config("v2"))
    };
    let answered = || {
        edited().report("old", |report| {
            report.accepted = None;
            serve_of(report).deployed = Json::from_text(serve_config("v1")).ok();
        })
    };
    assert_table([
        (
            "Serve has not been asked",
            edited().report("old", |report| *report = ServeReport::default()),
            &[
                "patch RayCluster old: annotations",
                "status Ready, Deploying, active old",
                "watch old",
            ],
        ),
        (
            "it has said what it runs",
            answered(),
            &[
                "patch RayCluster old: annotations",
                "status Ready, active old",
                "watch old",
            ],
        ),
        (
            "that is stored",
            answered().reconciled(),
            &["status Ready, Deploying, active old", "run v2 on old"],
        ),
    ]);
}

#[test]
fn some_configs_need_a_new_cluster() {
    let each_its_own = || serving().metadata(annotation(keys::CONFIG_UPGRADE, "NewCluster"));
    let upgrading =
        || unused_and_running(each_its_own().spec(config("v2")).cluster("new").status(pending("new"))).status_saved();
    let port = || config_with(json!({"http_options": {"port": 9000}}));
    let no_upgrades = || json!({"upgradeStrategy": {"type": "None"}});
    // An earlier release has deployed the edit in place, where Serve has ignored it.
    let ignored = serving()
        .spec(port())
        .without("old")
        .without("old-head")
        .cluster("old")
        .object("old", annotated(keys::PROXY_OPTIONS_HASH, Value::Null));
    assert_table([
        ("the annotation alone", each_its_own(), &["run v1 on old"]),
        (
            "an edit under it",
            each_its_own().spec(config("v2")),
            &[
                "status Ready, UpgradeInProgress, active old, pending svc-*",
                "watch old",
            ],
        ),
        (
            "another edit, before the new cluster has requests",
            upgrading().spec(config("v3")),
            &[
                "status Ready, UpgradeInProgress, active old, pending new",
                "run v3 on new",
                "watch old",
            ],
        ),
        (
            "the edit is undone",
            upgrading().spec(config("v1")),
            &["status Ready, Deploying, active old", "watch new", "run v1 on old"],
        ),
        (
            "another port",
            serving().spec(port()),
            &[
                "status Ready, UpgradeInProgress, active old, pending svc-*",
                "watch old",
            ],
        ),
        (
            "the default port, written out",
            serving().spec(config_with(json!({"http_options": {"port": 8000}}))),
            &["status Ready, Deploying, active old", "run v1 on old"],
        ),
        (
            "proxies only on the head",
            serving().spec(config_with(json!({"proxy_location": "HeadOnly"}))),
            &[
                "status Ready, UpgradeInProgress, active old, pending svc-*",
                "watch old",
            ],
        ),
        (
            "a port that the cluster does not listen on",
            ignored,
            &[
                "patch RayCluster old: annotations",
                "status Ready, UpgradeInProgress, active old, pending svc-*",
                "watch old",
            ],
        ),
        ("an earlier release has stored the options that Serve reported", serving().object("old", annotated(keys::PROXY_OPTIONS_HASH, Value::Null)).object("old", annotated(keys::SERVE_CONFIG, config_with(json!({"http_options": {"port": 8000, "keep_alive_timeout_s": 90}}))["serveConfigV2"].take())), &["patch RayCluster old: annotations", "run v1 on old"]),
        (
            "another port, with upgrades off",
            serving().spec(no_upgrades()).spec(port()),
            &[
                "warning FailedToUpdateServeApplications",
                "status Ready [ServeConfigRejected], active old",
                "run v1 on old",
            ],
        ),
        (
            "the annotation, with upgrades off",
            each_its_own().spec(no_upgrades()).spec(config("v2")),
            &[
                "warning InvalidRayServiceMetadata",
                "status Ready [InvalidSpec], active old",
                "watch old",
            ],
        ),
    ]);
}

#[test]
fn a_new_cluster_gets_requests_only_once_it_is_proven() {
    let probed = |result: Result<(), &str>| {
        let given = unused_and_running(upgrading().metadata(annotation(keys::PROMOTION_PROBE, "path: /")));
        given.probed("new", result.map_err(String::from))
    };
    let other_probe = || annotation(keys::PROMOTION_PROBE, "path: /other");
    assert_table([
        (
            "it runs",
            unused_and_running(upgrading()),
            &[
                "event UpdatedServeApplications",
                "patch RayCluster new: annotations",
                "status Ready, UpgradeInProgress, active old, pending new",
                "run v2 on new",
                "watch old",
            ],
        ),
        (
            "it no longer counts as unused",
            unused_and_running(upgrading()).reconciled(),
            &["status Ready, active new", "run v2 on new", "watch old"],
        ),
        (
            "it has yet to be probed",
            unused_and_running(upgrading().metadata(other_probe())),
            &[
                "event UpdatedServeApplications",
                "status Ready, UpgradeInProgress, active old, pending new",
                "run v2 on new, and probe it",
                "watch old",
            ],
        ),
        (
            "it fails the probe",
            probed(Err("GET / is answered with HTTP 500")),
            &[
                "event UpdatedServeApplications",
                "warning FailedPromotionProbe",
                "status Ready [PromotionProbeFailed], UpgradeInProgress, active old, pending new",
                "run v2 on new, and probe it",
                "watch old",
            ],
        ),
        (
            "it has passed",
            probed(Ok(())).reconciled(),
            &["status Ready, active new", "run v2 on new, and probe it", "watch old"],
        ),
        (
            "it has passed another probe",
            probed(Ok(())).reconciled().metadata(other_probe()),
            &["run v2 on new, and probe it", "watch old"],
        ),
        (
            "the probe is wrong",
            probed(Ok(()))
                .reconciled()
                .metadata(annotation(keys::PROMOTION_PROBE, "path: x")),
            &[
                "warning InvalidRayServiceMetadata",
                "status Ready [InvalidSpec], UpgradeInProgress, active old, pending new",
                "watch new",
                "watch old",
            ],
        ),
        (
            "it has no capacity yet",
            unused_and_running(upgrade_at("100/100", "0/0").metadata(other_probe())),
            &[
                "event UpdatedServeTargetCapacity",
                "status Ready, UpgradeInProgress, active old 100/100, pending new 50/0",
                "run v1 on new at 0%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "it has some, and has yet to be probed",
            upgrade_at("100/75", "50/25").metadata(other_probe()),
            &[
                "status Ready, UpgradeInProgress, active old 100/75, pending new 50/25",
                "run v1 on new at 50%, and probe it",
                "run v1 on old at 100%",
            ],
        ),
    ]);
}

#[test]
fn a_retired_cluster_is_drained_unless_it_never_had_a_request() {
    let ended = |seconds: i64, result: Result<(), String>| {
        let order = Drain::Run(seconds_after(NOW, seconds - 2));
        retired_for(seconds).report("old", |report| report.drained = Some((order, result)))
    };
    let superseded = upgrading()
        .object("new", annotated(keys::UNUSED, "true"))
        .spec(ray_version("2.62.0"));
    assert_table([
        (
            "it never had one",
            superseded.status_saved(),
            &[
                "delete RayCluster new",
                "event DeletedRayCluster",
                "status Ready, UpgradeInProgress, active old, pending svc-*",
                "watch old",
            ],
        ),
        (
            "its delay is not over",
            retired_for(30),
            &["wake in 30 s", "run v2 on new", "watch old, and drain it"],
        ),
        (
            "it still has connections",
            retired_for(0),
            &["wake in 900 s", "run v2 on new", "watch old, and drain it"],
        ),
        (
            "it has none",
            ended(0, Ok(())),
            &[
                "delete RayCluster old",
                "event DeletedRayCluster",
                "run v2 on new",
                "watch old, and drain it",
            ],
        ),
        (
            "it has had them for too long",
            retired_for(-900),
            &[
                "warning FailedToDrainRayCluster",
                "delete RayCluster old",
                "event DeletedRayCluster",
                "run v2 on new",
                "watch old, and drain it",
            ],
        ),
        (
            "the drain has failed early",
            ended(30, Err("no python".to_owned())),
            &[
                "warning FailedToDrainRayCluster",
                "wake in 30 s",
                "run v2 on new",
                "watch old, and drain it",
            ],
        ),
        (
            "the drain has failed, and the delay is over",
            ended(0, Err("no python".to_owned())),
            &[
                "warning FailedToDrainRayCluster",
                "delete RayCluster old",
                "event DeletedRayCluster",
                "run v2 on new",
                "watch old, and drain it",
            ],
        ),
        (
            "its head is not ready, and may still have connections",
            retired_for(0).object("old-head", not_ready()),
            &["wake in 900 s", "run v2 on new"],
        ),
        (
            "it has no head",
            retired_for(0).without("old-head"),
            &["delete RayCluster old", "event DeletedRayCluster", "run v2 on new"],
        ),
        (
            "draining is off",
            retired_for(0).metadata(annotation(keys::DRAIN_SECONDS, "0")),
            &[
                "delete RayCluster old",
                "event DeletedRayCluster",
                "run v2 on new",
                "watch old",
            ],
        ),
    ]);
}

#[test]
fn an_undo_takes_the_retired_cluster_back() {
    let undone = |seconds| retired_for(seconds).spec(ray_version("2.55.0")).spec(config("v1"));
    let named = || undone(30).status_saved().serve_catches_up();
    let stopped = || {
        named().report("old", |report| {
            report.drained = Some((Drain::Stop(seconds_after(NOW, 28)), Ok(())))
        })
    };
    let grpc = || config_with(json!({"grpc_options": {"grpc_servicer_functions": ["add"]}}));
    let undone_with_grpc = |seconds: i64| {
        let old = Given::new()
            .spec(grpc())
            .cluster("old")
            .object("old", annotated(keys::DELETE_AT, ago(-seconds)));
        let upgraded = old
            .spec(ray_version("2.61.0"))
            .cluster("new")
            .status(active("new"))
            .settled()
            .status_saved();
        upgraded.spec(ray_version("2.55.0"))
    };
    assert_table([
        (
            "undone",
            undone(30),
            &[
                "status Ready, UpgradeInProgress, active new, pending old",
                "wake in 30 s",
                "watch new",
                "watch old, and drain it",
            ],
        ),
        (
            "undone as it was due to go",
            undone(0).metadata(annotation(keys::DRAIN_SECONDS, "0")),
            &[
                "status Ready, UpgradeInProgress, active new, pending old",
                "watch new",
                "watch old",
            ],
        ),
        (
            "it is the pending cluster",
            named(),
            &[
                "status Ready, UpgradeInProgress, active new, pending old",
                "watch new",
                "run v1 on old, and stop its drain",
            ],
        ),
        (
            "its drain has stopped",
            stopped(),
            &[
                "patch RayCluster old: annotations",
                "status Ready, UpgradeInProgress, active new, pending old",
                "watch new",
                "run v1 on old, and stop its drain",
            ],
        ),
        (
            "it has no deadline",
            stopped().reconciled(),
            &["status Ready, active old", "watch new", "run v1 on old"],
        ),
        (
            "the spec's config has failed there",
            stopped()
                .reconciled()
                .spec(config("v3"))
                .serve_catches_up()
                .application("old", "DEPLOY_FAILED", "ImportError")
                .reconciled()
                .serve_catches_up(),
            &[
                "status Ready [ServeConfigTakenBack], UpgradeInProgress, active new, pending old",
                "watch new",
                "run v1 on old",
            ],
        ),
        (
            "upgrades are incremental",
            upgrade_at("0/0", "100/100")
                .status_saved()
                .settled()
                .reconciled()
                .spec(ray_version("2.55.0")),
            &[
                "status Ready, UpgradeInProgress, active new 100/100, pending old 0/0",
                "wake in 63 s",
                "watch new",
                "watch old, and drain it",
            ],
        ),
        (
            "it is being deleted",
            undone(30).object("old", deleted()),
            &[
                "status Ready, UpgradeInProgress, active new, pending svc-*",
                "watch new",
            ],
        ),
        (
            "it serves gRPC",
            undone_with_grpc(30),
            &[
                "status Ready, UpgradeInProgress, active new, pending old",
                "wake in 30 s",
                "watch new",
                "watch old, and drain it",
            ],
        ),
        (
            "its gRPC servers may have stopped",
            undone_with_grpc(0),
            &[
                "status Ready, UpgradeInProgress, active new, pending svc-*",
                "wake in 900 s",
                "watch new",
                "watch old, and drain it",
            ],
        ),
    ]);
}

#[test]
fn any_current_entry_of_the_route_counts() {
    let entry = |gateway: &str, generation: i64| {
        let holds = |name| json!({"type": name, "status": "True", "observedGeneration": generation});
        json!({"parentRef": {"name": gateway}, "conditions": [holds("Accepted"), holds("ResolvedRefs")]})
    };
    let with_entries = |entries: Value| {
        let route = json!({"metadata": {"generation": 2}, "status": {"parents": entries}});
        upgrade_at("100/75", "50/25")
            .status(last_moved(30))
            .object("svc-httproute", route)
    };
    assert_table([
        (
            "a stale one comes first",
            with_entries(json!([entry("svc-gateway", 1), entry("svc-gateway", 2)])),
            &[
                "status Ready, UpgradeInProgress, active old 100/50, pending new 50/50",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "the current one is for another Gateway",
            with_entries(json!([entry("svc-gateway", 1), entry("other", 2)])),
            &[
                "status Ready [GatewayNotReady], UpgradeInProgress, active old 100/75, pending new 50/25",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
    ]);
}

#[test]
fn a_cluster_that_cannot_take_over_says_why() {
    let empty = upgrading()
        .spec(config_with(json!({"applications": []})))
        .serve_catches_up();
    let empty = empty.report("new", |report| serve_of(report).applications.clear());
    assert!(
        empty
            .message_of(READY)
            .contains("RayCluster new: Its Serve config lists no application.")
    );

    let waiting = |age| {
        upgrading()
            .serve_catches_up()
            .application("new", "DEPLOYING", "")
            .unready_worker("new", age)
    };
    assert_eq!(waiting(29).message_of(READY), "Its Pods take requests.");
    assert!(
        waiting(30)
            .message_of(READY)
            .contains("1 worker(s) are not ready, such as Pod new-worker.")
    );

    let running = upgrading().serve_catches_up().unready_worker("new", 1);
    let unlabelled = running.object("new-head", json!({"metadata": {"labels": {keys::SERVE: "false"}}}));
    assert!(
        unlabelled
            .message_of(READY)
            .contains("a ready proxy on port 8000. 1 worker(s) are not ready")
    );
}
