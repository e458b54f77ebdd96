//! What all of our HTTP clients share.

use std::error::Error;
use std::fs;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rayprism_api::text::keep_start;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

pub const USER_AGENT: &str = concat!("rayprism/", env!("CARGO_PKG_VERSION"));
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[allow(
    deprecated,
    reason = "kube's TLS is ring too, and the alternative needs cmake to build"
)]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// For servers outside the cluster. It follows redirects, and the environment's proxy settings.
pub fn client() -> reqwest::ClientBuilder {
    _ = crypto().install_default();
    reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(Duration::from_secs(10))
}

/// `text` as one segment of a URL's path.
pub(crate) fn segment(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, SEGMENT)
}

/// The certificates of a PEM bundle, which a kubeconfig gives in base64 or as a file.
pub(super) fn authorities(data: Option<&String>, file: Option<&String>) -> Result<Option<Vec<Vec<u8>>>, Unusable> {
    let invalid = |cause: &dyn std::fmt::Display| format!("the certificate authority is invalid: {cause}");
    let pem = match (data.filter(|it| !it.is_empty()), file.filter(|it| !it.is_empty())) {
        (Some(data), _) => data_encoding::BASE64_MIME
            .decode(data.as_bytes())
            .map_err(|error| invalid(&error))?,
        (None, Some(file)) => fs::read(file).map_err(|error| format!("cannot read {file}: {error}"))?,
        (None, None) => return Ok(None),
    };
    let certificates = CertificateDer::pem_slice_iter(&pem).map(|certificate| certificate.map(|it| it.to_vec()));
    certificates
        .collect::<Result<_, _>>()
        .map(Some)
        .map_err(|error| invalid(&error).into())
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the reply is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("{0}")]
    Broken(String),
}

pub async fn read<B>(body: B, max_bytes: usize) -> Result<Bytes, ReadError>
where
    B: hyper::body::Body<Error: Into<tower::BoxError>>,
{
    match Limited::new(body, max_bytes).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(ReadError::TooLarge(max_bytes)),
        Err(error) => Err(ReadError::Broken(explain(&*error))),
    }
}

/// A client's errors keep their cause, such as a refused connection, several levels down.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    let (text, root) = (
        error.to_string(),
        std::iter::successors(error.source(), |&cause| cause.source()).last(),
    );
    let root = root.map(ToString::to_string).filter(|root| !text.contains(root));
    keep_start(
        &root.map_or_else(|| text.clone(), |root| format!("{text}: {root}")),
        600,
    )
}

/// Why a server cannot be reached or used, in words for a person. No caller tells one cause from another.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Unusable(pub String);

impl<Cause: Into<String>> From<Cause> for Unusable {
    fn from(cause: Cause) -> Self {
        Self(cause.into())
    }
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
