//! Finds the logs on each node of a service's clusters, and remembers from one round to the next what it has printed.

use std::collections::BTreeMap;
use std::io::stdout;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, stream};
use rayprism_api::service::ClusterServeStatus;
use rayprism_api::{Kind, ObjectRef, RayService, condition};
use rayprism_operator::kube::Client;
use rayprism_operator::ray::{Dashboards, Node, ServeLogs};

use super::log::{Log, Progress};
use super::origin::Origin;
use crate::{connect, output};

/// This is far below the 100 requests at once that Ray's state API takes from all of its users.
const MAX_REQUESTS_IN_FLIGHT: usize = 8;
/// A log that is no longer listed is remembered for this long, since its node may restart with the same files.
const REMEMBER_FOR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Once,
    Repeatedly,
}

/// How one pass over all of the logs has gone.
#[derive(Default)]
pub struct Round {
    pub has_read_a_log: bool,
    /// The errors of the clusters, nodes and logs that could not be read.
    pub errors: Vec<String>,
}

impl Round {
    /// Remembers an error, so that the round can go on. It returns an error that would only recur, which ends the
    /// command.
    fn record(&mut self, error: anyhow::Error) -> Result<()> {
        if output::is_broken_pipe(&error) {
            return Err(error);
        }
        let message = format!("{error:#}");
        // The proxy's errors come only as text, in which the API server names the resource that it has refused.
        if message.contains(r#"resource "pods/proxy""#) {
            return Err(error.context("to read a service's logs, you need the right to get pods/proxy"));
        }
        self.errors.push(message);
        Ok(())
    }
}

/// A reader of one service's logs.
pub struct Reader<'a> {
    client: &'a Client,
    dashboards: &'a Dashboards,
    service: ObjectRef,
    reading: Reading,
    clusters: BTreeMap<String, Cluster<'a>>,
}

/// What is remembered of one cluster.
#[derive(Default)]
struct Cluster<'a> {
    /// This is kept while the head stays the same, so that the token is not read again in each round.
    ray: Option<ServeLogs<'a>>,
    /// `--tail` applies to the logs that are found first. A log that appears later is new, and is printed whole.
    tail: Option<usize>,
    logs: BTreeMap<LogKey, KnownLog>,
}

/// Names a log within its cluster. The controller's files sort before the replicas'.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct LogKey {
    file: String,
    /// Unlike its id, a node's address outlasts a restart of its container, as its files may.
    node_ip: String,
}

struct KnownLog {
    progress: Progress,
    listed_at: Instant,
}

impl<'a> Reader<'a> {
    pub fn new(
        client: &'a Client,
        dashboards: &'a Dashboards,
        service: &RayService,
        reading: Reading,
        tail: Option<usize>,
    ) -> Self {
        let mut clusters = BTreeMap::new();
        for status in clusters_of(service) {
            let cluster = Cluster {
                tail,
                ..Cluster::default()
            };
            clusters.insert(status.ray_cluster_name.clone(), cluster);
        }
        Self {
            client,
            dashboards,
            service: Kind::RAY_SERVICE.named(&service.metadata.namespace, &service.metadata.name),
            reading,
            clusters,
        }
    }

    /// Prints what each log has gained since the last round. A round that reads no log has an error that says why.
    pub async fn print_new_lines(&mut self, service: &RayService) -> Result<Round> {
        let mut round = Round::default();
        let statuses = clusters_of(service);
        self.clusters
            .retain(|name, _| statuses.iter().any(|status| status.ray_cluster_name == *name));
        if statuses.is_empty() {
            round.record(self.no_cluster_error(service))?;
        }

        let names_cluster = statuses.len() > 1;
        for status in statuses {
            let name = &status.ray_cluster_name;
            let mut cluster = self.clusters.remove(name).unwrap_or_default();
            let printed = self.print_cluster(&mut cluster, status, names_cluster).await;
            self.clusters.insert(name.clone(), cluster);

            let outcomes = printed.unwrap_or_else(|error| vec![Err(error)]);
            for outcome in outcomes {
                match outcome {
                    Ok(()) => round.has_read_a_log = true,
                    Err(error) => round.record(error.context(format!("RayCluster {name}")))?,
                }
            }
        }
        Ok(round)
    }

