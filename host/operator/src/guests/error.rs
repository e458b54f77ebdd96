//! Why a component, or the spec that names it, did not load.

use rayprism_api::guest::Fault;
use rayprism_api::{ObjectRef, Violation, validate};
use rayprism_core::guests::{FailureReason, LoadFailure, RestoreError};
use rayprism_runtime::LoadError;

use super::oci;
use super::signature::Untrusted;
use crate::kube::ApiError;

/// Why a component cannot be had from where it is kept.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("cannot read {0} in {namespace}: {1}", namespace = .0.namespace)]
    Api(Box<ObjectRef>, ApiError),
    #[error(transparent)]
    Registry(#[from] oci::Error),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Untrusted(#[from] Untrusted),
    #[error("{0}")]
    Unusable(String),
}

impl FetchError {
    pub(super) fn api(target: ObjectRef, error: ApiError) -> Self {
        Self::Api(Box::new(target), error)
    }

    /// Says whether the API server failed in a way that may pass by itself.
    pub(super) fn is_transient_api_error(&self) -> bool {
        matches!(self, Self::Api(_, error) if !error.is_permanent())
    }
}

impl From<FetchError> for RestoreError {
    fn from(error: FetchError) -> Self {
        match error {
            FetchError::Load(error) if may_be_overload(&error) => Self::Overloaded,
            _ => Self::Unusable,
        }
    }
}

/// Why the spec of a SubmissionMode or a RayPolicy did not load.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SpecError {
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error(transparent)]
    InvalidModule(#[from] LoadError),
    #[error("{}", validate::describe(.0))]
    InvalidConfig(Vec<Violation>),
    #[error("{}", validate::describe(.0))]
    NotGranted(Vec<Violation>),
    #[error("config: cannot be checked: {0}")]
    ConfigNotChecked(Fault),
    #[error("cannot save the revision: {0}")]
    RevisionNotSaved(#[from] ApiError),
}

impl SpecError {
    fn reason(&self) -> FailureReason {
        match self {
            Self::Fetch(FetchError::Untrusted(_)) => FailureReason::UntrustedModule,
            Self::Fetch(_) => FailureReason::SourceUnavailable,
            Self::InvalidModule(_) => FailureReason::InvalidModule,
            Self::InvalidConfig(_) | Self::ConfigNotChecked(_) => FailureReason::InvalidConfig,
            Self::NotGranted(_) => FailureReason::NotGranted,
            Self::RevisionNotSaved(_) => FailureReason::RevisionNotSaved,
        }
    }

    /// Says whether the same spec may load later.
    fn is_transient(&self) -> bool {
        match self {
            // This includes an untrusted module, since a module is often signed just after it has been pushed.
            Self::Fetch(_) | Self::RevisionNotSaved(_) => true,
            Self::InvalidModule(error) => may_be_overload(error),
            Self::ConfigNotChecked(fault) => matches!(fault, Fault::OverLimit(_)),
            Self::InvalidConfig(_) | Self::NotGranted(_) => false,
        }
    }
}

impl From<SpecError> for LoadFailure {
    fn from(error: SpecError) -> Self {
        Self {
            reason: error.reason(),
            message: error.to_string(),
            is_transient: error.is_transient(),
        }
    }
}

/// Says whether a busy machine could be the cause, so that the same component may load later.
fn may_be_overload(error: &LoadError) -> bool {
    matches!(
        error,
        LoadError::TooSlow(_) | LoadError::Internal(_) | LoadError::Describe(Fault::OverLimit(_))
    )
}
