//! Finds the operator's namespace, which holds the uploaded components and the saved revisions.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use rayprism_api::Kind;
use rayprism_operator::guests::saved;
use rayprism_operator::kube::{Client, Filter};

use crate::live::{self, Connection};

/// The flags that say where the operator runs.
#[derive(clap::Args)]
pub struct OperatorLocation {
    /// The namespace that the operator runs in [default: the one where it has saved revisions]
    #[arg(long, value_name = "NAMESPACE")]
    operator_namespace: Option<String>,
    #[command(flatten)]
    pub connection: Connection,
}

impl OperatorLocation {
    /// Returns the flag's value, or the one namespace that has saved revisions, or else the kubeconfig's namespace.
    pub async fn namespace(&self, client: &Client) -> Result<String> {
        if let Some(namespace) = &self.operator_namespace {
            return Ok(namespace.clone());
        }
        let saved_revisions = live::list(client, &Kind::CONFIG_MAP, None, Filter::HasLabel(saved::LABEL))
            .await
            .context("cannot find the operator; name its namespace with --operator-namespace")?;
        let mut namespaces: BTreeSet<_> = saved_revisions
            .into_iter()
            .map(|config_map| config_map.metadata.namespace)
            .collect();
        ensure!(
            namespaces.len() <= 1,
            "operators have run in several namespaces ({namespaces:?}); choose with --operator-namespace"
        );
        Ok(namespaces.pop_first().unwrap_or_else(|| client.namespace().to_owned()))
    }
}
