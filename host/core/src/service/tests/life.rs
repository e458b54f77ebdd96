//! A service from its creation to its deletion.

use rayprism_api::{Json, keys};
use serde_json::json;

use super::given::{Given, serve_config, worker_group};
use super::situations::*;
use crate::testing::ago;

#[test]
fn a_new_service_gets_its_finalizer_and_then_a_name_for_its_cluster() {
    let bare = || Given::new().metadata(json!({"finalizers": null}));
    assert_table([
        ("just created", bare(), &["patch RayService svc: finalizers"]),
        (
            "with its finalizer",
            Given::new(),
            &["status Initializing, pending svc-*"],
        ),
        (
            "the finalizer cannot be added",
            bare().first_write_fails(),
            &["status Initializing, pending svc-*", "wake in 1 s"],
        ),
        (
            "another controller manages it",
            bare().spec(json!({"managedBy": "kueue.x-k8s.io/multikueue"})),
            &[],
        ),
    ]);
}

#[test]
fn a_pending_cluster_is_created_and_sent_the_config() {
    let deployed = || starting().serve_catches_up();
    let silent = starting().report("old", |report| report.serve = Some(Err("no answer".to_owned())));
    assert_table([
        (
            "it has a name",
            named(),
            &["create RayCluster old", "event CreatedRayCluster"],
        ),
        (
            "it cannot be created",
            named().first_write_fails(),
            &[
                "warning FailedToCreateRayCluster",
                "status Initializing [ApiError], pending old",
                "wake in 1 s",
            ],
        ),
        ("it has no head", starting().without("old-head"), &[]),
        ("its head is ready", starting(), &["run v1 on old"]),
        (
            "its dashboard is silent",
            silent,
            &["status Initializing [ServeNotReady], pending old", "run v1 on old"],
        ),
        (
            "its application is deploying",
            deployed().application("old", "DEPLOYING", ""),
            &[
                "event UpdatedServeApplications",
                "status Initializing, pending old",
                "run v1 on old",
            ],
        ),
        (
            "its application has failed",
            deployed().application("old", "DEPLOY_FAILED", "ImportError"),
            &[
                "event UpdatedServeApplications",
                "warning ApplicationDown",
                "status Initializing [ServeDeployFailed], ApplicationDown, pending old",
                "run v1 on old",
            ],
        ),
        (
            "the spec now needs another cluster",
            starting().spec(ray_version("2.61.0")),
            &["status Initializing", "watch old"],
        ),
    ]);
}

#[test]
fn a_first_cluster_is_promoted_and_then_gets_its_services() {
    let running = || starting().serve_catches_up();
    assert_table([
        (
            "its application runs",
            running(),
            &[
                "event UpdatedServeApplications",
                "status Initializing, active old",
                "run v1 on old",
            ],
        ),
        (
            "it runs, and is being deleted",
            running().object("old", deleted()),
            &[
                "event UpdatedServeApplications",
                "status Initializing, pending old",
                "run v1 on old",
            ],
        ),
        (
            "it is active",
            running().status_saved(),
            &[
                "create Service svc-head-svc",
                "event CreatedService",
                "create Service svc-serve-svc",
                "event CreatedService",
                "run v1 on old",
            ],
        ),
        (
            "its Service has an endpoint",
            running().status_saved().settled(),
            &["status Ready, active old", "run v1 on old"],
        ),
    ]);
}

#[test]
fn a_serving_service_writes_only_when_something_goes_wrong() {
    let silent = serving().report("old", |report| report.serve = Some(Err("no answer".to_owned())));
    let proxy_down = serving().report("old", |report| report.is_proxy_healthy = Some(false));
    assert_table([
        ("at rest", serving(), &["run v1 on old"]),
        (
            "only the cluster's status has changed",
            serving().object("old", json!({"status": {"state": "ready"}})),
            &["run v1 on old"],
        ),
        ("the dashboard is silent", silent, &["run v1 on old"]),
        (
            "the head's proxy is down",
            proxy_down,
            &[
                "patch Pod old-head: ",
                "event UpdatedHeadPodServeLabel",
                "run v1 on old",
            ],
        ),
        (
            "the head is not ready",
            serving().object("old-head", not_ready()),
            &[
                "patch Pod old-head: ",
                "event UpdatedHeadPodServeLabel",
                "status Ready, ServeUnreachable, active old",
            ],
        ),
        (
            "no Pod takes requests",
            serving().without("svc-serve-svc-slice"),
            &[
                "warning ApplicationDown",
                "status ZeroServeEndpoints, ApplicationDown, active old",
                "run v1 on old",
            ],
        ),
        (
            "a Service has gone",
            serving().without("svc-head-svc"),
            &["create Service svc-head-svc", "event CreatedService", "run v1 on old"],
        ),
        (
            "the cluster has gone",
            serving().without("old"),
            &[
                "confirm absent RayCluster old",
                "warning ApplicationDown",
                "status ZeroServeEndpoints, ApplicationDown",
            ],
        ),
    ]);
}

