//! Prints each part of a log once, however many times and from however many places the log is read.

use std::io::{self, Write};

use anyhow::Result;
use futures::TryStreamExt;
use rayprism_operator::ray::Chunks;

/// This many bytes are enough to recognise a place in a log.
const FINGERPRINT_BYTES: usize = 4096;
/// The printer remembers this much of what it has received. That is enough to hold the end of a copy that was saved
/// some seconds earlier.
const RECENT_BYTES: usize = 1 << 20;

/// Receives a log in overlapping pieces, and prints only what is new.
///
/// A piece that begins at the log's start is matched by its length. A *tail*, which begins somewhere later, is matched
/// by its content.
pub struct Printer<W> {
    output: W,
    /// While this is set, the log is held back, and [`Self::flush`] prints only that many lines from its end.
    last_lines: Option<usize>,
    held: Vec<u8>,
    /// The length at which `held` is next cut down to its last lines.
    trim_held_at: usize,
    /// How many bytes of the log have been received.
    received: usize,
    /// The end of what has been received.
    recent: Vec<u8>,
}

impl<W: Write> Printer<W> {
    pub fn new(output: W, last_lines: Option<usize>) -> Self {
        Self {
            output,
            last_lines,
            held: Vec::new(),
            trim_held_at: 0,
            received: 0,
            recent: Vec::new(),
        }
    }

    /// Returns how many lines from the log's end are wanted, or `None` if all of it is.
    pub fn last_lines(&self) -> Option<usize> {
        self.last_lines
    }

    /// Says whether any of the log has been received.
    pub fn has_begun(&self) -> bool {
        self.received > 0
    }

    /// Forgets all that has been received, if the log is being held back, and otherwise does nothing. A read of only
    /// the last lines that fails halfway must not count, since it did not begin at the log's start.
    pub fn discard_held(&mut self) {
        if self.last_lines.is_some() {
            self.held.clear();
            self.recent.clear();
            self.received = 0;
        }
    }

    /// Prints what is new in a log that is streamed from its start.
    pub async fn print_stream(&mut self, mut chunks: Chunks) -> Result<()> {
        let mut chunk_start = 0;
        while let Some(chunk) = chunks.try_next().await? {
            let already_received = self.received - chunk_start;
            self.receive(chunk.get(already_received..).unwrap_or_default())?;
            chunk_start += chunk.len();
        }
        Ok(())
    }

    /// Prints what is new in a log that is given from its start.
    pub fn print_whole(&mut self, log: &[u8]) -> io::Result<()> {
        self.receive(log.get(self.received..).unwrap_or_default())
    }

    /// Says whether a tail leaves no gap: it overlaps the end of what has been received, or it has more lines than are
    /// wanted. More are needed because its first line may be cut.
    pub fn is_enough(&self, tail: &[u8]) -> bool {
        let continues_received = self.start_of_new(tail).is_some();
        let has_wanted_lines = self
            .last_lines
            .is_some_and(|lines| start_of_last_lines(tail, lines) > 0);
        continues_received || has_wanted_lines
    }

    /// Prints what a tail adds to what has been received. That is nothing if the tail ends within what was recently
    /// received, and all of the tail if the two do not overlap.
    pub fn print_tail(&mut self, tail: &[u8]) -> io::Result<()> {
        if let Some(start) = self.start_of_new(tail) {
            return self.receive(&tail[start..]);
        }
        let is_older_copy = find_end_of(tail, &self.recent).is_some();
        if is_older_copy {
            return Ok(());
        }
        self.receive(tail)
    }

    /// Prints what a tail has after what has been received. If the two do not overlap, it prints nothing.
    pub fn print_continuation(&mut self, tail: &[u8]) -> io::Result<()> {
        let start = self.start_of_new(tail).unwrap_or(tail.len());
        self.receive(&tail[start..])
    }

    /// Prints the last lines that have been held back. Whatever is received later is printed at once.
    pub fn flush(&mut self) -> io::Result<()> {
        if let Some(lines) = self.last_lines.take() {
            let start = start_of_last_lines(&self.held, lines);
            self.output.write_all(&self.held[start..])?;
        }
        self.output.flush()
    }

    /// Returns the place in a tail at which what has been received ends, if the two overlap.
    fn start_of_new(&self, tail: &[u8]) -> Option<usize> {
        find_end_of(&self.recent, tail)
    }

