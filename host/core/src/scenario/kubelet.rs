//! The stand-in for the scheduler and the kubelet.
//!
//! A cluster's Pods start once a step has let them. Any other Pod that has an owner starts at once.

use std::collections::BTreeSet;

use rayprism_api::{Kind, Pod};
use serde_json::{Value, json};

use super::server::{Server, Stored};

/// A process that SIGTERM has ended exits with this code.
const TERMINATED: i32 = 143;

#[derive(Default)]
pub(super) struct Kubelet {
    /// The UIDs of the clusters' Pods that may start.
    released: BTreeSet<String>,
}

/// How a container ends.
#[derive(Clone, Copy)]
pub(super) struct Exit<'a> {
    pub code: i32,
    pub reason: &'a str,
    pub message: &'a str,
}

impl<'a> Exit<'a> {
    pub fn with_code(code: i32, message: &'a str) -> Self {
        let reason = if code == 0 { "Completed" } else { "Error" };
        Self { code, reason, message }
    }
}

impl Kubelet {
    /// Lets a Pod start, and returns whether that is news.
    pub fn release(&mut self, pod: &Pod) -> bool {
        self.released.insert(pod.metadata.uid.clone())
    }

    /// Takes each Pod one step further.
    pub fn run(&self, server: &mut Server) {
        for stored in server.of_kind(&Kind::POD) {
            let Some(pod) = &stored.pod else { continue };
            if pod.metadata.is_deleting() && pod.is_running() {
                end_containers(server, &stored, None, Exit::with_code(TERMINATED, ""));
            } else if pod.metadata.is_deleting() {
                server.update(&stored.target, json!({"metadata": {"deletionGracePeriodSeconds": 0}}));
            } else if pod.status.phase == "Pending" && self.may_start(pod) {
                start(server, &stored);
            } else if pod.is_running() && !pod.is_ready() && pod.metadata.controller().is_some() {
                pass_probes(server, &stored);
            }
        }
    }

    fn may_start(&self, pod: &Pod) -> bool {
        let is_node_of_ray = pod.is_head() || pod.is_worker();
        let is_awaited = is_node_of_ray && !self.released.contains(&pod.metadata.uid);
        pod.metadata.controller().is_some() && pod.spec.scheduling_gates.is_empty() && !is_awaited
    }
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn start(server: &mut Server, pod: &Stored) {
    let status_of = |container: &Value, state: &Value| json!({"name": container["name"], "image": container["image"].as_str().unwrap_or_default(), "state": state});
    let statuses = |list: &str, state: Value| -> Vec<Value> {
        let containers = items(&pod.manifest["spec"][list]);
        containers
            .iter()
            .map(|container| status_of(container, &state))
            .collect()
    };
    let status = json!({
        "podIP": "192.0.2.1",
        "initContainerStatuses": statuses("initContainers", terminated(server, Exit::with_code(0, ""))),
    });
    let containers = statuses("containers", running(server));
    server.update(&pod.target, json!({"spec": {"nodeName": "node"}, "status": status}));
    report(server, pod, containers);
}

fn pass_probes(server: &mut Server, pod: &Stored) {
    let mut containers = container_statuses(pod);
    for container in &mut containers {
        container["ready"] = json!(container["state"]["running"].is_object());
    }
    report(server, pod, containers);
}

/// Ends the container of that name for good, or else all that still run.
pub(super) fn end_containers(server: &mut Server, pod: &Stored, name: Option<&str>, exit: Exit) {
    let mut containers = container_statuses(pod);
    for container in &mut containers {
        if name.is_none_or(|name| container["name"] == name) && container["state"]["running"].is_object() {
            container["state"] = terminated(server, exit);
            container["ready"] = json!(false);
        }
    }
    report(server, pod, containers);
}

/// Ends Ray's container, which is then restarted in place unless the Pod's `restartPolicy` is `Never`.
pub(super) fn kill_ray(server: &mut Server, pod: &Stored, exit: Exit) {
    let spec = &pod.manifest["spec"];
    if spec["restartPolicy"] == "Never" {
        return end_containers(server, pod, spec["containers"][0]["name"].as_str(), exit);
    }
    let mut containers = container_statuses(pod);
    if let Some(ray) = containers.first_mut() {
        ray["restartCount"] = json!(ray["restartCount"].as_i64().unwrap_or_default() + 1);
        ray["lastState"] = terminated(server, exit);
        ray["state"] = running(server);
        ray["ready"] = json!(false);
    }
    report(server, pod, containers);
}

/// Marks the Pod as Kubernetes does before it takes one away, and starts its deletion.
pub(super) fn evict(server: &mut Server, pod: &Stored, reason: &str) {
    let mut conditions = items(&pod.manifest["status"]["conditions"]).to_vec();
    let message = if reason == "EvictionByEvictionAPI" {
        "Eviction API: evicting"
    } else {
        ""
    };
    conditions.push(json!({
        "type": "DisruptionTarget",
        "status": "True",
        "reason": reason,
        "message": message,
        "lastTransitionTime": server.time(),
    }));
    server.update(&pod.target, json!({"status": {"conditions": conditions}}));
    server.delete(&pod.target, false);
}

fn container_statuses(pod: &Stored) -> Vec<Value> {
    let statuses = items(&pod.manifest["status"]["containerStatuses"]).iter();
    statuses.filter(|status| status.is_object()).cloned().collect()
}

fn running(server: &Server) -> Value {
    json!({"running": {"startedAt": server.time()}})
}

fn terminated(server: &Server, exit: Exit) -> Value {
    let mut state = json!({"exitCode": exit.code, "reason": exit.reason, "finishedAt": server.time()});
    if !exit.message.is_empty() {
        state["message"] = json!(exit.message);
    }
    json!({"terminated": state})
}

/// Writes the statuses of a Pod's containers, with the phase and the readiness that follow from them.
fn report(server: &mut Server, pod: &Stored, containers: Vec<Value>) {
    let exit_code = |container: &Value| container["state"]["terminated"]["exitCode"].as_i64();
    let exit_codes: Option<Vec<_>> = containers.iter().map(exit_code).collect();
    let phase = match exit_codes {
        None => "Running",
        Some(codes) if codes.iter().all(|code| *code == 0) => "Succeeded",
        Some(_) => "Failed",
    };
    let is_ready = containers.iter().all(|container| container["ready"] == true);
    let ready = if is_ready { "True" } else { "False" };

    let mut conditions = items(&pod.manifest["status"]["conditions"]).to_vec();
    conditions.retain(|condition| condition["type"] != "Ready" || condition["status"] == ready);
    if !conditions.iter().any(|condition| condition["type"] == "Ready") {
        conditions.push(json!({"type": "Ready", "status": ready, "lastTransitionTime": server.time()}));
    }
    let status = json!({"phase": phase, "conditions": conditions, "containerStatuses": containers});
    server.update(&pod.target, json!({"status": status}));
}
