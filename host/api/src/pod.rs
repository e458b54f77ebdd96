//! The parts of a Pod that decisions rest on. They are about a tenth of the whole, which keeps the cache small.

use k8s_openapi::api::core::v1::{ContainerState, ContainerStateTerminated};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};

use crate::keys;
use crate::object::Meta;

/// A Pod as the operator caches it. It serializes without its spec, which is the form that guests see.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Meta,
    #[serde(skip_serializing)]
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: String,
    pub restart_policy: String,
    pub containers: Vec<Named>,
    pub scheduling_gates: Vec<Named>,
}

/// A list item of which only the name is kept.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
}

#[apply(crate::sparse!)]
pub struct PodStatus {
    pub phase: String,
    pub reason: String,
    pub message: String,
    #[serde(rename = "podIP")]
    pub pod_ip: String,
    pub conditions: Vec<PodCondition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[apply(crate::sparse!)]
pub struct PodCondition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Time>,
}

#[apply(crate::sparse!)]
pub struct ContainerStatus {
    pub name: String,
    pub image: String,
    pub ready: bool,
    pub restart_count: i32,
    pub state: ContainerState,
    pub last_state: Option<Box<ContainerState>>,
}

impl ContainerStatus {
    fn has_ever_ended(&self) -> bool {
        self.state.terminated.is_some() || self.restart_count > 0
    }
}

impl Pod {
    pub fn is_head(&self) -> bool {
        self.metadata.label(keys::NODE_TYPE) == Some("head")
    }

    pub fn is_worker(&self) -> bool {
        self.metadata.label(keys::NODE_TYPE) == Some("worker")
    }

    pub fn condition(&self, name: &str) -> Option<&PodCondition> {
        self.status.conditions.iter().find(|condition| condition.r#type == name)
    }

    pub fn is_running(&self) -> bool {
        self.status.phase == "Running"
    }

    pub fn is_ready(&self) -> bool {
        self.is_running() && self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }

    /// Whether the Pod still has the scheduling gate that holds back a head that runs once until it is on record.
    pub fn is_unrecorded_head(&self) -> bool {
        self.spec
            .scheduling_gates
            .iter()
            .any(|gate| gate.name == keys::UNRECORDED_HEAD)
    }

    /// Whether this is a submitter whose termination message says that its own log has all of the driver's.
    pub fn has_printed_log(&self) -> bool {
        let containers = self.status.container_statuses.iter();
        containers
            .filter_map(|container| container.state.terminated.as_ref()?.message.as_deref())
            .any(|message| message.trim() == keys::LOG_PRINTED)
    }

    /// Returns the status of Ray's container. That is the first in the spec, but statuses are sorted by name.
    pub fn ray_container(&self) -> Option<&ContainerStatus> {
        let name = &self.spec.containers.first()?.name;
        self.status
            .container_statuses
            .iter()
            .find(|status| status.name == *name)
    }

    /// Returns how Ray's container ended, if it has.
    pub fn ray_exit(&self) -> Option<&ContainerStateTerminated> {
        self.ray_container()?.state.terminated.as_ref()
    }

    /// Whether the Pod has ended, or any container has, even if it was then restarted. Init containers do not count.
    pub fn has_ended_container(&self) -> bool {
        self.is_dead()
            || self
                .status
                .container_statuses
                .iter()
                .any(ContainerStatus::has_ever_ended)
    }

    /// Whether Ray has stopped in this Pod, and the kubelet will not start it again.
    pub fn is_dead(&self) -> bool {
        matches!(self.status.phase.as_str(), "Failed" | "Succeeded")
            || (self.spec.restart_policy == "Never" && self.ray_exit().is_some())
    }
}
