//! Reading a driver's log from Ray, as bytes and a part at a time.
//!
//! The Jobs API will not do: it holds the whole log in the head's memory, and fails on a byte that is not UTF-8.

use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use rayprism_core::Dashboard;
use rayprism_core::job::Subject;
use tokio::time::timeout;

use super::client::{RayClient, failure};
use super::{Chunks, Dashboards, Reply, Request};
use crate::kube::{Unusable, segment};

/// How long Ray may send nothing.
const LONGEST_LULL: Duration = Duration::from_secs(15);
/// Before this version, Ray puts `1` before each block of a file, and `0` before an error.
const UNMARKED_SINCE: (u32, u32) = (2, 45);
/// Only the last block is shorter.
const BLOCK_BYTES: usize = 64 << 10;

pub struct DriverLog<'a> {
    client: RayClient<'a>,
    subject: Subject,
}

pub struct Driver {
    pub has_ended: bool,
    /// `None` until it has started, and so has a log.
    node: Option<String>,
}

impl Driver {
    pub fn has_log(&self) -> bool {
        self.node.is_some()
    }
}

impl<'a> DriverLog<'a> {
    pub fn new(dashboards: &'a Dashboards, dashboard: Dashboard, subject: Subject) -> Self {
        Self { client: RayClient { dashboards, dashboard, token: None }, subject }
    }

    /// `None` if Ray has no job of that id, or another RayJob's.
    pub async fn driver(&mut self) -> Result<Option<Driver>, Unusable> {
        let found = self.client.job(&self.subject.job_id).await?;
        let own = found.filter(|job| job.owner.as_ref().is_none_or(|owner| *owner == self.subject.owner));
        Ok(own.map(|job| Driver { has_ended: job.record.status.is_final(), node: job.node }))
    }

    /// The log as it stands, or that many lines from its end.
    pub async fn read(&mut self, driver: &Driver, last_lines: Option<usize>) -> Result<Chunks, Unusable> {
        let Some(node) = driver.node.as_ref().filter(|_| last_lines != Some(0)) else {
            return Ok(stream::empty().boxed());
        };
        let is_marked = self.client.version().await? < UNMARKED_SINCE;
        let (node, id) = (segment(node).to_string(), segment(&self.subject.job_id).to_string());
        let lines = last_lines.and_then(|lines| i32::try_from(lines).ok()).unwrap_or(-1);
        // Ray's own timeout is for the whole reply.
        let path = format!("/api/v0/logs/file?node_id={node}&filename=job-driver-{id}.log&lines={lines}&timeout=86400");
        let request = Request { method: Method::GET, path: &path, token: self.client.token.as_deref(), body: "" };
        let opened = self.client.dashboards.transport.stream(&self.client.dashboard, request);
        let (status, chunks) = timeout(LONGEST_LULL, opened).await.map_err(|_| stalled())??;
        let mut chunks = without_lulls(chunks);
        if status != 200 {
            return Err(failure(&Reply { status, body: chunks.try_next().await?.unwrap_or_default() }));
        }
        Ok(if is_marked { unmarked(chunks) } else { chunks })
    }
}

fn stalled() -> Unusable {
    format!("it sent nothing for {} s", LONGEST_LULL.as_secs()).into()
}

fn without_lulls(chunks: Chunks) -> Chunks {
    let next = async |mut chunks: Chunks| {
        let chunk = timeout(LONGEST_LULL, chunks.try_next()).await.map_err(|_| stalled())??;
        Ok(chunk.map(|chunk| (chunk, chunks)))
    };
    stream::try_unfold(chunks, next).boxed()
}

fn unmarked(chunks: Chunks) -> Chunks {
    let mut left_in_block = 0;
    let unmark = move |chunk: Result<Bytes, Unusable>| {
        let (mut chunk, mut data) = (chunk?, Vec::new());
        while !chunk.is_empty() {
            if left_in_block == 0 {
                if chunk.get_u8() != b'1' {
                    return Err(failure(&Reply { status: 200, body: chunk }));
                }
                left_in_block = BLOCK_BYTES;
            }
            let part = chunk.split_to(left_in_block.min(chunk.len()));
            left_in_block -= part.len();
            data.extend_from_slice(&part);
        }
        Ok(data.into())
    };
    chunks.map(unmark).boxed()
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use proptest::prelude::*;

    use super::*;

    fn unmark(reply: &[u8], chunk_size: usize) -> Result<Vec<u8>, Unusable> {
        let chunks: Vec<_> = reply.chunks(chunk_size).map(|chunk| Ok(Bytes::copy_from_slice(chunk))).collect();
        unmarked(stream::iter(chunks).boxed()).map_ok(Vec::from).try_concat().now_or_never().unwrap()
    }

    proptest! {
        #[test]
        fn an_old_rays_marks_go_wherever_the_network_cuts_its_reply(blocks in 0..3usize, rest in 0..9usize, chunk_size in 1000..BLOCK_BYTES + 3) {
            let log = Vec::from_iter(b"01\xff".iter().copied().cycle().take(blocks * BLOCK_BYTES + rest));
            let reply = Vec::from_iter(log.chunks(BLOCK_BYTES).flat_map(|block| [b"1", block].concat()));
            prop_assert!(unmark(&reply, chunk_size) == Ok(log));
        }
    }

    #[test]
    fn an_error_between_two_blocks_is_not_taken_for_the_log() {
        let reply = [&b"1"[..], &[b'x'; BLOCK_BYTES], b"0Closing HTTP stream due to internal server error."].concat();
        assert!(unmark(&reply, reply.len()).unwrap_err().0.contains("internal server error"));
    }
}
