//! A cluster's Pods as a guest sees them, with how each one ended.

use rayprism_api::supervision::{PodEnd, PodView};
use rayprism_api::text::keep_start;
use rayprism_api::{Pod, keys};

use crate::live_cluster::{LiveCluster, ray_restarts};
use crate::world::World;

/// A container's termination message can have 4 KiB, and a cluster can have thousands of Pods.
const MESSAGE_BYTES: usize = 256;

/// Returns the Pods that have gone, oldest first, and then those that exist, by name.
pub(super) fn of(cluster: &LiveCluster, world: &dyn World) -> Vec<PodView> {
    let mut views = Vec::new();
    for pod in world.departed_pods(cluster.metadata()) {
        views.extend(view(&pod).map(|view| PodView {
            deleted: true,
            ready: false,
            ..view
        }));
    }
    views.extend(cluster.pods.iter().filter_map(|pod| view(pod)));
    views
}

/// Returns `None` for a Pod that is no node of Ray.
fn view(pod: &Pod) -> Option<PodView> {
    if !pod.is_head() && !pod.is_worker() {
        return None;
    }
    let label = |key| pod.metadata.label(key).unwrap_or_default().to_owned();
    Some(PodView {
        name: pod.metadata.name.clone(),
        role: label(keys::NODE_TYPE),
        group: label(keys::GROUP),
        node: pod.spec.node_name.clone(),
        phase: pod.status.phase.clone(),
        ready: pod.is_ready(),
        restarts: ray_restarts(pod),
        deleted: pod.metadata.is_deleting(),
        ended: end_of(pod),
    })
}

/// A disruption comes first, since Ray's container then stops only because the Pod is taken away.
fn end_of(pod: &Pod) -> Option<PodEnd> {
    let last_exit = || pod.ray_container()?.last_state.as_ref()?.terminated.as_ref();
    let exit = pod.ray_exit().or_else(last_exit);
    let mut end = PodEnd {
        exit_code: exit.map(|exit| exit.exit_code),
        at: exit.and_then(|exit| Some(exit.finished_at.as_ref()?.0.as_millisecond())),
        ..PodEnd::default()
    };
    let disruption = pod.condition("DisruptionTarget");
    if let Some(disruption) = disruption.filter(|condition| condition.status == "True") {
        end.disrupted = true;
        end.reason.clone_from(&disruption.reason);
        end.message.clone_from(&disruption.message);
        end.at = disruption
            .last_transition_time
            .as_ref()
            .map(|time| time.0.as_millisecond());
        // An earlier restart says nothing of this end.
        end.exit_code = pod.ray_exit().map(|exit| exit.exit_code);
    } else if pod.status.phase == "Failed" && !pod.status.reason.is_empty() {
        end.reason.clone_from(&pod.status.reason);
        end.message.clone_from(&pod.status.message);
    } else {
        let exit = exit?;
        end.reason = exit.reason.clone().unwrap_or_default();
        end.message = exit.message.clone().unwrap_or_default();
    }
    end.message = keep_start(&end.message, MESSAGE_BYTES);
    Some(end)
}
