//! How the end of a log lies in a ConfigMap's `binaryData`. That is stored data.
//!
//! Scripts read `driver.log` as plain text, so it always is that. A short log is all there. Of a longer one it has the
//! last lines, and `driver.log.gz` has all that was kept.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;

/// How much of a log's end is kept.
pub(super) const MAX_BYTES: usize = 256 << 10;
/// Enough for a traceback.
const PLAIN_BYTES: usize = 8 << 10;

pub(super) const PLAIN_KEY: &str = "driver.log";
pub(super) const GZIP_KEY: &str = "driver.log.gz";

pub(super) type BinaryData = BTreeMap<String, ByteString>;

/// The last `max` bytes at most. They begin with a line, unless the last one alone is too long.
pub(super) fn last_lines(log: &[u8], max: usize) -> &[u8] {
    let excess = log.len().saturating_sub(max);
    if excess == 0 {
        return log;
    }
    let to_line = log[excess - 1..log.len() - 1].iter().position(|byte| *byte == b'\n');
    &log[excess + to_line.unwrap_or(0)..]
}

pub(super) fn pack(log: &[u8]) -> BinaryData {
    let end = last_lines(log, PLAIN_BYTES);
    let gzipped = if end.len() < log.len() { gzip(log).ok() } else { None };
    let entries = match gzipped {
        Some(gzipped) if gzipped.len() + end.len() < log.len() => vec![(PLAIN_KEY, end.to_vec()), (GZIP_KEY, gzipped)],
        _ => vec![(PLAIN_KEY, log.to_vec())],
    };
    entries
        .into_iter()
        .map(|(key, bytes)| (key.to_owned(), ByteString(bytes)))
        .collect()
}

fn gzip(log: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(log)?;
    encoder.finish()
}

/// The compressed log, if there is one that is intact and no larger than the operator makes them.
pub(super) fn unpack(data: &BinaryData) -> Option<Vec<u8>> {
    let mut log = Vec::new();
    GzDecoder::new(&data.get(GZIP_KEY)?.0[..])
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut log)
        .ok()?;
    (log.len() <= MAX_BYTES).then_some(log)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_is_compressed_and_its_last_lines_stay_plain() {
        let log: String = (0..6000)
            .map(|step| format!("INFO step {step}: the loss is 0.{step}\n"))
            .collect();
        let data = pack(log.as_bytes());
        assert_eq!(unpack(&data).unwrap(), log.as_bytes());
        let plain = &data[PLAIN_KEY].0;
        assert!(plain.starts_with(b"INFO") && log.as_bytes().ends_with(plain) && plain.len() > PLAIN_BYTES - 50);
        assert!(data[GZIP_KEY].0.len() + plain.len() < log.len() / 4);
    }

    #[test]
    fn a_log_that_is_short_or_does_not_shrink_stays_as_it_is() {
        let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(MAX_BYTES).collect();
        for log in [Vec::new(), vec![b'x'; PLAIN_BYTES], noise] {
            assert!(pack(&log) == BinaryData::from([(PLAIN_KEY.to_owned(), ByteString(log))]));
        }
    }

    #[test]
    fn what_is_damaged_or_too_large_is_not_unpacked() {
        let unpacked = |bytes: &[u8]| unpack(&BinaryData::from([(GZIP_KEY.to_owned(), ByteString(bytes.to_vec()))]));
        let largest = gzip(&vec![0; MAX_BYTES]).unwrap();
        assert!(unpacked(&largest).is_some());
        assert!(unpacked(&largest[..largest.len() - 1]).is_none());
        assert!(unpacked(&gzip(&vec![0; MAX_BYTES + 1]).unwrap()).is_none());
    }
}
