//! When a job starts, waits, is suspended and gives up.

use jiff::Timestamp;
use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of, record};
use crate::manifests::*;

const START_WHEN: &str = "rayprism.dev/startWhen";
pub const FAIL_FAST: &str = "rayprism.dev/failFastSeconds";

/// A cluster takes longer to start than all of this takes to run, so the sidecar's job lends its own to the rest.
#[test]
fn jobs_start_and_stop_as_their_settings_say_on_a_cluster_that_is_never_ready() {
    let lab = Lab::new("controls");
    let owner = format!("1st.{}", "x".repeat(59));
    lab.apply(&sidecar_job_with_mounts(&lab, &owner).annotated(START_WHEN, "MinWorkers"));
    let cluster = lab.job_running(&owner)["status"]["rayClusterName"].take();
    lab.until_logged(&owner, "mounted");
    let in_sidecar = [
        "exec",
        &lab.head(),
        "-c",
        "ray-job-submitter",
        "--",
        "sh",
        "-c",
        "echo $OWN; cat /own/run.sh",
    ];
    assert_eq!(lab.kubectl(&in_sidecar), "variable\necho mounted");
    assert_eq!(
        lab.pods("head")[0]["spec"]["containers"][1]["resources"],
        json!({"requests": {"cpu": "120m"}})
    );
    lab.until_true("the job's Service", || lab.list(&Kind::SERVICE).len() == 2);

    let on_cluster = |name: &str, mode: &str, entrypoint: &str| {
        let selector = json!({"clusterSelector": {"ray.io/cluster": cluster}});
        job_on_shared(name, mode, entrypoint)
            .with(selector)
            .annotated(START_WHEN, "Head")
    };
    start_with_enough_workers(&lab, cluster.as_str().unwrap(), &on_cluster);
    suspend_and_keep_the_cluster(&lab, &on_cluster);
    retry_under_a_new_id(&lab, &on_cluster);

    let rollback = String::from_utf8(lab.try_rayprism(&["check", "--rollback", "-n", &lab.namespace]).stdout).unwrap();
    for finding in [
        "over 47 characters",
        "submitterPodTemplate",
        "startWhen",
        "backoffLimit in InteractiveMode",
        "suspend with",
    ] {
        assert_contains(&rollback, finding);
    }
    lab.release();
    lab.job_succeeds(&owner);
}

/// Its `working_dir` is on the head's volume, and its second group fits no node.
fn sidecar_job_with_mounts(lab: &Lab, name: &str) -> Value {
    lab.kubectl(&["create", "configmap", "code", "--from-literal=run.sh=echo mounted"]);
    let volume = |name| json!([{"name": name, "configMap": {"name": "code"}}]);
    let mut spec = with_workers(1);
    let mut spare = unschedulable(with_workers(1))["workerGroupSpecs"][0].take();
    spare["groupName"] = json!("spare");
    spec["workerGroupSpecs"][0]["minReplicas"] = json!(1);
    spec["workerGroupSpecs"].as_array_mut().unwrap().push(spare);
    head_pod(&mut spec)["volumes"] = volume("code");
    head_pod(&mut spec)["containers"][0]["volumeMounts"] = json!([{"name": "code", "mountPath": "/code"}]);
    let container = json!({
        "name": "submitter",
        "image": IMAGE,
        "resources": {"requests": {"cpu": "120m"}},
        "env": [{"name": "OWN", "value": "variable"}],
        "volumeMounts": [{"name": "own", "mountPath": "/own"}],
    });
    let template = json!({"spec": {"containers": [container], "volumes": volume("own")}});
    let fields = json!({"runtimeEnvYAML": "working_dir: /code", "submitterPodTemplate": template});
    job(name, "SidecarMode", &format!("sh run.sh; {UNTIL_RELEASED}"), spec).with(fields)
}

type OnCluster<'a> = &'a dyn Fn(&str, &str, &str) -> Value;

