//! Starting an attempt: validation, the pin, and the ids. Nothing is created until those are in status.

use jiff::Timestamp;
use rayprism_api::guest::{Fault, Guest, JobIdSource};
use rayprism_api::job::seal_owner;
use rayprism_api::text::{as_dns_1035_label, keep_start};
use rayprism_api::{AttemptRecord, Phase, RayJob, Violation, validate};

use super::guest::Admission;
use super::modes::disabled;
use super::observe::authored_hash;
use super::state::State;
use super::{Observed, Outcome, Resolution, children, guest, limits, local_paths, pools, snapshot};
use crate::decision::seconds_after;
use crate::policy::Ruling;
use crate::{BatchScheduler, names};

/// A mode and its first job are often applied together, in no particular order.
const MODE_WAIT_SECONDS: u32 = 60;

/// A cluster that was kept for this attempt must not outlast its refusal, or wait out a suspension. Status names it
/// until its deletion has been accepted, and no attempt starts before then.
pub(super) fn start(seen: &Observed, out: &mut Outcome) {
    let is_left_over = matches!(seen.state, State::Refused | State::Suspended) && seen.cluster.owned().is_some();
    if let Some(outdated) = pools::outdated_cluster(seen) {
        let cause = pools::delete(out, outdated).unwrap_or_default();
        let message = format!(
            "Waiting for RayCluster {}, which it took earlier, to go. {cause}",
            outdated.metadata.name
        );
        out.status.wait(seen.spec().suspend, message.trim_end().to_owned());
    } else if !is_left_over {
        try_start(seen, out);
    }
    if matches!(out.status.phase, Phase::ValidationFailed | Phase::Suspended) {
        match children::delete_cluster(seen, out) {
            None => out.status.forget_cluster(),
            Some(refusal) if is_left_over => out.status.say(format!("Waiting for its cluster to go: {refusal}")),
            Some(_) => {}
        }
    }
}

fn try_start(seen: &Observed, out: &mut Outcome) {
    let (mode, suspends) = (&seen.spec().submission_mode, seen.spec().suspend);
    let of_mode = |message| [Violation::new("spec.submissionMode", message)];
    match &seen.next_guest {
        None => refuse(seen, out, &seen.checked.violations),
        Some(Resolution::Ready { seal, .. })
            if seal_owner(seal).is_empty() && does_refusal_stand(seen.job, &out.record) =>
        {
            let message = format!(
                "SubmissionMode {} refused this job, and no longer serves it. The refusal stands until the job is \
                 edited, or another SubmissionMode accepts it",
                keep_start(&out.record.refused_by, 253)
            );
            refuse(seen, out, &of_mode(message));
        }
        Some(Resolution::Ready { guest, seal }) => start_with(seen, out, &**guest, seal),
        Some(Resolution::Loading(cause)) => {
            let message = guest::wait_out_loading(seen, out, cause);
            if let Some(message) = message.filter(|_| out.status.phase != Phase::ValidationFailed) {
                out.status.wait(suspends, message);
            }
        }
        Some(Resolution::Disabled { by }) => refuse_for(seen, out, by, &of_mode(disabled(by, mode))),
        Some(Resolution::Broken(cause)) => wait_for_guest(seen, out, &Fault::Unavailable(cause.clone())),
        Some(Resolution::Unknown { known }) => {
            let message = format!("there is no mode {mode}; the modes are {}", known.join(", "));
            match out
                .actions
                .elapsed_or_requeue(seconds_after(created(seen), MODE_WAIT_SECONDS))
            {
                true => refuse(seen, out, &of_mode(message)),
                false => out.status.wait(suspends, format!("Waiting, because {message}.")),
            }
        }
    }
}

fn created(seen: &Observed) -> Timestamp {
    seen.job
        .metadata
        .creation_timestamp
        .as_ref()
        .map_or(seen.now, |time| time.0)
}

fn start_with(seen: &Observed, out: &mut Outcome, guest: &dyn Guest, seal: &str) {
    // Policies see the attempt as it would be, so it is begun, and then taken back unless it is admitted.
    let before = (out.status.clone(), out.record.clone());
    out.record = new_record(seen, out, guest, seal);
    out.status.begin(&out.record);
    let admission = guest::admit(seen, out, guest);
    let is_admitted = matches!(admission, Ok(Admission::Valid(Ruling::Admitted)));
    if is_admitted {
        local_paths::report(seen, out, guest.descriptor());
    }
    let unschedulable = (is_admitted && !seen.spec().suspend).then(|| scheduler_violation(seen, out, guest));
    if matches!(unschedulable, Some(None)) {
        (out.holds_finalizer, out.memory.mode, out.memory.replaced_objects) = (true, None, 0);
        out.memory.loading_since = None;
        if !out.record.selected && before.0.ray_cluster_name.is_empty() {
            pools::take_cluster(seen, out, guest);
        }
        out.status.set_policy_health(&Ruling::Admitted);
        return guest::report_health(out);
    }
    (out.status, out.record) = before;
    match (admission, unschedulable.flatten()) {
        (Err(fault), _) => wait_for_guest(seen, out, &fault),
        (Ok(Admission::Invalid(violations)), _) => refuse_for(seen, out, seal_owner(seal), &violations),
        (_, Some(violation)) => refuse(seen, out, &[violation]),
        (Ok(Admission::Valid(ruling)), None) => hold(seen, out, ruling),
    }
}

