//! A cluster's status, from its Pods, its head Service, and what could not be done.

use k8s_openapi::api::core::v1::ServiceSpec;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rayprism_api::cluster::{self, HeadInfo};
use rayprism_api::condition::{
    self, CANNOT_START, CLUSTER_SUSPENDED, CLUSTER_SUSPENDING, Conditions, HEAD_POD_READY, PROVISIONED,
};
use rayprism_api::quantity::{Resources, is_gpu};
use rayprism_api::text::{MESSAGE_BYTES, keep_start};
use rayprism_api::{Pod, RayCluster, RayClusterStatus, keys};

use super::observe::Observed;
use super::outcome::{Failure, Outcome};
use super::workers::is_stuck;
use crate::actions::Change;
use crate::cause::Cause;
use crate::diagnosis;

/// Whether the cluster has every Pod that it asks for, and each is ready.
pub(super) fn is_complete(seen: &Observed, out: &Outcome) -> bool {
    are_all_ready(seen) && out.failure.is_none() && nodes(seen).count() as u64 == seen.spec.desired_workers() + 1
}

/// The head and the workers, but for those that are stuck in Terminating, whose places others take.
fn nodes<'a>(seen: &'a Observed) -> impl Iterator<Item = &'a Pod> {
    seen.pods
        .iter()
        .map(AsRef::as_ref)
        .filter(|pod| pod.is_head() || (pod.is_worker() && !is_stuck(seen, pod)))
}

/// A Pod that is being deleted keeps its last status, for good if its node is lost.
fn is_ready_and_staying(pod: &Pod) -> bool {
    pod.is_ready() && !pod.metadata.is_deleting()
}

fn are_all_ready(seen: &Observed) -> bool {
    nodes(seen).any(Pod::is_head)
        && nodes(seen).all(is_ready_and_staying)
        && seen.pods_of_pool().all(|pod| is_stuck(seen, pod))
}

pub(super) fn derive(seen: &Observed, out: &Outcome) -> RayClusterStatus {
    let mut status = seen.cluster.status.clone();
    let head = seen.head();
    let is_pooled = seen.blueprint().pool().is_some();
    count_workers(seen, &mut status);
    sum_resources(seen, &mut status);
    locate_head(seen, &mut status, head);
    if seen.spec.suspend == Some(true) && !seen.pods.iter().any(|pod| pod.is_head() || pod.is_worker()) {
        enter(seen, &mut status, cluster::SUSPENDED);
    } else if is_complete(seen, out) {
        enter(
            seen,
            &mut status,
            if is_pooled { cluster::POOLED } else { cluster::READY },
        );
    } else if status.state == cluster::POOLED {
        status.state.clear();
    }
    let cause = cause(seen, out, &status).unwrap_or_default();
    status.reason = cause
        .kind
        .because(keep_start(&cause.message, MESSAGE_BYTES))
        .to_status();
    let is_starting = !status.is_ready() && seen.spec.suspend != Some(true);
    match lasting_cause(seen, out) {
        Some(cause) if is_starting => {
            status
                .conditions
                .set(CANNOT_START, true, CANNOT_START, &cause.to_status(), seen.now)
        }
        _ => status.conditions.remove(CANNOT_START),
    }
    let lost = "The head is gone, and this cluster does not replace it.";
    match out.is_head_lost {
        Some(true) => status
            .conditions
            .set(condition::HEAD_POD_LOST, true, "HeadPodNotFound", lost, seen.now),
        Some(false) => status.conditions.remove(condition::HEAD_POD_LOST),
        None => {}
    }
    if seen.config.gates.status_conditions {
        set_head_condition(seen, &mut status, head);
        set_lifecycle_conditions(seen, out, &mut status.conditions, are_all_ready(seen) && !is_pooled);
    }
    status
}

fn enter(seen: &Observed, status: &mut RayClusterStatus, state: &str) {
    if status.state != state {
        status.state = state.to_owned();
        status
            .state_transition_times
            .insert(state.to_owned(), condition::whole_seconds(seen.now));
    }
}

