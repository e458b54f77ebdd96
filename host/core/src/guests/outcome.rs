//! What can come of loading a spec or a saved revision.

use super::serving::Loaded;

/// The revisions that a spec names. A disabled mode has none.
pub struct Revisions<G> {
    pub main: Option<Loaded<G>>,
    pub canary: Option<Loaded<G>>,
}

/// What came of a [`Load`](super::Load).
pub enum LoadOutcome<G> {
    Loaded(Revisions<G>),
    Failed {
        failure: LoadFailure,
        /// What came of the fallback, if the step had one.
        fallback: Option<Result<Loaded<G>, RestoreError>>,
    },
}

/// Why a spec did not load.
#[derive(Clone, Debug)]
pub struct LoadFailure {
    pub reason: FailureReason,
    pub message: String,
    /// Whether the same spec may load later.
    pub is_transient: bool,
}

/// A variant's name is the reason of the condition `Ready`.
#[derive(Clone, Copy, Debug, PartialEq, strum_macros::IntoStaticStr)]
pub enum FailureReason {
    SourceUnavailable,
    UntrustedModule,
    InvalidModule,
    InvalidConfig,
    NotGranted,
    RevisionNotSaved,
}

/// What came of a [`Restore`](super::Restore).
pub struct Restored<G> {
    pub main: Result<Loaded<G>, RestoreError>,
    pub canary: Option<Loaded<G>>,
}

/// Why a saved revision did not load.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RestoreError {
    /// The component was read, and a busy machine may be why it did not compile. It is worth another try.
    Overloaded,
    /// The copy is missing, damaged or not trusted.
    Unusable,
}
