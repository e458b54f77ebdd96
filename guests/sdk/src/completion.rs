//! Reading the statuses of a batch Job and its Pods, or of a RayJob, to tell whether it has ended and how.

use serde_json::Value;

use crate::document::Document;
use crate::json::items;

/// How far a batch Job, a RayJob or a container, has come.
#[derive(Clone, Debug, PartialEq)]
pub enum Completion {
    /// It has yet to start or to end.
    Unfinished,
    /// It ended well, with this termination message.
    Succeeded(String),
    /// It failed for good, and this is why.
    Failed(String),
}

impl Completion {
    /// Returns how far the container with that name in a Pod has come.
    pub fn of_container(pod: &Document, name: &str) -> Self {
        let statuses = pod.at("/status/containerStatuses");
        match items(&statuses).iter().find(|status| status["name"] == name) {
            Some(status) => Self::of_container_status(status),
            None => Self::Unfinished,
        }
    }

    /// Returns how far a batch Job has come. `pods` are its Pods, oldest first.
    ///
    /// The Job's conditions decide. The message comes from the newest Pod with a container that ended the same way, and
    /// for a failure without one, from the Job's condition.
    pub(crate) fn of_job(job: &Document, pods: &[Document]) -> Self {
        let conditions = job.at("/status/conditions");
        if true_condition(&conditions, "Complete").is_some() {
            let has_message = |end: &Self| matches!(end, Self::Succeeded(message) if !message.is_empty());
            return latest_container(pods, has_message).unwrap_or(Self::Succeeded(String::new()));
        }
        let Some(failure) = true_condition(&conditions, "Failed") else {
            return Self::Unfinished;
        };
        if let Some(failed) = latest_container(pods, |end| matches!(end, Self::Failed(_))) {
            return failed;
        }
        let cause = failure["message"].as_str().or(failure["reason"].as_str());
        Self::Failed(cause.unwrap_or("no reason given").to_owned())
    }

    /// Returns how far a RayJob has come, with the message of its status. One that was stopped in Ray has failed.
    pub(crate) fn of_ray_job(job: &Document) -> Self {
        let status = job.at("/status");
        let message = status["message"].as_str().unwrap_or_default().to_owned();
        match status["jobDeploymentStatus"].as_str() {
            Some("Complete") if status["jobStatus"] == "STOPPED" => Self::Failed("it was stopped in Ray".to_owned()),
            Some("Complete") => Self::Succeeded(message),
            Some("Failed" | "ValidationFailed") => Self::Failed(message),
            _ => Self::Unfinished,
        }
    }

    fn of_container_status(status: &Value) -> Self {
        let terminated = &status["state"]["terminated"];
        let Some(code) = terminated["exitCode"].as_i64() else {
            return Self::Unfinished;
        };
        let message = terminated["message"].as_str().unwrap_or_default();
        if code == 0 {
            return Self::Succeeded(message.to_owned());
        }
        if message.trim().is_empty() {
            let reason = terminated["reason"].as_str().unwrap_or("Error");
            return Self::Failed(format!("exit code {code} ({reason})"));
        }
        Self::Failed(format!("exit code {code}: {}", message.trim()))
    }
}

/// Returns the condition of that type, if its status is `True`.
fn true_condition<'a>(conditions: &'a Value, condition_type: &str) -> Option<&'a Value> {
    items(conditions)
        .iter()
        .find(|condition| condition["type"] == condition_type && condition["status"] == "True")
}

/// Searches the containers of `pods`, the newest Pod first, for one that ended as wanted.
fn latest_container(pods: &[Document], is_wanted: impl Fn(&Completion) -> bool) -> Option<Completion> {
    for pod in pods.iter().rev() {
        for status in items(&pod.at("/status/containerStatuses")) {
            let completion = Completion::of_container_status(status);
            if is_wanted(&completion) {
                return Some(completion);
            }
        }
    }
    None
}
