//! Downloading one of Ray's log files, and going on where a download was cut.
//!
//! From Ray 2.45 the dashboard cuts every download after 300 s, and it can send a file only from its start. The agent
//! on the file's node can send it from any byte, but a service mesh or a network policy may hide the agent.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use rayprism_core::Dashboard;
use tokio::time::timeout;

use super::client::failure;
use super::{Chunks, Reply, Request, Transport};
use crate::kube::Unusable;

/// How long the dashboard may send nothing.
const LONGEST_LULL: Duration = Duration::from_secs(15);
/// How long the agent may take to answer. A network policy drops packets, and does not refuse them.
const AGENT_DEADLINE: Duration = Duration::from_secs(5);
/// Only the last block of a marked file is shorter.
const BLOCK_BYTES: usize = 64 << 10;

pub(super) struct Download {
    pub transport: Arc<dyn Transport>,
    pub dashboard: Dashboard,
    pub agent: Option<Dashboard>,
    pub token: Option<String>,
    /// The query parameter that names the file's node.
    pub node: String,
    /// The file's name, escaped for a URL.
    pub file: String,
    /// Whether the dashboard puts `1` before each block of a file, and `0` before an error.
    pub is_marked: bool,
}

struct Progress {
    download: Download,
    chunks: Chunks,
    received: u64,
    /// How much had been received when `chunks` was opened.
    resumed_at: u64,
}

impl Download {
    /// All of the file. It fails once a try has brought nothing new.
    pub async fn whole(self) -> Result<Chunks, Unusable> {
        let chunks = self.last_lines(None).await?;
        let progress = Progress {
            download: self,
            chunks,
            received: 0,
            resumed_at: 0,
        };
        Ok(stream::try_unfold(progress, Progress::next).boxed())
    }

    /// That many lines from the file's end, or all of them, in one request to the dashboard.
    pub async fn last_lines(&self, lines: Option<usize>) -> Result<Chunks, Unusable> {
        let Self { node, file, .. } = self;
        let lines = lines.and_then(|lines| i32::try_from(lines).ok()).unwrap_or(-1);
        // Ray's own timeout is for the whole reply.
        let path = format!("/api/v0/logs/file?{node}&filename={file}&lines={lines}&timeout=86400");
        match self.open(&self.dashboard, &path, None, LONGEST_LULL).await? {
            (200, chunks) if self.is_marked => Ok(unmarked(chunks)),
            (200, chunks) => Ok(chunks),
            (status, chunks) => Err(refusal(status, chunks).await),
        }
    }

    async fn resume(&self, offset: u64) -> Result<Chunks, Unusable> {
        if let Some(agent) = &self.agent {
            match self
                .open(agent, &format!("/logs/{}", self.file), Some(offset), AGENT_DEADLINE)
                .await
            {
                Ok((206, chunks)) => return Ok(chunks),
                Ok((200, chunks)) => return Ok(skipping(chunks, offset)),
                // The file has nothing from that byte on.
                Ok((416, _)) => return Ok(stream::empty().boxed()),
                Ok(_) | Err(_) => {}
            }
        }
        Ok(skipping(self.last_lines(None).await?, offset))
    }

    async fn open(
        &self,
        to: &Dashboard,
        path: &str,
        from_byte: Option<u64>,
        deadline: Duration,
    ) -> Result<(u16, Chunks), Unusable> {
        let request = Request {
            method: Method::GET,
            path,
            token: self.token.as_deref(),
            body: "",
            from_byte,
        };
        let (status, chunks) = timeout(deadline, self.transport.stream(to, request))
            .await
            .map_err(|_| stalled(deadline))??;
        Ok((status, without_lulls(chunks, LONGEST_LULL)))
    }
}

impl Progress {
    async fn next(mut self) -> Result<Option<(Bytes, Self)>, Unusable> {
        loop {
            match self.chunks.try_next().await {
                Ok(Some(chunk)) => {
                    self.received += chunk.len() as u64;
                    return Ok(Some((chunk, self)));
                }
                Ok(None) => return Ok(None),
                Err(cause) if self.received == self.resumed_at => return Err(cause),
                Err(_) => {
                    self.chunks = self.download.resume(self.received).await?;
                    self.resumed_at = self.received;
                }
            }
        }
    }
}

async fn refusal(status: u16, mut chunks: Chunks) -> Unusable {
    match chunks.try_next().await {
        Ok(body) => failure(&Reply {
            status,
            body: body.unwrap_or_default(),
        }),
        Err(cause) => cause,
    }
}

fn stalled(lull: Duration) -> Unusable {
    format!("it sent nothing for {} s", lull.as_secs()).into()
}

/// Fails a stream that sends nothing for that long.
pub(crate) fn without_lulls(chunks: Chunks, longest: Duration) -> Chunks {
    let next = move |mut chunks: Chunks| async move {
        let chunk = timeout(longest, chunks.try_next())
            .await
            .map_err(|_| stalled(longest))??;
        Ok(chunk.map(|chunk| (chunk, chunks)))
    };
    stream::try_unfold(chunks, next).boxed()
}

fn skipping(chunks: Chunks, mut bytes: u64) -> Chunks {
    let skip = move |mut chunk: Bytes| {
        let skipped = bytes.min(chunk.len() as u64);
        bytes -= skipped;
        chunk.advance(skipped as usize);
        chunk
    };
    chunks.map_ok(skip).boxed()
}

fn unmarked(chunks: Chunks) -> Chunks {
    let mut left_in_block = 0;
    let unmark = move |chunk: Result<Bytes, Unusable>| {
        let (mut chunk, mut data) = (chunk?, Vec::new());
        while !chunk.is_empty() {
            if left_in_block == 0 {
                if chunk.get_u8() != b'1' {
                    return Err(failure(&Reply {
                        status: 200,
                        body: chunk,
                    }));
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
        let chunks: Vec<_> = reply
            .chunks(chunk_size)
            .map(|chunk| Ok(Bytes::copy_from_slice(chunk)))
            .collect();
        unmarked(stream::iter(chunks).boxed())
            .map_ok(Vec::from)
            .try_concat()
            .now_or_never()
            .unwrap()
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
        let reply = [
            &b"1"[..],
            &[b'x'; BLOCK_BYTES],
            b"0Closing HTTP stream due to internal server error.",
        ]
        .concat();
        assert!(
            unmark(&reply, reply.len())
                .unwrap_err()
                .0
                .contains("internal server error")
        );
    }
}
