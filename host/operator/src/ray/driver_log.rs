//! Reading a driver's log from Ray, as bytes and a part at a time.
//!
//! The Jobs API will not do: it holds the whole log in the head's memory, and fails on a byte that is not UTF-8.

use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use rayprism_core::Dashboard;
use rayprism_core::job::Subject;

use super::client::{Dashboards, RayClient, RayVersion};
use super::download::{Download, UNMARKED_SINCE};
use super::transport::Chunks;
use crate::kube::{Unusable, segment};

/// A reader of one job's log.
pub struct DriverLog<'a> {
    client: RayClient<'a>,
    subject: Subject,
    /// The name and address of each Pod whose agent may be asked.
    pods: Vec<(String, IpAddr)>,
    /// Ray's version, once it has been asked for.
    version: Option<RayVersion>,
}

/// What Ray has said about a job's driver.
pub struct Driver {
    pub has_ended: bool,
    pub record: rayprism_api::guest::JobRecord,
    /// This is `None` while the driver has no log.
    file: Option<LogFile>,
}

enum LogFile {
    /// The log is on the node where the driver runs.
    OfDriver { node_id: String, agent_url: Option<String> },
    /// The job failed before its driver had a node, as when `pip install` fails. The head writes why to the log, and
    /// to the job's message. For some failures it writes only the message.
    OfFailedStart { message: Bytes },
}

impl Driver {
    pub fn has_log(&self) -> bool {
        self.file.is_some()
    }
}

impl<'a> DriverLog<'a> {
    pub fn new(dashboards: &'a Dashboards, dashboard: Dashboard, subject: Subject) -> Self {
        let head = (dashboard.pod.clone(), dashboard.ip);
        Self {
            client: RayClient::new(dashboards, dashboard),
            subject,
            pods: vec![head],
            version: None,
        }
    }

    /// Names the cluster's Pods, so that the download of a log that is on a worker can be resumed too.
    pub fn with_pods(self, pods: Vec<(String, IpAddr)>) -> Self {
        Self { pods, ..self }
    }

    /// Returns `None` if Ray has no job of that id, or if that job is another RayJob's.
    pub async fn driver(&mut self) -> Result<Option<Driver>, Unusable> {
        let Some(job) = self.client.job(&self.subject.job_id).await? else {
            return Ok(None);
        };
        if job.owner.is_some_and(|owner| owner != self.subject.owner) {
            return Ok(None);
        }
        let file = match job.node_id {
            Some(node_id) => Some(LogFile::OfDriver {
                node_id,
                agent_url: job.agent_url,
            }),
            None => job.start_failure.map(|message| LogFile::OfFailedStart { message }),
        };
        Ok(Some(Driver {
            has_ended: job.record.status.is_final(),
            record: job.record,
            file,
        }))
    }

    /// Streams the log as it is now, or only its last `last_lines` lines.
    ///
    /// For a job that failed to start, this streams Ray's whole message if the log cannot be read.
    pub async fn read(&mut self, driver: &Driver, last_lines: Option<usize>) -> Result<Chunks, Unusable> {
        let file = match &driver.file {
            Some(file) if last_lines != Some(0) => file,
            _ => return Ok(stream::empty().boxed()),
        };
        let download = self.download_of(file).await?;
        let opened = match last_lines {
            Some(lines) => download.last_lines(lines).await,
            None => download.whole().await,
        };
        match file {
            LogFile::OfDriver { .. } => opened,
            LogFile::OfFailedStart { message } => Ok(log_or_message(opened, message.clone()).await),
        }
    }

    async fn download_of(&mut self, file: &LogFile) -> Result<Download, Unusable> {
        let version = self.version().await?;
        let dashboard = self.client.dashboard.clone();
        let node_parameter = match file {
            LogFile::OfDriver { node_id, .. } => format!("node_id={}", segment(node_id)),
            LogFile::OfFailedStart { .. } => format!("node_ip={}", segment(&dashboard.ip.to_string())),
        };
        let agent = match file {
            LogFile::OfDriver { agent_url, .. } => agent_url
                .as_deref()
                .and_then(|url| agent_at(url, &dashboard, &self.pods)),
            LogFile::OfFailedStart { .. } => None,
        };
        Ok(Download {
            transport: self.client.dashboards.transport.clone(),
            dashboard,
            agent,
            token: self.client.token.clone(),
            node_parameter,
            file: file_of(&self.subject.job_id),
            is_marked: version < UNMARKED_SINCE,
        })
    }

    async fn version(&mut self) -> Result<RayVersion, Unusable> {
        if let Some(version) = self.version {
            return Ok(version);
        }
        let version = self.client.version().await?;
        self.version = Some(version);
        Ok(version)
    }
}

/// Returns the name of a job's log file, escaped for a URL.
pub(super) fn file_of(job_id: &str) -> String {
    format!("job-driver-{}.log", segment(job_id))
}

/// Returns the agent at that URL, if it is on one of these Pods of the dashboard's cluster.
///
/// The job's author controls what Ray says, so the operator must not follow a URL to anywhere else.
pub(super) fn agent_at(url: &str, dashboard: &Dashboard, pods: &[(String, IpAddr)]) -> Option<Dashboard> {
    let address: SocketAddr = url.strip_prefix("http://")?.parse().ok()?;
    let (pod, _) = pods.iter().find(|(_, ip)| *ip == address.ip())?;
    Some(Dashboard {
        pod: pod.clone(),
        ip: address.ip(),
        port: address.port(),
        service: address.to_string(),
        ..dashboard.clone()
    })
}

/// Returns the log of a failed start if it can be read, and otherwise the message, which gives the same cause.
///
/// An old Ray answers 200 for a file that it lacks, so only the first chunk tells.
async fn log_or_message(opened: Result<Chunks, Unusable>, message: Bytes) -> Chunks {
    if let Ok(mut chunks) = opened
        && let Ok(Some(first)) = chunks.try_next().await
    {
        return stream::iter([Ok(first)]).chain(chunks).boxed();
    }
    stream::iter([Ok(message)]).boxed()
}
