//! RayServices, on real Ray Serve.

use std::time::{Duration, Instant};

use rayprism_api::object::Kind;
use rayprism_api::{keys, yaml};
use serde_json::{Value, json};

use crate::lab::{Lab, Process, assert_contains, name_of};
use crate::manifests::*;
use crate::manual::Reader;
use crate::paths::workspace;
use crate::requests::{Requests, get};

/// It has Serve, and no wget.
pub const SERVE_IMAGE: &str = "rayproject/ray:2.55.0-serve";

/// A greeting that is no string makes the sample's application raise as it starts.
fn config(greeting: Value) -> Value {
    let deployment = json!({"name": "Greeter", "ray_actor_options": {"num_cpus": 0}});
    let application = json!({"name": "hello", "import_path": "hello:app", "args": {"greeting": greeting}});
    let mut config = json!({"applications": [application]});
    config["applications"][0]["deployments"] = json!([deployment]);
    config
}

fn greeting(word: &str) -> Value {
    json!({"serveConfigV2": config(json!(word)).to_string()})
}

/// With an edit to the head that needs a new cluster.
fn on_new_cluster(mut spec: Value, edition: &str) -> Value {
    spec["rayClusterConfig"]["headGroupSpec"]["template"]["metadata"] = json!({"labels": {"edition": edition}});
    spec
}

impl Lab {
    /// The sample's code, and its service on that cluster.
    fn sample_service(&self, mut cluster: Value) -> Value {
        let text = std::fs::read_to_string(workspace().join("samples/service.yaml")).unwrap();
        let [code, mut service] = yaml::documents(&text).unwrap().try_into().unwrap();
        let mut pod = service["spec"]["rayClusterConfig"]["headGroupSpec"]["template"]["spec"].take();
        pod["containers"][0]["image"] = json!(SERVE_IMAGE);
        pod["terminationGracePeriodSeconds"] = json!(1);
        for template in ["/headGroupSpec/template", "/workerGroupSpecs/0/template"] {
            if let Some(template) = cluster.pointer_mut(template) {
                *template = json!({"spec": pod});
            }
        }
        self.apply(&code);
        service
            .with(greeting("one"))
            .with(json!({"rayClusterConfig": cluster, "rayClusterDeletionDelaySeconds": 5}))
    }

    pub fn edit_service(&self, spec: Value) {
        self.patch("rayservice", "hello", json!({"spec": spec}));
    }

    pub fn service_status(&self) -> Value {
        self.find(&Kind::RAY_SERVICE, "hello").unwrap()["status"].take()
    }

    /// Until the condition's status, reason and message have that in them.
    #[track_caller]
    pub fn until_condition(&self, name: &str, part: &str) {
        self.until_true(&format!("{name} to say {part:?}"), || {
            let status = self.service_status();
            let mut found = status["conditions"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|condition| condition["type"] == name);
            found.any(|condition| {
                ["status", "reason", "message"]
                    .map(|field| condition[field].as_str().unwrap())
                    .join(" ")
                    .contains(part)
            })
        });
    }

    /// Returns the address that requests go to, once they are answered.
    #[track_caller]
    pub fn until_serving(&self) -> String {
        self.until_condition("Ready", "True NonZeroServeEndpoints");
        let service = self.find(&Kind::SERVICE, "hello-serve-svc").unwrap();
        let spec = &service["spec"];
        let address = format!("{}:{}", spec["clusterIP"].as_str().unwrap(), spec["ports"][0]["port"]);
        self.until("the node's proxy", || get(&address).ok());
        address
    }

    pub fn cluster_names(&self) -> Vec<String> {
        self.list(&Kind::RAY_CLUSTER).iter().map(name_of).collect()
    }
}

