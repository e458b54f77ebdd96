//! The environment of Ray's containers.

use k8s_openapi::api::core::v1::{Container, EnvVar, EnvVarSource, ObjectFieldSelector};
use rayprism_api::cluster::RedisCredential;
use rayprism_api::keys;

use super::blueprint::Blueprint;
use super::node::Node;

pub(crate) fn value(name: &str, value: impl Into<String>) -> EnvVar {
    EnvVar {
        name: name.to_owned(),
        value: Some(value.into()),
        value_from: None,
    }
}

pub(super) fn sourced(name: &str, source: EnvVarSource) -> EnvVar {
    EnvVar {
        name: name.to_owned(),
        value: None,
        value_from: Some(source),
    }
}

pub(super) fn pod_field(name: &str, path: &str) -> EnvVar {
    let field = ObjectFieldSelector {
        field_path: path.to_owned(),
        api_version: None,
    };
    sourced(
        name,
        EnvVarSource {
            field_ref: Some(field),
            ..Default::default()
        },
    )
}

fn pod_label(name: &str, key: &str) -> EnvVar {
    pod_field(name, &format!("metadata.labels['{key}']"))
}

pub(super) fn cluster_identity() -> [EnvVar; 2] {
    [
        pod_label("RAY_CLUSTER_NAME", keys::CLUSTER),
        pod_field("RAY_CLUSTER_NAMESPACE", "metadata.namespace"),
    ]
}

pub(super) fn add_if_absent(container: &mut Container, variable: EnvVar) {
    let variables = container.env.get_or_insert_default();
    if !variables.iter().any(|present| present.name == variable.name) {
        variables.push(variable);
    }
}

impl Blueprint<'_> {
    pub(super) fn head_address_env(&self) -> [EnvVar; 2] {
        [
            value("FQ_RAY_IP", self.head_host()),
            value("RAY_IP", self.internal_service_name()),
        ]
    }

    pub(super) fn add_ray_env(&self, node: &Node, ray: &mut Container, start: &str) {
        self.config
            .default_env
            .iter()
            .for_each(|variable| add_if_absent(ray, variable.clone()));
        let variables = ray.env.get_or_insert_default();
        if !node.is_head {
            variables.extend(self.head_address_env());
        }
        variables.extend(cluster_identity());
        variables.extend([
            pod_field("RAY_CLOUD_INSTANCE_ID", "metadata.name"),
            pod_label("RAY_NODE_TYPE_NAME", keys::GROUP),
            value("KUBERAY_GEN_RAY_START_CMD", start),
        ]);

        let mut default = |name, text: &str| add_if_absent(ray, value(name, text));
        default("RAY_PORT", self.gcs_port());
        if self.origin() == "RayService" {
            default("RAY_timeout_ms_task_wait_for_death_info", "0");
            default("RAY_gcs_server_request_timeout_seconds", "5");
            default("RAY_SERVE_KV_TIMEOUT_S", "5");
        }
        let host = if node.is_head {
            "127.0.0.1".to_owned()
        } else {
            self.head_host()
        };
        default("RAY_ADDRESS", &format!("{host}:{}", self.gcs_port()));
        default("RAY_USAGE_STATS_KUBERAY_IN_USE", "1");
        if node.is_head {
            default(
                "RAY_USAGE_STATS_EXTRA_TAGS",
                &format!("kuberay_version=rayprism;kuberay_crd={}", self.origin()),
            );
        }
        default("RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE", "1");
    }

    /// The prefix of this cluster's keys in Redis.
    pub(crate) fn storage_namespace(&self) -> String {
        let from_spec = self
            .spec
            .gcs_fault_tolerance_options
            .as_ref()
            .map(|it| it.external_storage_namespace.as_str());
        let chosen = from_spec
            .into_iter()
            .chain(self.metadata.annotation(keys::STORAGE_NAMESPACE))
            .find(|it| !it.is_empty());
        chosen.unwrap_or(&self.metadata.uid).to_owned()
    }

    pub(super) fn add_fault_tolerance_env(&self, node: &Node, ray: &mut Container) {
        if !self.spec.is_fault_tolerant(self.metadata) {
            return;
        } else if !node.is_head {
            // Long enough for a new head to be scheduled and started.
            return add_if_absent(ray, value("RAY_gcs_rpc_server_reconnect_timeout_s", "600"));
        }
        add_if_absent(ray, value("RAY_external_storage_namespace", self.storage_namespace()));
        let Some(options) = &self.spec.gcs_fault_tolerance_options else {
            // The clean-up Job reads the password from the environment.
            let password = node.params.get("redis-password");
            return password
                .into_iter()
                .for_each(|it| add_if_absent(ray, value("REDIS_PASSWORD", it)));
        };
        add_if_absent(ray, value("RAY_REDIS_ADDRESS", &options.redis_address));
        for (name, credential) in [
            ("REDIS_USERNAME", &options.redis_username),
            ("REDIS_PASSWORD", &options.redis_password),
        ] {
            if let Some(RedisCredential { value, value_from }) = credential.clone() {
                add_if_absent(
                    ray,
                    EnvVar {
                        name: name.to_owned(),
                        value,
                        value_from,
                    },
                );
            }
        }
    }
}
