//! The operator's settings, as far as they change a decision.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Container, EnvVar};
use rayprism_api::cluster::AuthMode;
use rayprism_api::{Kind, StringMap};

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub cluster_domain: String,
    pub gates: Gates,
    pub batch_scheduler: Option<BatchScheduler>,
    /// Publish dashboards through OpenShift Routes, not Ingresses.
    pub use_routes: bool,
    /// What a new cluster gets if its spec has no auth settings.
    pub default_auth: AuthMode,
    /// Where the operator's calls to Ray come from. `None` if they go through the API server.
    pub operator_namespace: Option<String>,

    pub inject_init_container: bool,
    pub inject_probes: bool,
    pub login_shell: bool,
    pub deterministic_head_name: bool,
    pub head_service_cluster_ip: bool,
    pub head_sidecars: Vec<Container>,
    pub worker_sidecars: Vec<Container>,
    pub default_env: Vec<EnvVar>,
    pub default_pod_labels: StringMap,
    pub default_pod_annotations: StringMap,

    /// Remove surplus workers even where the autoscaler would choose which.
    pub random_pod_delete: bool,
    pub redis_cleanup: bool,
    /// How often a cluster is looked at when nothing has changed.
    pub cluster_resync: SignedDuration,

    /// `shutdownAfterJobFinishes` deletes the RayJob, and not just its cluster.
    pub delete_job_after_finish: bool,
    /// How long a submitter may outlast Ray's job.
    pub transition_grace: SignedDuration,
    /// How long Ray may be silent about a running job.
    pub status_check_timeout: SignedDuration,
    pub logs: LogSaving,

    /// Whether a RayService that names no upgrade strategy gets a new cluster when its spec changes.
    pub upgrade_services: bool,
    /// For a RayCronJob that names none.
    pub time_zone: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogSaving {
    /// Whether the end of a log goes to a ConfigMap.
    pub keeps_tails: bool,
    pub has_store: bool,
    /// How long that may hold a cluster.
    pub timeout: SignedDuration,
    /// What the ConfigMaps may hold in one namespace.
    pub namespace_budget_bytes: u64,
    /// What they may hold in all namespaces together.
    pub total_budget_bytes: u64,
}

/// KubeRay's feature gates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gates {
    pub status_conditions: bool,
    pub deletion_policy: bool,
    pub multi_host_indexing: bool,
    pub incremental_upgrade: bool,
    pub cron_jobs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BatchScheduler {
    Volcano,
    YuniKorn,
    Kai,
    SchedulerPlugins,
}

impl BatchScheduler {
    pub(crate) fn pod_group_kind(self) -> Option<Kind> {
        match self {
            Self::Volcano => Some(Kind::VOLCANO_GROUP),
            Self::SchedulerPlugins => Some(Kind::COSCHEDULING_GROUP),
            Self::YuniKorn | Self::Kai => None,
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            cluster_domain: "cluster.local".to_owned(),
            gates: Gates {
                status_conditions: true,
                deletion_policy: true,
                multi_host_indexing: true,
                incremental_upgrade: true,
                cron_jobs: false,
            },
            batch_scheduler: None,
            use_routes: false,
            default_auth: AuthMode::Token,
            operator_namespace: Some("rayprism".to_owned()),
            inject_init_container: true,
            inject_probes: true,
            login_shell: false,
            deterministic_head_name: false,
            head_service_cluster_ip: false,
            head_sidecars: Vec::new(),
            worker_sidecars: Vec::new(),
            default_env: Vec::new(),
            default_pod_labels: StringMap::new(),
            default_pod_annotations: StringMap::new(),
            random_pod_delete: false,
            redis_cleanup: true,
            cluster_resync: SignedDuration::from_secs(300),
            delete_job_after_finish: false,
            transition_grace: SignedDuration::from_secs(300),
            status_check_timeout: SignedDuration::from_secs(300),
            logs: LogSaving {
                keeps_tails: true,
                has_store: false,
                timeout: SignedDuration::from_secs(60),
                namespace_budget_bytes: 32 << 20,
                total_budget_bytes: 256 << 20,
            },
            upgrade_services: true,
            time_zone: "UTC".to_owned(),
        }
    }
}

impl Config {
    /// The `command` that runs one argument as a script.
    pub fn shell(&self) -> Vec<String> {
        ["/bin/bash", if self.login_shell { "-cl" } else { "-c" }, "--"]
            .map(String::from)
            .into()
    }
}