/// Returns what keeps the cluster from being as its spec says, beyond the time that it takes.
fn cause(seen: &Observed, out: &Outcome, status: &RayClusterStatus) -> Option<Cause> {
    if let Some(denial) = out.policies.denial() {
        return Some(denial.clone());
    }
    if let Some(failure) = &out.failure {
        return Some(failure.cause.clone());
    }
    if seen.spec.suspend == Some(true) {
        return diagnosis::terminating(&seen.pods);
    }

    // Once a cluster has been ready, workers come and go, but nothing runs without the head.
    let (mut needed, others): (Vec<_>, Vec<_>) = seen.pods.iter().partition(|pod| pod.is_head());
    if !status.is_ready() {
        needed.extend(others.iter().filter(|pod| !is_stuck(seen, pod)));
    }
    if let Some(cause) = needed.iter().find_map(|pod| diagnosis::pod_cause(pod)) {
        return Some(cause);
    }
    if !status.is_ready()
        && let Some(crashes) = out.crashes.values().next()
    {
        return Some(crashes.cause.clone());
    }
    if status.ready_worker_replicas < status.desired_worker_replicas {
        needed.extend(others);
    }
    diagnosis::terminating(needed)
}

/// Returns what keeps a Pod from starting, if waiting is unlikely to mend it.
fn lasting_cause(seen: &Observed, out: &Outcome) -> Option<Cause> {
    if let Some(cause) = nodes(seen).find_map(diagnosis::lasting_pod_cause) {
        return Some(cause);
    }
    // Pods that do not restart their containers are replaced, so their crash loop shows only in the memory.
    for (group, crashes) in &out.crashes {
        let pods: Vec<_> = nodes(seen)
            .filter(|pod| pod.metadata.label(keys::GROUP) == Some(group))
            .collect();
        let has_recovered = !pods.is_empty() && pods.iter().all(|pod| pod.is_ready());
        if crashes.backoff.failures >= diagnosis::CRASHES_IN_A_LOOP && !has_recovered {
            return Some(crashes.cause.clone());
        }
    }
    None
}

fn count_workers(seen: &Observed, status: &mut RayClusterStatus) {
    let spec = &seen.spec;
    let saturate = |count: u64| i32::try_from(count).unwrap_or(i32::MAX);
    let workers =
        |test: fn(&Pod) -> bool| saturate(seen.pods.iter().filter(|pod| pod.is_worker() && test(pod)).count() as u64);
    status.ready_worker_replicas = workers(is_ready_and_staying);
    status.available_worker_replicas = workers(|pod| pod.is_running() && !pod.metadata.is_deleting());
    status.desired_worker_replicas = saturate(spec.desired_workers());
    status.min_worker_replicas = saturate(spec.min_workers());
    status.max_worker_replicas = saturate(spec.count_workers(|group| group.max_replicas));
}

fn sum_resources(seen: &Observed, status: &mut RayClusterStatus) {
    let spec = &seen.spec;
    let mut sum = Resources::of_pod(&spec.head_group_spec.template);
    spec.active_groups().for_each(|group| {
        sum.add(
            &Resources::of_pod(&group.template),
            group.pods(group.desired_replicas()),
        )
    });
    status.desired_cpu = Some(sum.total(|name| name == "cpu").quantity());
    status.desired_memory = Some(sum.total(|name| name == "memory").quantity());
    status.desired_gpu = Some(sum.total(is_gpu).quantity());
    status.desired_tpu = Some(sum.total(|name| name == "google.com/tpu").quantity());
}

fn locate_head(seen: &Observed, status: &mut RayClusterStatus, head: Option<&Pod>) {
    let service = seen.head_service().and_then(|service| service.live.as_ref());
    let spec: ServiceSpec = service.map(|service| service.field("spec")).unwrap_or_default();
    let pod_ip = head.map(|head| head.status.pod_ip.clone()).unwrap_or_default();
    status.head = HeadInfo {
        pod_name: head.map(|head| head.metadata.name.clone()).unwrap_or_default(),
        service_name: service.map(|service| service.metadata.name.clone()).unwrap_or_default(),
        service_ip: spec
            .cluster_ip
            .map(|ip| if ip == "None" { pod_ip.clone() } else { ip })
            .unwrap_or_default(),
        pod_ip,
    };
    for port in spec.ports.into_iter().flatten() {
        let number = match (port.node_port, port.target_port) {
            (Some(number), _) | (None, Some(IntOrString::Int(number))) => number.to_string(),
            (None, Some(IntOrString::String(name))) => name,
            (None, None) => port.port.to_string(),
        };
        port.name.map(|name| status.endpoints.insert(name, number));
    }
}

