//! A decision about a RayService, while it is being made.

use std::collections::BTreeMap;

use rayprism_api::RayServiceStatus;

use super::{Observed, ServeTask};
use crate::actions::Actions;
use crate::policy::Memo;

pub(super) struct Outcome {
    pub actions: Actions,
    pub review: Memo,
    pub status: RayServiceStatus,
    pub tasks: BTreeMap<String, ServeTask>,
    /// Why the spec is not acted on. What serves goes on as it is.
    pub objection: Option<Objection>,
    /// What keeps the spec from taking effect, beyond the time that it takes.
    pub obstacle: Option<String>,
}

pub(super) enum Objection {
    /// By the host's rules.
    Invalid(String),
    /// By a policy, or for a Serve config that cannot be read.
    Refused(String),
    /// For a policy that is broken, or has just been deleted.
    Waits(String),
    PolicyLoading,
}

impl Objection {
    pub fn refusal(&self) -> Option<&str> {
        if let Self::Invalid(message) | Self::Refused(message) = self {
            Some(message)
        } else {
            None
        }
    }
}

impl Outcome {
    pub fn new(
        &Observed {
            now, memory, service, ..
        }: &Observed,
    ) -> Self {
        let (actions, review) = (Actions::new(now, memory.pacing.clone()), memory.review.clone());
        Self {
            actions,
            review,
            status: service.status.clone(),
            tasks: BTreeMap::new(),
            objection: None,
            obstacle: None,
        }
    }

    /// The first counts.
    pub fn note_obstacle(&mut self, cause: Option<String>) {
        self.obstacle = self.obstacle.take().or(cause);
    }
}
