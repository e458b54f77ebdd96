//! What a mode's guests may do.

use jiff::SignedDuration;
use rayprism_api::guest::Descriptor;
use rayprism_api::supervision::{Endpoint, Grants, ReadableKind};
use rayprism_api::{Kind, SubmissionModeSpec};

use crate::limits::Limits;

/// What a SubmissionMode grants its guest, with the defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Permissions {
    pub limits: Limits,
    /// The kinds that a plan may hold.
    pub allowed_kinds: Vec<Kind>,
    pub readable_kinds: Vec<ReadableKind>,
    pub endpoints: Vec<Endpoint>,
    /// How long a plan may hold an attempt's teardown. With zero, the guest gets what it asks for.
    pub grace_period: SignedDuration,
}

impl Permissions {
    pub fn grants(&self) -> Grants<'_> {
        Grants {
            readable_kinds: &self.readable_kinds,
            endpoints: &self.endpoints,
            allowed_kinds: &self.allowed_kinds,
        }
    }

    /// Returns how long this guest may hold a teardown.
    pub fn grace_period_of(&self, guest: &Descriptor) -> SignedDuration {
        match guest.grace_period_seconds() {
            Some(asked) if self.grace_period.is_zero() => SignedDuration::from_secs(asked.into()),
            _ => self.grace_period,
        }
    }

    /// Returns the kinds that this guest both declares and is allowed to create.
    pub fn kinds_of(&self, guest: &Descriptor) -> Vec<Kind> {
        let mut kinds = guest.kinds.clone();
        kinds.retain(|kind| self.allowed_kinds.contains(kind));
        kinds
    }
}

impl Default for Permissions {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            allowed_kinds: default_kinds(),
            readable_kinds: Vec::new(),
            endpoints: Vec::new(),
            grace_period: SignedDuration::ZERO,
        }
    }
}

impl From<&SubmissionModeSpec> for Permissions {
    fn from(spec: &SubmissionModeSpec) -> Self {
        Self {
            limits: Limits::from(&spec.limits),
            allowed_kinds: spec.allowed_kinds.clone().unwrap_or_else(default_kinds),
            readable_kinds: spec.readable_kinds.clone(),
            endpoints: spec.endpoints.clone(),
            grace_period: SignedDuration::from_secs(spec.grace_period_seconds.into()),
        }
    }
}

fn default_kinds() -> Vec<Kind> {
    vec![Kind::JOB, Kind::CONFIG_MAP, Kind::SERVICE]
}
