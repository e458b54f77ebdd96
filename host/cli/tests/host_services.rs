//! Tests RayServices and RayCronJobs, through `rayprism render`.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod rendering;

use rayprism_api::yaml;
use rendering::{Rendered, render, render_bytes};
use serde_json::{Value, json};

/// Reads a file of `samples/`, and applies `changes` to it as a merge patch.
fn sample(name: &str, changes: Value) -> Value {
    let text = std::fs::read_to_string(format!("../../samples/{name}.yaml")).unwrap();
    let mut sample = yaml::documents(&text).unwrap().pop().unwrap();
    json_patch::merge(&mut sample, &changes);
    sample
}

fn service(spec: Value) -> Value {
    sample("service", json!({"spec": spec}))
}

/// Returns the fields of a spec that ask for an incremental upgrade.
fn incremental(step: u8) -> Value {
    let options = json!({"stepSizePercent": step, "intervalSeconds": 10, "gatewayClassName": "any"});
    let strategy = json!({"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options});
    json!({"upgradeStrategy": strategy, "rayClusterConfig": {"enableInTreeAutoscaling": true}})
}

impl Rendered {
    #[track_caller]
    fn named(&self, name: &str) -> &Value {
        self.objects
            .iter()
            .find(|object| object["metadata"]["name"] == name)
            .unwrap()
    }

    #[track_caller]
    fn only(&self, kind: &str) -> &Value {
        let of_kind: Vec<_> = self.objects.iter().filter(|object| object["kind"] == kind).collect();
        assert_eq!(of_kind.len(), 1, "objects of the kind {kind}");
        of_kind[0]
    }
}

#[test]
fn a_service_leads_to_a_cluster_and_two_services_that_select_it() {
    let rendered = render(&[service(json!({}))]).expect(0, "");
    let cluster = &rendered.only("RayCluster")["metadata"]["name"];
    let serve = &rendered.named("hello-serve-svc")["spec"];
    assert_eq!(
        serve["selector"],
        json!({"ray.io/cluster": cluster, "ray.io/serve": "true"})
    );
    assert_eq!(serve["ports"], json!([{"name": "serve", "port": 8000}]));
    assert_eq!(
        rendered.named("hello-head-svc")["spec"]["selector"]["ray.io/cluster"],
        *cluster
    );
}

#[test]
fn an_incremental_service_has_a_gateway_unless_its_gate_is_off() {
    let rendered = render(&[service(incremental(10))]).expect(0, "");
    let backend = &rendered.named("hello-httproute")["spec"]["rules"][0]["backendRefs"][0];
    let selector = &rendered.named(backend["name"].as_str().unwrap())["spec"]["selector"];
    assert_eq!(
        selector["ray.io/cluster"],
        rendered.only("RayCluster")["metadata"]["name"]
    );
    assert_eq!(backend["weight"], 100);
    assert_eq!(rendered.only("Gateway")["spec"]["gatewayClassName"], "any");

    let flags = ["--feature-gates=RayServiceIncrementalUpgrade=false"];
    let without = render_bytes(service(incremental(10)).to_string().as_bytes(), &flags).expect(0, "");
    assert!(without.objects.iter().all(|object| object["kind"] != "Gateway"));
    assert_eq!(without.named("hello-serve-svc")["kind"], "Service");
}

#[test]
fn a_worker_is_asked_about_its_proxy_only_where_serve_runs_one() {
    let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray"}]}});
    let cluster = json!({"workerGroupSpecs": [{"groupName": "small", "replicas": 1, "template": template}]});
    for (location, has_proxy) in [("EveryNode", true), ("HeadOnly", false), ("Disabled", false)] {
        let config = format!("\u{feff}---\r\nproxy_location: {location}\r\napplications: []\r\n---\r\n");
        let rendered = render(&[service(json!({"serveConfigV2": config, "rayClusterConfig": cluster}))]).expect(0, "");
        let worker = rendered
            .objects
            .iter()
            .find(|object| object["metadata"]["labels"]["ray.io/node-type"] == "worker")
            .unwrap();
        let probe = worker["spec"]["containers"][0]["readinessProbe"].to_string();
        assert_eq!(probe.contains("/-/healthz"), has_proxy, "{probe}");
        assert_eq!(worker["metadata"]["labels"]["ray.io/serve"], has_proxy.to_string());
        assert!(!worker.to_string().contains("wget"));
    }
}

/// Returns the sample's service with the Serve config, and with those ports on its head.
fn with_ports(mut spec: Value, config: &str, ports: Value) -> Value {
    spec["serveConfigV2"] = json!(format!("{config}\napplications: []"));
    let mut service = service(spec);
    service["spec"]["rayClusterConfig"]["headGroupSpec"]["template"]["spec"]["containers"][0]["ports"] = ports;
    service
}

#[test]
fn the_serve_service_leads_to_the_ports_in_the_config_and_keeps_a_declared_number() {
    let config = "http_options: {port: 8100}\ngrpc_options: {port: 9100, grpc_servicer_functions: [add]}";
    let declared = json!([{"name": "serve", "containerPort": 8000}, {"name": "serve-grpc", "containerPort": 9000}]);
    let custom = json!({"serveService": {"spec": {"ports": [{"name": "serve", "port": 80}]}}});
    for (spec, ports, http, grpc) in [
        (json!({}), json!([]), 8100, 9100),
        (json!({}), declared.clone(), 8000, 9000),
        (custom, declared, 80, 9000),
    ] {
        let rendered = render(&[with_ports(spec, config, ports)]).expect(0, "");
        let expected = json!([
            {"name": "serve", "port": http, "targetPort": 8100},
            {"name": "serve-grpc", "port": grpc, "targetPort": 9100},
        ]);
        assert_eq!(rendered.named("hello-serve-svc")["spec"]["ports"], expected);
    }
}

#[test]
fn a_bad_port_or_setting_is_refused_by_name() {
    let only_grpc = json!([{"name": "serve-grpc", "containerPort": 9000}]);
    let annotated = |key: &str, value: &str| sample("service", json!({"metadata": {"annotations": {key: value}}}));
    for (service, cause) in [
        (
            with_ports(incremental(10), "", only_grpc),
            "routes HTTP requests, and not gRPC",
        ),
        (
            with_ports(json!({}), "http_options: {port: 70000}", json!([])),
            "http_options.port must be",
        ),
        (
            annotated("rayprism.dev/promotionProbe", "path: x"),
            "rayprism.dev/promotionProbe.path: must begin with /",
        ),
        (
            annotated("rayprism.dev/configupgrade", "NewCluster"),
            "did you mean rayprism.dev/configUpgrade?",
        ),
    ] {
        render(&[service]).expect(1, cause);
    }
}

#[test]
fn a_cron_job_leads_to_a_job_that_has_its_settings() {
    let annotations = json!({"rayprism.dev/retryOn": "SameCluster", "other": "x"});
    let rendered = render(&[sample("cron-job", json!({"metadata": {"annotations": annotations}}))]).expect(0, "");
    let expected = json!({
        "rayprism.dev/retryOn": "SameCluster",
        "ray.io/cronjob-scheduled-timestamp": "1970-01-01T02:30:00Z",
        "rayprism.dev/deletable": "true",
    });
    assert_eq!(rendered.named("nightly-150")["metadata"]["annotations"], expected);
    assert_eq!(
        rendered.only("RayCluster")["metadata"]["ownerReferences"][0]["name"],
        "nightly-150"
    );
}

#[test]
fn what_is_wrong_is_refused_by_its_field() {
    let cron_job = |spec| sample("cron-job", json!({"spec": spec}));
    let ports =
        json!({"containers": [{"name": "ray", "image": "ray", "ports": [{"name": "gcs", "containerPort": 6379}]}]});
    let timeout = json!({"metadata": {"annotations": {"ray.io/initializing-timeout": "-5"}}});
    for (manifest, cause) in [
        (
            service(json!({"serveConfigV2": "applications: ["})),
            "spec.serveConfigV2: invalid YAML",
        ),
        (
            service(json!({"serveConfigV2": "- name: a"})),
            "spec.serveConfigV2: must be one YAML mapping",
        ),
        (
            service(json!({"serveConfigV2": format!("a: {}", "x".repeat(204_800))})),
            "and may have 204800",
        ),
        (
            service(json!({"upgradeStrategy": {"type": "Recreate"}})),
            "spec.upgradeStrategy.type: must be NewCluster",
        ),
        (
            service(incremental(0)),
            "clusterUpgradeOptions.stepSizePercent: must be from 1",
        ),
        (
            service(json!({"rayClusterConfig": {"upgradeStrategy": {"type": "Recreate"}}})),
            "spec.rayClusterConfig.upgradeStrategy",
        ),
        (
            service(json!({"rayClusterConfig": {"headGroupSpec": {"template": {"spec": ports}}}})),
            "needs a port named serve",
        ),
        (
            sample("service", timeout),
            "ray.io/initializing-timeout: must be a positive duration",
        ),
        (
            cron_job(json!({"schedule": "0 0 30 2 *"})),
            "spec.schedule: never fires",
        ),
        (
            cron_job(json!({"schedule": "@every 30s"})),
            "spec.schedule: @every needs at least 1m",
        ),
        (
            cron_job(json!({"timeZone": "Paris"})),
            "spec.timeZone: \"Paris\" is not a time zone",
        ),
        (
            cron_job(json!({"jobTemplate": {"backoffLimit": -1}})),
            "spec.jobTemplate.backoffLimit: must not be negative",
        ),
        (
            sample("cron-job", json!({"metadata": {"name": "x".repeat(37)}})),
            "metadata.name: has 37 characters, and may have 36",
        ),
    ] {
        render(&[manifest]).expect(1, cause);
    }
}

#[test]
fn policies_refuse_and_change_both() {
    let policy = |guest, config| {
        let spec = json!({"source": {"builtin": guest}, "config": config});
        json!({"apiVersion": "rayprism.dev/v1alpha1", "kind": "RayPolicy", "metadata": {"name": "rule"}, "spec": spec})
    };
    for (name, field) in [
        ("service", "spec.rayClusterConfig"),
        ("cron-job", "spec.rayClusterSpec"),
    ] {
        let images = policy("Images", json!({"forbiddenTags": ["2.55.0"]}));
        render(&[images, sample(name, json!({}))]).expect(1, &format!("RayPolicy rule: {field}.headGroupSpec"));
        let defaults = policy("Defaults", json!({"env": [{"name": "TEAM", "value": "vision"}]}));
        let rendered = render(&[defaults, sample(name, json!({}))]).expect(0, "RayPolicy rule changed");
        assert!(
            rendered.only("Pod")["spec"]["containers"][0]["env"]
                .to_string()
                .contains("vision")
        );
    }
}
