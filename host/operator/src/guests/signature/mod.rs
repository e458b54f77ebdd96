//! Checking a component against cosign's signatures, with keys alone: no certificate, no log and no network.

mod format;
mod keys;
mod schemes;
#[cfg(test)]
mod tests;

pub use format::{MAX_BYTES, SUFFIXES, Signature, beside};
pub use keys::{KeyError, TrustedKeys, Untrusted};
