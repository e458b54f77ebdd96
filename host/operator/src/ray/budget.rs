//! One budget of memory for the replies of all dashboards, which the jobs' authors control.

use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::reply::Reply;
use crate::kube::Unusable;

/// A job's record repeats its request, which can be as large as a RayJob.
const MAX_REPLY_BYTES: usize = 8 << 20;
const TOTAL_BYTES: usize = 4 * MAX_REPLY_BYTES;
/// A reply of up to this size takes nothing from the budget. So a usual reply never waits for a large one.
pub(super) const UNBUDGETED_BYTES: usize = 64 << 10;

pub(super) struct ReplyBudget {
    /// Each permit is one byte.
    bytes: Arc<Semaphore>,
}

impl Default for ReplyBudget {
    fn default() -> Self {
        Self {
            bytes: Arc::new(Semaphore::new(TOTAL_BYTES)),
        }
    }
}

impl ReplyBudget {
    /// Reads a whole reply, of at most `MAX_REPLY_BYTES`. Beyond `UNBUDGETED_BYTES` it waits for a share of the budget:
    /// its stated length, or else the maximum. The share is held until the body is dropped.
    pub async fn read<B>(&self, response: http::Response<B>) -> Result<Reply, Unusable>
    where
        B: Body<Data = Bytes, Error: Display> + Unpin,
    {
        let status = response.status().as_u16();
        let mut body = response.into_body();
        let max_length = match body.size_hint().upper() {
            Some(length) if length > MAX_REPLY_BYTES as u64 => return Err(too_large()),
            Some(length) => length as usize,
            None => MAX_REPLY_BYTES,
        };

        let mut buffer = Buffer::default();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| error.to_string())?;
            let chunk = frame.into_data().unwrap_or_default();
            let length = buffer.bytes.len() + chunk.len();
            if length > max_length {
                return Err(too_large());
            }
            if length > UNBUDGETED_BYTES && buffer.share.is_none() {
                // The whole share is taken at once, or replies that each hold a part could wait for one another.
                buffer.share = self.bytes.clone().acquire_many_owned(max_length as u32).await.ok();
                buffer.bytes.reserve_exact(max_length - buffer.bytes.len());
            }
            buffer.bytes.extend_from_slice(&chunk);
        }
        Ok(Reply {
            status,
            body: Bytes::from_owner(buffer),
        })
    }
}

fn too_large() -> Unusable {
    Unusable(format!("its answer has more than {} MiB", MAX_REPLY_BYTES >> 20))
}

/// A body, with the share of the budget that it holds.
#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    share: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use http_body_util::Full;

    use super::*;

    #[test]
    fn large_replies_share_one_budget_and_small_ones_never_wait() {
        let budget = ReplyBudget::default();
        let bytes = Bytes::from(vec![0; MAX_REPLY_BYTES + 1]);
        let read = |length| {
            budget
                .read(http::Response::new(Full::new(bytes.slice(..length))))
                .now_or_never()
        };
        let mut held: Vec<_> = std::iter::from_fn(|| read(MAX_REPLY_BYTES)?.ok()).take(100).collect();
        assert_eq!(held.len(), TOTAL_BYTES / MAX_REPLY_BYTES);
        assert!(read(UNBUDGETED_BYTES + 1).is_none() && read(UNBUDGETED_BYTES).is_some());
        held.pop();
        assert!(read(MAX_REPLY_BYTES).is_some());
        assert_eq!(
            read(MAX_REPLY_BYTES + 1).unwrap().err().unwrap().0,
            "its answer has more than 8 MiB"
        );
    }
}
