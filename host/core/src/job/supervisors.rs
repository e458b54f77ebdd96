//! A job under its supervisors. A decision holds at most one round, at one of three moments.
//!
//! | When | What the supervisors can choose |
//! |---|---|
//! | An attempt is about to start | To hold it, or to fail the job |
//! | An attempt has failed | Whether and how it is retried, which `retry.rs` carries out |
//! | Any other decision | To end the attempt, or to suspend or delete a finished job's cluster |

use jiff::SignedDuration;
use rayprism_api::condition::FAILED;
use rayprism_api::supervision::{
    AttemptView, ClusterAction, End, FailureView, Part, RecordedEnd, ResultView, Supervised, View,
};
use rayprism_api::{Json, Phase, Reason};

use super::attempt_result::AttemptResult;
use super::observe::Observed;
use super::outcome::Outcome;
use super::state::State;
use super::{policies, retry, retry_patch};
use crate::cause::{Cause, CauseKind};
use crate::supervision::{Choices, ObjectScope, Round, Scene};
use crate::time::after;

/// Each restart of the operator shows every finished job to its supervisors again, so that stops after this long.
const AFTERLIFE: SignedDuration = SignedDuration::from_hours(24);

/// Why an attempt that the policies admit does not start.
pub(super) enum Stop {
    Wait(Cause),
    Fail(AttemptResult),
}

pub(super) enum Moment {
    BeforeStart,
    AtFailure(FailureView),
    Otherwise,
}

pub(super) fn scene<'s>(seen: &'s Observed) -> Scene<'s> {
    let status = &seen.job.status;
    let has_finished_on_own_cluster = status.phase.is_final() && seen.cluster.owned().is_some();
    let is_ray_in_use = matches!(status.phase, Phase::Running | Phase::Waiting) || has_finished_on_own_cluster;
    Scene {
        now: seen.now,
        config: seen.config,
        world: seen.world,
        gate: &seen.gate,
        kind: Supervised::RayJob,
        metadata: &seen.job.metadata,
        spec: &seen.job.spec,
        cluster: seen.cluster.live(),
        activity_of: is_ray_in_use.then_some(&status.job_id),
        calling_modes: Some(&seen.callers),
    }
}

/// Returns whether the job's mode reads the Pods of its cluster.
pub(super) fn does_mode_read_pods(seen: &Observed) -> bool {
    seen.ready_guest()
        .is_some_and(|guest| guest.descriptor().extensions.needs.reads.contains(&Part::Pods))
}

/// Says whether the attempt in `out.record` may start, by its supervisors and by the delay of its retry.
pub(super) fn before_start(seen: &Observed, out: &mut Outcome) -> Result<(), Stop> {
    let choices = hold_round(seen, out, Moment::BeforeStart);
    record_end(out, choices.end);
    if let Some(failure) = ended_attempt(out) {
        return Err(Stop::Fail(failure.without_retry()));
    }
    match choices.wait.or_else(|| retry::delay(out)) {
        Some(cause) => Err(Stop::Wait(cause)),
        None => Ok(()),
    }
}

/// Holds the round of a decision that has had none, and takes in its choices. The end of an attempt is only recorded,
/// and the next decision acts on it. What is to become of the cluster is left to the job's clean-up.
pub(super) fn supervise(seen: &Observed, out: &mut Outcome) {
    if out.supervision.has_held_round || out.is_deferred {
        return;
    }
    if !is_supervised(seen, out) {
        out.supervision.dismiss_supervisors();
        return;
    }
    // Supervisors see a job that waits to start only once it is admitted, and a new phase only once that is stored.
    let phase = seen.job.status.phase;
    let is_moving_on = out.status.phase != phase && !(phase.is_active() && out.status.phase.is_active());
    let waits_to_start = phase == Phase::New && !seen.job.metadata.is_deleting();
    if is_moving_on || waits_to_start {
        return;
    }

    let choices = hold_round(seen, out, Moment::Otherwise);
    record_end(out, choices.end);
    out.cluster_action = choices.cluster;
    // Once Ray's job has ended, the status is the only place that keeps Ray's last message.
    let has_ended_in_ray = out.status.job_status.is_some_and(|status| status.is_final());
    if seen.state == State::Active && !has_ended_in_ray && !choices.messages.is_empty() {
        let mut cause = out.status.cause();
        let sentences = choices.messages.join(" ");
        cause.message = format!("{sentences} {}", cause.message).trim_end().to_owned();
        out.status.set_cause(&cause);
    }
}

/// Copies the guests' outputs into the status.
pub(super) fn publish_outputs(out: &mut Outcome) {
    if out.supervision.check_readable().is_ok() {
        out.status.set_outputs(out.supervision.record.outputs());
    }
}

fn is_supervised(seen: &Observed, out: &Outcome) -> bool {
    let status = &seen.job.status;
    if matches!(seen.state, State::Unscheduled | State::Closed | State::Foreign) {
        return false;
    }
    if !status.phase.is_final() {
        return true;
    }
    let has_ended_under_kuberay = status.observed_generation == 0;
    let is_recent = status
        .end_time
        .as_ref()
        .is_some_and(|ended| seen.now < after(ended.0, AFTERLIFE));
    !has_ended_under_kuberay && (is_recent || seen.cluster.owned().is_some() || out.supervision.has_pending_calls())
}

