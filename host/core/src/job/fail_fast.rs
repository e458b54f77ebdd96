//! `failFastSeconds`: giving up on a cluster that cannot start.

use std::num::NonZeroU32;

use jiff::Timestamp;
use rayprism_api::condition::CANNOT_START;
use rayprism_api::{Kind, Phase, Pod, Reason, keys};

use super::attempt_result::AttemptResult;
use super::evidence::EventQuery;
use super::observe::Observed;
use super::outcome::Outcome;
use crate::cause::Cause;
use crate::live_cluster::LiveCluster;
use crate::time::seconds_after;

const CONFIG_KEY: &str = "failFastSeconds";

/// Returns the attempt's failure, once its cluster has been unable to start for `failFastSeconds`. Being slow is not
/// enough: the cluster must have the condition `PodCannotStart`, or a Pod whose volume is missing.
pub(super) fn failure(seen: &Observed, out: &mut Outcome) -> Option<AttemptResult> {
    let cluster = seen.cluster.live()?;
    let is_starting = out.status.phase == Phase::Initializing && out.status.job_status.is_none();
    if !is_starting || cluster.resource.status.is_ready() {
        return None;
    }
    let seconds = setting(seen)?.get();
    let started = out.status.ensure_started();

    let condition = cluster.resource.status.conditions.get(CANNOT_START);
    // A selected cluster may have been broken for longer than the attempt has waited for it.
    let since = condition.map_or(started, |condition| condition.last_transition_time.0.max(started));
    if !out.actions.elapsed_or_requeue(seconds_after(since, seconds)) {
        return None;
    }
    let cause = match condition {
        Some(condition) => Cause::from_status(&condition.message),
        None => missing_volume(out, cluster, seconds)?,
    };
    let cause = cause.in_context(format_args!(
        "Its cluster could not start for failFastSeconds ({seconds}). "
    ));
    Some(AttemptResult::failure(Reason::SubmissionFailed, cause))
}

/// Returns `failFastSeconds` from the job's annotation, or else from the config of a mode that leaves it to the host. A
/// value that is not a positive number turns the rule off.
fn setting(seen: &Observed) -> Option<NonZeroU32> {
    match seen.job.metadata.annotation(keys::FAIL_FAST_SECONDS) {
        Some(seconds) => seconds.parse().ok(),
        None => {
            let guest = seen
                .ready_guest()
                .filter(|guest| guest.descriptor().leaves_to_host(CONFIG_KEY))?;
            serde_json::from_value(guest.config().value()[CONFIG_KEY].take()).ok()
        }
    }
}

/// Returns what events say of a missing volume, for the Pod that has waited longest on its node, once it has waited for
/// `seconds`. A Pod's status shows nothing of a Secret or a ConfigMap that does not exist.
fn missing_volume(out: &mut Outcome, cluster: &LiveCluster, seconds: u32) -> Option<Cause> {
    let waiting = cluster
        .pods
        .iter()
        .filter_map(|pod| Some((unmounted_since(pod)?, &pod.metadata)));
    let (since, pod) = waiting.min_by_key(|(since, _)| *since)?;
    if !out.actions.elapsed_or_requeue(seconds_after(since, seconds)) {
        return None;
    }
    out.ask_events(EventQuery::MissingVolume {
        pod: Kind::POD.named(&pod.namespace, &pod.name),
        uid: pod.uid.clone(),
    })
}

/// Returns since when a Pod has had a node but no address. The kubelet gives it one once its volumes are mounted.
fn unmounted_since(pod: &Pod) -> Option<Timestamp> {
    if pod.status.phase != "Pending" || !pod.status.pod_ip.is_empty() {
        return None;
    }
    let scheduled = pod
        .condition("PodScheduled")
        .filter(|condition| condition.status == "True")?;
    scheduled.last_transition_time.as_ref().map(|time| time.0)
}
