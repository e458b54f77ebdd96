//! One operator at a time, whether the other is Rayprism or KubeRay.

use std::fs::{self, File};

use rayprism_api::object::Kind;
use serde_json::json;

use crate::lab::{Lab, Process, stdout};
use crate::manifests::*;
use crate::paths::binary;

const LEASE: &str = "ray-operator-leader";

struct Replica {
    process: Process,
    log: std::path::PathBuf,
}

impl Replica {
    fn start(lab: &Lab, name: &str, flags: &[&str]) -> Self {
        let log = lab.folder.path().join(name);
        let mut command = lab.command(binary());
        command
            .args(["operator", "--metrics-addr=0", "--health-probe-bind-address=0"])
            .args(flags);
        Self {
            process: Process(command.stdout(File::create(&log).unwrap()).spawn().unwrap()),
            log,
        }
    }

    fn has_said(&self, text: &str) -> bool {
        fs::read_to_string(&self.log).unwrap().contains(text)
    }

    fn signal(&self, lab: &Lab, signal: &str) {
        stdout(
            lab.command("kill")
                .args(["-s", signal, &self.process.0.id().to_string()])
                .output()
                .unwrap(),
        );
    }

    fn leads(&self) -> bool {
        self.has_said(r#""message":"leading""#)
    }
}

#[test]
fn sigterm_hands_over_at_once_and_a_leader_that_loses_the_lease_exits() {
    let lab = Lab::without_operator("leaders");
    // A rate limit that other requests use up must not hold the Lease back.
    let flags = ["--watch-namespace", &lab.namespace, "--qps=1", "--burst=1"];
    let mut first = Replica::start(&lab, "first", &flags);
    lab.until_true("a leader", || first.leads());
    let mut second = Replica::start(&lab, "second", &flags);
    lab.until_true("a standby", || second.has_said("which holds the lease"));

    // With the standby paused, the Lease stays as the leader leaves it.
    second.signal(&lab, "STOP");
    first.signal(&lab, "TERM");
    assert!(
        lab.until("it to exit", || first.process.0.try_wait().unwrap())
            .success()
    );
    assert_eq!(
        lab.kubectl(&["get", "lease", LEASE, "-o", "jsonpath={.spec.holderIdentity}"]),
        ""
    );
    // A standby that waited for the Lease to expire would now wait for a day.
    lab.patch("lease", LEASE, json!({"spec": {"leaseDurationSeconds": 86_400}}));
    second.signal(&lab, "CONT");
    lab.until_true("the handover", || second.leads());

    lab.patch("lease", LEASE, json!({"spec": {"holderIdentity": "usurper"}}));
    assert!(
        !lab.until("it to exit", || second.process.0.try_wait().unwrap())
            .success()
    );
}

#[test]
#[ignore = "long: make test-long runs it"]
fn an_operator_for_all_namespaces_waits_for_a_kuberay_in_any() {
    let lab = Lab::alone("patient");
    let elsewhere = lab.neighbour("kuberay");
    let held = json!({
        "holderIdentity": "kuberay-operator-0",
        "renewTime": "2100-01-01T00:00:00.000000Z",
        "leaseDurationSeconds": 86_400,
    });
    elsewhere.apply(
        &json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": LEASE}, "spec": held}),
    );
    lab.apply(&cluster("c", unschedulable(head_only())));

    let operator = Replica::start(&lab, "operator", &[]);
    lab.until_true("its reason", || {
        operator.has_said(&format!("KubeRay, which runs in the namespace {}", elsewhere.namespace))
    });
    lab.for_a_while(4, "it writes nothing", || lab.list(&Kind::POD).is_empty());
    elsewhere.patch(
        "lease",
        LEASE,
        json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z", "leaseDurationSeconds": 1}}),
    );
    lab.head();
}
