//! The flags that choose a Kubernetes cluster and a namespace, as kubectl's do.

use std::path::PathBuf;

use anyhow::Result;
use rayprism_operator::kube::Client;

/// The flags that choose a Kubernetes cluster.
#[derive(Clone, clap::Args)]
pub struct Connection {
    /// The kubeconfig file to use [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    pub fn client(&self) -> Result<Client> {
        let throttle = None;
        let client = Client::connect(self.kubeconfig.as_deref(), self.context.as_deref(), throttle)?;
        Ok(client)
    }
}

/// The `--namespace` flag of a command that works on one resource.
#[derive(clap::Args)]
pub struct NamespaceFlag {
    /// The namespace to look in [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
}

impl NamespaceFlag {
    /// Returns the flag's value, or else the namespace of the client's kubeconfig.
    pub fn resolve(&self, client: &Client) -> String {
        self.namespace.as_deref().unwrap_or(client.namespace()).to_owned()
    }
}
