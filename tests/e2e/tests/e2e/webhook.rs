//! The validating webhook, on two replicas that the API server is pointed at in turn.

use std::fs::File;

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, Process, assert_contains, free_port, stdout};
use crate::manifests::*;
use crate::manual::Reader;
use crate::paths::binary;
use crate::policies::{EVIL, evil, images};

fn start_replica(lab: &Lab, port: u16) -> Process {
    let log = File::options()
        .create(true)
        .append(true)
        .open(lab.folder.path().join("operator.log"))
        .unwrap();
    let mut command = lab.command(binary());
    command.args([
        "operator",
        "--watch-namespace",
        &lab.namespace,
        "--metrics-addr=0",
        "--health-probe-bind-address=0",
    ]);
    command.args([
        "--webhook",
        &lab.namespace,
        "--webhook-addr",
        &format!("127.0.0.1:{port}"),
    ]);
    Process(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
}

/// As the chart's, but with one replica's address, and no match conditions to spare the operator any request.
fn point_at(lab: &Lab, port: u16) {
    let webhook = json!({
        "name": "workloads.rayprism.dev",
        "clientConfig": {"url": format!("https://127.0.0.1:{port}/validate")},
        "rules": [{
            "apiGroups": ["ray.io"],
            "apiVersions": ["v1"],
            "resources": ["rayjobs", "rayclusters"],
            "operations": ["CREATE", "UPDATE"],
        }],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": lab.namespace}},
        "failurePolicy": "Ignore",
        "timeoutSeconds": 3,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let Kind { api_version, kind } = Kind::WEBHOOK_CONFIGURATION;
    lab.apply(
        &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": lab.namespace}, "webhooks": [webhook]}),
    );
}

/// What kubectl says, if the API server would refuse the object.
pub fn refusal(lab: &Lab, object: &Value) -> Option<String> {
    let output = lab.try_apply(object, &["--dry-run=server"]);
    (!output.status.success()).then(|| String::from_utf8(output.stderr).unwrap())
}

fn bad_job() -> Value {
    job("bad", "K8sJobMode", "true", evil())
}

#[track_caller]
fn assert_each_cause_is_given(lab: &Lab) {
    let causes = [
        (bad_job(), EVIL),
        (
            cluster("bad", evil()),
            "spec.headGroupSpec.template.spec.containers[0].image",
        ),
        (
            job("host", "HTTPMode", "true", head_only()).with(json!({"backoffLimit": -1})),
            "spec.backoffLimit: must not be negative",
        ),
        (
            job_on_shared("mode", "SidecarMode", "true"),
            "the submitter runs in the head Pod",
        ),
        (
            job("custom", "StagedMode", "true", head_only()),
            "staged.example/command",
        ),
    ];
    for (object, cause) in causes {
        // A replica that has just started admits what it cannot yet judge.
        let said = lab.until(cause, || refusal(lab, &object));
        assert!(said.contains("denied the request") && said.contains(cause), "{said}");
    }
}

#[test]
fn the_policies_page_caps_gpus() {
    let lab = Lab::without_operator("policies-page");
    let port = free_port();
    point_at(&lab, port);
    let _replica = start_replica(&lab, port);
    let invalid = job("probe", "HTTPMode", "true", head_only()).with(json!({"backoffLimit": -1}));
    lab.until("the webhook", || refusal(&lab, &invalid));

    Reader::open(&lab, "policies.md").follow_to_end();
    lab.kubectl(&["delete", "raypolicy", "gpu-cap"]);
    lab.kubectl(&["delete", "validatingwebhookconfiguration", &lab.namespace]);
}

#[test]
fn a_bad_job_is_refused_on_either_replica_through_a_renewal_and_nothing_is_when_both_are_down() {
    let lab = Lab::without_operator("admission");
    let first = free_port();
    let second = free_port();
    point_at(&lab, first);
    let leader = start_replica(&lab, first);
    lab.apply_policy("images", images());
    lab.apply_mode(
        "StagedMode",
        json!({"source": {"file": component("staged")}, "config": {"volume": {"emptyDir": {}}}}),
    );
    assert_each_cause_is_given(&lab);
    let standby = start_replica(&lab, second);

    let secret = format!("{}-tls", lab.namespace);
    let certificate = || lab.find(&Kind::SECRET, &secret).unwrap()["data"]["tls.crt"].take();
    let old = certificate();
    lab.kubectl(&[
        "annotate",
        "secret",
        &secret,
        "--overwrite",
        "rayprism.dev/renew-at=2020-01-01T00:00:00Z",
    ]);
    lab.until_true("a new certificate", || certificate() != old);
    lab.for_a_while(5, "the job is refused", || refusal(&lab, &bad_job()).is_some());

    // With the bundle emptied, the replicas put back only the new certificate, so only that can be what they serve.
    let empty = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]).to_string();
    lab.kubectl(&[
        "patch",
        "validatingwebhookconfiguration",
        &lab.namespace,
        "--type=json",
        "-p",
        &empty,
    ]);
    let bundle = || {
        lab.find(&Kind::WEBHOOK_CONFIGURATION, &lab.namespace).unwrap()["webhooks"][0]["clientConfig"]["caBundle"]
            .take()
    };
    lab.until_true("the bundle", || bundle() == certificate());
    assert_each_cause_is_given(&lab);
    // The leader is frozen, and has its Lease for a while yet, so whoever answers is a standby.
    point_at(&lab, second);
    let signal = |name: &str| {
        stdout(
            lab.command("kill")
                .args([name, &leader.0.id().to_string()])
                .output()
                .unwrap(),
        )
    };
    signal("-STOP");
    assert_each_cause_is_given(&lab);
    assert_eq!(lab.operator_log().matches("\"leading\"").count(), 1);
    signal("-CONT");

    // The standby loads a policy after the leader has reported it, and must not admit a job in between.
    let mut nightly = head_only();
    nightly["headGroupSpec"]["template"]["spec"]["containers"][0]["image"] = json!("rayproject/ray:nightly");
    lab.apply_policy("tags", builtin("Images", json!({"forbiddenTags": ["nightly"]})));
    let said = refusal(&lab, &job("nightly", "HTTPMode", "true", nightly));
    assert_contains(said.unwrap_or_default(), "RayPolicy tags");

    // A job that breaks a new rule can still be labelled, suspended and deleted, but not made worse.
    let good =
        job("good", "HTTPMode", "true", unschedulable(head_only())).with(json!({"shutdownAfterJobFinishes": true}));
    lab.apply(&good);
    lab.head();
    lab.apply_policy("team", builtin("Require", json!({"labels": ["team", "owner"]})));
    lab.until("the new rule", || {
        refusal(&lab, &job("new", "HTTPMode", "true", head_only()))
    });
    assert_contains(
        refusal(&lab, &good.clone().with(json!({"rayClusterSpec": evil()}))).unwrap(),
        EVIL,
    );
    let relabelled = lab.try_apply(&good.clone().annotated("note", "unrelated"), &[]);
    assert_contains(String::from_utf8_lossy(&relabelled.stderr), "Warning: RayPolicy team");
    stdout(relabelled);
    let too_late = lab.try_apply(&good.clone().with(json!({"jobId": "another"})), &["--dry-run=server"]);
    assert_contains(
        String::from_utf8_lossy(&too_late.stderr),
        "Warning: The edit to spec.jobId has no effect",
    );
    lab.kubectl(&["label", "rayjob", "good", "owner=one-of-the-two"]);
    lab.apply(&good.with(json!({"suspend": true, "rayClusterSpec": evil()})));
    lab.until_true("its cluster to go", || lab.list(&Kind::RAY_CLUSTER).is_empty());
    lab.kubectl(&["delete", "rayjob", "good"]);

    drop((leader, standby));
    lab.apply(&list([bad_job(), cluster("bad", evil())]));
    lab.kubectl(&["delete", "raycluster", "bad"]);
    let _alone = start_replica(&lab, first);
    assert_contains(&lab.job_in("bad", "ValidationFailed")["status"]["message"], EVIL);
    lab.kubectl(&["delete", "validatingwebhookconfiguration", &lab.namespace]);
}
