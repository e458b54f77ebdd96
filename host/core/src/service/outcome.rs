//! A decision about a RayService, while it is being made.

use std::collections::BTreeMap;

use rayprism_api::RayServiceStatus;

use super::memory::Memory;
use super::observe::Observed;
use super::serve_task::ServeTask;
use crate::actions::Actions;
use crate::cause::Cause;
use crate::policy::Hold;

pub(super) struct Outcome {
    pub actions: Actions,
    pub memory: Memory,
    /// The status to come, which starts as a copy of the stored one.
    pub status: RayServiceStatus,
    /// What to ask of each head, by the life of that head.
    pub tasks: BTreeMap<String, ServeTask>,
    /// Why the spec is not acted on. What serves goes on as it is.
    pub spec_error: Option<SpecError>,
    /// The first thing that keeps the spec from taking effect, beyond the time that it takes.
    pub cause: Option<Cause>,
}

/// Why a spec is not acted on.
pub(super) enum SpecError {
    /// The spec breaks the host's rules.
    Invalid(Cause),
    /// `serveConfigV2` or an annotation of ours is wrong. KubeRay knows no such rule, so this alone leaves `Ready`
    /// true.
    BadSetting(Cause),
    HeldByPolicy(Hold),
}

impl SpecError {
    /// Returns the cause if the spec is invalid or denied, and `None` if it only waits for a policy.
    pub fn rejection(&self) -> Option<&Cause> {
        match self {
            Self::Invalid(cause) | Self::BadSetting(cause) => Some(cause),
            Self::HeldByPolicy(hold) if hold.is_denial() => Some(hold.cause()),
            Self::HeldByPolicy(_) => None,
        }
    }
}

impl Outcome {
    pub fn new(seen: &Observed) -> Self {
        let mut memory = seen.memory.clone();
        memory.stored_configs.retain(|name, _| seen.member(name).is_some());
        let pacing = std::mem::take(&mut memory.pacing);
        Self {
            actions: Actions::new(seen.now, pacing),
            memory,
            status: seen.service.status.clone(),
            tasks: BTreeMap::new(),
            spec_error: None,
            cause: None,
        }
    }

    /// Returns whether the spec is not acted on.
    pub fn is_spec_held(&self) -> bool {
        self.spec_error.is_some()
    }

    /// Makes an error the service's cause, unless it has one already.
    pub fn note(&mut self, result: Result<(), Cause>) {
        if let Err(cause) = result {
            self.cause.get_or_insert(cause);
        }
    }
}
