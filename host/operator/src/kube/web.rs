//! What all of our HTTP clients share.

use std::error::Error;
use std::fmt::Display;
use std::fs;
use std::time::Duration;

use bytes::Bytes;
use data_encoding::BASE64_MIME;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rayprism_api::text::keep_start;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

pub const USER_AGENT: &str = concat!("rayprism/", env!("CARGO_PKG_VERSION"));
const ESCAPED_IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const MAX_EXPLANATION_BYTES: usize = 600;

/// Why a server cannot be reached or used, in words for a person. No caller tells one cause from another.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Unusable(pub String);

impl Unusable {
    /// Describes an error together with its root cause.
    pub(crate) fn from_error(error: impl Error + 'static) -> Self {
        Self(describe_error(&error))
    }
}

impl<Cause: Into<String>> From<Cause> for Unusable {
    fn from(cause: Cause) -> Self {
        Self(cause.into())
    }
}

/// Returns the cryptography for all of our TLS.
#[allow(
    deprecated,
    reason = "kube's TLS is ring too, and the alternative needs cmake to build"
)]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Makes [`crypto`] the default of the libraries that set up their own TLS.
pub(crate) fn install_crypto() {
    // This fails only if there is a default already.
    _ = crypto().install_default();
}

/// Starts a client for servers outside the cluster. It follows redirects, and the environment's proxy settings.
pub fn client() -> reqwest::ClientBuilder {
    install_crypto();
    reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(Duration::from_secs(10))
}

/// Escapes `text`, so that it is one segment of a URL's path.
pub(crate) fn segment(text: &str) -> impl Display {
    utf8_percent_encode(text, ESCAPED_IN_SEGMENT)
}

/// Returns the certificates of a PEM bundle as DER. A kubeconfig gives the bundle in base64, as a file, or not at all.
pub(super) fn certificate_authorities(
    base64: Option<&str>,
    file: Option<&str>,
) -> Result<Option<Vec<Vec<u8>>>, Unusable> {
    let base64 = base64.unwrap_or_default();
    let file = file.unwrap_or_default();
    let pem = if !base64.is_empty() {
        BASE64_MIME.decode(base64.as_bytes()).map_err(invalid_authority)?
    } else if !file.is_empty() {
        fs::read(file).map_err(|error| format!("cannot read {file}: {error}"))?
    } else {
        return Ok(None);
    };
    let mut certificates = Vec::new();
    for certificate in CertificateDer::pem_slice_iter(&pem) {
        certificates.push(certificate.map_err(invalid_authority)?.to_vec());
    }
    Ok(Some(certificates))
}

fn invalid_authority(cause: impl Display) -> Unusable {
    Unusable(format!("the certificate authority is invalid: {cause}"))
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the reply is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("{0}")]
    Broken(String),
}

/// Reads a whole body into memory, unless it is larger than `max_bytes`.
pub async fn read<B>(body: B, max_bytes: usize) -> Result<Bytes, ReadError>
where
    B: hyper::body::Body<Error: Into<tower::BoxError>>,
{
    match Limited::new(body, max_bytes).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(ReadError::TooLarge(max_bytes)),
        Err(error) => Err(ReadError::Broken(describe_error(&*error))),
    }
}

/// Describes an error with its root cause. An HTTP client keeps a cause such as a refused connection several levels
/// down.
pub fn describe_error(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    if let Some(root_cause) = causes.last() {
        let root_cause = root_cause.to_string();
        if !text.contains(&root_cause) {
            text = format!("{text}: {root_cause}");
        }
    }
    keep_start(&text, MAX_EXPLANATION_BYTES)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_text_stays_one_segment_of_a_path(text in "(?s)([/?#%& ]|.){1,20}") {
            let uri: http::Uri = format!("/a/{}/b", segment(&text)).parse().unwrap();
            let segments: Vec<_> = uri.path().split('/').collect();
            prop_assert_eq!((segments.len(), uri.query()), (4, None));
            prop_assert_eq!(percent_encoding::percent_decode_str(segments[2]).decode_utf8().unwrap(), text);
        }
    }
}
