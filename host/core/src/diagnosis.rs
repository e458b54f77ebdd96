//! Why a Pod is not running, in words. They name its group and not the Pod, so that a replacement reads the same.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ContainerStateTerminated;
use rayprism_api::pod::ContainerStatus;
use rayprism_api::text::{keep_end, keep_start, without_escapes};
use rayprism_api::{Pod, keys};

const DETAIL_BYTES: usize = 600;
/// The kubelet's reasons for which a container waits until someone changes something.
const LASTING_REASONS: [&str; 6] = [
    "InvalidImageName",
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "CreateContainerConfigError",
    "CreateContainerError",
];
/// Crashes. One may be bad luck.
pub(crate) const LOOPING_AFTER: i32 = 2;

/// What holds the Pod up, unless it is just taking its time.
pub fn obstacle(pod: &Pod) -> Option<String> {
    let unscheduled = pod
        .condition("PodScheduled")
        .filter(|it| it.status == "False" && !pod.is_unrecorded_head());
    let unscheduled = unscheduled.map(|it| format!("cannot be scheduled: {}", keep_start(&it.message, DETAIL_BYTES)));
    let failed = (pod.status.phase == "Failed" && !pod.status.reason.is_empty()).then(|| {
        format!(
            "failed: {}: {}",
            pod.status.reason,
            keep_start(&pod.status.message, DETAIL_BYTES)
        )
    });
    let mut containers = pod
        .status
        .init_container_statuses
        .iter()
        .chain(&pod.status.container_statuses);
    let stopped = pod
        .ray_exit()
        .filter(|_| pod.is_dead() && pod.metadata.labels.contains_key(keys::GROUP));
    let cause = unscheduled
        .or(failed)
        .or_else(|| containers.find_map(container_obstacle));
    Some(format!(
        "{} {}",
        subject(pod),
        cause.or(stopped.map(|_| "has stopped: Ray exited with code 0".to_owned()))?
    ))
}

/// What holds the Pod up, if waiting is unlikely to mend it: an image, a reference to what is missing, or a crash loop.
pub fn lasting_obstacle(pod: &Pod) -> Option<String> {
    let lasting = |container: &ContainerStatus| {
        let reason = container
            .state
            .waiting
            .as_ref()
            .and_then(|waiting| waiting.reason.as_deref());
        if reason.is_some_and(|reason| LASTING_REASONS.contains(&reason)) {
            return container_obstacle(container);
        }
        // Not by `CrashLoopBackOff`, which a container leaves each time that it runs.
        let is_looping = container.restart_count >= LOOPING_AFTER && !container.ready;
        Some(failure(
            container,
            container
                .last_state
                .as_ref()
                .filter(|_| is_looping)?
                .terminated
                .as_ref()?,
        ))
    };
    let mut containers = pod
        .status
        .init_container_statuses
        .iter()
        .chain(&pod.status.container_statuses);
    Some(format!("{} {}", subject(pod), containers.find_map(lasting)?))
}

fn subject(pod: &Pod) -> String {
    match (pod.metadata.label(keys::GROUP), pod.metadata.controller()) {
        _ if pod.is_head() => "The head Pod".to_owned(),
        (Some(group), _) => format!("A worker Pod of group {group}"),
        (None, owner) => {
            format!(
                "A Pod of {}",
                owner.map_or(String::new(), |owner| format!("{} {}", owner.kind, owner.name))
            )
        }
    }
}

/// Names the first of these Pods that is being deleted, since whatever waits for it to go needs a person to look.
pub fn terminating<'a>(pods: impl IntoIterator<Item = &'a Arc<Pod>>) -> Option<String> {
    let pod = &pods.into_iter().find(|pod| pod.metadata.is_deleting())?.metadata;
    let finalizers = keep_start(&pod.finalizers.join(", "), DETAIL_BYTES);
    let held = if finalizers.is_empty() {
        finalizers
    } else {
        format!(", with the finalizers {finalizers}")
    };
    Some(format!("Pod {} is still Terminating{held}", pod.name))
}

fn container_obstacle(container: &ContainerStatus) -> Option<String> {
    let name = &container.name;
    let waiting = container.state.waiting.as_ref();
    let detail = || {
        keep_start(
            waiting
                .and_then(|waiting| waiting.message.as_deref())
                .unwrap_or_default(),
            DETAIL_BYTES,
        )
    };
    let exit = match waiting.and_then(|waiting| waiting.reason.as_deref()) {
        None => container.state.terminated.as_ref().filter(|exit| exit.exit_code != 0)?,
        Some("CrashLoopBackOff") => container.last_state.as_ref()?.terminated.as_ref()?,
        Some("ContainerCreating" | "PodInitializing") => return None,
        // The kubelet alternates between these two, with different words, so only the image is quoted.
        Some("ErrImagePull" | "ImagePullBackOff") => {
            return Some(format!(
                "cannot pull the image {} for container {name}",
                container.image
            ));
        }
        Some(reason) => return Some(format!("cannot start container {name}: {reason}: {}", detail())),
    };
    Some(failure(container, exit))
}

fn failure(ContainerStatus { name, .. }: &ContainerStatus, exit: &ContainerStateTerminated) -> String {
    let reason = exit.reason.as_deref().unwrap_or("Error");
    let said = exit.message.as_deref().map(without_escapes);
    let said = said.map(|message| format!(": {}", keep_end(message.trim(), DETAIL_BYTES)));
    let (code, said) = (exit.exit_code, said.unwrap_or_default());
    format!("has a failing container: {name} exited with code {code} ({reason}){said}")
}
