//! What an older KubeRay's CRDs, an older Ray's autoscaler and Pod Security make of what the operator writes.

use std::path::PathBuf;

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of};
use crate::manifests::*;
use crate::paths::workspace;

const KINDS: [&str; 3] = ["rayclusters", "rayjobs", "rayservices"];

/// Puts our own CRDs back, however the test ends.
struct Crds<'a>(&'a Lab);

impl Crds<'_> {
    fn install(&self, crd: &Value) {
        let v1 = crd["spec"]["versions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|version| version["name"] == "v1")
            .unwrap();
        let file = self.0.folder.path().join("patch.json");
        std::fs::write(&file, json!({"spec": {"versions": [v1]}}).to_string()).unwrap();
        self.0.kubectl(&[
            "patch",
            "crd",
            &name_of(crd),
            "--type=merge",
            "--patch-file",
            file.to_str().unwrap(),
        ]);
    }
}

impl Drop for Crds<'_> {
    fn drop(&mut self) {
        for crd in ours().iter() {
            self.install(crd);
        }
    }
}

fn ours() -> [Value; 3] {
    let all = rayprism_api::crd::all();
    KINDS.map(|kind| {
        all.iter()
            .find(|crd| crd["spec"]["names"]["plural"] == kind)
            .unwrap()
            .clone()
    })
}

/// Our CRDs, with the rules of KubeRay 1.2's that matter to the operator.
fn like_kuberay_1_2() -> [Value; 3] {
    let mut crds = ours();
    let [cluster, job, service] = crds
        .each_mut()
        .map(|crd| &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]);
    let spec = &mut cluster["spec"]["properties"];
    for group in ["/headGroupSpec/required", "/workerGroupSpecs/items/required"] {
        spec.pointer_mut(group)
            .unwrap()
            .as_array_mut()
            .unwrap()
            .push(json!("rayStartParams"));
    }
    let remove = |properties: &mut Value, field: &str| properties.as_object_mut().unwrap().remove(field).unwrap();
    remove(&mut spec["headGroupSpec"]["properties"], "labels");
    remove(&mut job["status"]["properties"], "conditions");
    remove(&mut job["status"]["properties"], "rayJobInfo");
    remove(&mut service["status"]["properties"], "conditions");
    crds
}

/// Reads KubeRay's real CRDs from each folder `../shared/kuberay-*/crds` that lies beside the repository. Ours stand in
/// for any that a folder lacks.
/// `RAYPRISM_KUBERAY_COPIES` names another folder in the place of `../shared`.
fn stock() -> Vec<[Value; 3]> {
    let shared = std::env::var_os("RAYPRISM_KUBERAY_COPIES").map_or(workspace().join("../shared"), PathBuf::from);
    let mut folders: Vec<_> = std::fs::read_dir(shared)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .collect();
    folders.retain(|folder| folder.join("crds/ray.io_rayclusters.yaml").is_file());
    folders.sort();
    let in_place_of = |own: Value, folder: &PathBuf| {
        let path = folder.join(format!(
            "crds/ray.io_{}.yaml",
            own["spec"]["names"]["plural"].as_str().unwrap()
        ));
        if !path.exists() {
            return own;
        }
        rayprism_api::yaml::documents(&std::fs::read_to_string(path).unwrap())
            .unwrap()
            .remove(0)
    };
    folders
        .iter()
        .map(|folder| ours().map(|own| in_place_of(own, folder)))
        .collect()
}

