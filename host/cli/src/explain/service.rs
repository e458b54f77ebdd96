//! Explains a RayService.

use std::fmt;

use rayprism_api::condition::{APPLICATIONS_HEALTHY, Condition, READY, ROLLBACK_IN_PROGRESS};
use rayprism_api::service::ClusterServeStatus;
use rayprism_api::{Meta, RayService, RayServiceStatus, keys};
use rayprism_core::{Cause, CauseKind, World};
use serde::Serialize;

use super::advice::Names;
use super::cluster::{self, Survey};
use super::diagnosis::{Diagnosis, Part, Situation, being_deleted};
use super::supervision::Supervision;

const UPGRADING: &str = "A new cluster is to take over.";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    service: String,
    serve_endpoints: i32,
    #[serde(flatten)]
    diagnosis: Diagnosis,
}

/// What a cluster does for its service: it is the active one or the pending one.
struct Role<'a> {
    name: &'static str,
    status: &'a ClusterServeStatus,
}

/// Explains a service, and lists each of its clusters with its role, its Pods and its applications. The mutations are
/// those of the active cluster.
pub fn explain(service: &RayService, world: &dyn World) -> Explanation {
    let RayService { metadata, status, .. } = service;
    let mut objects = Vec::new();
    let mut mutations = Vec::new();
    // This is the first cause among the clusters that are in use.
    let mut cluster_cause = None;
    for cluster in world.clusters(metadata) {
        let name = &cluster.metadata.name;
        let role = Role::of(name, status);
        let mut survey = Survey::of(&cluster, world);
        if role.is_some()
            && cluster_cause.is_none()
            && let Some(cause) = survey.cause.take()
        {
            cluster_cause = Some(cause.in_context(format_args!("RayCluster {name}: ")));
        }

        let usage = match &role {
            Some(role) => role.describe(),
            None => describe_unused(&cluster.metadata),
        };
        survey.cluster.state = format!("{usage}; {}", survey.cluster.state);
        objects.extend(survey.into_parts());
        if let Some(role) = &role {
            objects.extend(role.applications());
        }
        if *name == status.active_service_status.ray_cluster_name {
            mutations = cluster::mutations(&cluster.metadata, world);
        }
    }

    let situation = situation(service, cluster_cause);
    let names = Names::new(metadata, newest_cluster(status));
    Explanation {
        service: format!("{}/{}", metadata.namespace, metadata.name),
        serve_endpoints: status.num_serve_endpoints,
        diagnosis: Diagnosis {
            objects,
            mutations,
            violation: None,
            supervision: Supervision::of(metadata),
            situation: situation.message,
            advice: situation.advice.map(|advice| names.fill_in(advice)),
        },
    }
}

impl<'a> Role<'a> {
    /// Returns `None` for a cluster that is out of use.
    fn of(cluster: &str, service: &'a RayServiceStatus) -> Option<Self> {
        let active = Self {
            name: "active",
            status: &service.active_service_status,
        };
        let pending = Self {
            name: "pending",
            status: &service.pending_service_status,
        };
        [active, pending]
            .into_iter()
            .find(|role| role.status.ray_cluster_name == cluster)
    }

    /// Names the role, and during an incremental upgrade the cluster's share of the work.
    fn describe(&self) -> String {
        let name = self.name;
        match (self.status.traffic_routed_percent, self.status.target_capacity) {
            (Some(traffic), Some(capacity)) => format!("{name}, with {traffic}% of requests at {capacity}% capacity"),
            _ => name.to_owned(),
        }
    }

    fn applications(&self) -> impl Iterator<Item = Part> {
        self.status.application_statuses.iter().map(|(name, application)| Part {
            kind: "Application".to_owned(),
            name: name.clone(),
            state: application.status.clone(),
        })
    }
}

fn describe_unused(cluster: &Meta) -> String {
    match cluster.annotation(keys::DELETE_AT) {
        Some(time) => format!("out of use, and deleted at {time} or once its requests have finished"),
        None => "out of use".to_owned(),
    }
}

