//! Playing a scenario: its setting, its clock, and the turns that the operator and the stand-ins take.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rayprism_api::supervision::mode_key;
use rayprism_api::{Kind, ObjectRef};

use super::activity::Script;
use super::controller::{Controller, Reconcile};
use super::format::Scenario;
use super::history::History;
use super::kubelet::Kubelet;
use super::ray::Ray;
use super::server::Server;
use super::submitter::Submitters;
use super::workload::Workload;
use super::{batch_jobs, defaults, endpoints};
use crate::config::Config;
use crate::job::Modes;
use crate::policy::Policy;
use crate::time::after;

/// The first moment of 2030.
pub(super) const START: Timestamp = Timestamp::constant(1_893_456_000, 0);
/// A job's 100 free retries can follow each other with the clock standing still, and each takes several turns.
const MAX_TURNS_AT_ONCE: usize = 2000;
/// This is enough to ask for Ray's activity once a minute for all of the time that a scenario may take.
const MAX_TURNS: usize = 200_000;

/// The guests that are in force.
pub struct Guests<'a> {
    pub modes: &'a dyn Modes,
    /// These include the guest under test, if that is a policy.
    pub policies: Vec<Arc<Policy>>,
    pub under_test: UnderTest<'a>,
}

/// The name of the mode or the RayPolicy that a scenario is about.
#[derive(Clone, Copy)]
pub enum UnderTest<'a> {
    Mode(&'a str),
    Policy(&'a str),
}

/// An expectation that was not met, or a step that could not happen.
#[derive(Debug)]
pub struct Failure {
    /// The step's number and name, or else the part of the file that sets the scene.
    pub place: String,
    pub problem: String,
    /// The latest happenings, oldest first.
    pub timeline: Vec<String>,
}

pub(super) struct Player<'a> {
    pub guests: &'a Guests<'a>,
    config: Config,
    pub workload: ObjectRef,
    pub server: Server,
    pub kubelet: Kubelet,
    pub ray: Ray,
    submitters: Submitters,
    pub activity: Script,
    pub controllers: BTreeMap<ObjectRef, Controller>,
    pub history: History,
    /// What the timeline last said of the workload.
    summary: String,
    turns: usize,
}

/// Plays the scenario to its end, or to its first failure.
pub fn play(scenario: &Scenario, guests: &Guests) -> Result<(), Failure> {
    let mut player = Player::new(guests);
    if let Err(problem) = player.begin(scenario) {
        return Err(player.failure("before the first step".to_owned(), problem));
    }
    for (index, step) in scenario.steps.iter().enumerate() {
        let place = format!("step {} ({step})", index + 1);
        if let Err(problem) = player.take(step, &place) {
            return Err(player.failure(place, problem));
        }
    }
    if player.history.unexpected_faults.is_empty() {
        return Ok(());
    }
    Err(player.failure("after the last step".to_owned(), String::new()))
}

impl UnderTest<'_> {
    /// Returns the key of the guest's entry in the supervision record.
    pub(super) fn record_key(self) -> String {
        match self {
            Self::Mode(name) => mode_key(name),
            Self::Policy(name) => name.to_owned(),
        }
    }
}

impl<'a> Player<'a> {
    fn new(guests: &'a Guests<'a>) -> Self {
        Self {
            guests,
            config: Config::default(),
            workload: Kind::RAY_JOB.named("", ""),
            server: Server::new(START),
            kubelet: Kubelet::default(),
            ray: Ray::default(),
            submitters: Submitters::default(),
            activity: Script::default(),
            controllers: BTreeMap::new(),
            history: History::default(),
            summary: String::new(),
            turns: 0,
        }
    }

    /// Creates the scenario's objects, lets the clusters among them become ready, and then creates the workload.
    fn begin(&mut self, scenario: &Scenario) -> Result<(), String> {
        let manifest = defaults::workload(&scenario.workload, self.guests)?;
        let fields = manifest.as_object().cloned().unwrap_or_default();
        let workload = defaults::object_of(&fields, "default").map_err(|error| format!("workload: {error}"))?;
        self.workload = workload.reference();

        for (index, object) in scenario.objects.iter().enumerate() {
            self.apply(object)
                .map_err(|error| format!("objects[{index}]: {error}"))?;
        }
        self.settle()?;
        self.start_pods_of(&self.server.of_kind(&Kind::RAY_CLUSTER))?;

        let created = self.server.create(&self.workload, &manifest);
        created.map_err(|refusal| format!("workload: {refusal}"))?;
        self.settle()
    }

