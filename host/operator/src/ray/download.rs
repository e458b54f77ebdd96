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

use super::client::RayVersion;
use super::reply::Reply;
use super::transport::{Chunks, Request, Transport};
use crate::kube::Unusable;

/// How long the dashboard may send nothing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// How long the agent may take to answer. A network policy drops packets, and so causes no error but silence.
const AGENT_DEADLINE: Duration = Duration::from_secs(5);
/// The size of each block of a marked file, except for the last.
const BLOCK_BYTES: usize = 64 << 10;
/// The dashboard's value of `lines` for a whole file.
const ALL_LINES: i32 = -1;
/// Some versions of Ray, such as 2.55, fail with these words on an empty file. They explain any other failure to read.
const EMPTY_FILE_ERROR: &str = "HTTP 500: Server got itself in trouble";
/// Before this version, the dashboard puts `1` before each block of a log, and `0` before an error.
pub(super) const UNMARKED_SINCE: RayVersion = RayVersion { major: 2, minor: 45 };

/// Where one file can be downloaded from.
pub(super) struct Download {
    pub transport: Arc<dyn Transport>,
    pub dashboard: Dashboard,
    /// The agent on the file's node, if it is known.
    pub agent: Option<Dashboard>,
    pub token: Option<String>,
    /// The query parameter that names the file's node, with its value.
    pub node_parameter: String,
    /// The file's name, escaped for a URL.
    pub file: String,
    /// Whether the dashboard puts `1` before each block of a file, and `0` before an error.
    pub is_marked: bool,
}

impl Download {
    /// Streams all of the file, and resumes whenever it is cut. The stream fails once a try has brought nothing new.
    pub async fn whole(self) -> Result<Chunks, Unusable> {
        let chunks = self.begin(ALL_LINES).await?;
        let progress = Progress {
            download: self,
            chunks,
            received: 0,
            resumed_at: 0,
        };
        let resuming = stream::try_unfold(progress, |mut progress| async {
            let chunk = progress.next_chunk().await?;
            Ok(chunk.map(|chunk| (chunk, progress)))
        });
        Ok(resuming.boxed())
    }

    /// Streams that many lines from the file's end, in one request.
    pub async fn last_lines(&self, lines: usize) -> Result<Chunks, Unusable> {
        self.begin(i32::try_from(lines).unwrap_or(ALL_LINES)).await
    }

    /// Asks the agent how many bytes the file has, which the dashboard does not say.
    pub async fn size(&self) -> Result<u64, Unusable> {
        let agent = self.agent.as_ref().ok_or("its node's agent is unknown")?;
        let path = self.path_on_agent();
        let request = Request {
            method: Method::HEAD,
            token: self.token.as_deref(),
            ..Request::get(&path)
        };
        let asked = timeout(AGENT_DEADLINE, self.transport.length(agent, request)).await;
        asked.map_err(|_| stalled(AGENT_DEADLINE))?
    }

    fn path_on_agent(&self) -> String {
        format!("/logs/{}", self.file)
    }

    /// Makes a download's first request. Only that one can find the file empty.
    async fn begin(&self, lines: i32) -> Result<Chunks, Unusable> {
        match self.ask_dashboard(lines).await {
            Err(Unusable(cause)) if cause == EMPTY_FILE_ERROR => Ok(stream::empty().boxed()),
            opened => opened,
        }
    }

    async fn ask_dashboard(&self, lines: i32) -> Result<Chunks, Unusable> {
        // Ray's own timeout is for the whole reply, so it is set to a day.
        let path = format!(
            "/api/v0/logs/file?{}&filename={}&lines={lines}&timeout=86400",
            self.node_parameter, self.file
        );
        let (status, mut chunks) = self.open(&self.dashboard, Request::get(&path), IDLE_TIMEOUT).await?;
        if status != 200 {
            let body = chunks.try_next().await?.unwrap_or_default();
            return Err(Reply { status, body }.to_error());
        }
        if self.is_marked {
            Ok(without_marks(chunks))
        } else {
            Ok(chunks)
        }
    }

    /// Streams the file from that byte on. Without the agent, the bytes before it must be downloaded again.
    async fn resume(&self, offset: u64) -> Result<Chunks, Unusable> {
        if let Some(chunks) = self.ask_agent(offset).await {
            return Ok(chunks);
        }
        let chunks = self.ask_dashboard(ALL_LINES).await?;
        Ok(skip_bytes(chunks, offset))
    }

    /// Returns `None` if the agent is unknown, out of reach or of no help.
    async fn ask_agent(&self, offset: u64) -> Option<Chunks> {
        let agent = self.agent.as_ref()?;
        let path = self.path_on_agent();
        let request = Request {
            from_byte: Some(offset),
            ..Request::get(&path)
        };
        let (status, chunks) = self.open(agent, request, AGENT_DEADLINE).await.ok()?;
        match status {
            206 => Some(chunks),
            // The agent has ignored the range.
            200 => Some(skip_bytes(chunks, offset)),
            // The file has nothing from that byte on.
            416 => Some(stream::empty().boxed()),
            _ => None,
        }
    }

