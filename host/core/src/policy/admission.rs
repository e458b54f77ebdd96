use std::collections::BTreeSet;

use super::Finding;
use crate::Effect;

/// What a decision says of a resource that is new.
#[derive(Clone, Debug, Default)]
pub struct Admission {
    pub refusal: Option<String>,
    /// What it would wait for, such as a mode that does not exist yet.
    pub waits: Option<String>,
    pub warnings: Vec<String>,
    pub findings: Vec<Finding>,
}

impl Admission {
    /// The policy and the field of each violation that is enforced.
    pub(crate) fn broken_rules(&self) -> BTreeSet<(&str, &str)> {
        let enforced = self.findings.iter().filter(|finding| finding.blocks);
        enforced
            .filter_map(|finding| Some((finding.policy.as_str(), finding.violation()?.field.as_str())))
            .collect()
    }

    pub(crate) fn new<'a>(
        refusal: Option<String>,
        effects: &[Effect],
        findings: impl IntoIterator<Item = &'a Finding>,
    ) -> Self {
        let warnings = effects.iter().filter_map(|effect| match effect {
            Effect::Event(event) if event.warning && Some(&event.message) != refusal.as_ref() => {
                Some(event.message.clone())
            }
            _ => None,
        });
        Self {
            warnings: warnings.collect(),
            findings: findings.into_iter().cloned().collect(),
            refusal,
            waits: None,
        }
    }
}
