//! What the head and a worker group have in common, and the helpers that edit their Pods.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec, ResourceRequirements, Volume, VolumeMount};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::{StringMap, keys};

use super::blueprint::Blueprint;

/// The part of a spec that describes a Ray node: the head, or any worker of one group.
pub(crate) struct Node<'a> {
    pub is_head: bool,
    /// The group's name.
    pub group: &'a str,
    pub template: &'a PodTemplateSpec,
    /// The group's `rayStartParams`.
    pub params: &'a StringMap,
    pub resources: &'a StringMap,
    pub labels: &'a StringMap,
}

impl<'a> From<&'a WorkerGroupSpec> for Node<'a> {
    fn from(group: &'a WorkerGroupSpec) -> Self {
        Self {
            is_head: false,
            group: &group.group_name,
            template: &group.template,
            params: &group.ray_start_params,
            resources: &group.resources,
            labels: &group.labels,
        }
    }
}

impl Node<'_> {
    /// Returns the labels in the Pod template.
    pub(super) fn template_labels(&self) -> Option<&StringMap> {
        self.template.metadata.as_ref()?.labels.as_ref()
    }

    /// Returns the annotations in the Pod template.
    pub(super) fn template_annotations(&self) -> Option<&StringMap> {
        self.template.metadata.as_ref()?.annotations.as_ref()
    }
}

impl Blueprint<'_> {
    pub fn head_node(&self) -> Node<'_> {
        let head = &self.spec.head_group_spec;
        Node {
            is_head: true,
            group: keys::HEAD_GROUP,
            template: &head.template,
            params: &head.ray_start_params,
            resources: &head.resources,
            labels: &head.labels,
        }
    }

    /// Whether this is a RayService's worker that takes requests once it is ready.
    pub(super) fn has_serving_proxy(&self, node: &Node) -> bool {
        self.origin() == "RayService" && !node.is_head && !self.metadata.flag(keys::NO_WORKER_PROXIES)
    }
}

/// Mounts the whole volume at `path`, as [`add_mount`] does.
pub(super) fn mount_at(pod: &mut PodSpec, container: &mut Container, path: &str, volume: Volume) {
    let mount = VolumeMount {
        name: volume.name.clone(),
        mount_path: path.to_owned(),
        ..Default::default()
    };
    add_mount(pod, container, mount, volume);
}

/// Adds a mount and its volume. What the user has mounted at that path stays, and so does a volume of that name.
pub(super) fn add_mount(pod: &mut PodSpec, container: &mut Container, mount: VolumeMount, volume: Volume) {
    if find_mount(container, &mount.mount_path).is_some() {
        return;
    }
    container.volume_mounts.get_or_insert_default().push(mount);
    let volumes = pod.volumes.get_or_insert_default();
    if !volumes.iter().any(|present| present.name == volume.name) {
        volumes.push(volume);
    }
}

pub(super) fn find_mount<'a>(container: &'a Container, path: &str) -> Option<&'a VolumeMount> {
    let mounts = container.volume_mounts.as_ref()?;
    mounts.iter().find(|mount| mount.mount_path == path)
}

/// Returns the words of the container's `command`, and then those of its `args`.
pub(super) fn command_words(container: &Container) -> impl Iterator<Item = &String> {
    container.command.iter().chain(&container.args).flatten()
}

/// Returns equal requests and limits.
pub(super) fn fixed_resources(cpu: &str, memory: &str) -> ResourceRequirements {
    let amounts = BTreeMap::from([
        ("cpu".to_owned(), Quantity(cpu.to_owned())),
        ("memory".to_owned(), Quantity(memory.to_owned())),
    ]);
    ResourceRequirements {
        requests: Some(amounts.clone()),
        limits: Some(amounts),
        claims: None,
    }
}
