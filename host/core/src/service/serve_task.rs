//! What a service asks of the Ray Serve in one of its clusters, and what Ray answers.

use std::collections::BTreeMap;

use rayprism_api::Json;
use rayprism_api::service::ApplicationStatus;

use crate::template::Dashboard;

/// Desired state for the task that follows one head.
#[derive(Clone, Debug, PartialEq)]
pub struct ServeTask {
    pub dashboard: Dashboard,
    /// Serve's proxy on the head, unless requests never go there.
    pub proxy: Option<Dashboard>,
    /// What Serve is to run.
    pub config: Option<Json>,
    /// What it is to run if it has no application, and there is no `config` that it accepts.
    pub fallback: Option<Json>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServeReport {
    /// Once Ray has been asked. An error is why it did not say.
    pub serve: Option<Result<ServeState, String>>,
    /// The config that Ray last accepted from this process, before it said what is in `serve`.
    pub accepted: Option<Json>,
    /// A config that Ray refuses, and why.
    pub refused: Option<(Json, String)>,
    /// Whether the head's proxy takes requests, once that is known.
    pub is_proxy_healthy: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServeState {
    pub applications: BTreeMap<String, ApplicationStatus>,
    /// A config for those applications.
    pub deployed: Option<Json>,
}

/// By the life of a head.
pub type ServeReports = BTreeMap<String, ServeReport>;