    /// Prints what is new in one cluster's logs. It returns the outcome for each log, and for each node that could not
    /// list its logs.
    async fn print_cluster(
        &self,
        cluster: &mut Cluster<'a>,
        status: &ClusterServeStatus,
        names_cluster: bool,
    ) -> Result<Vec<Result<()>>> {
        let name = &status.ray_cluster_name;
        let ray = self.open_ray(name, cluster.ray.take()).await?;
        let ray = cluster.ray.insert(ray);
        let nodes = ray.nodes().await.context("cannot list Ray's nodes")?;
        let ray = &*ray;
        let (files, mut outcomes) = list_files(ray, &nodes).await;

        let tail = cluster.tail.take();
        let is_first_round = cluster.logs.is_empty();
        let mut logs = BTreeMap::new();
        for (key, node) in files {
            let Some(origin) = Origin::of_file(&key.file, &status.application_statuses) else {
                continue;
            };
            let label = if names_cluster {
                format!("{name}/{origin}")
            } else {
                origin.to_string()
            };
            let known = cluster.logs.entry(key.clone()).or_insert_with(|| KnownLog {
                progress: Progress::new(tail),
                listed_at: Instant::now(),
            });
            known.listed_at = Instant::now();
            let file = key.file.clone();
            logs.insert(key, Log { ray, node, file, label });
        }
        ensure!(
            !logs.is_empty() || !outcomes.is_empty(),
            "Serve has not started, or keeps its logs outside Ray's folder; `rayprism explain rayservice/{}` says more",
            self.service.name
        );
        if outcomes.is_empty() {
            cluster.logs.retain(|_, known| known.listed_at.elapsed() < REMEMBER_FOR);
        }

        let listed = cluster.logs.iter_mut();
        let listed = listed.filter_map(|(key, known)| Some((logs.get(key)?, &mut known.progress)));
        let reads = stream::iter(listed).map(|(log, progress)| log.print(progress, self.reading, stdout()));
        // The first round reads one log at a time, so that the old lines of each stay together.
        let in_flight = if is_first_round { 1 } else { MAX_REQUESTS_IN_FLIGHT };
        let mut reads = reads.buffer_unordered(in_flight);
        while let Some(outcome) = reads.next().await {
            if outcome.as_ref().is_err_and(output::is_broken_pipe) {
                return Ok(vec![outcome]);
            }
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    /// Returns a reader for the cluster's head, which is the `earlier` one if the head is still the same.
    async fn open_ray(&self, cluster_name: &str, earlier: Option<ServeLogs<'a>>) -> Result<ServeLogs<'a>> {
        let dashboard = connect::dashboard_of_cluster(self.client, &self.service, cluster_name).await?;
        if let Some(ray) = earlier
            && *ray.dashboard() == dashboard
        {
            return Ok(ray);
        }
        let ray = ServeLogs::open(self.dashboards, dashboard).await;
        ray.context("cannot use Ray's dashboard")
    }

    fn no_cluster_error(&self, service: &RayService) -> anyhow::Error {
        let conditions = &service.status.conditions;
        if conditions.is_true(condition::SUSPENDED) || conditions.is_true(condition::SUSPENDING) {
            return anyhow!(
                "RayService {} is suspended, and its logs went with its cluster",
                self.service.name
            );
        }
        anyhow!(connect::has_no(&self.service, "cluster"))
    }
}

/// Returns the status of the active cluster and then of the pending one, as far as the service has them.
fn clusters_of(service: &RayService) -> Vec<&ClusterServeStatus> {
    let status = &service.status;
    let mut clusters = vec![&status.active_service_status, &status.pending_service_status];
    clusters.retain(|cluster| !cluster.ray_cluster_name.is_empty());
    clusters
}

/// Returns Serve's files with the node of each, and a failure for each node that did not answer.
async fn list_files<'n>(ray: &ServeLogs<'_>, nodes: &'n [Node]) -> (Vec<(LogKey, &'n Node)>, Vec<Result<()>>) {
    let listings = stream::iter(nodes).map(|node| async move { (node, ray.files(node).await) });
    let mut listings = listings.buffered(MAX_REQUESTS_IN_FLIGHT);
    let mut files = Vec::new();
    let mut failures = Vec::new();
    while let Some((node, listing)) = listings.next().await {
        match listing.with_context(|| format!("cannot list the logs on the node {}", node.ip)) {
            Ok(names) => {
                for file in names {
                    let node_ip = node.ip.clone();
                    files.push((LogKey { file, node_ip }, node));
                }
            }
            Err(error) => failures.push(Err(error)),
        }
    }
    (files, failures)
}
