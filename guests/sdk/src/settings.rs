//! The settings of the built-in modes: keys of the mode's config, which the annotation `rayprism.dev/<key>`
//! overrides for one job.

use crate::{Document, Snapshot, Value, Violation};

/// A key with two values.
#[derive(Clone, Copy, Debug)]
pub struct Switch {
    key: &'static str,
    default: &'static str,
    other: &'static str,
}

/// `onSubmitterExit: Fail` fails a job whose submitter has ended, even though Ray still runs it.
pub const FAIL_WITH_SUBMITTER: Switch = Switch { key: "onSubmitterExit", default: "AskRay", other: "Fail" };
/// `entrypointShell: Submitter` has the submitter's shell expand the request before Ray gets it.
pub const EXPAND_IN_SUBMITTER: Switch = Switch { key: "entrypointShell", default: "Ray", other: "Submitter" };
/// `retryOn: SameCluster` repeats a failed driver on the cluster that it ran on.
pub const RETRY_ON_SAME_CLUSTER: Switch = Switch { key: "retryOn", default: "NewCluster", other: "SameCluster" };
const ALL: [Switch; 3] = [FAIL_WITH_SUBMITTER, EXPAND_IN_SUBMITTER, RETRY_ON_SAME_CLUSTER];

impl Switch {
    /// Whether it has the value that is not the default, for this job.
    pub fn is_on(self, snapshot: &Snapshot) -> bool {
        let chosen = snapshot.job.annotation(&self.annotation());
        chosen.or_else(|| snapshot.config.string(&format!("/{}", self.key))).is_some_and(|value| value == self.other)
    }

    fn annotation(self) -> String {
        format!("rayprism.dev/{}", self.key)
    }

    fn check(self, field: String, value: &Value) -> Option<Violation> {
        let Self { default, other, .. } = self;
        let is_wrong = !value.is_null() && value != default && value != other;
        is_wrong.then(|| Violation::new(field, format!("must be {default} or {other}, not {value}")))
    }
}

/// A violation for each setting that has an unknown value, in the job or in the config.
pub fn validate(job: &Document, config: &Document) -> Vec<Violation> {
    let annotations = job.at("/metadata/annotations");
    let in_job = ALL.into_iter().filter_map(|switch| {
        let annotation = switch.annotation();
        switch.check(format!("metadata.annotations.{annotation}"), &annotations[&annotation])
    });
    in_job.chain(validate_config(config)).collect()
}

/// A violation for each setting that has an unknown value in the config. Other keys are left to the mode.
pub fn validate_config(config: &Document) -> Vec<Violation> {
    let config = config.value();
    ALL.into_iter().filter_map(|switch| switch.check(format!("config.{}", switch.key), &config[switch.key])).collect()
}
