//! A cluster's status, from its Pods, its head Service, and what could not be done.

use k8s_openapi::api::core::v1::ServiceSpec;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rayprism_api::cluster::{self, HeadInfo};
use rayprism_api::condition::{self, CANNOT_START, CLUSTER_SUSPENDED, CLUSTER_SUSPENDING, HEAD_POD_LOST, PROVISIONED};
use rayprism_api::quantity::{Resources, is_gpu};
use rayprism_api::text::{MESSAGE_BYTES, keep_start};
use rayprism_api::{Pod, RayCluster, RayClusterStatus, keys};

use super::observe::Observed;
use super::outcome::Outcome;
use super::status_conditions::{self, Readiness};
use super::workers::is_stuck;
use crate::actions::Change;
use crate::cause::Cause;
use crate::diagnosis;

/// Returns whether the cluster has exactly the Pods that it asks for, each is ready, and this decision has no failure.
pub(super) fn is_complete(seen: &Observed, out: &Outcome) -> bool {
    let desired_pods = seen.spec.desired_workers() + 1;
    out.failure.is_none() && are_all_ready(seen) && nodes(seen).count() as u64 == desired_pods
}

/// Returns the head and the workers, except those that are stuck in Terminating, whose places others take.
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

/// Returns whether there is a head, every Pod is ready, and none has yet to be handed over from a pool. Stuck workers
/// are ignored, and nothing here checks that there are enough workers.
fn are_all_ready(seen: &Observed) -> bool {
    nodes(seen).any(Pod::is_head)
        && nodes(seen).all(is_ready_and_staying)
        && seen.pods_of_pool().all(|pod| is_stuck(seen, pod))
}

/// Returns the cluster's status after this decision.
pub(super) fn derive(seen: &Observed, out: &Outcome) -> RayClusterStatus {
    let mut status = seen.cluster.status.clone();
    count_workers(seen, &mut status);
    sum_resources(seen, &mut status);
    locate_head(seen, &mut status);
    set_state(seen, out, &mut status);

    let cause = cause(seen, out, &status).unwrap_or_default();
    let shortened = cause.kind.because(keep_start(&cause.message, MESSAGE_BYTES));
    status.reason = shortened.to_status();

    let is_starting = !status.is_ready() && seen.spec.suspend != Some(true);
    let conditions = &mut status.conditions;
    if is_starting && let Some(cause) = lasting_cause(seen, out) {
        conditions.set(CANNOT_START, true, CANNOT_START, &cause.to_status(), seen.now);
    } else {
        conditions.remove(CANNOT_START);
    }
    status_conditions::set_head_lost(seen, out, conditions);
    if seen.config.gates.status_conditions {
        let readiness = if are_all_ready(seen) {
            Readiness::AllReady
        } else {
            Readiness::Starting
        };
        status_conditions::set_head_ready(seen, conditions);
        status_conditions::set_replica_failure(seen, out, conditions);
        status_conditions::set_lifecycle(seen, readiness, conditions);
    }
    status
}

/// Moves `status.state` to `suspended`, `ready` or `pooled` once the cluster is so. Otherwise the state stays, except
/// that `pooled` is cleared. So a cluster that loses a Pod is still `ready`, but is no longer `pooled`.
fn set_state(seen: &Observed, out: &Outcome, status: &mut RayClusterStatus) {
    let is_suspended = seen.spec.suspend == Some(true) && !seen.pods.iter().any(|pod| pod.is_head() || pod.is_worker());
    if is_suspended {
        enter(seen, status, cluster::SUSPENDED);
    } else if is_complete(seen, out) {
        let is_in_pool = seen.blueprint().pool().is_some();
        enter(seen, status, if is_in_pool { cluster::POOLED } else { cluster::READY });
    } else if status.state == cluster::POOLED {
        status.state.clear();
    }
}

/// Sets `status.state`, and records the time if that is a change.
fn enter(seen: &Observed, status: &mut RayClusterStatus, state: &str) {
    if status.state != state {
        status.state = state.to_owned();
        status
            .state_transition_times
            .insert(state.to_owned(), condition::whole_seconds(seen.now));
    }
}

