//! What a service asks of the Ray Serve in one of its clusters, and what Ray answers.

use std::collections::BTreeMap;

use rayprism_api::Json;
use rayprism_api::service::ApplicationStatus;

use crate::template::Dashboard;

/// What the task that follows one head is to do.
#[derive(Clone, Debug, PartialEq)]
pub struct ServeTask {
    pub dashboard: Dashboard,
    /// Serve's proxy on the head, unless requests never go there.
    pub proxy: Option<Dashboard>,
    /// What Serve is to run.
    pub config: Option<Json>,
    /// What Serve is to run if it has no application, and there is no `config` that it accepts.
    pub fallback: Option<Json>,
}

/// What that task has learned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServeReport {
    /// Serve's state, or why Ray did not give it. This is `None` until Ray has been asked.
    pub serve: Option<Result<ServeState, String>>,
    /// The config that Ray last accepted from this process, before it said what is in `serve`.
    pub accepted: Option<Json>,
    /// A config that Ray rejects, and why.
    pub refused: Option<(Json, String)>,
    /// Whether the head's proxy takes requests, once that is known.
    pub is_proxy_healthy: Option<bool>,
}

/// What Serve runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServeState {
    pub applications: BTreeMap<String, ApplicationStatus>,
    /// A config for those applications.
    pub deployed: Option<Json>,
}

/// The reports, by the life of the head that each is about.
pub type ServeReports = BTreeMap<String, ServeReport>;
