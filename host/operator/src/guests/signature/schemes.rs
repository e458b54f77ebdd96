//! The signature schemes that can be verified, and the names of those that cannot.

use rustls::pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer};
use webpki::{RawPublicKeyEntity, ring};

/// A key does not say which digest or padding it is used with. A scheme for another kind of key fails at once.
static SUPPORTED: [&dyn SignatureVerificationAlgorithm; 11] = [
    ring::ECDSA_P256_SHA256,
    ring::ECDSA_P256_SHA384,
    ring::ECDSA_P384_SHA256,
    ring::ECDSA_P384_SHA384,
    ring::ED25519,
    ring::RSA_PKCS1_2048_8192_SHA256,
    ring::RSA_PKCS1_2048_8192_SHA384,
    ring::RSA_PKCS1_2048_8192_SHA512,
    ring::RSA_PSS_2048_8192_SHA256_LEGACY_KEY,
    ring::RSA_PSS_2048_8192_SHA384_LEGACY_KEY,
    ring::RSA_PSS_2048_8192_SHA512_LEGACY_KEY,
];

// A public key gives its kind by one of these object identifiers, in DER.
const P521: &[u8] = b"\x06\x05\x2b\x81\x04\x00\x23";
const SECP256K1: &[u8] = b"\x06\x05\x2b\x81\x04\x00\x0a";
const ED25519: &[u8] = b"\x06\x03\x2b\x65\x70";
const RSA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01";
const RSA_FOR_PSS_ONLY: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0a";
/// Each of them lies within this many bytes of the key's start.
const HEADER_BYTES: usize = 24;

/// Says whether `key` has made `signature` for `message`, in any supported scheme.
pub(super) fn verifies(key: &SubjectPublicKeyInfoDer, message: &[u8], signature: &[u8]) -> bool {
    let Ok(key) = RawPublicKeyEntity::try_from(key) else {
        return false;
    };
    SUPPORTED
        .iter()
        .any(|scheme| key.verify_signature(*scheme, message, signature).is_ok())
}

/// Guesses, from the kind of `key` and the length of `signature`, in which unsupported scheme the signature was made. A
/// valid signature may match too, so the guess means something only if `verifies` has failed.
pub(super) fn unsupported(key: &SubjectPublicKeyInfoDer, signature: &[u8]) -> Option<&'static str> {
    let header = &key[..key.len().min(HEADER_BYTES)];
    let is_key = |kind: &[u8]| header.windows(kind.len()).any(|bytes| bytes == kind);
    match signature.len() {
        64 if is_key(ED25519) => Some("Ed25519ph"),
        65..=72 if is_key(SECP256K1) => Some("ECDSA secp256k1"),
        130..=139 if is_key(P521) => Some("ECDSA P-521"),
        128 | 192 if is_key(RSA) => Some("RSA with fewer than 2048 bits"),
        256.. if is_key(RSA) => Some("RSA-PSS with a salt of another length than its digest"),
        256.. if is_key(RSA_FOR_PSS_ONLY) => Some("RSA-PSS with a key that is restricted to it"),
        _ => None,
    }
}