    /// A guest's fault comes first, since it is likely to be the cause of the problem.
    fn failure(self, place: String, problem: String) -> Failure {
        let faults = self.history.unexpected_faults.iter().take(3);
        let mut lines: Vec<_> = faults.map(|fault| format!("unexpected fault of {fault}")).collect();
        lines.extend(Some(problem).filter(|problem| !problem.is_empty()));
        Failure {
            place,
            problem: lines.join("\n"),
            timeline: self.history.timeline.into(),
        }
    }

    /// Returns the workload as it is now, unless it has gone.
    pub fn find_workload(&self) -> Option<Workload> {
        self.server.get(&self.workload).map(Workload)
    }

    /// Lets time pass, and stops at each moment at which anything is due.
    pub fn wait(&mut self, duration: SignedDuration) -> Result<(), String> {
        let end = after(self.server.now, duration);
        while self.server.now < end {
            let wakes = self.controllers.values().filter_map(Controller::next_wake);
            let deadlines = [self.submitters.next_deadline(), batch_jobs::next_deadline(&self.server)];
            let moments = wakes.chain(deadlines.into_iter().flatten());
            self.server.now = moments.filter(|time| *time > self.server.now).fold(end, Timestamp::min);
            self.settle()?;
        }
        Ok(())
    }

    /// Has everyone take turns until nothing changes. The operator reacts to each change before the stand-ins make the
    /// next, since it is much faster than what they stand for.
    pub fn settle(&mut self) -> Result<(), String> {
        for _ in 0..MAX_TURNS_AT_ONCE {
            self.turns += 1;
            if self.turns > MAX_TURNS {
                return Err(format!(
                    "the scenario has taken {MAX_TURNS} turns, which is the limit: wait for less, or wake less often"
                ));
            }
            if self.run_operator() {
                continue;
            }
            let version = self.server.version;
            self.run_stand_ins();
            let is_operator_due = self
                .controllers
                .values()
                .any(|controller| controller.is_due(&self.server));
            if self.server.version == version && !is_operator_due {
                return Ok(());
            }
        }
        Err(format!(
            "the workload never settles: it still changes after {MAX_TURNS_AT_ONCE} turns in which no time has passed"
        ))
    }

    /// Reconciles each resource that is due, and returns whether any was. No RayJob or RayService is run but the
    /// workload.
    fn run_operator(&mut self) -> bool {
        let resources = self
            .server
            .select(|stored| stored.cluster.is_some() || stored.target == self.workload);
        self.controllers
            .retain(|target, _| resources.iter().any(|stored| stored.target == *target));

        let mut has_run = false;
        for stored in resources {
            let target = &stored.target;
            let entry = self.controllers.entry(target.clone());
            let controller = entry.or_insert_with(|| Controller::new(&target.kind));
            if controller.is_due(&self.server) {
                has_run = true;
                controller.reconcile(Reconcile {
                    target,
                    is_workload: *target == self.workload,
                    config: &self.config,
                    guests: self.guests,
                    server: &mut self.server,
                    history: &mut self.history,
                });
                self.note_progress();
            }
        }
        has_run
    }

    fn run_stand_ins(&mut self) {
        let server = &mut self.server;
        server.collect_garbage();
        batch_jobs::run(server);
        self.kubelet.run(server);
        endpoints::run(server);
        self.ray.follow_pods(server);
        self.submitters.run(server, &mut self.ray);
        for controller in self.controllers.values_mut() {
            controller.ask_ray(&mut self.ray, &self.activity, server);
        }
    }

    /// Adds a line to the timeline if the workload has moved on.
    fn note_progress(&mut self) {
        let summary = match self.find_workload() {
            Some(workload) => workload.summary(),
            None if self.summary.is_empty() => return,
            None => "gone".to_owned(),
        };
        if summary != self.summary {
            self.history.note(self.server.now, format_args!("  {summary}"));
            self.summary = summary;
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:", self.place)?;
        for line in self.problem.lines() {
            write!(f, "\n  {line}")?;
        }
        if !self.timeline.is_empty() {
            write!(f, "\nwhat happened last:\n{}", self.timeline.join("\n"))?;
        }
        Ok(())
    }
}
