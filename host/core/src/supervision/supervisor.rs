//! One supervisor's turn in a round: calling its guest, checking the answer, and carrying out what is its own.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rayprism_api::guest::Fault;
use rayprism_api::planned::ObjectRules;
use rayprism_api::policy::{Action, PolicyGuest};
use rayprism_api::supervision::{self as api, GuestRecord, RetryKind, View};
use rayprism_api::{Json, Violation};

use super::memory::{Answered, SupervisorMemory};
use super::objects::Objects;
use super::round::Round;
use super::scene::Scene;
use super::session::Supervision;
use crate::actions::Actions;
use crate::lookups::Finder;
use crate::names::fingerprint;
use crate::ongoing_fault::OngoingFault;
use crate::policy::{Policy, PolicyFailure};
use crate::time::after;

/// The soonest that a guest is called again at its own request.
const SHORTEST_SLEEP: SignedDuration = SignedDuration::from_secs(1);
const DEFAULT_ACTIVITY_SECONDS: u32 = 60;
/// Each change of state is a write, and leads to another call. A guest may take a few steps that way, but no more.
const MAX_UNPROMPTED_CHANGES: u32 = 10;

#[derive(Clone, Copy)]
pub(super) struct Turn<'a> {
    pub scene: &'a Scene<'a>,
    pub round: &'a Round<'a>,
    pub policy: &'a Policy,
}

/// A supervisor while it takes its turn.
pub(super) struct Supervisor<'a> {
    turn: Turn<'a>,
    guest: &'a dyn PolicyGuest,
    memory: SupervisorMemory,
    /// The guest's entry. An answer changes it only once that has passed every check.
    entry: GuestRecord,
}

impl<'a> Supervisor<'a> {
    /// Returns those of the supervisor's actions that fit the moment. `view` lacks what is the supervisor's own.
    ///
    /// A fault is reported, and nothing of that answer is applied.
    pub fn take_turn(
        supervision: &mut Supervision,
        turn: Turn<'a>,
        view: View,
        actions: &mut Actions,
    ) -> Result<api::Actions, Fault> {
        let Turn { policy, .. } = turn;
        let Some(guest) = policy.guest() else {
            return Ok(api::Actions::default());
        };
        let memory = supervision.memory.supervisors.remove(&policy.name).unwrap_or_default();
        let entry = if policy.is_enforced() {
            supervision.entry(&policy.name)
        } else {
            memory.unsaved.clone()
        };
        let mut supervisor = Self {
            turn,
            guest,
            memory,
            entry,
        };

        let result = supervisor.with_backoff(actions, |supervisor, actions| {
            supervisor.run(supervision, view, actions)
        });
        supervisor.report(&result, actions);

        let Self { mut memory, entry, .. } = supervisor;
        if policy.is_enforced() {
            supervision.set_entry(&policy.name, entry);
        } else {
            memory.unsaved = entry;
        }
        supervision.memory.supervisors.insert(policy.name.clone(), memory);
        result
    }

    /// Runs `call`, unless this revision has failed too recently. A retry is decided only once, so for that the guest
    /// always gets its chance.
    fn with_backoff(
        &mut self,
        actions: &mut Actions,
        call: impl FnOnce(&mut Self, &mut Actions) -> Result<api::Actions, Fault>,
    ) -> Result<api::Actions, Fault> {
        let revision = self.guest.revision();
        let earlier = self.memory.fault.take().filter(|earlier| earlier.revision == revision);
        let decides_retry = self.turn.round.view.failure.is_some();
        if let Some(ongoing) = &earlier
            && !decides_retry
            && ongoing.is_backing_off(actions)
        {
            self.memory.fault = Some(ongoing.clone());
            return Err(ongoing.fault.clone());
        }
        let result = call(self, actions);
        if let Err(fault) = &result {
            self.memory.fault = Some(OngoingFault::after(
                earlier,
                fault,
                revision,
                self.turn.scene.now,
                actions,
            ));
        }
        result
    }