fn set_head_condition(seen: &Observed, status: &mut RayClusterStatus, head: Option<&Pod>) {
    let (holds, reason, message) = match head.map(|head| (head, head.condition("Ready"))) {
        None => (
            "False",
            "HeadPodNotFound".to_owned(),
            "There is no head Pod.".to_owned(),
        ),
        Some((head, None)) => match head.condition("PodScheduled").filter(|it| !it.reason.is_empty()) {
            Some(unscheduled) => ("False", unscheduled.reason.clone(), unscheduled.message.clone()),
            None => ("False", "Unknown".to_owned(), String::new()),
        },
        Some((head, Some(ready))) => {
            let (reason, message) = match ready.reason.as_str() {
                "" if ready.status == "True" => ("HeadPodRunningAndReady".to_owned(), ready.message.clone()),
                "" => ("Unknown".to_owned(), ready.message.clone()),
                "ContainersNotReady" if let Some((reason, detail)) = stalled_container(head) => {
                    (reason, format!("{}; {detail}", ready.message))
                }
                reason => (reason.to_owned(), ready.message.clone()),
            };
            (ready.status.as_str(), reason, message)
        }
    };
    status.conditions.set_status(
        HEAD_POD_READY,
        holds,
        &reason,
        &keep_start(&message, MESSAGE_BYTES),
        seen.now,
    );
}

fn set_lifecycle_conditions(seen: &Observed, out: &Outcome, conditions: &mut Conditions, all_ready: bool) {
    let (now, wants_suspension) = (seen.now, seen.spec.suspend == Some(true));
    match &out.failure {
        Some(Failure {
            replica_failure: Some(reason),
            cause,
        }) => conditions.set(condition::REPLICA_FAILURE, true, reason, &cause.message, now),
        _ => conditions.remove(condition::REPLICA_FAILURE),
    }
    let (suspending, suspended) = match (
        conditions.is_true(CLUSTER_SUSPENDING),
        conditions.is_true(CLUSTER_SUSPENDED),
    ) {
        (true, _) => (!seen.pods.is_empty(), seen.pods.is_empty()),
        (false, true) => (false, wants_suspension),
        (false, false) => (wants_suspension, false),
    };
    if suspended {
        conditions.set(
            PROVISIONED,
            false,
            "RayClusterPodsProvisioning",
            "The cluster is suspended.",
            now,
        );
        if !seen.cluster.metadata.flag(keys::HEAD_RUNS_ONCE) {
            conditions.remove(condition::HEAD_POD_LOST);
        }
    } else if all_ready {
        conditions.set(
            PROVISIONED,
            true,
            "AllPodRunningAndReadyFirstTime",
            "Every Pod has been ready.",
            now,
        );
    } else if !conditions.is_true(PROVISIONED) {
        let message = if seen.blueprint().pool().is_some() {
            "It waits in its pool for a job."
        } else {
            "Pods are starting."
        };
        conditions.set(PROVISIONED, false, "RayClusterPodsProvisioning", message, now);
    }
    conditions.set(CLUSTER_SUSPENDING, suspending, CLUSTER_SUSPENDING, "", now);
    conditions.set(CLUSTER_SUSPENDED, suspended, CLUSTER_SUSPENDED, "", now);
}

/// The reason of the first container that waits or has ended, and what it says.
fn stalled_container(pod: &Pod) -> Option<(String, String)> {
    pod.status.container_statuses.iter().find_map(|container| {
        let waiting = container.state.waiting.as_ref().map(|it| (&it.reason, &it.message));
        let (reason, message) = waiting.or(container.state.terminated.as_ref().map(|it| (&it.reason, &it.message)))?;
        Some((
            reason.clone()?,
            format!("{}: {}", container.name, message.as_deref().unwrap_or_default()),
        ))
    })
}

/// Progress on the way to `ready` can wait a moment. What others act on cannot.
pub(super) fn change(cluster: &RayCluster, new: &RayClusterStatus) -> Change {
    let old = &cluster.status;
    let turned = |name| old.conditions.is_true(name) != new.conditions.is_true(name);
    let head_matters = old.is_ready() || cluster.metadata.flag(keys::HEAD_RUNS_ONCE);
    if old == new && old.observed_generation == cluster.metadata.generation {
        Change::None
    } else if old.state != new.state
        || (old.head.pod_name != new.head.pod_name && head_matters)
        || [
            PROVISIONED,
            CLUSTER_SUSPENDING,
            CLUSTER_SUSPENDED,
            condition::HEAD_POD_LOST,
        ]
        .into_iter()
        .any(turned)
    {
        Change::Major
    } else if old.state.is_empty() && old.reason == new.reason && !turned(CANNOT_START) {
        Change::Progress
    } else {
        Change::Minor
    }
}
