//! The operator's settings, as far as they change a decision.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Container, EnvVar};
use rayprism_api::cluster::AuthMode;
use rayprism_api::{Kind, StringMap};

/// What the operator's flags, variables and configuration file say.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The end of every Service's name in DNS.
    pub cluster_domain: String,
    pub gates: Gates,
    pub batch_scheduler: Option<BatchScheduler>,
    /// Whether dashboards are published through OpenShift Routes, and not Ingresses.
    pub use_routes: bool,
    /// What a new cluster gets if its spec has no auth settings.
    pub default_auth: AuthMode,
    /// The namespace that the operator's calls to Ray come from. It is `None` if they go through the API server.
    pub operator_namespace: Option<String>,

    /// Whether a worker gets an init container that waits for its head.
    pub inject_init_container: bool,
    /// Whether Ray's containers get the probes that their templates lack.
    pub inject_probes: bool,
    /// Whether scripts run in a login shell, which reads the image's profile.
    pub login_shell: bool,
    /// Whether a head's name has no suffix, so that its replacement has the same name.
    pub deterministic_head_name: bool,
    /// Whether the head Service gets an address of its own, and is not headless.
    pub head_service_cluster_ip: bool,
    pub head_sidecars: Vec<Container>,
    pub worker_sidecars: Vec<Container>,
    /// Variables for each of Ray's containers that does not set them itself.
    pub default_env: Vec<EnvVar>,
    pub default_pod_labels: StringMap,
    pub default_pod_annotations: StringMap,

    /// Whether the operator removes surplus workers even where the autoscaler would choose which.
    pub random_pod_delete: bool,
    /// Whether a deleted cluster's keys are removed from Redis.
    pub redis_cleanup: bool,
    /// How often a cluster is looked at when nothing has changed.
    pub cluster_resync: SignedDuration,

    /// Whether `shutdownAfterJobFinishes` deletes the RayJob, and not just its cluster.
    pub delete_job_after_finish: bool,
    /// How long a submitter may outlast Ray's job.
    pub transition_grace: SignedDuration,
    /// How long Ray may be silent about a running job.
    pub status_check_timeout: SignedDuration,
    pub logs: LogSaving,

    /// Whether a RayService that names no upgrade strategy gets a new cluster when its spec changes.
    pub upgrade_services: bool,
    /// The time zone of a RayCronJob that names none.
    pub time_zone: String,
}

/// Where jobs' logs are saved, and within which limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogSaving {
    /// Whether the end of a log goes to a ConfigMap.
    pub keeps_tails: bool,
    /// Whether whole logs go to a log store.
    pub has_store: bool,
    /// How long saving a log may hold up its cluster's deletion.
    pub timeout: SignedDuration,
    /// What the ConfigMaps may hold in one namespace.
    pub namespace_budget_bytes: u64,
    /// What the ConfigMaps may hold in all namespaces together.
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

/// A scheduler that places a workload's Pods as a gang.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BatchScheduler {
    Volcano,
    YuniKorn,
    Kai,
    SchedulerPlugins,
}

impl BatchScheduler {
    /// Returns the kind of object by which the scheduler knows a gang, if it has one.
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
    /// Returns the `command` that runs one argument as a script.
    pub fn shell(&self) -> Vec<String> {
        let flags = if self.login_shell { "-cl" } else { "-c" };
        vec!["/bin/bash".to_owned(), flags.to_owned(), "--".to_owned()]
    }
}
