//! What a review means for work that has yet to start.

use rayprism_api::policy::{Action, PolicyRefusal};
use rayprism_api::text::{MESSAGE_BYTES, keep_start};
use rayprism_api::{Json, Kind, Meta, keys};
use serde_json::json;

use super::{Finding, Policies, Review};
use crate::Effect;
use crate::actions::Actions;

/// The reasons of the warnings that go with each ruling.
pub(crate) const REFUSED: &str = "RefusedByPolicy";
pub(crate) const UNAVAILABLE: &str = "PolicyUnavailable";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ruling {
    Admitted,
    Refused {
        message: String,
        by: Vec<String>,
    },
    /// With what it waits for. A policy that is loading will soon have loaded, and is no cause for a warning.
    Waits {
        message: String,
        is_loading: bool,
    },
}

/// Of the policies that have refused a workload, those that no longer exist. An edit to the workload releases it.
pub(crate) fn deleted_refusers(
    refusal: &PolicyRefusal,
    policies: &dyn Policies,
    hash: impl FnOnce() -> String,
) -> Vec<String> {
    let deleted: Vec<_> = refusal
        .policies
        .iter()
        .filter(|name| !policies.exists(name))
        .cloned()
        .collect();
    if !deleted.is_empty() && refusal.hash == hash() {
        deleted
    } else {
        Vec::new()
    }
}

/// For the kinds whose status, on KubeRay's CRDs, has no place for it.
pub(crate) fn stored_refusal(workload: &Meta) -> PolicyRefusal {
    workload
        .annotation(keys::REFUSED_BY)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

pub(crate) fn save_refusal(actions: &mut Actions, kind: &Kind, workload: &Meta, refusal: &PolicyRefusal) {
    if *refusal != stored_refusal(workload) && !workload.is_deleting() {
        let text = (!refusal.policies.is_empty()).then(|| Json::of(refusal).text().to_owned());
        _ = actions.attempt(Effect::patch(
            kind,
            workload,
            json!({"metadata": {"annotations": {keys::REFUSED_BY: text}}}),
        ));
    }
}

fn describe<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> String {
    keep_start(
        &Vec::from_iter(findings.into_iter().map(Finding::to_string)).join("; "),
        MESSAGE_BYTES / 2,
    )
}

impl Review {
    /// By the findings that `counts`.
    pub(crate) fn ruling(&self, counts: impl Fn(&Finding) -> bool) -> Ruling {
        let blocking = || self.findings.iter().filter(|finding| finding.blocks && counts(finding));
        let refusing: Vec<_> = blocking()
            .filter(|it| it.violation().is_some() && !it.is_deleted)
            .collect();
        if !refusing.is_empty() && !self.is_incomplete {
            let mut by: Vec<_> = refusing.iter().map(|finding| finding.policy.clone()).collect();
            by.dedup();
            return Ruling::Refused {
                message: describe(refusing),
                by,
            };
        }
        let Some(cause) = blocking().find(|it| it.violation().is_none() || it.is_deleted) else {
            return Ruling::Admitted;
        };
        let lead = match cause.is_deleted {
            true => "Waiting, because a deleted policy stays in force for a moment, in case it is being replaced.",
            false => "Waiting, because a policy is broken.",
        };
        Ruling::Waits {
            message: format!("{lead} {cause}"),
            is_loading: false,
        }
    }

    /// Records the warnings of the policies whose action is Warn, and each conflict between mutations.
    pub(crate) fn warn(&self, actions: &mut Actions) {
        let warnings: Vec<_> = self
            .findings
            .iter()
            .filter(|it| it.action == Action::Warn && it.violation().is_some())
            .collect();
        if !warnings.is_empty() {
            actions.warn("PolicyWarning", describe(warnings));
        }
        let mut conflicts = self.mutations.iter().filter(|mutation| !mutation.wins_over.is_empty());
        if let Some(first) = conflicts.next() {
            let more = Some(conflicts.count())
                .filter(|more| *more > 0)
                .map(|more| format!(", and in {more} more field(s)"));
            actions.warn("PolicyConflict", format!("{first}{}", more.unwrap_or_default()));
        }
    }
}

impl Ruling {
    pub fn loading(cause: &str) -> Self {
        Self::Waits {
            message: format!("Waiting, because {cause}."),
            is_loading: true,
        }
    }

    /// Replacing a policy is a deletion and a creation, and what it has refused must not slip through between them.
    pub fn upholding(self, deleted: &[String]) -> Self {
        let Some(first) = deleted.first() else { return self };
        let standing = format!(
            "RayPolicy {} refused this, and has been deleted. The refusal stands until this is edited, or a policy of \
             that name accepts it",
            keep_start(first, 253)
        );
        match self {
            Self::Refused { message, by } => Self::Refused {
                message: format!("{message}; {standing}"),
                by: [&by, deleted].concat(),
            },
            Self::Admitted | Self::Waits { .. } => Self::Refused {
                message: standing,
                by: deleted.to_vec(),
            },
        }
    }

    /// What to remember in the place of `earlier`.
    pub fn refusal(&self, earlier: &PolicyRefusal, hash: impl FnOnce() -> String) -> PolicyRefusal {
        match self {
            Self::Admitted => PolicyRefusal::default(),
            Self::Refused { by, .. } => PolicyRefusal {
                policies: by.clone(),
                hash: hash(),
            },
            Self::Waits { .. } => earlier.clone(),
        }
    }

    /// Why the work may not go ahead. It is recorded as a warning too.
    pub fn objection(&self, actions: &mut Actions) -> Option<String> {
        let (reason, message) = match self {
            Self::Admitted => return None,
            Self::Refused { message, .. } => (Some(REFUSED), message),
            Self::Waits { message, is_loading } => ((!is_loading).then_some(UNAVAILABLE), message),
        };
        reason.inspect(|reason| actions.warn(reason, message));
        Some(message.clone())
    }
}
