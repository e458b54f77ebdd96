//! What is left of a log once Ray has lost it: a submitter's output, and the end that the operator last read.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use rayprism_api::Kind;
use rayprism_core::job::{LogSources, SubmitterLog};
use tokio::time::timeout;

use super::end::LogEnd;
use super::slots::LazySlot;
use crate::kube::{Api, Unusable};
use crate::ray::with_idle_timeout;

/// How long one submitter's kubelet may be silent. The kubelet of a node that is lost never answers.
const READ_DEADLINE: Duration = Duration::from_secs(5);
/// This many bytes are enough to recognise a place in a log.
const OVERLAP_BYTES: usize = 512;
/// This goes between two copies that do not overlap.
const GAP_NOTICE: &str = "\n[rayprism: a part may be missing here. What follows is the last that was read from Ray.]\n";
/// How a traceback of our submitter's own script begins.
const TRACEBACK: &[u8] = b"Traceback (most recent call last):\n  File \"<string>\"";

/// A log, or a part of it, from somewhere other than Ray.
#[derive(Debug, Default, PartialEq)]
pub(super) struct LogCopy {
    pub bytes: Vec<u8>,
    /// Whether `bytes` is all of the log. Otherwise its start, its end or both may be missing.
    pub is_whole: bool,
    /// Whether `bytes` ends where the log does.
    pub has_end: bool,
}

impl LogCopy {
    /// Returns the longest copy that any submitter has, cut to its last `max_bytes`. It may be empty.
    ///
    /// If it is empty and some submitter could not be read, returns the first such error instead.
    pub async fn from_submitters(
        api: &dyn Api,
        namespace: &str,
        sources: &LogSources,
        max_bytes: usize,
        slot: &mut LazySlot<'_>,
    ) -> Result<Self, Unusable> {
        let mut best = Self::default();
        let mut best_length = 0;
        let mut first_error = None;
        for submitter in &sources.submitters {
            let output = match read_output(api, namespace, submitter, max_bytes, slot).await {
                Ok(output) => output,
                Err(cause) => {
                    first_error.get_or_insert(format!("cannot read the log of Pod {}: {cause}", submitter.pod));
                    continue;
                }
            };
            let copy = Self::from_output(&output, submitter, &sources.subject.job_id);
            // Long copies are all cut to one size, so what was cut off counts too.
            let length = copy.bytes.len() + output.dropped_bytes();
            // A submitter prints nothing of a driver that never started, and still says that it has all of the log.
            if length > best_length && !copy.bytes.is_empty() {
                best = copy;
                best_length = length;
            }
        }
        match first_error {
            Some(error) if best.bytes.is_empty() => Err(error.into()),
            _ => Ok(best),
        }
    }

    /// Takes the driver's log out of what a submitter has printed.
    fn from_output(output: &LogEnd, submitter: &SubmitterLog, job_id: &str) -> Self {
        let mut log = without_submitter_lines(&output.bytes, job_id);
        if submitter.has_raised {
            log = without_own_traceback(log);
        }
        Self {
            bytes: log.to_vec(),
            is_whole: submitter.is_whole && output.is_whole(),
            has_end: submitter.is_whole,
        }
    }

    /// Appends what `end` has that this copy lacks. Either may reach further, since each was read at its own time. If
    /// they do not overlap, `GAP_NOTICE` goes between them. A copy that has the log's end stays as it is.
    pub fn extend(&mut self, end: &[u8]) {
        if self.has_end || end.is_empty() {
            return;
        }
        let has_it_already = after_overlap(&self.bytes, end).is_some();
        if has_it_already {
            return;
        }
        if self.bytes.is_empty() {
            self.bytes = end.to_vec();
        } else if let Some(newer) = after_overlap(end, &self.bytes) {
            self.bytes.extend_from_slice(newer);
        } else {
            self.bytes.extend_from_slice(GAP_NOTICE.as_bytes());
            self.bytes.extend_from_slice(end);
        }
    }
}

/// Returns what `log` has after the last place where it repeats the final `OVERLAP_BYTES` of `earlier`, or `None` if it
/// has no such place. `earlier` must not be empty.
fn after_overlap<'a>(log: &'a [u8], earlier: &[u8]) -> Option<&'a [u8]> {
    let overlap = &earlier[earlier.len().saturating_sub(OVERLAP_BYTES)..];
    let start = find_last(log, overlap)?;
    Some(&log[start + overlap.len()..])
}

