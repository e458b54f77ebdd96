//! Builds the operator from its flags, and runs it until a signal ends it.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use backon::Retryable;
use rayprism_operator::calls::Http;
use rayprism_operator::guests::Compiling;
use rayprism_operator::guests::signature::TrustedKeys;
use rayprism_operator::kube::{Client, RETRIES};
use rayprism_operator::logs::LogStore;
use rayprism_operator::ray::{Direct, Proxied, Transport};
use rayprism_operator::{Clock, Dependencies, Operator, Options};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::behaviour::uses_routes;
use super::flags::{Flags, RayAddress};
use super::logging;
use super::modes::load_default_modes;
use crate::local::Host;

/// The longest pause between two tries to reach the API server at the start.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(3);
/// Each time takes microseconds, unless there is much to return.
const RETURN_MEMORY_EVERY: Duration = Duration::from_secs(3);
/// macOS reports no hard limit on open files, but accepts no more than this.
const MACOS_MAX_OPEN_FILES: u64 = 10_240;

/// Reads the settings, loads the default modes, opens the HTTP ports, and runs the operator until SIGTERM or SIGINT.
pub async fn run(flags: Flags) -> Result<()> {
    let mut shutdown = pin!(shutdown_signal()?);
    let mut config = flags.config()?;
    let flags = flags.with_config_file()?;
    flags.validate()?;
    logging::start(&flags.logging)?;
    raise_open_files_limit();

    let host = Host::new()?;
    let trusted_keys = flags.trusted_keys.as_deref().map(read_trusted_keys).transpose()?;
    let default_modes = load_default_modes(&host, &flags.mode, trusted_keys.as_ref())?;
    let log_store = match &flags.log_store {
        Some(url) => Some(Arc::new(LogStore::open(url).context("--log-store")?)),
        None => None,
    };

    let client = Client::connect(flags.kubeconfig.as_deref(), None, flags.throttle())?;
    let namespaces = flags.watched_namespaces()?;
    let own_namespace = client.namespace().to_owned();
    config.use_routes = tokio::select! {
        answer = detect_routes(&client) => answer?,
        () = &mut shutdown => return Ok(()),
    };
    // Through the proxy, requests to Ray come from the API server and not from the operator's namespace.
    config.operator_namespace = if flags.use_kubernetes_proxy {
        None
    } else {
        Some(own_namespace.clone())
    };

    let options = Options {
        config,
        namespaces,
        lease_namespace: flags.lease_namespace(&own_namespace),
        own_namespace,
        identity: new_identity(),
        concurrency: flags.reconcile_concurrency,
        default_modes,
        submission_modes: flags.submission_modes,
        policies: flags.policies.unwrap_or(flags.submission_modes),
        trusted_keys,
        kuberay_metrics: flags.enable_metrics,
        log_store,
    };
    let dependencies = Dependencies {
        ray: ray_transport(&flags, &client),
        calls: Arc::new(Http::default()),
        api: Arc::new(client),
        loader: Arc::new(Compiling::new(host.runtime, host.compiler)),
        clock: Clock::System,
    };
    let mut operator = Operator::new(options, dependencies);
    for address in flags.http_addresses() {
        operator.serve(listen(address).await?);
    }
    if let Some(name) = &flags.webhook {
        operator.add_webhook(name, listen(&flags.webhook_addr).await?);
    }

    tokio::spawn(return_freed_memory());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
    operator.run(shutdown).await?;
    Ok(())
}

/// Has the allocator give freed memory back to the system. Left alone, it keeps the tens of MiB through which a large
/// component has passed.
async fn return_freed_memory() {
    loop {
        tokio::time::sleep(RETURN_MEMORY_EVERY).await;
        mimalloc::collect(true);
    }
}

/// Starts to catch SIGTERM and SIGINT at once. The future ends when either has come.
fn shutdown_signal() -> Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Raises the soft limit, which is usually 1,024, to the hard one, since each running job has a connection.
fn raise_open_files_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = Some(maximum.unwrap_or(MACOS_MAX_OPEN_FILES));
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

fn read_trusted_keys(path: &Path) -> Result<TrustedKeys> {
    let flag = || format!("--trusted-keys {}", path.display());
    let text = std::fs::read_to_string(path).with_context(flag)?;
    TrustedKeys::parse(&text).with_context(flag)
}

/// Says whether to expose dashboards by OpenShift's Routes. It warns and tries again until the API server answers,
/// since a wrong guess would give every cluster the wrong kind of object.
async fn detect_routes(client: &Client) -> Result<bool> {
    let ask = || uses_routes(client);
    let warn = |error: &anyhow::Error, _delay| {
        tracing::warn!(error = format!("{error:#}"), "cannot start yet; will keep trying");
    };
    ask.retry(RETRIES.with_max_delay(MAX_RETRY_DELAY)).notify(warn).await
}

/// Returns the name under which this process holds the Lease. Its random part tells two runs on one host apart.
fn new_identity() -> String {
    let host_name = std::env::var("HOSTNAME").unwrap_or_default();
    format!("{host_name:.63}_{:08x}", fastrand::u32(..))
}

fn ray_transport(flags: &Flags, client: &Client) -> Arc<dyn Transport> {
    match flags.ray_address {
        RayAddress::Pod if flags.use_kubernetes_proxy => Arc::new(Proxied::new(client.clone())),
        RayAddress::Pod => Arc::new(Direct::to_pod()),
        RayAddress::Service => Arc::new(Direct::to_service()),
    }
}

/// Listens on an address. One without a host, such as `:8080`, means every interface.
async fn listen(address: &str) -> Result<TcpListener> {
    let bound = match address.strip_prefix(':') {
        Some(port) => bind_every_interface(port).await,
        None => TcpListener::bind(address).await,
    };
    bound.with_context(|| format!("cannot listen on {address}"))
}

/// Binds a port for both IP versions, or only for IPv4 on a machine that has no IPv6.
async fn bind_every_interface(port: &str) -> std::io::Result<TcpListener> {
    match TcpListener::bind(format!("[::]:{port}")).await {
        Ok(listener) => Ok(listener),
        Err(_) => TcpListener::bind(format!("0.0.0.0:{port}")).await,
    }
}
