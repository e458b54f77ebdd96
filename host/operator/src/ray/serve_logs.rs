//! Listing and reading the log files that Serve keeps on a cluster's nodes.
//!
//! Serve's own API names each replica's log too, but it forgets a replica that has died.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use rayprism_core::Dashboard;
use serde::Deserialize;

use super::client::{Dashboards, RayClient};
use super::download::{Download, UNMARKED_SINCE};
use super::state_api::{live_nodes, result_of};
use super::transport::Chunks;
use crate::kube::{Unusable, segment};

/// Serve's folder in a node's folder of logs.
const FOLDER: &str = "serve/";

/// A reader of one cluster's Serve logs.
pub struct ServeLogs<'a> {
    client: RayClient<'a>,
    is_marked: bool,
}

/// One of Ray's nodes.
#[derive(Clone, Deserialize)]
pub struct Node {
    #[serde(rename = "node_id")]
    id: String,
    #[serde(rename = "node_ip")]
    pub ip: String,
}

impl<'a> ServeLogs<'a> {
    /// Asks for Ray's version, which also shows whether the dashboard wants a token.
    pub async fn open(dashboards: &'a Dashboards, dashboard: Dashboard) -> Result<Self, Unusable> {
        let mut client = RayClient::new(dashboards, dashboard);
        let version = client.version().await?;
        let is_marked = version < UNMARKED_SINCE;
        Ok(Self { client, is_marked })
    }

    pub fn dashboard(&self) -> &Dashboard {
        &self.client.dashboard
    }

    /// Returns the nodes that are alive, since only those can send their logs.
    pub async fn nodes(&mut self) -> Result<Vec<Node>, Unusable> {
        live_nodes(&mut self.client).await
    }

    /// Returns the names of Serve's log files on a node, without those that rotation has set aside.
    pub async fn files(&self, node: &Node) -> Result<Vec<String>, Unusable> {
        // Each call has a client of its own, so that several nodes can be asked at once.
        let mut client = RayClient::new(self.client.dashboards, self.client.dashboard.clone());
        client.token = self.client.token.clone();

        let glob = format!("{FOLDER}*.log");
        let path = format!("/api/v0/logs?node_id={}&glob={}", segment(&node.id), segment(&glob));
        // Ray picks a category by words in the file's name, so a deployment's name can put its log in any of them.
        let categories: BTreeMap<String, Vec<String>> = result_of(&client.get(&path).await?)?;
        let paths = categories.values().flatten();
        let names = paths.filter_map(|path| path.strip_prefix(FOLDER));
        Ok(names.map(String::from).collect())
    }

    /// Streams a file as it is now, or only its last `last_lines` lines.
    pub async fn read(&self, node: &Node, file: &str, last_lines: Option<usize>) -> Result<Chunks, Unusable> {
        let download = Download {
            transport: self.client.dashboards.transport.clone(),
            dashboard: self.client.dashboard.clone(),
            agent: None,
            token: self.client.token.clone(),
            node_parameter: format!("node_id={}", segment(&node.id)),
            file: segment(&format!("{FOLDER}{file}")).to_string(),
            is_marked: self.is_marked,
        };
        match last_lines {
            // Ray takes 0 to mean its default of 1000 lines.
            Some(0) => Ok(stream::empty().boxed()),
            Some(lines) => download.last_lines(lines).await,
            None => download.whole().await,
        }
    }
}
