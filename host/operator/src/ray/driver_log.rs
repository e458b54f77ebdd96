//! Reading a driver's log from Ray, as bytes and a part at a time.
//!
//! The Jobs API will not do: it holds the whole log in the head's memory, and fails on a byte that is not UTF-8.

use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use rayprism_core::Dashboard;
use rayprism_core::job::Subject;

use super::client::RayClient;
use super::download::Download;
use super::{Chunks, Dashboards};
use crate::kube::{Unusable, segment};

/// Before this version, Ray marks each block of a file.
const UNMARKED_SINCE: (u32, u32) = (2, 45);

pub struct DriverLog<'a> {
    client: RayClient<'a>,
    subject: Subject,
    /// The name and address of each Pod whose agent may be asked.
    pods: Vec<(String, IpAddr)>,
    version: Option<(u32, u32)>,
}

pub struct Driver {
    pub has_ended: bool,
    /// `None` while it has no log.
    file: Option<LogFile>,
}

enum LogFile {
    OnNode {
        id: String,
        /// The URL of that node's agent.
        agent: Option<String>,
    },
    /// The job failed before its driver had a node, as when `pip install` fails. The head writes why to the log, and
    /// to the job's message. For some failures it writes only the message.
    OnHead { message: Bytes },
}

impl Driver {
    pub fn has_log(&self) -> bool {
        self.file.is_some()
    }
}

impl<'a> DriverLog<'a> {
    pub fn new(dashboards: &'a Dashboards, dashboard: Dashboard, subject: Subject) -> Self {
        let pods = vec![(dashboard.pod.clone(), dashboard.ip)];
        Self {
            client: RayClient {
                dashboards,
                dashboard,
                token: None,
            },
            subject,
            pods,
            version: None,
        }
    }

    /// Names the cluster's Pods, so that the download of a log that is on a worker can be resumed too.
    pub fn with_pods(self, pods: Vec<(String, IpAddr)>) -> Self {
        Self { pods, ..self }
    }

    /// `None` if Ray has no job of that id, or another RayJob's.
    pub async fn driver(&mut self) -> Result<Option<Driver>, Unusable> {
        let found = self.client.job(&self.subject.job_id).await?;
        let Some(job) = found.filter(|job| job.owner.as_ref().is_none_or(|owner| *owner == self.subject.owner)) else {
            return Ok(None);
        };
        let file = match job.node {
            Some(id) => Some(LogFile::OnNode { id, agent: job.agent }),
            None => job.start_failure.map(|message| LogFile::OnHead { message }),
        };
        Ok(Some(Driver {
            has_ended: job.record.status.is_final(),
            file,
        }))
    }

    /// The log as it stands, or that many lines from its end.
    pub async fn read(&mut self, driver: &Driver, last_lines: Option<usize>) -> Result<Chunks, Unusable> {
        let Some(file) = driver.file.as_ref().filter(|_| last_lines != Some(0)) else {
            return Ok(stream::empty().boxed());
        };
        let download = self.download(file).await?;
        let opened = match last_lines {
            Some(_) => download.last_lines(last_lines).await,
            None => download.whole().await,
        };
        match file {
            LogFile::OnNode { .. } => opened,
            LogFile::OnHead { message } => Ok(or_message(opened, message.clone()).await),
        }
    }

    async fn download(&mut self, file: &LogFile) -> Result<Download, Unusable> {
        let version = match self.version {
            Some(version) => version,
            None => self.client.version().await?,
        };
        self.version = Some(version);
        let dashboard = self.client.dashboard.clone();
        let (node, agent) = match file {
            LogFile::OnNode { id, agent } => (
                format!("node_id={}", segment(id)),
                agent.as_deref().and_then(|url| self.agent_at(url)),
            ),
            LogFile::OnHead { .. } => (format!("node_ip={}", segment(&dashboard.ip.to_string())), None),
        };
        Ok(Download {
            transport: self.client.dashboards.transport.clone(),
            dashboard,
            agent,
            token: self.client.token.clone(),
            node,
            file: format!("job-driver-{}.log", segment(&self.subject.job_id)),
            is_marked: version < UNMARKED_SINCE,
        })
    }

    /// The job's author controls what Ray says, so the operator follows it only to a Pod of the job's cluster.
    fn agent_at(&self, url: &str) -> Option<Dashboard> {
        let address: SocketAddr = url.strip_prefix("http://")?.parse().ok()?;
        let (pod, ip) = self.pods.iter().find(|(_, ip)| *ip == address.ip())?.clone();
        Some(Dashboard {
            pod,
            ip,
            port: address.port(),
            service: address.to_string(),
            ..self.client.dashboard.clone()
        })
    }
}

/// An old Ray answers 200 for a file that it lacks, so only the first chunk tells.
async fn or_message(opened: Result<Chunks, Unusable>, message: Bytes) -> Chunks {
    if let Ok(mut chunks) = opened
        && let Ok(Some(first)) = chunks.try_next().await
    {
        return stream::iter([Ok(first)]).chain(chunks).boxed();
    }
    stream::iter([Ok(message)]).boxed()
}
