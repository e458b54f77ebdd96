//! The digest by which a component is known.

use std::fmt;

use sha2::{Digest as _, Sha256};

/// The SHA-256 of a component, spelled as in OCI.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(data_encoding::HEXLOWER.encode(&Sha256::digest(bytes)))
    }

    /// Reads `sha256:` and 64 hexadecimal digits in lower case.
    pub fn parse(text: &str) -> Option<Self> {
        let hex = text.strip_prefix("sha256:")?;
        let bytes = data_encoding::HEXLOWER.decode(hex.as_bytes()).ok()?;
        (bytes.len() == Sha256::output_size()).then(|| Self(hex.to_owned()))
    }

    /// Returns the digits, without `sha256:`.
    pub fn hex(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.0)
    }
}