#[test]
fn some_edits_are_made_in_place() {
    let rejected = serving().spec(config("v2")).report("old", |report| {
        let config = Json::from_text(serve_config("v2")).unwrap();
        report.refused = Some((config, "no such module".to_owned()));
    });
    let two_groups = worker_groups(&[worker_group("workers", 1), worker_group("more", 1)]);
    let renamed = || serving().spec(json!({"serveService": {"metadata": {"name": "front"}}}));
    let no_upgrades = json!({"upgradeStrategy": {"type": "None"}});
    assert_table([
        (
            "a new Serve config",
            serving().spec(config("v2")),
            &["status Ready, Deploying, active old", "run v2 on old"],
        ),
        (
            "Ray has accepted it",
            serving().spec(config("v2")).serve_catches_up(),
            &[
                "event UpdatedServeApplications",
                "patch RayCluster old: annotations",
                "status Ready, active old",
                "run v2 on old",
            ],
        ),
        (
            "Ray rejects it",
            rejected,
            &[
                "warning FailedToUpdateServeApplications",
                "status Ready [ServeConfigRejected], ConfigRejected, active old",
                "run v2 on old",
            ],
        ),
        (
            "more replicas",
            serving().spec(worker_groups(&[worker_group("workers", 3)])),
            &[
                "patch RayCluster old: annotations, spec",
                "event UpdatedRayCluster",
                "status Ready, active old",
                "run v1 on old",
            ],
        ),
        (
            "another worker group",
            serving().spec(two_groups),
            &[
                "patch RayCluster old: annotations, spec",
                "event UpdatedRayCluster",
                "status Ready, active old",
                "run v1 on old",
            ],
        ),
        (
            "the head is excluded",
            serving().spec(json!({"excludeHeadPodFromServeSvc": true})),
            &[
                "patch Pod old-head: ",
                "event UpdatedHeadPodServeLabel",
                "status Ready, active old",
                "run v1 on old",
            ],
        ),
        (
            "the serve Service is renamed",
            renamed(),
            &[
                "create Service front",
                "event CreatedService",
                "status Ready, active old",
                "run v1 on old",
            ],
        ),
        (
            "another cluster is needed, but upgrades are off",
            serving().spec(no_upgrades).spec(ray_version("2.61.0")),
            &["status Ready, active old", "run v1 on old"],
        ),
    ]);
}

#[test]
fn an_upgrade_replaces_the_cluster_once_the_new_one_serves() {
    let edited = || serving().spec(ray_version("2.61.0"));
    let no_proxy = upgrading()
        .serve_catches_up()
        .report("new", |report| report.is_proxy_healthy = None);
    let no_proxy = no_proxy.object("new-head", json!({"metadata": {"labels": {keys::SERVE: "false"}}}));
    assert_table([
        (
            "the spec needs another cluster",
            edited(),
            &[
                "status Ready, UpgradeInProgress, active old, pending svc-*",
                "watch old",
            ],
        ),
        (
            "the new cluster has a name",
            edited().status(pending("new")),
            &[
                "create RayCluster new",
                "event CreatedRayCluster",
                "status Ready, UpgradeInProgress, active old, pending new",
                "watch old",
            ],
        ),
        ("its head is ready", upgrading(), &["run v2 on new", "watch old"]),
        (
            "it runs, but takes no requests",
            no_proxy,
            &[
                "event UpdatedServeApplications",
                "status Ready [ServeNotReady], UpgradeInProgress, active old, pending new",
                "run v2 on new",
                "watch old",
            ],
        ),
        (
            "it runs",
            upgrading().serve_catches_up(),
            &[
                "event UpdatedServeApplications",
                "status Ready, active new",
                "run v2 on new",
                "watch old",
            ],
        ),
        (
            "it is active",
            promoted(),
            &[
                "patch Service svc-head-svc: annotations, spec",
                "event UpdatedService",
                "patch Service svc-serve-svc: annotations, spec",
                "event UpdatedService",
                "run v2 on new",
            ],
        ),
        (
            "the Services have followed",
            promoted().settled(),
            &["patch RayCluster old: annotations", "run v2 on new"],
        ),
    ]);
}

