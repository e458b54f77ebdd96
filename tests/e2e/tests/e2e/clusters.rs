//! RayClusters: scaling, suspension, upgrades and auth.

use std::collections::BTreeSet;

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of};
use crate::manifests::*;

fn worker_names(lab: &Lab) -> BTreeSet<String> {
    lab.pods("worker").iter().map(name_of).collect()
}

fn autoscales(version: &str) {
    let lab = Lab::new(&format!("autoscaler-{version}"));
    let mut spec = with_workers(0);
    spec["workerGroupSpecs"][0]["maxReplicas"] = json!(1);
    spec["enableInTreeAutoscaling"] = json!(true);
    spec["autoscalerOptions"] =
        json!({"version": version, "idleTimeoutSeconds": 5, "resources": {"requests": {"cpu": "10m"}}});
    let task = "python -c 'import ray, socket; print(ray.get(ray.remote(lambda: socket.gethostname()).remote()))'";
    lab.apply(&job("scaled", "HTTPMode", task, spec));
    assert_contains(lab.ray_log(&lab.job_succeeds("scaled")), "-small-worker-");
    lab.until_true("the idle worker to go", || lab.pods("worker").is_empty());
}

#[test]
#[ignore = "long: make test-long runs it"]
fn autoscaler_v1_adds_a_worker_and_removes_it() {
    autoscales("v1");
}

#[test]
fn autoscaler_v2_adds_a_worker_and_removes_it() {
    autoscales("v2");
}

pub fn token_auth_works_for_the_modes_that_submit_from_outside(lab: &Lab) {
    let names = ["k8s-job", "http", "interactive"];
    lab.apply(&list(
        names
            .iter()
            .zip(MODES)
            .map(|(name, mode)| job_on_shared(name, mode, "echo in")),
    ));
    lab.submit_by_hand("interactive", "echo in");
    for name in &names {
        lab.job_succeeds(name);
    }
    crate::dashboards::assert_closed(lab, SHARED);

    let encoded = lab.find(&Kind::SECRET, SHARED).unwrap()["data"]["auth_token"].take();
    let token = String::from_utf8(
        data_encoding::BASE64
            .decode(encoded.as_str().unwrap().as_bytes())
            .unwrap(),
    )
    .unwrap();
    assert!(
        !lab.operator_log().contains(&token) && !lab.find(&Kind::JOB, "k8s-job").unwrap().to_string().contains(&token)
    );
}

#[test]
fn groups_scale_and_heal_by_whole_replicas_and_touch_no_strangers() {
    let lab = Lab::new("scaling");
    let mut spec = unschedulable(with_workers(2));
    spec["workerGroupSpecs"][0]["numOfHosts"] = json!(2);
    lab.apply(&cluster("c", spec.clone()));
    let first = lab.until("four workers", || {
        Some(worker_names(&lab)).filter(|names| names.len() == 4)
    });
    assert!(lab.find(&Kind::SERVICE, "c-headless").is_some());

    lab.until_true("the status", || {
        lab.find(&Kind::RAY_CLUSTER, "c").unwrap()["status"]["desiredWorkerReplicas"] == 4
    });
    lab.kubectl(&["delete", "pod", first.first().unwrap()]);
    let healed = lab.until("a new replica", || {
        Some(worker_names(&lab)).filter(|now| now.len() == 4 && now.intersection(&first).count() == 2)
    });

    let labels = json!({"ray.io/cluster": "c", "ray.io/node-type": "worker", "ray.io/group": "small"});
    let stranger = json!({"name": "stranger", "labels": labels});
    lab.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": stranger, "spec": head_pod(&mut spec)}));
    let doomed = healed.intersection(&first).next().unwrap();
    spec["workerGroupSpecs"][0]["replicas"] = json!(1);
    spec["workerGroupSpecs"][0]["scaleStrategy"] = json!({"workersToDelete": [doomed, "stranger"]});
    lab.apply(&cluster("c", spec));
    let expected: BTreeSet<_> = healed
        .difference(&first)
        .cloned()
        .chain(["stranger".to_owned()])
        .collect();
    lab.until_true("the named replica to go", || worker_names(&lab) == expected);

    lab.patch("raycluster", "c", json!({"spec": {"suspend": true}}));
    lab.kubectl(&["wait", "--for=condition=RayClusterSuspended", "raycluster/c"]);
    assert_eq!(
        lab.list(&Kind::POD).iter().map(name_of).collect::<Vec<_>>(),
        ["stranger"]
    );
    lab.patch("raycluster", "c", json!({"spec": {"suspend": null}}));
    lab.until_true("the Pods to return", || lab.list(&Kind::POD).len() == 4);
}

#[test]
fn recreate_replaces_pods_for_a_new_template_but_not_for_scaling_or_another_operators_hash() {
    let lab = Lab::new("recreate");
    let mut spec = unschedulable(with_workers(1));
    spec["upgradeStrategy"] = json!({"type": "Recreate"});
    lab.apply(&cluster("c", spec.clone()));
    let head = lab.head();
    let uid = || lab.pods("head").pop().map(|head| head["metadata"]["uid"].clone());
    let first = uid();

    lab.kubectl(&[
        "annotate",
        "--overwrite",
        "pod",
        &head,
        "ray.io/kuberay-version=v1.7.0",
        "ray.io/upgrade-strategy-recreate-hash=OTHER",
    ]);
    spec["workerGroupSpecs"][0]["replicas"] = json!(2);
    lab.apply(&cluster("c", spec.clone()));
    lab.until_true("two workers", || lab.pods("worker").len() == 2);
    assert_eq!(uid(), first);

    spec["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["image"] = json!("rayproject/ray:2.61.0");
    lab.apply(&cluster("c", spec));
    let is_new = |pod: &Value| pod["spec"]["containers"][0]["image"] == "rayproject/ray:2.61.0";
    lab.until_true("new Pods", || {
        uid().is_some() && uid() != first && lab.pods("worker").iter().filter(|pod| is_new(pod)).count() == 2
    });
}

#[test]
fn the_ingress_follows_the_spec() {
    let lab = Lab::new("ingress");
    let mut spec = unschedulable(head_only());
    spec["headGroupSpec"]["enableIngress"] = json!(true);
    lab.apply(&cluster("c", spec).annotated("kubernetes.io/ingress.class", "nginx"));
    let ingress = || lab.find(&Kind::INGRESS, "c-head-ingress");
    assert_eq!(lab.until("the Ingress", ingress)["spec"]["ingressClassName"], "nginx");
    lab.patch(
        "raycluster",
        "c",
        json!({"spec": {"headGroupSpec": {"ingressOptions": {"host": "ray.example.com"}}}}),
    );
    lab.until_true("the host", || {
        ingress().unwrap()["spec"]["rules"][0]["host"] == "ray.example.com"
    });
    let writes = || lab.metric(r#"rayprism_api_requests_total{verb="patch",kind="Ingress""#);
    lab.until_true("the write to be counted", || writes() > 0.0);
    lab.for_a_while(3, "it was written once", || writes() == 1.0);
}
