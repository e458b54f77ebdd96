//! What keeps a service up on real Ray Serve, under a steady stream of requests. The programs are in `tests/e2e/serve`.

use std::fs;
use std::time::Instant;

use rayprism_api::keys;
use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::dashboards::pod_named;
use crate::lab::{Lab, Process, assert_contains, free_port, stdout};
use crate::manifests::*;
use crate::paths::workspace;
use crate::requests::{Requests, get};
use crate::services::SERVE_IMAGE;

const HEALTH: &str = "ApplicationsHealthy";

fn source(name: &str) -> String {
    fs::read_to_string(workspace().join("tests/e2e/serve").join(name)).unwrap()
}

/// Returns a config whose application has that fault, or none.
fn config(fault: &str) -> Value {
    json!({"applications": [{"name": "model", "import_path": "model:app", "args": {"fault": fault}}]})
}

/// Returns the spec of a service whose application answers with `version`.
fn spec(version: &str, config: &Value, mut cluster: Value) -> Value {
    let container = json!({
        "name": "ray",
        "image": SERVE_IMAGE,
        "env": [{"name": "PYTHONPATH", "value": "/code"}, {"name": "VERSION", "value": version}],
        "volumeMounts": [{"name": "code", "mountPath": "/code"}],
        "resources": {"requests": {"cpu": "100m", "memory": "512Mi"}, "limits": {"memory": "3Gi"}},
    });
    let pod = json!({
        "containers": [container],
        "volumes": [{"name": "code", "configMap": {"name": "model"}}],
        "terminationGracePeriodSeconds": 1,
    });
    for template in ["/headGroupSpec/template", "/workerGroupSpecs/0/template"] {
        if let Some(template) = cluster.pointer_mut(template) {
            *template = json!({"spec": pod});
        }
    }
    json!({"serveConfigV2": config.to_string(), "rayClusterConfig": cluster})
}

impl Lab {
    fn create_model(&self, spec: Value, deletion_delay: u32) {
        let data = json!({"model.py": source("model.py")});
        self.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "model"}, "data": data}));
        let service =
            json!({"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": "hello"}, "spec": spec});
        self.apply(&service.with(json!({"rayClusterDeletionDelaySeconds": deletion_delay})));
    }

    fn annotate_service(&self, annotations: Value) {
        self.patch("rayservice", "hello", json!({"metadata": {"annotations": annotations}}));
    }

    fn explanation(&self) -> String {
        self.rayprism(&["explain", "rayservice/hello"])
    }

    /// Runs `client.py` in the Pod `clients`.
    fn python_client(&self, kind: &str, address: &str) -> Requests {
        let program = source("client.py");
        let arguments = ["exec", "clients", "--", "python", "-c", &program, kind, address];
        Requests::from_client(self.command("kubectl").args(arguments))
    }

    fn go_client(&self, address: &str) -> Requests {
        let program = self.folder.path().join("client");
        let mut build = self.command("go");
        build.args(["build", "-o"]).arg(&program);
        stdout(
            build
                .arg(workspace().join("tests/e2e/serve/client.go"))
                .output()
                .unwrap(),
        );
        Requests::from_client(self.command(program).arg(format!("http://{address}/")))
    }

    /// Returns nginx, and its address.
    fn nginx(&self, service: &str) -> (Process, String) {
        let address = format!("127.0.0.1:{}", free_port());
        let folder = self.folder.path();
        let config = source("nginx.conf").replace("SERVICE_ADDRESS", service);
        fs::write(folder.join("nginx.conf"), config.replace("PROXY_ADDRESS", &address)).unwrap();
        let mut command = self.command("nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder);
        let nginx = Process(command.spawn().unwrap());
        self.until("nginx", || get(&address).ok());
        (nginx, address)
    }
}

