//! The settings of the built-in modes: keys of the mode's config, which the annotation `rayprism.dev/<key>`
//! overrides for one job.

use std::num::NonZeroU32;

use serde_json::Value;

use crate::document::Document;
use crate::snapshot::Snapshot;
use crate::violation::Violation;

/// A setting with two values: its default, and one other.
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
/// The host acts on this setting, and checks its annotation itself.
const FAIL_FAST: &str = "failFastSeconds";
/// The keys of the config that the built-in modes leave to the host, for
/// [`Descriptor::host_settings`](crate::Descriptor::host_settings).
pub const OF_HOST: &[&str] = &[FAIL_FAST];

impl Switch {
    /// Whether it has the value that is not the default, for this job.
    pub fn is_on(self, snapshot: &Snapshot) -> bool {
        value_for_job(snapshot, self.key) == self.other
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

/// Returns this job's `startWhen`.
pub fn start_when(snapshot: &Snapshot) -> StartWhen {
    match value_for_job(snapshot, START_WHEN).as_str() {
        Some("MinWorkers") => StartWhen::MinWorkers,
        Some("Head") => StartWhen::Head,
        _ => StartWhen::AllWorkers,
    }
}

/// Returns this job's `waitForJobIdSeconds`, which is how long it may be Waiting.
pub fn wait_for_job_id_seconds(snapshot: &Snapshot) -> Option<u32> {
    match value_for_job(snapshot, WAIT_FOR_JOB_ID) {
        Value::String(text) => text.parse().ok(),
        number => serde_json::from_value(number).ok(),
    }
}

/// Returns a setting from the job's annotation, or else from the config.
fn value_for_job(snapshot: &Snapshot, key: &str) -> Value {
    match snapshot.job.annotation(&annotation_key(key)) {
        Some(text) => Value::String(text),
        None => snapshot.config.at(&format!("/{key}")),
    }
}

fn annotation_key(key: &str) -> String {
    format!("rayprism.dev/{key}")
}

/// Returns a violation for each setting that has an unknown value, in the job or in the config.
pub fn validate(job: &Document, config: &Document) -> Vec<Violation> {
    let annotations = job.at("/metadata/annotations");
    let mut violations = Vec::new();
    for key in keys() {
        let annotation = annotation_key(key);
        if let Err(message) = check(key, &annotations[&annotation], Source::Annotation) {
            violations.push(Violation::new(format!("metadata.annotations.{annotation}"), message));
        }
    }
    violations.extend(validate_config(config));
    violations
}

/// Returns a violation for each setting that has an unknown value in the config. Other keys are left to the mode.
pub fn validate_config(config: &Document) -> Vec<Violation> {
    let config = config.value();
    let mut violations = Vec::new();
    for key in keys().chain([FAIL_FAST]) {
        if let Err(message) = check(key, &config[key], Source::Config) {
            violations.push(Violation::new(format!("config.{key}"), message));
        }
    }
    violations
}

/// Lists the settings that a mode acts on. `failFastSeconds` is not among them, since the host acts on it.
fn keys() -> impl Iterator<Item = &'static str> {
    let switches = SWITCHES.into_iter().map(|switch| switch.key);
    switches.chain([START_WHEN, WAIT_FOR_JOB_ID])
}

/// Where a value was written.
#[derive(Clone, Copy)]
enum Source {
    Annotation,
    Config,
}

impl Source {
    /// Reads a number of seconds, which an annotation has as text and a config as a number.
    fn seconds(self, value: &Value) -> Option<NonZeroU32> {
        match self {
            Self::Annotation => value.as_str()?.parse().ok(),
            Self::Config => serde_json::from_value(value.clone()).ok(),
        }
    }
}

/// Checks one setting's value, if it is set. Any key but a switch's and `startWhen` takes a number of seconds. The
/// error is the violation's message.
fn check(key: &str, value: &Value, source: Source) -> Result<(), String> {
    if value.is_null() {
        return Ok(());
    }
    if let Some(Switch { default, other, .. }) = SWITCHES.iter().find(|switch| switch.key == key) {
        if value != default && value != other {
            return Err(format!("must be {default} or {other}, not {value}"));
        }
    } else if key == START_WHEN {
        if !matches!(value.as_str(), Some("AllWorkers" | "MinWorkers" | "Head")) {
            return Err(format!("must be AllWorkers, MinWorkers or Head, not {value}"));
        }
    } else if source.seconds(value).is_none() {
        return Err(format!("must be a positive number of seconds, not {value}"));
    }
    Ok(())
}
