//! Ray's autoscaler, as a container beside the head's.

use k8s_openapi::api::core::v1::{Capabilities, Container, PodSpec, SecurityContext, Volume};
use rayprism_api::cluster::AutoscalerVersion;

use super::blueprint::Blueprint;
use super::env;
use super::node::{Node, add_mount, find_mount, fixed_resources, mount_at};

const START: &str =
    "ray kuberay-autoscaler --cluster-name $(RAY_CLUSTER_NAME) --cluster-namespace $(RAY_CLUSTER_NAMESPACE)";
const SESSION_FOLDER: &str = "/tmp/ray";

impl Blueprint<'_> {
    /// If the cluster autoscales, gives the head the autoscaler's container and its service account. Under autoscaler
    /// v2, any Pod also gets `restartPolicy: Never`.
    pub(super) fn add_autoscaler(&self, node: &Node, pod: &mut PodSpec, ray: &mut Container) {
        if !self.spec.is_autoscaling() {
            return;
        }
        let version = self.spec.autoscaler_version();
        let is_v2 = version == Some(AutoscalerVersion::V2);
        if is_v2 {
            // Autoscaler v2 takes each Pod for one Ray node, which a restart in place would make untrue.
            pod.restart_policy = Some("Never".to_owned());
        }
        if !node.is_head {
            return;
        }
        if version.is_some() {
            env::add_if_absent(ray, env::value("RAY_enable_autoscaler_v2", is_v2.to_string()));
        }
        pod.service_account_name = Some(self.service_account());
        let mut autoscaler = self.autoscaler_container(ray);
        self.add_auth(pod, &mut autoscaler);
        share_session_folder(pod, ray, &mut autoscaler);
        pod.containers.push(autoscaler);
    }

    /// Builds the autoscaler's container from `autoscalerOptions`, with defaults that follow Ray's container.
    pub fn autoscaler_container(&self, ray: &Container) -> Container {
        let options = self.spec.autoscaler_options.clone().unwrap_or_default();
        let mut variables = Vec::from(env::cluster_identity());
        variables.extend([
            env::pod_field("RAY_HEAD_POD_NAME", "metadata.name"),
            env::value("KUBERAY_CRD_VER", "v1"),
            env::value("KUBERAY_GEN_AUTOSCALER_START_CMD", START),
        ]);
        variables.extend(options.env);
        Container {
            name: "autoscaler".to_owned(),
            image: options.image.or_else(|| ray.image.clone()),
            image_pull_policy: options.image_pull_policy.or(Some("IfNotPresent".to_owned())),
            command: unless_empty(options.command).or(Some(self.config.shell())),
            args: unless_empty(options.args).or(Some(vec![START.to_owned()])),
            resources: options.resources.or(Some(fixed_resources("500m", "512Mi"))),
            security_context: options.security_context.or_else(|| restrictions_of(ray)),
            env: Some(variables),
            env_from: unless_empty(options.env_from),
            volume_mounts: unless_empty(options.volume_mounts),
            ..Container::default()
        }
    }
}

/// Gives the autoscaler the mount that Ray's container has at the session folder, since both write there. If Ray's has
/// none, it first gets an `emptyDir`.
fn share_session_folder(pod: &mut PodSpec, ray: &mut Container, autoscaler: &mut Container) {
    mount_at(pod, ray, SESSION_FOLDER, empty_dir("ray-logs"));
    if let Some(shared) = find_mount(ray, SESSION_FOLDER) {
        add_mount(pod, autoscaler, shared.clone(), empty_dir(&shared.name));
    }
}

fn empty_dir(name: &str) -> Volume {
    Volume {
        name: name.to_owned(),
        empty_dir: Some(Default::default()),
        ..Volume::default()
    }
}

/// Returns the part of the head's security context that Pod Security's `restricted` asks of every container.
///
/// The autoscaler gets none of the head's privileges. Nor does it get a read-only root, since it lacks the mounts that
/// make up for one.
fn restrictions_of(ray: &Container) -> Option<SecurityContext> {
    let head = ray.security_context.clone()?;
    let dropped = head.capabilities.and_then(|capabilities| capabilities.drop);
    let context = SecurityContext {
        allow_privilege_escalation: head.allow_privilege_escalation.filter(|allows| !allows),
        capabilities: dropped.map(|dropped| Capabilities {
            drop: Some(dropped),
            add: None,
        }),
        run_as_non_root: head.run_as_non_root.filter(|is_required| *is_required),
        run_as_user: head.run_as_user.filter(|user| *user != 0),
        run_as_group: head.run_as_group.filter(|group| *group != 0),
        seccomp_profile: head.seccomp_profile.filter(|profile| profile.type_ != "Unconfined"),
        ..SecurityContext::default()
    };
    (context != SecurityContext::default()).then_some(context)
}

fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}
