//! The settings that change what the operator makes: from flags, KubeRay's config file and the environment.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::ArgAction::Set;
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Container, EnvVar};
use rayprism_api::cluster::AuthMode;
use rayprism_api::json::parse_strict;
use rayprism_api::{StringMap, yaml};
use rayprism_core::{BatchScheduler, Config, Gates};
use rayprism_operator::kube::Client;
use serde::Deserialize;

/// KubeRay's gates for what Rayprism does not have. They may be named, but not turned on.
const UNSUPPORTED_GATES: [&str; 6] = [
    "SidecarSubmitterRestart",
    "RayClusterNetworkPolicy",
    "GCSFaultToleranceEmbeddedStorage",
    "RayClusterMTLS",
    "RayClusterHistoryServer",
    "KubernetesWAS",
];

#[derive(clap::Args)]
pub struct Behaviour {
    /// A KubeRay Configuration file; what it sets overrides the flags
    #[arg(long, value_name = "FILE")]
    config: Option<String>,
    /// volcano, yunikorn, kai-scheduler or scheduler-plugins
    #[arg(long, value_name = "NAME")]
    batch_scheduler: Option<String>,
    /// The older way to say --batch-scheduler=volcano
    #[arg(long, hide = true, action = Set, num_args = 0..=1, default_value = "false", default_missing_value = "true")]
    enable_batch_scheduler: bool,
    /// KubeRay's gates, such as RayMultiHostIndexing=false
    #[arg(long, value_name = "NAME=BOOL,...")]
    feature_gates: Option<String>,
    /// Whether a new cluster with no auth settings asks for a token
    #[arg(long, value_name = "MODE", value_parser = ["token", "disabled"], default_value = "token")]
    default_auth: String,
}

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
    pub log_file_encoder: Option<super::logging::Encoder>,
    pub log_stdout_encoder: Option<super::logging::Encoder>,
    pub use_kubernetes_proxy: Option<bool>,
    pub enable_metrics: Option<bool>,
    pub qps: Option<f64>,
    pub burst: Option<u32>,
    batch_scheduler: Option<String>,
    enable_batch_scheduler: Option<bool>,
    delete_ray_job_after_job_finishes: bool,
    head_sidecar_containers: Vec<Container>,
    worker_sidecar_containers: Vec<Container>,
    default_container_envs: Vec<EnvVar>,
    default_pod_annotations: StringMap,
    default_pod_labels: StringMap,
}

impl Behaviour {
    pub fn file(&self) -> Result<ConfigFile> {
        let Some(path) = self.config.as_ref().filter(|path| !path.is_empty()).map(PathBuf::from) else {
            return Ok(ConfigFile::default());
        };
        let read = || -> Result<ConfigFile> {
            let document = yaml::documents(&std::fs::read_to_string(&path)?)?
                .pop()
                .context("it is empty")?;
            let file: ConfigFile = parse_strict(document, "")?;
            let is_configuration = (&*file.api_version, &*file.kind) == ("config.ray.io/v1alpha1", "Configuration");
            ensure!(
                is_configuration,
                "it must have apiVersion config.ray.io/v1alpha1 and kind Configuration"
            );
            Ok(file)
        };
        read().with_context(|| path.display().to_string())
    }

    pub fn config(&self) -> Result<Config> {
        let (config, unserved) = (self.config_of_what_is_served()?, self.unserved()?);
        ensure!(unserved.is_empty(), "{}", unserved.join("; "));
        Ok(config)
    }

    /// The settings that ask for what only KubeRay has.
    pub fn unserved(&self) -> Result<Vec<String>> {
        let mut gates = gate_settings(self.feature_gates.as_deref().unwrap_or_default())?;
        gates.retain(|name, is_on| *is_on && UNSUPPORTED_GATES.contains(name));
        let gates = gates
            .keys()
            .map(|name| format!("--feature-gates: {name} is not supported by Rayprism"));
        let webhooks = "ENABLE_WEBHOOKS: Rayprism does not serve KubeRay's webhooks; remove them, and unset this";
        Ok(gates
            .chain(switch("ENABLE_WEBHOOKS", false).then(|| webhooks.to_owned()))
            .collect())
    }

