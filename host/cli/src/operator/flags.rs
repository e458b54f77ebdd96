//! The operator's flags, most of which are KubeRay's.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use rayprism_api::text::is_dns_subdomain;
use rayprism_core::Config;
use rayprism_operator::kube::Throttle;

use super::behaviour::Behaviour;
use super::go_flags::GoBool;
use super::logging::Logging;
use crate::local::ModuleArg;

const MIB: u64 = 1 << 20;

/// Run the operator
#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "Example:\n  rayprism operator --watch-namespace team-a --mode StagedMode=staged.wasm"
)]
pub struct Flags {
    /// Use the component in FILE for the submission mode NAME, unless a SubmissionMode serves that mode
    #[arg(long, value_name = "NAME=FILE")]
    pub mode: Vec<ModuleArg>,
    /// Read SubmissionModes, which needs cluster-wide rights. If false, jobs can use only the built-in modes and those
    /// of --mode
    #[arg(long, go_bool(), default_value = "true")]
    pub submission_modes: bool,
    /// Read RayPolicies, which needs cluster-wide rights [default: the value of --submission-modes]
    #[arg(long, go_bool())]
    pub policies: Option<bool>,
    /// A file of cosign public keys. A mode or a policy that is not built in loads only if one of them has signed it
    #[arg(long, value_name = "FILE")]
    pub trusted_keys: Option<PathBuf>,
    /// Serve the ValidatingWebhookConfiguration of this name, and keep its certificate in the Secret NAME-tls
    #[arg(long, value_name = "NAME")]
    pub webhook: Option<String>,
    /// The address that the webhook listens on
    #[arg(long, value_name = "ADDRESS", default_value = ":9443", requires = "webhook")]
    pub webhook_addr: String,
    /// Keep the end of a job's log in a ConfigMap when its cluster is deleted
    #[arg(long, go_bool(), default_value = "true")]
    save_logs: bool,
    /// Keep each job's whole log at this s3://, gs://, az:// or file:// URL
    #[arg(long, value_name = "URL")]
    pub log_store: Option<String>,
    /// How long the deletion of a job's cluster may wait for the job's log to be saved
    #[arg(long, value_name = "SECONDS", default_value = "60")]
    save_logs_timeout: NonZeroU32,
    /// The total size of the logs in one namespace's ConfigMaps, above which old ones are deleted
    #[arg(long, value_name = "MIB", default_value = "32")]
    namespace_log_budget: NonZeroU32,
    /// The total size of the logs in all namespaces' ConfigMaps, above which old ones are deleted
    #[arg(long, value_name = "MIB", default_value = "256")]
    log_budget: NonZeroU32,
    /// The kubeconfig file to use [default: $KUBECONFIG, then ~/.kube/config, then the Pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Manage only these namespaces, separated by commas [default: all]
    #[arg(long, value_name = "LIST")]
    watch_namespace: Option<String>,
    /// Reach Ray through the API server, for an operator that cannot reach Pods directly
    #[arg(long, go_bool(), default_value = "false")]
    pub use_kubernetes_proxy: bool,
    /// Reach Ray at the head Pod's IP, or by the head Service's name, which a strict service mesh needs
    #[arg(long, value_name = "WHERE", default_value = "pod")]
    pub ray_address: RayAddress,
    /// Work only while holding the Lease ray-operator-leader, so that one replica is active at a time
    #[arg(long, go_bool(), default_value = "true")]
    enable_leader_election: bool,
    /// The namespace of the leader's Lease [default: the operator's own]
    #[arg(long, value_name = "NAMESPACE")]
    leader_election_namespace: Option<String>,
    /// How many resources of each kind are reconciled at once
    #[arg(long, value_name = "N", default_value = "16")]
    pub reconcile_concurrency: usize,
    /// The most requests per second to send to the API server [default: no limit]
    #[arg(long, value_name = "N")]
    qps: Option<f64>,
    /// How many requests may be sent at once above the rate of --qps
    #[arg(long, value_name = "N", default_value = "200")]
    burst: u32,
    /// The address that serves /metrics, or 0 for none
    #[arg(long, value_name = "ADDRESS", default_value = ":8080")]
    metrics_addr: String,
    /// The address that serves /healthz and /readyz, or 0 for none
    #[arg(long, value_name = "ADDRESS", default_value = ":8082")]
    health_probe_bind_address: String,
    /// Also export KubeRay's kuberay_* metrics, which have series for each resource
    #[arg(long, go_bool(), default_value = "false")]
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
    /// Returns the controllers' config, as far as it is known without asking the cluster.
    pub fn config(&self) -> Result<Config> {
        let mut config = self.behaviour.config()?;
        config.logs.keeps_tails = self.save_logs;
        config.logs.timeout = SignedDuration::from_secs(self.save_logs_timeout.get().into());
        config.logs.namespace_budget_bytes = u64::from(self.namespace_log_budget.get()) * MIB;
        config.logs.total_budget_bytes = u64::from(self.log_budget.get()) * MIB;
        Ok(config)
    }

