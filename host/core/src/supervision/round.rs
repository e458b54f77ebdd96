//! Calling a workload's supervisors in order, and combining what they choose.

use std::cell::OnceCell;

use rayprism_api::guest::Fault;
use rayprism_api::supervision::{self as api, ClusterAction, EarlierChoice, End, Part, PodView, RetryChoice, View};
use rayprism_api::{Json, Violation};

use super::scene::Scene;
use super::session::Supervision;
use super::supervisor::{Supervisor, Turn};
use crate::actions::Actions;
use crate::cause::{Cause, CauseKind};
use crate::policy::{Policy, Workload};

/// What a kind shows its supervisors in one round, and lets them do.
pub(crate) struct Round<'a> {
    /// The phase, and for a job its attempts and its result. The rest of the view is filled in here.
    pub view: View,
    /// These two are called only if a supervisor reads that part.
    pub status: &'a dyn Fn() -> Json,
    pub cluster: &'a dyn Fn() -> Option<Json>,
    /// Whether an attempt is about to start, so that it can be held.
    pub can_hold: bool,
    /// Whether there is an attempt to end.
    pub can_end: bool,
    /// Returns whether that action can be done to the workload's cluster as it is now.
    pub can_do_to_cluster: &'a dyn Fn(ClusterAction) -> bool,
    /// Checks a retry's patch to the cluster.
    pub check_patch: &'a dyn Fn(&Json) -> Result<(), Violation>,
    pub objects: ObjectScope<'a>,
}

/// Which of the supervisors' objects may exist.
pub(crate) struct ObjectScope<'a> {
    /// Whether any object may be written.
    pub may_write: bool,
    /// The attempt whose objects may exist. Those of any other are removed.
    pub attempt: Option<u32>,
    /// Returns the workload to which the objects' Pods are added for their review.
    pub workload: &'a dyn Fn() -> Workload,
}

/// What the enforced supervisors have chosen together. Each choice comes with the name of its policy.
#[derive(Default)]
pub(crate) struct Choices {
    /// The first reason why no attempt may start: a hold, or a supervisor that is broken.
    pub wait: Option<Cause>,
    pub end: Option<(String, End)>,
    pub retry: Option<(String, RetryChoice)>,
    pub cluster: Option<(String, ClusterAction)>,
    /// Each supervisor's message, in a sentence that names it.
    pub messages: Vec<String>,
}

/// The parts of the view that are made once, when the first supervisor reads them.
#[derive(Default)]
struct SharedParts {
    status: OnceCell<Json>,
    cluster: OnceCell<Option<Json>>,
    pods: OnceCell<Vec<PodView>>,
}

impl Supervision {
    /// Returns whether a round would have anything to do, so that it is worth preparing.
    pub fn needs_round(&self, scene: &Scene) -> bool {
        let may_have_supervisors = scene.gate.selection.may_supervise(scene.kind);
        !self.memory.is_preview && (may_have_supervisors || !self.record.guests.is_empty())
    }

    /// Calls each supervisor whose view has changed, saves what it asks for in the record, and writes its objects.
    /// Returns the choices that are for the kind to carry out.
    pub fn hold_round(&mut self, scene: &Scene, mut round: Round, actions: &mut Actions) -> Choices {
        self.has_held_round = true;
        // A policy that is loading may turn out to be a supervisor, and the later ones must see what it chooses.
        if scene.gate.selection.is_loading() {
            self.is_incomplete = true;
            return Choices::default();
        }
        self.clear_words_of_former_supervisors(scene);
        round.view.now = scene.now.as_millisecond();
        round.view.resource = scene.resource();
        round.view.deleting = scene.metadata.is_deleting();

        let shared = SharedParts::default();
        let mut choices = Choices::default();
        for policy in scene.supervisors() {
            if policy.expires.is_some() {
                self.keep_hold_of_deleted(policy, &round, &mut choices, actions);
                continue;
            }
            if self.has_come_too_late(policy, &round.view) {
                continue;
            }
            let view = self.view_for(policy, scene, &round, &shared);
            let turn = Turn {
                scene,
                round: &round,
                policy,
            };
            match Supervisor::take_turn(self, turn, view, actions) {
                Ok(answer) if policy.is_enforced() => choices.add(&policy.name, &answer, &mut round.view),
                Ok(_) => {}
                Err(fault) => choices.add_fault(policy, &fault),
            }
        }
        choices
    }

    /// Returns whether the policy was created after the job's end, and has saved nothing with it under an earlier life.
    /// Installing a policy that notifies must not announce every job that has ever finished.
    fn has_come_too_late(&self, policy: &Policy, view: &View) -> bool {
        let ended_at = view.result.as_ref().and_then(|result| result.ended_at);
        let is_newer = ended_at.is_some_and(|ended_at| policy.created.as_millisecond() > ended_at);
        is_newer && !self.record.guests.contains_key(&policy.name)
    }

