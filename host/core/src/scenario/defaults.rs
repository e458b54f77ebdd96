//! What a scenario's manifests may leave out.

use rayprism_api::guest::JobIdSource;
use rayprism_api::job::mode_of;
use rayprism_api::{Json, Kind, Object, RayJob};
use serde_json::{Value, json};

use super::format::Fields;
use super::player::{Guests, UnderTest};
use crate::job::Resolution;

/// The kinds that a scenario is likely to have, and whose objects are in no namespace.
const CLUSTER_SCOPED: [&str; 6] = [
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "StorageClass",
    "ClusterQueue",
];
const SERVE_CONFIG: &str = "applications:\n- name: app\n  import_path: main:app\n";

/// Returns the workload's manifest: what is `written`, over the default of its kind. A job's mode defaults to the one
/// under test.
pub(super) fn workload(written: &Fields, guests: &Guests) -> Result<Value, String> {
    let written = Value::from(written.clone());
    let kind = written["kind"].as_str().unwrap_or("RayJob");
    let spec = match kind {
        "RayJob" => job_spec(&written["spec"], guests),
        "RayCluster" => cluster_spec(),
        "RayService" => json!({"serveConfigV2": SERVE_CONFIG, "rayClusterConfig": cluster_spec()}),
        _ => return Err("workload.kind must be RayJob, RayCluster or RayService".to_owned()),
    };
    let name = written["metadata"]["name"].as_str().unwrap_or("example");
    let metadata = json!({"name": name, "namespace": "default", "uid": format!("uid-{name}")});
    let mut manifest = json!({"kind": kind, "metadata": metadata, "spec": spec});
    json_patch::merge(&mut manifest, &written);
    manifest["apiVersion"] = json!(Kind::RAY_JOB.api_version);
    Ok(manifest)
}

fn job_spec(written: &Value, guests: &Guests) -> Value {
    let job = RayJob {
        spec: written.as_object().map(Json::of).unwrap_or_default(),
        ..RayJob::default()
    };
    let mode = match guests.under_test {
        UnderTest::Mode(name) if written["submissionMode"].is_null() => name.to_owned(),
        _ => mode_of(&job),
    };
    let does_user_submit = match guests.modes.current(&job, &mode) {
        Resolution::Ready { guest, .. } => guest.descriptor().job_id == JobIdSource::User,
        _ => false,
    };
    let mut spec = json!({"submissionMode": mode});
    if !does_user_submit {
        spec["entrypoint"] = json!("python main.py");
    }
    if written["clusterSelector"].is_null() {
        spec["rayClusterSpec"] = cluster_spec();
    }
    spec
}

fn cluster_spec() -> Value {
    let template = |name| {
        let resources = json!({"limits": {"cpu": "1", "memory": "2Gi"}});
        json!({"spec": {"containers": [{"name": name, "image": "rayproject/ray:2.52.0", "resources": resources}]}})
    };
    json!({
        "headGroupSpec": {"template": template("ray-head")},
        "workerGroupSpecs": [{
            "groupName": "workers",
            "replicas": 1,
            "minReplicas": 0,
            "maxReplicas": 4,
            "template": template("ray-worker"),
        }],
    })
}

/// Reads the manifest of an object that a test says exists. It is in `namespace` unless it names another.
pub fn object_of(manifest: &Fields, namespace: &str) -> Result<Object, String> {
    let text = Value::from(manifest.clone()).to_string();
    let mut object: Object = serde_json::from_str(&text).map_err(|error| error.to_string())?;
    if object.kind.api_version.is_empty() || object.kind.kind.is_empty() || object.metadata.name.is_empty() {
        return Err("an object needs apiVersion, kind and metadata.name".to_owned());
    }
    if object.metadata.namespace.is_empty() && !CLUSTER_SCOPED.contains(&&*object.kind.kind) {
        object.metadata.namespace = namespace.to_owned();
    }
    Ok(object)
}
