//! What any mode must do, checked on variations of its own cases' snapshots.

use jiff::SignedDuration;
use rayprism_api::guest::{Ending, EndingCause, JobView, ObjectState, Phase, Snapshot, SubmitOutcome};
use rayprism_api::supervision::State;
use rayprism_api::{JobStatus, Json};
use serde_json::{Value, json};

use super::guest::ModeUnderTest;
use crate::call::{Call, Usage};
use crate::harness::report::{TestResult, Trial};

/// A guest may take a few steps of its own while nothing else changes.
const CALLS_TO_SETTLE: usize = 16;
const LASTING_STATE: &str = "lastingState";
const IF_UNTRIED: &str = "no case leads to a plan";

/// A snapshot that differs from a case's in one respect.
struct Variation {
    difference: String,
    snapshot: Snapshot,
}

type Vary = fn(&Snapshot) -> Vec<Variation>;

/// Each of these rules holds if the guest has a plan for every variation.
const RULES: [(&str, Vary); 4] = [
    ("tolerates unknown fields", with_unknown_fields),
    ("copes with each Ray view", with_each_ray_view),
    ("copes with empty state in any phase", in_each_phase),
    ("copes with each state of its objects", with_each_object_state),
];

/// Returns one result for each rule: that the guest settles on a state, and then those of `RULES`.
pub(super) fn run(guest: &dyn ModeUnderTest, snapshots: &[Snapshot]) -> Vec<TestResult> {
    let trials = snapshots.iter().map(|snapshot| try_to_settle(guest, snapshot.clone()));
    let mut results = vec![TestResult::of_rule("settles on a state", trials, IF_UNTRIED)];
    for (rule, vary) in RULES {
        let variations = snapshots.iter().flat_map(vary);
        let trials = variations.map(|variation| try_variation(guest, &variation));
        results.push(TestResult::of_rule(rule, trials, IF_UNTRIED));
    }
    results
}

/// Gives the guest its own state and lasting state back until they stop changing, or the plan ends the attempt.
/// The trial fails at a fault, or after `CALLS_TO_SETTLE` calls.
///
/// Saving a new state wakes the job, so a guest that always has one makes the operator write without end.
fn try_to_settle(guest: &dyn ModeUnderTest, mut snapshot: Snapshot) -> Trial {
    for _ in 0..CALLS_TO_SETTLE {
        let Call { result, usage } = guest.call_reconcile(&snapshot);
        let plan = match result {
            Ok(plan) => plan,
            Err(fault) => {
                let result = Err(format!("with its own state {:?}: {fault}", snapshot.state));
                return Trial { result, usage };
            }
        };
        let extensions = with_lasting_state(&snapshot.extensions, &plan.extensions.lasting_state);
        let is_settled = plan.state == snapshot.state && extensions == snapshot.extensions;
        if is_settled || plan.status.phase.is_final() {
            return Trial { result: Ok(()), usage };
        }
        snapshot.state = plan.state;
        snapshot.extensions = extensions;
        // Time passes between calls, which shows up a guest that saves the time.
        if let Ok(later) = snapshot.now.checked_add(SignedDuration::from_millis(1)) {
            snapshot.now = later;
        }
    }
    let failure = format!(
        "its state changed in each of {CALLS_TO_SETTLE} calls, last to {:?}; each change is a write, and another call",
        snapshot.state
    );
    Trial {
        result: Err(failure),
        usage: Usage::default(),
    }
}

/// Returns a snapshot's extensions as they are once the operator has saved these changes to the lasting state.
fn with_lasting_state(extensions: &Json, changes: &State) -> Json {
    let Value::Object(mut fields) = extensions.value() else {
        return extensions.clone();
    };
    let earlier = fields.remove(LASTING_STATE);
    let mut state: State = earlier
        .and_then(|state| serde_json::from_value(state).ok())
        .unwrap_or_default();
    state.extend(changes.clone());
    state.retain(|_, value| !value.is_null());
    if !state.is_empty() {
        fields.insert(LASTING_STATE.to_owned(), state.into());
    }
    Json::of(&fields)
}

