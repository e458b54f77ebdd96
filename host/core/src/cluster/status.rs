//! A cluster's status, from its Pods and its head Service.

use k8s_openapi::api::core::v1::ServiceSpec;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rayprism_api::cluster::{self, HeadInfo, RayCluster, RayClusterStatus};
use rayprism_api::condition::{self, CLUSTER_SUSPENDED, CLUSTER_SUSPENDING, HEAD_POD_READY, PROVISIONED};
use rayprism_api::keys;
use rayprism_api::object::Kind;
use rayprism_api::pod::Pod;
use rayprism_api::quantity::{Resources, is_gpu};
use rayprism_api::text::{MESSAGE_BYTES, keep_start};

use super::{Pass, diagnosis};
use crate::memory::Change;

impl Pass<'_> {
    pub(super) fn observe(&mut self) {
        let head = self.heads().pop();
        self.count_workers();
        self.sum_resources();
        self.locate_head(head.as_deref());

        let nodes: Vec<_> = self.pods.iter().filter(|pod| pod.is_head() || pod.is_worker()).collect();
        let all_ready = head.is_some() && nodes.iter().all(|pod| pod.is_ready());
        let complete =
            all_ready && self.failure.is_none() && nodes.len() as u64 == self.blueprint.spec.desired_workers() + 1;
        let wants_suspension = self.blueprint.spec.suspend == Some(true);
        if wants_suspension && nodes.is_empty() {
            self.enter(cluster::SUSPENDED);
        } else if complete {
            self.enter(cluster::READY);
            self.memory.crashes.clear();
        }
        self.status.reason = keep_start(&self.obstacle().unwrap_or_default(), MESSAGE_BYTES);
        if self.blueprint.config.gates.status_conditions {
            self.set_head_condition(head.as_deref());
            self.set_lifecycle_conditions(all_ready, wants_suspension);
        }
    }

    fn enter(&mut self, state: &str) {
        if self.status.state != state {
            self.status.state = state.to_owned();
            self.status.state_transition_times.insert(state.to_owned(), condition::whole_seconds(self.now));
        }
    }

    fn obstacle(&self) -> Option<String> {
        let refused = self.failure.as_ref().map(|(_, cause)| cause.clone());
        if self.status.is_ready() || self.blueprint.spec.suspend == Some(true) {
            return refused;
        }
        let (heads, others) = self.pods.iter().partition::<Vec<_>, _>(|pod| pod.is_head());
        let crashed = || self.memory.crashes.values().map(|crashes| crashes.cause.clone()).next();
        refused.or_else(|| heads.into_iter().chain(others).find_map(|pod| diagnosis::obstacle(pod))).or_else(crashed)
    }

    fn count_workers(&mut self) {
        let spec = self.blueprint.spec;
        let saturate = |count: u64| i32::try_from(count).unwrap_or(i32::MAX);
        let workers = |test: fn(&Pod) -> bool| {
            saturate(self.pods.iter().filter(|pod| pod.is_worker() && test(pod)).count() as u64)
        };
        self.status.ready_worker_replicas = workers(Pod::is_ready);
        self.status.available_worker_replicas = workers(Pod::is_running);
        self.status.desired_worker_replicas = saturate(spec.desired_workers());
        self.status.min_worker_replicas = saturate(spec.min_workers());
        self.status.max_worker_replicas = saturate(spec.count_workers(|group| group.max_replicas));
    }

    fn sum_resources(&mut self) {
        let spec = self.blueprint.spec;
        let mut sum = Resources::of_pod(&spec.head_group_spec.template);
        spec.active_groups()
            .for_each(|group| sum.add(&Resources::of_pod(&group.template), group.pods(group.desired_replicas())));
        self.status.desired_cpu = Some(sum.total(|name| name == "cpu").quantity());
        self.status.desired_memory = Some(sum.total(|name| name == "memory").quantity());
        self.status.desired_gpu = Some(sum.total(is_gpu).quantity());
        self.status.desired_tpu = Some(sum.total(|name| name == "google.com/tpu").quantity());
    }

    fn locate_head(&mut self, head: Option<&Pod>) {
        let target = Kind::SERVICE.named(&self.cluster.metadata.namespace, &self.blueprint.head_service_name());
        let service = self.world.find_owned(&target, &self.cluster.metadata);
        let spec: ServiceSpec = service.as_ref().map(|service| service.field("spec")).unwrap_or_default();
        let pod_ip = head.map(|head| head.status.pod_ip.clone()).unwrap_or_default();
        self.status.head = HeadInfo {
            pod_name: head.map(|head| head.metadata.name.clone()).unwrap_or_default(),
            service_name: service.map(|_| target.name).unwrap_or_default(),
            service_ip: spec.cluster_ip.map(|ip| if ip == "None" { pod_ip.clone() } else { ip }).unwrap_or_default(),
            pod_ip,
        };
        for port in spec.ports.into_iter().flatten() {
            let number = match (port.node_port, port.target_port) {
                (Some(number), _) | (None, Some(IntOrString::Int(number))) => number.to_string(),
                (None, Some(IntOrString::String(name))) => name,
                (None, None) => port.port.to_string(),
            };
            port.name.map(|name| self.status.endpoints.insert(name, number));
        }
    }

    fn set_head_condition(&mut self, head: Option<&Pod>) {
        let (status, reason, message) = match head.map(|head| (head, head.condition("Ready"))) {
            None => ("False", "HeadPodNotFound".to_owned(), "There is no head Pod.".to_owned()),
            Some((_, None)) => ("False", "Unknown".to_owned(), String::new()),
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
        self.status.conditions.set_status(
            HEAD_POD_READY,
            status,
            &reason,
            &keep_start(&message, MESSAGE_BYTES),
            self.now,
        );
    }

    fn set_lifecycle_conditions(&mut self, all_ready: bool, wants_suspension: bool) {
        let (conditions, now) = (&mut self.status.conditions, self.now);
        match &self.failure {
            Some((Some(reason), cause)) => conditions.set(condition::REPLICA_FAILURE, true, reason, cause, now),
            _ => conditions.remove(condition::REPLICA_FAILURE),
        }
        let (suspending, suspended) =
            match (conditions.is_true(CLUSTER_SUSPENDING), conditions.is_true(CLUSTER_SUSPENDED)) {
                (true, _) => (!self.pods.is_empty(), self.pods.is_empty()),
                (false, true) => (false, wants_suspension),
                (false, false) => (wants_suspension, false),
            };
        if suspended {
            conditions.set(PROVISIONED, false, "RayClusterPodsProvisioning", "The cluster is suspended.", now);
            conditions.remove(condition::HEAD_POD_LOST);
        } else if all_ready {
            conditions.set(PROVISIONED, true, "AllPodRunningAndReadyFirstTime", "Every Pod has been ready.", now);
        } else if !conditions.is_true(PROVISIONED) {
            conditions.set(PROVISIONED, false, "RayClusterPodsProvisioning", "Pods are starting.", now);
        }
        conditions.set(CLUSTER_SUSPENDING, suspending, CLUSTER_SUSPENDING, "", now);
        conditions.set(CLUSTER_SUSPENDED, suspended, CLUSTER_SUSPENDED, "", now);
    }
}

/// The reason of the first container that waits or has ended, and what it says.
fn stalled_container(pod: &Pod) -> Option<(String, String)> {
    pod.status.container_statuses.iter().find_map(|container| {
        let waiting = container.state.waiting.as_ref().map(|it| (&it.reason, &it.message));
        let (reason, message) = waiting.or(container.state.terminated.as_ref().map(|it| (&it.reason, &it.message)))?;
        Some((reason.clone()?, format!("{}: {}", container.name, message.as_deref().unwrap_or_default())))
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
        || [PROVISIONED, CLUSTER_SUSPENDING, CLUSTER_SUSPENDED, condition::HEAD_POD_LOST].into_iter().any(turned)
    {
        Change::Major
    } else {
        Change::Minor
    }
}