/// Returns what keeps the cluster from being as its spec says, or `None` if nothing does or it only needs time.
///
/// The first of these counts: a denial, this decision's failure, a Pod's trouble, a recent crash, and a Pod that is
/// still terminating. `status` is the new status, with its state and its counts already set.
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
    let (mut needed, workers): (Vec<_>, Vec<_>) = seen.pods.iter().partition(|pod| pod.is_head());
    if !status.is_ready() {
        needed.extend(workers.iter().filter(|pod| !is_stuck(seen, pod)));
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
        needed.extend(workers);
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
    let staying = || {
        seen.pods
            .iter()
            .filter(|pod| pod.is_worker() && !pod.metadata.is_deleting())
    };
    let ready = staying().filter(|pod| pod.is_ready()).count();
    let running = staying().filter(|pod| pod.is_running()).count();
    status.ready_worker_replicas = saturate(ready);
    status.available_worker_replicas = saturate(running);
    status.desired_worker_replicas = saturate(seen.spec.desired_workers());
    status.min_worker_replicas = saturate(seen.spec.min_workers());
    status.max_worker_replicas = saturate(seen.spec.count_workers(|group| group.max_replicas));
}

fn saturate(count: impl TryInto<i32>) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

/// Sets the desired CPUs, memory, GPUs and TPUs, from the Pods that the spec asks for and not from those that exist.
fn sum_resources(seen: &Observed, status: &mut RayClusterStatus) {
    let mut sum = Resources::of_pod(&seen.spec.head_group_spec.template);
    for group in seen.spec.active_groups() {
        let pods = group.pods(group.desired_replicas());
        sum.add(&Resources::of_pod(&group.template), pods);
    }
    status.desired_cpu = Some(sum.total(|name| name == "cpu").quantity());
    status.desired_memory = Some(sum.total(|name| name == "memory").quantity());
    status.desired_gpu = Some(sum.total(is_gpu).quantity());
    status.desired_tpu = Some(sum.total(|name| name == "google.com/tpu").quantity());
}

/// Sets the names, the addresses and the ports under which the head is reached.
fn locate_head(seen: &Observed, status: &mut RayClusterStatus) {
    status.head = HeadInfo::default();
    if let Some(head) = seen.head() {
        status.head.pod_name.clone_from(&head.metadata.name);
        status.head.pod_ip.clone_from(&head.status.pod_ip);
    }
    let Some(service) = seen.head_service().and_then(|service| service.live.as_ref()) else {
        return;
    };
    let spec: ServiceSpec = service.field("spec");
    status.head.service_name.clone_from(&service.metadata.name);
    status.head.service_ip = match spec.cluster_ip {
        // A headless Service has no address of its own.
        Some(ip) if ip == "None" => status.head.pod_ip.clone(),
        Some(ip) => ip,
        None => String::new(),
    };
    for port in spec.ports.unwrap_or_default() {
        let Some(name) = port.name else { continue };
        let endpoint = match (port.node_port, port.target_port) {
            (Some(number), _) | (None, Some(IntOrString::Int(number))) => number.to_string(),
            (None, Some(IntOrString::String(target))) => target,
            (None, None) => port.port.to_string(),
        };
        status.endpoints.insert(name, endpoint);
    }
}

/// Classifies how `new` differs from the stored status, which decides how soon it is written. Progress on the way to
/// `ready` can wait a moment, but what others act on cannot.
pub(super) fn change(cluster: &RayCluster, new: &RayClusterStatus) -> Change {
    let old = &cluster.status;
    if old == new && old.observed_generation == cluster.metadata.generation {
        return Change::None;
    }
    let has_flipped = |name| old.conditions.is_true(name) != new.conditions.is_true(name);
    let lifecycle = [PROVISIONED, CLUSTER_SUSPENDING, CLUSTER_SUSPENDED, HEAD_POD_LOST];
    let head_matters = old.is_ready() || cluster.metadata.flag(keys::HEAD_RUNS_ONCE);
    let has_other_head = old.head.pod_name != new.head.pod_name;
    if old.state != new.state || (has_other_head && head_matters) || lifecycle.into_iter().any(has_flipped) {
        return Change::Major;
    }
    let is_still_starting = old.state.is_empty() && old.reason == new.reason && !has_flipped(CANNOT_START);
    if is_still_starting {
        Change::Progress
    } else {
        Change::Minor
    }
}
