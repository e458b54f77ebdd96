//! The places that have a job's log: Ray's dashboard and agent, the submitters' containers, and the store.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use rayprism_api::object::ObjectRef;
use rayprism_core::Dashboard;
use rayprism_operator::kube::Result;
use rayprism_operator::logs::LogStore;
use rayprism_operator::ray::{Chunks, Reply, Request};
use serde_json::Value;
use tokio::time::Instant;

use crate::world::{World, uid};

pub const AGENT_PORT: u16 = 52365;

#[derive(Default)]
pub struct Logs {
    /// For the next operator that starts.
    pub store: Option<Arc<LogStore>>,
    /// The namespace whose dashboards answer everything but a request for a log.
    pub hanging_namespace: Option<&'static str>,
    /// A dashboard cuts each download after so many bytes, as a real one does after 300 s.
    pub cut_after: Option<usize>,
    /// After so many bytes, the download of a whole log slows to a byte a second.
    pub stalls_after: Option<usize>,
    /// The address that Ray gives for a driver's agent, in place of the true one.
    pub claimed_agent: Option<&'static str>,
    /// Each request for a log: where it went, and the byte that it began with.
    pub requests: Vec<(IpAddr, Option<u64>)>,
    /// By the UID of a submitter's Pod.
    printed: BTreeMap<String, String>,
}

impl Logs {
    pub fn deliver(&self, from: &Dashboard, is_whole: bool, body: Bytes) -> Chunks {
        if let Some(fast) = self.stalls_after.filter(|fast| is_whole && *fast < body.len()) {
            let start = futures::stream::iter([Ok(body.slice(..fast))]);
            let rest = futures::stream::iter(body.slice(fast..)).then(|byte| async move {
                tokio::time::sleep(Duration::from_secs(1)).await;
                Ok(Bytes::from(vec![byte]))
            });
            return start.chain(rest).boxed();
        }
        let chunks = match self
            .cut_after
            .filter(|cut| from.port != AGENT_PORT && *cut < body.len())
        {
            Some(cut) => vec![Ok(body.slice(..cut)), Err("the connection was closed".into())],
            None => vec![Ok(body)],
        };
        futures::stream::iter(chunks).boxed()
    }
}

/// `None` if the request is for the whole log.
pub fn last_lines_asked(request: &Request) -> Option<usize> {
    request
        .path
        .split('&')
        .find_map(|parameter| parameter.strip_prefix("lines=")?.parse().ok())
}

pub fn is_for_log(request: &Request) -> bool {
    request.path.starts_with("/api/v0/logs/") || request.path.starts_with("/logs/")
}

impl World {
    /// `None` if it hangs.
    pub fn serve_log(&self, head: usize, to: &Dashboard, request: &Request) -> Option<Reply> {
        if self.logs.hanging_namespace == Some(&to.namespace) {
            return None;
        }
        let head = &self.heads[head];
        let (_, file) = request.path.split_once("job-driver-").unwrap();
        let (id, _) = file.split_once(".log").unwrap();
        let Some(run) = head.jobs.get(id).filter(|_| Instant::now() >= head.lies_until) else {
            return Some(Reply {
                status: 500,
                body: "A file is not found".into(),
            });
        };
        let log = run.log(id);
        if to.port == AGENT_PORT {
            return Some(Reply {
                status: 206,
                body: Bytes::from(log).slice(request.from_byte.unwrap() as usize..),
            });
        }
        let asked = last_lines_asked(request);
        let lines: Vec<_> = log.split_inclusive('\n').collect();
        let end = lines[lines.len().saturating_sub(asked.unwrap_or(usize::MAX))..].concat();
        let mark = if self.has_old_ray { "1" } else { "" };
        Some(Reply {
            status: 200,
            body: format!("{mark}{end}").into(),
        })
    }

    /// A submitter catches up with its job's log.
    pub fn print_log(&mut self, pod: &Value, cluster: &str, id: &str) {
        let run = self.head_of(cluster).and_then(|head| head.jobs.get(id));
        if let Some(log) = run.filter(|run| run.has_driver()).map(|run| run.log(id)) {
            self.logs.printed.insert(uid(pod).to_owned(), log);
        }
    }

    pub fn container_log(&self, pod: &ObjectRef) -> Result<Bytes> {
        let printed = self.logs.printed.get(uid(&*self.get(pod)?));
        Ok(format!("Waiting for Ray at http://head\n{}", printed.map_or("", String::as_str)).into())
    }
}