/// For a valid job that its policies keep from starting, or else its suspension.
fn hold(seen: &Observed, out: &mut Outcome, ruling: Ruling) {
    (out.record.refused_by, out.record.refused_hash) = Default::default();
    out.record.policy_refusal = ruling.refusal(&out.record.policy_refusal, || authored_hash(seen.job));
    out.status.set_policy_health(&ruling);
    let message = ruling.objection(&mut out.actions).unwrap_or_default();
    match ruling {
        Ruling::Refused { .. } => {
            out.record.uid.clone_from(&seen.job.metadata.uid);
            out.status.refuse(message);
        }
        // A job stays refused until its policies can say otherwise.
        Ruling::Waits { .. }
            if out.status.phase == Phase::ValidationFailed && !out.record.policy_refusal.policies.is_empty() => {}
        Ruling::Waits { is_loading: true, .. } if !guest::is_loading_slow(seen, out) => {}
        Ruling::Waits { .. } | Ruling::Admitted => out.status.wait(seen.spec().suspend, message),
    }
}

/// Deleting a SubmissionMode, if only to make it again, must not let through what it refused.
fn does_refusal_stand(job: &RayJob, record: &AttemptRecord) -> bool {
    !record.refused_by.is_empty() && record.refused_hash == authored_hash(job)
}

/// `by` is a SubmissionMode's name, or empty for a default mode.
fn refuse_for(seen: &Observed, out: &mut Outcome, by: &str, violations: &[Violation]) {
    out.record.refused_by = by.to_owned();
    out.record.refused_hash = if by.is_empty() {
        String::new()
    } else {
        authored_hash(seen.job)
    };
    refuse(seen, out, violations);
}

fn refuse(seen: &Observed, out: &mut Outcome, violations: &[Violation]) {
    out.record.uid.clone_from(&seen.job.metadata.uid);
    out.status.refuse(validate::describe(violations));
    if out.status.message != seen.job.status.message {
        let in_metadata = violations
            .iter()
            .all(|violation| violation.field.starts_with("metadata"));
        out.actions.warn(
            if in_metadata {
                "InvalidRayJobMetadata"
            } else {
                "InvalidRayJobSpec"
            },
            &out.status.message,
        );
    }
}

/// The job has a mode, but no guest that works. Its deadline counts from its creation meanwhile.
fn wait_for_guest(seen: &Observed, out: &mut Outcome, fault: &Fault) {
    out.status.wait(seen.spec().suspend, String::new());
    let timeout = guest::wait_out_fault(seen, out, fault, &seen.spec().submission_mode);
    if seen.spec().suspend {
        // Time in a queue does not count against the deadline, so this marks the job as having been in one.
        out.status.ensure_started();
        return;
    }
    let is_first_wait = out.record.number == 0 && out.status.start_time.is_none();
    if let Some(verdict) = limits::deadlines(seen, out, created(seen))
        .filter(|_| is_first_wait)
        .or(timeout)
    {
        out.conclude(seen, verdict.without_retry());
    }
}

fn new_record(seen: &Observed, out: &Outcome, guest: &dyn Guest, seal: &str) -> AttemptRecord {
    let (job, spec, last, status) = (&seen.job.metadata, seen.spec(), &out.record, &out.status);
    // A record that has not ended was written by a reconcile that stopped before its status.
    let follows_another = last.ended.is_some() || last.number == 0;
    let number = last
        .number
        .saturating_add(follows_another.into())
        .max(status.failed.unsigned_abs().saturating_add(1));
    let generated =
        |prefix: &str, what| format!("{prefix}-{}", names::suffix(&[&job.uid, &job.resource_version, what]));
    let new_cluster = || generated(&as_dns_1035_label(&job.name, validate::MAX_CLUSTER_PREFIX), "cluster");

    let kept = Some(status.ray_cluster_name.as_str()).filter(|name| !name.is_empty());
    let existing = spec.selected_cluster().or(kept).map(String::from);
    let job_id = match (guest.descriptor().job_id, spec.job_id.as_str()) {
        (JobIdSource::User | JobIdSource::None, _) => String::new(),
        (JobIdSource::Host, "") => generated(&job.name, "job"),
        // Ray still has the earlier attempt under the plain id.
        (JobIdSource::Host, given) if existing.is_some() && number > 1 => format!("{given}-{number}"),
        (JobIdSource::Host, given) => given.to_owned(),
    };
    AttemptRecord {
        uid: job.uid.clone(),
        number,
        job_id,
        cluster: existing.unwrap_or_else(new_cluster),
        selected: spec.selected_cluster().is_some(),
        mode: spec.submission_mode.clone(),
        revision: guest.revision().to_owned(),
        seal: seal.to_owned(),
        failures: last.failures.clone(),
        spent_job_ids: last.spent_job_ids.clone(),
        ..AttemptRecord::default()
    }
}

/// Some schedulers cannot place some jobs, and only the first plan shows which Pods a job has.
fn scheduler_violation(seen: &Observed, out: &Outcome, guest: &dyn Guest) -> Option<Violation> {
    let (field, message) = match seen.config.batch_scheduler? {
        BatchScheduler::Volcano if out.record.selected => ("spec.clusterSelector", "cannot be used with Volcano"),
        BatchScheduler::SchedulerPlugins => ("", "the batch scheduler scheduler-plugins does not take RayJobs"),
        BatchScheduler::Kai => {
            guest
                .reconcile(&snapshot::first(seen, out, guest))
                .ok()?
                .later_pods
                .first()?;
            (
                "spec.submissionMode",
                "runs a Pod after the cluster has started, which KAI cannot gang-schedule",
            )
        }
        _ => return None,
    };
    Some(Violation::new(field, message))
}