fn start_with_enough_workers(lab: &Lab, cluster: &str, on_cluster: OnCluster) {
    let need_spare = |count: u8| {
        let patch = json!([{"op": "replace", "path": "/spec/workerGroupSpecs/1/minReplicas", "value": count}]);
        lab.kubectl(&["patch", "raycluster", cluster, "--type=json", "-p", &patch.to_string()]);
    };
    need_spare(1);
    let longest = "y".repeat(63);
    let small = json!({"spec": {"containers": [{"name": "submitter", "resources": {"requests": {"cpu": "150m"}}}]}});
    lab.apply(&list([
        on_cluster("all", "HTTPMode", "true").annotated(START_WHEN, "AllWorkers"),
        on_cluster("fewest", "HTTPMode", "true").annotated(START_WHEN, "MinWorkers"),
        on_cluster(&longest, "K8sJobMode", "true").with(json!({"submitterPodTemplate": small})),
    ]));
    lab.job_succeeds(&longest);
    assert_eq!(lab.job("fewest")["status"]["jobDeploymentStatus"], "Initializing");
    need_spare(0);
    lab.job_succeeds("fewest");
    assert_eq!(
        lab.job_saying("all", "cannot be scheduled")["status"]["jobDeploymentStatus"],
        "Initializing"
    );
    lab.apply(&on_cluster("queued", "HTTPMode", "true").with(json!({"suspend": true})));
}

fn suspend_and_keep_the_cluster(lab: &Lab, on_cluster: OnCluster) {
    let head = lab.head();
    let status_in_ray = |id: &str| lab.ask_ray(&format!("/api/jobs/{id}"))["status"].take();
    lab.apply(&on_cluster("paused", "HTTPMode", UNTIL_RELEASED).with(json!({"jobId": "paused"})));
    lab.job_running("paused");
    lab.until_logged("paused", "started");
    lab.patch("rayjob", "paused", json!({"spec": {"suspend": true}}));
    lab.job_in("paused", "Suspended");
    assert_eq!((status_in_ray("paused"), lab.head()), (json!("STOPPED"), head));
    lab.patch("rayjob", "paused", json!({"spec": {"suspend": false}}));
    let resumed = lab.job_running("paused");
    assert_eq!(
        (&record(&resumed)["number"], &resumed["status"]["failed"]),
        (&json!(2), &json!(0))
    );
    assert_eq!(status_in_ray("paused-2"), "RUNNING");
    assert_contains(lab.rayprism(&["logs", "paused", "--attempt=1"]), "\nstarted\n");
}

fn retry_under_a_new_id(lab: &Lab, on_cluster: OnCluster) {
    lab.apply(&on_cluster("by-hand", "InteractiveMode", "").with(json!({"backoffLimit": 1})));
    lab.submit_as("by-hand", "first", "exit 3");
    let waiting = lab.job_saying("by-hand", "under a new id")["status"].take();
    assert_eq!(
        [&waiting["jobDeploymentStatus"], &waiting["failed"], &waiting["jobId"]],
        [&json!("Waiting"), &json!(1), &Value::Null]
    );
    lab.submit_as("by-hand", "second", "true");
    lab.job_succeeds("by-hand");

    // It is Initializing for longer than it may be Waiting.
    let abandoned = on_cluster("abandoned", "InteractiveMode", "").annotated("rayprism.dev/waitForJobIdSeconds", "3");
    lab.apply(&abandoned.annotated(START_WHEN, "AllWorkers"));
    lab.job_in("abandoned", "Initializing");
    lab.for_a_while(4, "it waits for its cluster", || {
        lab.job("abandoned")["status"]["jobDeploymentStatus"] == "Initializing"
    });
    let released = Timestamp::now().as_second();
    lab.kubectl(&[
        "annotate",
        "--overwrite",
        "rayjob",
        "abandoned",
        &format!("{START_WHEN}=Head"),
    ]);
    let failed = lab.job_fails("abandoned", "SubmissionFailed")["status"].take();
    assert_contains(&failed["message"], "waitForJobIdSeconds (3)");
    assert!(
        failed["endTime"]
            .as_str()
            .unwrap()
            .parse::<Timestamp>()
            .unwrap()
            .as_second()
            >= released + 3
    );
}

