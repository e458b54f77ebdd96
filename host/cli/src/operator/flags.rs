//! The operator's flags, most of which are KubeRay's.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ArgAction::Set;
use jiff::SignedDuration;
use rayprism_api::text::is_dns_subdomain;
use rayprism_core::Config;

use super::behaviour::Behaviour;
use super::logging::Logging;
use crate::local::ModuleArg;

/// Run the controllers
#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "Example:\n  rayprism operator --watch-namespace team-a --mode StagedMode=staged.wasm"
)]
pub struct Flags {
    /// Serve this guest as that mode, wherever no SubmissionMode does
    #[arg(long, value_name = "NAME=FILE")]
    pub mode: Vec<ModuleArg>,
    /// Read SubmissionModes; false serves only the built-in modes and those of --mode, and needs no cluster-wide rights
    #[arg(long, value_name = "BOOL", action = Set, num_args = 0..=1, default_value = "true", default_missing_value = "true")]
    pub submission_modes: bool,
    /// Read RayPolicies, which needs cluster-wide rights [default: as --submission-modes]
    #[arg(long, value_name = "BOOL", action = Set, num_args = 0..=1, default_missing_value = "true")]
    pub policies: Option<bool>,
    /// Load only the modules that one of these cosign public keys has signed, besides those that are built in
    #[arg(long, value_name = "FILE")]
    pub trusted_keys: Option<PathBuf>,
    /// Serve the ValidatingWebhookConfiguration of this name, and keep its certificate in the Secret NAME-tls
    #[arg(long, value_name = "NAME")]
    pub webhook: Option<String>,
    /// Where the webhook is served
    #[arg(long, value_name = "ADDRESS", default_value = ":9443", requires = "webhook")]
    pub webhook_addr: String,
    /// Keep the end of a job's log in a ConfigMap when its cluster is deleted
    #[arg(long, value_name = "BOOL", action = Set, num_args = 0..=1, default_value = "true", default_missing_value = "true")]
    save_logs: bool,
    /// Keep each job's whole log at this s3://, gs://, az:// or file:// URL
    #[arg(long, value_name = "URL")]
    pub log_store: Option<String>,
    /// How long saving a log may hold its cluster
    #[arg(long, value_name = "SECONDS", default_value = "60")]
    save_logs_timeout: NonZeroU32,
    /// What the logs in ConfigMaps may take in one namespace; beyond it, old ones are deleted
    #[arg(long, value_name = "MIB", default_value = "32")]
    namespace_log_budget: NonZeroU32,
    /// What they may take in all namespaces together
    #[arg(long, value_name = "MIB", default_value = "256")]
    log_budget: NonZeroU32,
    /// [default: $KUBECONFIG, then ~/.kube/config, then the Pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Only these namespaces, separated by commas [default: all]
    #[arg(long, value_name = "LIST")]
    pub watch_namespace: Option<String>,
    /// Reach Ray through the API server, where Pods cannot be reached directly
    #[arg(long, value_name = "BOOL", action = Set, num_args = 0..=1, default_value = "false", default_missing_value = "true")]
    pub use_kubernetes_proxy: bool,
    /// Reach Ray at the head Pod's IP, or by the head Service's name, as a strict service mesh needs
    #[arg(long, value_name = "WHERE", default_value = "pod")]
    pub ray_address: RayAddress,
    /// Work only while holding the Lease ray-operator-leader
    #[arg(long, value_name = "BOOL", action = Set, num_args = 0..=1, default_value = "true", default_missing_value = "true")]
    pub enable_leader_election: bool,
    /// Where that Lease is [default: the operator's own namespace]
    #[arg(long, value_name = "NAMESPACE")]
    pub leader_election_namespace: Option<String>,
    /// Reconciles at once, for each kind of resource
    #[arg(long, value_name = "N", default_value = "16")]
    pub reconcile_concurrency: usize,
    /// Requests a second to the API server [default: no limit]
    #[arg(long, value_name = "N")]
    pub qps: Option<f64>,
    /// Requests that may exceed that rate at once
    #[arg(long, value_name = "N", default_value = "200")]
    pub burst: u32,
    /// Where /metrics is served; 0 for nowhere
    #[arg(long, value_name = "ADDRESS", default_value = ":8080")]
    pub metrics_addr: String,
    /// Where /healthz and /readyz are served; 0 for nowhere
    #[arg(long, value_name = "ADDRESS", default_value = ":8082")]
    pub health_probe_bind_address: String,
    /// Also export KubeRay's kuberay_* metrics, which have series for each resource
    #[arg(long, value_name = "BOOL", action = Set, num_args = 0..=1, default_value = "false", default_missing_value = "true")]
    pub enable_metrics: bool,
    #[command(flatten)]
    behaviour: Behaviour,
    #[command(flatten)]
    pub logging: Logging,
    /// Has no effect in KubeRay either
    #[arg(long, hide = true, num_args = 0..=1)]
    forced_cluster_upgrade: Option<Option<String>>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum RayAddress {
    Pod,
    Service,
}

impl Flags {
    /// With what the config file says in place of what the flags do.
    pub fn resolve(mut self) -> Result<(Self, Config)> {
        let (mut config, file) = (self.behaviour.config()?, self.behaviour.file()?);
        config.logs.keeps_tails = self.save_logs;
        config.logs.timeout = SignedDuration::from_secs(self.save_logs_timeout.get().into());
        config.logs.namespace_budget_bytes = u64::from(self.namespace_log_budget.get()) << 20;
        config.logs.total_budget_bytes = u64::from(self.log_budget.get()) << 20;
        self.metrics_addr = file.metrics_addr.unwrap_or(self.metrics_addr);
        self.health_probe_bind_address = file.probe_addr.unwrap_or(self.health_probe_bind_address);
        self.enable_leader_election = file.enable_leader_election.unwrap_or(self.enable_leader_election);
        self.leader_election_namespace = file.leader_election_namespace.or(self.leader_election_namespace);
        self.reconcile_concurrency = file.reconcile_concurrency.unwrap_or(self.reconcile_concurrency);
        self.watch_namespace = file.watch_namespace.or(self.watch_namespace);
        self.logging.log_file_path = file.log_file.or(self.logging.log_file_path);
        self.logging.log_file_encoder = self.logging.log_file_encoder.or(file.log_file_encoder);
        self.logging.log_stdout_encoder = self.logging.log_stdout_encoder.or(file.log_stdout_encoder);
        self.use_kubernetes_proxy = file.use_kubernetes_proxy.unwrap_or(self.use_kubernetes_proxy);
        self.enable_metrics = file.enable_metrics.unwrap_or(self.enable_metrics);
        (self.qps, self.burst) = (file.qps.or(self.qps), file.burst.unwrap_or(self.burst));
        ensure!(
            self.reconcile_concurrency > 0,
            "--reconcile-concurrency must be at least 1"
        );
        ensure!(
            !self.use_kubernetes_proxy || self.ray_address == RayAddress::Pod,
            "--ray-address=service cannot be used with --use-kubernetes-proxy"
        );
        Ok((self, config))
    }

    pub fn namespaces(&self) -> Result<Vec<String>> {
        let names = self
            .watch_namespace
            .iter()
            .flat_map(|list| list.split(','))
            .map(str::trim);
        let names: BTreeSet<_> = names.filter(|name| !name.is_empty()).map(String::from).collect();
        for name in &names {
            ensure!(
                is_dns_subdomain(name),
                "--watch-namespace: {name:?} is not a namespace's name"
            );
        }
        Ok(names.into_iter().collect())
    }
}