    /// Gets the guest's answer and checks it. Then saves and writes what it asks for, as far as the policy is enforced.
    fn run(&mut self, supervision: &Supervision, mut view: View, actions: &mut Actions) -> Result<api::Actions, Fault> {
        let Turn { scene, round, policy } = self.turn;
        if policy.is_enforced() {
            supervision.check_writable(scene).map_err(Fault::Unavailable)?;
        }
        let objects = Objects::find(self.turn, self.guest);
        view.objects = objects.track(&mut self.entry, &self.memory.planned, actions);
        view.calls = self.entry.call_states();
        view.state = (!self.entry.state.is_empty()).then(|| Json::of(&self.entry.state));

        let answered = self.ask(&mut view)?;
        let answer = round.fitting(&answered.actions);
        if let Some(patch) = answer.retry.as_ref().and_then(|retry| retry.patch.as_ref()) {
            (round.check_patch)(patch).map_err(|violation| Fault::BadPatch(violation.to_string()))?;
        }
        objects.check(&self.entry, &answer.objects)?;
        let entry = self.entry_after(supervision, &answer)?;
        self.check_settles(&entry, &answer, view)?;

        self.entry = entry;
        self.note_activity_wish(&answer);
        if let Some(time) = answered.wake_at {
            actions.wake_by(time);
        }
        if policy.is_enforced() {
            for event in &answer.events {
                actions.report_once(event.clone());
            }
            self.memory.planned = objects.apply(&self.entry, &answer.objects, &mut self.memory.review, actions);
        }
        Ok(answer)
    }

    /// Returns the guest's answer to the view, once that has all of the answer's lookups. The last answer is reused if
    /// only the time has changed in the view, and its `wakeAt` has not come.
    fn ask(&mut self, view: &mut View) -> Result<Answered, Fault> {
        let Turn { scene, policy, .. } = self.turn;
        let guest = self.guest;
        let SupervisorMemory { answer, lookups, .. } = &mut self.memory;
        let finder = Finder {
            look_up: &|lookup| scene.world.look_up(lookup),
            grants: policy.spec.grants(),
            namespace: &scene.metadata.namespace,
        };
        let call_or_reuse = |found| {
            view.lookups = found;
            let now = std::mem::take(&mut view.now);
            // The generation stands for the grants and the limits, on which the checks depend.
            let inputs_hash = fingerprint(&(guest.revision(), policy.generation, &*view));
            view.now = now;
            if let Some(known) = answer.get(inputs_hash)
                && known.wake_at.is_none_or(|time| scene.now < time)
            {
                return Ok(known.clone());
            }
            let answered = call(guest, policy, scene, view)?;
            answer.remember(inputs_hash, answered.clone());
            Ok(answered)
        };
        finder.settle(lookups, call_or_reuse, |answered| &answered.actions.lookups)
    }

    fn entry_after(&self, supervision: &Supervision, answer: &api::Actions) -> Result<GuestRecord, Fault> {
        let Turn { scene, policy, .. } = self.turn;
        let mut entry = supervision
            .entry_after(scene, &policy.name, &self.entry, answer.requests())
            .map_err(Fault::bad_answer)?;
        entry.hold.clone_from(&answer.hold);
        entry.message = answer.message.clone().unwrap_or_default();
        Ok(entry)
    }

    /// Fails if each answer asks for another write, while nothing changes in the view but what those writes change.
    fn check_settles(&mut self, changed: &GuestRecord, answer: &api::Actions, view: View) -> Result<(), Fault> {
        let restlessness = &mut self.memory.restlessness;
        let objects = fingerprint(&Vec::from_iter(answer.objects.iter().map(|wanted| &wanted.object)));
        let has_same_objects = std::mem::replace(&mut restlessness.objects, objects) == objects;
        if *changed == self.entry && has_same_objects {
            restlessness.changes = 0;
            return Ok(());
        }
        // The status repeats the outputs and the message.
        let surroundings = fingerprint(&View {
            now: 0,
            state: None,
            outputs: Default::default(),
            status: None,
            objects: Vec::new(),
            ..view
        });
        if std::mem::replace(&mut restlessness.surroundings, surroundings) != surroundings {
            restlessness.changes = 0;
        }
        if restlessness.changes >= MAX_UNPROMPTED_CHANGES {
            let cause = "its answers keep changing while nothing else does";
            return Err(Fault::BadAnswer(cause.to_owned()));
        }
        restlessness.changes += 1;
        Ok(())
    }

