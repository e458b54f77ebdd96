//! `rayprism operator`

mod behaviour;
mod flags;
mod logging;

use std::sync::Arc;

use anyhow::{Context, Result};
pub use behaviour::{Behaviour, uses_routes};
pub use flags::Flags;
use rayprism_operator::api::{Client, Throttle};
use rayprism_operator::modes::{Compiling, DefaultMode};
use rayprism_operator::ray::{Direct, Proxied, Transport};
use rayprism_operator::{Clock, Operator, Options, Surroundings, serve};
use rayprism_runtime::{Limits, builtin};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::local::{Host, ModuleArg};

pub async fn run(flags: Flags) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (flags, mut config) = flags.resolve()?;
    logging::start(&flags.logging)?;
    let host = Host::new()?;
    let default_modes = default_modes(&host, &flags.mode)?;

    let throttle = flags.qps.filter(|qps| *qps > 0.0).map(|qps| Throttle::new(qps, flags.burst));
    let client = Client::connect(flags.kubeconfig.as_deref(), throttle).await?;
    config.use_routes = uses_routes(&client).await;
    let own_namespace = client.namespace().to_owned();
    let lease_namespace = flags.leader_election_namespace.clone().filter(|namespace| !namespace.is_empty());
    let machine = std::env::var("HOSTNAME").unwrap_or_default();
    let options = Options {
        config,
        namespaces: flags.namespaces()?,
        lease_namespace: flags.enable_leader_election.then(|| lease_namespace.unwrap_or_else(|| own_namespace.clone())),
        own_namespace,
        identity: format!("{machine:.63}_{:08x}", fastrand::u32(..)),
        concurrency: flags.reconcile_concurrency,
        default_modes,
        kuberay_metrics: flags.enable_metrics,
    };
    let ray: Arc<dyn Transport> =
        if flags.use_kubernetes_proxy { Arc::new(Proxied(client.clone())) } else { Arc::new(Direct) };
    let loader = Arc::new(Compiling::new(host.runtime, host.compiler));
    let operator = Operator::new(options, Surroundings { api: Arc::new(client), ray, loader, clock: Clock::System });

    for address in std::collections::BTreeSet::from([&flags.metrics_addr, &flags.health_probe_bind_address]) {
        if !matches!(address.as_str(), "" | "0") {
            serve(&operator, listen(address).await.with_context(|| format!("cannot listen on {address}"))?);
        }
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
    let shutdown =
        async { _ = tokio::select! { signal = terminate.recv() => signal, signal = interrupt.recv() => signal } };
    Ok(operator.run(shutdown).await?)
}

/// `:8080` means every interface, of both IP versions where the machine has both.
async fn listen(address: &str) -> std::io::Result<TcpListener> {
    let Some(port) = address.strip_prefix(':') else { return TcpListener::bind(address).await };
    match TcpListener::bind(format!("[::]:{port}")).await {
        Err(_) => TcpListener::bind(format!("0.0.0.0:{port}")).await,
        bound => bound,
    }
}

fn default_modes(host: &Host, given: &[ModuleArg]) -> Result<Vec<DefaultMode>> {
    let mut modes = Vec::new();
    for ModuleArg { name, path } in given {
        let (guest, component) = host.load_file(path, &Default::default())?;
        let name = name.clone().unwrap_or_else(|| guest.module.descriptor.name.clone());
        modes.push(DefaultMode { name, module: guest.module, component: component.into() });
    }
    for (name, component) in builtin::ALL {
        if modes.iter().all(|mode| mode.name != name) {
            modes.push(DefaultMode {
                name: name.to_owned(),
                module: host.load(component, &Limits::default())?,
                component: component.into(),
            });
        }
    }
    Ok(modes)
}
