//! The causes that Kubernetes tells only in an event.

use rayprism_api::text::keep_start;
use rayprism_api::{Kind, Object, ObjectRef};

use crate::kube::{Api, Filter, Scope};

const CAUSE_BYTES: usize = 1000;

/// Why a Job's controller cannot create its Pod.
pub(super) async fn pod_refusal(api: &dyn Api, job: &ObjectRef, uid: &str) -> String {
    let Some(message) = latest(&events(api, job, uid).await, "FailedCreate") else {
        return format!("{job} has no Pod, and no event that the operator can read says why");
    };
    // Each try has another Pod's name, which must not make it read as a new cause.
    let cause = ["is forbidden: ", "is invalid: "]
        .iter()
        .find_map(|lead| Some(message.split_once(lead)?.1));
    format!(
        "{job} has no Pod: {}",
        keep_start(cause.unwrap_or(&message), CAUSE_BYTES)
    )
}

/// Why the kubelet cannot mount one of a Pod's volumes, if that is a Secret, a ConfigMap or a key that does not exist.
pub(super) async fn missing_volume(api: &dyn Api, pod: &ObjectRef, uid: &str) -> Option<String> {
    let events = events(api, pod, uid).await;
    // An image is pulled only once the volumes are there, and the Pod's status shows nothing new meanwhile.
    let message = latest(&events, "FailedMount").filter(|_| latest(&events, "Pulling").is_none())?;
    let is_missing = message.ends_with("\" not found") || message.contains("references non-existent");
    is_missing.then(|| format!("A Pod cannot mount a volume: {}", keep_start(&message, CAUSE_BYTES)))
}

async fn events(api: &dyn Api, about: &ObjectRef, uid: &str) -> Vec<Object> {
    let filter = Filter::Regarding {
        name: about.name.clone(),
        uid: uid.to_owned(),
    };
    let scope = Scope {
        kind: Kind::CORE_EVENT,
        namespace: Some(about.namespace.clone()),
        filter,
    };
    api.list(&scope).await.unwrap_or_default()
}

/// The message of the latest one that has this reason.
fn latest(events: &[Object], reason: &str) -> Option<String> {
    let of_reason = events.iter().filter(|event| event.field::<String>("reason") == reason);
    Some(
        of_reason
            .max_by_key(|event| event.field::<Option<String>>("lastTimestamp"))?
            .field("message"),
    )
}
