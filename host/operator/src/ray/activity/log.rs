//! Learning whether a driver's log has grown, without reading it all.
//!
//! Only the agent on the driver's node says how large the file is. Where a service mesh or a network policy hides the
//! agent, the log's last lines are read through the dashboard instead.

use std::hash::{DefaultHasher, Hasher};
use std::net::IpAddr;
use std::time::Duration;

use futures::TryStreamExt;
use rayprism_api::Kind;
use rayprism_core::Dashboard;
use tokio::time::timeout;

use crate::kube::cache::{Cache, Item};
use crate::kube::{Unusable, segment};
use crate::ray::client::RayClient;
use crate::ray::download::{Download, UNMARKED_SINCE};
use crate::ray::driver_log::{agent_at, file_of};

const LAST_LINES: usize = 1000;
/// A progress bar can make one line of any length.
const MAX_END_BYTES: u64 = 1 << 20;
const END_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LogSample {
    Size(u64),
    /// The length and a hash of the last lines. The log has at least that many bytes.
    End {
        bytes: u64,
        hash: u64,
    },
}

/// Where one job's log is asked for.
#[derive(Default)]
pub(super) enum LogSource {
    #[default]
    Unknown,
    Agent(Box<Download>),
    Dashboard(Box<Download>),
}

impl LogSource {
    /// Keeps to the first way that has worked, so that later samples cost one request and can be compared.
    pub async fn sample(
        &mut self,
        client: &mut RayClient<'_>,
        cache: &Cache,
        job_id: &str,
    ) -> Result<LogSample, Unusable> {
        match self {
            Self::Agent(download) => return download.size().await.map(LogSample::Size),
            Self::Dashboard(download) => return sample_end(download).await,
            Self::Unknown => {}
        }
        let Some(download) = locate(client, cache, job_id).await? else {
            return Ok(LogSample::Size(0));
        };
        let mut download = Box::new(download);
        if let Ok(bytes) = download.size().await {
            *self = Self::Agent(download);
            return Ok(LogSample::Size(bytes));
        }
        download.is_marked = client.version().await? < UNMARKED_SINCE;
        let sample = sample_end(&download).await?;
        *self = Self::Dashboard(download);
        Ok(sample)
    }
}

/// Returns `None` while the job's driver has no node, and so no log.
async fn locate(client: &mut RayClient<'_>, cache: &Cache, job_id: &str) -> Result<Option<Download>, Unusable> {
    let job = client.known_job(job_id).await?;
    let Some(node_id) = job.node_id else {
        return Ok(None);
    };
    let dashboard = &client.dashboard;
    let agent = job
        .agent_url
        .and_then(|url| agent_at(&url, dashboard, &pods_beside(dashboard, cache)));
    Ok(Some(Download {
        transport: client.dashboards.transport.clone(),
        dashboard: dashboard.clone(),
        agent,
        token: client.token.clone(),
        node_parameter: format!("node_id={}", segment(&node_id)),
        file: file_of(job_id),
        is_marked: false,
    }))
}

/// Returns the name and address of each Pod in the dashboard's cluster.
fn pods_beside(dashboard: &Dashboard, cache: &Cache) -> Vec<(String, IpAddr)> {
    let mut found = vec![(dashboard.pod.clone(), dashboard.ip)];
    let head = cache.get(&Kind::POD.named(&dashboard.namespace, &dashboard.pod));
    let Some(cluster) = head.as_ref().and_then(|head| head.metadata().controller()) else {
        return found;
    };
    let pods = cache.in_namespace(&Kind::POD, &dashboard.namespace);
    for pod in pods.into_iter().filter_map(Item::try_as_pod) {
        if pod.metadata.controller().is_some_and(|owner| owner.uid == cluster.uid)
            && let Ok(ip) = pod.status.pod_ip.parse()
        {
            found.push((pod.metadata.name.clone(), ip));
        }
    }
    found
}

async fn sample_end(download: &Download) -> Result<LogSample, Unusable> {
    let read = async {
        let mut chunks = download.last_lines(LAST_LINES).await?;
        let mut bytes = 0;
        let mut hasher = DefaultHasher::new();
        while let Some(chunk) = chunks.try_next().await? {
            bytes += chunk.len() as u64;
            if bytes > MAX_END_BYTES {
                return Err("the node's agent is out of reach, and the log's last lines have more than 1 MiB".into());
            }
            hasher.write(&chunk);
        }
        // An empty log is the same as none, however that was learned.
        if bytes == 0 {
            return Ok(LogSample::Size(0));
        }
        let hash = hasher.finish();
        Ok(LogSample::End { bytes, hash })
    };
    match timeout(END_DEADLINE, read).await {
        Ok(sample) => sample,
        Err(_elapsed) => Err(format!("no whole answer within {} s", END_DEADLINE.as_secs()).into()),
    }
}
