//! Printing a log once, however many times and from however many places it is read.

use std::io::{self, Write};

use anyhow::Result;
use futures::TryStreamExt;
use rayprism_operator::ray::Chunks;

/// Enough to tell a place in a log by.
const PLACE_BYTES: usize = 4096;
/// Enough to hold the end of a copy that was saved some seconds before the last that has come.
const REMEMBERED_BYTES: usize = 1 << 20;

pub struct Printer<W> {
    output: W,
    /// While this is set, only that many lines are kept, and nothing is written.
    last_lines: Option<usize>,
    held: Vec<u8>,
    /// The length at which `held` is next cut down.
    trim_at: usize,
    /// How much of the log has come, and the end of that.
    length: usize,
    end: Vec<u8>,
}

impl<W: Write> Printer<W> {
    pub fn new(output: W, last_lines: Option<usize>) -> Self {
        Self {
            output,
            last_lines,
            held: Vec::new(),
            trim_at: 0,
            length: 0,
            end: Vec::new(),
        }
    }

    /// How many lines from the log's end would do, if not all of it is needed.
    pub fn last_lines(&self) -> Option<usize> {
        self.last_lines
    }

    pub fn has_begun(&self) -> bool {
        self.length > 0
    }

    /// Forgets what has come but has not been printed, since it did not begin at the log's start.
    pub fn discard_held(&mut self) {
        if self.last_lines.is_some() {
            (self.held, self.length, self.end) = Default::default();
        }
    }

    /// For a log from its start.
    pub async fn print_stream(&mut self, mut chunks: Chunks) -> Result<()> {
        let mut offset = 0;
        while let Some(chunk) = chunks.try_next().await? {
            self.write(chunk.get(self.length - offset..).unwrap_or_default())?;
            offset += chunk.len();
        }
        Ok(())
    }

    pub fn print_whole(&mut self, log: &[u8]) -> io::Result<()> {
        self.write(log.get(self.length..).unwrap_or_default())
    }

    /// Whether the end of a log has all that is still to be printed.
    pub fn is_enough(&self, tail: &[u8]) -> bool {
        self.place_in(tail).is_some() || self.last_lines.is_some_and(|lines| start_of_last(tail, lines) > 0)
    }

    /// Prints what the end of a log adds to what has come, which is all of it if the two do not overlap.
    pub fn print_tail(&mut self, tail: &[u8]) -> io::Result<()> {
        match self.place_in(tail) {
            Some(place) => self.write(&tail[place..]),
            None if end_of_overlap(&self.end, tail).is_some() => Ok(()),
            None => self.write(tail),
        }
    }

    /// Prints what the end of a log has after what has come. It prints nothing if the two do not overlap.
    pub fn print_rest(&mut self, tail: &[u8]) -> io::Result<()> {
        self.write(&tail[self.place_in(tail).unwrap_or(tail.len())..])
    }

    /// Where what has come ends. If a log repeats itself, it is better to print a part twice than to lose one.
    fn place_in(&self, tail: &[u8]) -> Option<usize> {
        end_of_overlap(tail, &self.end)
    }

    fn write(&mut self, new: &[u8]) -> io::Result<()> {
        self.length += new.len();
        self.end
            .extend_from_slice(&new[new.len().saturating_sub(REMEMBERED_BYTES)..]);
        // The slack keeps this from moving the whole buffer for each chunk.
        if self.end.len() > 2 * REMEMBERED_BYTES {
            self.end.drain(..self.end.len() - REMEMBERED_BYTES);
        }
        let Some(lines) = self.last_lines else {
            return self.output.write_all(new);
        };
        self.held.extend_from_slice(new);
        if self.held.len() > self.trim_at {
            self.held.drain(..start_of_last(&self.held, lines));
            self.trim_at = 2 * self.held.len();
        }
        Ok(())
    }

    /// Prints the last lines so far. Whatever comes later is printed at once.
    pub fn flush(&mut self) -> io::Result<()> {
        if let Some(lines) = self.last_lines.take() {
            self.output.write_all(&self.held[start_of_last(&self.held, lines)..])?;
        }
        self.output.flush()
    }
}

/// The first place in `log` at which `earlier` could end.
fn end_of_overlap(log: &[u8], earlier: &[u8]) -> Option<usize> {
    let place = &earlier[earlier.len().saturating_sub(PLACE_BYTES)..];
    if place.is_empty() {
        return None;
    }
    Some(log.windows(place.len()).position(|window| window == place)? + place.len())
}

/// Where the last of so many lines begin. A last line needs no newline.
pub fn start_of_last(log: &[u8], lines: usize) -> usize {
    let Some(skipped) = lines.checked_sub(1) else {
        return log.len();
    };
    let bytes = log.strip_suffix(b"\n").unwrap_or(log).iter().enumerate().rev();
    bytes
        .filter(|(_, byte)| **byte == b'\n')
        .nth(skipped)
        .map_or(0, |(index, _)| index + 1)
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
        fn a_log_that_is_read_again_and_again_is_printed_once(log in "[ab\n]{0,40}", cuts: [prop::sample::Index; 2], lines in prop::option::of(0..5usize)) {
            let mut printer = Printer::new(Vec::new(), lines);
            cuts.iter().for_each(|cut| stream(&mut printer, &log.as_bytes()[..cut.index(log.len() + 1)]));
            printer.print_whole(log.as_bytes()).and_then(|()| printer.flush()).unwrap();
            let all = Vec::from_iter(log.split_inclusive('\n'));
            prop_assert_eq!(String::from_utf8(printer.output).unwrap(), all[all.len().saturating_sub(lines.unwrap_or(99))..].concat());
        }
    }

    #[test]
    fn a_saved_end_goes_on_where_ray_left_off() {
        let log: String = (0..5000).map(|line| format!("{line}\n")).collect();
        let (log, mut printer) = (log.as_bytes(), Printer::new(Vec::new(), None));
        stream(&mut printer, &log[..15_000]);
        assert!(printer.is_enough(&log[9000..]) && !printer.is_enough(&log[16_000..]));
        printer.print_rest(&log[16_000..]).unwrap();
        printer.print_rest(&log[9000..17_000]).unwrap();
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
