//! The operator's flags, which are KubeRay's.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ArgAction::Set;
use rayprism_api::text::is_dns_subdomain;
use rayprism_core::Config;

use super::behaviour::{Behaviour, ConfigFile};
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
    /// [default: $KUBECONFIG, then ~/.kube/config, then the Pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Only these namespaces, separated by commas [default: all]
    #[arg(long, value_name = "LIST")]
    pub watch_namespace: Option<String>,
    /// Reach Ray through the API server, where Pods cannot be reached directly
    #[arg(long, value_name = "BOOL", action = Set, num_args = 0..=1, default_value = "false", default_missing_value = "true")]
    pub use_kubernetes_proxy: bool,
    /// Work only while holding the Lease ray-operator-leader
    #[arg(long, value_name = "BOOL", action = Set, num_args = 0..=1, default_value = "true", default_missing_value = "true")]
    pub enable_leader_election: bool,
    /// Where that Lease is [default: the operator's own namespace]
    #[arg(long, value_name = "NAMESPACE")]
    pub leader_election_namespace: Option<String>,
    /// Passes at once, for each kind of resource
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

impl Flags {
    /// With what the config file says in place of what the flags do.
    pub fn resolve(mut self) -> Result<(Self, Config)> {
        let config = self.behaviour.config()?;
        let ConfigFile {
            metrics_addr,
            probe_addr,
            enable_leader_election,
            leader_election_namespace,
            reconcile_concurrency,
            watch_namespace,
            log_file,
            log_file_encoder,
            log_stdout_encoder,
            use_kubernetes_proxy,
            enable_metrics,
            qps,
            burst,
            ..
        } = self.behaviour.file()?;
        self.metrics_addr = metrics_addr.unwrap_or(self.metrics_addr);
        self.health_probe_bind_address = probe_addr.unwrap_or(self.health_probe_bind_address);
        self.enable_leader_election = enable_leader_election.unwrap_or(self.enable_leader_election);
        self.leader_election_namespace = leader_election_namespace.or(self.leader_election_namespace);
        self.reconcile_concurrency = reconcile_concurrency.unwrap_or(self.reconcile_concurrency);
        self.watch_namespace = watch_namespace.or(self.watch_namespace);
        self.logging.log_file_path = log_file.or(self.logging.log_file_path);
        self.logging.log_file_encoder = self.logging.log_file_encoder.or(log_file_encoder);
        self.logging.log_stdout_encoder = self.logging.log_stdout_encoder.or(log_stdout_encoder);
        self.use_kubernetes_proxy = use_kubernetes_proxy.unwrap_or(self.use_kubernetes_proxy);
        self.enable_metrics = enable_metrics.unwrap_or(self.enable_metrics);
        (self.qps, self.burst) = (qps.or(self.qps), burst.unwrap_or(self.burst));
        ensure!(self.reconcile_concurrency > 0, "--reconcile-concurrency must be at least 1");
        Ok((self, config))
    }

    pub fn namespaces(&self) -> Result<Vec<String>> {
        let names = self.watch_namespace.iter().flat_map(|list| list.split(',')).map(str::trim);
        let names: BTreeSet<_> = names.filter(|name| !name.is_empty()).map(String::from).collect();
        for name in &names {
            ensure!(is_dns_subdomain(name), "--watch-namespace: {name:?} is not a namespace's name");
        }
        Ok(names.into_iter().collect())
    }
}
