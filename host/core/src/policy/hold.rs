//! Why policies keep work from going ahead.

use rayprism_api::text::keep_start;

use crate::actions::Actions;
use crate::cause::{Cause, CauseKind};

/// The reason of the event and of the condition for a denial.
pub(crate) const REFUSED: &str = "RefusedByPolicy";
/// The reason of the event and of the condition for a wait.
pub(crate) const UNAVAILABLE: &str = "PolicyUnavailable";
/// The longest name that a RayPolicy can have. A stored denial can be edited, and may name anything.
const NAME_BYTES: usize = 253;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hold {
    /// The workload breaks a rule of each of these policies.
    Denied { cause: Cause, policies: Vec<String> },
    /// A policy is broken, or is being replaced.
    Unavailable(Cause),
    /// It is not yet known what the policies say. That usually passes in a moment.
    Loading(Cause),
}

impl Hold {
    /// Returns the denial of the `deleted` policies, together with any denial of the present ones.
    pub(super) fn denied_by_deleted(deleted: &[String], present: Option<Self>) -> Self {
        let first = deleted
            .first()
            .map(|name| keep_start(name, NAME_BYTES))
            .unwrap_or_default();
        let standing = CauseKind::DeniedByDeletedPolicy.because(format!(
            "RayPolicy {first} refused this, and has been deleted. The refusal stands until this is edited, or a \
             policy of that name accepts it"
        ));
        match present {
            Some(Self::Denied { cause, policies }) => Self::Denied {
                cause: standing.in_context(format_args!("{cause}; ")),
                policies: [&policies, deleted].concat(),
            },
            _ => Self::Denied {
                cause: standing,
                policies: deleted.to_vec(),
            },
        }
    }

    pub fn cause(&self) -> &Cause {
        let (Self::Denied { cause, .. } | Self::Unavailable(cause) | Self::Loading(cause)) = self;
        cause
    }

    pub fn cause_mut(&mut self) -> &mut Cause {
        let (Self::Denied { cause, .. } | Self::Unavailable(cause) | Self::Loading(cause)) = self;
        cause
    }

    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Denied { .. })
    }

    pub fn is_loading(&self) -> bool {
        matches!(self, Self::Loading(_))
    }

    /// Returns the reason for an event or a condition.
    pub fn reason(&self) -> &'static str {
        if self.is_denial() { REFUSED } else { UNAVAILABLE }
    }

    /// Records a warning, unless the policies are only loading.
    pub fn warn(&self, actions: &mut Actions) {
        if !self.is_loading() {
            actions.warn(self.reason(), &self.cause().message);
        }
    }
}
