//! Pods and Services follow a cluster's spec as it is edited, and however it is written.

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of};
use crate::manifests::*;

#[test]
fn pods_and_services_follow_edits_to_groups_labels_and_ports() {
    let lab = Lab::new("edits");
    let mut spec = unschedulable(with_workers(2));
    let groups = || {
        Value::from_iter(
            lab.pods("worker")
                .iter()
                .map(|pod| pod["metadata"]["labels"]["ray.io/group"].clone()),
        )
    };
    let service = || lab.find(&Kind::SERVICE, "c-head-svc").unwrap_or_default()["spec"].take();
    lab.apply(&cluster("c", spec.clone()));
    lab.until_true("two workers", || groups() == json!(["small", "small"]));

    spec["workerGroupSpecs"][0]["groupName"] = json!("large");
    spec["workerGroupSpecs"][0]["replicas"] = json!(1);
    spec["headGroupSpec"]["template"]["metadata"] = json!({"labels": {"app.kubernetes.io/name": "mine"}});
    head_pod(&mut spec)["containers"][0]["ports"] = json!([{"name": "extra", "containerPort": 7000}]);
    lab.apply(&cluster("c", spec.clone()));
    lab.until_true("only the new group", || groups() == json!(["large"]));
    let ports = || {
        Value::from_iter(
            service()["ports"]
                .as_array()
                .unwrap()
                .iter()
                .map(|port| port["port"].clone()),
        )
    };
    lab.until_true("the new ports", || ports() == json!([7000, 8080, 8265, 6379]));

    // The Service stays with the head that runs, and moves when that is replaced.
    assert_eq!(service()["selector"]["app.kubernetes.io/name"], "kuberay");
    lab.kubectl(&["delete", "pod", &lab.head()]);
    lab.until_true("the new selector", || {
        service()["selector"]["app.kubernetes.io/name"] == "mine"
    });
    lab.until_true("the scheduler's words", || {
        let status = lab.find(&Kind::RAY_CLUSTER, "c").unwrap()["status"].take();
        condition(&status, "HeadPodReady")["message"]
            .as_str()
            .is_some_and(|message| message.contains("node affinity/selector"))
    });

    spec["headGroupSpec"]["serviceType"] = json!("NodePort");
    lab.apply(&cluster("c", spec));
    lab.until_true("the new type", || service()["type"] == "NodePort");

    let unlabelled = lab.head();
    lab.kubectl(&["label", "pod", &unlabelled, "ray.io/cluster-"]);
    lab.kubectl(&["delete", "pod", &unlabelled]);
    lab.until_true("another head", || {
        lab.pods("head").iter().any(|head| name_of(head) != unlabelled)
    });
}

#[test]
fn jobs_run_on_a_cluster_that_is_written_another_way_and_keep_to_their_own_ids() {
    let lab = Lab::new("written");
    let mut spec = with_workers(1);
    spec["headGroupSpec"]["serviceType"] = json!("NodePort");
    spec["headGroupSpec"]["rayStartParams"]["resources"] = json!(r#"{"licence": 1}"#);
    head_pod(&mut spec)["containers"][0]["ports"] = json!([{"name": "serve", "containerPort": 8000}]);
    let worker = &mut spec["workerGroupSpecs"][0];
    worker["rayStartParams"]["resources"] = json!(r#""{\"disk\": 1, \"tape\": 4}""#);
    worker["template"]["metadata"] = json!({"annotations": {"ray.io/overwrite-container-cmd": "true"}});
    worker["template"]["spec"]["containers"][0]["command"] = json!(["bash", "-c", "true; $KUBERAY_GEN_RAY_START_CMD"]);
    lab.shared_cluster(spec);
    let nodes = lab.ask_ray("/api/v0/nodes?detail=1").to_string();
    for resource in [r#""licence":1.0"#, r#""tape":4.0"#] {
        assert_contains(&nodes, resource);
    }

    let nightly = |name, mode, entrypoint| job_on_shared(name, mode, entrypoint).with(json!({"jobId": "nightly"}));
    lab.apply(&nightly("first", "K8sJobMode", UNTIL_RELEASED));
    lab.job_running("first");
    lab.apply(&nightly("second", "HTTPMode", "true"));
    assert_contains(
        &lab.job_fails("second", "SubmissionFailed")["status"]["message"],
        "a job with the id nightly",
    );
    lab.kubectl(&["delete", "rayjob", "second"]);
    lab.release();
    lab.job_succeeds("first");

    lab.kubectl(&["delete", "rayjob", "first"]);
    lab.apply(&nightly("first", "HTTPMode", "echo another"));
    lab.job_fails("first", "SubmissionFailed");
}
