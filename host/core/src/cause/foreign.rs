//! Recognising the causes that Kubernetes and Ray give only in words.
//!
//! The phrases here are theirs. No phrase of our own messages belongs in this file.

use super::CauseKind;

/// Phrases of the API server and its admission plugins. The first that fits counts.
const API_SERVER: [(&str, CauseKind); 6] = [
    ("because it is being terminated", CauseKind::NamespaceTerminating),
    ("exceeded quota", CauseKind::QuotaExceeded),
    ("failed quota", CauseKind::QuotaNeedsResources),
    ("service account", CauseKind::MissingServiceAccount),
    ("violates PodSecurity", CauseKind::PodSecurity),
    (" webhook ", CauseKind::AdmissionWebhook),
];

/// Phrases of Ray's job server and of its client, which a submitter quotes.
const RAY: [(&str, CauseKind); 6] = [
    ("must be an existing directory", CauseKind::LocalPathMissing),
    ("py_modules entry must be", CauseKind::LocalPathMissing),
    ("is not a valid URI", CauseKind::LocalPathNotUploaded),
    ("is not a valid path", CauseKind::LocalPathNotUploaded),
    ("runtime_env setup failed", CauseKind::RuntimeEnv),
    ("entrypoint command failed", CauseKind::Application),
];

impl CauseKind {
    /// Returns the kind that an error message of the API server shows, if it shows one.
    pub fn in_api_message(message: &str) -> Option<Self> {
        find(&API_SERVER, message)
    }

    /// Returns the kind that Ray's message about a job shows, if it shows one.
    pub fn in_ray_message(message: &str) -> Option<Self> {
        find(&RAY, message)
    }
}

fn find(phrases: &[(&str, CauseKind)], message: &str) -> Option<CauseKind> {
    let (_, kind) = phrases.iter().find(|(phrase, _)| message.contains(phrase))?;
    Some(*kind)
}