    /// Reads the file of `--config`, and returns the flags with its settings in their place.
    pub fn with_config_file(mut self) -> Result<Self> {
        let file = self.behaviour.config_file()?;
        self.metrics_addr = file.metrics_addr.unwrap_or(self.metrics_addr);
        self.health_probe_bind_address = file.probe_addr.unwrap_or(self.health_probe_bind_address);
        self.enable_leader_election = file.enable_leader_election.unwrap_or(self.enable_leader_election);
        self.leader_election_namespace = file.leader_election_namespace.or(self.leader_election_namespace);
        self.reconcile_concurrency = file.reconcile_concurrency.unwrap_or(self.reconcile_concurrency);
        self.watch_namespace = file.watch_namespace.or(self.watch_namespace);
        self.use_kubernetes_proxy = file.use_kubernetes_proxy.unwrap_or(self.use_kubernetes_proxy);
        self.enable_metrics = file.enable_metrics.unwrap_or(self.enable_metrics);
        self.qps = file.qps.or(self.qps);
        self.burst = file.burst.unwrap_or(self.burst);
        self.logging.log_file_path = file.log_file.or(self.logging.log_file_path);
        // For the two encoders alone, the flag wins over the file.
        self.logging.log_file_encoder = self.logging.log_file_encoder.or(file.log_file_encoder);
        self.logging.log_stdout_encoder = self.logging.log_stdout_encoder.or(file.log_stdout_encoder);
        Ok(self)
    }

    /// Checks the rules that the parser cannot, because the config file may supply a value.
    pub fn validate(&self) -> Result<()> {
        ensure!(
            self.reconcile_concurrency > 0,
            "--reconcile-concurrency must be at least 1"
        );
        ensure!(
            !self.use_kubernetes_proxy || self.ray_address == RayAddress::Pod,
            "--ray-address=service cannot be used with --use-kubernetes-proxy"
        );
        Ok(())
    }

    /// Returns the namespaces to watch, in order and without repeats. An empty list means all.
    pub fn watched_namespaces(&self) -> Result<Vec<String>> {
        let list = self.watch_namespace.as_deref().unwrap_or_default();
        let names: BTreeSet<_> = list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
        for name in &names {
            ensure!(
                is_dns_subdomain(name),
                "--watch-namespace: {name:?} is not a namespace's name"
            );
        }
        Ok(names.into_iter().map(String::from).collect())
    }

    /// Returns the namespace of the leader's Lease, or `None` if there is no election.
    pub fn lease_namespace(&self, own_namespace: &str) -> Option<String> {
        if !self.enable_leader_election {
            return None;
        }
        match self.leader_election_namespace.as_deref() {
            None | Some("") => Some(own_namespace.to_owned()),
            Some(namespace) => Some(namespace.to_owned()),
        }
    }

    /// Returns the limit on requests to the API server. A rate of 0 or less means no limit.
    pub fn throttle(&self) -> Option<Throttle> {
        match self.qps {
            Some(qps) if qps > 0.0 => Some(Throttle::new(qps, self.burst)),
            _ => None,
        }
    }

    /// Returns the addresses for the metrics and the probes. They may be the same, and either may be turned off.
    pub fn http_addresses(&self) -> BTreeSet<&str> {
        let mut addresses = BTreeSet::from([self.metrics_addr.as_str(), self.health_probe_bind_address.as_str()]);
        addresses.retain(|address| !matches!(*address, "" | "0"));
        addresses
    }
}
