//! Saved logs are compressed, and leave room under a real quota.

use rayprism_api::object::Kind;
use serde_json::json;

use crate::lab::{Lab, name_of};
use crate::manifests::*;

#[test]
fn old_logs_make_room_under_a_quota_for_a_new_compressed_one() {
    let lab = Lab::new("log-budget");
    let shutdown = json!({"shutdownAfterJobFinishes": true});
    lab.apply(
        &job("old", "HTTPMode", "true", head_only())
            .with(shutdown.clone())
            .with(json!({"suspend": true})),
    );
    let uid = lab.job_in("old", "Suspended")["metadata"]["uid"].take();
    let owners = json!([{"apiVersion": "ray.io/v1", "kind": "RayJob", "name": "old", "uid": uid, "controller": true}]);
    for index in 0..7 {
        // The first is as release 523d305 saved it.
        let labels = if index == 0 {
            json!({})
        } else {
            json!({"rayprism.dev/log-size": "0"})
        };
        let metadata = json!({"name": format!("old-{index}"), "labels": labels, "ownerReferences": owners});
        lab.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    }
    let config_maps = || lab.list(&Kind::CONFIG_MAP);
    let full = config_maps().len();
    lab.kubectl(&["create", "quota", "objects", &format!("--hard=configmaps={full}")]);
    lab.until_true("half of the logs to go", || config_maps().len() == full - 3);

    lab.apply(&job("new", "HTTPMode", "seq 1000000 1020000", head_only()).with(shutdown));
    lab.job_succeeds("new");
    lab.until_no_cluster();
    lab.until_true("another old log to go", || lab.events("DeletedSavedLog").len() == 4);
    lab.kubectl(&["create", "configmap", "users-own"]);

    let expected: String = (1_000_000..=1_020_000).map(|number| format!("{number}\n")).collect();
    assert!(lab.rayprism(&["logs", "new"]).ends_with(&expected));
    let saved = config_maps()
        .into_iter()
        .find(|config_map| name_of(config_map).starts_with("new-log-"))
        .unwrap();
    let size: usize = saved["metadata"]["labels"]["rayprism.dev/log-size"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    assert!(size < expected.len() / 2, "{size}");
    assert!(lab.find(&Kind::CONFIG_MAP, "old-0").is_some());
    assert!(
        !lab.operator_log().contains("cannot watch for"),
        "{}",
        lab.operator_log()
    );
}
