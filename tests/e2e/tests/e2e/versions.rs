//! The oldest Ray that is supported, the one that the other tests use, and the newest.

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of};
use crate::logs;
use crate::manifests::*;
use crate::manual::Reader;
use crate::modes::container_state;
use crate::supervision::activity;

const SAY_VERSIONS: &str = concat!(
    "python -c 'import ray, sys; ray.init(); ",
    r#"print("Ray", ray.__version__, "on Python %d.%d" % sys.version_info[:2])'"#
);

#[test]
fn the_ray_versions_page_runs_ray_2_61_which_gets_a_token_unasked() {
    let lab = Lab::new("newest-ray");
    Reader::open(&lab, "ray-versions.md").follow_to_end();
    lab.job_succeeds("version");
    let sidecar = container_state(&lab.pods("head")[0], "ray-job-submitter");
    assert_eq!(sidecar["terminated"]["reason"], "Completed");
    assert_contains(
        lab.kubectl(&["logs", &lab.head(), "-c", "ray-job-submitter"]),
        "Ray 2.61.0",
    );
    assert_wants_token(&lab);
}

fn assert_wants_token(lab: &Lab) {
    let curl = [
        "curl",
        "-s",
        "-o/dev/null",
        "-w%{http_code}",
        "http://127.0.0.1:8265/api/jobs/",
    ];
    assert_eq!(lab.kubectl(&[&["exec", &lab.head(), "--"], &curl[..]].concat()), "401");
}

