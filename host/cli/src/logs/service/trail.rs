//! Recognises the place up to which a log has been printed, by the lines that led up to it.
//!
//! A fixed number of lines would not do, since a log may end with the same long traceback twice. Serve puts the time in
//! each record, so a trail reaches back to the last step forward in time, which no other place in the log repeats.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

/// A trail has at most this many lines, however long ago the time last changed.
pub const MAX_LINES: usize = 1000;
/// The time in a record of Serve's, as text or as JSON, has this shape. Each `0` stands for a digit.
const TIME_SHAPE: &[u8] = b"0000-00-00 00:00:00,000";

/// The last lines of what has been printed.
#[derive(Default)]
pub struct Trail {
    hashes: VecDeque<u64>,
    last_time: Option<Vec<u8>>,
    /// The number of lines from the last one that has a time, which is counted too.
    lines_from_last_time: usize,
}

impl Trail {
    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    pub fn push(&mut self, line: &[u8]) {
        // An earlier time may be quoted in a message that recurs, so it does not mark a place.
        if let Some(time) = time_in(line)
            && Some(time) >= self.last_time.as_deref()
        {
            if self.last_time.as_deref() != Some(time) {
                keep_last(&mut self.hashes, self.lines_from_last_time);
                self.last_time = Some(time.to_vec());
            }
            self.lines_from_last_time = 0;
        }
        self.lines_from_last_time += 1;
        self.hashes.push_back(hash(line));
        keep_last(&mut self.hashes, MAX_LINES);
    }

    /// Starts to look for the trail in a part of the same log.
    pub fn search(&self) -> TrailSearch<'_> {
        TrailSearch {
            wanted: &self.hashes,
            window: VecDeque::new(),
        }
    }
}

pub struct TrailSearch<'a> {
    wanted: &'a VecDeque<u64>,
    window: VecDeque<u64>,
}

impl TrailSearch<'_> {
    /// Takes the next line, and says whether the trail ends with it.
    pub fn ends_at(&mut self, line: &[u8]) -> bool {
        self.window.push_back(hash(line));
        keep_last(&mut self.window, self.wanted.len());
        self.window == *self.wanted
    }

    pub fn has_seen_nothing(&self) -> bool {
        self.window.is_empty()
    }
}

fn keep_last(hashes: &mut VecDeque<u64>, count: usize) {
    hashes.drain(..hashes.len().saturating_sub(count));
}

fn hash(line: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    line.hash(&mut hasher);
    hasher.finish()
}

fn time_in(line: &[u8]) -> Option<&[u8]> {
    let fits = |(byte, shape): (&u8, &u8)| match shape {
        b'0' => byte.is_ascii_digit(),
        _ => byte == shape,
    };
    let mut windows = line.windows(TIME_SHAPE.len());
    windows.find(|window| window.iter().zip(TIME_SHAPE).all(fits))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn trail_of(lines: &[String]) -> Trail {
        let mut trail = Trail::default();
        for line in lines {
            trail.push(line.as_bytes());
        }
        trail
    }

    fn record(millisecond: usize) -> String {
        format!("ERROR 2025-01-02 03:04:05,{millisecond:03} shop_Model abc -- Request failed")
    }

    proptest! {
        /// The records differ only in their time, several may share one, and their tracebacks are all alike.
        #[test]
        fn a_trail_is_found_at_its_own_place_however_a_log_repeats_itself(
            records in prop::collection::vec((0..2usize, 0..3usize), 1..12),
            cut: prop::sample::Index,
        ) {
            let mut log = Vec::new();
            let mut millisecond = 0;
            for (pause, traceback_lines) in records {
                millisecond += pause;
                log.push(record(millisecond));
                log.extend(vec!["  File model.py".to_owned(); traceback_lines]);
            }
            let last_printed = cut.index(log.len());
            let trail = trail_of(&log[..=last_printed]);

            let trail_start = last_printed + 1 - trail.len();
            for start in 0..log.len() {
                let mut search = trail.search();
                let found = (start..log.len()).find(|&index| search.ends_at(log[index].as_bytes()));
                if start <= trail_start {
                    prop_assert_eq!(found, Some(last_printed));
                } else if trail_start > 0 {
                    prop_assert_eq!(found, None);
                }
            }
        }
    }

    #[test]
    fn earlier_times_that_are_quoted_twice_do_not_mark_a_place() {
        let log = [5, 1, 2, 6, 1, 2].map(record);
        let trail = trail_of(&log);
        let mut search = trail.search();
        assert_eq!(log.iter().position(|line| search.ends_at(line.as_bytes())), Some(5));
    }

    #[test]
    fn a_trail_is_short_if_lines_have_times_and_bounded_if_not() {
        let with_times: Vec<_> = (0..500).map(record).collect();
        assert_eq!(trail_of(&with_times).len(), 2);
        let without_times: Vec<_> = (0..2 * MAX_LINES).map(|number| number.to_string()).collect();
        assert_eq!(trail_of(&without_times).len(), MAX_LINES);
    }
}
