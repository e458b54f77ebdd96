//! Tests the clusters and Pods that the operator writes, as `rayprism render` shows them.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod rendering;

use rendering::{Rendered, render};
use serde_json::{Value, json};

fn template() -> Value {
    json!({"spec": {"containers": [{"name": "ray", "image": "ray", "resources": {"limits": {"cpu": "1"}}}]}})
}

fn resource(kind: &str, spec: Value) -> Value {
    let version = if kind == "RayClusterPool" {
        "rayprism.dev/v1alpha1"
    } else {
        "ray.io/v1"
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "r"}, "spec": spec})
}

/// Returns one resource of each kind that creates a cluster with this spec.
fn owners(cluster: &Value) -> [Value; 4] {
    let job = json!({"entrypoint": "true", "rayClusterSpec": cluster});
    [
        resource("RayJob", job.clone()),
        resource("RayCronJob", json!({"schedule": "@daily", "jobTemplate": job})),
        resource("RayClusterPool", json!({"rayClusterSpec": cluster})),
        resource(
            "RayService",
            json!({"serveConfigV2": "applications: []", "rayClusterConfig": cluster}),
        ),
    ]
}

fn spec_of<'a>(rendered: &'a Rendered, kind: &str) -> &'a Value {
    &rendered.objects.iter().find(|object| object["kind"] == kind).unwrap()["spec"]
}

#[test]
fn a_cluster_has_every_field_that_its_author_wrote() {
    let group = json!({
        "groupName": "g", "replicas": 0, "minReplicas": 0, "maxReplicas": 1, "numOfHosts": 1, "priority": 0,
        "rayStartParams": {}, "labels": {}, "scaleStrategy": {"workersToDelete": []}, "template": template(),
    });
    let head = json!({"rayStartParams": {}, "serviceType": "", "template": template()});
    let cluster = json!({"headGroupSpec": head, "workerGroupSpecs": [group], "headServiceAnnotations": {}});
    for owner in owners(&cluster) {
        assert_eq!(*spec_of(&render(&[owner]).expect(0, ""), "RayCluster"), cluster);
    }
}

#[test]
fn a_cron_jobs_job_has_every_field_that_its_author_wrote() {
    let cluster = json!({"headGroupSpec": {"rayStartParams": {}, "template": template()}, "workerGroupSpecs": []});
    let job =
        json!({"entrypoint": "true", "metadata": {}, "shutdownAfterJobFinishes": false, "rayClusterSpec": cluster});
    let cron_job = resource("RayCronJob", json!({"schedule": "@daily", "jobTemplate": job}));
    let rendered = render(&[cron_job]).expect(0, "");
    for (field, value) in job.as_object().unwrap() {
        assert_eq!(spec_of(&rendered, "RayJob")[field], *value, "{field}");
    }
}

#[test]
fn a_cluster_has_the_fields_that_old_crds_and_autoscalers_need_even_if_its_author_left_them_out() {
    let cluster =
        json!({"rayVersion": "2.9.0", "enableInTreeAutoscaling": true, "headGroupSpec": {"template": template()}});
    for owner in owners(&cluster) {
        let rendered = render(&[owner]).expect(0, "");
        let spec = spec_of(&rendered, "RayCluster");
        assert_eq!(spec["headGroupSpec"]["rayStartParams"], json!({}));
        assert_eq!(spec["workerGroupSpecs"], json!([]));
        assert!(!rendered.said.contains("will crash"), "{}", rendered.said);
    }
}

#[test]
fn a_spec_on_which_the_autoscaler_crashes_is_warned_of() {
    const START_PARAMS: &str = "the head has rayStartParams";
    const CPU_LIMIT: &str = "the head has a CPU limit";
    let cpu_request = json!({"requests": {"cpu": "1"}});
    for (version, resources, needs) in [
        ("2.40.0", &cpu_request, vec![START_PARAMS, CPU_LIMIT]),
        ("2.41.0", &cpu_request, vec![START_PARAMS]),
        ("2.45.0", &cpu_request, vec![]),
        ("2.55.0", &json!({}), vec![CPU_LIMIT]),
    ] {
        let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray", "resources": resources}]}});
        let spec =
            json!({"rayVersion": version, "enableInTreeAutoscaling": true, "headGroupSpec": {"template": template}});
        let rendered = render(&[resource("RayCluster", spec)]).expect(0, "unless the cluster has workerGroupSpecs");
        for need in [START_PARAMS, CPU_LIMIT] {
            assert_eq!(rendered.said.contains(need), needs.contains(&need), "{version}: {need}");
        }
    }
}

#[test]
fn the_autoscaler_has_the_heads_restrictions_and_none_of_its_privileges() {
    let autoscaler_context = |head_context: &Value| {
        let mut template = template();
        template["spec"]["containers"][0]["securityContext"] = head_context.clone();
        let spec = json!({"enableInTreeAutoscaling": true, "headGroupSpec": {"template": template}});
        let rendered = render(&[resource("RayCluster", spec)]).expect(0, "");
        let autoscaler = &spec_of(&rendered, "Pod")["containers"][1];
        assert_eq!(autoscaler["name"], "autoscaler");
        autoscaler["securityContext"].clone()
    };
    let restricted = json!({
        "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": true, "runAsUser": 1000,
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    assert_eq!(autoscaler_context(&restricted), restricted);
    let privileged = json!({"privileged": true, "runAsUser": 0, "capabilities": {"add": ["SYS_PTRACE"]}});
    assert_eq!(autoscaler_context(&privileged), Value::Null);
}
