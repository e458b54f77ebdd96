//! Draining and deleting the clusters that a service no longer uses.

use rayprism_api::condition::whole_seconds;
use rayprism_api::{Kind, keys};
use serde_json::json;

use super::fit::Fit;
use super::member::Member;
use super::observe::Observed;
use super::outcome::Outcome;
use super::plan::Plan;
use super::serve_task::{Drain, ServeTask};
use super::{clusters, network, serve};
use crate::cause::Cause;
use crate::decision::Effect;
use crate::time::seconds_after;

const DEFAULT_DELETION_DELAY_SECONDS: i32 = 60;
/// This is added to the deletion delay, since the nodes' proxies follow a change to a Service a moment later.
const PROPAGATION_SECONDS: i64 = 3;

/// Takes the next step for each cluster that the stored status does not name, and that no Service or route leads to.
pub(super) fn advance(seen: &Observed, out: &mut Outcome, plan: Plan) {
    let wanted_back = wanted_back(seen, plan).map(|member| member.name());
    for member in &seen.retired {
        if network::leads_to(seen, member.metadata()) {
            continue;
        }
        let retired = match is_due(seen, out, member) {
            Ok(true) if wanted_back != Some(member.name()) => {
                let deletion = Effect::delete(&Kind::RAY_CLUSTER, member.metadata());
                out.actions.delete(deletion, "RayCluster")
            }
            other => other.map(drop),
        };
        out.note(retired);
    }
}

/// Returns the retired cluster that the spec describes, if the plan needs another cluster. So an undo builds none.
pub(super) fn wanted_back<'s, 'a>(seen: &'s Observed<'a>, plan: Plan) -> Option<&'s Member<'a>> {
    if plan != Plan::StartAnew {
        return None;
    }
    let fitting = seen
        .retired
        .iter()
        .filter(|member| member.comparison.fit != Fit::Different);
    fitting.min_by_key(|member| member.comparison.fit != Fit::Same)
}

/// Returns whether a retired cluster may be deleted, as one that never had a request may at once.
///
/// Any other first gets a deadline. It is then drained, and is due once the deadline has passed and the drain is over.
fn is_due(seen: &Observed, out: &mut Outcome, member: &Member) -> Result<bool, Cause> {
    if member.is_unused() {
        return Ok(true);
    }
    let Some(deadline) = member.deadline() else {
        let given_delay = seen.spec.ray_cluster_deletion_delay_seconds;
        let delay = i64::from(given_delay.unwrap_or(DEFAULT_DELETION_DELAY_SECONDS));
        let deadline = whole_seconds(seconds_after(seen.now, delay + PROPAGATION_SECONDS));
        clusters::annotate(out, member.metadata(), json!({keys::DELETE_AT: deadline}))?;
        return Ok(false);
    };

    let is_draining = keep_draining(seen, out, member);
    if !out.actions.elapsed_or_requeue(deadline) {
        return Ok(false);
    }
    if !is_draining {
        return Ok(true);
    }
    let seconds = seen.settings.drain_seconds;
    let is_out_of_time = out.actions.elapsed_or_requeue(seconds_after(deadline, seconds));
    if is_out_of_time {
        let error = format!("it is not drained {seconds} s after its deletion delay");
        warn_of_failed_drain(out, member, &error);
    }
    Ok(is_out_of_time)
}

/// Sets the task that drains the cluster, and returns whether the cluster may still have connections that are worth a
/// wait. It warns if the drain has failed.
fn keep_draining(seen: &Observed, out: &mut Outcome, member: &Member) -> bool {
    let drain = match seen.settings.drain_seconds {
        0 => None,
        _ => member.drain_deadline().map(Drain::Run),
    };
    let Some((head_life, idle_task)) = serve::idle_task(seen, member) else {
        // The head may only be busy, or be on its way back to workers that go on serving.
        return drain.is_some() && member.has_live_proxy();
    };
    out.tasks.insert(head_life, ServeTask { drain, ..idle_task });

    let Some(order) = drain else { return false };
    let Some(result) = member.drain_result(order) else {
        return true;
    };
    if let Err(error) = result {
        warn_of_failed_drain(out, member, error);
    }
    false
}

fn warn_of_failed_drain(out: &mut Outcome, member: &Member, error: &str) {
    let message = format!(
        "RayCluster {} may cut requests as it is deleted: {error}",
        member.name()
    );
    out.actions.warn("FailedToDrainRayCluster", message);
}
