//! What can go wrong with a registry.

use oci_wasm::WASM_LAYER_MEDIA_TYPE as LAYER;
use rayprism_runtime::LoadError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not an OCI reference: {1}")]
    Reference(String, oci_client::ParseError),
    #[error("cannot pull {0}: {1}")]
    Pull(String, Cause),
    #[error("cannot push {0}: {1}")]
    Push(String, Cause),
    /// Without serde's message, which may quote a password.
    #[error("not a Docker config, at line {0} column {1}")]
    DockerConfig(usize, usize),
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Unreachable(String),
    #[error("the registry answered {0}: {1}")]
    Refused(http::StatusCode, String),
    #[error("the registry's {0} is larger than the limit of {limit} MiB", limit = .1 >> 20)]
    TooLarge(&'static str, usize),
    #[error("the registry's {0} is invalid: {1:.300}")]
    Invalid(&'static str, String),
    #[error("it is not a Wasm artifact: it needs one layer of type {LAYER}")]
    NotWasm,
    #[error("it holds the component {found:.80}, and the spec's digest is {wanted}")]
    OtherComponent { found: String, wanted: String },
    #[error(transparent)]
    Load(LoadError),
}
