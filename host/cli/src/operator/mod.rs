//! `rayprism operator`

mod behaviour;
mod flags;
mod logging;

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use backon::Retryable;
pub use behaviour::{Behaviour, uses_routes};
pub use flags::Flags;
use flags::RayAddress;
use rayprism_operator::guests::signature::{self, TrustedKeys};
use rayprism_operator::guests::{Compiling, Component, DefaultMode};
use rayprism_operator::kube::{Client, RETRIES, Throttle};
use rayprism_operator::logs::LogStore;
use rayprism_operator::ray::{Direct, Proxied, Transport};
use rayprism_operator::{Clock, Dependencies, Operator, Options};
use rayprism_runtime::{Limits, builtin};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::local::{Host, ModuleArg};

pub async fn run(flags: Flags) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut shutdown =
        pin!(async { _ = tokio::select! { signal = terminate.recv() => signal, signal = interrupt.recv() => signal } });
    let (flags, mut config) = flags.resolve()?;
    logging::start(&flags.logging)?;
    raise_open_files_limit();
    let host = Host::new()?;
    let trusted_keys = flags.trusted_keys.as_deref().map(read_keys).transpose()?;
    let default_modes = default_modes(&host, &flags.mode, trusted_keys.as_ref())?;
    let log_store = flags
        .log_store
        .as_deref()
        .map(LogStore::open)
        .transpose()
        .context("--log-store")?;

    let throttle = flags
        .qps
        .filter(|qps| *qps > 0.0)
        .map(|qps| Throttle::new(qps, flags.burst));
    let client = Client::connect(flags.kubeconfig.as_deref(), None, throttle)?;
    let namespaces = flags.namespaces()?;
    // Until there is an answer, since a guess would give every cluster the wrong kind of object.
    let warn =
        |error: &anyhow::Error, _| tracing::warn!(error = format!("{error:#}"), "cannot start yet; will keep trying");
    config.use_routes = tokio::select! {
        uses_routes = (|| uses_routes(&client)).retry(RETRIES.with_max_delay(Duration::from_secs(3))).notify(warn) => uses_routes?,
        () = &mut shutdown => return Ok(()),
    };
    let own_namespace = client.namespace().to_owned();
    config.operator_namespace = (!flags.use_kubernetes_proxy).then(|| own_namespace.clone());
    let lease_namespace = flags
        .leader_election_namespace
        .clone()
        .filter(|namespace| !namespace.is_empty());
    let machine = std::env::var("HOSTNAME").unwrap_or_default();
    let options = Options {
        config,
        namespaces,
        lease_namespace: flags
            .enable_leader_election
            .then(|| lease_namespace.unwrap_or_else(|| own_namespace.clone())),
        own_namespace,
        identity: format!("{machine:.63}_{:08x}", fastrand::u32(..)),
        concurrency: flags.reconcile_concurrency,
        default_modes,
        submission_modes: flags.submission_modes,
        policies: flags.policies.unwrap_or(flags.submission_modes),
        trusted_keys,
        kuberay_metrics: flags.enable_metrics,
        log_store: log_store.map(Arc::new),
    };
    let ray: Arc<dyn Transport> = match flags.ray_address {
        RayAddress::Pod if flags.use_kubernetes_proxy => Arc::new(Proxied::new(client.clone())),
        RayAddress::Pod => Arc::new(Direct::to_pod()),
        RayAddress::Service => Arc::new(Direct::to_service()),
    };
    let loader = Arc::new(Compiling::new(host.runtime, host.compiler));
    let mut operator = Operator::new(
        options,
        Dependencies {
            api: Arc::new(client),
            ray,
            loader,
            clock: Clock::System,
        },
    );

    for address in std::collections::BTreeSet::from([&flags.metrics_addr, &flags.health_probe_bind_address]) {
        if !matches!(address.as_str(), "" | "0") {
            operator.serve(
                listen(address)
                    .await
                    .with_context(|| format!("cannot listen on {address}"))?,
            );
        }
    }
    if let Some(name) = &flags.webhook {
        let address = &flags.webhook_addr;
        operator.add_webhook(
            name,
            listen(address)
                .await
                .with_context(|| format!("cannot listen on {address}"))?,
        );
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
    Ok(operator.run(shutdown).await?)
}

/// Each running job has a connection, and the usual soft limit is 1,024.
fn raise_open_files_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // macOS reports no hard limit, but takes no more than this.
    let current = maximum.or(Some(10_240));
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// `:8080` means every interface, of both IP versions where the machine has both.
async fn listen(address: &str) -> std::io::Result<TcpListener> {
    let Some(port) = address.strip_prefix(':') else {
        return TcpListener::bind(address).await;
    };
    match TcpListener::bind(format!("[::]:{port}")).await {
        Err(_) => TcpListener::bind(format!("0.0.0.0:{port}")).await,
        bound => bound,
    }
}

fn read_keys(path: &Path) -> Result<TrustedKeys> {
    let read = || anyhow::Ok(TrustedKeys::parse(&std::fs::read_to_string(path)?)?);
    read().with_context(|| format!("--trusted-keys {}", path.display()))
}

fn default_modes(host: &Host, given: &[ModuleArg], trusted_keys: Option<&TrustedKeys>) -> Result<Vec<DefaultMode>> {
    let mut modes = Vec::new();
    for ModuleArg { name, path } in given {
        let (bytes, of_file) = (crate::guest::read(path)?, || path.display().to_string());
        let signature = trusted_keys
            .map(|keys| keys.verify(&bytes, signature::beside(path)))
            .transpose()
            .with_context(of_file)?;
        let module = host.load(&bytes, &Limits::default()).with_context(of_file)?;
        let name = name.clone().unwrap_or_else(|| module.descriptor.name.clone());
        modes.push(DefaultMode {
            name,
            module,
            component: Component {
                bytes: bytes.into(),
                signature,
            },
        });
    }
    for (name, component) in builtin::MODES {
        if modes.iter().all(|mode| mode.name != name) {
            let module = host.load(component, &Limits::default())?;
            modes.push(DefaultMode {
                name: name.to_owned(),
                module,
                component: Component {
                    bytes: component.into(),
                    signature: None,
                },
            });
        }
    }
    Ok(modes)
}