/// Shows the job to its supervisors, and returns their choices.
pub(super) fn hold_round(seen: &Observed, out: &mut Outcome, moment: Moment) -> Choices {
    let scene = scene(seen);
    if !out.supervision.needs_round(&scene) {
        return Choices::default();
    }
    let status = &seen.job.status;
    let is_starting = matches!(moment, Moment::BeforeStart);
    let is_deleting = seen.job.metadata.is_deleting();
    let has_attempt = is_starting || status.phase.is_active() || status.phase.is_final();
    let can_do_to_cluster = |action| match seen.cluster.owned_and_staying() {
        Some(own) if seen.state == State::Finished => {
            action == ClusterAction::Delete || own.spec().suspend != Some(true)
        }
        _ => false,
    };
    let lifecycle = out.record.lifecycle(seen.spec());
    let round = Round {
        can_hold: is_starting,
        can_end: is_starting || (seen.state == State::Active && matches!(moment, Moment::Otherwise)),
        view: view(seen, out, moment),
        status: &|| Json::of(status),
        cluster: &|| retry_patch::cluster_document(seen),
        can_do_to_cluster: &can_do_to_cluster,
        check_patch: &|patch| retry_patch::check(seen, patch),
        objects: ObjectScope {
            may_write: !is_deleting && (is_starting || status.phase != Phase::ValidationFailed),
            attempt: has_attempt.then_some(out.record.number),
            workload: &|| policies::as_it_runs(seen, lifecycle),
        },
    };
    out.supervision.hold_round(&scene, round, &mut out.actions)
}

/// Returns the parts of the view that only a job has. They come from the stored status, so that no call announces what
/// a crash could still undo.
fn view(seen: &Observed, out: &Outcome, moment: Moment) -> View {
    let status = &seen.job.status;
    let number = out.record.number;
    let mut view = View {
        attempts: retry::earlier_attempts(out),
        ..View::default()
    };
    if matches!(moment, Moment::BeforeStart) || status.phase == Phase::New {
        // The attempt's names are made anew at each decision until it starts.
        view.phase = "Pending".to_owned();
        view.attempt = Some(AttemptView {
            number,
            ..AttemptView::default()
        });
        return view;
    }
    view.phase = status.phase.to_string();
    view.attempt = (number > 0).then(|| AttemptView {
        number,
        started_at: status.start_time.as_ref().map(|time| time.0.as_millisecond()),
        cluster_name: status.ray_cluster_name.clone(),
        job_id: status.job_id.clone(),
    });
    if status.phase.is_final() || status.phase == Phase::ValidationFailed {
        view.result = Some(result(seen, out));
    }
    if let Moment::AtFailure(failure) = moment {
        view.failure = Some(failure);
    }
    view
}

fn result(seen: &Observed, out: &Outcome) -> ResultView {
    let status = &seen.job.status;
    let cause = Cause::from_status(&status.message);
    // A job that is refused has no end time, and on KubeRay's CRD no condition either.
    let refused = status.conditions.get(FAILED).map(|failed| &failed.last_transition_time);
    let created = seen.job.metadata.creation_timestamp.as_ref();
    let ended = status.end_time.as_ref().or(refused).or(created);
    ResultView {
        reason: status.reason.clone(),
        cause: if status.phase == Phase::Complete {
            String::new()
        } else {
            name_of_cause(out, &cause)
        },
        message: cause.message,
        job_status: status.job_status,
        ended_at: ended.map(|time| time.0.as_millisecond()),
    }
}

/// Returns the word by which guests know the cause of a failure.
pub(super) fn name_of_cause(out: &Outcome, cause: &Cause) -> String {
    let kind = match (cause.kind, &out.supervision.record.end) {
        (CauseKind::EndedBySupervisor, Some(end)) => return end.cause.clone(),
        (CauseKind::Unknown, _) => CauseKind::in_ray_message(&cause.message).unwrap_or_default(),
        (kind, _) => kind,
    };
    kind.name().to_owned()
}

/// Records that a supervisor ends the attempt, unless one has already.
fn record_end(out: &mut Outcome, end: Option<(String, End)>) {
    if ended_attempt(out).is_none()
        && let Some((policy, End { cause, message })) = end
    {
        out.supervision.record.end = Some(RecordedEnd {
            attempt: out.record.number,
            policy,
            cause,
            message,
        });
        out.memory.end.clone_from(&out.supervision.record.end);
    }
}

/// Returns the attempt's failure, if the record says that a supervisor has ended it.
pub(super) fn ended_attempt(out: &Outcome) -> Option<AttemptResult> {
    let end = out.supervision.record.end.as_ref()?;
    if end.attempt != out.record.number {
        return None;
    }
    let reason = if out.status.job_status.is_some() || out.status.phase == Phase::Running {
        Reason::AppFailed
    } else {
        Reason::SubmissionFailed
    };
    let message = format!("Ended by RayPolicy {} as {}: {}", end.policy, end.cause, end.message);
    Some(AttemptResult::failure(
        reason,
        CauseKind::EndedBySupervisor.because(message),
    ))
}
