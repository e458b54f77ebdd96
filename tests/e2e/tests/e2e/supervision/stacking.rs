//! Two teams' policies, in two languages, act on one job without knowing of each other.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rayprism_api::object::Kind;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::hook::Hook;
use crate::lab::{Lab, record, stdout};
use crate::manifests::*;
use crate::paths::{binary, workspace};

const TOKEN: &str = "not-a-secret";
/// The job whose first attempt fails.
const RETRIED: &str = "httpmode";
const WRITE: &str = "echo done >/checkpoints/result";
const FAIL_AND_RESUME: &str = "test -e /checkpoints/step || { echo 7 >/checkpoints/step; exit 1; }; \
                               echo resumed at $(cat /checkpoints/step) >/checkpoints/result";

#[test]
fn a_python_notifier_and_a_rust_checkpoint_volume_both_act_on_a_job_in_each_mode() {
    let notifier = build_python_policy("notify");
    let lab = Lab::new("stacked");
    let hook = Hook::start();
    install_notifier(&lab, notifier.path(), &hook);
    install_checkpoints(&lab);

    // Two heads can start at once. The job with two attempts takes as long as two of the others.
    start_job(&lab, "HTTPMode", FAIL_AND_RESUME);
    for mode in MODES.into_iter().filter(|mode| *mode != "HTTPMode") {
        let name = start_job(&lab, mode, WRITE);
        if mode == "InteractiveMode" {
            lab.supervised_job_in(&name, "Waiting");
            lab.submit_by_hand(&name, WRITE);
        }
        assert_both_have_acted(&lab, &hook, &name, "done\n");
    }
    let retried = assert_both_have_acted(&lab, &hook, RETRIED, "resumed at 7\n");
    assert_eq!(record(&retried)["number"], 2);
    assert_eq!(retried["status"]["failed"], 1);
    assert_eq!(hook.requests().len(), MODES.len(), "{:#?}", hook.requests());

    // The claims have outlived their clusters, and go with their jobs.
    let claims = Kind::new("v1", "PersistentVolumeClaim");
    lab.until_no_cluster();
    assert_eq!(lab.list(&claims).len(), MODES.len());
    lab.kubectl(&["delete", "rayjobs", "--all", "--timeout=60s"]);
    lab.soon_true("the claims to go", || lab.list(&claims).is_empty());
}

/// Builds an example of the Python SDK as its reader would. That also leaves the compiled code in the cache.
fn build_python_policy(example: &str) -> NamedTempFile {
    // A compiler would starve other tests' Ray Pods until those time out.
    let lab = Lab::alone("python-build");
    lab.rayprism(&["policy", "new", "Example", "--lang", "python"]);
    let project = lab.folder.path().join("Example");
    let source = workspace().join("guests/python/examples").join(example).join("app.py");
    fs::copy(source, project.join("app.py")).unwrap();
    let mut build = lab.command(binary());
    stdout(build.args(["policy", "build"]).current_dir(&project).output().unwrap());

    let component = NamedTempFile::with_suffix(".wasm").unwrap();
    fs::copy(project.join("dist/policy.wasm"), &component).unwrap();
    component
}

fn install_notifier(lab: &Lab, component: &Path, hook: &Hook) {
    let token = format!("--from-literal=token={TOKEN}");
    lab.kubectl(&["create", "secret", "generic", "hook-login", &token]);
    let flags = [
        &format!("--name={}", lab.mode_name("notify")),
        &format!("--endpoint=hook={}/events", hook.url),
        "--endpoint-secret=hook=hook-login",
    ];
    stdout(lab.try_install_policy(component, &flags));
}

fn install_checkpoints(lab: &Lab) {
    let config = json!({"storageClassName": lab.namespace, "accessMode": "ReadWriteOnce"});
    fs::write(lab.folder.path().join("checkpoints.yaml"), config.to_string()).unwrap();
    let flags = ["--config=checkpoints.yaml", "--allow-kind=v1/PersistentVolumeClaim"];
    stdout(lab.try_install_policy(&policy_component("checkpoint-volume"), &flags));
}

/// Creates a job that asks for a checkpoint volume, and returns its name.
fn start_job(lab: &Lab, mode: &str, entrypoint: &str) -> String {
    let name = mode.to_lowercase();
    provide_volume(lab, &name);
    let backoff_limit = u32::from(name == RETRIED);
    lab.apply(
        &job(&name, mode, entrypoint, head_only())
            .with(json!({"shutdownAfterJobFinishes": true, "backoffLimit": backoff_limit}))
            .annotated("checkpoint.example/size", "1Gi"),
    );
    name
}

/// Does a provisioner's work, since the local cluster has none.
fn provide_volume(lab: &Lab, job: &str) {
    let folder = volume_folder(lab, job);
    fs::create_dir(&folder).unwrap();
    fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
    lab.apply(&json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": lab.mode_name(job)},
        "spec": {
            "storageClassName": lab.namespace,
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": folder},
            "claimRef": {"namespace": lab.namespace, "name": format!("{job}-checkpoints")},
        },
    }));
}

fn volume_folder(lab: &Lab, job: &str) -> PathBuf {
    lab.folder.path().join(format!("{job}-volume"))
}

/// Returns the job once it has succeeded, with `result` on its volume and its end announced.
#[track_caller]
fn assert_both_have_acted(lab: &Lab, hook: &Hook, name: &str, result: &str) -> Value {
    let job = lab.supervised_job_in(name, "Complete");
    let written = fs::read_to_string(volume_folder(lab, name).join("result"));
    assert_eq!(written.unwrap(), result);

    assert_eq!(lab.output(name, "notified"), "true");
    let requests = hook.requests();
    let request = requests.iter().find(|request| request.body["job"] == name);
    let request = request.unwrap_or_else(|| panic!("no call is about {name}: {requests:#?}"));
    let uid = job["metadata"]["uid"].as_str().unwrap();
    let key = format!("{uid}/{}/ended", lab.mode_name("notify"));
    assert_eq!(request.first_line, "POST /events HTTP/1.1");
    assert_eq!(request.headers["idempotency-key"], key);
    assert_eq!(request.headers["authorization"], format!("Bearer {TOKEN}"));
    assert_eq!(request.body["namespace"], lab.namespace);
    assert_eq!(request.body["phase"], "Complete");
    job
}