#[test]
#[ignore = "long: make test-long runs it"]
fn an_upgrade_loses_no_request_on_a_kept_connection_and_cuts_no_stream() {
    let mut lab = Lab::alone("serve-drain");
    lab.start_operator(&[]);
    // Both proxies, the head's and the worker's, listen on ports that only the config names.
    let mut config = config("none");
    let servicer = "ray.serve.generated.serve_pb2_grpc.add_UserDefinedServiceServicer_to_server";
    config["http_options"] = json!({"port": 8100});
    config["grpc_options"] = json!({"port": 9100, "grpc_servicer_functions": [servicer]});
    config["applications"][0]["deployments"] =
        json!([{"name": "Model", "num_replicas": 2, "max_replicas_per_node": 1}]);
    lab.create_model(spec("one", &config, with_workers(1)), 5);
    let mut clients = pod_named("clients", &["sleep", "3600"]);
    clients["spec"]["containers"][0]["image"] = json!(SERVE_IMAGE);
    lab.apply(&clients);
    let address = lab.until_serving();
    assert!(address.ends_with(":8100"), "{address}");
    lab.until_true("both proxies", || lab.service_status()["numServeEndpoints"] == 2);
    lab.kubectl(&["wait", "--for=condition=Ready", "pod/clients"]);

    let (_nginx, proxy) = lab.nginx(&address);
    let clients = [
        ("urllib3", lab.python_client("http", &format!("http://{address}/"))),
        (
            "streams",
            lab.python_client("http", &format!("http://{address}/stream")),
        ),
        ("gRPC", lab.python_client("grpc", &address.replace(":8100", ":9100"))),
        ("Go", lab.go_client(&address)),
        ("nginx", Requests::to(&proxy)),
    ];
    let until_all_say = |version: &str| {
        for (name, requests) in &clients {
            let last = lab.until(name, || {
                requests
                    .last()
                    .filter(|last| last.as_deref() != Ok("one") || version == "one")
            });
            assert_eq!(last.as_deref(), Ok(version), "{name}");
        }
    };
    until_all_say("one");

    let first = lab.cluster_names();
    lab.edit_service(spec("two", &config, with_workers(1)));
    lab.until_true("the old cluster to go", || !lab.cluster_names().contains(&first[0]));
    until_all_say("two");
    for (name, requests) in &clients {
        println!("{name}:");
        requests.assert_none_failed(&["one", "two"]);
    }
    assert_eq!(lab.events("FailedToDrainRayCluster"), [] as [Value; 0]);
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_bad_version_gets_no_request_or_is_undone_and_an_outage_is_told() {
    let mut lab = Lab::alone("serve-bad");
    lab.start_operator(&[]);
    let version = |name, fault| spec(name, &config(fault), head_only());
    lab.create_model(version("one", "none"), 40);
    let address = lab.until_serving();
    let requests = Requests::to(&address);
    let first = lab.cluster_names();

    // There is one replica, which an edit in place would stop.
    lab.annotate_service(json!({keys::CONFIG_UPGRADE: "NewCluster", keys::PROMOTION_PROBE: "{path: /, body: {}}"}));
    lab.edit_service(version("one", "start"));
    lab.until_condition("UpgradeInProgress", "DEPLOY_FAILED");
    assert_contains(lab.rayprism(&["logs", "rayservice/hello"]), "the weights are corrupt");

    lab.edit_service(version("one", "call"));
    lab.until_condition("UpgradeInProgress", "POST / is answered with HTTP 500");
    assert_contains(lab.rayprism(&["logs", "rayservice/hello"]), "the shapes do not match");
    lab.annotate_service(json!({keys::PROMOTION_PROBE: "{pth: /}"}));
    lab.until_condition(
        "Ready",
        "True NonZeroServeEndpoints Its Pods take requests. The spec is not acted on",
    );
    assert_contains(lab.explanation(), "rayprism.dev/promotionProbe");
    lab.until_condition(HEALTH, "True");
    requests.assert_none_failed(&["one"]);

    // With no probe, the version that answers 500 takes over.
    lab.annotate_service(json!({keys::PROMOTION_PROBE: null}));
    lab.until_true("the errors", || requests.last().is_some_and(|last| last.is_err()));
    let undone = Instant::now();
    lab.edit_service(version("one", "none"));
    lab.until("a new connection", || get(&address).ok());
    println!("new connections were back after {:?}", undone.elapsed());
    lab.until("the kept connection", || requests.last()?.ok());
    println!("the kept connection was back after {:?}", undone.elapsed());
    let requests = Requests::to(&address);
    lab.until_true("the bad cluster to go", || {
        lab.cluster_names() == first && lab.pods("head").len() == 1
    });
    assert_eq!(lab.events("CreatedRayCluster").len(), 2);
    requests.assert_none_failed(&["one"]);

    let down =
        r#"rayprism_service_applications_healthy{namespace="NAMESPACE",name="hello",reason="ApplicationDown"} 0"#;
    lab.kubectl(&["exec", &lab.head(), "--", "touch", "/tmp/ill"]);
    lab.until_condition(HEALTH, "False ApplicationDown");
    assert_contains(lab.explanation(), "the device has gone");
    assert_contains(json!(lab.events("ApplicationDown")), "the device has gone");
    assert_contains(
        lab.scrape("/metrics").unwrap(),
        &down.replace("NAMESPACE", &lab.namespace),
    );
    assert_eq!(lab.metric("rayprism_service_application_running{"), 0.0);
    assert_eq!(lab.list(&Kind::RAY_CLUSTER).len(), 1);
}
