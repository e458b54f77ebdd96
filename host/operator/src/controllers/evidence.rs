//! Reading the causes that Kubernetes tells only in events.

use rayprism_api::text::keep_start;
use rayprism_api::{Kind, Object, ObjectRef};
use rayprism_core::job::EventQuery;
use rayprism_core::{Cause, CauseKind};

use crate::kube::{Api, Filter, Scope};

const CAUSE_BYTES: usize = 1000;

/// Lists the events about the query's object, and returns the cause that they give. A query about a Job's Pod always
/// gets a cause, even if no event explains it.
pub(super) async fn answer(api: &dyn Api, query: &EventQuery) -> Option<Cause> {
    match query {
        EventQuery::PodCreation { job, uid } => Some(pod_creation(job, &events(api, job, uid).await)),
        EventQuery::MissingVolume { pod, uid } => missing_volume(&events(api, pod, uid).await),
    }
}

/// Returns why a Job's controller cannot create its Pod.
fn pod_creation(job: &ObjectRef, events: &[Object]) -> Cause {
    let Some(message) = latest(events, "FailedCreate") else {
        let message = format!("{job} has no Pod, and no event that the operator can read says why");
        return CauseKind::PodNotCreated.because(message);
    };
    // The message begins with the Pod's name, which differs at each try and must not make it read as a new cause.
    let without_name = ["is forbidden: ", "is invalid: "]
        .iter()
        .find_map(|lead| Some(message.split_once(lead)?.1));
    let error = without_name.unwrap_or(&message);
    let kind = CauseKind::in_api_message(error).unwrap_or(CauseKind::PodNotCreated);
    kind.because(format!("{job} has no Pod: {}", keep_start(error, CAUSE_BYTES)))
}

/// Returns why the kubelet cannot mount a volume, if that is a Secret, a ConfigMap or a key that does not exist.
fn missing_volume(events: &[Object]) -> Option<Cause> {
    // An image is pulled only once the volumes are there, and the Pod's status shows nothing new meanwhile.
    if latest(events, "Pulling").is_some() {
        return None;
    }
    let message = latest(events, "FailedMount")?;
    if !message.ends_with("\" not found") && !message.contains("references non-existent") {
        return None;
    }
    let detail = keep_start(&message, CAUSE_BYTES);
    Some(CauseKind::MissingVolume.because(format!("A Pod cannot mount a volume: {detail}")))
}

/// Lists the events about one object, live. Events only explain, so a list that fails counts as one that is empty.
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

/// Returns the message of the latest event that has this reason.
fn latest(events: &[Object], reason: &str) -> Option<String> {
    let of_reason = events.iter().filter(|event| event.field::<String>("reason") == reason);
    let latest = of_reason.max_by_key(|event| event.field::<Option<String>>("lastTimestamp"))?;
    Some(latest.field("message"))
}
