//! The keys that the operator trusts, and whether one of them has signed a component.

use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::{self, PemObject};
use webpki::RawPublicKeyEntity;

use super::format::{Signature, without_byte_order_mark};
use super::schemes;

/// One or more public keys.
#[derive(Clone, Debug)]
pub struct TrustedKeys(Vec<SubjectPublicKeyInfoDer<'static>>);

/// What is wrong with a file of keys.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("it is not PEM: {0}")]
    Pem(#[from] pem::Error),
    #[error("it holds no PUBLIC KEY block; give it cosign.pub, or several of those one after another")]
    Empty,
    /// The keys are counted from 1.
    #[error("key {0} is damaged")]
    Damaged(usize),
}

/// Why a component may not be loaded.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Untrusted {
    #[error("the module is not signed, and the operator has --trusted-keys")]
    Unsigned,
    #[error("no trusted key has signed this module: its signature is another key's, or another module's")]
    OtherKey,
    #[error(
        "no trusted key has signed this module in a way that can be verified: unless it is another key's or another \
         module's, its signature is {0}, which is not supported; sign with a key from `cosign generate-key-pair`"
    )]
    UnsupportedScheme(&'static str),
    #[error("a trusted key has signed something else, and not this module; has its tag been moved?")]
    OtherModule,
}

impl TrustedKeys {
    /// Parses the `PUBLIC KEY` blocks of a PEM file.
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        let blocks = SubjectPublicKeyInfoDer::pem_slice_iter(without_byte_order_mark(text).as_bytes());
        let keys = blocks.collect::<Result<Vec<_>, _>>()?;
        if keys.is_empty() {
            return Err(KeyError::Empty);
        }
        if let Some(index) = keys.iter().position(|key| RawPublicKeyEntity::try_from(key).is_err()) {
            return Err(KeyError::Damaged(index + 1));
        }
        Ok(Self(keys))
    }

    /// Returns the first of `signatures` that one of the keys has made for this component.
    ///
    /// If there is none, the error is the most telling one: that a trusted key has signed something else, or else that
    /// a signature may be in an unsupported scheme, or else that it is another key's.
    pub fn verify(&self, component: &[u8], signatures: Vec<Signature>) -> Result<Signature, Untrusted> {
        if signatures.is_empty() {
            return Err(Untrusted::Unsigned);
        }
        let unsupported = signatures
            .iter()
            .find_map(|signature| self.unsupported_scheme(signature));
        let mut error = unsupported.map_or(Untrusted::OtherKey, Untrusted::UnsupportedScheme);
        for signature in signatures {
            if !self.have_made(&signature, component) {
                continue;
            }
            if signature.covers(component) {
                return Ok(signature);
            }
            error = Untrusted::OtherModule;
        }
        Err(error)
    }

    fn have_made(&self, signature: &Signature, component: &[u8]) -> bool {
        let message = signature.message(component);
        self.0
            .iter()
            .any(|key| schemes::verifies(key, &message, &signature.value.0))
    }

    fn unsupported_scheme(&self, signature: &Signature) -> Option<&'static str> {
        self.0
            .iter()
            .find_map(|key| schemes::unsupported(key, &signature.value.0))
    }
}