    pub fn config_of_what_is_served(&self) -> Result<Config> {
        let (file, default) = (self.file()?, Config::default());
        let scheduler = file
            .batch_scheduler
            .or_else(|| self.batch_scheduler.clone())
            .unwrap_or_default();
        let older_flag = file.enable_batch_scheduler.unwrap_or(self.enable_batch_scheduler);
        let grace = "RAYJOB_DEPLOYMENT_STATUS_TRANSITION_GRACE_PERIOD_SECONDS";
        Ok(Config {
            cluster_domain: variable("CLUSTER_DOMAIN").unwrap_or(default.cluster_domain),
            gates: gates(self.feature_gates.as_deref().unwrap_or_default(), default.gates)?,
            batch_scheduler: batch_scheduler(&scheduler, older_flag)?,
            use_routes: false,
            default_auth: if self.default_auth == "disabled" {
                AuthMode::Disabled
            } else {
                AuthMode::Token
            },
            operator_namespace: default.operator_namespace,
            inject_init_container: switch("ENABLE_INIT_CONTAINER_INJECTION", true),
            inject_probes: switch("ENABLE_PROBES_INJECTION", true),
            login_shell: switch("ENABLE_LOGIN_SHELL", false),
            deterministic_head_name: switch("ENABLE_DETERMINISTIC_HEAD_POD_NAME", false),
            head_service_cluster_ip: switch("ENABLE_RAY_HEAD_CLUSTER_IP_SERVICE", false),
            head_sidecars: file.head_sidecar_containers,
            worker_sidecars: file.worker_sidecar_containers,
            default_env: file.default_container_envs,
            default_pod_labels: file.default_pod_labels,
            default_pod_annotations: file.default_pod_annotations,
            random_pod_delete: switch("ENABLE_RANDOM_POD_DELETE", false),
            redis_cleanup: switch("ENABLE_GCS_FT_REDIS_CLEANUP", true),
            cluster_resync: seconds("RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV", default.cluster_resync)?,
            delete_job_after_finish: file.delete_ray_job_after_job_finishes
                || switch("DELETE_RAYJOB_CR_AFTER_JOB_FINISHES", false),
            transition_grace: seconds(grace, default.transition_grace)?,
            status_check_timeout: seconds("RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS", default.status_check_timeout)?,
            logs: default.logs,
            upgrade_services: switch("ENABLE_ZERO_DOWNTIME", true),
            time_zone: variable("TZ").map_or(default.time_zone, |zone| zone.trim_start_matches(':').to_owned()),
        })
    }
}

pub async fn uses_routes(client: &Client) -> Result<bool> {
    Ok(!switch("USE_INGRESS_ON_OPENSHIFT", false)
        && client
            .is_openshift()
            .await
            .context("cannot tell whether this cluster is OpenShift")?)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Only the opposite word, in any case, changes the default.
fn switch(name: &str, default: bool) -> bool {
    default != variable(name).is_some_and(|value| value.eq_ignore_ascii_case(&(!default).to_string()))
}

fn seconds(name: &str, default: SignedDuration) -> Result<SignedDuration> {
    let Some(text) = variable(name) else { return Ok(default) };
    let seconds: std::num::NonZeroU32 = text
        .parse()
        .ok()
        .with_context(|| format!("{name} must be a positive number of seconds, not {text:?}"))?;
    Ok(SignedDuration::from_secs(seconds.get().into()))
}

fn batch_scheduler(name: &str, older_flag: bool) -> Result<Option<BatchScheduler>> {
    ensure!(
        !older_flag || name.is_empty(),
        "--enable-batch-scheduler cannot be used with --batch-scheduler"
    );
    Ok(match name {
        "" => older_flag.then_some(BatchScheduler::Volcano),
        "volcano" => Some(BatchScheduler::Volcano),
        "yunikorn" => Some(BatchScheduler::YuniKorn),
        "kai-scheduler" => Some(BatchScheduler::Kai),
        "scheduler-plugins" => Some(BatchScheduler::SchedulerPlugins),
        _ => bail!("--batch-scheduler must be volcano, yunikorn, kai-scheduler or scheduler-plugins, not {name:?}"),
    })
}

fn gate_settings(list: &str) -> Result<BTreeMap<&str, bool>> {
    let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let parse = |entry| {
        let (name, value) = str::split_once(entry, '=')?;
        Some((name.trim(), value.trim().to_lowercase().parse().ok()?))
    };
    let malformed = |entry| format!("--feature-gates: {entry:?} is not NAME=true or NAME=false");
    entries
        .map(|entry| parse(entry).with_context(|| malformed(entry)))
        .collect()
}

fn gates(list: &str, mut gates: Gates) -> Result<Gates> {
    for (name, is_on) in gate_settings(list)? {
        match name {
            "RayClusterStatusConditions" => gates.status_conditions = is_on,
            "RayJobDeletionPolicy" => gates.deletion_policy = is_on,
            "RayMultiHostIndexing" => gates.multi_host_indexing = is_on,
            "RayServiceIncrementalUpgrade" => gates.incremental_upgrade = is_on,
            "RayCronJob" => gates.cron_jobs = is_on,
            _ if UNSUPPORTED_GATES.contains(&name) => {}
            _ => bail!("--feature-gates: there is no gate {name}"),
        }
    }
    Ok(gates)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_last_word_on_a_gate_counts(values in prop::collection::vec(" ?(true|True|false|FALSE) ?", 1..4), tail in "[, ]{0,2}") {
            let list: Vec<_> = values.iter().map(|value| format!("RayJobDeletionPolicy={value}")).collect();
            let defaults = Config::default().gates;
            let deletion_policy = values.last().unwrap().to_lowercase().contains("true");
            prop_assert_eq!(gates(&(list.join(",") + &tail), defaults).unwrap(), Gates { deletion_policy, ..defaults });
        }

        #[test]
        fn anything_else_is_refused_by_name(name in "[a-z]{1,9}", value in "(=true|=|=1|)") {
            let error = gates(&format!("{name}{value}"), Config::default().gates).unwrap_err();
            prop_assert!(error.to_string().contains(&name));
        }
    }
}
