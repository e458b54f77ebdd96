//! What the reconciler would say of a resource that is not yet stored. The webhook and `policy audit` report this.

use std::collections::BTreeSet;

use super::failure::PolicyFailure;
use crate::decision::Effect;

#[derive(Clone, Debug, Default)]
pub struct Admission {
    /// Why the resource would be refused, if it would.
    pub refusal: Option<String>,
    /// What it would wait for, such as a mode that does not exist yet.
    pub waits: Option<String>,
    pub warnings: Vec<String>,
    pub policy_failures: Vec<PolicyFailure>,
}

impl Admission {
    /// The warnings are those among a decision's `effects`, apart from the one that repeats the refusal.
    pub(crate) fn new<'a>(
        refusal: Option<String>,
        effects: &[Effect],
        policy_failures: impl IntoIterator<Item = &'a PolicyFailure>,
    ) -> Self {
        let mut warnings = Vec::new();
        for effect in effects {
            if let Effect::Event(event) = effect
                && event.warning
                && Some(&event.message) != refusal.as_ref()
            {
                warnings.push(event.message.clone());
            }
        }
        Self {
            refusal,
            waits: None,
            warnings,
            policy_failures: policy_failures.into_iter().cloned().collect(),
        }
    }

    /// Returns the policy and the field of each violation that is enforced.
    pub(crate) fn broken_rules(&self) -> BTreeSet<(&str, &str)> {
        let enforced = self.policy_failures.iter().filter(|failure| failure.blocks);
        enforced
            .filter_map(|failure| Some((failure.policy.as_str(), failure.violation()?.field.as_str())))
            .collect()
    }
}
