//! What can go wrong with a registry.

use oci_wasm::WASM_LAYER_MEDIA_TYPE as LAYER;
use rayprism_runtime::LoadError;

use crate::kube::web;

/// What has failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not an OCI reference: {1}")]
    Reference(String, oci_client::ParseError),
    #[error("cannot pull {0}: {1}")]
    Pull(String, Cause),
    #[error("cannot push {0}: {1}")]
    Push(String, Cause),
    /// This leaves out serde's message, which may quote a password.
    #[error("not a Docker config, at line {line} column {column}")]
    DockerConfig { line: usize, column: usize },
}

/// Why a pull or a push has failed.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Unreachable(String),
    #[error("the registry answered {0}: {1}")]
    ErrorStatus(http::StatusCode, String),
    #[error("the registry's {0} is larger than the limit of {limit} MiB", limit = .1 >> 20)]
    TooLarge(Part, usize),
    #[error("the registry's {0} is invalid: {1:.300}")]
    Invalid(Part, String),
    #[error("it is not a Wasm artifact: it needs one layer of type {LAYER}")]
    NotWasm,
    #[error("it holds the component {found:.80}, and the spec's digest is {wanted}")]
    OtherComponent { found: String, wanted: String },
    #[error(transparent)]
    Load(LoadError),
}

/// The part of a registry, or of its answer, that a [`Cause`] is about.
#[derive(Clone, Copy, Debug, PartialEq, strum_macros::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    Address,
    Blob,
    #[strum(serialize = "error")]
    ErrorReply,
    Manifest,
    #[strum(serialize = "list of referrers")]
    Referrers,
    Token,
    #[strum(serialize = "token service")]
    TokenService,
    Upload,
}

impl From<reqwest::Error> for Cause {
    fn from(error: reqwest::Error) -> Self {
        // The URL is left out, since one that a registry redirects to may be signed.
        Self::Unreachable(web::describe_error(&error.without_url()))
    }
}
