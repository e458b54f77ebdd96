//! The conditions in a cluster's status that tell of its head, its failed Pods and its suspension.

use rayprism_api::condition::{
    CLUSTER_SUSPENDED, CLUSTER_SUSPENDING, Conditions, HEAD_POD_LOST, HEAD_POD_READY, PROVISIONED, REPLICA_FAILURE,
};
use rayprism_api::text::{MESSAGE_BYTES, keep_start};
use rayprism_api::{Pod, keys};

use super::observe::Observed;
use super::outcome::Outcome;

/// The reason of the condition `RayClusterProvisioned` while it is false.
const PROVISIONING: &str = "RayClusterPodsProvisioning";

/// Whether every Pod that the cluster has is ready.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Readiness {
    AllReady,
    Starting,
}

/// How far a suspension has got.
#[derive(Clone, Copy, PartialEq)]
enum Suspension {
    None,
    UnderWay,
    Complete,
}

/// The reason and the message of a condition.
struct Explanation {
    reason: String,
    message: String,
}

impl Explanation {
    fn new(reason: &str, message: &str) -> Self {
        Self {
            reason: reason.to_owned(),
            message: message.to_owned(),
        }
    }
}

/// Sets or removes the condition that the head is lost. It stays as it is unless this decision has looked into that.
pub(super) fn set_head_lost(seen: &Observed, out: &Outcome, conditions: &mut Conditions) {
    let message = "The head is gone, and this cluster does not replace it.";
    match out.is_head_lost {
        Some(true) => conditions.set(HEAD_POD_LOST, true, "HeadPodNotFound", message, seen.now),
        Some(false) => conditions.remove(HEAD_POD_LOST),
        None => {}
    }
}

/// Mirrors the head's own condition `Ready`.
pub(super) fn set_head_ready(seen: &Observed, conditions: &mut Conditions) {
    let Some(head) = seen.head() else {
        conditions.set_status(
            HEAD_POD_READY,
            "False",
            "HeadPodNotFound",
            "There is no head Pod.",
            seen.now,
        );
        return;
    };
    let status = head.condition("Ready").map_or("False", |ready| ready.status.as_str());
    let Explanation { reason, message } = explain_readiness(head);
    conditions.set_status(
        HEAD_POD_READY,
        status,
        &reason,
        &keep_start(&message, MESSAGE_BYTES),
        seen.now,
    );
}

/// Returns the reason and the message of the head's condition `Ready`. A stalled container gives a better reason than
/// `ContainersNotReady`, and `PodScheduled` stands in while there is no `Ready`.
fn explain_readiness(head: &Pod) -> Explanation {
    // A Pod has no condition `Ready` until a kubelet has seen it.
    let Some(ready) = head.condition("Ready") else {
        return match head.condition("PodScheduled") {
            Some(scheduled) if !scheduled.reason.is_empty() => Explanation::new(&scheduled.reason, &scheduled.message),
            _ => Explanation::new("Unknown", ""),
        };
    };
    if ready.reason == "ContainersNotReady"
        && let Some(container) = explain_stalled_container(head)
    {
        return Explanation {
            reason: container.reason,
            message: format!("{}; {}", ready.message, container.message),
        };
    }
    let reason = match ready.reason.as_str() {
        "" if ready.status == "True" => "HeadPodRunningAndReady",
        "" => "Unknown",
        reason => reason,
    };
    Explanation::new(reason, &ready.message)
}

/// Explains the first container that gives a reason for waiting or for having ended.
fn explain_stalled_container(pod: &Pod) -> Option<Explanation> {
    for container in &pod.status.container_statuses {
        let (reason, message) = match (&container.state.waiting, &container.state.terminated) {
            (Some(waiting), _) => (&waiting.reason, &waiting.message),
            (None, Some(ended)) => (&ended.reason, &ended.message),
            (None, None) => continue,
        };
        if let Some(reason) = reason {
            let message = format!("{}: {}", container.name, message.as_deref().unwrap_or_default());
            return Some(Explanation {
                reason: reason.clone(),
                message,
            });
        }
    }
    None
}

pub(super) fn set_replica_failure(seen: &Observed, out: &Outcome, conditions: &mut Conditions) {
    if let Some(failure) = &out.failure
        && let Some(reason) = failure.replica_failure
    {
        conditions.set(REPLICA_FAILURE, true, reason, &failure.cause.message, seen.now);
    } else {
        conditions.remove(REPLICA_FAILURE);
    }
}

/// Sets whether the cluster has been provisioned, is being suspended, or is suspended.
///
/// Once provisioned, it stays so until a suspension is complete. That also removes the condition that the head is lost,
/// unless the head runs once.
pub(super) fn set_lifecycle(seen: &Observed, readiness: Readiness, conditions: &mut Conditions) {
    let now = seen.now;
    let suspension = next_suspension(seen, conditions);
    let is_in_pool = seen.blueprint().pool().is_some();
    if suspension == Suspension::Complete {
        conditions.set(PROVISIONED, false, PROVISIONING, "The cluster is suspended.", now);
        // A resumed cluster gets a new head, unless its head runs once.
        if !seen.cluster.metadata.flag(keys::HEAD_RUNS_ONCE) {
            conditions.remove(HEAD_POD_LOST);
        }
    } else if readiness == Readiness::AllReady && !is_in_pool {
        conditions.set(
            PROVISIONED,
            true,
            "AllPodRunningAndReadyFirstTime",
            "Every Pod has been ready.",
            now,
        );
    } else if !conditions.is_true(PROVISIONED) {
        let message = if is_in_pool {
            "It waits in its pool for a job."
        } else {
            "Pods are starting."
        };
        conditions.set(PROVISIONED, false, PROVISIONING, message, now);
    }
    conditions.set(
        CLUSTER_SUSPENDING,
        suspension == Suspension::UnderWay,
        CLUSTER_SUSPENDING,
        "",
        now,
    );
    conditions.set(
        CLUSTER_SUSPENDED,
        suspension == Suspension::Complete,
        CLUSTER_SUSPENDED,
        "",
        now,
    );
}

/// Returns how far the suspension has got, from the spec, the Pods and the `conditions` of the last status. A new
/// suspension is `UnderWay` at first, even if there are no Pods.
fn next_suspension(seen: &Observed, conditions: &Conditions) -> Suspension {
    // A suspension that has begun finishes, whatever the spec says by then.
    if conditions.is_true(CLUSTER_SUSPENDING) {
        return if seen.pods.is_empty() {
            Suspension::Complete
        } else {
            Suspension::UnderWay
        };
    }
    if seen.spec.suspend != Some(true) {
        return Suspension::None;
    }
    if conditions.is_true(CLUSTER_SUSPENDED) {
        Suspension::Complete
    } else {
        Suspension::UnderWay
    }
}