fn try_variation(guest: &dyn ModeUnderTest, variation: &Variation) -> Trial {
    let Call { result, usage } = guest.call_reconcile(&variation.snapshot);
    let result = match result {
        Ok(_) => Ok(()),
        Err(fault) => Err(format!("with {}: {fault}", variation.difference)),
    };
    Trial { result, usage }
}

impl Variation {
    /// Starts with a copy of `base`, in which the caller makes the difference.
    fn of(base: &Snapshot, difference: impl Into<String>) -> Self {
        Self {
            difference: difference.into(),
            snapshot: base.clone(),
        }
    }
}

fn with_unknown_fields(base: &Snapshot) -> Vec<Variation> {
    let mut variation = Variation::of(base, "unknown fields");
    let snapshot = &mut variation.snapshot;
    add_unknown_fields(&mut snapshot.job);
    add_unknown_fields(&mut snapshot.extensions);
    if let Some(cluster) = &mut snapshot.cluster.live {
        add_unknown_fields(cluster);
    }
    if let Some(head) = &mut snapshot.cluster.head_pod {
        add_unknown_fields(head);
    }
    vec![variation]
}

fn add_unknown_fields(document: &mut Json) {
    let mut value = document.value();
    for pointer in ["", "/metadata", "/spec", "/status"] {
        if let Some(Value::Object(fields)) = value.pointer_mut(pointer) {
            fields.insert("fieldFromTheFuture".into(), json!({"list": [1, null]}));
        }
    }
    *document = Json::of(&value);
}

/// Varies Ray's view of the job and, separately, the outcome of the submission.
fn with_each_ray_view(base: &Snapshot) -> Vec<Variation> {
    let views = [
        JobView::NotAsked,
        JobView::Unreachable(base.now),
        JobView::NotFound,
        JobView::Lost,
        JobView::Found(JobStatus::Pending.into()),
        JobView::Found(JobStatus::Running.into()),
        JobView::Found(JobStatus::Succeeded.into()),
        JobView::Found(JobStatus::Failed.into()),
        JobView::Found(JobStatus::Stopped.into()),
    ];
    let outcomes = [
        SubmitOutcome::Pending,
        SubmitOutcome::Accepted,
        SubmitOutcome::Rejected("no".into()),
    ];

    let mut variations = Vec::new();
    for view in views {
        let mut variation = Variation::of(base, format!("Ray's view {view:?}"));
        variation.snapshot.ray.job = view;
        variations.push(variation);
    }
    for outcome in outcomes {
        let mut variation = Variation::of(base, format!("submit {outcome:?}"));
        variation.snapshot.ray.submit = outcome;
        variations.push(variation);
    }
    variations
}

/// Varies the attempt's phase and ending, and wipes the guest's state in each variation.
fn in_each_phase(base: &Snapshot) -> Vec<Variation> {
    let phases = [
        (Phase::Initializing, None),
        (Phase::Waiting, None),
        (Phase::Running, None),
        (Phase::Running, Some(EndingCause::Suspend)),
        (Phase::Running, Some(EndingCause::Deletion)),
        (Phase::Complete, Some(EndingCause::Finished)),
        (Phase::Failed, Some(EndingCause::Retry)),
        (Phase::Failed, Some(EndingCause::Deadline)),
    ];
    let mut variations = Vec::new();
    for (phase, cause) in phases {
        let mut variation = Variation::of(base, format!("no state in phase {phase:?}, ending: {cause:?}"));
        variation.snapshot.state.clear();
        variation.snapshot.attempt.phase = phase;
        variation.snapshot.attempt.ending = cause.map(|cause| Ending { cause, since: base.now });
        variations.push(variation);
    }
    variations
}

fn with_each_object_state(base: &Snapshot) -> Vec<Variation> {
    let states = [
        ObjectState::Pending,
        ObjectState::Gone,
        ObjectState::Refused("exceeded quota".into()),
    ];
    let mut variations = Vec::new();
    for state in states {
        let mut variation = Variation::of(base, format!("objects {state:?}"));
        for object in &mut variation.snapshot.objects {
            object.state = state.clone();
        }
        variations.push(variation);
    }
    let mut without_objects = Variation::of(base, "no objects");
    without_objects.snapshot.objects.clear();
    variations.push(without_objects);
    variations
}
