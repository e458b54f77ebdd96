//! What is left of a log once Ray has lost it: a submitter's output, and the end that the operator last read.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use rayprism_api::Kind;
use rayprism_core::job::{LogSources, SubmitterLog};

use super::end::End;
use super::places::Place;
use crate::kube::{Api, Unusable};

/// For one submitter. The kubelet of a node that is lost never answers.
const READ_DEADLINE: Duration = Duration::from_secs(5);
/// Enough to tell a place in a log by.
const OVERLAP_BYTES: usize = 512;
const SEAM: &str = "\n[rayprism: a part may be missing here. What follows is the last that was read from Ray.]\n";
const TRACEBACK: &[u8] = b"Traceback (most recent call last):\n  File \"<string>\"";

#[derive(Debug, Default, PartialEq)]
pub(super) struct LogCopy {
    pub bytes: Vec<u8>,
    /// Whether `bytes` is all of the log. Otherwise its start, its end or both may be missing.
    pub is_whole: bool,
    /// Whether `bytes` ends where the log does.
    pub has_end: bool,
}

impl LogCopy {
    /// The longest copy that any submitter has. Returns the first failure if there is none, and one could not be read.
    pub async fn of_submitters(
        api: &dyn Api,
        namespace: &str,
        sources: &LogSources,
        max_bytes: usize,
        place: &mut Place<'_>,
    ) -> Result<Self, Unusable> {
        let mut best = Self::default();
        let mut best_length = 0;
        let mut failure = None;
        for submitter in &sources.submitters {
            match read_output(api, namespace, submitter, max_bytes, place).await {
                Ok(output) => {
                    let log = without_own_lines(&output.bytes, &sources.subject.job_id);
                    let log = if submitter.has_raised {
                        without_own_traceback(log)
                    } else {
                        log
                    };
                    // Long copies are all cut to one size, so what was cut off counts too.
                    let length = log.len() + output.total_bytes - output.bytes.len();
                    // A submitter prints nothing of a driver that never started, and still says that it has all.
                    if length > best_length && !log.is_empty() {
                        let has_end = submitter.is_whole;
                        best = Self {
                            bytes: log.to_vec(),
                            is_whole: has_end && output.is_whole(),
                            has_end,
                        };
                        best_length = length;
                    }
                }
                Err(cause) => {
                    failure.get_or_insert(format!("cannot read the log of Pod {}: {cause}", submitter.pod));
                }
            }
        }
        match failure {
            Some(failure) if best.bytes.is_empty() => Err(failure.into()),
            _ => Ok(best),
        }
    }

    /// Adds what `end` has that this lacks. Either may reach further, since each was last read at its own time.
    pub fn extend(&mut self, end: &[u8]) {
        if self.has_end || end.is_empty() || after_overlap(&self.bytes, end).is_some() {
            return;
        }
        if self.bytes.is_empty() {
            self.bytes = end.to_vec();
        } else if let Some(newer) = after_overlap(end, &self.bytes) {
            self.bytes.extend_from_slice(newer);
        } else {
            self.bytes.extend_from_slice(SEAM.as_bytes());
            self.bytes.extend_from_slice(end);
        }
    }
}

/// What `log` has after the place where `earlier` ends, if it has that place. `earlier` is not empty.
fn after_overlap<'a>(log: &'a [u8], earlier: &[u8]) -> Option<&'a [u8]> {
    let overlap = &earlier[earlier.len().saturating_sub(OVERLAP_BYTES)..];
    let start = log.windows(overlap.len()).rposition(|window| window == overlap)?;
    Some(&log[start + overlap.len()..])
}

async fn read_output(
    api: &dyn Api,
    namespace: &str,
    submitter: &SubmitterLog,
    max_bytes: usize,
    place: &mut Place<'_>,
) -> Result<End, Unusable> {
    let pod = Kind::POD.named(namespace, &submitter.pod);
    let opened = tokio::time::timeout(READ_DEADLINE, api.stream_log(&pod, &submitter.container)).await;
    let opened = opened.map_err(|_| format!("no answer within {} s", READ_DEADLINE.as_secs()))?;
    let chunks = opened
        .map_err(|error| error.message)?
        .map_err(|error| Unusable(error.message));
    End::of(
        crate::ray::with_idle_timeout(chunks.boxed(), READ_DEADLINE),
        max_bytes,
        place,
    )
    .await
}

/// Our submitter says what it waits for before the log, and how the job has ended after it.
pub fn without_own_lines<'a>(printed: &'a [u8], job_id: &str) -> &'a [u8] {
    let is_own = |line: &&[u8]| {
        line.starts_with(b"Waiting for Ray at ")
            || line.starts_with(b"Still waiting: ")
            || line.ends_with(b" worker(s) to join\n")
    };
    let lines = printed.split_inclusive(|byte| *byte == b'\n');
    let log = &printed[lines.take_while(is_own).map(<[u8]>::len).sum()..];
    let last = log
        .split_inclusive(|byte| *byte == b'\n')
        .next_back()
        .unwrap_or_default();
    if last.starts_with(format!("Job {job_id} ended: ").as_bytes()) {
        &log[..log.len() - last.len()]
    } else {
        log
    }
}

/// The submitter's own exception, such as that Ray no longer knows the job, must not pass for the driver's.
fn without_own_traceback(printed: &[u8]) -> &[u8] {
    let start = printed.windows(TRACEBACK.len()).rposition(|window| window == TRACEBACK);
    &printed[..start.unwrap_or(printed.len())]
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
            (lines(0..100), lines(500..800), lines(0..100) + SEAM + &lines(500..800)),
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
        let printed =
            b"Waiting for Ray at http://x\nWaiting for 2 worker(s) to join\nWaiting for data\n\xff\nJob a ended: FAILED\n";
        assert_eq!(without_own_lines(printed, "a"), b"Waiting for data\n\xff\n");
        assert_eq!(
            without_own_lines(b"Job b ended: FAILED\n", "a"),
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