#[test]
fn an_upgrade_that_is_undone_or_overtaken_drops_its_cluster() {
    let undone = || upgrading().spec(ray_version("2.55.0")).spec(config("v1"));
    let overtaken = || upgrading().spec(ray_version("2.62.0"));
    assert_table([
        (
            "undone",
            undone(),
            &["status Ready, active old", "watch new", "run v1 on old"],
        ),
        (
            "undone, and the status says so",
            undone().status_saved(),
            &["patch RayCluster new: annotations", "run v1 on old"],
        ),
        (
            "overtaken by another edit",
            overtaken(),
            &["status Ready, UpgradeInProgress, active old", "watch new", "watch old"],
        ),
        (
            "overtaken, and the status says so",
            overtaken().status_saved(),
            &[
                "patch RayCluster new: annotations",
                "status Ready, UpgradeInProgress, active old, pending svc-*",
                "watch old",
            ],
        ),
    ]);
}

#[test]
fn incremental_upgrades_need_a_gateway_and_a_route() {
    let active = incremental().cluster("old").status(active("old"));
    let named = || {
        serving_incrementally()
            .spec(ray_version("2.61.0"))
            .status(pending("new"))
    };
    assert_table([
        (
            "the first cluster is active",
            active,
            &[
                "create Service svc-head-svc",
                "event CreatedService",
                "create Service old-serve-svc",
                "event CreatedService",
                "create Gateway svc-gateway",
                "event CreatedGateway",
                "create HTTPRoute svc-httproute",
                "event CreatedHTTPRoute",
                "warning ApplicationDown",
                "status ZeroServeEndpoints, ApplicationDown, active old 100/100",
                "run v1 on old",
            ],
        ),
        ("at rest", serving_incrementally(), &["run v1 on old"]),
        (
            "a new cluster has a name",
            named(),
            &[
                "status Ready, Deploying, UpgradeInProgress, active old 100/100, pending new 0/0",
                "run v1 on old at 100%",
            ],
        ),
        (
            "it has its share of nothing",
            named().status_saved(),
            &[
                "create RayCluster new",
                "event CreatedRayCluster",
                "run v1 on old at 100%",
            ],
        ),
    ]);
}

