//! Ray's activity, from a real dashboard to a supervisor's view.

use rayprism_runtime::harness::workspace_component;
use serde_json::{Value, json};

use super::CHECK_LABEL;
use super::waits::assert_ready;
use crate::lab::Lab;
use crate::manifests::Adjust;

const JOB: &str = "active";
/// One task keeps a core busy, and the other waits for a GPU. The driver's log keeps growing.
const DRIVER: &str = r#"python -c '
import ray, time
ray.init()
def work():
    while True:
        pass
tasks = [ray.remote(num_cpus=0, num_gpus=gpus)(work).remote() for gpus in (0, 1)]
while True:
    print("working", flush=True)
    time.sleep(1)
'"#;

/// `on_cluster` makes a job for a running cluster with no GPU, from a name, a mode and an entrypoint.
pub fn a_supervisor_sees_what_ray_is_doing(lab: &Lab, on_cluster: impl Fn(&str, &str, &str) -> Value) {
    let probe = json!({
        "source": {"file": workspace_component("activity-probe")},
        "objectSelector": {"matchLabels": {CHECK_LABEL: JOB}},
    });
    assert_ready(&lab.apply_policy("probe", probe));
    lab.apply(&on_cluster(JOB, "HTTPMode", DRIVER).labelled(CHECK_LABEL, JOB));
    lab.supervised_job(JOB, |status| status["jobStatus"] == "RUNNING");

    let first = activity_with(lab, "a log", |activity| activity["log"]["bytes"].as_u64() > Some(0));
    activity_with(lab, "a running task", |activity| {
        activity["tasks"]["byState"]["RUNNING"] == 1
    });
    activity_with(lab, "the demand for a GPU", |activity| {
        items(&activity["demands"]["unmet"]).any(|demand| demand["resources"]["GPU"] == 1.0 && demand["count"] == 1)
    });
    activity_with(lab, "a core in use", |activity| {
        activity["cpu"]["usedCores"].as_f64() > Some(0.0)
    });
    let later = activity_with(lab, "a longer log", |activity| {
        activity["log"]["bytes"].as_u64() > first["log"]["bytes"].as_u64() && activity["error"].is_null()
    });
    assert!(
        later["log"]["grewAt"].as_i64() > first["log"]["grewAt"].as_i64(),
        "{later}"
    );
    assert!(later["drivers"]["running"].as_u64() >= Some(1), "{later}");
    let nodes = &later["demands"]["nodes"];
    assert_ne!(items(nodes).count(), 0, "{later}");
    assert!(
        items(nodes).all(|node| node["memory"].is_number() && node["GPU"].is_null()),
        "{later}"
    );

    lab.kubectl(&["delete", "rayjob", JOB, "--timeout=60s"]);
}

/// Returns the activity that the guest has published, once that is as wanted.
#[track_caller]
fn activity_with(lab: &Lab, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    let mut last = Value::Null;
    lab.soon(what, || {
        let activity: Value = serde_json::from_str(&lab.output(JOB, "activity")).unwrap();
        if activity != last {
            // This shows only if the test fails.
            println!("the guest sees {activity}");
            last = activity.clone();
        }
        Some(activity).filter(&wanted)
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
