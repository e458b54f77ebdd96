//! One budget of memory for the replies of all dashboards, which the jobs' authors control.

use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::kube::Unusable;

/// A job's record repeats its request, which can be as large as a RayJob.
const MAX_REPLY_BYTES: usize = 8 << 20;
const TOTAL_BYTES: usize = 4 * MAX_REPLY_BYTES;
/// A usual reply is smaller, and so never waits for a large one.
pub(super) const UNBUDGETED_BYTES: usize = 64 << 10;

pub(super) struct ReplyBudget(Arc<Semaphore>);

pub struct Reply {
    pub status: u16,
    pub body: Bytes,
}

impl Default for ReplyBudget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(TOTAL_BYTES)))
    }
}

/// A body that holds its share of the budget until it is dropped.
struct Budgeted(Vec<u8>, Option<OwnedSemaphorePermit>);

impl AsRef<[u8]> for Budgeted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl ReplyBudget {
    pub async fn read<B>(&self, response: http::Response<B>) -> Result<Reply, Unusable>
    where
        B: Body<Data = Bytes, Error: Display> + Unpin,
    {
        let too_large = || format!("its answer has more than {} MiB", MAX_REPLY_BYTES >> 20).into();
        let (status, mut body) = (response.status().as_u16(), response.into_body());
        let most = body
            .size_hint()
            .upper()
            .map_or(Ok(MAX_REPLY_BYTES), usize::try_from)
            .unwrap_or(usize::MAX);
        if most > MAX_REPLY_BYTES {
            return Err(too_large());
        }
        let mut read = Budgeted(Vec::new(), None);
        while let Some(frame) = body.frame().await {
            let chunk = frame
                .map_err(|error| error.to_string())?
                .into_data()
                .unwrap_or_default();
            let length = read.0.len() + chunk.len();
            if length > most {
                return Err(too_large());
            }
            // All at once, or replies that each hold a part could wait for one another.
            if length > UNBUDGETED_BYTES && read.1.is_none() {
                read.1 = self.0.clone().acquire_many_owned(most as u32).await.ok();
                read.0.reserve_exact(most - read.0.len());
            }
            read.0.extend_from_slice(&chunk);
        }
        Ok(Reply {
            status,
            body: Bytes::from_owner(read),
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use http_body_util::Full;

    use super::*;

    #[test]
    fn large_replies_share_one_budget_and_small_ones_never_wait() {
        let (budget, bytes) = (ReplyBudget::default(), Bytes::from(vec![0; MAX_REPLY_BYTES + 1]));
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
