//! Why a log could not be saved.

use crate::kube::{ApiError, Unusable};

#[derive(Debug, thiserror::Error)]
pub(super) enum SaveError {
    /// Ray did not give the log. A copy may take its place.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// The ConfigMap or the store has failed, so a copy would fare no better.
    #[error("{0}")]
    Destination(String),
}

impl SaveError {
    pub fn of_config_map(error: ApiError) -> Self {
        Self::Destination(format!("cannot write its ConfigMap: {error}"))
    }
}

/// Why Ray did not give a log. Only after `Unreadable` can another try help.
#[derive(Debug, thiserror::Error)]
pub(super) enum SourceError {
    #[error("its head is gone")]
    HeadGone,
    #[error("Ray no longer knows the job")]
    JobUnknown,
    #[error("cannot read it from Ray: {0}")]
    Unreadable(#[from] Unusable),
}
