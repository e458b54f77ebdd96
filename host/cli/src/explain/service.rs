//! Explaining a RayService.

use std::fmt;

use rayprism_api::condition::{READY, ROLLBACK_IN_PROGRESS};
use rayprism_api::service::ClusterServeStatus;
use rayprism_api::{RayService, RayServiceStatus, keys};
use rayprism_core::{Cause, CauseKind, World};
use serde::Serialize;

use super::advice::Names;
use super::{Diagnosis, Part, being_deleted, cluster, plain};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    service: String,
    serve_endpoints: i32,
    #[serde(flatten)]
    diagnosis: Diagnosis,
}

pub fn explain(RayService { metadata, status, .. }: &RayService, world: &dyn World) -> Explanation {
    let (active, pending) = (&status.active_service_status, &status.pending_service_status);
    let (mut objects, mut mutations) = (Vec::new(), Vec::new());
    let mut cluster_cause = None;
    for cluster in world.clusters(metadata) {
        let (mut parts, cause) = cluster::survey(&cluster, world);
        let mut roles = [("active", active), ("pending", pending)].into_iter();
        let role = roles.find(|(_, status)| status.ray_cluster_name == cluster.metadata.name);
        let use_of_it = match (role, cluster.metadata.annotation(keys::DELETE_AT)) {
            (Some((role, status)), _) => format!("{role}{}", share(status)),
            (None, Some(time)) => format!("out of use, and deleted at {time}"),
            (None, None) => "out of use".to_owned(),
        };
        if role.is_some() {
            cluster_cause = cluster_cause
                .or(cause.map(|cause| cause.in_context(format_args!("RayCluster {}: ", cluster.metadata.name))));
        }
        parts[0].state = format!("{use_of_it}; {}", parts[0].state);
        objects.extend(
            parts
                .into_iter()
                .chain(role.into_iter().flat_map(|(_, status)| applications(status))),
        );
        if cluster.metadata.name == active.ray_cluster_name {
            mutations = cluster::mutations(&cluster, world);
        }
    }
    let (situation, usual_advice) = match status.conditions.get(READY) {
        _ if metadata.is_deleting() => (being_deleted(metadata), None),
        None if status.last_update_time.is_some() => (situation_without_conditions(status, cluster_cause), None),
        None => (
            plain("No operator has started it."),
            Some("Check that one runs, leads, and may list RayServices."),
        ),
        Some(ready) => {
            let rollback = status
                .conditions
                .get(ROLLBACK_IN_PROGRESS)
                .filter(|it| it.status == "True");
            let is_upgrading = !active.ray_cluster_name.is_empty() && !pending.ray_cluster_name.is_empty();
            let upgrade = rollback
                .map(|it| &*it.message)
                .or(is_upgrading.then_some("A new cluster is to take over."));
            let mut situation = Cause::from_status(&ready.message);
            if let Some(upgrade) = upgrade {
                situation.message += &format!("\n{upgrade}");
            }
            let is_refused = ready.reason == "ValidationFailed"
                || matches!(situation.kind, CauseKind::InvalidSpec | CauseKind::DeniedByPolicy);
            (
                situation,
                is_refused.then_some("Correct the spec. Whatever serves goes on meanwhile."),
            )
        }
    };
    let newest = if pending.ray_cluster_name.is_empty() {
        active
    } else {
        pending
    };
    let cluster = &newest.ray_cluster_name;
    let names = Names {
        job: &metadata.name,
        namespace: &metadata.namespace,
        cluster,
        submitter: "",
    };
    let advice = usual_advice
        .or(situation.kind.advice())
        .map(|advice| names.fill_in(advice));
    Explanation {
        service: format!("{}/{}", metadata.namespace, metadata.name),
        serve_endpoints: status.num_serve_endpoints,
        diagnosis: Diagnosis {
            objects,
            mutations,
            violation: None,
            situation: situation.message,
            advice,
        },
    }
}

/// KubeRay 1.2's CRD has no conditions, so the rest of the status must tell.
fn situation_without_conditions(status: &RayServiceStatus, cluster_cause: Option<Cause>) -> Cause {
    let clusters = [&status.active_service_status, &status.pending_service_status];
    let (has_active, has_pending) = (
        !clusters[0].ray_cluster_name.is_empty(),
        !clusters[1].ray_cluster_name.is_empty(),
    );
    let state = if status.num_serve_endpoints > 0 {
        "Requests are served."
    } else if has_active {
        "No Pod takes requests."
    } else if has_pending {
        "Waiting for a cluster whose applications run."
    } else {
        "It has no cluster, and its events say why."
    };
    let mut lines = vec![state.to_owned()];
    if has_active && has_pending {
        lines.push("A new cluster is to take over.".to_owned());
    }
    let kind = cluster_cause.as_ref().map(|cause| cause.kind).unwrap_or_default();
    lines.extend(cluster_cause.map(|cause| cause.message));
    let mut applications = clusters.iter().flat_map(|cluster| &cluster.application_statuses);
    if let Some((name, troubled)) = applications.find(|(_, it)| !it.is_running() && !it.message.is_empty()) {
        lines.push(format!(
            "The application {name} is {}: {}",
            troubled.status,
            troubled.message.trim()
        ));
    }
    kind.because(lines.join("\n"))
}

fn share(status: &ClusterServeStatus) -> String {
    let both = status.traffic_routed_percent.zip(status.target_capacity);
    both.map(|(traffic, capacity)| format!(", with {traffic}% of requests at {capacity}% capacity"))
        .unwrap_or_default()
}

fn applications(status: &ClusterServeStatus) -> impl Iterator<Item = Part> {
    let all = status.application_statuses.iter();
    all.map(|(name, it)| Part {
        kind: "Application".to_owned(),
        name: name.clone(),
        state: it.status.clone(),
    })
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "RayService {} sends requests to {} Pod(s).\n{}",
            self.service, self.serve_endpoints, self.diagnosis
        )
    }
}
