//! How the end of a log is laid out in a ConfigMap's `binaryData`. The layout is stored data.
//!
//! Scripts read `driver.log` as plain text, so it always is plain text. It holds all of a short log. Of a longer log it
//! holds the last lines, and `driver.log.gz` holds all that was kept.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;

/// How much of a log's end is kept.
pub(super) const MAX_TAIL_BYTES: usize = 256 << 10;
/// How much of a compressed log stays plain too. This is enough for a traceback.
const PLAIN_BYTES: usize = 8 << 10;

pub(super) const PLAIN_KEY: &str = "driver.log";
pub(super) const GZIP_KEY: &str = "driver.log.gz";

pub(super) type BinaryData = BTreeMap<String, ByteString>;

/// Returns at most the last `max_bytes`. They begin with a line, unless the last line alone is too long.
pub(super) fn last_lines(log: &[u8], max_bytes: usize) -> &[u8] {
    if log.len() <= max_bytes {
        return log;
    }
    let earliest = log.len() - max_bytes;
    let line_start = (earliest..log.len()).find(|&index| log[index - 1] == b'\n');
    &log[line_start.unwrap_or(earliest)..]
}

/// Lays a log out. It is compressed only if that saves more than repeating its last lines costs.
pub(super) fn pack(log: &[u8]) -> BinaryData {
    let entry = |key: &str, bytes: Vec<u8>| (key.to_owned(), ByteString(bytes));
    let plain_end = last_lines(log, PLAIN_BYTES);
    if plain_end.len() < log.len()
        && let Ok(compressed) = gzip(log)
        && compressed.len() + plain_end.len() < log.len()
    {
        return BinaryData::from([entry(PLAIN_KEY, plain_end.to_vec()), entry(GZIP_KEY, compressed)]);
    }
    BinaryData::from([entry(PLAIN_KEY, log.to_vec())])
}

fn gzip(log: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(log)?;
    encoder.finish()
}

/// Returns the compressed log, if there is one that is intact and no larger than the operator makes them.
pub(super) fn unpack(data: &BinaryData) -> Option<Vec<u8>> {
    let ByteString(compressed) = data.get(GZIP_KEY)?;
    let mut decoder = GzDecoder::new(compressed.as_slice()).take(MAX_TAIL_BYTES as u64 + 1);
    let mut log = Vec::new();
    decoder.read_to_end(&mut log).ok()?;
    if log.len() > MAX_TAIL_BYTES {
        return None;
    }
    Some(log)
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
        let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..))
            .take(MAX_TAIL_BYTES)
            .collect();
        for log in [Vec::new(), vec![b'x'; PLAIN_BYTES], noise] {
            assert!(pack(&log) == BinaryData::from([(PLAIN_KEY.to_owned(), ByteString(log))]));
        }
    }

    #[test]
    fn what_is_damaged_or_too_large_is_not_unpacked() {
        let unpacked = |bytes: &[u8]| unpack(&BinaryData::from([(GZIP_KEY.to_owned(), ByteString(bytes.to_vec()))]));
        let largest = gzip(&vec![0; MAX_TAIL_BYTES]).unwrap();
        assert!(unpacked(&largest).is_some());
        assert!(unpacked(&largest[..largest.len() - 1]).is_none());
        assert!(unpacked(&gzip(&vec![0; MAX_TAIL_BYTES + 1]).unwrap()).is_none());
    }
}