    /// Sends a request with the token, and returns the reply's status and body. The deadline is for the status.
    async fn open(&self, to: &Dashboard, request: Request<'_>, deadline: Duration) -> Result<(u16, Chunks), Unusable> {
        let request = Request {
            token: self.token.as_deref(),
            ..request
        };
        let opened = timeout(deadline, self.transport.stream(to, request)).await;
        let (status, chunks) = opened.map_err(|_| stalled(deadline))??;
        Ok((status, with_idle_timeout(chunks, IDLE_TIMEOUT)))
    }
}

/// How far the download of a whole file has got.
struct Progress {
    download: Download,
    chunks: Chunks,
    received: u64,
    /// How many bytes had been received when `chunks` was opened.
    resumed_at: u64,
}

impl Progress {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Unusable> {
        loop {
            match self.chunks.try_next().await {
                Ok(Some(chunk)) => {
                    self.received += chunk.len() as u64;
                    return Ok(Some(chunk));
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

fn stalled(silence: Duration) -> Unusable {
    Unusable(format!("it sent nothing for {} s", silence.as_secs()))
}

/// Makes a stream fail if it sends nothing for that long.
pub(crate) fn with_idle_timeout(chunks: Chunks, limit: Duration) -> Chunks {
    let next = move |mut chunks: Chunks| async move {
        let chunk = timeout(limit, chunks.try_next()).await.map_err(|_| stalled(limit))??;
        Ok(chunk.map(|chunk| (chunk, chunks)))
    };
    stream::try_unfold(chunks, next).boxed()
}

fn skip_bytes(chunks: Chunks, mut left_to_skip: u64) -> Chunks {
    let skip = move |mut chunk: Bytes| {
        let skipped = left_to_skip.min(chunk.len() as u64);
        left_to_skip -= skipped;
        chunk.advance(skipped as usize);
        chunk
    };
    chunks.map_ok(skip).boxed()
}

/// Takes the mark off each block of an old Ray's reply. A block that is marked as an error fails the stream.
fn without_marks(chunks: Chunks) -> Chunks {
    let mut left_in_block = 0;
    let unmark = move |chunk: Result<Bytes, Unusable>| {
        let mut chunk = chunk?;
        let mut data = Vec::new();
        while !chunk.is_empty() {
            if left_in_block == 0 {
                let mark = chunk.get_u8();
                if mark != b'1' {
                    let reply = Reply {
                        status: 200,
                        body: chunk,
                    };
                    return Err(reply.to_error());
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

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;
    use crate::ray::Direct;

    /// Returns a download from a local server that is both dashboard and agent, and gives each request this reply.
    async fn download_from(reply: String) -> Download {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            loop {
                let (mut stream, _) = listener.accept().await.unwrap();
                let mut head = Vec::new();
                while !head.ends_with(b"\r\n\r\n") {
                    head.push(stream.read_u8().await.unwrap());
                }
                stream.write_all(reply.as_bytes()).await.unwrap();
            }
        });
        let dashboard = Dashboard {
            namespace: String::new(),
            pod: String::new(),
            ip: address.ip(),
            port: address.port(),
            service: String::new(),
            tokens: Vec::new(),
        };
        Download {
            transport: Arc::new(Direct::to_pod()),
            agent: Some(dashboard.clone()),
            dashboard,
            token: None,
            node_parameter: "node_id=0".to_owned(),
            file: "job-driver-j.log".to_owned(),
            is_marked: false,
        }
    }

    #[tokio::test]
    async fn a_size_takes_no_byte_of_the_file() {
        let reply = |status| format!("HTTP/1.1 {status}\r\ncontent-length: 5000000000\r\n\r\n");
        assert_eq!(download_from(reply("200 OK")).await.size().await, Ok(5_000_000_000));
        let missing = download_from(reply("404 Not Found")).await;
        assert_eq!(missing.size().await, Err("HTTP 404".into()));
    }

    #[tokio::test]
    async fn rays_failure_on_an_empty_file_is_an_empty_log_but_ends_no_other() {
        let failing_with = |body: &str| {
            let length = body.len();
            download_from(format!("HTTP/1.1 500 Error\r\ncontent-length: {length}\r\n\r\n{body}"))
        };
        let empty = failing_with("500 Internal Server Error\n\nServer got itself in trouble").await;
        assert!(empty.resume(1).await.is_err());
        assert_eq!(empty.last_lines(5).await.unwrap().count().await, 0);
        assert_eq!(empty.whole().await.unwrap().count().await, 0);
        assert!(failing_with("A file is not found").await.whole().await.is_err());
    }

    fn unmark(reply: &[u8], chunk_size: usize) -> Result<Vec<u8>, Unusable> {
        let chunks: Vec<_> = reply
            .chunks(chunk_size)
            .map(|chunk| Ok(Bytes::copy_from_slice(chunk)))
            .collect();
        without_marks(stream::iter(chunks).boxed())
            .map_ok(Vec::from)
            .try_concat()
            .now_or_never()
            .unwrap()
    }

    proptest! {
        #[test]
        fn an_old_rays_marks_go_wherever_the_network_cuts_its_reply(
            blocks in 0..3usize,
            rest in 0..9usize,
            chunk_size in 1000..BLOCK_BYTES + 3,
        ) {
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
        let Unusable(cause) = unmark(&reply, reply.len()).unwrap_err();
        assert!(cause.contains("internal server error"));
    }
}
