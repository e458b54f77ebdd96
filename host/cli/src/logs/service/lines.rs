//! Cuts a streamed log into lines, and puts a prefix before each.

use std::mem;

use anyhow::Result;
use futures::TryStreamExt;
use futures::stream::{Fuse, StreamExt};
use rayprism_operator::ray::Chunks;

/// A longer line is cut into several, so that a log without newlines cannot fill the memory.
const MAX_LINE_BYTES: usize = 1 << 20;

/// The lines of a log, without their newlines.
pub struct Lines {
    chunks: Fuse<Chunks>,
    chunk: std::vec::IntoIter<u8>,
    line: Vec<u8>,
}

impl Lines {
    pub fn new(chunks: Chunks) -> Self {
        Self {
            chunks: chunks.fuse(),
            chunk: Vec::new().into_iter(),
            line: Vec::new(),
        }
    }

    /// Returns the next line that is complete.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            for byte in self.chunk.by_ref() {
                if byte == b'\n' {
                    return Ok(Some(mem::take(&mut self.line)));
                }
                if self.line.len() == MAX_LINE_BYTES {
                    return Ok(Some(mem::replace(&mut self.line, vec![byte])));
                }
                self.line.push(byte);
            }
            let Some(chunk) = self.chunks.try_next().await? else {
                return Ok(None);
            };
            self.chunk = Vec::from(chunk).into_iter();
        }
    }

    /// Returns what follows the last newline, once all complete lines have been read.
    pub fn unfinished(&self) -> Option<&[u8]> {
        if self.line.is_empty() { None } else { Some(&self.line) }
    }
}

/// Returns a line as `kubectl logs --prefix` would print it.
pub fn prefixed(label: &str, line: &[u8]) -> Vec<u8> {
    [b"[", label.as_bytes(), b"] ", line, b"\n"].concat()
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, stream};
    use proptest::prelude::*;

    use super::*;

    /// Returns the complete lines, and last whatever follows them.
    fn split(log: &[u8], chunk_size: usize) -> Vec<Vec<u8>> {
        let chunks: Vec<_> = log.chunks(chunk_size).map(|chunk| Ok(chunk.to_vec().into())).collect();
        let mut lines = Lines::new(stream::iter(chunks).boxed());
        let mut pieces = Vec::new();
        while let Some(line) = lines.next().now_or_never().unwrap().unwrap() {
            pieces.push(line);
        }
        pieces.push(lines.unfinished().unwrap_or_default().to_vec());
        pieces
    }

    proptest! {
        #[test]
        fn the_lines_are_the_same_wherever_the_network_cuts_a_log(log in "[aé\n]{0,30}", chunk_size in 1..8usize) {
            let expected: Vec<_> = log.split('\n').map(Vec::from).collect();
            prop_assert_eq!(split(log.as_bytes(), chunk_size), expected);
        }
    }

    #[test]
    fn only_a_line_above_the_limit_is_cut() {
        for (length, expected) in [
            (MAX_LINE_BYTES, vec![MAX_LINE_BYTES, 0]),
            (MAX_LINE_BYTES + 1, vec![MAX_LINE_BYTES, 1, 0]),
        ] {
            let log = "x".repeat(length) + "\n";
            let lengths: Vec<_> = split(log.as_bytes(), 5000).iter().map(Vec::len).collect();
            assert_eq!(lengths, expected);
        }
    }
}