#[test]
fn every_mode_runs_and_logs_are_whole_on_ray_2_9_with_python_3_8() {
    run_on("2.9.0", "3.8");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn every_mode_runs_and_logs_are_whole_on_ray_2_55() {
    run_on("2.55.0", "3.11");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn every_mode_runs_and_logs_are_whole_on_ray_2_61() {
    run_on("2.61.0", "3.11");
}

/// A cluster takes longer to start than all of this takes to run, so the sidecar's job lends its own to the rest.
fn run_on(ray: &str, python: &str) {
    let lab = Lab::new(&format!("ray-{}", ray.replace('.', "-")));
    let said = format!("Ray {ray} on Python {python}\n");
    let mut spec: Value = serde_json::from_str(&with_workers(1).to_string().replace("2.55.0", ray)).unwrap();
    use_own_account_and_secrets(&lab, &mut spec, ray);
    lab.apply(&job(
        "sidecar",
        "SidecarMode",
        &format!("{SAY_VERSIONS}; {UNTIL_RELEASED}"),
        spec,
    ));
    let cluster = lab.job_running("sidecar")["status"]["rayClusterName"].take();
    let on_cluster = |name: &str, mode: &str, entrypoint: &str| {
        // Two of these clusters leave no room on the node for a submitter of the default size.
        let container = json!({"name": "submitter", "resources": {"requests": {"cpu": "150m"}}});
        let template = (mode == "K8sJobMode").then(|| json!({"spec": {"containers": [container]}}));
        let fields = json!({"clusterSelector": {"ray.io/cluster": cluster}, "submitterPodTemplate": template});
        job_on_shared(name, mode, entrypoint).with(fields)
    };
    let sidecar_log = || lab.kubectl(&["logs", &lab.head(), "-c", "ray-job-submitter"]);
    lab.until_true("the log of a job that still runs", || {
        sidecar_log().contains("started\n")
    });

    let names = ["k8s-job", "http", "interactive"];
    lab.apply(&list(
        names
            .iter()
            .zip(MODES)
            .map(|(name, mode)| on_cluster(name, mode, SAY_VERSIONS)),
    ));
    lab.submit_by_hand("interactive", SAY_VERSIONS);
    for name in names {
        let file = logs::driver_log(lab.job_succeeds(name)["status"]["jobId"].as_str().unwrap());
        let written = lab.kubectl(&["exec", &lab.head(), "-c", "ray", "--", "cat", &file]);
        assert_contains(&written, &said);
        assert_eq!(lab.rayprism(&["logs", name]), written);
    }
    assert_contains(lab.kubectl(&["logs", "job/k8s-job"]), &said);

    let submitter = lab.find(&Kind::JOB, "k8s-job").unwrap()["spec"]["template"]["spec"].take();
    assert_eq!(submitter["serviceAccountName"], "ray");
    assert_eq!(submitter["containers"][0]["envFrom"], Value::Null);
    assert_only_its_own_job_is_followed(&lab, submitter);
    logs::assert_whole_by_each_route(&lab, |name, entrypoint| on_cluster(name, "K8sJobMode", entrypoint));
    activity::a_supervisor_sees_what_ray_is_doing(&lab, on_cluster);

    lab.release();
    // Ray 2.9 may put a driver on a worker, if its job comes before the head's node is on record.
    let worker = name_of(&lab.pods("worker")[0]);
    lab.kubectl(&["exec", &worker, "-c", "ray", "--", "touch", "/tmp/release"]);
    lab.job_succeeds("sidecar");
    assert_eq!(sidecar_log().matches(&said).count(), 1);

    let whole = lab.rayprism(&["logs", "sidecar"]);
    lab.patch("rayjob", "sidecar", json!({"spec": {"shutdownAfterJobFinishes": true}}));
    lab.until_no_cluster();
    assert!(
        whole.ends_with("\nreleased\n") && lab.rayprism(&["logs", "sidecar"]) == whole,
        "{whole}"
    );
    assert_contains(lab.rayprism(&["logs", "k8s-job"]), &said);
}

/// The token is in the middle one of three sources, and overrides both the first one's and the generated one.
fn use_own_account_and_secrets(lab: &Lab, spec: &mut Value, ray: &str) {
    lab.kubectl(&["create", "serviceaccount", "ray"]);
    let secrets = [
        ("stale", "RAY_AUTH_TOKEN=stale"),
        ("auth", "RAY_AUTH_TOKEN=current"),
        ("cloud", "CLOUD_KEY=k"),
    ];
    for (name, entry) in secrets {
        lab.kubectl(&["create", "secret", "generic", name, "--from-literal", entry]);
    }
    let sources: Value = secrets
        .iter()
        .map(|(name, _)| json!({"secretRef": {"name": name}}))
        .collect();
    head_pod(spec)["serviceAccountName"] = json!("ray");
    for group in ["/headGroupSpec", "/workerGroupSpecs/0"] {
        let container = &mut spec.pointer_mut(group).unwrap()["template"]["spec"]["containers"][0];
        container["envFrom"] = sources.clone();
        if ray == "2.61.0" {
            container["env"] = json!([{"name": "RAY_AUTH_MODE", "value": "token"}]);
        }
    }
}

/// Runs a finished job's submitter again: as it was, and for a RayJob with another UID.
fn assert_only_its_own_job_is_followed(lab: &Lab, submitter: Value) {
    let mut stranger = submitter.clone();
    let variables = stranger["containers"][0]["env"].as_array_mut().unwrap();
    let request = json!({"entrypoint": "true", "metadata": {"rayprism.dev/rayjob-uid": "another"}});
    variables
        .iter_mut()
        .find(|variable| variable["name"] == "RAYPRISM_REQUEST_0")
        .unwrap()["value"] = json!(request.to_string());
    let pod = |(name, spec)| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
    lab.apply(&list([("again", submitter), ("stranger", stranger)].map(pod)));

    let end_of = |name| {
        let find = || {
            lab.find(&Kind::POD, name)?
                .pointer("/status/containerStatuses/0/state/terminated")
                .cloned()
        };
        lab.until("the submitter to end", find)
    };
    let again = end_of("again");
    let stranger = end_of("stranger");
    assert_eq!(
        (&again["exitCode"], &stranger["exitCode"]),
        (&json!(0), &json!(1)),
        "{again} {stranger}"
    );
    let id = lab.job("k8s-job")["status"]["jobId"].take();
    assert_contains(
        &stranger["message"],
        &format!("already has a job with the id {}", id.as_str().unwrap()),
    );
}
