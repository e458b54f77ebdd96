//! What any mode must do, checked on variations of its own cases' snapshots.

use jiff::SignedDuration;
use rayprism_api::guest::{Ending, EndingCause, JobView, ObjectState, Phase, Snapshot, SubmitOutcome};
use rayprism_api::{JobStatus, Json};
use serde_json::json;

use super::{Callee, Finding};
use crate::Usage;

/// A guest may take a few steps of its own while nothing else changes.
const CALLS_TO_SETTLE: usize = 16;

/// Variations of a snapshot, each with what sets it apart.
type Variations = fn(&Snapshot) -> Vec<(String, Snapshot)>;

const RULES: [(&str, Variations); 4] = [
    ("tolerates unknown fields", with_unknown_fields),
    ("copes with each Ray view", with_each_ray_view),
    ("copes with empty state in any phase", in_each_phase),
    ("copes with each state of its objects", with_each_object_state),
];

pub(super) fn run(guest: &dyn Callee, snapshots: &[Snapshot]) -> Vec<Finding> {
    let settles = rule("settles on a state", snapshots, |snapshot| {
        vec![settle(guest, snapshot.clone())]
    });
    let others = RULES.map(|(name, vary)| {
        rule(name, snapshots, |snapshot| {
            let try_one = |(what, varied): (String, Snapshot)| {
                let call = guest.call_reconcile(&varied);
                (
                    call.result.err().map(|fault| format!("with {what}: {fault}")),
                    call.usage,
                )
            };
            vary(snapshot).into_iter().map(try_one).collect()
        })
    });
    [settles].into_iter().chain(others).collect()
}

/// Saving a new state wakes the job, so a guest that always has one makes the operator write without end.
fn settle(guest: &dyn Callee, mut snapshot: Snapshot) -> (Option<String>, Usage) {
    for _ in 0..CALLS_TO_SETTLE {
        let call = guest.call_reconcile(&snapshot);
        match call.result {
            Err(fault) => {
                return (
                    Some(format!("with its own state {:?}: {fault}", snapshot.state)),
                    call.usage,
                );
            }
            Ok(plan) if plan.state == snapshot.state || plan.status.phase.is_final() => return (None, call.usage),
            Ok(plan) => snapshot.state = plan.state,
        }
        snapshot.now = snapshot
            .now
            .checked_add(SignedDuration::from_millis(1))
            .unwrap_or(snapshot.now);
    }
    let failure = format!(
        "its state changed in each of {CALLS_TO_SETTLE} calls, last to {:?}; each change is a write, and another call",
        snapshot.state
    );
    (Some(failure), Usage::default())
}

fn rule(name: &str, snapshots: &[Snapshot], check: impl Fn(&Snapshot) -> Vec<(Option<String>, Usage)>) -> Finding {
    let worst = snapshots
        .iter()
        .flat_map(check)
        .max_by_key(|(failure, usage)| (failure.is_some(), usage.fuel));
    let (failure, usage) = worst.unwrap_or((Some("no case leads to a plan".to_owned()), Usage::default()));
    Finding {
        name: format!("conformance: {name}"),
        failure,
        usage,
    }
}

fn varied(base: &Snapshot, what: String, change: impl FnOnce(&mut Snapshot)) -> (String, Snapshot) {
    let mut snapshot = base.clone();
    change(&mut snapshot);
    (what, snapshot)
}

fn with_unknown_fields(base: &Snapshot) -> Vec<(String, Snapshot)> {
    let extend = |document: &mut Json, pointers: &[&str]| {
        let mut value = document.value();
        for pointer in pointers {
            if let Some(fields) = value.pointer_mut(pointer).and_then(|part| part.as_object_mut()) {
                fields.insert("fieldFromTheFuture".into(), json!({"list": [1, null]}));
            }
        }
        *document = Json::of(&value);
    };
    vec![varied(base, "unknown fields".into(), |snapshot| {
        let Snapshot {
            job,
            extensions,
            cluster,
            ..
        } = snapshot;
        for document in [job, extensions]
            .into_iter()
            .chain(&mut cluster.live)
            .chain(&mut cluster.head_pod)
        {
            extend(document, &["", "/metadata", "/spec", "/status"]);
        }
    })]
}

fn with_each_ray_view(base: &Snapshot) -> Vec<(String, Snapshot)> {
    use JobStatus::*;
    let records = [Pending, Running, Succeeded, Failed, Stopped].map(|status| JobView::Found(status.into()));
    let views = [
        JobView::NotAsked,
        JobView::Unreachable(base.now),
        JobView::NotFound,
        JobView::Lost,
    ]
    .into_iter()
    .chain(records);
    let outcomes = [
        SubmitOutcome::Pending,
        SubmitOutcome::Accepted,
        SubmitOutcome::Rejected("no".into()),
    ];
    let views = views.map(|view| varied(base, format!("Ray's view {view:?}"), |snapshot| snapshot.ray.job = view));
    views
        .chain(outcomes.map(|submit| varied(base, format!("submit {submit:?}"), |it| it.ray.submit = submit)))
        .collect()
}

fn in_each_phase(base: &Snapshot) -> Vec<(String, Snapshot)> {
    use {EndingCause::*, Phase::*};
    let active = [(Initializing, None), (Waiting, None), (Running, None)];
    let ending = [
        (Running, Suspend),
        (Running, Deletion),
        (Complete, Finished),
        (Failed, Retry),
        (Failed, Deadline),
    ];
    let in_phase = |(phase, cause): (Phase, Option<EndingCause>)| {
        varied(
            base,
            format!("no state in phase {phase:?}, ending: {cause:?}"),
            |snapshot| {
                snapshot.state.clear();
                snapshot.attempt.phase = phase;
                snapshot.attempt.ending = cause.map(|cause| Ending { cause, since: base.now });
            },
        )
    };
    active
        .into_iter()
        .chain(ending.map(|(phase, cause)| (phase, Some(cause))))
        .map(in_phase)
        .collect()
}

fn with_each_object_state(base: &Snapshot) -> Vec<(String, Snapshot)> {
    let states = [
        ObjectState::Pending,
        ObjectState::Gone,
        ObjectState::Refused("exceeded quota".into()),
    ]
    .map(|state| {
        let change = |snapshot: &mut Snapshot| {
            snapshot
                .objects
                .iter_mut()
                .for_each(|object| object.state = state.clone())
        };
        varied(base, format!("objects {state:?}"), change)
    });
    states
        .into_iter()
        .chain([varied(base, "no objects".into(), |snapshot| snapshot.objects.clear())])
        .collect()
}
