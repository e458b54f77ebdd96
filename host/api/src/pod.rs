//! The little of a Pod that decisions rest on: about a tenth of the whole.

use k8s_openapi::api::core::v1::{ContainerState, ContainerStateTerminated};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};

use crate::keys;
use crate::object::Meta;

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
    pub restart_policy: String,
    pub containers: Vec<Named>,
    pub scheduling_gates: Vec<Named>,
}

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

    /// Whether this is a head that may not start until it is on record.
    pub fn is_unrecorded_head(&self) -> bool {
        self.spec
            .scheduling_gates
            .iter()
            .any(|gate| gate.name == keys::UNRECORDED_HEAD)
    }

    /// Whether this is a submitter that says that its own log has all of the driver's.
    pub fn has_printed_log(&self) -> bool {
        let mut exits = self
            .status
            .container_statuses
            .iter()
            .filter_map(|it| it.state.terminated.as_ref());
        exits.any(|exit| exit.message.as_deref().map(str::trim) == Some(keys::LOG_PRINTED))
    }

    /// Ray runs in the first container of the spec. Statuses are sorted by name instead.
    pub fn ray_container(&self) -> Option<&ContainerStatus> {
        let name = &self.spec.containers.first()?.name;
        self.status
            .container_statuses
            .iter()
            .find(|status| status.name == *name)
    }

    /// How Ray's container ended, if it has.
    pub fn ray_exit(&self) -> Option<&ContainerStateTerminated> {
        self.ray_container()?.state.terminated.as_ref()
    }

    /// Whether the Pod, or any of its containers, has ended.
    pub fn is_partly_over(&self) -> bool {
        let has_ended =
            |container: &ContainerStatus| container.state.terminated.is_some() || container.restart_count > 0;
        self.is_dead() || self.status.container_statuses.iter().any(has_ended)
    }

    /// Whether Ray has stopped in this Pod, and the kubelet will not start it again.
    pub fn is_dead(&self) -> bool {
        matches!(self.status.phase.as_str(), "Failed" | "Succeeded")
            || (self.spec.restart_policy == "Never" && self.ray_exit().is_some())
    }
}
