//! `failFastSeconds`: giving up on a cluster that cannot start.

use std::num::NonZeroU32;

use rayprism_api::condition::CANNOT_START;
use rayprism_api::{Kind, Phase, Pod, Reason, keys};

use super::binding::LiveCluster;
use super::{Observed, Outcome, Verdict};
use crate::decision::seconds_after;
use crate::{Effect, RefusalCause};

pub(super) fn verdict(seen: &Observed, out: &mut Outcome) -> Option<Verdict> {
    let is_starting = out.status.phase == Phase::Initializing && out.status.job_status.is_none();
    let live = seen
        .cluster
        .live()
        .filter(|live| is_starting && !live.resource.status.is_ready())?;
    let seconds = setting(seen)?.get();
    // A selected cluster may have been broken for longer than the attempt has waited for it.
    let started = out.status.ensure_started();
    let cause = match live.resource.status.conditions.get(CANNOT_START) {
        Some(held) => {
            let is_up = out
                .actions
                .elapsed_or_requeue(seconds_after(held.last_transition_time.0.max(started), seconds));
            is_up.then(|| held.message.clone())?
        }
        None if out.actions.elapsed_or_requeue(seconds_after(started, seconds)) => missing_volume(out, live, seconds)?,
        None => return None,
    };
    let message = format!("Its cluster could not start for failFastSeconds ({seconds}). {cause}");
    Some(Verdict::failure(Reason::SubmissionFailed, message))
}

/// The job's annotation, or else its mode's config.
fn setting(seen: &Observed) -> Option<NonZeroU32> {
    match seen.job.metadata.annotation(keys::FAIL_FAST_SECONDS) {
        Some(seconds) => seconds.parse().ok(),
        None => serde_json::from_value(seen.ready_guest()?.config().value()["failFastSeconds"].take()).ok(),
    }
}

/// A Pod whose volume names a Secret or a ConfigMap that does not exist shows nothing of that in its status.
fn missing_volume(out: &mut Outcome, live: &LiveCluster, seconds: u32) -> Option<String> {
    let on_node_since = |pod: &Pod| {
        let scheduled = pod.condition("PodScheduled").filter(|it| it.status == "True")?;
        scheduled.last_transition_time.as_ref().map(|time| time.0)
    };
    // The kubelet gives a Pod its address once the volumes are mounted.
    let waiting = live
        .pods
        .iter()
        .filter(|pod| pod.status.phase == "Pending" && pod.status.pod_ip.is_empty());
    let (since, pod) = waiting
        .filter_map(|pod| Some((on_node_since(pod)?, &pod.metadata)))
        .min_by_key(|(since, _)| *since)?;
    out.actions
        .elapsed_or_requeue(seconds_after(since, seconds))
        .then_some(())?;
    let read = Effect::ReadMountFailure {
        pod: Kind::POD.named(&pod.namespace, &pod.name),
        uid: pod.uid.clone(),
    };
    out.actions
        .attempt(read)
        .err()
        .filter(|found| found.cause == RefusalCause::Invalid)
        .map(|found| found.message)
}