#[test]
fn an_incremental_upgrade_takes_one_step_at_a_time() {
    assert_table([
        (
            "the new cluster gets capacity",
            upgrade_at("100/100", "0/0"),
            &[
                "event UpdatedServeTargetCapacity",
                "status Ready, UpgradeInProgress, active old 100/100, pending new 50/0",
                "run v1 on new at 0%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "it gets that capacity before it runs",
            upgrade_at("100/100", "0/0").application("new", "DEPLOYING", ""),
            &[
                "event UpdatedServeTargetCapacity",
                "status Ready, UpgradeInProgress, active old 100/100, pending new 50/0",
                "run v1 on new at 0%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "requests move",
            upgrade_at("100/100", "50/0"),
            &[
                "status Ready, UpgradeInProgress, active old 100/75, pending new 50/25",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "more move after the interval",
            upgrade_at("100/75", "50/25").status(last_moved(10)),
            &[
                "status Ready, UpgradeInProgress, active old 100/50, pending new 50/50",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "the old cluster gives up capacity",
            upgrade_at("100/50", "50/50"),
            &[
                "event UpdatedServeTargetCapacity",
                "status Ready, UpgradeInProgress, active old 50/50, pending new 50/50",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "the new one gets more, within the interval",
            upgrade_at("50/50", "50/50").status(last_moved(1)),
            &[
                "event UpdatedServeTargetCapacity",
                "status Ready, UpgradeInProgress, active old 50/50, pending new 100/50",
                "run v1 on new at 50%",
                "run v1 on old at 50%",
            ],
        ),
        (
            "the last requests move",
            upgrade_at("50/25", "100/75"),
            &[
                "status Ready, UpgradeInProgress, active old 50/0, pending new 100/100",
                "run v1 on new at 100%",
                "run v1 on old at 50%",
            ],
        ),
        (
            "the old cluster gives up the rest",
            upgrade_at("50/0", "100/100"),
            &[
                "event UpdatedServeTargetCapacity",
                "status Ready, UpgradeInProgress, active old 0/0, pending new 100/100",
                "run v1 on new at 100%",
                "run v1 on old at 50%",
            ],
        ),
        (
            "the new cluster is promoted",
            upgrade_at("0/0", "100/100"),
            &[
                "status Ready, active new 100/100",
                "run v1 on new at 100%",
                "run v1 on old at 0%",
            ],
        ),
    ]);
}

#[test]
fn an_incremental_upgrade_waits_until_the_last_step_has_landed() {
    let unprogrammed = json!({"status": {"conditions": [{"type": "Accepted", "status": "True"}]}});
    let unseen = json!({"metadata": {"generation": 2}});
    assert_table([
        (
            "the new cluster does not run",
            upgrade_at("100/75", "50/25").application("new", "DEPLOYING", ""),
            &[
                "status Ready, Deploying, UpgradeInProgress, active old 100/75, pending new 50/25",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "requests moved 4 s ago",
            upgrade_at("100/75", "50/25").status(last_moved(4)),
            &[
                "status Ready, UpgradeInProgress, active old 100/75, pending new 50/25",
                "wake in 6 s",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "capacity is to fall, and requests moved 4 s ago",
            upgrade_at("100/50", "50/50").status(last_moved(4)),
            &[
                "status Ready, UpgradeInProgress, active old 100/50, pending new 50/50",
                "wake in 6 s",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "the Gateway is not programmed",
            upgrade_at("100/75", "50/25").object("svc-gateway", unprogrammed),
            &[
                "status Ready [GatewayNotReady], UpgradeInProgress, active old 100/75, pending new 50/25",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "its controller has not seen the route",
            upgrade_at("100/75", "50/25").object("svc-httproute", unseen),
            &[
                "status Ready, UpgradeInProgress, active old 100/75, pending new 50/25",
                "wake in 30 s",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "the route has the earlier weights",
            upgrade_at("100/100", "50/0").status(shares("100/75", "50/25")),
            &[
                "patch HTTPRoute svc-httproute: annotations, spec",
                "event UpdatedHTTPRoute",
                "status Ready, UpgradeInProgress, active old 100/75, pending new 50/25",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
    ]);
}

#[test]
fn a_rollback_takes_the_same_steps_back() {
    let at_once = json!({"upgradeStrategy": {"type": "NewCluster"}});
    assert_table([
        (
            "the old cluster gets capacity",
            rollback_at("50/50", "50/50"),
            &[
                "event UpdatedServeTargetCapacity",
                "status Ready, UpgradeInProgress, RollbackInProgress, active old 100/50, pending new 50/50",
                "run v1 on new at 50%",
                "run v1 on old at 50%",
            ],
        ),
        (
            "it does not run yet",
            rollback_at("100/50", "50/50").application("old", "DEPLOYING", ""),
            &[
                "status Ready, Deploying, UpgradeInProgress, RollbackInProgress, active old 100/50, pending new 50/50",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "requests move back",
            rollback_at("100/50", "50/50"),
            &[
                "status Ready, UpgradeInProgress, RollbackInProgress, active old 100/75, pending new 50/25",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "the new cluster gives up its capacity",
            rollback_at("100/100", "50/0"),
            &[
                "event UpdatedServeTargetCapacity",
                "status Ready, UpgradeInProgress, RollbackInProgress, active old 100/100, pending new 0/0",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "the new cluster is dropped",
            rollback_at("100/100", "0/0"),
            &[
                "status Ready, active old 100/100",
                "run v1 on new at 0%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "a third spec rolls back too",
            upgrade_at("100/50", "50/50").spec(ray_version("2.62.0")),
            &[
                "status Ready, UpgradeInProgress, RollbackInProgress, active old 100/75, pending new 50/25",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "the old cluster has gone",
            upgrade_at("100/50", "50/50").spec(ray_version("2.62.0")).without("old"),
            &[
                "confirm absent RayCluster old",
                "warning RollbackImpossible",
                "warning ApplicationDown",
                "status ZeroServeEndpoints, ApplicationDown, pending new 50/50",
                "run v1 on new at 50%",
            ],
        ),
        (
            "the strategy has changed in mid-upgrade",
            upgrade_at("50/50", "50/50").spec(at_once),
            &[
                "create Service svc-serve-svc",
                "event CreatedService",
                "status Ready, UpgradeInProgress, active old 100/50, pending new 50/50",
                "run v1 on new at 50%",
                "run v1 on old at 50%",
            ],
        ),
    ]);
}

#[test]
fn a_change_of_strategy_waits_for_the_active_cluster_only_while_requests_must_go_back_to_it() {
    let at_once = || json!({"upgradeStrategy": {"type": "NewCluster"}});
    let broken = |given: Given| given.application("old", "UNHEALTHY", "");
    // The edit adds the Service that only the other strategies have, which these rows are not about.
    let edited = |given: Given| broken(given.spec(at_once()).settled());
    assert_table([
        (
            "there is no upgrade, and the same edit asks for one",
            edited(serving_incrementally().spec(ray_version("2.61.0"))).status_saved(),
            &[
                "status Ready [ServeUnhealthy], ApplicationDown, UpgradeInProgress, active old, pending svc-*",
                "watch old",
            ],
        ),
        (
            "the new cluster has no requests yet",
            edited(upgrade_at("100/100", "50/0")),
            &[
                "warning ApplicationDown",
                "status Ready [ServeUnhealthy], ApplicationDown, UpgradeInProgress, active old, pending new",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "the new cluster answers half of the requests",
            edited(upgrade_at("100/50", "50/50")),
            &[
                "warning ApplicationDown",
                "status Ready [ServeUnhealthy], ApplicationDown, UpgradeInProgress, active old 100/50, pending new 50/50",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
        (
            "the new cluster is broken too",
            edited(upgrade_at("100/50", "50/50")).application("new", "UNHEALTHY", ""),
            &[
                "warning ApplicationDown",
                "status Ready [ServeUnhealthy], ApplicationDown, UpgradeInProgress, active old, pending new",
                "run v1 on new at 50%",
                "run v1 on old at 100%",
            ],
        ),
    ]);
}

#[test]
fn an_invalid_spec_is_not_acted_on_and_what_serves_goes_on() {
    let invalid = || json!({"rayClusterDeletionDelaySeconds": -1});
    let bad_config = || json!({"serveConfigV2": "[]"});
    let bad_timeout = json!({"annotations": {keys::INITIALIZING_TIMEOUT: "soon"}});
    assert_table([
        (
            "new",
            Given::new().spec(invalid()),
            &["warning InvalidRayServiceSpec", "status ValidationFailed [InvalidSpec]"],
        ),
        (
            "new, with bad metadata",
            Given::new().metadata(bad_timeout),
            &[
                "warning InvalidRayServiceMetadata",
                "status ValidationFailed [InvalidSpec]",
            ],
        ),
        (
            "new, with a bad Serve config",
            Given::new().spec(bad_config()),
            &["warning InvalidRayServiceSpec", "status ValidationFailed [InvalidSpec]"],
        ),
        (
            "corrected",
            Given::new().spec(bad_config()).status_saved().spec(config("v1")),
            &["status Initializing, pending svc-*"],
        ),
        (
            "serving, and the edit needs another cluster",
            serving().spec(invalid()).spec(ray_version("2.61.0")),
            &[
                "warning InvalidRayServiceSpec",
                "status ValidationFailed [InvalidSpec], active old",
                "watch old",
            ],
        ),
        (
            "serving, with a bad Serve config",
            serving().spec(bad_config()),
            &[
                "warning InvalidRayServiceSpec",
                "status Ready [InvalidSpec], active old",
                "watch old",
            ],
        ),
        (
            "the new cluster of an upgrade runs",
            upgrading().serve_catches_up().spec(bad_config()),
            &[
                "warning InvalidRayServiceSpec",
                "status Ready [InvalidSpec], UpgradeInProgress, active old, pending new",
                "watch new",
                "watch old",
            ],
        ),
        (
            "the edit also suspends it",
            serving().spec(invalid()).spec(json!({"suspend": true})),
            &[
                "warning InvalidRayServiceSpec",
                "status ValidationFailed [InvalidSpec], active old",
                "watch old",
            ],
        ),
    ]);
}

#[test]
fn a_service_that_is_not_ready_in_time_is_given_up() {
    let limit = || json!({"annotations": {keys::INITIALIZING_TIMEOUT: "60s"}});
    let waiting_for = |seconds| {
        let ready = json!({
            "type": "Ready",
            "status": "False",
            "reason": "Initializing",
            "message": "",
            "lastTransitionTime": ago(seconds),
        });
        starting()
            .without("old-head")
            .metadata(limit())
            .status(json!({"conditions": [ready]}))
    };
    let timed_out = || waiting_for(60).status_saved();
    assert_table([
        (
            "there is time left",
            waiting_for(59),
            &["status Initializing, pending old", "wake in 1 s"],
        ),
        (
            "the time is up",
            waiting_for(60),
            &["warning RayServiceInitializingTimeout", "status InitializingTimeout"],
        ),
        ("timed out", timed_out(), &["patch RayCluster old: annotations"]),
        (
            "timed out, and edited",
            timed_out().without("old").spec(ray_version("2.61.0")),
            &["status InitializingTimeout"],
        ),
        (
            "timed out, and suspended",
            timed_out().spec(json!({"suspend": true})),
            &["status SuspendInProgress, Suspending"],
        ),
        (
            "it has served before",
            serving().metadata(limit()).without("svc-serve-svc-slice"),
            &[
                "warning ApplicationDown",
                "status ZeroServeEndpoints, ApplicationDown, active old",
                "run v1 on old",
            ],
        ),
    ]);
}

#[test]
fn a_suspension_is_saved_first_and_then_runs_to_its_end() {
    let resume = || json!({"suspend": false});
    let requested = || serving().spec(json!({"suspend": true}));
    let suspending = || requested().status_saved();
    let unreachable = || suspending().without("svc-head-svc").without("svc-serve-svc");
    let suspended = || unreachable().without("old").status_saved();
    assert_table([
        ("requested", requested(), &["status SuspendInProgress, Suspending"]),
        (
            "saved",
            suspending(),
            &[
                "delete Service svc-head-svc",
                "event DeletedService",
                "delete Service svc-serve-svc",
                "event DeletedService",
                "delete RayCluster old",
                "event DeletedRayCluster",
                "status SuspendInProgress, Suspending",
            ],
        ),
        (
            "resumed too late",
            suspending().spec(resume()),
            &[
                "delete Service svc-head-svc",
                "event DeletedService",
                "delete Service svc-serve-svc",
                "event DeletedService",
                "delete RayCluster old",
                "event DeletedRayCluster",
                "status SuspendInProgress, Suspending",
            ],
        ),
        (
            "the cluster is going",
            unreachable().object("old", deleted()),
            &["status SuspendInProgress, Suspending"],
        ),
        (
            "all has gone",
            unreachable().without("old"),
            &["status SuspendComplete, Suspended"],
        ),
        ("suspended", suspended(), &[]),
        ("resumed", suspended().spec(resume()), &["status empty"]),
        (
            "resumed, and the status says so",
            suspended().spec(resume()).status_saved(),
            &["status Initializing, pending svc-*"],
        ),
    ]);
}

#[test]
fn a_deleted_service_keeps_its_finalizer_until_its_clusters_have_gone() {
    let deletion = || json!({"deletionTimestamp": ago(1)});
    assert_table([
        (
            "in mid-upgrade",
            upgrading().metadata(deletion()),
            &[
                "delete RayCluster old",
                "event DeletedRayCluster",
                "delete RayCluster new",
                "event DeletedRayCluster",
            ],
        ),
        (
            "its cluster is going",
            serving().metadata(deletion()).object("old", deleted()),
            &[],
        ),
        (
            "its cluster has gone",
            serving().metadata(deletion()).without("old"),
            &["patch RayService svc: finalizers"],
        ),
    ]);
}

#[test]
fn a_cluster_that_kuberay_made_is_stamped_and_kept() {
    let unstamped = || serving().object("old", json!({"metadata": {"annotations": null}}));
    // KubeRay has accepted this cluster for the spec, although the two differ.
    let differing = || unstamped().object("old", json!({"spec": {"rayVersion": "2.9.0"}}));
    assert_table([
        (
            "it matches the spec",
            unstamped(),
            &["patch RayCluster old: annotations", "run v1 on old"],
        ),
        (
            "it differs, and KubeRay has seen the spec",
            differing(),
            &["patch RayCluster old: annotations", "run v1 on old"],
        ),
        (
            "it differs, and KubeRay has not seen the spec",
            differing().spec(config("v2")),
            &[
                "patch RayCluster old: annotations",
                "status Ready, UpgradeInProgress, active old, pending svc-*",
                "watch old",
            ],
        ),
        (
            "it cannot be stamped, so no status is written",
            unstamped().spec(config("v2")).first_write_fails(),
            &["warning FailedToUpdateRayCluster", "wake in 1 s", "run v2 on old"],
        ),
    ]);
}
