//! Listens on a local port, and relays each connection to the dashboard through the API server.

use std::io::ErrorKind;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail};
use rayprism_core::Dashboard;
use rayprism_operator::kube::Client;
use rayprism_operator::ray::Tunnel;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::output;

/// This is the port on which Ray's tools look for a dashboard.
const USUAL_PORT: u16 = 8265;
const ANY_FREE_PORT: u16 = 0;

/// A local port that leads to a dashboard.
pub struct Forwarder {
    listener: TcpListener,
    client: Client,
    dashboard: Dashboard,
}

impl Forwarder {
    /// Listens on `port`. Without one, it listens on the usual port, or on any if that is taken.
    pub async fn listen(port: Option<u16>, client: Client, dashboard: Dashboard) -> Result<Self> {
        let first_choice = port.unwrap_or(USUAL_PORT);
        let mut bound = TcpListener::bind((Ipv4Addr::LOCALHOST, first_choice)).await;
        if bound.is_err() && port.is_none() {
            bound = TcpListener::bind((Ipv4Addr::LOCALHOST, ANY_FREE_PORT)).await;
        }
        Ok(Self {
            listener: bound.with_context(|| format!("cannot listen on 127.0.0.1:{first_choice}"))?,
            client,
            dashboard,
        })
    }

    pub fn local_url(&self) -> Result<String> {
        Ok(format!("http://{}", self.listener.local_addr()?))
    }

    /// Forwards connections until that is no longer possible, and returns the cause. The port closes then.
    pub async fn run(self) -> anyhow::Error {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((stream, _peer)) => {
                        connections.spawn(forward_connection(stream, self.client.clone(), self.dashboard.clone()));
                    }
                    Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                    Err(error) => return anyhow::Error::new(error).context("cannot accept a connection"),
                },
                Some(Ok(Err(head_is_gone))) = connections.join_next() => return head_is_gone,
            }
        }
    }
}

/// Relays one connection. It fails only if the head is gone, since after any other error the next connection may work.
async fn forward_connection(stream: TcpStream, client: Client, dashboard: Dashboard) -> Result<()> {
    // The option only saves time, so a failure to set it is ignored.
    _ = stream.set_nodelay(true);
    let tunnel = match Tunnel::open(&client, &dashboard).await {
        Ok(tunnel) => tunnel,
        Err(error) if error.code == 404 => bail!("the head {} is gone; connect again", dashboard.pod),
        Err(error) => {
            warn_of_failed_connection(error);
            return Ok(());
        }
    };
    match tunnel.relay(stream).await {
        Ok(_) => {}
        // A browser drops connections all the time.
        Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {}
        Err(error) => warn_of_failed_connection(error),
    }
    Ok(())
}

fn warn_of_failed_connection(error: impl std::fmt::Display) {
    output::warning(format_args!("a connection to the dashboard failed: {error}"));
}