#[test]
#[ignore = "long: make test-long runs it"]
fn every_kind_gets_its_cluster_and_then_rests_on_each_kuberays_crds() {
    let mut lab = Lab::alone("old-crds");
    lab.start_operator(&[]);
    let crds = Crds(&lab);
    let mut spec = unschedulable(with_workers(1));
    spec["headGroupSpec"]["rayStartParams"] = json!({});
    spec["workerGroupSpecs"][0]["rayStartParams"] = json!({});
    let service_spec = json!({"serveConfigV2": "applications: []", "rayClusterConfig": spec});
    let service =
        json!({"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": "s"}, "spec": service_spec});
    let mut pooled = spec.clone();
    pooled["headGroupSpec"]["labels"] = json!({"zone": "a"});

    for release in [like_kuberay_1_2()].into_iter().chain(stock()) {
        // The probe below asks about the first, which therefore goes last.
        for crd in release.iter().rev() {
            crds.install(crd);
        }
        let schema = |crd: &Value| {
            let v1 = crd["spec"]["versions"]
                .as_array()
                .unwrap()
                .iter()
                .find(|version| version["name"] == "v1")
                .unwrap();
            v1["schema"]["openAPIV3Schema"]["properties"].clone()
        };
        let drops_labels = schema(&release[0])["spec"]["properties"]["headGroupSpec"]["properties"]["labels"].is_null();
        let drops_conditions = schema(&release[2])["status"]["properties"]["conditions"].is_null();
        lab.until_true("the API server to use them", || {
            lab.try_apply(&cluster("probe", pooled.clone()), &["--dry-run=server"])
                .status
                .success()
                != drops_labels
        });

        lab.apply(&list([
            job("j", "HTTPMode", "true", spec.clone()),
            service.clone(),
            pool("p", 1, pooled.clone()),
        ]));
        lab.until_true("three clusters with their Pods", || lab.list(&Kind::POD).len() == 6);
        let writes = || lab.metric(r#"rayprism_api_requests_total{verb="patch""#);
        lab.until_true("the writes to stop", || {
            let before = writes();
            std::thread::sleep(std::time::Duration::from_secs(7));
            writes() == before
        });
        assert_contains(
            lab.rayprism(&["explain", "rayservice/s"]),
            "Waiting for a cluster whose applications run",
        );
        let report = String::from_utf8(lab.try_rayprism(&["check", "-n", &lab.namespace]).stdout).unwrap();
        assert_eq!(
            report.contains("/p: the installed CRD would drop spec.headGroupSpec.labels"),
            drops_labels,
            "{report}"
        );
        assert_eq!(
            report.contains("RayService has no status.conditions"),
            drops_conditions,
            "{report}"
        );
        lab.kubectl(&["delete", "rayjobs,rayservices,rayclusterpools,rayclusters", "--all"]);
        lab.kubectl(&["delete", "pods", "--all"]);
        lab.until_no_cluster();
    }
}

#[test]
#[ignore = "long: make test-long runs it"]
fn the_oldest_rays_autoscaler_adds_a_worker_and_removes_it() {
    let lab = Lab::new("old-autoscaler");
    let mut spec: Value = serde_json::from_str(&with_workers(0).to_string().replace("2.55.0", "2.9.0")).unwrap();
    spec["enableInTreeAutoscaling"] = json!(true);
    spec["autoscalerOptions"] = json!({"idleTimeoutSeconds": 5, "resources": {"requests": {"cpu": "50m"}}});
    let group = &mut spec["workerGroupSpecs"][0];
    group["maxReplicas"] = json!(1);
    group["rayStartParams"] = json!({});
    group["template"]["spec"]["containers"][0]["resources"]["limits"] = json!({"cpu": "1", "memory": "1Gi"});
    let task = "python -c 'import ray, socket; print(ray.get(ray.remote(lambda: socket.gethostname()).remote()))'";
    lab.apply(&job("scaled", "HTTPMode", task, spec));
    assert_contains(lab.ray_log(&lab.job_succeeds("scaled")), "-small-worker-");
    lab.until_true("the idle worker to go", || lab.pods("worker").is_empty());
}

#[test]
fn a_restricted_namespace_admits_every_pod_and_goes_without_waiting_for_redis() {
    let lab = Lab::new("restricted");
    lab.kubectl(&[
        "label",
        "namespace",
        &lab.namespace,
        "pod-security.kubernetes.io/enforce=restricted",
    ]);
    let context = json!({
        "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": true,
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let mut spec = unschedulable(with_workers(1));
    spec["enableInTreeAutoscaling"] = json!(true);
    spec["gcsFaultToleranceOptions"] = json!({"redisAddress": "redis:6379"});
    head_pod(&mut spec)["containers"][0]["securityContext"] = context.clone();
    spec["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["securityContext"] = context;
    let timeout = "ray.io/gcs-ft-deletion-timeout";
    lab.apply(&job("sidecar", "SidecarMode", "true", spec.clone()).annotated(timeout, "3600"));
    lab.apply(&cluster("c", spec).annotated(timeout, "3600"));
    lab.until_true("two heads and their workers", || lab.list(&Kind::POD).len() == 4);

    lab.kubectl(&["delete", "rayjob", "sidecar", "--wait=false"]);
    lab.until_true("the Pod that cleans Redis", || !lab.pods("redis-cleanup").is_empty());
    lab.kubectl(&["delete", "namespace", &lab.namespace, "--wait=false"]);
    lab.until_true("the clusters to go", || lab.list(&Kind::RAY_CLUSTER).is_empty());
}
