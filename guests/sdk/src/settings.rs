//! The settings of the built-in modes: keys of the mode's config, which the annotation `rayprism.dev/<key>`
//! overrides for one job.

use std::num::NonZeroU32;

use crate::{Document, Snapshot, Value, Violation};

/// A key with two values.
#[derive(Clone, Copy, Debug)]
pub struct Switch {
    key: &'static str,
    default: &'static str,
    other: &'static str,
}

/// `onSubmitterExit: Fail` fails a job whose submitter has ended, even though Ray still runs it.
pub const FAIL_WITH_SUBMITTER: Switch = Switch {
    key: "onSubmitterExit",
    default: "AskRay",
    other: "Fail",
};
/// `entrypointShell: Submitter` has the submitter's shell expand the request before Ray gets it.
pub const EXPAND_IN_SUBMITTER: Switch = Switch {
    key: "entrypointShell",
    default: "Ray",
    other: "Submitter",
};
/// `retryOn: SameCluster` repeats a failed driver on the cluster that it ran on.
pub const RETRY_ON_SAME_CLUSTER: Switch = Switch {
    key: "retryOn",
    default: "NewCluster",
    other: "SameCluster",
};
/// `sidecarMounts: None` gives the sidecar none of the head's mounts.
pub const SIDECAR_WITHOUT_MOUNTS: Switch = Switch {
    key: "sidecarMounts",
    default: "Head",
    other: "None",
};
const SWITCHES: [Switch; 4] = [
    FAIL_WITH_SUBMITTER,
    EXPAND_IN_SUBMITTER,
    RETRY_ON_SAME_CLUSTER,
    SIDECAR_WITHOUT_MOUNTS,
];

const START_WHEN: &str = "startWhen";
const WAIT_FOR_JOB_ID: &str = "waitForJobIdSeconds";
/// The host acts on it, in every mode, and checks the annotation itself.
const FAIL_FAST: &str = "failFastSeconds";

impl Switch {
    /// Whether it has the value that is not the default, for this job.
    pub fn is_on(self, snapshot: &Snapshot) -> bool {
        chosen(snapshot, self.key) == self.other
    }
}

/// How much of its cluster a job waits for. [`crate::follow::may_start`] applies it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum StartWhen {
    /// Every Pod.
    AllWorkers,
    /// The head, and each group's `minReplicas`.
    MinWorkers,
    /// The head alone.
    Head,
}

/// `startWhen`, for this job.
pub fn start_when(snapshot: &Snapshot) -> StartWhen {
    match chosen(snapshot, START_WHEN).as_str() {
        Some("MinWorkers") => StartWhen::MinWorkers,
        Some("Head") => StartWhen::Head,
        _ => StartWhen::AllWorkers,
    }
}

/// `waitForJobIdSeconds`, for this job: how long it may be Waiting.
pub fn wait_for_job_id_seconds(snapshot: &Snapshot) -> Option<u32> {
    match chosen(snapshot, WAIT_FOR_JOB_ID) {
        Value::String(text) => text.parse().ok(),
        number => serde_json::from_value(number).ok(),
    }
}

fn annotation(key: &str) -> String {
    format!("rayprism.dev/{key}")
}

fn chosen(snapshot: &Snapshot, key: &str) -> Value {
    snapshot
        .job
        .annotation(&annotation(key))
        .map_or_else(|| snapshot.config.at(&format!("/{key}")), Value::String)
}

/// A violation for each setting that has an unknown value, in the job or in the config.
pub fn validate(job: &Document, config: &Document) -> Vec<Violation> {
    let annotations = job.at("/metadata/annotations");
    let in_job = keys().filter_map(|key| {
        let value = &annotations[annotation(key)];
        let expected = unmet(key, value, |value| value.as_str()?.parse().ok())?;
        Some(Violation::new(
            format!("metadata.annotations.{}", annotation(key)),
            format!("must be {expected}, not {value}"),
        ))
    });
    in_job.chain(validate_config(config)).collect()
}

/// A violation for each setting that has an unknown value in the config. Other keys are left to the mode.
pub fn validate_config(config: &Document) -> Vec<Violation> {
    let config = config.value();
    let check = |key| {
        let expected = unmet(key, &config[key], |value| serde_json::from_value(value.clone()).ok())?;
        Some(Violation::new(
            format!("config.{key}"),
            format!("must be {expected}, not {}", config[key]),
        ))
    };
    keys().chain([FAIL_FAST]).filter_map(check).collect()
}

fn keys() -> impl Iterator<Item = &'static str> {
    SWITCHES
        .into_iter()
        .map(|switch| switch.key)
        .chain([START_WHEN, WAIT_FOR_JOB_ID])
}

/// What the value should be, if it is something else. An annotation has its seconds as text, and a config as a number.
fn unmet(key: &str, value: &Value, seconds: fn(&Value) -> Option<NonZeroU32>) -> Option<String> {
    let (is_met, expected) = match SWITCHES.iter().find(|switch| switch.key == key) {
        _ if value.is_null() => return None,
        Some(Switch { default, other, .. }) => (value == default || value == other, format!("{default} or {other}")),
        None if key == START_WHEN => {
            let is_known = matches!(value.as_str(), Some("AllWorkers" | "MinWorkers" | "Head"));
            (is_known, "AllWorkers, MinWorkers or Head".to_owned())
        }
        None => (seconds(value).is_some(), "a positive number of seconds".to_owned()),
    };
    (!is_met).then_some(expected)
}
