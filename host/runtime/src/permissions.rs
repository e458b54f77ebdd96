//! What a mode's guests may do.

use jiff::SignedDuration;
use rayprism_api::{Kind, SubmissionModeSpec};

use crate::limits::Limits;

/// What a SubmissionMode grants its guest, with the defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Permissions {
    pub limits: Limits,
    /// The kinds that a plan may hold.
    pub allowed_kinds: Vec<Kind>,
    /// How long a plan may hold an attempt's teardown.
    pub grace_period: SignedDuration,
}

impl Default for Permissions {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            allowed_kinds: default_kinds(),
            grace_period: SignedDuration::ZERO,
        }
    }
}

impl From<&SubmissionModeSpec> for Permissions {
    fn from(spec: &SubmissionModeSpec) -> Self {
        Self {
            limits: Limits::from(&spec.limits),
            allowed_kinds: spec.allowed_kinds.clone().unwrap_or_else(default_kinds),
            grace_period: SignedDuration::from_secs(spec.grace_period_seconds.into()),
        }
    }
}

fn default_kinds() -> Vec<Kind> {
    vec![Kind::JOB, Kind::CONFIG_MAP, Kind::SERVICE]
}
