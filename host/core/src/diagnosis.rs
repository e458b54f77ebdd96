//! Why a Pod is not running.
//!
//! A message names the Pod's group and not the Pod, so that the same trouble in a replacement reads the same.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ContainerStateTerminated;
use rayprism_api::pod::ContainerStatus;
use rayprism_api::text::{keep_end, keep_start, without_escapes};
use rayprism_api::{Pod, keys};

use crate::cause::{Cause, CauseKind};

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
/// This many crashes make a loop. One may be bad luck.
pub(crate) const CRASHES_IN_A_LOOP: u32 = 2;

/// Returns what is wrong with the Pod, unless it runs or is just taking its time.
pub fn pod_cause(pod: &Pod) -> Option<Cause> {
    let cause = unschedulable(pod)
        .or_else(|| failed(pod))
        .or_else(|| containers(pod).find_map(container_cause))
        .or_else(|| stopped(pod))?;
    Some(about(pod, &cause))
}

/// Returns what is wrong with the Pod, if waiting is unlikely to mend it: its image, a reference to something that is
/// missing, or a crash loop.
pub fn lasting_pod_cause(pod: &Pod) -> Option<Cause> {
    let cause = containers(pod).find_map(lasting_container_cause)?;
    Some(about(pod, &cause))
}

/// Returns a cause that names the first of these Pods that is being deleted, however briefly, with its finalizers.
/// Unlike the other messages here it names the Pod, since a person may have to look at that very one.
pub fn terminating<'a>(pods: impl IntoIterator<Item = &'a Arc<Pod>>) -> Option<Cause> {
    let pod = &pods.into_iter().find(|pod| pod.metadata.is_deleting())?.metadata;
    let mut message = format!("Pod {} is still Terminating", pod.name);
    if !pod.finalizers.is_empty() {
        message += &format!(
            ", with the finalizers {}",
            keep_start(&pod.finalizers.join(", "), DETAIL_BYTES)
        );
    }
    Some(CauseKind::PodTerminating.because(message))
}

/// Makes the Pod the subject of the cause's message. For a submitter's Pod, a failure's kind becomes `SubmitterFailed`.
fn about(pod: &Pod, cause: &Cause) -> Cause {
    if pod.is_head() {
        return cause.in_context("The head Pod ");
    }
    if let Some(group) = pod.metadata.label(keys::GROUP) {
        return cause.in_context(format_args!("A worker Pod of group {group} "));
    }
    let owner = pod
        .metadata
        .controller()
        .map(|owner| format!("{} {}", owner.kind, owner.name))
        .unwrap_or_default();
    let mut cause = cause.in_context(format_args!("A Pod of {owner} "));
    // A Pod that belongs to no group is a submitter, whose log is found another way than a node's.
    if matches!(
        cause.kind,
        CauseKind::ContainerFailed | CauseKind::ContainerCannotStart | CauseKind::PodFailed
    ) {
        cause.kind = CauseKind::SubmitterFailed;
    }
    cause
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .init_container_statuses
        .iter()
        .chain(&pod.status.container_statuses)
}

fn unschedulable(pod: &Pod) -> Option<Cause> {
    let scheduled = pod.condition("PodScheduled")?;
    // An unrecorded head waits behind our own scheduling gate, and only for a moment.
    if scheduled.status != "False" || pod.is_unrecorded_head() {
        return None;
    }
    let detail = keep_start(&scheduled.message, DETAIL_BYTES);
    Some(CauseKind::Unschedulable.because(format!("cannot be scheduled: {detail}")))
}

/// Returns the cause of a failure of the Pod as a whole, such as an eviction. A Pod that has failed only because a
/// container did has no `reason`.
fn failed(pod: &Pod) -> Option<Cause> {
    let status = &pod.status;
    if status.phase != "Failed" || status.reason.is_empty() {
        return None;
    }
    let detail = keep_start(&status.message, DETAIL_BYTES);
    Some(CauseKind::PodFailed.because(format!("failed: {}: {detail}", status.reason)))
}

/// Returns a cause for a head or a worker in which Ray has exited for good. The message says code 0, since `pod_cause`
/// has looked for a container with any other code first.
fn stopped(pod: &Pod) -> Option<Cause> {
    let has_stopped = pod.ray_exit().is_some() && pod.is_dead() && pod.metadata.labels.contains_key(keys::GROUP);
    has_stopped.then(|| CauseKind::PodFailed.because("has stopped: Ray exited with code 0"))
}

fn waiting_reason(container: &ContainerStatus) -> Option<&str> {
    container.state.waiting.as_ref()?.reason.as_deref()
}

/// Returns why the container has failed or cannot start. It is `None` if it runs, is being created, or has succeeded.
fn container_cause(container: &ContainerStatus) -> Option<Cause> {
    let name = &container.name;
    match waiting_reason(container) {
        None => {
            let exit = container.state.terminated.as_ref().filter(|exit| exit.exit_code != 0)?;
            Some(container_failure(name, exit))
        }
        Some("CrashLoopBackOff") => last_failure(container),
        Some("ContainerCreating" | "PodInitializing") => None,
        // The kubelet alternates between these two, with different words, so only the image is quoted.
        Some("ErrImagePull" | "ImagePullBackOff") => {
            let message = format!("cannot pull the image {} for container {name}", container.image);
            Some(CauseKind::ImagePull.because(message))
        }
        Some(reason) => {
            let detail = container.state.waiting.as_ref()?.message.as_deref().unwrap_or_default();
            let message = format!(
                "cannot start container {name}: {reason}: {}",
                keep_start(detail, DETAIL_BYTES)
            );
            Some(CauseKind::ContainerCannotStart.because(message))
        }
    }
}

/// Returns the container's cause if it waits for one of `LASTING_REASONS`, or has restarted repeatedly and is not
/// ready.
fn lasting_container_cause(container: &ContainerStatus) -> Option<Cause> {
    if waiting_reason(container).is_some_and(|reason| LASTING_REASONS.contains(&reason)) {
        return container_cause(container);
    }
    // The reason `CrashLoopBackOff` would not do, since a container leaves it each time that it runs.
    let is_looping = container.restart_count >= CRASHES_IN_A_LOOP.cast_signed() && !container.ready;
    if is_looping { last_failure(container) } else { None }
}

fn last_failure(container: &ContainerStatus) -> Option<Cause> {
    let exit = container.last_state.as_ref()?.terminated.as_ref()?;
    Some(container_failure(&container.name, exit))
}

fn container_failure(name: &str, exit: &ContainerStateTerminated) -> Cause {
    let reason = exit.reason.as_deref().unwrap_or("Error");
    let mut message = format!(
        "has a failing container: {name} exited with code {} ({reason})",
        exit.exit_code
    );
    if let Some(last_words) = &exit.message {
        message += &format!(": {}", keep_end(without_escapes(last_words).trim(), DETAIL_BYTES));
    }
    CauseKind::ContainerFailed.because(message)
}
