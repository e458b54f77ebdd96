//! A decision about a RayClusterPool, while it is being made.

use std::collections::BTreeMap;

use rayprism_api::Kind;
use serde_json::json;

use super::member::Member;
use super::memory::Memory;
use super::observe::Observed;
use crate::actions::{Actions, EventReasons};
use crate::cause::Cause;
use crate::decision::Effect;
use crate::policy::Hold;

/// The reason of the warning and of the condition for a spec that breaks the host's rules.
pub(super) const INVALID: &str = "InvalidSpec";

/// Why the pool may create no cluster.
pub(super) enum SpecError {
    Invalid(Cause),
    HeldByPolicy(Hold),
}

pub(super) struct Outcome {
    pub actions: Actions,
    pub memory: Memory,
    /// Why one of the pool's reads or writes fails.
    pub api_error: Option<Cause>,
}

impl Outcome {
    pub fn new(seen: &Observed) -> Self {
        // `unready_since` is filled anew, so that it holds no cluster that has gone or is ready again.
        let memory = Memory {
            unready_since: BTreeMap::new(),
            ..seen.memory.clone()
        };
        Self {
            actions: Actions::new(seen.now, memory.pacing.clone()),
            memory,
            api_error: None,
        }
    }

    /// Asks for a cluster's deletion, with an event that says `why`, and returns `true`. If an earlier deletion has
    /// failed and its backoff still runs, this warns instead, keeps the cause for the status, and returns `false`.
    ///
    /// A job may be taking the cluster at this moment, so only the version that was observed is deleted.
    pub fn delete(&mut self, member: &Member, why: &str) -> bool {
        let delete = Effect::delete_unchanged(&Kind::RAY_CLUSTER, member.metadata());
        let reasons = EventReasons {
            done: "DeletedRayCluster",
            failed: "FailedToDeleteRayCluster",
        };
        let message = format!("Deleted RayCluster {}: {why}", member.name());
        let Err(cause) = self.actions.write(delete, reasons, message) else {
            return true;
        };
        self.api_error.get_or_insert(cause);
        false
    }

    /// Sets an annotation on a cluster, or with `None` removes it. While the backoff of a failed patch runs, this only
    /// keeps that failure's cause for the status.
    pub fn annotate(&mut self, member: &Member, key: &str, value: Option<&str>) {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        if let Err(failure) = self
            .actions
            .attempt(Effect::patch(&Kind::RAY_CLUSTER, member.metadata(), patch))
        {
            self.api_error.get_or_insert(failure.cause);
        }
    }
}
