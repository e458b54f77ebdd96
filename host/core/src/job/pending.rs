//! Starting an attempt: validation, the pin, and the ids. Nothing is created until those are in the job's status.

use jiff::Timestamp;
use rayprism_api::guest::{Guest, JobIdSource};
use rayprism_api::job::seal_owner;
use rayprism_api::text::{as_dns_1035_label, keep_start};
use rayprism_api::{AttemptRecord, Phase, RayCluster, RayJob, Violation, validate};

use super::guest::Admission;
use super::modes::{GuestFailure, Resolution, disabled};
use super::observe::{Observed, authored_hash};
use super::outcome::Outcome;
use super::state::State;
use super::supervisors::{self, Stop};
use super::{children, guest, limits, local_paths, mode_extensions, pools, retry_patch, snapshot};
use crate::cause::{Cause, CauseKind};
use crate::config::BatchScheduler;
use crate::names;
use crate::policy::Hold;
use crate::time::seconds_after;

/// A mode and its first job are often applied together, in no particular order.
const MODE_WAIT_SECONDS: u32 = 60;

/// Starts the next attempt if it can, and otherwise says why not in the status. A job that ends up refused or suspended
/// has its own cluster deleted, if it has one.
pub(super) fn start(seen: &Observed, out: &mut Outcome) {
    // A cluster that was kept for this attempt must not outlast a refusal, or wait out a suspension. The status names
    // the cluster until its deletion has been accepted, and no attempt starts before then.
    let has_left_over_cluster =
        matches!(seen.state, State::Refused | State::Suspended) && seen.cluster.owned().is_some();
    if let Some(outdated) = pools::outdated_cluster(seen) {
        wait_for_outdated_cluster(seen, out, outdated);
    } else if !has_left_over_cluster {
        try_start(seen, out);
    }
    if matches!(out.status.phase, Phase::ValidationFailed | Phase::Suspended) {
        match children::delete_cluster(seen, out) {
            Ok(()) => out.status.forget_cluster(),
            Err(cause) if has_left_over_cluster => {
                out.status
                    .set_cause(&cause.in_context("Waiting for its cluster to go: "));
            }
            // The message keeps saying why the job does not start. The failed deletion has its own warning.
            Err(_) => {}
        }
    }
}

/// Deletes a cluster that the job took from a pool and can no longer use, and says that the job waits for it to go.
fn wait_for_outdated_cluster(seen: &Observed, out: &mut Outcome, cluster: &RayCluster) {
    let waiting = format!(
        "Waiting for RayCluster {}, which it took earlier, to go.",
        cluster.metadata.name
    );
    let cause = match pools::delete(out, cluster) {
        Ok(()) => CauseKind::Unknown.because(waiting),
        Err(cause) => cause.in_context(format_args!("{waiting} ")),
    };
    wait(seen, out, &cause);
}

/// Makes `cause` the job's message, and moves the job to Suspended if its spec asks for that, or else to New.
fn wait(seen: &Observed, out: &mut Outcome, cause: &Cause) {
    out.status.wait(seen.spec().suspend, cause);
}

