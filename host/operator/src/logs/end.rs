//! Reading the end of a log of any length, in bounded memory.

use futures::TryStreamExt;

use super::Tail;
use super::packing::{MAX_BYTES, last_lines};
use super::places::Place;
use crate::kube::Unusable;
use crate::ray::{Chunks, Driver, DriverLog};

/// Ray finds a log's end only by lines. So many usual lines fill a ConfigMap.
const USUAL_LINES: usize = 4096;
/// So many of any length do.
const MOST_LINES: usize = MAX_BYTES + 1;
/// So much is read without a place. A source that hangs, or has little to send, then holds up no other.
const UNPLACED_BYTES: usize = 64 << 10;

/// The last bytes of a stream, with the size of all of it.
pub(super) struct End {
    pub bytes: Vec<u8>,
    pub total_bytes: usize,
    /// How many lines there were at most.
    pub total_lines: usize,
}

impl End {
    pub async fn of(mut chunks: Chunks, max_bytes: usize, place: &mut Place<'_>) -> Result<Self, Unusable> {
        let mut end = Self {
            bytes: Vec::new(),
            total_bytes: 0,
            total_lines: 1,
        };
        while let Some(chunk) = chunks.try_next().await? {
            end.total_bytes += chunk.len();
            end.total_lines += chunk.iter().filter(|byte| **byte == b'\n').count();
            end.bytes.extend_from_slice(&chunk);
            // The slack keeps this from moving the whole buffer for each chunk.
            if end.bytes.len() > max_bytes + max_bytes / 2 {
                // One more byte is kept, which tells whether the next one starts a line.
                end.bytes.drain(..end.bytes.len() - max_bytes - 1);
            }
            if end.bytes.len() > UNPLACED_BYTES {
                place.take().await;
            }
        }
        end.bytes = last_lines(&end.bytes, max_bytes).to_vec();
        Ok(end)
    }

    pub fn is_whole(&self) -> bool {
        self.bytes.len() == self.total_bytes
    }
}

/// As much of the log's end as a ConfigMap takes.
pub(super) async fn read_tail(
    log: &mut DriverLog<'_>,
    driver: &Driver,
    place: &mut Place<'_>,
) -> Result<Tail, Unusable> {
    let mut end = End::of(log.read(driver, Some(USUAL_LINES)).await?, MAX_BYTES, place).await?;
    let mut has_start = end.is_whole() && end.total_lines < USUAL_LINES;
    if end.is_whole() && !has_start {
        // The lines are short. If asking for more of them fails, those that have come will do.
        let longer = async { End::of(log.read(driver, Some(MOST_LINES)).await?, MAX_BYTES, place).await };
        if let Ok(longer) = longer.await {
            has_start = longer.is_whole();
            end = longer;
        }
    }
    Ok(Tail {
        bytes: end.bytes,
        has_start,
        has_end: driver.has_ended,
        store: None,
    })
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};

    use super::super::places::Places;
    use super::*;

    fn end_of(log: &[u8]) -> End {
        let chunks: Vec<_> = log.chunks(50_000).map(|chunk| Ok(chunk.to_vec().into())).collect();
        let places = Places::new(1);
        let chunks = futures::stream::iter(chunks).boxed();
        End::of(chunks, MAX_BYTES, &mut places.claim("n"))
            .now_or_never()
            .unwrap()
            .unwrap()
    }

    #[test]
    fn a_log_is_whole_up_to_the_limit_and_past_it_starts_with_a_line() {
        let log = b"seven \xff\n".repeat(MAX_BYTES);
        let fitting = end_of(&log[..MAX_BYTES]);
        assert!(fitting.is_whole() && fitting.bytes == log[..MAX_BYTES]);
        for (length, kept) in [
            (MAX_BYTES + 1, MAX_BYTES - 7),
            (MAX_BYTES + 8, MAX_BYTES),
            (log.len() - 3, MAX_BYTES - 3),
        ] {
            let end = end_of(&log[..length]);
            assert!(!end.is_whole() && end.bytes.len() == kept);
            assert!(end.bytes.starts_with(b"seven") && log[..length].ends_with(&end.bytes));
        }
    }

    #[test]
    fn a_last_line_that_is_too_long_keeps_its_end() {
        let log = [&b"first\n"[..], &vec![b'x'; 3 * MAX_BYTES], b"end\n"].concat();
        assert!(end_of(&log).bytes == log[log.len() - MAX_BYTES..]);
    }
}