#[test]
fn the_services_page_takes_a_bad_edit_back_and_loses_no_request_through_an_upgrade_and_its_undo() {
    let lab = Lab::new("serve");
    let mut reader = Reader::open(&lab, "services.md").substituting(IMAGE, SERVE_IMAGE);
    reader.follow_until("Change the application's config");
    reader.assert_saved_sample("service.yaml");
    let address = lab.until_serving();
    let requests = Requests::to(&address);
    let first = lab.cluster_names();
    lab.until_true("the first answers", || requests.all_say("Hello"));
    crate::dashboards::assert_closed(&lab, "hello");
    assert_eq!(lab.metric("kuberay_service_condition_ready{"), 1.0);

    lab.edit_service(json!({"serveConfigV2": "applications: [{name: hello, import_path: 'no colon'}]"}));
    lab.until_condition("Ready", "Its Pods take requests. RayCluster");
    assert_contains(
        lab.rayprism(&["explain", "rayservice/hello"]),
        "Ray refuses the Serve config: 1 validation error",
    );
    reader.follow_until("A config that fails is taken back");
    lab.until_true("the edit", || requests.all_say("Welcome"));
    requests.assert_none_failed(&["Hello", "Welcome"]);

    reader.follow_until("Upgrade the cluster");
    let requests = Requests::to(&address);
    lab.until_true("the config that ran", || requests.all_say("Welcome"));
    assert_eq!(lab.cluster_names(), first);
    assert_contains(json!(lab.events("ConfigTakenBack")), "no attribute 'capitalize'");
    let back = lab.try_rayprism(&["check", "--rollback", "-n", &lab.namespace]);
    assert_contains(String::from_utf8(back.stdout).unwrap(), "has been taken back");
    assert!(!lab.events("ApplicationDown").is_empty());
    assert_contains(lab.scrape("/metrics").unwrap(), r#"reason="ConfigTakenBack"} 0"#);

    reader.follow_until("Wait for the new cluster");
    lab.until_condition("UpgradeInProgress", "True BothActivePendingClustersExist");
    let back = lab.try_rayprism(&["check", "--rollback", "-n", &lab.namespace]);
    assert_contains(String::from_utf8(back.stdout).unwrap(), "hello: it is being upgraded");

    // The old cluster is still there, so only draining can have moved the connection.
    reader.follow_until("Undo the upgrade");
    lab.until_true("the kept connection to move", || requests.all_say("Upgraded"));

    // The test need not wait a whole minute for the second cluster to go.
    lab.edit_service(json!({"rayClusterDeletionDelaySeconds": 0}));
    reader.follow_to_end();
    lab.until_true("the second cluster to go", || {
        lab.cluster_names() == first && requests.all_say("Welcome")
    });
    requests.assert_none_failed(&["Upgraded", "Welcome"]);
    assert_eq!(lab.events("CreatedRayCluster").len(), 2);
    assert_eq!(lab.events("FailedToDrainRayCluster"), [] as [Value; 0]);

    lab.kubectl(&["delete", "rayservice", "hello"]);
    assert!(lab.cluster_names().is_empty());
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_broken_application_gets_no_request_and_an_upgrade_outlasts_its_operator() {
    let mut lab = Lab::alone("serve-kills");
    lab.start_operator(&[]);
    lab.apply(&lab.sample_service(head_only()));
    let requests = Requests::to(&lab.until_serving());
    let first = lab.cluster_names();

    lab.edit_service(on_new_cluster(
        json!({"serveConfigV2": config(json!(7)).to_string()}),
        "2",
    ));
    lab.until_condition("UpgradeInProgress", "DEPLOY_FAILED");
    lab.until_condition("UpgradeInProgress", "'int' object has no attribute 'capitalize'");
    requests.assert_none_failed(&["One"]);

    // The operator is killed after each change that can be seen, and once between the status and the Services.
    lab.edit_service(on_new_cluster(greeting("two"), "3"));
    let mut seen = Value::Null;
    let mut kills = 0;
    let mut kill_at_each_step = |lab: &mut Lab, is_done: &dyn Fn(&Lab) -> bool| {
        let deadline = Instant::now() + Duration::from_secs(600);
        while !is_done(lab) {
            assert!(Instant::now() < deadline, "the upgrade is stuck: {seen:#}");
            let status = lab.service_status();
            let roles = ["activeServiceStatus", "pendingServiceStatus"].map(|role| &status[role]);
            let labels = lab
                .pods("head")
                .iter()
                .map(|head| head["metadata"]["labels"].clone())
                .collect::<Value>();
            let selectors = lab
                .list(&Kind::SERVICE)
                .iter()
                .map(|service| service["spec"]["selector"].clone())
                .collect::<Value>();
            let marks = lab
                .list(&Kind::RAY_CLUSTER)
                .iter()
                .map(|cluster| cluster["metadata"]["annotations"].clone())
                .collect::<Value>();
            let step = json!([
                roles.map(|service| &service["rayClusterName"]),
                labels,
                selectors,
                marks
            ]);
            if std::mem::replace(&mut seen, step) != seen {
                lab.spawn_operator(&[]);
                kills += 1;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    };
    lab.call_absent_webhook("UPDATE", "", "services");
    kill_at_each_step(&mut lab, &|lab| {
        lab.service_status()["activeServiceStatus"]["rayClusterName"] != first[0]
    });
    lab.start_operator(&[]);
    lab.for_a_while(12, "the old cluster serves", || lab.cluster_names().contains(&first[0]));
    requests.assert_none_failed(&["One"]);
    lab.kubectl(&["delete", "validatingwebhookconfiguration", &lab.namespace]);
    kill_at_each_step(&mut lab, &|lab| {
        lab.cluster_names().len() == 1 && requests.all_say("Two")
    });
    println!("the operator was killed {kills} times");
    requests.assert_none_failed(&["One", "Two"]);
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_worker_without_wget_serves_under_token_auth_and_after_a_suspension() {
    let lab = Lab::new("serve-workers");
    let mut cluster = with_workers(1);
    cluster["authOptions"] = json!({"mode": "token"});
    let mut on_worker = config(json!("one"));
    on_worker["applications"][0]["deployments"][0]["ray_actor_options"]["num_cpus"] = json!(0.1);
    let spec = json!({"serveConfigV2": on_worker.to_string(), "excludeHeadPodFromServeSvc": true});
    lab.apply(&lab.sample_service(cluster).with(spec));
    assert_eq!(get(&lab.until_serving()).unwrap(), "One");
    assert_eq!(lab.service_status()["numServeEndpoints"], 1);
    assert_eq!(lab.pods("head")[0]["metadata"]["labels"]["ray.io/serve"], "false");
    assert!(
        !lab.command("kubectl")
            .args(["exec", &lab.head(), "--", "which", "wget"])
            .status()
            .unwrap()
            .success()
    );

    lab.edit_service(json!({"suspend": true}));
    lab.until_condition("Suspended", "True SuspendComplete");
    assert!(lab.cluster_names().is_empty() && lab.find(&Kind::SERVICE, "hello-serve-svc").is_none());

    on_worker["proxy_location"] = json!("HeadOnly");
    // With no version, every probe is a command.
    let cluster = json!({"rayVersion": null, "authOptions": null});
    let spec = json!({
        "serveConfigV2": on_worker.to_string(),
        "excludeHeadPodFromServeSvc": false,
        "rayClusterConfig": cluster,
        "suspend": false,
    });
    lab.edit_service(spec);
    assert_eq!(get(&lab.until_serving()).unwrap(), "One");
    lab.until_true("the worker to be ready", || {
        lab.list(&Kind::RAY_CLUSTER)[0]["status"]["readyWorkerReplicas"] == 1
    });
    assert_eq!(lab.service_status()["numServeEndpoints"], 1);
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_service_that_cannot_start_says_why() {
    let lab = Lab::new("serve-stuck");
    let mut service = lab.sample_service(head_only());
    let mut bad_image = head_only();
    head_pod(&mut bad_image)["containers"][0]["image"] = json!("localhost:1/missing:1");
    for (cluster, cause) in [
        (bad_image, "cannot pull the image localhost:1/missing:1"),
        (unschedulable(head_only()), "cannot be scheduled"),
        (head_only(), "its image lacks ray[serve]"),
    ] {
        service["spec"]["rayClusterConfig"] = cluster;
        lab.apply(&service);
        lab.until_condition("Ready", cause);
    }
}

#[test]
#[ignore = "long: make test-long runs it"]
fn requests_move_in_steps_through_a_real_gateway() {
    let mut lab = Lab::alone("serve-gateway");
    let crds = std::env::var("GATEWAY_API_CRDS").unwrap();
    lab.kubectl(&["apply", "--server-side", "-f", &crds]);
    let class = json!({
        "apiVersion": "gateway.networking.k8s.io/v1",
        "kind": "GatewayClass",
        "metadata": {"name": "traefik"},
        "spec": {"controllerName": "traefik.io/gateway-controller"},
    });
    lab.until_true("the Gateway API", || lab.try_apply(&class, &[]).status.success());
    let flags = [
        "--entrypoints.web.address=127.0.0.1:8088",
        "--providers.kubernetesgateway",
        "--global.checknewversion=false",
    ];
    let _traefik = Process(lab.command("traefik").args(flags).spawn().unwrap());
    lab.start_operator(&[]);

    let options =
        json!({"maxSurgePercent": 50, "stepSizePercent": 25, "intervalSeconds": 5, "gatewayClassName": "traefik"});
    let strategy = json!({"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options});
    let mut cluster = with_workers(0);
    cluster["enableInTreeAutoscaling"] = json!(true);
    cluster["autoscalerOptions"] = json!({"resources": {"requests": {"cpu": "50m"}}});
    let mut service = lab.sample_service(cluster).with(json!({"upgradeStrategy": strategy}));
    service["metadata"]["annotations"] = json!({keys::GATEWAY_PORT: "8088", keys::PROMOTION_PROBE: "path: /"});
    lab.apply(&service);
    lab.until_condition("Ready", "True");
    lab.until("the Gateway", || get("127.0.0.1:8088").ok());
    let requests = Requests::to("127.0.0.1:8088");
    let first = lab.cluster_names();
    let share = |lab: &Lab| {
        lab.service_status()["pendingServiceStatus"]["trafficRoutedPercent"]
            .as_u64()
            .unwrap_or(0)
    };

    lab.edit_service(on_new_cluster(
        json!({"serveConfigV2": config(json!(7)).to_string()}),
        "2",
    ));
    lab.until_condition("UpgradeInProgress", "DEPLOY_FAILED");
    requests.assert_none_failed(&["One"]);

    // Half-way there, the operator restarts, and the spec goes back.
    lab.edit_service(greeting("two"));
    lab.until_true("half of the requests", || share(&lab) >= 50);
    lab.start_operator(&[]);
    let mut original = greeting("one");
    original["rayClusterConfig"] = json!({"headGroupSpec": {"template": {"metadata": null}}});
    lab.edit_service(original);
    lab.until_condition("RollbackInProgress", "True");
    lab.until_true("the rollback", || {
        lab.cluster_names() == first && requests.all_say("One")
    });
    requests.assert_none_failed(&["One", "Two"]);

    lab.edit_service(on_new_cluster(greeting("three"), "3"));
    lab.until_true("the old cluster to go", || {
        !lab.cluster_names().contains(&first[0]) && requests.all_say("Three")
    });
    requests.assert_none_failed(&["One", "Three", "Two"]);
}
