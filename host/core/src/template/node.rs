//! What the head and a worker group have in common, and the helpers that edit their Pods.

use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec, ResourceRequirements, Volume, VolumeMount};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use rayprism_api::StringMap;
use rayprism_api::cluster::WorkerGroupSpec;

pub(crate) struct Node<'a> {
    pub is_head: bool,
    pub group: &'a str,
    pub template: &'a PodTemplateSpec,
    pub params: &'a StringMap,
    pub resources: &'a StringMap,
    pub labels: &'a StringMap,
}

impl<'a> From<&'a WorkerGroupSpec> for Node<'a> {
    fn from(group: &'a WorkerGroupSpec) -> Self {
        let WorkerGroupSpec {
            group_name,
            template,
            ray_start_params,
            resources,
            labels,
            ..
        } = group;
        Self {
            is_head: false,
            group: group_name,
            template,
            params: ray_start_params,
            resources,
            labels,
        }
    }
}

pub(super) fn mount(pod: &mut PodSpec, container: &mut Container, path: &str, volume: Volume) {
    let mount = VolumeMount {
        name: volume.name.clone(),
        mount_path: path.to_owned(),
        ..Default::default()
    };
    add_mount(pod, container, mount, volume);
}

/// What the user mounted at that path stays, and so does a volume of that name.
pub(super) fn add_mount(pod: &mut PodSpec, container: &mut Container, mount: VolumeMount, volume: Volume) {
    if container
        .volume_mounts
        .iter()
        .flatten()
        .any(|present| present.mount_path == mount.mount_path)
    {
        return;
    }
    container.volume_mounts.get_or_insert_default().push(mount);
    let volumes = pod.volumes.get_or_insert_default();
    if !volumes.iter().any(|present| present.name == volume.name) {
        volumes.push(volume);
    }
}

/// Equal requests and limits.
pub(super) fn fixed_resources(cpu: &str, memory: &str) -> ResourceRequirements {
    let amounts =
        [("cpu", cpu), ("memory", memory)].map(|(name, amount)| (name.to_owned(), Quantity(amount.to_owned())));
    ResourceRequirements {
        requests: Some(amounts.clone().into()),
        limits: Some(amounts.into()),
        claims: None,
    }
}
