//! Finds what KubeRay would get wrong about any workload because it knows no supervisors.

use rayprism_api::supervision::{SupervisionRecord, guest_label};
use rayprism_api::{Meta, Phase, RayJob, keys};

use crate::output::one_line;

/// Returns a message for each guest that has a call under way, and for the finalizer that waits for such calls.
pub fn check(workload: &Meta) -> Vec<String> {
    let record = SupervisionRecord::unverified(workload).unwrap_or_default();
    let mut messages = Vec::new();
    for (guest, entry) in &record.guests {
        if let Some(call) = entry.calls.iter().find(|call| call.is_pending()) {
            messages.push(one_line(&format!(
                "{} has the call {} under way, which KubeRay would never send",
                guest_label(guest),
                call.key
            )));
        }
    }
    if workload.has_finalizer(keys::CALLS_FINALIZER) {
        messages.push(format!(
            "it has the finalizer {}, which KubeRay would never remove; let its calls end",
            keys::CALLS_FINALIZER
        ));
    }
    messages
}

/// Does the same for a job, and also names each supervisor that keeps its next attempt from starting.
pub fn check_job(job: &RayJob) -> Vec<String> {
    let mut messages = check(&job.metadata);
    if !matches!(job.status.phase, Phase::New | Phase::Retrying) {
        return messages;
    }
    let record = SupervisionRecord::unverified(&job.metadata).unwrap_or_default();
    let holders = record.guests.iter().filter(|(_, entry)| entry.hold.is_some());
    let mut guests: Vec<_> = holders.map(|(guest, _)| guest).collect();
    if let Some(retry) = &record.retry
        && retry.not_before.is_some_and(|time| time > jiff::Timestamp::now())
        && !guests.contains(&&retry.policy)
    {
        guests.push(&retry.policy);
    }
    for guest in guests {
        let guest = one_line(&guest_label(guest));
        messages.push(format!("{guest} holds it, and KubeRay would start it at once"));
    }
    messages
}
