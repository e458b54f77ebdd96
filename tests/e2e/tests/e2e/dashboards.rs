//! Dashboards are closed by default, and `rayprism connect` gets into them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, Process, assert_contains};
use crate::manifests::*;
use crate::manual::Reader;
use crate::modes::assert_ran_on_worker;

/// Prints the status of a request that has the token from the environment.
const ASK: &str =
    r#"curl -sS -o/dev/null -w '%{http_code}' -H "Authorization: Bearer $RAY_AUTH_TOKEN" "$RAY_ADDRESS/api/jobs/""#;

pub fn pod_named(name: &str, command: &[&str]) -> Value {
    let container = json!({"name": name, "image": IMAGE, "command": command});
    let spec = json!({"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

/// Checks that a Pod in another namespace gets 401 from the only head, and that `connect` gets in by that name.
pub fn assert_closed(lab: &Lab, subject: &str) {
    let [head] = &lab.pods("head")[..] else {
        panic!("there must be one head")
    };
    let url = format!("http://{}:8265/api/jobs/", head["status"]["podIP"].as_str().unwrap());
    let other = lab.neighbour(&format!("beside-{}", lab.namespace));
    other.apply(&pod_named(
        "visitor",
        &["curl", "-sS", "-o/dev/null", "-w%{http_code}", &url],
    ));
    other.until_true("the request", || {
        let phase = other.find(&Kind::POD, "visitor").unwrap()["status"]["phase"].take();
        phase == "Succeeded" || phase == "Failed"
    });
    assert_eq!(other.kubectl(&["logs", "visitor"]), "401");
    assert_eq!(lab.rayprism(&["connect", subject, "--", "sh", "-c", ASK]), "200");
}

fn error_of(lab: &Lab, arguments: &[&str]) -> String {
    let output = lab.try_rayprism(&[&["connect"], arguments].concat());
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// The sample job that the page connects to.
const JOB: &str = "interactive";
/// Runs a command in the laptop's Pod, with the variables that `connect` has set.
const ON_LAPTOP: &str = "kubectl exec laptop -- env $(env | grep ^RAY_)";

/// Gives the test Ray's own command. It runs in a Pod that shares the loopback address with the test.
fn install_ray_command(lab: &Lab) {
    lab.apply(&pod_named("laptop", &["sleep", "infinity"]).with(json!({"hostNetwork": true})));
    let folder = lab.folder.path().join("bin");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("ray"), format!("#!/bin/sh\nexec {ON_LAPTOP} ray \"$@\"\n")).unwrap();
    fs::set_permissions(folder.join("ray"), PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn the_dashboards_page_submits_through_connect_to_a_closed_dashboard() {
    let lab = Lab::new("connect");
    install_ray_command(&lab);
    // Another test's `connect` may have the usual port.
    Reader::open(&lab, "dashboards.md").varying("8265").follow_to_end();

    assert_closed(&lab, JOB);
    assert_connect_carries_uploads_and_exit_codes(&lab);
    assert_connect_explains_its_errors(&lab);

    lab.submit_by_hand(JOB, sample("http")["spec"]["entrypoint"].as_str().unwrap());
    let job = lab.job_succeeds(JOB);
    assert_ran_on_worker(&lab.ray_log(&job), &job);

    assert_connect_serves_until_the_head_is_gone(&lab);
}

fn assert_connect_carries_uploads_and_exit_codes(lab: &Lab) {
    // The upload takes many frames, and the log comes through a websocket of Ray's own.
    let submit = "mkdir /tmp/code; head -c 3000000 /dev/urandom >/tmp/code/data; \
                  ray job submit --working-dir /tmp/code -- wc -c data";
    let on_laptop = format!(r#"{ON_LAPTOP} sh -c "$0""#);
    assert_contains(
        lab.rayprism(&["connect", "rayjob/interactive", "--", "sh", "-c", &on_laptop, submit]),
        "\n3000000 data\n",
    );
    assert_eq!(
        lab.try_rayprism(&["connect", JOB, "--", "sh", "-c", "exit 7"])
            .status
            .code(),
        Some(7)
    );
}

fn assert_connect_explains_its_errors(lab: &Lab) {
    let suspended = json!({"suspend": true, "shutdownAfterJobFinishes": true});
    lab.apply(&job("held", "HTTPMode", "true", head_only()).with(suspended));
    lab.job_in("held", "Suspended");
    assert_contains(
        error_of(lab, &["nobody"]),
        "there is no RayJob, RayCluster or RayService nobody",
    );
    assert_contains(error_of(lab, &["held"]), "RayJob held has no cluster");
    assert_contains(
        error_of(lab, &[JOB, "--", "no-such-program"]),
        "cannot run no-such-program",
    );
}

fn assert_connect_serves_until_the_head_is_gone(lab: &Lab) {
    let mut connect = Process(
        lab.command("rayprism")
            .args(["connect", JOB])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let lines = BufReader::new(connect.0.stdout.take().unwrap()).lines();
    let exports: String = lines.take(4).map(|line| line.unwrap() + "\n").collect();
    let ask = || {
        lab.command("sh")
            .args(["-c", &format!("{exports}{ASK}")])
            .output()
            .unwrap()
            .stdout
    };
    assert_eq!(ask(), b"200");
    let port = exports.split([':', '\'']).nth(3).unwrap();
    assert_contains(
        error_of(lab, &[JOB, "--port", port]),
        &format!("cannot listen on 127.0.0.1:{port}"),
    );

    lab.kubectl(&["delete", "rayjob", JOB]);
    lab.until_no_cluster();
    ask();
    assert_eq!(
        lab.until("connect to end", || connect.0.try_wait().unwrap()).code(),
        Some(1)
    );
}

#[test]
fn a_sidecar_with_its_own_command_can_find_the_token_among_the_heads_sources() {
    let lab = Lab::new("own-sidecar");
    let mut spec = unschedulable(head_only());
    head_pod(&mut spec)["containers"][0]["envFrom"] = json!([
        {"secretRef": {"name": "cloud", "optional": true}},
        {"configMapRef": {"name": "settings", "optional": true}},
    ]);
    let template = json!({"spec": {"containers": [{"name": "mine", "command": ["./submit"]}]}});
    lab.apply(&job("a", "SidecarMode", "true", spec).with(json!({"submitterPodTemplate": template})));

    let head = lab.until("the head", || lab.pods("head").pop());
    let [ray, sidecar] = &head["spec"]["containers"].as_array().unwrap()[..] else {
        panic!("{head}")
    };
    assert_eq!(sidecar["envFrom"], ray["envFrom"]);
}
