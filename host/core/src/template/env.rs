//! The environment of Ray's containers.

use k8s_openapi::api::core::v1::{Container, EnvVar, EnvVarSource, ObjectFieldSelector, SecretKeySelector};
use rayprism_api::cluster::RedisCredential;
use rayprism_api::keys;

use super::blueprint::Blueprint;
use super::node::Node;

/// Makes a variable with a literal value.
pub(super) fn value(name: &str, value: impl Into<String>) -> EnvVar {
    EnvVar {
        name: name.to_owned(),
        value: Some(value.into()),
        value_from: None,
    }
}

/// Makes a variable that the kubelet reads from a key of a Secret.
pub(super) fn from_secret(name: &str, secret: String, key: &str) -> EnvVar {
    let selector = SecretKeySelector {
        name: secret,
        key: key.to_owned(),
        optional: None,
    };
    let source = EnvVarSource {
        secret_key_ref: Some(selector),
        ..Default::default()
    };
    from_source(name, source)
}

/// Makes a variable that the kubelet reads from a field of the Pod.
pub(super) fn pod_field(name: &str, path: &str) -> EnvVar {
    let field = ObjectFieldSelector {
        field_path: path.to_owned(),
        api_version: None,
    };
    let source = EnvVarSource {
        field_ref: Some(field),
        ..Default::default()
    };
    from_source(name, source)
}

fn pod_label(name: &str, key: &str) -> EnvVar {
    pod_field(name, &format!("metadata.labels['{key}']"))
}

fn from_source(name: &str, source: EnvVarSource) -> EnvVar {
    EnvVar {
        name: name.to_owned(),
        value: None,
        value_from: Some(source),
    }
}

/// Returns the Secret and the key that a variable is read from, if it is.
pub(super) fn secret_key_of(variable: &EnvVar) -> Option<&SecretKeySelector> {
    variable.value_from.as_ref()?.secret_key_ref.as_ref()
}

/// Returns the variables that tell a container which cluster it is in.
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

/// Gives the container a literal value, unless it has a variable of that name.
fn set_default(container: &mut Container, name: &str, text: impl Into<String>) {
    add_if_absent(container, value(name, text));
}

impl Blueprint<'_> {
    /// Returns the variables that hold the head's full name and its short name.
    pub(super) fn head_address_env(&self) -> [EnvVar; 2] {
        [
            value("FQ_RAY_IP", self.head_host()),
            value("RAY_IP", self.internal_service_name()),
        ]
    }

    /// Adds the admin's default variables, then those that the operator always sets, and then its own defaults. A
    /// default yields to a variable that is there already. `ray_start` is the command line, for scripts that run it
    /// themselves.
    pub(super) fn add_ray_env(&self, node: &Node, ray: &mut Container, ray_start: &str) {
        for variable in &self.config.default_env {
            add_if_absent(ray, variable.clone());
        }
        let variables = ray.env.get_or_insert_default();
        if !node.is_head {
            variables.extend(self.head_address_env());
        }
        variables.extend(cluster_identity());
        variables.extend([
            pod_field("RAY_CLOUD_INSTANCE_ID", "metadata.name"),
            pod_label("RAY_NODE_TYPE_NAME", keys::GROUP),
            value("KUBERAY_GEN_RAY_START_CMD", ray_start),
        ]);
        self.add_ray_defaults(node, ray);
    }

    fn add_ray_defaults(&self, node: &Node, ray: &mut Container) {
        let port = self.gcs_port();
        set_default(ray, "RAY_PORT", port);
        if self.origin() == "RayService" {
            set_default(ray, "RAY_timeout_ms_task_wait_for_death_info", "0");
            set_default(ray, "RAY_gcs_server_request_timeout_seconds", "5");
            set_default(ray, "RAY_SERVE_KV_TIMEOUT_S", "5");
        }
        if node.is_head {
            set_default(ray, "RAY_ADDRESS", format!("127.0.0.1:{port}"));
        } else {
            set_default(ray, "RAY_ADDRESS", format!("{}:{port}", self.head_host()));
        }
        set_default(ray, "RAY_USAGE_STATS_KUBERAY_IN_USE", "1");
        if node.is_head {
            let tags = format!("kuberay_version=rayprism;kuberay_crd={}", self.origin());
            set_default(ray, "RAY_USAGE_STATS_EXTRA_TAGS", tags);
        }
        set_default(ray, "RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE", "1");
    }

    /// Returns the prefix of this cluster's keys in Redis: the one that its options or its annotation choose, or else
    /// its UID. A `RAY_external_storage_namespace` in the head's template overrides it, and is not looked at here.
    pub(crate) fn storage_namespace(&self) -> String {
        let chosen = self.spec.chosen_storage_namespace(self.metadata);
        chosen.unwrap_or(&self.metadata.uid).to_owned()
    }

    /// Tells the head of a fault-tolerant cluster how to reach Redis, and has its workers outlast their head.
    pub(super) fn add_fault_tolerance_env(&self, node: &Node, ray: &mut Container) {
        if !self.spec.is_fault_tolerant(self.metadata) {
            return;
        }
        if !node.is_head {
            // This is long enough for a new head to be scheduled and started.
            set_default(ray, "RAY_gcs_rpc_server_reconnect_timeout_s", "600");
            return;
        }
        set_default(ray, "RAY_external_storage_namespace", self.storage_namespace());
        if let Some(options) = &self.spec.gcs_fault_tolerance_options {
            set_default(ray, "RAY_REDIS_ADDRESS", &options.redis_address);
            add_credential(ray, "REDIS_USERNAME", options.redis_username.as_ref());
            add_credential(ray, "REDIS_PASSWORD", options.redis_password.as_ref());
        } else if let Some(password) = node.params.get("redis-password") {
            // The clean-up Job reads the password from the environment.
            set_default(ray, "REDIS_PASSWORD", password);
        }
    }
}

fn add_credential(ray: &mut Container, name: &str, credential: Option<&RedisCredential>) {
    let Some(credential) = credential else { return };
    let variable = EnvVar {
        name: name.to_owned(),
        value: credential.value.clone(),
        value_from: credential.value_from.clone(),
    };
    add_if_absent(ray, variable);
}
