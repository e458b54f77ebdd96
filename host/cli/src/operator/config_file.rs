//! Reads KubeRay's `Configuration` file, which `--config` names.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Container, EnvVar};
use rayprism_api::json::parse_strict;
use rayprism_api::{StringMap, yaml};
use serde::Deserialize;

use super::logging::Encoder;

/// The file's fields. An optional one that is absent leaves its flag in force.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigFile {
    api_version: String,
    kind: String,
    pub metrics_addr: Option<String>,
    pub probe_addr: Option<String>,
    pub enable_leader_election: Option<bool>,
    pub leader_election_namespace: Option<String>,
    pub reconcile_concurrency: Option<usize>,
    pub watch_namespace: Option<String>,
    pub log_file: Option<String>,
    pub log_file_encoder: Option<Encoder>,
    pub log_stdout_encoder: Option<Encoder>,
    pub use_kubernetes_proxy: Option<bool>,
    pub enable_metrics: Option<bool>,
    pub qps: Option<f64>,
    pub burst: Option<u32>,
    pub batch_scheduler: Option<String>,
    pub enable_batch_scheduler: Option<bool>,
    pub delete_ray_job_after_job_finishes: bool,
    pub head_sidecar_containers: Vec<Container>,
    pub worker_sidecar_containers: Vec<Container>,
    pub default_container_envs: Vec<EnvVar>,
    pub default_pod_annotations: StringMap,
    pub default_pod_labels: StringMap,
}

impl ConfigFile {
    pub fn read(path: &str) -> Result<Self> {
        let text = std::fs::read_to_string(path)?;
        let document = yaml::documents(&text)?.pop().context("it is empty")?;
        let file: Self = parse_strict(document, "")?;
        ensure!(
            file.api_version == "config.ray.io/v1alpha1" && file.kind == "Configuration",
            "it must have apiVersion config.ray.io/v1alpha1 and kind Configuration"
        );
        Ok(file)
    }
}