/// Goes on to `start_with` if the job is valid and its mode has a guest. Otherwise refuses the job, or has it wait.
fn try_start(seen: &Observed, out: &mut Outcome) {
    // No guest is looked up for a job that breaks the host's own rules.
    let Some(resolution) = &seen.next_guest else {
        refuse(seen, out, CauseKind::InvalidSpec, &seen.checked.violations);
        return;
    };
    let mode = &seen.spec().submission_mode;
    match resolution {
        // A seal with no owner is that of a default mode, which now serves the job in place of a SubmissionMode.
        Resolution::Ready { seal, .. } if seal_owner(seal).is_empty() && does_refusal_stand(seen.job, &out.record) => {
            let cause = CauseKind::DeniedByDeletedMode.because(format!(
                "SubmissionMode {} refused this job, and no longer serves it. The refusal stands until the job is \
                 edited, or another SubmissionMode accepts it",
                keep_start(&out.record.refused_by, 253)
            ));
            refuse_mode(seen, out, cause);
        }
        Resolution::Ready { guest, seal } => start_with(seen, out, &**guest, seal),
        Resolution::Loading(cause) => {
            if guest::is_loading_slow(seen, out) && out.status.phase != Phase::ValidationFailed {
                wait(seen, out, &cause.as_wait());
            }
        }
        Resolution::Disabled { by } => {
            record_refusing_mode(seen, out, by);
            refuse_mode(seen, out, disabled(by, mode));
        }
        Resolution::Broken(cause) => wait_for_guest(seen, out, &GuestFailure::unavailable(cause.clone())),
        Resolution::Unknown { known } => {
            let known = known.join(", ");
            let cause = CauseKind::UnknownMode.because(format!("there is no mode {mode}; the modes are {known}"));
            if out
                .actions
                .elapsed_or_requeue(seconds_after(created(seen), MODE_WAIT_SECONDS))
            {
                refuse_mode(seen, out, cause);
            } else {
                wait(seen, out, &cause.as_wait());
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

/// Starts an attempt under `guest`, if the mode, the policies and the batch scheduler accept the job, and it is neither
/// suspended nor held. Otherwise refuses the job, or has it wait.
///
/// Guests must see the attempt as it would be, so it is begun first, and taken back unless it may start.
fn start_with(seen: &Observed, out: &mut Outcome, guest: &dyn Guest, seal: &str) {
    let status_before = out.status.clone();
    let record_before = out.record.clone();
    out.record = new_record(seen, out, guest, seal);
    out.status.begin(&out.record);

    let admission = guest::admit(seen, out, guest);
    let mut unschedulable = None;
    let mut stop = None;
    if let Ok(Admission::Admitted) = admission {
        local_paths::report(seen, out, guest.descriptor());
        if !seen.spec().suspend {
            unschedulable = scheduler_violation(seen, out, guest);
            if unschedulable.is_none() {
                stop = supervisors::before_start(seen, out).err();
            }
            if unschedulable.is_none() && stop.is_none() {
                let has_kept_cluster = !status_before.ray_cluster_name.is_empty();
                commit_to_attempt(seen, out, guest, has_kept_cluster);
                return;
            }
        }
    }

    out.status = status_before;
    out.record = record_before;
    // An old fault would hide why the job waits now, and would count towards the timeout of the next one.
    if admission.is_ok() {
        guest::report_recovery(out);
    }
    match admission {
        Err(fault) => wait_for_guest(seen, out, &fault.into()),
        Ok(Admission::Invalid(violations)) => {
            record_refusing_mode(seen, out, seal_owner(seal));
            refuse(seen, out, CauseKind::InvalidSpec, &violations);
        }
        Ok(Admission::HeldByPolicy(hold)) => {
            if retry_patch::drop_denied(seen, out, &hold) {
                // The next decision has the job admitted as it is without that patch.
                wait(seen, out, &Cause::default());
            } else {
                hold_for_policy(seen, out, hold);
            }
        }
        Ok(Admission::Admitted) => match unschedulable {
            Some(violation) => refuse(seen, out, CauseKind::InvalidSpec, &[violation]),
            None => keep_from_starting(seen, out, stop),
        },
    }
}

/// Has a job wait or fail that is acceptable as it is written. Without a supervisor's `stop`, it is suspended.
fn keep_from_starting(seen: &Observed, out: &mut Outcome, stop: Option<Stop>) {
    record_policies_answer(seen, out, &Ok(()));
    match stop {
        None => wait(seen, out, &Cause::default()),
        Some(Stop::Wait(cause)) => wait(seen, out, &cause),
        Some(Stop::Fail(result)) => out.conclude(seen, result),
    }
}

/// Completes the start of an admitted attempt: adds the finalizer, resets what the memory has of the last attempt,
/// tries the pools unless there is a selected or a kept cluster, and updates the conditions.
fn commit_to_attempt(seen: &Observed, out: &mut Outcome, guest: &dyn Guest, has_kept_cluster: bool) {
    out.holds_finalizer = true;
    out.memory.mode = None;
    out.memory.trusts_admitted = true;
    out.memory.replaced_objects = 0;
    out.memory.loading_since = None;
    if !out.record.selected && !has_kept_cluster {
        pools::take_cluster(seen, out, guest);
    }
    out.status.set_policies_met(&Ok(()));
    guest::report_health(out);
}

/// Puts the policies' answer into the record and the condition `PoliciesMet`. The job's mode has accepted it by now, so
/// this also clears any earlier refusal by a SubmissionMode.
fn record_policies_answer(seen: &Observed, out: &mut Outcome, permission: &Result<(), Hold>) {
    record_refusing_mode(seen, out, "");
    out.record.policy_refusal = seen.gate.denial_to_store(permission);
    out.status.set_policies_met(permission);
}

/// Records the hold, and warns unless the policies are loading. A denial refuses the job, and any other hold has it
/// wait.
fn hold_for_policy(seen: &Observed, out: &mut Outcome, mut hold: Hold) {
    // The generated names change with each write of the job, so a message that quoted them would be written for ever.
    for name in [GeneratedName::Cluster, GeneratedName::JobId] {
        let cause = hold.cause_mut();
        cause.message = cause.message.replace(&format!("-{}", name.suffix(seen.job)), "-xxxxx");
    }
    record_policies_answer(seen, out, &Err(hold.clone()));
    hold.warn(&mut out.actions);

    let is_still_denied = out.status.phase == Phase::ValidationFailed && seen.gate.has_stored_denial();
    match &hold {
        Hold::Denied { cause, .. } => {
            out.record.uid.clone_from(&seen.job.metadata.uid);
            out.status.refuse(cause);
        }
        // A job stays refused until its policies can say otherwise.
        Hold::Unavailable(_) | Hold::Loading(_) if is_still_denied => {}
        Hold::Unavailable(cause) => wait(seen, out, cause),
        Hold::Loading(cause) => {
            if guest::is_loading_slow(seen, out) {
                wait(seen, out, cause);
            }
        }
    }
}

/// Returns whether a SubmissionMode has refused the job, and the job has not been edited since. Deleting that
/// SubmissionMode, if only to create it again, must not let the job through.
fn does_refusal_stand(job: &RayJob, record: &AttemptRecord) -> bool {
    !record.refused_by.is_empty() && record.refused_hash == authored_hash(job)
}

/// Records that the SubmissionMode `name` refuses the job as it is now written. An empty name clears that, and is given
/// if no mode refuses the job, or if a default mode does.
fn record_refusing_mode(seen: &Observed, out: &mut Outcome, name: &str) {
    out.record.refused_by = name.to_owned();
    out.record.refused_hash = if name.is_empty() {
        String::new()
    } else {
        authored_hash(seen.job)
    };
}

/// Refuses the job, with `cause` as a violation of `spec.submissionMode`.
fn refuse_mode(seen: &Observed, out: &mut Outcome, cause: Cause) {
    refuse(
        seen,
        out,
        cause.kind,
        &[Violation::new("spec.submissionMode", cause.message)],
    );
}

/// Moves the job to ValidationFailed, and warns if the message is new.
fn refuse(seen: &Observed, out: &mut Outcome, kind: CauseKind, violations: &[Violation]) {
    // Having a record marks the refusal as ours and not KubeRay's, so that the job is validated again.
    out.record.uid.clone_from(&seen.job.metadata.uid);
    out.status.refuse(&kind.because(validate::describe(violations)));
    let is_news = out.status.message != Cause::from_status(&seen.job.status.message).message;
    if is_news {
        let is_in_metadata = violations
            .iter()
            .all(|violation| violation.field.starts_with("metadata"));
        let reason = if is_in_metadata {
            "InvalidRayJobMetadata"
        } else {
            "InvalidRayJobSpec"
        };
        out.actions.warn(reason, &out.status.message);
    }
}

/// Has a job wait whose mode has no guest that works, and reports the failure. Unless the job is suspended, it fails
/// for good once the guest has failed for too long, or once a deadline has passed.
///
/// The deadlines count from the job's creation here, and only for a job that has had no attempt and no start time.
fn wait_for_guest(seen: &Observed, out: &mut Outcome, failure: &GuestFailure) {
    wait(seen, out, &Cause::default());
    let timeout = guest::wait_out_failure(seen, out, failure, &seen.spec().submission_mode);
    if seen.spec().suspend {
        // Time in a queue must not count against the deadlines, and a start time turns off their check below.
        out.status.ensure_started();
        return;
    }
    let is_first_wait = out.record.number == 0 && out.status.start_time.is_none();
    let deadline = if is_first_wait {
        limits::deadlines(seen, out, created(seen))
    } else {
        None
    };
    if let Some(result) = deadline.or(timeout) {
        out.conclude(seen, result.without_retry());
    }
}

#[derive(Clone, Copy)]
enum GeneratedName {
    Cluster,
    JobId,
}

impl GeneratedName {
    /// Returns the end of a generated name. It comes from the job's version, so each write of the job gives a new one.
    fn suffix(self, job: &RayJob) -> String {
        let purpose = match self {
            Self::Cluster => "cluster",
            Self::JobId => "job",
        };
        names::suffix(&[&job.metadata.uid, &job.metadata.resource_version, purpose])
    }
}

/// Returns the record of the next attempt, with its number, its cluster's name, its job id and its pin to `guest`. Of
/// the last record, only the failures and the spent ids are carried over.
fn new_record(seen: &Observed, out: &Outcome, guest: &dyn Guest, seal: &str) -> AttemptRecord {
    let job = &seen.job.metadata;
    let spec = seen.spec();
    let last = &out.record;

    // A record that has not ended was written by a reconcile that stopped before its status, and keeps its number.
    let number_by_record = if last.ended.is_some() || last.number == 0 {
        last.number.saturating_add(1)
    } else {
        last.number
    };
    let earlier_attempts = out
        .status
        .failed
        .unsigned_abs()
        .max(out.supervision.record.last_attempt());
    let number = number_by_record.max(earlier_attempts.saturating_add(1));

    let kept_cluster = Some(out.status.ray_cluster_name.as_str()).filter(|name| !name.is_empty());
    let existing_cluster = spec.selected_cluster().or(kept_cluster);
    let cluster = existing_cluster.map(String::from).unwrap_or_else(|| {
        let prefix = as_dns_1035_label(&job.name, validate::MAX_CLUSTER_PREFIX);
        format!("{prefix}-{}", GeneratedName::Cluster.suffix(seen.job))
    });
    let job_id = match (guest.descriptor().job_id, spec.job_id.as_str()) {
        (JobIdSource::User | JobIdSource::None, _) => String::new(),
        (JobIdSource::Host, "") => format!("{}-{}", job.name, GeneratedName::JobId.suffix(seen.job)),
        // Ray still has the earlier attempt under the plain id.
        (JobIdSource::Host, given) if existing_cluster.is_some() && number > 1 => format!("{given}-{number}"),
        (JobIdSource::Host, given) => given.to_owned(),
    };
    AttemptRecord {
        uid: job.uid.clone(),
        number,
        job_id,
        cluster,
        selected: spec.selected_cluster().is_some(),
        mode: spec.submission_mode.clone(),
        revision: guest.revision().to_owned(),
        seal: seal.to_owned(),
        failures: last.failures.clone(),
        spent_job_ids: last.spent_job_ids.clone(),
        ..AttemptRecord::default()
    }
}

/// Returns why the configured batch scheduler cannot place this job, if it cannot. For KAI this calls the guest, since
/// only the first plan shows which Pods a job has.
fn scheduler_violation(seen: &Observed, out: &Outcome, guest: &dyn Guest) -> Option<Violation> {
    let has_later_pods = || {
        let plan = mode_extensions::plan_once(seen, guest, snapshot::first(seen, out, guest));
        plan.is_ok_and(|plan| !plan.later_pods.is_empty())
    };
    match seen.config.batch_scheduler? {
        BatchScheduler::Volcano if out.record.selected => {
            Some(Violation::new("spec.clusterSelector", "cannot be used with Volcano"))
        }
        BatchScheduler::SchedulerPlugins => Some(Violation::new(
            "",
            "the batch scheduler scheduler-plugins does not take RayJobs",
        )),
        BatchScheduler::Kai if has_later_pods() => {
            let message = "runs a Pod after the cluster has started, which KAI cannot gang-schedule";
            Some(Violation::new("spec.submissionMode", message))
        }
        _ => None,
    }
}
