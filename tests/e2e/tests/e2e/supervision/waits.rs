//! Waits that end early if supervision has visibly gone wrong.

use std::time::Duration;

use rayprism_api::object::Kind;
use serde_json::Value;

use crate::lab::Lab;
use crate::manifests::condition;

/// This is ample for what needs no Pod to start.
const SHORT_PATIENCE: Duration = Duration::from_secs(60);
/// No test that uses [`Lab::supervised_job`] expects one of these events for its job.
const BAD_OMENS: [&str; 4] = ["SupervisorFailed", "CallFailed", "CallAbandoned", "RetryPatchDropped"];

impl Lab {
    /// Is like [`Lab::until`], for what takes no more than a few reconciles.
    #[track_caller]
    pub fn soon<T>(&self, what: &str, found: impl FnMut() -> Option<T>) -> T {
        self.until_within(SHORT_PATIENCE, what, found)
    }

    #[track_caller]
    pub fn soon_true(&self, what: &str, mut holds: impl FnMut() -> bool) {
        self.soon(what, || holds().then_some(()));
    }

    /// Returns the job once its status says `part`, which must not depend on a Pod.
    #[track_caller]
    pub fn job_soon_saying(&self, name: &str, part: &str) -> Value {
        let says_it = |job: &Value| {
            job["status"]["message"]
                .as_str()
                .is_some_and(|said| said.contains(part))
        };
        self.soon(&format!("{name} to say {part:?}"), || {
            Some(self.job(name)).filter(says_it)
        })
    }

    /// Returns the job once it is in that phase, which must not depend on a Pod.
    #[track_caller]
    pub fn job_soon_in(&self, name: &str, phase: &str) -> Value {
        let is_there = |job: &Value| job["status"]["jobDeploymentStatus"] == phase;
        self.soon(&format!("{name} to be {phase}"), || {
            Some(self.job(name)).filter(is_there)
        })
    }

    /// Is like [`Lab::job_when`], and also fails at once if the job is refused or one of its guests fails.
    #[track_caller]
    pub fn supervised_job(&self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        self.job_when(name, |status| {
            self.assert_guests_are_well(name, status);
            wanted(status)
        })
    }

    #[track_caller]
    pub fn supervised_job_in(&self, name: &str, phase: &str) -> Value {
        self.supervised_job(name, |status| status["jobDeploymentStatus"] == phase)
    }

    /// Returns one of the job's outputs, which may come after the job's end.
    #[track_caller]
    pub fn output(&self, job: &str, key: &str) -> String {
        self.soon(&format!("the output {key} of {job}"), || {
            let status = self.job(job)["status"].take();
            self.assert_guests_are_well(job, &status);
            status["outputs"][key].as_str().map(str::to_owned)
        })
    }

    fn assert_guests_are_well(&self, job: &str, status: &Value) {
        assert_ne!(status["jobDeploymentStatus"], "ValidationFailed", "{status:#}");
        assert_ne!(condition(status, "ModeHealthy")["status"], "False", "{status:#}");
        for event in self.list(&Kind::EVENT) {
            let is_bad = BAD_OMENS.iter().any(|reason| event["reason"] == *reason);
            assert!(!is_bad || event["regarding"]["name"] != job, "{}", event["note"]);
        }
    }
}

/// Panics unless the status is that of a mode or a policy that has loaded.
#[track_caller]
pub fn assert_ready(status: &Value) {
    assert_eq!(condition(status, "Ready")["status"], "True", "{status:#}");
}
