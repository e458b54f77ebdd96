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
    pub status: RayServiceStatus,
    /// What to ask of each head, by the life of that head.
    pub tasks: BTreeMap<String, ServeTask>,
    /// Why the spec is not acted on. What serves goes on as it is.
    pub spec_error: Option<SpecError>,
    /// The first thing that keeps the spec from taking effect, beyond the time that it takes.
    pub cause: Option<Cause>,
}

pub(super) enum SpecError {
    /// The spec breaks the host's rules.
    Invalid(Cause),
    /// `serveConfigV2` cannot be read.
    BadServeConfig(Cause),
    HeldByPolicy(Hold),
}

impl SpecError {
    /// Returns the cause if the spec is refused, and `None` if it only waits.
    pub fn refusal(&self) -> Option<&Cause> {
        match self {
            Self::Invalid(cause) | Self::BadServeConfig(cause) => Some(cause),
            Self::HeldByPolicy(hold) => hold.is_denial().then(|| hold.cause()),
        }
    }
}

impl Outcome {
    pub fn new(seen: &Observed) -> Self {
        let mut memory = seen.memory.clone();
        memory
            .stored_configs
            .retain(|name, _| seen.members().any(|member| member.name() == name));
        Self {
            actions: Actions::new(seen.now, std::mem::take(&mut memory.pacing)),
            memory,
            status: seen.service.status.clone(),
            tasks: BTreeMap::new(),
            spec_error: None,
            cause: None,
        }
    }

    /// Makes an error the service's cause, unless it has one already.
    pub fn note(&mut self, result: Result<(), Cause>) {
        if let Err(cause) = result {
            self.cause.get_or_insert(cause);
        }
    }
}