fn find_last(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    haystack.windows(needle.len()).rposition(|window| window == needle)
}

async fn read_output(
    api: &dyn Api,
    namespace: &str,
    submitter: &SubmitterLog,
    max_bytes: usize,
    slot: &mut LazySlot<'_>,
) -> Result<LogEnd, Unusable> {
    let pod = Kind::POD.named(namespace, &submitter.pod);
    let stream = match timeout(READ_DEADLINE, api.stream_log(&pod, &submitter.container)).await {
        Ok(Ok(stream)) => stream,
        Ok(Err(error)) => return Err(Unusable(error.message)),
        Err(_elapsed) => return Err(format!("no answer within {} s", READ_DEADLINE.as_secs()).into()),
    };
    let chunks = stream.map_err(|error| Unusable(error.message)).boxed();
    LogEnd::read(with_idle_timeout(chunks, READ_DEADLINE), max_bytes, slot).await
}

/// Strips what our submitter prints around the log: what it waits for before, and how the job has ended after.
pub fn without_submitter_lines<'a>(printed: &'a [u8], job_id: &str) -> &'a [u8] {
    let waiting_lines = split_lines(printed).take_while(|line| is_waiting_line(line));
    let start: usize = waiting_lines.map(|line| line.len()).sum();
    let log = &printed[start..];

    let last_line = split_lines(log).next_back().unwrap_or_default();
    if last_line.starts_with(format!("Job {job_id} ended: ").as_bytes()) {
        &log[..log.len() - last_line.len()]
    } else {
        log
    }
}

fn split_lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

fn is_waiting_line(line: &[u8]) -> bool {
    line.starts_with(b"Waiting for Ray at ")
        || line.starts_with(b"Still waiting: ")
        || line.ends_with(b" worker(s) to join\n")
}

/// Cuts off the last traceback that begins like the submitter's, and all that follows it. The submitter's own
/// exception, such as that Ray no longer knows the job, must not pass for the driver's.
fn without_own_traceback(printed: &[u8]) -> &[u8] {
    match find_last(printed, TRACEBACK) {
        Some(start) => &printed[..start],
        None => printed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(numbers: std::ops::Range<u32>) -> String {
        numbers.map(|number| format!("line {number}\n")).collect()
    }

    #[test]
    fn two_copies_are_joined_where_they_overlap_and_a_gap_is_marked() {
        for (printed, last_read, expected) in [
            (lines(0..900), lines(500..800), lines(0..900)),
            (lines(0..700), lines(500..800), lines(0..800)),
            (lines(0..2), lines(0..5), lines(0..5)),
            (lines(0..0), lines(500..800), lines(500..800)),
            (lines(0..100), lines(0..0), lines(0..100)),
            (
                lines(0..100),
                lines(500..800),
                lines(0..100) + GAP_NOTICE + &lines(500..800),
            ),
        ] {
            let mut copy = LogCopy {
                bytes: printed.into_bytes(),
                ..LogCopy::default()
            };
            copy.extend(last_read.as_bytes());
            assert_eq!(String::from_utf8(copy.bytes).unwrap(), expected);
        }
    }

    #[test]
    fn only_the_submitters_own_lines_are_left_out() {
        let printed = b"Waiting for Ray at http://x\nWaiting for 2 worker(s) to join\n\
            Waiting for data\n\xff\nJob a ended: FAILED\n";
        assert_eq!(without_submitter_lines(printed, "a"), b"Waiting for data\n\xff\n");
        assert_eq!(
            without_submitter_lines(b"Job b ended: FAILED\n", "a"),
            b"Job b ended: FAILED\n"
        );
    }

    #[test]
    fn the_drivers_traceback_stays_when_the_submitters_goes() {
        let of_driver = [TRACEBACK, b", line 1\nZeroDivisionError\n"].concat();
        let printed = [
            &of_driver,
            TRACEBACK,
            b", line 300\nRuntimeError: Ray no longer knows the job\n",
        ]
        .concat();
        assert_eq!(without_own_traceback(&printed), of_driver);
    }
}