    /// Removes the holds and the messages of the policies that no longer supervise the workload. Their state stays, in
    /// case they come back.
    fn clear_words_of_former_supervisors(&mut self, scene: &Scene) {
        if scene.gate.selection.is_unknown() {
            return;
        }
        let names: Vec<_> = self.record.guests.keys().cloned().collect();
        for name in names {
            if !scene
                .supervisors()
                .any(|policy| policy.name == name && policy.is_enforced())
            {
                let mut entry = self.entry(&name);
                entry.hold = None;
                entry.message.clear();
                self.set_entry(&name, entry);
            }
        }
    }

    /// A deleted policy is no longer called, since that is how an admin stops one. But it may be about to be replaced,
    /// so its hold lasts for as long as it is in force.
    fn keep_hold_of_deleted(&mut self, policy: &Policy, round: &Round, choices: &mut Choices, actions: &mut Actions) {
        self.memory.supervisors.remove(&policy.name);
        if round.can_hold
            && let Some(message) = self.entry(&policy.name).hold
            && let Some(expiry) = policy.expires
        {
            choices.wait.get_or_insert_with(|| held_by(&policy.name, &message));
            actions.wake_by(expiry);
        }
    }

    /// Returns the view with the optional parts that the policy reads, but without what is its own.
    fn view_for(&self, policy: &Policy, scene: &Scene, round: &Round, shared: &SharedParts) -> View {
        let mut view = round.view.clone();
        view.outputs = self.record.outputs();
        if policy.reads(Part::Status) {
            view.status = Some(shared.status.get_or_init(round.status).clone());
        }
        if policy.reads(Part::Cluster) {
            view.cluster.clone_from(shared.cluster.get_or_init(round.cluster));
        }
        if policy.reads(Part::Pods) {
            view.pods.clone_from(shared.pods.get_or_init(|| scene.pods()));
        }
        let parts = policy.activity_parts();
        if !parts.is_empty()
            && let Some(report) = &self.memory.activity
            && scene
                .activity_source()
                .is_some_and(|(_, subject)| subject == report.subject)
        {
            view.activity = Some(Json::of(&report.activity.limited_to(&parts)));
        }
        view
    }
}

impl Round<'_> {
    /// Returns the actions without the choices that do not fit the moment.
    pub(super) fn fitting(&self, answer: &api::Actions) -> api::Actions {
        let can_retry = self.view.failure.as_ref().is_some_and(|failure| !failure.is_final);
        let mut fitting = answer.clone();
        if !self.can_hold {
            fitting.hold = None;
        }
        if !self.can_end {
            fitting.end = None;
        }
        if !can_retry {
            fitting.retry = None;
        }
        fitting.cluster = answer.cluster.filter(|action| (self.can_do_to_cluster)(*action));
        fitting
    }
}

impl Choices {
    /// Takes in one supervisor's choices, and puts them into the view of the later ones.
    ///
    /// The first hold and the first end count, the last retry, and the action on the cluster that removes most.
    fn add(&mut self, policy: &str, answer: &api::Actions, view: &mut View) {
        if let Some(message) = &answer.hold {
            self.wait.get_or_insert_with(|| held_by(policy, message));
        }
        if let Some(end) = &answer.end {
            self.end.get_or_insert_with(|| (policy.to_owned(), end.clone()));
        }
        if let Some(retry) = &answer.retry
            && let Some(failure) = &mut view.failure
        {
            failure.retry = retry.clone();
            self.retry = Some((policy.to_owned(), retry.clone()));
        }
        if let Some(action) = answer.cluster
            && self.cluster.as_ref().is_none_or(|(_, earlier)| *earlier < action)
        {
            self.cluster = Some((policy.to_owned(), action));
        }
        if let Some(message) = answer.message.as_deref().filter(|message| !message.is_empty()) {
            self.messages.push(format!("RayPolicy {policy}: {message}"));
        }

        let choice = EarlierChoice {
            policy: String::new(),
            hold: answer.hold.clone(),
            end: answer.end.clone(),
            retry: answer.retry.clone(),
            cluster: answer.cluster,
        };
        if choice != EarlierChoice::default() {
            let policy = policy.to_owned();
            view.earlier.push(EarlierChoice { policy, ..choice });
        }
    }

    /// A broken supervisor might have held the attempt, so one that fails closed does.
    fn add_fault(&mut self, policy: &Policy, fault: &Fault) {
        if policy.fails_closed() {
            let message = format!(
                "Waiting, because a policy is broken. RayPolicy {}: {fault}",
                policy.name
            );
            self.wait.get_or_insert(CauseKind::PolicyFault.because(message));
        }
    }
}

fn held_by(policy: &str, message: &str) -> Cause {
    CauseKind::HeldBySupervisor.because(format!("Held by RayPolicy {policy}: {message}"))
}
