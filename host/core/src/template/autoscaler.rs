//! Ray's autoscaler, as a container beside the head's.

use k8s_openapi::api::core::v1::{Capabilities, Container, PodSpec, SecurityContext, Volume, VolumeMount};
use rayprism_api::cluster::AutoscalerVersion;

use super::blueprint::Blueprint;
use super::env;
use super::node::{Node, add_mount, fixed_resources, mount};

const START: &str =
    "ray kuberay-autoscaler --cluster-name $(RAY_CLUSTER_NAME) --cluster-namespace $(RAY_CLUSTER_NAMESPACE)";
const LOGS: &str = "/tmp/ray";

impl Blueprint<'_> {
    pub(super) fn add_autoscaler(&self, node: &Node, pod: &mut PodSpec, ray: &mut Container) {
        if !self.spec.is_autoscaling() {
            return;
        }
        let version = self.spec.autoscaler_version();
        if version == Some(AutoscalerVersion::V2) {
            // It takes each Pod for one Ray node, which a restart in place would make untrue.
            pod.restart_policy = Some("Never".to_owned());
        }
        if !node.is_head {
            return;
        }
        if let Some(version) = version {
            let is_v2 = version == AutoscalerVersion::V2;
            env::add_if_absent(ray, env::value("RAY_enable_autoscaler_v2", is_v2.to_string()));
        }
        pod.service_account_name = Some(self.service_account());
        let mut autoscaler = self.autoscaler_container(ray);
        self.add_auth(pod, &mut autoscaler);

        // Both write to Ray's session folder, so they share whatever is mounted there.
        let logs = Volume {
            name: "ray-logs".to_owned(),
            empty_dir: Some(Default::default()),
            ..Volume::default()
        };
        mount(pod, ray, LOGS, logs.clone());
        let shared: Option<VolumeMount> = ray
            .volume_mounts
            .iter()
            .flatten()
            .find(|it| it.mount_path == LOGS)
            .cloned();
        shared.into_iter().for_each(|shared| {
            add_mount(
                pod,
                &mut autoscaler,
                shared.clone(),
                Volume {
                    name: shared.name,
                    ..logs.clone()
                },
            )
        });
        pod.containers.push(autoscaler);
    }

    pub fn autoscaler_container(&self, ray: &Container) -> Container {
        let options = self.spec.autoscaler_options.clone().unwrap_or_default();
        let own = [
            env::pod_field("RAY_HEAD_POD_NAME", "metadata.name"),
            env::value("KUBERAY_CRD_VER", "v1"),
            env::value("KUBERAY_GEN_AUTOSCALER_START_CMD", START),
        ];
        Container {
            name: "autoscaler".to_owned(),
            image: options.image.or_else(|| ray.image.clone()),
            image_pull_policy: options.image_pull_policy.or(Some("IfNotPresent".to_owned())),
            command: unless_empty(options.command).or(Some(self.config.shell())),
            args: unless_empty(options.args).or(Some(vec![START.to_owned()])),
            resources: options.resources.or(Some(fixed_resources("500m", "512Mi"))),
            security_context: options
                .security_context
                .or_else(|| restrictions(ray.security_context.as_ref()?)),
            env: Some(
                env::cluster_identity()
                    .into_iter()
                    .chain(own)
                    .chain(options.env)
                    .collect(),
            ),
            env_from: unless_empty(options.env_from),
            volume_mounts: unless_empty(options.volume_mounts),
            ..Container::default()
        }
    }
}

/// The part of the head's security context that Pod Security's `restricted` asks of every container. The autoscaler
/// gets none of the head's privileges, nor a read-only root, since it lacks the mounts that make up for one.
fn restrictions(head: &SecurityContext) -> Option<SecurityContext> {
    let dropped = head
        .capabilities
        .as_ref()
        .and_then(|capabilities| capabilities.drop.clone());
    let context = SecurityContext {
        allow_privilege_escalation: head.allow_privilege_escalation.filter(|allows| !allows),
        capabilities: dropped.map(|dropped| Capabilities {
            drop: Some(dropped),
            add: None,
        }),
        run_as_non_root: head.run_as_non_root.filter(|is_required| *is_required),
        run_as_user: head.run_as_user.filter(|user| *user != 0),
        run_as_group: head.run_as_group.filter(|group| *group != 0),
        seccomp_profile: head
            .seccomp_profile
            .clone()
            .filter(|profile| profile.type_ != "Unconfined"),
        ..SecurityContext::default()
    };
    (context != SecurityContext::default()).then_some(context)
}

fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    Some(items).filter(|items| !items.is_empty())
}