    /// Takes the next bytes of the log, and prints them or holds them back.
    pub fn receive(&mut self, new: &[u8]) -> io::Result<()> {
        self.received += new.len();
        self.remember(new);
        let Some(lines) = self.last_lines else {
            return self.output.write_all(new);
        };
        self.held.extend_from_slice(new);
        // To trim only once the buffer has doubled saves counting its lines for each chunk.
        if self.held.len() > self.trim_held_at {
            self.held.drain(..start_of_last_lines(&self.held, lines));
            self.trim_held_at = 2 * self.held.len();
        }
        Ok(())
    }

    fn remember(&mut self, new: &[u8]) {
        self.recent.extend_from_slice(last_bytes(new, RECENT_BYTES));
        // The buffer may grow to twice its size, so that it is not moved for each chunk.
        if self.recent.len() > 2 * RECENT_BYTES {
            self.recent.drain(..self.recent.len() - RECENT_BYTES);
        }
    }
}

/// Looks for the last bytes of `earlier` in `log`, and returns the place just after them. If the log repeats itself,
/// the first match counts, since it is better to print a part twice than to lose one.
fn find_end_of(earlier: &[u8], log: &[u8]) -> Option<usize> {
    let fingerprint = last_bytes(earlier, FINGERPRINT_BYTES);
    if fingerprint.is_empty() {
        return None;
    }
    let start = log
        .windows(fingerprint.len())
        .position(|window| window == fingerprint)?;
    Some(start + fingerprint.len())
}

fn last_bytes(bytes: &[u8], count: usize) -> &[u8] {
    &bytes[bytes.len().saturating_sub(count)..]
}

/// Returns the place at which the last `lines` lines of a log begin. The last line needs no newline.
fn start_of_last_lines(log: &[u8], lines: usize) -> usize {
    if lines == 0 {
        return log.len();
    }
    let text = log.strip_suffix(b"\n").unwrap_or(log);
    let mut newlines_from_end = (0..text.len()).rev().filter(|&index| text[index] == b'\n');
    match newlines_from_end.nth(lines - 1) {
        Some(newline) => newline + 1,
        None => 0,
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};
    use proptest::prelude::*;

    use super::*;

    fn stream(printer: &mut Printer<Vec<u8>>, log: &[u8]) {
        let chunks: Vec<_> = log.chunks(3).map(|chunk| Ok(chunk.to_vec().into())).collect();
        printer
            .print_stream(futures::stream::iter(chunks).boxed())
            .now_or_never()
            .unwrap()
            .unwrap();
    }

    proptest! {
        #[test]
        fn a_log_that_is_read_again_and_again_is_printed_once(
            log in "[ab\n]{0,40}",
            cuts: [prop::sample::Index; 2],
            last_lines in prop::option::of(0..5usize),
        ) {
            let mut printer = Printer::new(Vec::new(), last_lines);
            for cut in cuts {
                let length = cut.index(log.len() + 1);
                stream(&mut printer, &log.as_bytes()[..length]);
            }
            printer.print_whole(log.as_bytes()).unwrap();
            printer.flush().unwrap();

            let lines: Vec<_> = log.split_inclusive('\n').collect();
            let skipped = lines.len().saturating_sub(last_lines.unwrap_or(usize::MAX));
            prop_assert_eq!(String::from_utf8(printer.output).unwrap(), lines[skipped..].concat());
        }
    }

    #[test]
    fn a_saved_end_goes_on_where_ray_left_off() {
        let log: String = (0..5000).map(|line| format!("{line}\n")).collect();
        let log = log.as_bytes();
        let mut printer = Printer::new(Vec::new(), None);
        stream(&mut printer, &log[..15_000]);
        assert!(printer.is_enough(&log[9000..]));
        assert!(!printer.is_enough(&log[16_000..]));

        printer.print_continuation(&log[16_000..]).unwrap();
        printer.print_continuation(&log[9000..17_000]).unwrap();
        assert!(printer.output == log[..17_000]);

        printer.print_tail(&log[2000..10_000]).unwrap();
        assert!(
            printer.output == log[..17_000],
            "a copy that is behind was printed again"
        );

        printer.print_tail(&log[9000..]).unwrap();
        assert!(printer.output == log);
    }
}