#[test]
fn a_cluster_that_cannot_start_fails_fast_with_its_cause_and_one_that_waits_for_a_node_does_not() {
    let lab = Lab::new("fail-fast");
    let with_head = |changes: Value, pod: Value| {
        let mut spec = head_only();
        head_pod(&mut spec)
            .as_object_mut()
            .unwrap()
            .extend(pod.as_object().unwrap().clone());
        head_pod(&mut spec)["containers"][0]
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        spec
    };
    let crash = json!({"command": ["sh", "-c", "exit 7 # in place of ray start"]});
    let variable = json!({"env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "k"}}}]});
    let mount = json!({"volumeMounts": [{"name": "keys", "mountPath": "/keys"}]});
    let volume = json!({"volumes": [{"name": "keys", "secret": {"secretName": "absent"}}]});
    let cases = [
        (
            "image",
            with_head(json!({"image": "Not An Image"}), json!({})),
            "InvalidImageName",
        ),
        (
            "variable",
            with_head(variable, json!({})),
            r#"secret "absent" not found"#,
        ),
        ("volume", with_head(mount, volume), r#"secret "absent" not found"#),
        ("restarted", with_head(crash.clone(), json!({})), "exited with code 7"),
        (
            "replaced",
            with_head(crash, json!({"restartPolicy": "Never"})),
            "exited with code 7",
        ),
    ];
    lab.apply_mode(
        "InteractiveMode",
        builtin("InteractiveMode", json!({"failFastSeconds": 2})),
    );
    for ((name, spec, _), mode) in
        cases
            .iter()
            .zip(["SidecarMode", "K8sJobMode", "HTTPMode", "InteractiveMode", "HTTPMode"])
    {
        let job = job(name, mode, "true", spec.clone()).with(json!({"shutdownAfterJobFinishes": true}));
        lab.apply(&if mode == "InteractiveMode" {
            job
        } else {
            job.annotated(FAIL_FAST, "2")
        });
    }
    lab.apply(&job("pending", "HTTPMode", "true", unschedulable(head_only())).annotated(FAIL_FAST, "2"));
    for (name, _, cause) in cases {
        let message = lab.job_fails(name, "SubmissionFailed")["status"]["message"].take();
        assert_contains(message.as_str().unwrap(), cause);
        assert_contains(message, "failFastSeconds (2)");
    }
    assert_eq!(lab.job("pending")["status"]["jobDeploymentStatus"], "Initializing");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_sidecar_runs_only_in_a_head_that_is_on_record() {
    let mut lab = Lab::new("on-record");
    lab.call_absent_webhook("UPDATE", "ray.io", "rayclusters/status");
    let mut spec = head_only();
    head_pod(&mut spec)["nodeName"] = json!(lab.kubectl(&["get", "nodes", "-o=jsonpath={.items[0].metadata.name}"]));
    lab.apply(&job("once", "SidecarMode", "true", spec));
    let first = lab.head();
    lab.for_a_while(8, "the head has no node", || {
        lab.pods("head")[0]["spec"]["nodeName"].is_null()
    });

    lab.kill_operator();
    lab.kubectl(&["delete", "pod", &first]);
    lab.kubectl(&["delete", "validatingwebhookconfiguration", &lab.namespace]);
    lab.start_operator(&[]);
    let head = lab.job_succeeds("once")["status"]["rayClusterStatus"]["head"]["podName"].take();
    assert_eq!(
        Vec::from_iter(lab.pods("head").iter().map(name_of)),
        [head.as_str().unwrap()]
    );
    assert_eq!(lab.ask_ray("/api/jobs/").as_array().unwrap().len(), 1);
}