/// Returns the name of the pending cluster, or else of the active one.
fn newest_cluster(status: &RayServiceStatus) -> &str {
    match status.pending_service_status.ray_cluster_name.as_str() {
        "" => &status.active_service_status.ray_cluster_name,
        pending => pending,
    }
}

fn has_cluster(status: &ClusterServeStatus) -> bool {
    !status.ray_cluster_name.is_empty()
}

fn is_upgrading(status: &RayServiceStatus) -> bool {
    has_cluster(&status.active_service_status) && has_cluster(&status.pending_service_status)
}

/// Says where a service stands. `cluster_cause` is used only if the status has no Ready condition to give a cause.
fn situation(service: &RayService, cluster_cause: Option<Cause>) -> Situation {
    let RayService { metadata, status, .. } = service;
    if metadata.is_deleting() {
        Situation::caused_by(being_deleted(metadata))
    } else if let Some(ready) = status.conditions.get(READY) {
        situation_from_conditions(status, ready)
    } else if status.last_update_time.is_some() {
        situation_without_conditions(status, cluster_cause)
    } else {
        Situation::not_started("Check that one runs, leads, and may list RayServices.")
    }
}

/// Describes the cause in the Ready condition. It adds what ApplicationsHealthy says if that is more, and a line if a
/// rollback or an upgrade is under way.
fn situation_from_conditions(status: &RayServiceStatus, ready: &Condition) -> Situation {
    let cause = Cause::from_status(&ready.message);
    let needs_correction =
        ready.reason == "ValidationFailed" || matches!(cause.kind, CauseKind::InvalidSpec | CauseKind::DeniedByPolicy);
    let mut situation = Situation::caused_by(cause);
    if needs_correction {
        situation.advice = Some("Correct the spec. Whatever serves goes on meanwhile.");
    }

    if let Some(health) = status.conditions.get(APPLICATIONS_HEALTHY) {
        let cause = Cause::from_status(&health.message);
        if !situation.message.contains(&cause.message) {
            situation.message += &format!("\n{cause}");
        }
        situation.advice = situation.advice.or(cause.kind.advice());
    }

    if let Some(rollback) = status.conditions.get(ROLLBACK_IN_PROGRESS)
        && rollback.status == "True"
    {
        situation.message += &format!("\n{}", rollback.message);
    } else if is_upgrading(status) {
        situation.message += &format!("\n{UPGRADING}");
    }
    situation
}

/// Describes a service from its endpoints, its clusters and its applications, since KubeRay 1.2's CRD has no
/// conditions.
fn situation_without_conditions(status: &RayServiceStatus, cluster_cause: Option<Cause>) -> Situation {
    let state = if status.num_serve_endpoints > 0 {
        "Its Pods take requests."
    } else if has_cluster(&status.active_service_status) {
        "No Pod takes requests."
    } else if has_cluster(&status.pending_service_status) {
        "Waiting for a cluster whose applications run."
    } else {
        "It has no cluster, and its events say why."
    };
    let mut lines = vec![state.to_owned()];
    if is_upgrading(status) {
        lines.push(UPGRADING.to_owned());
    }
    let mut advice = None;
    if let Some(cause) = cluster_cause {
        advice = cause.kind.advice();
        lines.push(cause.message);
    }
    lines.extend(describe_troubled_application(status));
    Situation {
        message: lines.join("\n"),
        advice,
    }
}

/// Describes the first application that is not running and has a message. The active cluster's come first.
fn describe_troubled_application(status: &RayServiceStatus) -> Option<String> {
    let active = &status.active_service_status.application_statuses;
    let pending = &status.pending_service_status.application_statuses;
    let (name, application) = active
        .iter()
        .chain(pending)
        .find(|(_, application)| !application.is_running() && !application.message.is_empty())?;
    let message = application.message.trim();
    Some(format!("The application {name} is {}: {message}", application.status))
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "RayService {} sends requests to {} Pod(s).",
            self.service, self.serve_endpoints
        )?;
        self.diagnosis.fmt(f)
    }
}
