//! How a request to the API server fails.

use super::web::ReadError;

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

/// An error from the API server, or the lack of an answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    pub message: String,
}

impl ApiError {
    pub(crate) fn new(code: u16, message: String) -> Self {
        Self { code, message }
    }

    /// Makes an error that no answer of the API server's has caused, and that therefore has the code 0.
    pub(crate) fn internal(message: impl Into<String>) -> Self {
        Self::new(0, message.into())
    }

    /// Makes the error for a request that got no answer, or none that we can read.
    pub fn no_answer(cause: impl std::fmt::Display) -> Self {
        Self::internal(format!("no answer from the API server: {cause}"))
    }

    /// Returns whether the same request would fail again until someone changes something.
    pub fn is_permanent(&self) -> bool {
        matches!(self.code, 400 | 403 | 404 | 405 | 413 | 415 | 422)
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    pub fn is_conflict(&self) -> bool {
        self.code == 409
    }
}

impl From<ReadError> for ApiError {
    fn from(error: ReadError) -> Self {
        Self::no_answer(error)
    }
}
