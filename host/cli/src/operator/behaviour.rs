//! Gathers the settings that change what the operator creates, from flags, KubeRay's config file and the environment.

use anyhow::{Context, Result, bail, ensure};
use rayprism_api::cluster::AuthMode;
use rayprism_core::{BatchScheduler, Config};
use rayprism_operator::kube::Client;

use super::config_file::ConfigFile;
use super::environment::{self, is_not_false, is_true, seconds};
use super::gates;
use super::go_flags::GoBool;

/// The operator's flags that change its decisions. The commands that predict those decisions take them too.
#[derive(clap::Args)]
pub struct Behaviour {
    /// A KubeRay Configuration file, whose settings override the flags
    #[arg(long, value_name = "FILE")]
    config: Option<String>,
    /// Schedule Ray's Pods with volcano, yunikorn, kai-scheduler or scheduler-plugins
    #[arg(long, value_name = "NAME")]
    batch_scheduler: Option<String>,
    /// KubeRay's older way to say --batch-scheduler=volcano
    #[arg(long, hide = true, go_bool(), default_value = "false")]
    enable_batch_scheduler: bool,
    /// Turn KubeRay's feature gates on or off, as in RayMultiHostIndexing=false
    #[arg(long, value_name = "NAME=BOOL,...")]
    feature_gates: Option<String>,
    /// Whether a new cluster with no auth settings asks for a token
    #[arg(long, value_name = "MODE", default_value = "token")]
    default_auth: DefaultAuth,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DefaultAuth {
    Token,
    Disabled,
}

impl Behaviour {
    /// Reads the file of `--config`. Without that flag, the result sets nothing.
    pub fn config_file(&self) -> Result<ConfigFile> {
        match self.config.as_deref() {
            None | Some("") => Ok(ConfigFile::default()),
            Some(path) => ConfigFile::read(path).with_context(|| path.to_owned()),
        }
    }

    /// Returns the controllers' config. It fails if a setting asks for a feature that only KubeRay has.
    pub fn config(&self) -> Result<Config> {
        let config = self.config_ignoring_unsupported()?;
        let unsupported = self.unsupported_settings()?;
        ensure!(unsupported.is_empty(), "{}", unsupported.join("; "));
        Ok(config)
    }

    /// Returns a message for each setting that asks for a feature that only KubeRay has.
    pub fn unsupported_settings(&self) -> Result<Vec<String>> {
        let mut messages = Vec::new();
        for gate in gates::unsupported_in(self.gate_list())? {
            messages.push(format!("--feature-gates: {gate} is not supported by Rayprism"));
        }
        if is_true("ENABLE_WEBHOOKS") {
            messages.push(
                "ENABLE_WEBHOOKS: Rayprism does not serve KubeRay's webhooks; remove them, and unset this".to_owned(),
            );
        }
        Ok(messages)
    }

    /// Returns the controllers' config even if some settings are ones that only KubeRay supports, so that
    /// `rayprism check` can report those and go on.
    pub fn config_ignoring_unsupported(&self) -> Result<Config> {
        let file = self.config_file()?;
        let default = Config::default();
        Ok(Config {
            cluster_domain: environment::text("CLUSTER_DOMAIN").unwrap_or(default.cluster_domain),
            gates: gates::apply(self.gate_list(), default.gates)?,
            batch_scheduler: self.batch_scheduler(&file)?,
            default_auth: match self.default_auth {
                DefaultAuth::Token => AuthMode::Token,
                DefaultAuth::Disabled => AuthMode::Disabled,
            },
            inject_init_container: is_not_false("ENABLE_INIT_CONTAINER_INJECTION"),
            inject_probes: is_not_false("ENABLE_PROBES_INJECTION"),
            login_shell: is_true("ENABLE_LOGIN_SHELL"),
            deterministic_head_name: is_true("ENABLE_DETERMINISTIC_HEAD_POD_NAME"),
            head_service_cluster_ip: is_true("ENABLE_RAY_HEAD_CLUSTER_IP_SERVICE"),
            head_sidecars: file.head_sidecar_containers,
            worker_sidecars: file.worker_sidecar_containers,
            default_env: file.default_container_envs,
            default_pod_labels: file.default_pod_labels,
            default_pod_annotations: file.default_pod_annotations,
            random_pod_delete: is_true("ENABLE_RANDOM_POD_DELETE"),
            redis_cleanup: is_not_false("ENABLE_GCS_FT_REDIS_CLEANUP"),
            cluster_resync: seconds("RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV", default.cluster_resync)?,
            delete_job_after_finish: file.delete_ray_job_after_job_finishes
                || is_true("DELETE_RAYJOB_CR_AFTER_JOB_FINISHES"),
            transition_grace: seconds(
                "RAYJOB_DEPLOYMENT_STATUS_TRANSITION_GRACE_PERIOD_SECONDS",
                default.transition_grace,
            )?,
            status_check_timeout: seconds("RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS", default.status_check_timeout)?,
            upgrade_services: is_not_false("ENABLE_ZERO_DOWNTIME"),
            time_zone: environment::time_zone().unwrap_or(default.time_zone),
            // The caller sets these three, from the cluster or from flags that only the operator has.
            use_routes: false,
            operator_namespace: default.operator_namespace,
            logs: default.logs,
        })
    }

    fn gate_list(&self) -> &str {
        self.feature_gates.as_deref().unwrap_or_default()
    }

    /// Returns the scheduler that the config file names, or else the flags. KubeRay's older switch means Volcano, and
    /// is an error together with a name.
    fn batch_scheduler(&self, file: &ConfigFile) -> Result<Option<BatchScheduler>> {
        let name = file.batch_scheduler.as_deref().or(self.batch_scheduler.as_deref());
        let name = name.unwrap_or_default();
        if file.enable_batch_scheduler.unwrap_or(self.enable_batch_scheduler) {
            ensure!(
                name.is_empty(),
                "--enable-batch-scheduler cannot be used with --batch-scheduler"
            );
            return Ok(Some(BatchScheduler::Volcano));
        }
        match name {
            "" => Ok(None),
            "volcano" => Ok(Some(BatchScheduler::Volcano)),
            "yunikorn" => Ok(Some(BatchScheduler::YuniKorn)),
            "kai-scheduler" => Ok(Some(BatchScheduler::Kai)),
            "scheduler-plugins" => Ok(Some(BatchScheduler::SchedulerPlugins)),
            _ => bail!("--batch-scheduler must be volcano, yunikorn, kai-scheduler or scheduler-plugins, not {name:?}"),
        }
    }
}

/// Says whether dashboards are exposed by OpenShift's Routes, in place of Ingresses.
pub async fn uses_routes(client: &Client) -> Result<bool> {
    if is_true("USE_INGRESS_ON_OPENSHIFT") {
        return Ok(false);
    }
    client
        .is_openshift()
        .await
        .context("cannot tell whether this cluster is OpenShift")
}
