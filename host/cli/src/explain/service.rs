//! Explaining a RayService.

use std::fmt;

use rayprism_api::condition::{READY, ROLLBACK_IN_PROGRESS};
use rayprism_api::service::ClusterServeStatus;
use rayprism_api::{RayService, RayServiceStatus, keys};
use rayprism_core::World;
use rayprism_core::service::HELD_BACK;
use serde::Serialize;

use super::{Diagnosis, Part, advice, being_deleted, cluster, fill_in};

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
    let mut obstacle = None;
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
            obstacle = obstacle.or(cause.map(|cause| format!("RayCluster {}: {cause}", cluster.metadata.name)));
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
        None if status.last_update_time.is_some() => (situation_without_conditions(status, obstacle), None),
        None => (
            "No operator has started it.".to_owned(),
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
            let is_wrong = ready.reason == "ValidationFailed"
                || [HELD_BACK, "refuses the Serve config", "DEPLOY_FAILED"]
                    .iter()
                    .any(|it| ready.message.contains(it));
            let situation = Vec::from_iter([&*ready.message].into_iter().chain(upgrade)).join("\n");
            (
                situation,
                is_wrong.then_some("Correct the spec. Whatever serves goes on meanwhile."),
            )
        }
    };
    let newest = if pending.ray_cluster_name.is_empty() {
        active
    } else {
        pending
    };
    let names = [
        &metadata.name,
        &metadata.namespace,
        &newest.ray_cluster_name,
        &String::new(),
    ];
    let advice = usual_advice
        .or(advice::by_phrase(&situation))
        .map(|advice| fill_in(advice, names));
    Explanation {
        service: format!("{}/{}", metadata.namespace, metadata.name),
        serve_endpoints: status.num_serve_endpoints,
        diagnosis: Diagnosis {
            objects,
            mutations,
            violation: None,
            situation,
            advice,
        },
    }
}

/// KubeRay 1.2's CRD has no conditions, so the rest of the status must tell.
fn situation_without_conditions(status: &RayServiceStatus, obstacle: Option<String>) -> String {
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
    lines.extend(obstacle);
    let mut applications = clusters.iter().flat_map(|cluster| &cluster.application_statuses);
    if let Some((name, troubled)) = applications.find(|(_, it)| !it.is_running() && !it.message.is_empty()) {
        lines.push(format!(
            "The application {name} is {}: {}",
            troubled.status,
            troubled.message.trim()
        ));
    }
    lines.join("\n")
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
