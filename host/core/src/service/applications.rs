//! Putting Serve's account of its applications into words, and into a status of bounded size.

use std::collections::BTreeMap;

use rayprism_api::service::{ApplicationStatus, DeploymentStatus};
use rayprism_api::text::{abridge, from_last_exception, keep_start};

use crate::cause::{Cause, CauseKind};

/// A description has this much of an application's message. With the words around it, that fits in an event's 1 KiB.
const DESCRIPTION_BYTES: usize = 600;
const NAME_BYTES: usize = 200;
/// A status has two clusters, and the whole resource must fit in etcd's 1.5 MiB, beside its spec.
const ENTRIES_BYTES: usize = 128 << 10;
const MESSAGES_BYTES: usize = 32 << 10;
/// The JSON around one entry's name and status.
const ENTRY_OVERHEAD: usize = 48;

/// Says what state an application is in, and why if Serve says so.
pub(super) fn describe(name: &str, application: &ApplicationStatus) -> String {
    let state = format!(
        "The application {} is {}",
        keep_start(name, NAME_BYTES),
        application.status
    );
    let Some(message) = first_message(application) else {
        return format!("{state}.");
    };
    // `kubectl get` shows only a message's first line, and the status has the whole traceback elsewhere.
    let error = from_last_exception(message).unwrap_or(message);
    format!("{state}: {}", abridge(error.trim(), DESCRIPTION_BYTES))
}

/// Returns the first message of an application's deployments, or else its own.
fn first_message(application: &ApplicationStatus) -> Option<&String> {
    let deployments = application.serve_deployment_statuses.values();
    deployments
        .map(|deployment| &deployment.message)
        .chain([&application.message])
        .find(|message| !message.is_empty())
}

/// Returns a cause for an application that does not run.
///
/// One that is only deploying gives none, unless Serve has a message: it is slow, or its replicas keep failing.
pub(super) fn cause(name: &str, application: &ApplicationStatus) -> Option<Cause> {
    let kind = if application.has_failed_to_deploy() {
        CauseKind::ServeDeployFailed
    } else if application.is_failing() {
        CauseKind::ServeUnhealthy
    } else if !application.is_running() && first_message(application).is_some() {
        CauseKind::ServeNotReady
    } else {
        return None;
    };
    Some(kind.because(describe(name, application)))
}

/// Returns as much of the applications as a status has room for.
///
/// Those that do not run come first. Every application's own entry comes before any deployment's, and messages have a
/// budget of their own.
pub(super) fn bounded(applications: &BTreeMap<String, ApplicationStatus>) -> BTreeMap<String, ApplicationStatus> {
    let mut by_urgency: Vec<_> = applications.iter().collect();
    by_urgency.sort_by_key(|(_, application)| application.is_running());

    let mut entries = Budget(ENTRIES_BYTES);
    by_urgency.retain(|(name, application)| entries.take_entry(name, &application.status));

    let mut messages = Budget(MESSAGES_BYTES);
    let mut kept = BTreeMap::new();
    for (name, application) in by_urgency {
        let mut copy = ApplicationStatus {
            status: application.status.clone(),
            message: messages.take_text(&application.message),
            serve_deployment_statuses: BTreeMap::new(),
        };
        for (name, deployment) in &application.serve_deployment_statuses {
            if entries.take_entry(name, &deployment.status) {
                let deployment = DeploymentStatus {
                    status: deployment.status.clone(),
                    message: messages.take_text(&deployment.message),
                };
                copy.serve_deployment_statuses.insert(name.clone(), deployment);
            }
        }
        kept.insert(name.clone(), copy);
    }
    kept
}

/// The number of bytes that are left.
struct Budget(usize);

impl Budget {
    fn take(&mut self, bytes: usize) -> bool {
        let Some(left) = self.0.checked_sub(bytes) else {
            return false;
        };
        self.0 = left;
        true
    }

    fn take_entry(&mut self, name: &str, status: &str) -> bool {
        self.take(name.len() + status.len() + ENTRY_OVERHEAD)
    }

    /// Returns the text if there is room for it, and otherwise an empty one.
    fn take_text(&mut self, text: &str) -> String {
        if self.take(text.len()) {
            text.to_owned()
        } else {
            String::new()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applications(count: usize, status: &str) -> impl Iterator<Item = (String, ApplicationStatus)> {
        let deployment = DeploymentStatus {
            status: status.to_owned(),
            message: "x".repeat(2000),
        };
        let application = ApplicationStatus {
            status: status.to_owned(),
            message: "x".repeat(2000),
            serve_deployment_statuses: [("Model".to_owned(), deployment)].into(),
        };
        (0..count).map(move |index| (format!("{status}-{index}"), application.clone()))
    }

    fn bytes(applications: &BTreeMap<String, ApplicationStatus>) -> usize {
        serde_json::to_string(applications).unwrap().len()
    }

    #[test]
    fn a_description_has_a_tracebacks_last_exception_on_its_first_line() {
        let frames = "  File \"replica.py\", line 1\n".repeat(50);
        let application = ApplicationStatus {
            status: "UNHEALTHY".to_owned(),
            message: format!("RuntimeError: Traceback:\n{frames}KeyError: 'weights'\nSee the log\n"),
            ..ApplicationStatus::default()
        };
        assert_eq!(
            describe("model", &application),
            "The application model is UNHEALTHY: KeyError: 'weights'\nSee the log"
        );
    }

    #[test]
    fn a_few_applications_are_kept_whole() {
        let all = applications(8, "DEPLOY_FAILED").collect();
        assert_eq!(bounded(&all), all);
    }

    #[test]
    fn four_hundred_failing_applications_lose_only_messages() {
        let all = applications(400, "DEPLOY_FAILED").collect();
        let kept = bounded(&all);
        assert!(kept.keys().eq(all.keys()));
        assert!(kept.values().all(|it| it.serve_deployment_statuses.len() == 1));
        assert!(bytes(&all) > 1 << 20 && bytes(&kept) < 100 << 10, "{}", bytes(&kept));
    }

    #[test]
    fn of_too_many_applications_those_that_fail_are_kept() {
        let all = applications(5000, "RUNNING")
            .chain(applications(1, "UNHEALTHY"))
            .collect();
        let kept = bounded(&all);
        assert_eq!(kept["UNHEALTHY-0"].message.len(), 2000);
        assert!(bytes(&kept) < ENTRIES_BYTES + MESSAGES_BYTES, "{}", bytes(&kept));
    }
}
