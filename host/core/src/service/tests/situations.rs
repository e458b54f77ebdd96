//! The situations that rows start from, and the edits that they make.

use serde_json::{Value, json};

use super::given::{Given, serve_config};
use crate::testing::{ago, assert_rows};

/// Compares each row's decision with the lines that it expects.
#[track_caller]
pub(super) fn assert_table<const ROWS: usize>(rows: [(&'static str, Given, &[&str]); ROWS]) {
    assert_rows(rows.map(|(name, given, expected)| (name, given.decided(), expected)));
}

pub(super) fn active(name: &str) -> Value {
    json!({"activeServiceStatus": {"rayClusterName": name}})
}

pub(super) fn pending(name: &str) -> Value {
    json!({"pendingServiceStatus": {"rayClusterName": name}})
}

/// Returns an edit of the spec that needs another cluster. A service starts at 2.55.0.
pub(super) fn ray_version(version: &str) -> Value {
    json!({"rayClusterConfig": {"rayVersion": version}})
}

pub(super) fn worker_groups(groups: &[Value]) -> Value {
    json!({"rayClusterConfig": {"workerGroupSpecs": groups}})
}

pub(super) fn config(application: &str) -> Value {
    json!({"serveConfigV2": serve_config(application)})
}

pub(super) fn deleted() -> Value {
    json!({"metadata": {"deletionTimestamp": ago(1)}})
}

pub(super) fn not_ready() -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
}

/// The status names the first cluster, which does not exist yet.
pub(super) fn named() -> Given {
    Given::new().status(pending("old")).status_saved()
}

/// The first cluster's head is ready, and Serve has yet to answer.
pub(super) fn starting() -> Given {
    named().cluster("old")
}

/// The first cluster serves, and nothing is left to do.
pub(super) fn serving() -> Given {
    Given::new()
        .cluster("old")
        .status(active("old"))
        .settled()
        .status_saved()
}

/// The spec has been edited, and the new cluster's head is ready. Its Serve has yet to answer.
pub(super) fn upgrading() -> Given {
    let edited = serving().spec(ray_version("2.61.0")).spec(config("v2"));
    edited.cluster("new").status(pending("new")).status_saved()
}

/// The new cluster has just become the active one, and the Services still lead to the old one.
pub(super) fn promoted() -> Given {
    upgrading().serve_catches_up().status_saved()
}

/// Upgrades add 50% of the capacity at a time, and move 25% of the requests every 10 s.
pub(super) fn incremental() -> Given {
    let options =
        json!({"maxSurgePercent": 50, "stepSizePercent": 25, "intervalSeconds": 10, "gatewayClassName": "class"});
    Given::new().spec(json!({
        "upgradeStrategy": {"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options},
        "rayClusterConfig": {"enableInTreeAutoscaling": true},
    }))
}

pub(super) fn serving_incrementally() -> Given {
    let active = incremental().cluster("old").status(active("old"));
    active.settled().status_saved().settled()
}

/// Returns a patch of the status that gives the active and the pending cluster their shares.
pub(super) fn shares(active: &str, pending: &str) -> Value {
    let fields = |share: &str| {
        let (capacity, traffic) = share.split_once('/').unwrap();
        let percent = |text: &str| text.parse::<i32>().unwrap();
        json!({"targetCapacity": percent(capacity), "trafficRoutedPercent": percent(traffic)})
    };
    json!({"activeServiceStatus": fields(active), "pendingServiceStatus": fields(pending)})
}

pub(super) fn last_moved(seconds_ago: i64) -> Value {
    json!({"pendingServiceStatus": {"lastTrafficMigratedTime": ago(seconds_ago)}})
}

/// An incremental upgrade has reached these shares, and both Serves and the Gateway have followed.
pub(super) fn upgrade_at(old: &str, new: &str) -> Given {
    let edited = serving_incrementally().spec(ray_version("2.61.0"));
    let both = edited.cluster("new").status(pending("new"));
    both.status(shares(old, new)).settled()
}

/// The same, after the edit has been undone.
pub(super) fn rollback_at(old: &str, new: &str) -> Given {
    upgrade_at(old, new).spec(ray_version("2.55.0")).settled()
}
