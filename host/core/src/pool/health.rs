//! Whether a pool's cluster is fit for a job, and if it is not, why.

use super::inputs::Freshness;
use super::inspection::Inspection;
use super::member::Member;
use super::observe::Observed;
use super::outcome::Outcome;
use crate::cause::{Cause, CauseKind};
use crate::time::seconds_after;

/// The value of the annotation `WARMED_HEAD` on a cluster that no job may have, and that cannot be deleted yet.
pub(super) const UNFIT: &str = "none";
/// How long a cluster may take to become ready.
pub(super) const UNREADY_SECONDS: u32 = 300;
/// How long a warm cluster's Ray may be silent. This is far less, since a job may take the cluster meanwhile.
const SILENT_SECONDS: u32 = 30;

/// Says which Secret or ConfigMap has changed since the cluster's Pods read it, if one has.
pub(super) fn changed_input(out: &Outcome, member: &Member) -> Option<String> {
    match out.memory.inputs.freshness(member.metadata()) {
        Freshness::Changed(input) => Some(format!("{input} has changed")),
        Freshness::Current | Freshness::Unrecorded(_) => None,
    }
}

/// Fails, with the cause, if no job may have the cluster, now or later.
///
/// A cluster that is unready, or whose Ray is silent, passes until its time is up. A reconcile is requested for then.
pub(super) fn check(seen: &Observed, out: &mut Outcome, member: &Member) -> Result<(), Cause> {
    let unfit = |why: &str| Err(CauseKind::Unknown.because(why));
    let was_warm = member.warmed_head().is_some();
    if member.warmed_head() == Some(UNFIT) {
        return unfit("it was found unfit for use");
    }
    // Only a cluster that was never warm gets here with a changed input, since the caller deletes a warm one first. It
    // counts as a failure, so that an input which changes all the time does not start clusters without pause.
    if let Some(change) = changed_input(out, member) {
        return unfit(&format!("{change} while it started"));
    }
    if member.is_edited() {
        return unfit("someone has edited it");
    }
    if was_warm && member.warmed_head() != member.head_life().as_deref() {
        return unfit("its head has restarted");
    }
    match seen.inspection(member) {
        Some(Inspection::Used(id)) => unfit(&format!("someone has run the job {id} on it")),
        Some(Inspection::WarmUpFailed(message)) => unfit(&format!("Ray cannot run a job: {message}")),
        Some(Inspection::Empty) if was_warm => unfit("Ray has restarted"),
        Some(Inspection::Silent { since, cause })
            if was_warm && out.actions.elapsed_or_requeue(seconds_after(*since, SILENT_SECONDS)) =>
        {
            Err(silence(cause))
        }
        _ if member.is_ready() => Ok(()),
        _ => check_time_unready(seen, out, member),
    }
}

/// Fails once an unready cluster has been so for `UNREADY_SECONDS`, and until then asks for a reconcile at that time.
///
/// The time counts from the cluster's creation. If it has been warm, it counts from when the cluster was first seen
/// unready, which this keeps in the memory.
fn check_time_unready(seen: &Observed, out: &mut Outcome, member: &Member) -> Result<(), Cause> {
    let mut since = member.created_at();
    if member.warmed_head().is_some() {
        let uid = &member.metadata().uid;
        since = seen.memory.unready_since.get(uid).copied().unwrap_or(seen.now);
        // Each decision fills this map anew, so the time starts over once the cluster is ready again.
        out.memory.unready_since.insert(uid.clone(), since);
    }
    if !out.actions.elapsed_or_requeue(seconds_after(since, UNREADY_SECONDS)) {
        return Ok(());
    }
    let cause = cause_of_delay(seen, member).unwrap_or_default();
    let message = format!("it has not been ready for {UNREADY_SECONDS} s. {cause}");
    Err(cause.kind.because(message.trim_end()))
}

/// Returns what keeps a cluster from being ready, beyond the time that it takes.
pub(super) fn cause_of_delay(seen: &Observed, member: &Member) -> Option<Cause> {
    if let Some(cause) = member.cause() {
        return Some(cause);
    }
    match seen.inspection(member) {
        Some(Inspection::Silent { cause, .. }) if member.are_pods_ready() => Some(silence(cause)),
        _ => None,
    }
}

fn silence(error: &str) -> Cause {
    CauseKind::RayUnreachable.because(format!("Ray does not answer: {error}"))
}
