//! What a service asks of the Ray Serve in one of its clusters, and what Ray answers.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rayprism_api::Json;
use rayprism_api::service::{ApplicationStatus, PromotionProbe};

use crate::template::Dashboard;

/// What the task that follows one head is to do.
#[derive(Clone, Debug, PartialEq)]
pub struct ServeTask {
    pub dashboard: Dashboard,
    /// Serve's proxy on the head.
    pub proxy: Dashboard,
    /// Whether the proxy's health is wanted, as it is if clients' requests may go to the head.
    pub should_watch_proxy: bool,
    /// What Serve is to run.
    pub config: Option<Json>,
    /// What Serve is to run if it has no application, and there is no `config` that it accepts.
    pub fallback: Option<Json>,
    /// A request to send to the proxy once the applications run, until it succeeds.
    pub probe: Option<PromotionProbe>,
    pub drain: Option<Drain>,
}

/// An order about the job that makes a cluster's proxies let their clients go. Its deadline tells it from earlier ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drain {
    /// Run the job, which ends once this deadline has passed and no connection is left.
    Run(Timestamp),
    /// Stop the job of this deadline, if there is one.
    Stop(Timestamp),
}

/// What that task has learned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServeReport {
    /// Serve's state, or why Ray did not give it. This is `None` until Ray has been asked.
    pub serve: Option<Result<ServeState, String>>,
    /// Whether Ray has failed to give that state for longer than a busy head explains.
    pub is_long_silent: bool,
    /// The config that Serve is known to have had before it said what is in `serve`.
    pub accepted: Option<Json>,
    /// A config that Ray rejects, and why.
    pub refused: Option<(Json, String)>,
    /// Whether the head's proxy takes requests, once that is known.
    pub is_proxy_healthy: Option<bool>,
    /// A probe that was sent under the accepted config, and what came of it.
    pub probed: Option<(PromotionProbe, Result<(), String>)>,
    /// The last order about draining that has been carried out or given up.
    pub drained: Option<(Drain, Result<(), String>)>,
}

/// What Serve runs. Applications that code has started are left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServeState {
    pub applications: BTreeMap<String, ApplicationStatus>,
    /// The applications with a deployment that should have replicas, and has none that runs.
    pub without_replicas: BTreeSet<String>,
    /// A config for the applications, without the capacity.
    pub deployed: Option<Json>,
    pub target_capacity: Option<f64>,
}

impl ServeState {
    /// Returns whether there are applications, and all of them run.
    pub fn is_running(&self) -> bool {
        !self.applications.is_empty() && self.applications.values().all(ApplicationStatus::is_running)
    }
}

/// The reports, by the life of the head that each is about.
pub type ServeReports = BTreeMap<String, ServeReport>;