    fn note_activity_wish(&mut self, answer: &api::Actions) {
        let parts = self.turn.policy.activity_parts();
        let seconds = answer.activity_seconds.unwrap_or(DEFAULT_ACTIVITY_SECONDS);
        self.memory.activity = (!parts.is_empty() && seconds > 0).then_some((parts, seconds));
    }

    /// Notes for the policy's status a fault, or what a policy that is not enforced would have done. Warns the
    /// workload's author of either, unless the policy only audits.
    fn report(&mut self, result: &Result<api::Actions, Fault>, actions: &mut Actions) {
        let policy = self.turn.policy;
        let (failure, reason) = match result {
            Err(fault) => (Some(PolicyFailure::of_fault(policy, fault.clone())), "SupervisorFailed"),
            Ok(_) if policy.is_enforced() => (None, ""),
            Ok(answer) => (self.would_have_done(answer), "PolicyWarning"),
        };
        if let Some(failure) = &failure
            && policy.spec.action != Action::Audit
        {
            actions.warn(reason, failure.to_string());
        }
        self.memory.failures = Vec::from_iter(failure);
    }

    fn would_have_done(&mut self, answer: &api::Actions) -> Option<PolicyFailure> {
        if let Some(retry) = &answer.retry {
            let choice = match retry.kind {
                RetryKind::Counted => "retry if backoffLimit allows",
                RetryKind::Free => "retry for free",
                RetryKind::None => "not retry",
            };
            self.memory.would_retry = Some(with_reason(choice, &retry.message));
        }
        let mut deeds = Vec::new();
        deeds.extend(answer.hold.iter().map(|message| with_reason("hold the job", message)));
        for end in answer.end.iter() {
            deeds.push(with_reason(&format!("end the attempt as {}", end.cause), &end.message));
        }
        deeds.extend(self.memory.would_retry.clone());
        deeds.extend(answer.cluster.iter().map(|action| format!("{action} the cluster")));
        if !answer.objects.is_empty() {
            deeds.push(format!("write {} object(s)", answer.objects.len()));
        }
        for call in &self.entry.calls {
            deeds.push(format!("send the call {}", call.key));
        }
        if deeds.is_empty() {
            return None;
        }
        let violation = Violation::new("", format!("it would {}", deeds.join(", and ")));
        Some(PolicyFailure::of_violation(self.turn.policy, &violation, false))
    }
}

/// Calls the guest, and makes the checks of its answer that need no history.
fn call(guest: &dyn PolicyGuest, policy: &Policy, scene: &Scene, view: &View) -> Result<Answered, Fault> {
    let needs = &guest.descriptor().extensions.needs;
    let object_rules = ObjectRules {
        namespace: &scene.metadata.namespace,
        declared_kinds: &needs.creates,
        allowed_kinds: &policy.spec.allowed_kinds,
        role: "policy",
    };
    let answer = guest.supervise(view)?;
    let actions = answer.checked(needs, &object_rules).map_err(Fault::bad_answer)?;
    let wake_at = actions.wake_at.map(|millis| {
        let beyond_range = if millis < 0 { Timestamp::MIN } else { Timestamp::MAX };
        let asked = Timestamp::from_millisecond(millis).unwrap_or(beyond_range);
        asked.max(after(scene.now, SHORTEST_SLEEP))
    });
    Ok(Answered {
        actions: Arc::new(actions),
        wake_at,
    })
}

fn with_reason(deed: &str, reason: &str) -> String {
    if reason.is_empty() {
        deed.to_owned()
    } else {
        format!("{deed} ({reason})")
    }
}
