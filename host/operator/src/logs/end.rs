//! Reading the end of a log of any length, in bounded memory.

use futures::TryStreamExt;

use super::packing::{MAX_TAIL_BYTES, last_lines};
use super::slots::LazySlot;
use super::tail::Tail;
use crate::kube::Unusable;
use crate::ray::{Chunks, Driver, DriverLog};

/// Ray finds a log's end only by lines. This many lines of a usual length fill a tail.
const USUAL_LINES: usize = 4096;
/// This many lines of any length overfill a tail.
const ENOUGH_LINES: usize = MAX_TAIL_BYTES + 1;
/// This much is read without a slot. A source that hangs, or has little to send, then holds up no other.
const BYTES_WITHOUT_SLOT: usize = 64 << 10;

/// The last bytes of a stream, with the size of all of it.
pub(super) struct LogEnd {
    pub bytes: Vec<u8>,
    pub total_bytes: usize,
    /// This counts one more than the line breaks, and so may be one too many.
    pub total_lines: usize,
}

impl LogEnd {
    /// Reads the whole stream, and keeps its last lines, of at most `max_bytes`. Once it holds more than
    /// `BYTES_WITHOUT_SLOT`, it waits for `slot`, which the caller then keeps.
    pub async fn read(mut chunks: Chunks, max_bytes: usize, slot: &mut LazySlot<'_>) -> Result<Self, Unusable> {
        let mut buffer = Vec::new();
        let mut total_bytes = 0;
        let mut total_lines = 1;
        while let Some(chunk) = chunks.try_next().await? {
            total_bytes += chunk.len();
            total_lines += chunk.iter().filter(|byte| **byte == b'\n').count();
            buffer.extend_from_slice(&chunk);
            // The slack keeps this from moving the whole buffer for each chunk.
            if buffer.len() > max_bytes + max_bytes / 2 {
                // One more byte is kept, which tells whether the next one starts a line.
                buffer.drain(..buffer.len() - max_bytes - 1);
            }
            if buffer.len() > BYTES_WITHOUT_SLOT {
                slot.acquire().await;
            }
        }
        Ok(Self {
            bytes: last_lines(&buffer, max_bytes).to_vec(),
            total_bytes,
            total_lines,
        })
    }

    /// Returns how many bytes of the stream came before those that were kept.
    pub fn dropped_bytes(&self) -> usize {
        self.total_bytes - self.bytes.len()
    }

    pub fn is_whole(&self) -> bool {
        self.dropped_bytes() == 0
    }
}

/// Reads as much of the log's end from Ray as a ConfigMap takes. It asks for `USUAL_LINES`, and asks once more, for
/// `ENOUGH_LINES`, if those neither reach the log's start nor fill the tail.
pub(super) async fn read_tail(
    log: &mut DriverLog<'_>,
    driver: &Driver,
    slot: &mut LazySlot<'_>,
) -> Result<Tail, Unusable> {
    let mut end = read_lines(log, driver, USUAL_LINES, slot).await?;
    // Fewer lines than were asked for show that Ray has sent the log from its start.
    let mut has_start = end.is_whole() && end.total_lines < USUAL_LINES;
    let has_room_for_more = end.is_whole() && !has_start;
    // If asking for more of the short lines fails, those that have come will do.
    if has_room_for_more && let Ok(longer) = read_lines(log, driver, ENOUGH_LINES, slot).await {
        has_start = longer.is_whole();
        end = longer;
    }
    Ok(Tail {
        bytes: end.bytes,
        has_start,
        has_end: driver.has_ended,
        store: None,
    })
}

async fn read_lines(
    log: &mut DriverLog<'_>,
    driver: &Driver,
    lines: usize,
    slot: &mut LazySlot<'_>,
) -> Result<LogEnd, Unusable> {
    let chunks = log.read(driver, Some(lines)).await?;
    LogEnd::read(chunks, MAX_TAIL_BYTES, slot).await
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};

    use super::*;
    use crate::logs::slots::Slots;

    fn end_of(log: &[u8]) -> LogEnd {
        let chunks: Vec<_> = log.chunks(50_000).map(|chunk| Ok(chunk.to_vec().into())).collect();
        let slots = Slots::new(1);
        let chunks = futures::stream::iter(chunks).boxed();
        LogEnd::read(chunks, MAX_TAIL_BYTES, &mut slots.lazy("n"))
            .now_or_never()
            .unwrap()
            .unwrap()
    }

    #[test]
    fn a_log_is_whole_up_to_the_limit_and_past_it_starts_with_a_line() {
        let log = b"seven \xff\n".repeat(MAX_TAIL_BYTES);
        let fitting = end_of(&log[..MAX_TAIL_BYTES]);
        assert!(fitting.is_whole() && fitting.bytes == log[..MAX_TAIL_BYTES]);
        for (length, kept) in [
            (MAX_TAIL_BYTES + 1, MAX_TAIL_BYTES - 7),
            (MAX_TAIL_BYTES + 8, MAX_TAIL_BYTES),
            (log.len() - 3, MAX_TAIL_BYTES - 3),
        ] {
            let end = end_of(&log[..length]);
            assert!(!end.is_whole() && end.bytes.len() == kept);
            assert!(end.bytes.starts_with(b"seven") && log[..length].ends_with(&end.bytes));
        }
    }

    #[test]
    fn a_last_line_that_is_too_long_keeps_its_end() {
        let log = [&b"first\n"[..], &vec![b'x'; 3 * MAX_TAIL_BYTES], b"end\n"].concat();
        assert!(end_of(&log).bytes == log[log.len() - MAX_TAIL_BYTES..]);
    }
}
